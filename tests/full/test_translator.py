"""The cpu target against the oracles of tests/gpu, by each compiler on either side of the PTX."""

import shutil
import sys

import pytest
from numpy.testing import assert_array_equal

import aotc
from tests.cpu.gpu_suite import GPU_TESTS, passes_on_cpu
from tests.gpu.instructions.package import write_sources
from tests.hopper import gemm

ZIG = f"{sys.executable} -m ziglang cc"
PROGRAMS = "control", "libraries", "language"


@pytest.mark.parametrize(("compiler", "cases"), [("cc", "400"), (ZIG, "40")], ids=["cc", "zig"])
def test_instructions(tmp_path, monkeypatch, compiler, cases):
    monkeypatch.setenv("CC", compiler)
    aotc.build(write_sources(tmp_path))
    assert passes_on_cpu(tmp_path / "build", "instructions", AOTC_TEST_CASES=cases) > 50


@pytest.mark.parametrize(
    ("options", "compiler", "modules"),
    [
        ("", "cc", PROGRAMS),
        ('compiler = "nvcc"', ZIG, PROGRAMS),
        ("debug = true", "cc", PROGRAMS[:2]),  # under which ptxas refuses the third
    ],
    ids=["nvrtc", "nvcc and zig", "debug"],
)
def test_programs(tmp_path, monkeypatch, options, compiler, modules):
    monkeypatch.setenv("CC", compiler)
    shutil.copytree(GPU_TESTS / "kernels", tmp_path, dirs_exist_ok=True)
    manifest = tmp_path / "kernels.toml"
    manifest.write_text(f"{manifest.read_text()}\n[options]\n{options}\n")
    aotc.build(tmp_path, kernels=[*modules, "tickets"], targets="cpu")
    files = [f"test_{name}.py" for name in modules]
    for sanitizes in "01":
        assert passes_on_cpu(tmp_path / "build", *files, AOTC_SANITIZE=sanitizes) > 15


@pytest.mark.parametrize(
    ("options", "compiler"),
    [('compiler = "nvcc"', ZIG), ("debug = true", "cc")],
    ids=["nvcc and zig", "debug"],
)
def test_a_gemm_for_hopper(tmp_path, monkeypatch, fresh_import, options, compiler):
    monkeypatch.setenv("CC", compiler)
    shutil.copytree(gemm.KERNELS, tmp_path, dirs_exist_ok=True)
    manifest = tmp_path / "kernels.toml"
    manifest.write_text(manifest.read_text().replace("[options]", f"[options]\n{options}"))
    aotc.build(tmp_path, kernels=["gemm"])
    hopper, (a, b) = fresh_import(tmp_path / "build", "hopper"), gemm.factors(200, 104, 200)
    with hopper.runtime.sanitize():
        assert_array_equal(gemm.multiply(hopper, a, b), a.astype("f4") @ b.astype("f4").T)
        with pytest.raises(hopper.runtime.KernelError, match="races with a wgmma's read"):
            gemm.multiply(hopper, a, b, omitted="STAGE_WAIT")
