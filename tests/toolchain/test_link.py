"""Linking at build time."""

import re
import shutil
import struct
import subprocess

import pytest

from aotc.binary.fatbin import read_images
from tests.nvcc import nvcc
from tests.project import HEADER, KERNEL

CALLER = "__device__ float f(float);\n__global__ void k(float* x) { *x = f(*x); }\n"
CALLEE = "__device__ float f(float x) { return x * 1234.5f; }\n"
FACTOR = struct.pack("f", 1234.5)
WITH_PTX = ["sm_90", "compute_90"]

# A function with more values alive than 32 registers hold.
HUNGRY = """
    __device__ __noinline__ float f(float x) {
      float a[64];
      for (int i = 0; i < 64; ++i) a[i] = __sinf(x + i);
      for (int n = 0; n < x; ++n)
        for (int i = 0; i < 64; ++i) a[i] = a[i] * a[(i + 7) % 64] + x;
      for (int i = 0; i < 64; ++i) x += a[i];
      return x;
    }""".replace("for (int i", '_Pragma("unroll") for (int i')

PARENT = """
    __global__ void child(int* x) { x[threadIdx.x] = 1; }
    __global__ void k(int* x) { child<<<1, 32>>>(x); }
"""


@pytest.fixture(scope="module")
def binaries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("binaries")
    (folder / "f.cu").write_text(CALLEE)
    for name, flags in {
        "f.cubin": "--cubin -rdc=true -arch=sm_90",
        "f80.cubin": "--cubin -rdc=true -arch=sm_80",
        "f.ptx": "--ptx -rdc=true -arch=sm_80",
        "f.fatbin": "--fatbin -rdc=true -arch=sm_90",
        "f.o": "-dc -arch=sm_90",
        "f.ltoir": "--ltoir -dlto -rdc=true -arch=sm_80",
        "lto.fatbin": "--fatbin -rdc=true -gencode arch=compute_90,code=lto_90",
        "whole.cubin": "--cubin -arch=sm_90",
        "whole.fatbin": "--fatbin -arch=sm_90",
        "whole.o": "-c -arch=sm_90",
    }.items():
        nvcc(*flags.split(), folder / "f.cu", "-o", folder / name)
    for name in ("f", "whole"):
        subprocess.run(["ar", "rcs", f"lib{name}.a", f"{name}.o"], cwd=folder, check=True)
    return folder


@pytest.fixture
def linking(project, binaries):
    def write(*files, source=CALLER, settings="", targets=("sm_90",)):
        shutil.copytree(binaries, project.root, dirs_exist_ok=True)
        return project.kernel(source, f"link = {list(files)}\n{settings}", targets=targets)

    return write


def images(project):
    (fatbin,) = project.package.rglob("*.fatbin")
    return {image.target: image.unpack() for image in read_images(fatbin.read_bytes())}


@pytest.mark.parametrize(
    "file", "f.cu f.cubin f.ptx f.fatbin f.o libf.a f.ltoir lto.fatbin".split()
)
def test_each_kind_of_input(linking, driver, fresh_import, file):
    project = linking(file, settings="lto = true" * ("lto" in file))
    assert "warning" not in project.run("build").stderr
    assert FACTOR in images(project)["sm_90"]
    fresh_import("build", "pkg").k(4096, grid=1, block=1)
    assert driver.launch().symbol == "_Z1kPf"


def test_each_target_takes_the_cubin_that_fits_it(linking):
    project = linking("f80.cubin", "f.cubin", targets=["sm_86", "sm_90"])
    project.build()
    assert [FACTOR in cubin for cubin in images(project).values()] == [True, True]


def test_a_shared_source_is_compiled_once_for_each_target(project):
    tables = "".join(
        f'[kernels.{name}]\nsource = "{name}.cu"\nentry = "k"\nlink = ["f.cu"]\ntargets = {own}\n'
        for name, own in (("a", ["sm_80", "sm_90"]), ("b", ["sm_90"]))
    )
    for name, text in {"kernels.toml": HEADER + tables, "a.cu": CALLER, "b.cu": CALLER}.items():
        project.write(name, text)

    def compiled(callee):
        project.write("f.cu", callee)
        return sorted((job["source"], *job["targets"]) for job in project.build()["compiles"])

    shared = [("f.cu", "sm_80"), ("f.cu", "sm_90")]
    assert compiled(CALLEE) == [("a.cu", "sm_80"), ("a.cu", "sm_90"), ("b.cu", "sm_90"), *shared]
    before = project.files()
    assert compiled(CALLEE.replace("1234", "4321")) == shared
    assert not {name for name in before if name.endswith(".fatbin")} & set(project.files())
    assert compiled(CALLEE) == []
    assert project.files() == before


def test_a_changed_binary_is_linked_anew(linking):
    project = linking("f.ptx")
    project.build()
    ptx = (project.root / "f.ptx").read_text().replace("449A5000", "449A5001")
    project.write("f.ptx", ptx.encode("utf-16"))
    assert project.compiles() == []
    assert struct.pack("I", 0x449A5001) in images(project)["sm_90"]


def test_a_linked_source_gets_the_params_and_shows_its_variables(project, driver, fresh_import):
    project.write(
        "f.cu.j2", "__constant__ {{ T }} gain; __device__ float f(float x) { return x * gain; }"
    )
    project.kernel(CALLER, 'link = ["f.cu.j2"]\nparams = { T = ["int", "double"] }')
    assert "warning" not in project.run("build").stderr
    k = fresh_import("build", "pkg").k
    k.globals["gain"] = 3
    for name, code in (("int", "i"), ("double", "d")):
        k(0, T=name, grid=1, block=1)
        assert driver.launch().variables["gain"] == struct.pack(code, 3)


@pytest.mark.parametrize("lto", ["false", "true"])
def test_a_static_name_that_two_files_use_is_never_guessed(project, driver, fresh_import, lto):
    shared = "static __device__ int same; inline __device__ int one;\n"
    project.write("f.cu", shared + "__device__ float f(float) { return same++ + one; }")
    source = shared + CALLER.replace("f(*x)", "f(same++)")
    project.kernel(source, f'link = ["f.cu"]\nlto = {lto}').build()
    assert list(fresh_import("build", "pkg").k.globals) == ["one"]
    project.write("f.cu", CALLEE + "static __global__ void k(float* x) { *x = 1; }")
    assert "a linked file also has a kernel `k(float*)`" in project.failure()


@pytest.mark.parametrize("settings", ["", "lto = true", 'compiler = "nvcc"'])
def test_sources_keep_the_ptx_fallback(linking, driver, fresh_import, settings):
    project = linking("f.cu", settings=settings, targets=WITH_PTX)
    assert "warning" not in project.run("build").stderr
    assert "0f449A5000" in project.code()
    assert (b".text._Z1ff" in images(project)["sm_90"]) == (settings != "lto = true")
    fresh_import("build", "pkg").k(0, grid=1, block=1, device=2)
    assert driver.events("load")[0].target == "compute_90"


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("", "div.rn.f32 fma.rn.f32"),
        ("fast_math = true", "div.approx.ftz.f32 fma.rn.ftz.f32"),
        ('flags = "--fmad=false --prec-div=false"', "add.rn.f32 div.full.f32 mul.rn.f32"),
    ],
)
def test_linking_keeps_the_floating_point_settings(project, settings, expected):
    project.write("f.cu", "__device__ float f(float x) { return (x * x + 3) / x; }")
    project.kernel(CALLER, f'link = ["f.cu"]\nlto = true\n{settings}', targets=WITH_PTX).build()
    found = re.findall(r"\b(?:add|mul|fma|div)\.[\w.]*f32", project.code())
    assert " ".join(sorted(found)) == expected


def test_machine_code_cannot_and_the_build_says_so(linking):
    project = linking("f.o", targets=WITH_PTX)
    for _ in ("built", "up to date"):
        assert "warning: there can be no PTX fallback for compute_90" in project.run("build").stderr
    assert list(images(project)) == ["sm_90"]
    assert "error: there can be no PTX fallback" in project.failure("--target", "compute_90")


@pytest.mark.parametrize("lto", ["false", "true"])
def test_options_reach_the_linked_code(project, lto):
    def figures(settings):
        project.kernel(CALLER, f'link = ["f.cu"]\nlto = {lto}\n{settings}').build()
        return project.inspect()["functions"][0]

    project.write("f.cu", HUNGRY)
    free, capped = figures(""), figures("max_registers = 32")
    assert (free["registers"] > 64, free["spills"]) == (True, 0)
    assert (capped["registers"], capped["spills"] > 0) == (32, True)

    project.write("f.cu", CALLEE)
    assert figures("opt_level = 0")["size"] > figures("opt_level = 1")["size"]
    for setting, section in (("debug", b".debug_info"), ("lineinfo", b".debug_line")):
        figures(f"{setting} = true")
        assert section in images(project)["sm_90"]
    project.kernel(CALLER, f'link = ["f.cu"]\nlto = {lto}\nverbose = true')
    assert "the linker's log for sm_90" in project.run("build").stderr
    project.kernel(CALLER, f'link = ["f.cu"]\nlto = {lto}\nthreads_per_block = 64\nblock = 128')
    assert "threads_per_block allow 64" in project.failure()


@pytest.mark.parametrize("settings", ["", "lto = true", 'compiler = "nvcc"'])
def test_dynamic_parallelism_needs_no_setting(project, driver, fresh_import, settings):
    stderr = project.kernel(PARENT, settings, targets=WITH_PTX).run("build").stderr
    assert "no PTX fallback for compute_90: it launches kernels" in stderr
    assert b".text.__cudaCDP2LaunchDevice" in images(project)["sm_90"]
    fresh_import("build", "pkg").k(0, grid=1, block=1)
    assert driver.launch().symbol == "_Z1kPi"


def test_the_device_runtime_is_left_out_otherwise(linking):
    project = linking("f.cu")
    project.build()
    assert len(images(project)["sm_90"]) < 20_000


def test_a_host_launcher_is_not_taken_for_dynamic_parallelism(project):
    project.kernel(PARENT + "    void go() { k<<<1, 1>>>(0); }")
    assert "this file holds host code" in project.failure()


@pytest.mark.parametrize("lto", ["false", "true"])
def test_undefined_and_duplicate_symbols(linking, lto):
    project = linking("other.cu", settings=f"lto = {lto}")
    project.write("other.cu", CALLEE.replace("(float x)", "(double x)"))
    message = project.failure()
    assert message.startswith("k.cu: error: `f(float)` is used, but nothing defines it")
    assert "other.cu defines `f(double)`" in message

    # One worker meets both faults, the second of which would crash it.
    tables = f'[kernels.twice]\nentry = "k"\nsource = "k.cu"\nlink = ["f.cu", "g.cu"]\nlto = {lto}'
    project.write("g.cu", CALLEE)
    linking("other.cu", settings=f"lto = {lto}\n{tables}")
    message = project.failure("-j1", "--keep-going")
    assert "`f(float)` is defined twice, in f.cu and g.cu" in message
    assert "nothing defines it" in message
    assert not project.package.exists()


@pytest.mark.parametrize(
    ("files", "status", "expected"),
    [
        (["f.cu", "f.o"], 1, "`f(float)` is defined twice, in f.cu and f.o"),
        *(
            (["f.cu", name], 1, f"{name}: error: holds no relocatable device code")
            for name in ("whole.cubin", "whole.fatbin", "whole.o", "libwhole.a")
        ),
        (["f80.cubin"], 1, "f80.cubin: error: holds no code that can be linked for sm_90"),
        (["f.ltoir"], 1, "Set lto = true"),
        (["kernels.toml"], 2, "kernels.toml: error: is not a cubin, PTX"),
        (["gone.a"], 2, "kernels.toml:6: error: kernels.k.link: there is no file 'gone.a'"),
    ],
)
def test_inputs_that_cannot_be_linked(linking, files, status, expected):
    assert expected in linking(*files).failure(status=status)


@pytest.mark.parametrize("file", "f.cubin f.ptx f.fatbin f.o libf.a f.ltoir".split())
def test_a_truncated_input_is_named(linking, file):
    project = linking(file, settings="lto = true" * file.endswith("ltoir"))
    data = (project.root / file).read_bytes()
    project.write(file, data[: len(data) * 2 // 3])
    result = project.run("build", status=None)
    assert result.exit_code in (1, 2)
    assert f"{file}: error: " in result.stderr, result.stderr


def test_without_link_the_remedy_is_link(project):
    assert "add the file that does to `link`" in project.kernel(CALLER).failure()
    project.kernel(KERNEL, "lto = true\nrelocatable = true")
    assert "the driver links no LTO-IR" in project.failure(status=2)
