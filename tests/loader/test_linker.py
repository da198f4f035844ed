"""`runtime.Linker`. The test driver really links, with nvJitLink."""

import random
import re
import struct
import subprocess

import pytest

import aotc
from aotc.runtime.fatbins import fatbins_in
from aotc.toolchain.nvidia.installation import find_toolkit
from tests.nvcc import nvcc
from tests.project import HEADER, Project, run_bare
from tests.toolkit import needs_cuda_13

MANIFEST = """
    [kernels.apply]
    source = "apply.cu"
    entry = "apply<{{ T }}>"
    params = { T = ["float", "int"] }
    relocatable = true
    link = ["scale.cu"]
    targets = ["sm_90", "compute_90"]
    grid = "n"
    block = 1

    [modules.hooks]
    source = "hooks.cu"
    relocatable = true

    [kernels.hopper]
    source = "hopper.cu"
    relocatable = true
    targets = ["sm_90a"]
    grid = 1
    block = 128

    [kernels.whole]
    source = "whole.cu"
"""
FILES = {
    "apply.cu": """
        extern "C" __device__ float op(float);
        __device__ float scale(float);
        template <class T> __global__ void apply(T* x, int n) { *x = scale(op(*x)); }""",
    "scale.cu": "__constant__ float gain; __device__ float scale(float x) { return gain * x; }",
    "hooks.cu": """
        extern "C" __device__ __noinline__ __attribute__((weak)) float op(float x) { return x; }
        __global__ void first(float* x) { *x = op(*x); }
        __global__ void parent(float* x) { first<<<1, 1>>>(x); }""",
    "hopper.cu": """
        extern "C" __device__ float op(float);
        __global__ void hopper(float* x) { asm volatile("wgmma.fence.sync.aligned;"); *x = op(*x); }
    """,
    "whole.cu": "__global__ void whole() {}",
    "op.cu": """
        __device__ int supplied = 7;
        extern "C" __device__ float op(float x) { return x * supplied; }""",
}
KINDS = {"op.cubin": 0, "op.ptx": 1, "op.fatbin": 2, "op.o": 3, "libop.a": 4}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("linker"))
    for name, text in FILES.items():
        project.write(name, text)
    project.write("kernels.toml", HEADER + MANIFEST)
    aotc.build(project.root)
    for suffix, flag in {
        "cubin": "--cubin",
        "ptx": "--ptx",
        "fatbin": "--fatbin",
        "o": "-c",
    }.items():
        nvcc(
            flag,
            "-rdc=true",
            "-arch=sm_90",
            project.root / "op.cu",
            "-o",
            project.root / f"op.{suffix}",
        )
    source = project.root / "op.cu"
    older = "-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_75,code=compute_75"
    nvcc("--fatbin", "-rdc=true", *older, source, "-o", project.root / "old.fatbin")
    subprocess.run(["ar", "rcs", "libop.a", "op.o"], cwd=project.root, check=True)
    return project.root


@pytest.fixture
def pkg(folder, driver, fresh_import, monkeypatch):
    monkeypatch.chdir(folder)
    driver.events()
    return fresh_import(folder / "build", "pkg")


@pytest.mark.parametrize("as_bytes", [False, True])
@pytest.mark.parametrize("file", KINDS)
def test_each_kind_of_input(pkg, driver, folder, file, as_bytes):
    with pkg.runtime.Linker() as linker:
        linker.add_data((folder / file).read_bytes()) if as_bytes else linker.add_file(file)
        apply = linker.complete(pkg.apply)
    events = driver.events()
    assert next(event.kind for event in events if event.call == "link_add") == KINDS[file]
    assert [e.call for e in events if e.call in ("link_create", "link_destroy")] == [
        "link_create",
        "link_destroy",
    ]

    apply(pkg.runtime.Buffer(4, "int32"), n=4)
    launch = driver.launch()
    assert (launch.symbol, launch.grid) == ("_Z5applyIiEvPT_i", (4, 1, 1))
    assert launch.variables["supplied"] == struct.pack("i", 7)


def test_the_result_is_typed_and_has_variables_of_its_own(pkg, driver, folder):
    with pkg.runtime.Linker() as linker:
        linker.add_data((folder / "op.ptx").read_text(), "ptx", name="op")
        kernel = linker.complete(pkg.apply)
        variant = linker.complete(pkg.apply.variant(T="float"))
    assert (type(kernel), type(variant)) == (type(pkg.apply), type(pkg.apply.variant(T="float")))
    with pytest.raises(TypeError, match="n .int."):
        variant(0, 1.5)
    kernel.globals["gain"], variant.globals["gain"] = 2, 3
    kernel(0, 1, T="float")
    variant(0, 1)
    gains = [launch.variables["gain"] for launch in driver.events("launch")]
    assert gains == [struct.pack("f", 2), struct.pack("f", 3)]


def test_an_unlinked_kernel_says_what_it_lacks(pkg, driver, folder):
    with pytest.raises(pkg.runtime.NoImageError, match="calls for op, .* runtime.Linker"):
        pkg.apply(0, 1, T="float")
    pkg.runtime.preload()
    assert len(driver.events("load")) == 2
    assert {row.kernel for row in aotc.inspect(folder).functions} >= {"apply", "hooks.first"}


@needs_cuda_13("NVRTC 12.9 ignores `weak`")
def test_a_module_runs_with_its_weak_default_or_with_the_applications_function(pkg, driver):
    with pkg.runtime.Linker() as linker:
        linker.add_file("op.o", "object")
        hooks = linker.complete(pkg.hooks)
    assert sum(event.call == "link_create" for event in driver.events()) == 1
    for module in (pkg.hooks, hooks):
        module.parent(0, grid=1, block=1)
    assert ["supplied" in launch.variables for launch in driver.events("launch")] == [False, True]


def test_options_reach_the_driver_as_cuda_h_asks(pkg, driver):
    options = {
        "max_registers": 40,
        "opt_level": 4,
        "debug": False,
        "lineinfo": True,
        "verbose": True,
    }
    with pkg.runtime.Linker(threads_per_block=128, fallback="binary", **options) as linker:
        linker.add_file("op.ptx")
        linker.complete(pkg.apply)
    assert "Function properties" in linker.log
    (create,) = driver.events("link_create")
    assert (
        create.flags
        == "-maxrregcount=40 -Xptxas=-maxntid=128 -Xptxas=-O3 -lineinfo -verbose -arch=sm_90"
    )
    pkg.runtime.Linker(target="sm_90a", debug=True, opt_level=0).close()
    assert driver.events("link_create")[0].flags == "-Xptxas=-O0 -g -arch=sm_90a"


@pytest.mark.parametrize(
    ("target", "fallback", "taken"),
    [
        ("sm_86", None, "sm_80"),
        ("sm_86", "binary", "sm_80"),
        ("sm_86", "ptx", "compute_75"),
        ("sm_80", "ptx", "sm_80"),
        ("sm_90", "binary", "compute_75"),
    ],
)
def test_the_fallback_decides_only_without_an_exact_match(pkg, driver, target, fallback, taken):
    with pkg.runtime.Linker(target=target, fallback=fallback) as linker:
        linker.add_file("old.fatbin")
    assert [event.target for event in driver.events("link_add")] == [taken]


@pytest.mark.parametrize("file", ["op.fatbin", "op.o", "libop.a"])
def test_an_input_that_the_driver_would_pass_over(pkg, file):
    message = f"{file} has code only for compute_90, sm_90, and the link is for sm_80"
    with (
        pkg.runtime.Linker(device=1) as linker,
        pytest.raises(pkg.runtime.LinkError, match=message),
    ):
        linker.add_file(file)


def test_a_part_that_fits_hides_no_other(pkg, folder):
    both = (folder / "old.fatbin").read_bytes() + (folder / "op.fatbin").read_bytes()
    with (
        pkg.runtime.Linker(device=1) as linker,
        pytest.raises(pkg.runtime.LinkError, match="only for"),
    ):
        linker.add_data(both)


def test_a_member_that_fits_hides_no_other(pkg, folder):
    nvcc("-dc", "-arch=sm_80", folder / "scale.cu", "-o", folder / "scale.o")
    subprocess.run(["ar", "rcs", "mixed.a", "scale.o", "op.o"], cwd=folder, check=True)
    with (
        pkg.runtime.Linker(device=1) as linker,
        pytest.raises(pkg.runtime.LinkError, match="mixed.a has code only for compute_90, sm_90"),
    ):
        linker.add_file("mixed.a")


def test_an_object_that_is_not_relocatable(pkg, driver, folder):
    nvcc("-c", "-arch=sm_90", folder / "op.cu", "-o", folder / "whole.o")
    with pkg.runtime.Linker() as linker, pytest.raises(pkg.runtime.LinkError, match="-rdc=true"):
        linker.add_file("whole.o")
    assert {each.code for each in driver.take_refusals()} == {200}


def test_a_fatbin_that_is_not_relocatable(pkg, driver, folder):
    whole = folder / "build/pkg" / pkg.whole.variant().metadata["file"]
    with pkg.runtime.Linker() as linker, pytest.raises(pkg.runtime.LinkError, match="-rdc=true"):
        linker.add_file(whole)
    assert {each.code for each in driver.take_refusals()} == {209}


def test_the_entries_of_a_damaged_input_lie_within_it(folder):
    whole, pick = (folder / "op.o").read_bytes(), random.Random(0)
    ((first, *_),) = fatbins_in(whole)
    for _ in range(2000):
        data = bytearray(whole[: first.start + pick.randrange(-16, 3000)])
        for _ in range(pick.randrange(4)):
            at = min(first.start + pick.randrange(-8, 16), len(data) - 1)
            data[at] = pick.choice([0, 1, 255])
        for entries in fatbins_in(bytes(data)):
            assert all(entry.start + 48 <= min(entry.end, len(data)) for entry in entries)


def test_a_link_is_for_one_gpu(pkg, driver):
    with pkg.runtime.Linker(device=2) as linker:
        linker.add_file("op.ptx")
        apply = linker.complete(pkg.apply).variant(T="int")
    apply(0, 1, device=2)
    assert driver.events("load")[0].target == "sm_100"
    with pytest.raises(pkg.runtime.NoImageError, match="linked for sm_100"):
        apply(0, 1, device=0)
    assert len(driver.take_refusals()) == 1
    with (
        pkg.runtime.Linker(device=1) as linker,
        pytest.raises(pkg.runtime.NoImageError, match='Add "sm_80"'),
    ):
        linker.complete(pkg.apply)


@pytest.mark.parametrize("is_specific", [False, True])
def test_code_for_one_architecture_alone_is_linked_for_it(pkg, driver, folder, is_specific):
    ptx = (folder / "op.ptx").read_text()
    with pkg.runtime.Linker() as linker:
        linker.add_data(re.sub(r"\.target \w+", ".target sm_90a", ptx) if is_specific else ptx)
        linker.complete(pkg.hopper)(None)
        linker.complete(pkg.apply)(None, 1, T="int")
    assert len(driver.events("launch")) == 2
    assert len(driver.take_refusals()) == is_specific  # which is how the linker found out
    for options, remedy in [({"target": "sm_90"}, "sm_90a"), ({"threads_per_block": 64}, "out")]:
        with pkg.runtime.Linker(**options) as linker, pytest.raises(ValueError, match=remedy):
            linker.complete(pkg.hopper)


@needs_cuda_13("12.9 has no older driver that loads its cubins and refuses to link them")
def test_a_driver_older_than_the_toolkit_cannot_link(folder, driver_folder):
    major, minor = find_toolkit().version
    script = """
        import pkg
        pkg.hooks.first(None, grid=1, block=1)
        try:
            pkg.runtime.Linker().complete(pkg.hooks.first)
        except pkg.runtime.LinkError as error:
            print(error)
    """
    version = str(1000 * major + 10 * (minor - 1))
    said = run_bare(script, [folder / "build"], driver=driver_folder, TEST_DRIVER_VERSION=version)
    assert f"needs a driver for CUDA {major}.{minor}, and this one supports" in said
    assert "Upgrade the driver" in said

    project, older = Project(folder), f"{major}.{minor - 1}"
    report = project.inspect(folder / "build/pkg", "--driver", older)
    drivers = {row["kernel"]: row["driver"] for row in report["functions"] if row["registers"]}
    assert drivers["apply"] == f"{major}.{minor}"
    assert drivers["whole"] == drivers["hooks.first"] == f"{major}.0"
    shown = " ".join(project.run("inspect", folder / "build/pkg").stdout.split())
    assert f"runtime.Linker needs a driver for CUDA {major}.{minor}" in shown


def test_errors_carry_the_logs_and_the_linker_goes_on(pkg, driver):
    with pkg.runtime.Linker() as linker:
        with pytest.raises(
            pkg.runtime.LinkError, match="(?s)linking apply.*reference to 'op'"
        ) as caught:
            linker.complete(pkg.apply)
        assert "Undefined" in caught.value.error_log
        with pytest.raises(pkg.runtime.LinkError, match="(?s)adding mine failed.*line 2"):
            linker.add_data(".version 8.0\noops", name="mine")
        linker.add_file("op.cubin")
        linker.complete(pkg.apply).preload()
        linker.add_file("op.ptx")
        with pytest.raises(pkg.runtime.LinkError, match="Multiple definition of 'op'"):
            linker.complete(pkg.apply)
    calls = [event.call for event in driver.events()]
    assert calls.count("link_create") == calls.count("link_destroy")
    assert len(driver.take_refusals()) == 4  # the bad PTX was tried for sm_90a too


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"opt_level": 5}, "opt_level: expected 0 to 4"),
        ({"max_registers": 0}, "max_registers: expected 16 to 255"),
        ({"target": "90"}, "target: expected a name"),
        ({"target": "sm_90", "threads_per_block": 32}, "cannot combine"),
        ({"fallback": "cubin"}, "fallback: expected"),
    ],
)
def test_wrong_options(pkg, options, message):
    with pytest.raises(ValueError, match=message):
        pkg.runtime.Linker(**options)


def test_wrong_inputs(pkg, folder):
    whole = bytearray((folder / "op.cubin").read_bytes())
    whole[16] = 2  # ET_EXEC
    with pkg.runtime.Linker() as linker:
        for call, kind, message in [
            (lambda: linker.add_file("op.cu"), ValueError, "must be compiled first"),
            (lambda: linker.add_file("gone.ptx"), FileNotFoundError, "gone.ptx"),
            (lambda: linker.add_file("op.o", "cubin"), ValueError, "holds object, not cubin"),
            (lambda: linker.add_data(whole), ValueError, "is not relocatable"),
            (lambda: linker.complete(pkg.whole), ValueError, "relocatable = true"),
            (lambda: linker.complete("apply"), TypeError, "expected a kernel"),
        ]:
            with pytest.raises(kind, match=message):
                call()
    linker.close()
    with pytest.raises(ValueError, match="closed"):
        linker.add_file("op.ptx")
