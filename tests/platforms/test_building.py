"""Builds by Windows's Python and NVIDIA's DLLs, under Wine. `make test-windows` sets those up."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

import aotc
from aotc.toolchain.deps.staleness import wait_until_settled
from tests.project import Project

DRIVE = Path(os.environ["WINEPREFIX"], "drive_c")


class UnderWine(Project):
    def build(self, *arguments):
        environment = {"WINEDEBUG": "-all", "WINEPATH": r"C:\python;C:\python\Library\bin"}
        environment["AOTC_CACHE_DIR"] = "cache"
        result = subprocess.run(
            ["wine", DRIVE / "python/python.exe", "-m", "aotc", "build", "--json", *arguments],
            cwd=self.root,
            env=os.environ | environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert result.returncode == 0 and "warning" not in result.stderr, result.stderr
        return json.loads(result.stdout)

    def write(self, name, content):
        path = super().write(name, content)
        wait_until_settled(path)
        return path


@pytest.fixture(scope="module", autouse=True)
def _this_aotc():
    installed = DRIVE / "python/Lib/site-packages/aotc"
    shutil.rmtree(installed, ignore_errors=True)
    shutil.copytree(Path(aotc.__file__).parent, installed)


@pytest.fixture
def windows():
    with tempfile.TemporaryDirectory(dir=DRIVE) as folder:
        yield UnderWine(Path(folder))


def test_the_standard_types_and_the_code_are_as_on_linux(windows, project):
    source = (Path(__file__).parents[1] / "toolchain/headers/sizes.cu").read_text()
    for each in (windows, project):
        each.kernel(source, targets=["compute_80"]).build()
    assert "mul.lo.s64" in windows.code()
    assert windows.code().partition(".version")[2] == project.code().partition(".version")[2]


def test_a_header_that_comes_to_shadow_another(windows):
    windows.write("second/lib/value.h", "#define VALUE 1111")
    windows.write("first/other.h", "")
    source = '#include "lib/value.h"\n__global__ void k(int* x) { *x = VALUE; }'
    windows.kernel(source, 'include_dirs = ["first", "second"]', targets=["compute_80"]).build()
    assert windows.compiles() == []
    windows.write("first/lib/value.h", "#define VALUE 2222")
    assert windows.compiles() == [r"first\lib\value.h appeared"]
    assert "2222" in windows.code()


def test_each_job_of_a_worker_lists_its_headers(windows):
    windows.write("value.h", "#define VALUE 1")
    source = '#include "value.h"\n__global__ void k(int* x) { *x = VALUE + {{ N }}; }'
    windows.kernel(source, "params.N = [1, 2, 3, 4]", file="k.cu.j2").build("-j1")
    windows.write("value.h", "#define VALUE 2")
    assert windows.compiles() == ["value.h changed"] * 4
