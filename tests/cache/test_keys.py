"""What makes a job run again, and what does not. Each test counts compiles, and reads the code."""

import os
import re
import shutil
from pathlib import Path

import psutil
import pytest

from aotc.cache import identity, recipe
from aotc.manifest.model import Options
from aotc.toolchain.compile import run_job
from aotc.toolchain.deps.inputs import Files, toolkit_name
from aotc.toolchain.deps.staleness import wait_until_settled
from aotc.toolchain.invoke import invoke
from aotc.toolchain.job import Job, Unit
from aotc.toolchain.nvidia.installation import find_toolkit
from tests.project import HEADER, KERNEL, wait_until

PTX = ["compute_90"]
USES_VALUE = 'extern "C" __global__ void k(int* x) { *x = VALUE; }\n'
FOLDERS = 'include_dirs = ["first", "second"]'


@pytest.fixture
def folders(project):
    for name in ("first", "second"):
        (project.root / name).mkdir()
    return project


def test_a_second_build_compiles_nothing_even_without_its_package(project):
    project.kernel(targets=["sm_80", "sm_90"])
    assert project.compiles() == ["it was never built"] * 2
    files = project.files()
    assert project.build().items() >= {"compiled": 0, "cached": 2, "changed": False}.items()
    shutil.rmtree(project.package)
    assert project.build().items() >= {"compiled": 0, "cached": 2, "changed": True}.items()
    assert project.files() == files
    assert project.compiles("--no-cache") == ["the cache is off"] * 2


@pytest.mark.parametrize(
    "include",
    [
        '#include "outer.h"',
        "#define NAME <inner.h>\n#include NAME",
        '#if __CUDA_ARCH__ >= 900\n#include "second/inner.h"\n#endif',
        '#include "first/../second/inner.h"',
    ],
    ids=["transitive", "computed", "by architecture", "roundabout"],
)
def test_every_header_that_is_read_counts(folders, include):
    folders.write("first/outer.h", '#include "inner.h"')
    header = folders.write("second/inner.h", "#define VALUE 1111")
    folders.kernel(f"{include}\n{USES_VALUE}", FOLDERS, targets=PTX).build()
    times = header.stat().st_atime_ns, header.stat().st_mtime_ns
    header.write_text("#define VALUE 2222")
    os.utime(header, ns=times)  # so that neither its size nor its time tells
    assert folders.compiles() == ["second/inner.h changed"]
    assert "2222" in folders.code()
    header.write_text("#define VALUE 1111")
    assert folders.compiles() == []
    assert "1111" in folders.code()


def test_a_header_counts_only_for_the_targets_that_read_it(project):
    project.write("hopper.h", "")
    source = f'#if __CUDA_ARCH__ >= 900\n#include "hopper.h"\n#endif\n{KERNEL}'
    project.kernel(source, targets=["sm_80", "sm_90"]).build()
    project.write("hopper.h", "// edited")
    project.write("unrelated.h", "")
    assert [job["targets"] for job in project.build()["compiles"]] == [["sm_90"]]


def test_a_header_that_a_flag_includes(project):
    project.write("pre.h", "#define VALUE 1111")
    project.kernel(USES_VALUE, 'flags = ["-I.", "--pre-include=pre.h"]', targets=PTX).build()
    project.write("pre.h", "#define VALUE 2222")
    assert project.compiles() == ["pre.h changed"]


def test_a_new_header_that_shadows_one_that_a_flag_includes(folders):
    folders.write("second/pre.h", "#define VALUE 1111")
    settings = f'{FOLDERS}\nflags = ["--pre-include=pre.h"]'
    folders.kernel(USES_VALUE, settings, file="src/k.cu", targets=PTX).build()
    folders.write("pre.h", "#define VALUE 2222")
    assert folders.compiles() == ["pre.h appeared"]
    assert "2222" in folders.code()


def test_a_missing_include_folder_is_an_error_even_when_cached(folders):
    folders.kernel(settings=FOLDERS).build()
    (folders.root / "second").rmdir()
    assert "there is no folder 'second'" in folders.failure(status=2)


@pytest.mark.parametrize("shadow", ["value.h", "first/value.h"])
def test_a_new_header_that_shadows_the_old_one(folders, shadow):
    folders.write("second/value.h", "#define VALUE 1111")
    folders.kernel(f'#include "value.h"\n{USES_VALUE}', FOLDERS, targets=PTX).build()
    folders.write(shadow, "#define VALUE 2222")
    assert folders.compiles() == [f"{shadow} appeared"]
    assert "2222" in folders.code()


def test_a_new_header_that_shadows_one_of_nvidias(folders):
    source = f"#include <cuda_fp16.h>\n#ifndef VALUE\n#define VALUE 1111\n#endif\n{USES_VALUE}"
    folders.kernel(source, FOLDERS, targets=PTX).build()
    folders.write("second/cuda_fp16.h", "#define VALUE 2222")
    assert folders.compiles() == ["second/cuda_fp16.h appeared"]
    assert "2222" in folders.code()


@pytest.mark.parametrize(
    ("probe", "file"),
    [
        ("__has_include(<extra/flag.h>)", "second/extra/flag.h"),
        ('__has_include("extra/flag.h")', "second/extra/flag.h"),
        ("__has_include(NAME)", "second/extra/flag.h"),
        ("__has_include(OUTSIDE)", "config/flag.h"),
        ("HAS_MINE(flag.h)", "second/mine/flag.h"),
        ('HAS("../elsewhere/flag.h")', "elsewhere/flag.h"),
    ],
)
def test_a_file_that_is_only_probed(folders, probe, file):
    for name in ("_kernels", "runtime"):  # as in a built package, whose files do not count
        (folders.root / "second/mine" / name).mkdir(parents=True)
    wrapper = "#define HAS_MINE(x) __has_include(<mine/x>)" if "MINE" in probe else ""
    wrapper += "#define HAS(x) __has_include(x)" if "HAS(" in probe else ""
    source = f"""
        #define NAME <extra/flag.h>
        #define OUTSIDE "../config/flag.h"
        {wrapper}
        #if {probe}
        #define VALUE 2222
        #else
        #define VALUE 1111
        #endif
        {USES_VALUE}
    """
    folders.kernel(source, FOLDERS, file="src/k.cu", targets=PTX).build()
    flag = folders.write(file, "")
    assert len(folders.compiles()) == 1
    assert "2222" in folders.code()
    flag.unlink()
    folders.build()
    assert "1111" in folders.code()


def test_a_probe_for_another_wheels_header_is_an_input(project):
    source = "#if __has_include(<curand_kernel.h>) || __has_include(<absent.h>)\n#endif\n"
    wait_until_settled(project.root)
    inputs = run_job(Job(Unit("k.cu", source + KERNEL, Options(), ("k",)), "90", True)).inputs
    probes = {n.rpartition("/")[2]: [] for n in inputs if n.startswith("exists:<toolkit:")}
    for name, state in inputs.items():
        probes.get(name.rpartition("/")[2], []).append(state)
    assert (any(probes["curand_kernel.h"]), any(probes["absent.h"])) == (True, False)


def test_a_link_to_a_header_differs_from_a_copy(project):
    again = "#ifdef VALUE\n#undef VALUE\n#define VALUE 2222\n#else\n#define VALUE 1111\n#endif"
    header = project.write("a.h", f"#pragma once\n{again}")
    (project.root / "b.h").symlink_to("a.h")
    project.kernel(f'#include "a.h"\n#include "b.h"\n{USES_VALUE}', targets=PTX).build()
    assert "1111" in project.code()
    (project.root / "b.h").unlink()
    project.write("b.h", header.read_bytes())
    assert project.compiles() == ["b.h has become a link to another header, or is one no longer"]
    assert "2222" in project.code()


def test_editing_a_template_recompiles_only_its_units(project):
    project.write("a.cu.j2", '{% include "part.j2" %}' + KERNEL.replace("= n", "= {{ N }}"))
    project.write("part.j2", "")
    project.write("b.cu", KERNEL)
    tables = '[kernels.a]\nsource = "a.cu.j2"\nentry = "k"\nparams.N = [1, 2]\n'
    project.write("kernels.toml", f'{HEADER}{tables}[kernels.k]\nsource = "b.cu"')
    assert project.build()["compiled"] == 3
    project.write("part.j2", "struct Unused;")
    compiles = project.build()["compiles"]
    assert [job["unit"] for job in compiles] == ["a[N=1]", "a[N=2]"]
    assert {job["reason"] for job in compiles} == {"a.cu.j2 renders differently"}


def test_options_targets_and_the_compiler_count_but_launch_shapes_do_not(project, monkeypatch):
    project.kernel().build()
    assert project.kernel(settings="block = 64").compiles() == []
    changed = project.kernel(settings="fast_math = true").compiles()
    assert changed == ["the options changed: now --use_fast_math"]
    assert project.compiles("--target", "90+PTX") == []
    assert project.compiles("--target", "90a") == ["it was never built"]
    toolkit = recipe.find_toolkit()
    other = toolkit._replace(identity="another build of the same version")
    monkeypatch.setattr(recipe, "find_toolkit", lambda: other)
    shutil.rmtree(project.package)
    assert project.compiles() == ["the compiler changed"]


def test_a_fresh_clone_elsewhere_hits(project, tmp_path_factory):
    project.write("include/value.h", "#include <cuda_fp16.h>\n#define VALUE 1")
    project.kernel(f"#include <value.h>\n{USES_VALUE}", 'include_dirs = ["include"]').build()
    clone = tmp_path_factory.mktemp("clone") / "elsewhere"
    shutil.copytree(
        project.root, clone, ignore=shutil.ignore_patterns("build"), copy_function=shutil.copy
    )
    assert project.compiles("-m", clone) == []
    assert project.files(clone / "build/pkg") == project.files()


def is_reading_cccl(process):
    try:
        return any("cccl/" in file.path for file in process.open_files())
    except psutil.NoSuchProcess:  # not a worker, but the ldconfig that finds a library
        return False


def edit_the_header(root):
    (root / "old/value.h").write_text("#define VALUE 2222")


def swap_its_folder(root):
    (root / "old").rename(root / "retired")
    (root / "new").rename(root / "old")


def redirect_the_link(root):
    (root / "current").unlink()
    (root / "current").symlink_to("new")


@pytest.mark.parametrize("change", [edit_the_header, swap_its_folder, redirect_the_link])
def test_a_change_during_a_compile_does_not_poison_the_cache(project, change):
    project.write("old/value.h", "#define VALUE 1111")
    project.write("new/value.h", "#define VALUE 2222")
    (project.root / "current").symlink_to("old")
    slow = "enum { SEEN = VALUE };\n#undef VALUE\n#include <cuda/std/utility>\n#define VALUE SEEN"
    project.kernel(f'#include "current/value.h"\n{slow}\n{USES_VALUE}', targets=PTX)
    with project.start() as build:
        wait_until(lambda: any(map(is_reading_cccl, build.children())))
        change(project.root)
        assert "value.h: warning: changed during the build" in build.stderr.read()
    assert len(project.compiles()) == 1
    assert "2222" in project.code()


def churn(*folders):
    for folder in folders:
        (folder / "passing").touch()
        (folder / "passing").unlink()


@pytest.mark.parametrize("change", [None, edit_the_header, swap_its_folder, redirect_the_link])
def test_files_that_come_and_go_around_an_include_folder(project, monkeypatch, change):
    top = project.root / "busy/too"
    project.write("busy/too/old/value.h", "#define VALUE 1111")
    project.write("busy/too/new/value.h", "#define VALUE 2222")
    (top / "current").symlink_to("old")
    wait_until_settled(top)

    def invoke_amid_changes(*arguments, **options):
        output = invoke(*arguments, **options)
        if change:
            change(top)
        churn(project.root, top.parent, top, top / "current")
        return output

    monkeypatch.setattr("aotc.toolchain.cpp.invoke", invoke_amid_changes)
    options = Options(include_dirs=(str(top / "current"),))
    unit = Unit("k.cu", f"#include <value.h>\n{USES_VALUE}", options, ("k",))
    finished = run_job(Job(unit, "90", wants_interface=False))
    assert (finished.stale or None) == (change and f"{top}/current/value.h")


def test_a_file_that_a_flag_gives_to_ptxas_is_an_input(project):
    project.write("ptxas.txt", "-O3")
    project.kernel(settings='flags = "-Xptxas --options-file,ptxas.txt"').build()
    project.write("ptxas.txt", "-O0")
    assert project.compiles() == ["ptxas.txt changed"]


def test_warnings_are_replayed(project):
    project.kernel("__global__ void k() { int unused; }").build()
    assert "k.cu:1: warning: variable" in project.run("build").stderr
    shutil.rmtree(project.package)
    again = project.run("build").stderr
    assert "k.cu:1: warning: variable" in again
    assert "0 jobs compiled" in again


def test_an_entry_of_a_toolkit_with_more_header_folders_is_stale(project):
    """CUDA 12's wheels have more than later ones, and a build explains itself by the last entry."""
    name = f"{toolkit_name(len(find_toolkit().include_dirs))}/cuda_fp16.h"
    files = Files(project.root)
    assert list(files.changed({name: "its hash"})) == [name]
    assert files.describe_change(name).endswith("cuda_fp16.h is gone")


def test_the_key_covers_each_module_of_the_runtime_that_a_job_imports():
    top = Path(identity.__file__).parent.parent
    imported = {
        name.replace(".", "/") + ".py"
        for folder in ("binary", "ptx", "toolchain")
        for path in (top / folder).rglob("*.py")
        for name in re.findall(r"from aotc\.(runtime[\w.]*) import", path.read_text())
    }
    assert imported == set(identity._RUNTIME_IN_JOBS)
