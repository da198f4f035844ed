"""A package in the hands of the tools that publish, patch, freeze and install it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hatchling import build as backend

from tests.full.environments import new_environment, run
from tests.project import run_bare

TOOLS = Path(sys.executable).parent

# Its library needs memcpy and the maths library.
SOURCE = """
    struct Row { double values[200]; };
    __global__ void k(double* x, Row* rows) {
      if (rows) rows[0] = rows[1];
      *x = floor(*x) + 1111;
    }
"""
PYPROJECT = """
    [project]
    name = "lib"
    version = "1"
    [build-system]
    requires = []
    build-backend = "hatchling.build"
    [tool.hatch.build.hooks.aotc]
"""
APP = """
import array, pkg
x = pkg.runtime.to_device(array.array("d", [1.5]), device="cpu")
pkg.k(x, None, grid=1, block=1)
x = array.array("d", x.tobytes())
for _ in range(2):
    pkg.k(None, None, grid=1, block=1, device=0)
print(x[0], pkg.runtime.fast_path_info(pkg.k)["hits"], len(pkg.k.variants[0].metadata) > 0)
"""
RIGHT = "1112.0 1 True\n"


@pytest.fixture
def library(project):
    project.kernel(SOURCE, targets=["sm_90", "cpu"]).write("pyproject.toml", PYPROJECT)
    project.write("app.py", APP)
    return project


@pytest.fixture
def wheel(library):
    return library.root / "dist" / backend.build_wheel(str(library.root / "dist"))


def test_auditwheel_agrees_with_the_tag(wheel):
    report = json.loads(run(TOOLS / "auditwheel", "show", "--json", wheel))
    assert wheel.name == f"lib-1-py3-none-{report['overall_tag']}.whl"
    assert report["overall_tag"].startswith("manylinux_2_17_")


def test_libraries_that_were_patched_and_stripped(library, driver_folder):
    library.build()
    libraries = list(library.package.rglob(f"*{os.uname().machine}*.so"))
    assert len(libraries) == 3
    for path in libraries:
        before = path.read_bytes()
        run(TOOLS / "patchelf", "--set-rpath", "$ORIGIN/../../lib:/a/long/store/path" * 9, path)
        run(TOOLS / "patchelf", "--add-needed", "libm.so.6", path)
        run("strip", "--strip-unneeded", path)
        assert path.read_bytes() != before
    assert run_bare(APP, [library.package.parent], driver=driver_folder) == RIGHT
    assert library.inspect()["functions"]


def frozen_output(python, folder, driver_folder, *options):
    run(python, "-m", "PyInstaller", "--log-level=WARN", *options, "app.py", cwd=folder)
    (program,) = [p for p in folder.glob("dist/**/app") if p.is_file()]
    environment = {"LD_LIBRARY_PATH": str(driver_folder)}
    return subprocess.check_output([program], env=environment, text=True, cwd="/")


def test_pyinstaller_beside_aotc(library, driver_folder):
    library.build("--out", ".")
    assert frozen_output(sys.executable, library.root, driver_folder, "--onefile") == RIGHT


def test_pyinstaller_with_only_the_wheel(library, wheel, driver_folder):
    python = new_environment(library.root / "env", "pyinstaller", wheel) / "bin/python"
    assert frozen_output(python, library.root, driver_folder) == RIGHT


@pytest.mark.parametrize("keys", ["", '[tool.uv]\n    cache-keys = [{ file = "*.cu" }]'])
def test_uv_installs_an_edited_kernel(library, driver_folder, keys):
    library.write("pyproject.toml", f"{PYPROJECT}    {keys}")
    # With no isolation, the build takes aotc from this environment.
    settings = {"UV_CACHE_DIR": "uv", "UV_PYTHON": sys.executable, "UV_OFFLINE": "1"}
    settings["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))

    def installed():
        command = [TOOLS / "uv", "sync", "--quiet", "--no-editable", "--no-build-isolation"]
        subprocess.run(command, env=os.environ | settings, check=True)
        return run_bare(APP, library.root.glob(".venv/lib/*/site-packages"), driver=driver_folder)

    assert installed() == RIGHT
    for constant in (2111, 3111):
        library.write("k.cu", SOURCE.replace("1111", str(constant)))
        assert installed() == RIGHT.replace("1112", str(constant + 1))


def test_beside_an_extension_from_a_later_hook(library):
    library.kernel(SOURCE).write("ext.c", "int f(void) { return 1; }")
    run("cc", "-shared", "ext.c", "-o", "ext.so")
    library.write("pyproject.toml", PYPROJECT + "    [tool.hatch.build.hooks.custom]")
    hook = """
        from hatchling.builders.hooks.plugin.interface import BuildHookInterface
        class Hook(BuildHookInterface):
            def initialize(self, version, data):
                data.update(infer_tag=True, pure_python=False)
                data["force_include"]["ext.so"] = "ext.so"
    """
    library.write("hatch_build.py", hook)
    name = backend.build_wheel("dist")
    assert name.startswith("lib-1-cp3")
    report = json.loads(run(TOOLS / "auditwheel", "show", "--json", f"dist/{name}"))
    assert report["overall_tag"].startswith("manylinux_")
