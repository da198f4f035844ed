"""aotc as users get it: installed outside the checkout, with its dependencies from the index."""

import json
import shutil
import subprocess
import sys
from importlib.metadata import version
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


# Every variant, three times with new tensors. The first of each is a miss.
WITH_TENSORS = """
import importlib.util, sys, torch, refkernels
from cuda_tensors import on_gpu

assert not any(map(importlib.util.find_spec, ["aotc", "cuda", "numpy"]))
hits = 0
for name in set(refkernels.__all__) - {"runtime"}:
    kernel = getattr(refkernels, name)
    for variant in kernel.variants:
        for size in (300, 310, 320):
            kernel(*[
                on_gpu(torch.empty(size, dtype=getattr(torch, a.type.elements[0])), 256 * size)
                if "*" in a.c_type else size
                for a in variant.signature
            ], **variant.params)
    hits += refkernels.runtime.fast_path_info(kernel)["hits"]
print(hits)
"""


@pytest.fixture(scope="module")
def python_with_torch(tmp_path_factory):
    folder = new_environment(
        tmp_path_factory.mktemp("torch"), f"torch=={version('torch').partition('+')[0]}"
    )
    yield folder / "bin/python"
    shutil.rmtree(folder)


@pytest.fixture
def without_a_compiler(tmp_path, monkeypatch):
    (folder := tmp_path / "bin").mkdir()
    for name in ("git", "git-upload-pack", "sh", "uname"):
        (folder / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(folder))
    for name in ("CC", "CXX"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def repository(tmp_path):
    """A git repository of the working tree, committed or not."""
    folder = tmp_path / "repository"
    for name in ("aotc", "native"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("*.so"))
    for name in ("pyproject.toml", "hatch_build.py", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Add aotc"]):
        run("git", *command, cwd=folder)
    return folder


def from_wheel(repository):
    run(sys.executable, "-m", "build", cwd=repository)  # by way of the sdist
    return str(next(repository.glob("dist/*-py3-none-any.whl")))


@pytest.mark.parametrize(
    ("requirement", "compiler"),
    [
        (from_wheel, "NVRTC 13."),
        (lambda repository: f"git+{repository.as_uri()}", "NVRTC 13."),
        (lambda repository: f"{repository}[cu12]", "NVRTC 12."),
    ],
    ids=["wheel", "git", "cu12"],
)
def test_it_builds_the_workload(
    repository,
    tmp_path,
    driver_folder,
    python_with_torch,
    without_a_compiler,
    requirement,
    compiler,
):
    environment, work = tmp_path / "environment", tmp_path / "work"
    new_environment(environment, requirement(repository), "cuda-toolkit[curand]")
    shutil.copytree(ROOT / "benchmarks/workload", work)

    aotc = environment / "bin/aotc"
    assert json.loads(run(aotc, "build", "--json", cwd=work))["variants"] == 36
    report = json.loads(run(aotc, "inspect", "--json", cwd=work))
    assert report["compiler"].startswith(compiler)
    assert len(report["functions"]) == 36 * 4
    assert_agrees(work / "build/refkernels", report)
    existing = shutil.copytree(ROOT / "tests/toolchain/headers", tmp_path / "existing")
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

    shutil.copy(ROOT / "tests/cuda_tensors.py", work / "build")
    command = [python_with_torch, "-c", WITH_TENSORS]
    settings = {"cwd": work / "build", "env": {"LD_LIBRARY_PATH": str(driver_folder)}}
    assert subprocess.check_output(command, **settings, text=True) == f"{2 * 36}\n"
