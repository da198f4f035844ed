"""aotc as users get it: installed outside the checkout, with its dependencies from the index."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from tests.cuobjdump import assert_agrees
from tests.full.environments import new_environment, run
from tests.project import run_bare

ROOT = Path(__file__).parents[2]

# Needs the stand-in headers, NVIDIA's, and the linker.
EXISTING = """
[package]
name = "existing"
[modules.facts]
source = "facts.cu"
lto = true
[kernels.k]
source = "libraries.cu"
std = "c++20"
"""


@pytest.fixture
def repository(tmp_path):
    """A git repository of the working tree, committed or not."""
    folder = tmp_path / "repository"
    shutil.copytree(ROOT / "aotc", folder / "aotc")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Add aotc"]):
        run("git", *command, cwd=folder)
    return folder


def from_wheel(repository):
    run(sys.executable, "-m", "build", "--no-isolation", cwd=repository)  # by way of the sdist
    return str(next(repository.glob("dist/*.whl")))


@pytest.mark.parametrize(
    ("requirement", "compiler"),
    [
        (from_wheel, "NVRTC 13."),
        (lambda repository: f"git+{repository.as_uri()}", "NVRTC 13."),
        (lambda repository: f"{repository}[cu12]", "NVRTC 12."),
    ],
    ids=["wheel", "git", "cu12"],
)
def test_it_builds_the_workload(repository, tmp_path, driver_folder, requirement, compiler):
    environment, work = tmp_path / "environment", tmp_path / "work"
    new_environment(environment, requirement(repository), "cuda-toolkit[curand]")
    shutil.copytree(ROOT / "benchmarks/workload", work)

    aotc = environment / "bin/aotc"
    assert json.loads(run(aotc, "build", "--json", cwd=work))["variants"] == 36
    report = json.loads(run(aotc, "inspect", "--json", cwd=work))
    assert report["compiler"].startswith(compiler)
    assert len(report["functions"]) == 36 * 4
    assert_agrees(work / "build/refkernels", report)
    existing = shutil.copytree(ROOT / "tests/toolchain", tmp_path / "existing")
    (existing / "kernels.toml").write_text(EXISTING)
    run(aotc, "build", "--target", "9.0+PTX", cwd=existing)
    (tmp_path / "starter").mkdir()
    run(aotc, "init", cwd=tmp_path / "starter")
    shutil.rmtree(environment)

    script = """
        import ctypes, refkernels
        for name in set(refkernels.__all__) - {"runtime"}:
            for variant in getattr(refkernels, name).variants:
                variant(*[256] * len(variant.signature))
        take = ctypes.CDLL("libcuda.so.1").testDriverTakeRecord
        take.restype = ctypes.c_char_p
        print(take().count(b'"launch"'))
    """
    assert run_bare(script, [work / "build"], driver=driver_folder) == "36\n"
