"""One source, as every kind of binary that NVIDIA's tools make of it."""

import subprocess
import zipfile
from pathlib import Path

import pytest

from aotc.toolchain.nvidia.libraries import load_library
from aotc.toolchain.nvidia.nvcc_installation import find_nvcc
from aotc.toolchain.nvidia.nvrtc import Compilation, compile_program
from tests.driver import wheel_file
from tests.toolkit import MAJOR, RUNTIME_WHEEL

SOURCE = Path(__file__).parent / "zoo.cu"


def pack(images, *options):
    """A fatbin from nvFatbin. `images` has the bytes of each target."""
    load_library("nvfatbin")
    from cuda.bindings import nvfatbin

    handle = nvfatbin.create(list(options), len(options))
    for target, data in images.items():
        kind, _, architecture = target.partition("_")
        if kind == "sm":
            nvfatbin.add_cubin(handle, data, len(data), architecture, "zoo")
        else:
            nvfatbin.add_ptx(handle, data + b"\0", len(data) + 1, architecture, "zoo", "")
    fatbin = bytearray(nvfatbin.size(handle))
    nvfatbin.get(handle, fatbin)
    nvfatbin.destroy(handle)
    return bytes(fatbin)


@pytest.fixture(scope="session")
def images():
    """By target."""
    flags = ["--no-cache"]  # or NVRTC calls into the test driver, if that is loaded
    outputs = {
        number: compile_program(
            Compilation("zoo.cu", SOURCE.read_text(), [f"-arch=sm_{number}", *flags], [], {})
        )
        for number in ("80", "90", "90a", "100f", "120")
    }
    assert all(output.succeeded for output in outputs.values())
    cubins = {f"sm_{number}": output.cubin for number, output in outputs.items()}
    return cubins | {f"compute_{number}": outputs[number].ptx.encode() for number in ("90", "120")}


@pytest.fixture(scope="session")
def fatbin(images, tmp_path_factory):
    """Writes one with some of the targets."""

    def write(targets, *options):
        path = tmp_path_factory.mktemp("fatbin") / "zoo.fatbin"
        path.write_bytes(pack({target: images[target] for target in targets.split()}, *options))
        return path

    return write


@pytest.fixture(scope="session")
def zoo(images, tmp_path_factory):
    """A folder of files that hold sm_80, sm_90 and compute_90, or just one of them."""
    folder = tmp_path_factory.mktemp("zoo")
    three = {target: images[target] for target in ("sm_80", "sm_90", "compute_90")}
    for name, options in {
        "raw": ["-compress=false"],
        "lz4": ["-compress-all", "-compress-mode=speed"],
        "zstd": ["-compress-all", "-compress-mode=size"],
        "grouped": ["-concat" if MAJOR > 12 else "-compress-mode=size"],  # CUDA 12 has no groups
    }.items():
        (folder / f"{name}.fatbin").write_bytes(pack(three, *options))
    (folder / "zoo.cubin").write_bytes(images["sm_90"])
    (folder / "zoo.ptx").write_bytes(images["compute_90"])

    def run(*command):
        subprocess.run(command, cwd=folder, check=True)

    targets = ["-gencode=arch=compute_80,code=sm_80", "-arch=sm_90"]
    run(find_nvcc(), *targets, "-Xcompiler=-fPIC", "-c", SOURCE, "-o", "zoo.o")
    run(find_nvcc(), "-arch=sm_90", "-dc", SOURCE, "-o", "relocatable.o")
    cudart = wheel_file(RUNTIME_WHEEL, "libcudart_static.a")
    runtime = [f"-L{cudart.parent}", "-lcudart_static", "-ldl", "-lrt", "-pthread"]
    run("c++", "zoo.o", "-shared", *runtime, "-o", "libzoo.so")
    run("c++", "zoo.o", "-s", *runtime, "-o", "zoo")
    (folder / "a_name_too_long_for_ar.o").write_bytes((folder / "zoo.o").read_bytes())
    run("ar", "rcs", "libzoo.a", "a_name_too_long_for_ar.o")
    with zipfile.ZipFile(folder / "zoo.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
        wheel.writestr("zoo/__init__.py", "import ctypes\n")
        wheel.write(folder / "zoo.o", "zoo/zoo.o")
    return folder
