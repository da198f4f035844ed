"""`aotc build`, when it works."""

import json
import os
import pty
import re
import shutil
import subprocess
import sys

import pytest

import aotc
from aotc.toolchain.nvidia.installation import OWN_HEADERS, find_toolkit
from tests.project import HEADER, KERNEL

TWO_KERNELS = """
    [kernels.fill]
    source = "k.cu"
    entry = "fill<{{ T }}, {{ N }}>"
    params = { T = ["float", "double"], N = [1, 2, 3], UNUSED = [0, 1] }
    where = "N != 2"

    [kernels.k]
    source = "k.cu"
"""


@pytest.fixture
def two_kernels(project):
    project.write(
        "k.cu", KERNEL + "template <class T, int N> __global__ void fill(T* x) { *x = N; }"
    )
    project.write("kernels.toml", HEADER.replace('"sm_90"', '"8.0", "9.0+PTX"') + TWO_KERNELS)
    return project


def test_variants_that_share_a_source_share_a_compile(two_kernels):
    result = two_kernels.build()
    assert result.items() >= {"schema": 1, "variants": 9, "compiled": 2, "cached": 0}.items()
    assert result["package"] == str(two_kernels.package)
    report = two_kernels.inspect()
    assert [image["target"] for image in report["images"]] == ["sm_80", "sm_90", "compute_90"]
    assert len({row["symbol"] for row in report["functions"]}) == 5
    assert report["partial"] is False


def test_kernel_and_target_make_a_partial_package(two_kernels, fresh_import):
    result = two_kernels.build("--kernel", "k", "--target", "86", "--target", "sm_120", "-o", "out")
    assert (result["variants"], result["partial"]) == (1, True)
    rows = two_kernels.inspect("out")["functions"]
    assert [(row["kernel"], row["target"]) for row in rows] == [("k", "sm_86"), ("k", "sm_120")]
    assert fresh_import("out", "pkg").__all__ == ["k", "runtime"]
    assert "Did you mean `fill`?" in two_kernels.failure("--kernel", "fil", status=2)
    assert two_kernels.failure("--target", "sm_35", status=2).startswith("--target: error: ")


def test_a_failure_under_json_is_one_document_too(project):
    result = project.kernel("bad").run("build", "--json", status=1)
    assert json.loads(result.stdout)["error"]["place"] == "k.cu:1"


def test_a_wrong_option_under_json_is_one_document_too(project):
    assert "--jobs" in project.run("build", "--json", "-j0", status=2).stdout
    with pytest.raises(aotc.InputError, match="jobs"):
        aotc.build(jobs=-1)


@pytest.mark.parametrize("setting", ["debug = true", "debug = false"])
def test_a_called_functions_spills_count_for_its_callers_only(project, setting):
    values = [f"v{n}" for n in range(40)]
    source = f"""
        __device__ __noinline__ float f(volatile float* x) {{
          float {", ".join(f"{v} = *x" for v in values)};
          return {" + ".join(f"{v} * *x" for v in reversed(values))};
        }}
        template <bool CALLS> __global__ void k(float* x) {{ if constexpr (CALLS) *x = f(x); }}
    """
    settings = "params.B = [true, false]\nentry = 'k<{{ B }}>'\nmax_registers = 24\n"
    project.kernel(source, settings + setting).build()
    assert [row["spills"] > 0 for row in project.inspect()["functions"]] == [True, False]


def test_options_merge_and_reach_the_compiler(project):
    project.write("first/a.h", "#define A 1")
    project.write("second/b.h", "#define B 20")
    project.write(
        "k.cu",
        """
        #include <a.h>
        #include <b.h>
        static_assert(__cplusplus == 202002L);
        extern "C" __global__ void k(int* x, float* y) { *x = A + B + C + D + E + ON; *y /= y[1]; }
        """,
    )
    options = """
        [options]
        std = "c++14"
        include_dirs = ["first"]
        defines = { C = 300, D = 9, ON = true }
        flags = ["-DE=50000"]
        fast_math = true

        [kernels.k]
        source = "k.cu"
        std = "c++20"
        include_dirs = ["second"]
        params = { N = 4 }
        defines = { D = "{{ N * 1000 }}" }
    """
    project.write("kernels.toml", HEADER.replace("sm_90", "compute_90") + options)
    project.build()
    assert "54322" in project.code()
    assert "div.approx" in project.code()


@pytest.mark.parametrize(
    ("setting", "sign"), [("lineinfo = true", ".loc"), ("debug = true", ".debug_info")]
)
def test_line_info_and_debug(project, setting, sign):
    project.kernel(targets=["compute_90"]).build()
    assert sign not in project.code()
    project.kernel(settings=setting, targets=["compute_90"]).build()
    assert sign in project.code()


def test_assembler_options(project):
    def size(setting):
        project.kernel(settings=setting).build()
        return project.inspect()["functions"][0]["size"]

    assert size("opt_level = 0") > size("opt_level = 3")
    assert "allow 64" in project.kernel(settings="threads_per_block = 64\nblock = 128").failure()
    assert "Used " in project.kernel(settings="verbose = true").run("build").stderr


@pytest.mark.parametrize(
    ("compress", "codec"), [("none", "none"), ("speed", "lz4"), ("size", "zstd")]
)
def test_each_compression_loads(project, driver, fresh_import, compress, codec):
    project.write("k.cu", KERNEL)
    project.write("kernels.toml", f'{HEADER}compress = "{compress}"\n[kernels.k]\nsource = "k.cu"')
    project.build()
    assert [image["compression"] for image in project.inspect()["images"]] == [codec]
    fresh_import("build", "pkg").k(0, 1, grid=1, block=1)
    assert driver.launch().symbol == "k"


def test_an_overload_is_chosen_by_a_cast(project, fresh_import):
    source = "__global__ void k(int i) {}\n__global__ void k(float f) {}"
    project.kernel(source, 'entry = "(void(*)(float))k"').build()
    assert str(fresh_import("build", "pkg").k.variant().signature) == "(float f)"


def test_a_package_inside_another(project, driver, fresh_import):
    project.kernel().write("build/outer/__init__.py", "")
    manifest = project.root / "kernels.toml"
    manifest.write_text(manifest.read_text().replace('"pkg"', '"outer._kernels"'))
    project.build()
    fresh_import("build", "outer._kernels").runtime.preload()
    assert len(driver.events("load")) == 1


def test_only_the_wheels_headers_are_used(project, monkeypatch):
    project.write("cuda/include/cuda_fp16.h", "#error the system's header")
    project.write("cuda/include/only_in_system.h", "")
    for name in ("CUDA_HOME", "CUDA_PATH"):
        monkeypatch.setenv(name, str(project.root / "cuda"))
    monkeypatch.setenv("CPATH", str(project.root / "cuda/include"))
    headers = ("cuda_fp16.h", "cooperative_groups.h", "mma.h")
    project.kernel("".join(f"#include <{header}>\n" for header in headers) + KERNEL).build()
    assert "cannot open" in project.kernel("#include <only_in_system.h>").failure()
    assert all(
        "site-packages" in folder for folder in set(find_toolkit().include_dirs) - set(OWN_HEADERS)
    )


def test_progress_is_a_line_for_each_job_when_not_on_a_terminal(two_kernels):
    result = two_kernels.run("build", "-j1")
    assert result.stdout == ""
    assert re.sub(r"[\d.]+s\b", "T", result.stderr).splitlines()[:2] == [
        "[1/2] fill, k (9 variants) for sm_80: T",
        "[2/2] fill, k (9 variants) for sm_90, compute_90: T",
    ]


def test_progress_is_a_bar_on_a_terminal(two_kernels):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "aotc", "build", "--json"]
    environment = os.environ | {"TERM": "xterm", "PYTHONUTF8": "1"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, env=environment) as build:
        os.close(theirs)
        screen = b""
        with pytest.raises(OSError), open(ours, "rb", buffering=0) as terminal:  # at its end
            while chunk := terminal.read(4096):
                screen += chunk
        assert json.load(build.stdout)["variants"] == 9
    assert "━" in screen.decode()
    assert b"2/2" in screen
    assert b"[2/2]" not in screen


def test_the_python_api_raises_and_prints_nothing(project, capfd):
    project.kernel()
    assert aotc.build().package == project.package
    assert aotc.inspect().functions[0].kernel == "k"
    with pytest.raises(aotc.BuildError, match=r"^k.cu:1: error: "):
        aotc.build(project.kernel("bad;").root)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("plain", "instantiations", "parts"), [(200, 0, 1), (1, 130, 3), (100, 200, 2)]
)
def test_a_source_is_split_only_where_the_parts_have_less_to_compile(
    project, plain, instantiations, parts
):
    source = "".join(f"__global__ void k{n}() {{}}\n" for n in range(plain))
    project.write("k.cu", source + "template <int N> __global__ void t() {}")
    tables = [f'[kernels.k{n}]\nsource = "k.cu"\n' for n in range(plain)]
    tables += [
        f'[kernels.t{n}]\nsource = "k.cu"\nentry = "t<{n}>"\n' for n in range(instantiations)
    ]
    project.write("kernels.toml", HEADER + "".join(tables))
    assert project.build("--plan")["compiled"] == parts


def test_a_build_whose_jobs_are_all_cached_starts_no_worker(project, monkeypatch):
    settings = 'params = { B = [32, 64] }\ntune = ["B"]\nblock = "B"\nrelocatable = true'
    project.kernel(settings=settings, targets=["sm_90", "compute_90"]).build()
    files = project.files()
    shutil.rmtree(project.package)
    monkeypatch.delattr("aotc.pipeline.execute.workers.Workers")
    assert project.compiles() == []
    assert project.files() == files


def test_json_is_not_taken_from_the_arguments_of_a_users_command(project):
    assert project.run("trace", "--", "true", "--json", status=1).stdout == ""


def test_the_time_limit_is_for_compilers_and_not_for_packing(project):
    project.kernel(settings='params = { B = [32, 64] }\ntune = ["B"]\nblock = "B"')
    project.build("--shard", "1/1")
    assert project.build("--timeout", "0.001")["changed"]
