"""NVIDIA's own libraries, from CUDA 11, 12 and 13, held to cuobjdump kernel by kernel."""

import subprocess
import sys
import zipfile
from collections import Counter
from pathlib import Path

import pytest

import aotc
from aotc.report.code import extract
from tests.cuobjdump import reported_usage, resource_usage
from tests.driver import wheel_file
from tests.project import dedent

CURAND_11, CURAND_12 = "nvidia-curand-cu11==10.3.0.86", "nvidia-curand-cu12==10.3.10.19"


@pytest.fixture(scope="module")
def download(tmp_path_factory):
    """Gives a wheel, and the file of that name from inside it."""

    def fetch(requirement, name):
        folder = tmp_path_factory.getbasetemp() / requirement
        if not folder.exists():
            pip = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:"]
            subprocess.run([*pip, "--dest", folder, requirement], check=True)
        (wheel,) = folder.glob("*.whl")
        with zipfile.ZipFile(wheel) as archive:
            (member,) = (path for path in archive.namelist() if path.endswith(f"/{name}"))
            return wheel, Path(archive.extract(member, folder))

    return fetch


def usage_by_image(library, report, folder):
    """What cuobjdump says of each of the report's cubins by itself."""
    theirs = Counter()
    for image, file in zip(report.images, extract(library, report, folder), strict=True):
        if image.kind == "cubin":
            theirs += resource_usage(file, target=image.target)
    return theirs


def test_curand_11(download, tmp_path):
    _, library = download(CURAND_11, "libcurand.so.10")
    # The cuobjdump of CUDA 13 refuses a file that holds sm_35.
    report = aotc.inspect(library, targets="50 60 70 75 80 86 89 90")
    theirs = usage_by_image(library, report, tmp_path)
    assert reported_usage(report.functions) == theirs
    assert theirs.total() == 8 * len(aotc.inspect(library, targets="35").functions) > 2000
    assert aotc.inspect(library, gpu="K80", driver="470").coverage[0].status == "native"


def test_curand_12_and_its_wheel(download):
    wheel, library = download(CURAND_12, "libcurand.so.10")
    theirs = resource_usage(library)
    assert theirs.total() > 3000
    for path in (library, wheel):
        report = aotc.inspect(path)
        assert reported_usage(report.functions) == theirs
        assert sum(part.size for part in report.by_kernel) == path.stat().st_size
        assert not any(row.kernel.startswith("_Z") for row in report.functions)
        (a100,) = (found for found in report.coverage if found.gpu.name == "A100")
        assert (a100.status, a100.driver) == ("native", (12, 0))


def test_curand_13_with_the_cubins_that_cuobjdump_does_not_find(tmp_path):
    library = wheel_file("nvidia-curand", "libcurand.so")
    report = aotc.inspect(library)
    assert Counter() < resource_usage(library) <= reported_usage(report.functions)
    assert reported_usage(report.functions) == usage_by_image(library, report, tmp_path)


def test_cudadevrt_12(download):
    _, library = download("nvidia-cuda-runtime-cu12==12.9.79", "libcudadevrt.a")
    theirs = resource_usage(library, is_linked=False)
    assert reported_usage(aotc.inspect(library).functions) == theirs
    assert theirs.total() > 400


@pytest.mark.parametrize(
    ("requirement", "target", "driver"),
    [
        ("nvidia-cuda-nvcc-cu11==11.8.89", "sm_75", (11, 0)),
        ("nvidia-cuda-nvcc-cu11==11.8.89", "sm_90", (11, 0)),
        ("nvidia-cuda-nvcc-cu12==12.9.86", "sm_90a", (12, 0)),
        ("nvidia-cuda-nvcc-cu12==12.9.86", "sm_100a", (12, 0)),
        ("nvidia-cuda-nvcc-cu12==12.9.86", "sm_100f", (12, 0)),
    ],
)
def test_bare_cubins_of_older_toolkits(download, project, requirement, target, driver):
    source = """
        .version 7.8
        .target sm_75
        .address_size 64
        .visible .entry k(.param .u64 out) .maxntid 96, 1, 1
        {
          .reg .b64 p; .reg .b32 at, value;
          .shared .align 4 .b8 tile[400];
          ld.param.u64 p, [out];
          mov.u32 at, %tid.x;
          st.shared.u32 [at], at;
          bar.sync 2;
          ld.shared.u32 value, [tile];
          st.global.u32 [p], value;
        }
    """
    _, ptxas = download(requirement, "ptxas")
    ptxas.chmod(0o755)
    subprocess.run([ptxas, "-arch", target, project.write("k.ptx", source), "-o", "k"], check=True)
    (row,) = aotc.inspect("k").functions
    assert (row.target, row.driver) == (target, driver)
    assert (row.shared, row.barriers, row.block) == (400, 3, 96)


def test_large_parameters_need_a_later_driver(download, project):
    _, ptxas = download("nvidia-cuda-nvcc-cu12==12.9.86", "ptxas")
    ptxas.chmod(0o755)
    kernels = [f".entry k{size}(.param .b8 p[{size}]) {{ ret; }}\n" for size in (4096, 4097)]
    project.write("k.ptx", ".version 8.1\n.target sm_80\n.address_size 64\n" + "".join(kernels))
    subprocess.run([ptxas, "-arch", "sm_80", "k.ptx", "-o", "k"], check=True)
    assert [row.driver for row in aotc.inspect("k").functions] == [(12, 0), (12, 1)]


def test_memory_does_not_grow_with_the_file(download):
    _, library = download(CURAND_12, "libcurand.so.10")
    script = """
        import re, sys, aotc
        aotc.inspect(sys.argv[1])
        print(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1])
    """
    peak = 1024 * int(subprocess.check_output([sys.executable, "-c", dedent(script), library]))
    assert peak < library.stat().st_size / 2
