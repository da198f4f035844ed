"""Building a `setup`: its errors, its library, and CUTLASS's Hopper GEMM in the example."""

import json
import os
import platform
import re
import shutil
import sys
from functools import partial

import pytest
from elftools.elf.elffile import ELFFile

import aotc
from tests.conftest import ROOT
from tests.contracts.test_tensor_maps import decoded
from tests.full.environments import run_module
from tests.full.test_real_sources import SOURCES
from tests.project import HEADER, dedent
from tests.test_manual import blocks

SOURCE = """
    #include <aotc/launch.h>
    #include "host.h"
    struct P {
      int n;
    #ifdef __CUDA_ARCH__
      int only_on_the_gpu;
    #endif
    };
    struct Options { const float* bias; int2 at; };
    __global__ void k(int n) {}
    __global__ void uneven(P p) {}
    using aotc::Launch;
    const char* sound(Launch&, int& to, int n, Options options = {});
    const char* sound(Launch& launch, int& to,
                      int n, [[maybe_unused]] struct Options options) {
      launch.grid = launch.block = GRID;
      to = n + options.at.y + (options.bias != nullptr);
      return nullptr;
    }
    void returns_nothing(Launch&, int&) {}
    const char* by_value(Launch&, int to) { return nullptr; }
    const char* by_reference(Launch&, int& to, const int& n) { return nullptr; }
    const char* unnamed(Launch&, int& to, unsigned int, const float*) { return nullptr; }
    const char* allocates(Launch&, int& to) { cudaMalloc((void**)&to, 4); return nullptr; }
    const char* for_uneven(Launch&, P& p) { return nullptr; }
"""
HOST_HEADER = '#ifdef __CUDA_ARCH__\n#define GRID 0\n#else\n#include "grid.h"\n#endif\n'


@pytest.fixture
def with_setup(project):
    def with_setup(name, settings=""):
        project.write("host.h", HOST_HEADER)
        project.write("grid.h", "#define GRID 3\n")
        return project.kernel(SOURCE, f'setup = "{name}"\ncompiler = "nvcc"\n{settings}')

    return with_setup


@pytest.mark.parametrize(
    ("name", "settings", "text"),
    [
        ("absent", "", '`absent` names no function: identifier "absent" is undefined'),
        ("returns_nothing", "", "is not one function that takes an aotc::Launch& and returns"),
        ("by_value", "", "does not take a reference to each parameter of `k`, in order"),
        ("by_reference", "", "takes an argument of the call by reference"),
        ("unnamed", "", "has no definition that names each of the call's arguments"),
        ("allocates", "", "a setup needs `cudaMalloc`, which its library cannot have"),
        ("for_uneven", 'entry = "uneven"', "would make parameters of other sizes"),
        ("sound", 'computed = { n = "blocks_per_sm" }', "`blocks_per_sm` needs the block"),
    ],
)
def test_a_wrong_setup_fails_at_its_line(with_setup, name, settings, text):
    said = with_setup(name, settings).run("build", status=1).stderr
    assert re.search(rf"kernels.toml:6: error: kernels.k.setup: .*{re.escape(text)}", said), said


def test_the_library_is_reproducible_and_follows_the_hosts_headers(
    with_setup, driver, fresh_import, tmp_path_factory
):
    project = with_setup("sound", 'shapes = { "options.bias" = ["n"] }')
    project.build()
    (library,) = project.package.rglob("*_setup_*.so")
    with library.open("rb") as file:
        tags = ELFFile(file).get_section_by_name(".dynamic").iter_tags("DT_NEEDED")
        assert all(tag.needed.startswith(("libc.", "libm.", "ld-")) for tag in tags)
    copy = shutil.copytree(project.root, tmp_path_factory.mktemp("copy") / "elsewhere")
    again = aotc.build(copy, out=copy / "out", cache_dir=copy / "cache").package
    assert (again / library.relative_to(project.package)).exists()  # its name has its hash

    project.write("grid.h", "#define GRID 5\n")
    assert project.compiles() == ["grid.h changed"]
    package = fresh_import("build", "pkg")
    package.k(options_={"bias": package.runtime.Buffer(7, "float32"), "at": (1, 20)})
    launch = driver.launch()
    assert (launch.grid[0], launch.arguments) == (5, [(28).to_bytes(4, "little")])


GAIN = """
    #include <aotc/launch.h>
    __device__ int total;
    __global__ void k(int n) { total += n; }
    const char* gain(aotc::Launch& launch, int& n) {
      n = GAIN;
      launch.grid = launch.block = 1;
      return nullptr;
    }
"""
WITH_GAIN = 'setup = "gain"\ncompiler = "nvcc"\ndefines = { GAIN = "{{ G }}" }\n'


def test_variants_with_one_fatbin_have_their_own_setups(project, driver, fresh_import):
    project.kernel(GAIN, WITH_GAIN + "params = { G = [1, 2] }").build()
    assert len(list(project.package.rglob("*.fatbin"))) == 1
    package = fresh_import("build", "pkg")
    for gain in (1, 2, 1, 2):
        package.k(G=gain)
        assert driver.launch().arguments == [gain.to_bytes(4, "little")]


def test_a_kernel_that_joins_its_files_module_keeps_its_setup(project, driver, fresh_import):
    options = '[options]\ncompiler = "nvcc"\ndefines = { GAIN = 3 }'
    project.kernel(GAIN, f'setup = "gain"\n[modules.m]\nsource = "k.cu"\n{options}').build()
    assert len(list(project.package.rglob("*.fatbin"))) == 1
    fresh_import("build", "pkg").k()
    assert driver.launch().arguments == [(3).to_bytes(4, "little")]


def test_an_edit_of_host_code_changes_the_hash_of_tuning_results(with_setup, tmp_path_factory):
    def code(root):
        package = aotc.build(root, out=root / "out").package
        (record,) = package.rglob("*.json")
        return json.loads(record.read_text())["variants"][0]["code"]

    tuned = 'params = { B = [1, 2] }\ntune = ["B"]\ntune_key = ["n"]'
    project = with_setup("sound", tuned)
    first = code(project.root)
    copy = tmp_path_factory.mktemp("copy") / "elsewhere"
    shutil.copytree(project.root, copy, ignore=shutil.ignore_patterns(".aotc*", "out"))
    assert code(copy) == first
    project.write("grid.h", "#define GRID 5\n")
    second = code(project.root)
    project.write("k.cu", SOURCE.replace("n + options", "n - options"))
    assert first != second != code(project.root)


def test_the_manuals_setup(project, driver, fresh_import):
    project.write("blur.cu", blocks("docs/hopper.md", "cuda", "`setup`")[0])
    project.write("kernels.toml", HEADER + blocks("docs/hopper.md", "toml", "`setup`")[0])
    project.build()
    package = fresh_import("build", "pkg")
    names = {"mykernels": package, "x": package.runtime.Buffer(5000, "float32")}
    exec(dedent(blocks("docs/hopper.md", "python", "`setup`")[0]), names)
    assert (names["y"].shape, driver.launch().grid) == ((5000,), (20, 1, 1))


def test_the_example(tmp_path, driver, fresh_import):
    run = partial(run_module, tmp_path, ["src", SOURCES, os.environ.get("PYTHONPATH", "")])
    shutil.copytree(ROOT / "examples/hopper_gemm", tmp_path, dirs_exist_ok=True)
    run("hatchling", "build", "--target", "wheel")
    (wheel,) = tmp_path.glob("dist/*.whl")
    shutil.unpack_archive(wheel, tmp_path / "installed", "zip")
    (library,) = tmp_path.glob("installed/**/*_setup_*.so")
    with library.open("rb") as file:
        needs = ELFFile(file).get_section_by_name(".gnu.version_r").iter_versions()
        glibc = max(int(each.name.split(".")[1]) for _, versions in needs for each in versions)
    assert wheel.name == f"hopper_gemm-1.0-py3-none-manylinux_2_{glibc}_{platform.machine()}.whl"
    fresh_import(tmp_path / "installed", "hopper_gemm")
    kernels = fresh_import(tmp_path / "installed", "hopper_gemm._kernels")
    for m, blocks_wanted in ((70, 6), (4096, 10), (1, 3)):  # the test driver's GPUs have 10 SMs
        x, w = (kernels.runtime.Buffer(shape, "float16") for shape in ((m, 328), (136, 328)))
        y = kernels.forward(x, w)
        launch = driver.launch()
        assert (launch.grid[0] * launch.grid[1], launch.block) == (blocks_wanted, (384, 1, 1))
        (params,) = launch.arguments
        # CUTLASS leaves the map of its unused C as it found the stack, which may hold addresses.
        maps = [decoded(params[at : at + 128]) for at in range(0, len(params), 128)]
        found = {(address, sizes[:2]) for address, sizes, *_ in maps}
        assert found >= {(x.address, (328, m)), (w.address, (328, 136)), (y.address, (136, m))}
    assert kernels.forward._hits == 2

    # The wheel's job is in the cache, and has the library of setups.
    run("aotc", "build", "--target", "sm_90a", "--target", "cpu")
    run("aotc", "sanitize", "--", sys.executable, "-m", "pytest")
