"""The fast path's C extension: on other Pythons, against Python's own headers, and sanitized."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from aotc.runtime.platforms import host_platform
from tests.fast_path import run_differential
from tests.full.environments import program, run
from tests.project import run_bare

NATIVE = Path(__file__).parents[2] / "native"


@pytest.mark.parametrize("name", ["python_oldest", "python_newest"])
def test_one_build_serves_every_python(differential_sites, driver_folder, name):
    launched, hits = run_differential(differential_sites, driver_folder, 4, 10_000, program(name))
    assert hits > launched / 3


def test_a_free_threaded_python_takes_the_python_path(site, differential_sites, driver_folder):
    python = program("python_free_threaded")
    assert run_differential(differential_sites, driver_folder, 5, 10_000, python)[1] == 0
    script = """
        import sys, samples
        print(samples.runtime.fast_path_info(samples.gain)["reason"], sys._is_gil_enabled())
    """
    assert run_bare(script, [site], python=python).startswith("this Python is free-threaded")
    assert run_bare(script, [site], python=python).endswith("False\n")


def test_under_address_sanitizer(differential_sites, driver_folder, tmp_path):
    """It is compiled after Python.h, which also holds stable_abi.h to the real declarations."""
    library = tmp_path / f"_cache_{host_platform()}.abi3.so"
    flags = (
        "-O1 -g -Wall -Wextra -Werror -fPIC -shared -DPy_LIMITED_API=0x030a0000 -include Python.h"
    )
    flags += " -fno-strict-aliasing -fsanitize=address,undefined -fno-sanitize-recover=all"
    flags += f" -DMODULE_INIT=PyInit__cache_{host_platform()}"
    headers = Path(program("python_oldest")).parents[1] / "include/python3.10"
    run("cc", *flags.split(), "-isystem", headers, NATIVE / "inline_cache.c", "-o", library)
    for package in (path for site in differential_sites for path in site.glob("[!.]*")):
        shutil.copytree(package, tmp_path / package.name)
        shutil.copy(library, tmp_path / package.name / "runtime/fast_path")
    # The C++ library must be there from the start, for the sanitizer to intercept its exceptions.
    preloaded = [run("cc", f"-print-file-name={n}").strip() for n in ("libasan.so", "libstdc++.so")]
    environment = {"LD_PRELOAD": " ".join(preloaded), "ASAN_OPTIONS": "detect_leaks=0"}
    launched, hits = run_differential(
        [tmp_path], driver_folder, 6, 5000, PYTHONMALLOC="malloc", **environment
    )
    assert hits > launched / 4


def test_it_needs_only_the_stable_abi_and_memcpy(site):
    headers = Path(program("python_oldest")).parents[1] / "include/python3.10"
    source = '#define Py_LIMITED_API 0x030a0000\n#include "Python.h"'
    declared = subprocess.check_output(["cc", "-E", f"-I{headers}", "-"], input=source, text=True)
    libraries = list(site.glob("samples/runtime/fast_path/*.so"))
    assert len(libraries) == 2
    for library in libraries:
        needed = run(
            "nm", "--dynamic", "--undefined-only", "--format=just-symbols", library
        ).split()
        needed = [name.partition("@GLIBC_")[0] for name in needed]
        assert [name for name in needed if name not in declared] == []
        assert {name for name in needed if "Py" not in name} == {"memcpy"}
        assert re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "--dynamic", library)) == [
            "libc.so.6"
        ]
