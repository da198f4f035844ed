"""Builds the test driver, and the stand-ins for the libraries that frameworks load beside it."""

import hashlib
import importlib.metadata
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCES = Path(__file__).parent
DRIVER_LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"

# By soname: its source, and the wheel of the real one, whose other functions become failing stubs.
LIBRARIES = {
    "libcudart.so.13": ("cudart.cpp", "nvidia-cuda-runtime"),
    "libcudnn.so.9": ("cudnn.cpp", "nvidia-cudnn-cu13"),
    "libnvidia-ml.so.1": ("nvml.cpp", None),
}


def wheel_file(wheel, name):
    return next(f.locate() for f in importlib.metadata.files(wheel) if f.name.startswith(name))


def _cuda_file(wheel, name):
    is_cuda_12 = importlib.metadata.version("cuda-bindings").startswith("12.")
    return wheel_file(f"{wheel}-cu12" if is_cuda_12 else wheel, name)


def _flags(soname, compiler):
    flags = [
        *("-std=c++17", "-O1", "-fPIC", "-Wall", "-Wextra", "-Werror"),
        f"-isystem{_cuda_file('nvidia-cuda-runtime', 'cuda.h').parent}",
        f"-isystem{_cuda_file('nvidia-nvjitlink', 'nvJitLink.h').parent}",
    ]
    # Another platform's nvJitLink must be on its library path.
    if soname.endswith(".dll"):
        return [*flags, f"-I{SOURCES / 'windows'}", '-DNVJITLINK="nvJitLink_130_0.dll"']
    linker = _cuda_file("nvidia-nvjitlink", "libnvJitLink.so")
    return [*flags, f'-DNVJITLINK="{linker.name if compiler else linker}"']


def _build_library(folder, soname, sources, *link_flags, compiler=None):
    command = [compiler or os.environ.get("CXX", "c++"), *_flags(soname, compiler), f"-I{folder}"]

    def compile_one(source):
        output = folder / f"{source.stem}.o"
        subprocess.run([*command, "-c", source, "-o", output], check=True)
        return output

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(compile_one, sources))
    linker = f"-Wl,-soname,{soname},-Bsymbolic,--wrap=__cxa_atexit"
    link = ["-static"] if soname.endswith(".dll") else [linker, *link_flags, "-ldl", "-pthread"]
    subprocess.run([*command, *objects, "-shared", *link, "-o", folder / "linked.tmp"], check=True)
    (folder / "linked.tmp").rename(folder / soname)


def _locked(folder):
    import filelock  # here, so that a Python with no packages can use `Driver`

    return filelock.FileLock(folder / "lock")


def build_driver(cache, name=DRIVER_LIBRARY, compiler=None):
    """The folder that holds the library, to go on the library path."""
    files = sorted([*SOURCES.rglob("*.cpp"), *SOURCES.rglob("*.h"), Path(__file__)])
    inputs = [*(path.read_text() for path in files), *_flags(name, compiler), compiler or ""]
    folder = Path(cache).resolve() / hashlib.sha256("".join(inputs).encode()).hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    with _locked(folder):
        if not (folder / name).exists():
            header = _cuda_file("nvidia-cuda-runtime", "cuda.h").read_text("utf-8")
            functions = sorted(set(re.findall(r"CUresult CUDAAPI\s+(cu\w+)\(", header)))
            (folder / "functions.inc").write_text("".join(f"FUNCTION({n})\n" for n in functions))
            _build_library(folder, name, sorted(SOURCES.glob("*.cpp")), compiler=compiler)
    return folder


def _stubs_of(library):
    """C++ for each function of a real library. They are weak, so that a stand-in's own prevail."""
    from elftools.elf.elffile import ELFFile

    with open(library, "rb") as file:
        symbols = ELFFile(file).get_section_by_name(".dynsym").iter_symbols()
        functions = [s for s in symbols if s["st_info"]["type"] == "STT_FUNC"]
        names = [s.name for s in functions if s["st_shndx"] != "SHN_UNDEF"]
    lines = [f'__attribute__((weak)) int {n}() {{ return lacks("{n}"); }}' for n in names]
    return "\n".join(['extern "C" {', "int lacks(const char*);", *lines, "}\n"])


def build_library(driver_folder, soname):
    """One of LIBRARIES. They lie apart, so that a process finds only those that it is given."""
    source, wheel = LIBRARIES[soname]
    folder = driver_folder / "libraries"
    folder.mkdir(exist_ok=True)
    with _locked(folder):
        if not (folder / soname).exists():
            sources = [SOURCES / "libraries" / source]
            flags = [driver_folder / "libcuda.so.1", f"-Wl,-rpath,{driver_folder}"]
            if wheel:
                sources.append(folder / "stubs.cpp")
                sources[-1].write_text(_stubs_of(wheel_file(wheel, soname)))
                # NVIDIA's libraries give each symbol their soname as its version.
                (folder / "versions").write_text(f"{soname} {{ global: *; }};\n")
                flags.append(f"-Wl,--version-script={folder / 'versions'}")
            _build_library(folder, soname, sources, *flags)
    return folder / soname


# What XLA needs in order to start here. Autotuning would compare results that nothing computes,
# and command buffers are graphs built node by node, which the test driver lacks.
FRAMEWORK_SETTINGS = {
    "JAX_SKIP_CUDA_CONSTRAINTS_CHECK": "1",
    "XLA_FLAGS": "--xla_gpu_autotune_level=0 --xla_gpu_enable_command_buffer=",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "TEST_DRIVER_LOG": "1",
}
PLUGINS = SOURCES / "plugins"


def framework_environment(driver_folder, *python_path, libraries=LIBRARIES):
    """The variables under which a process runs the CUDA builds of frameworks on the test driver."""
    return FRAMEWORK_SETTINGS | {
        "LD_LIBRARY_PATH": str(driver_folder),
        "LD_PRELOAD": " ".join(str(build_library(driver_folder, name)) for name in libraries),
        "PYTHONPATH": os.pathsep.join(map(str, [*python_path, PLUGINS])),
    }
