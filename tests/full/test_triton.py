"""Triton kernels in a package: their results on the cpu target, and their launches on a driver."""

import json
import os
import re
import shutil
import struct
import subprocess
import sys
import zipfile
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import aotc
from aotc.binary import elf
from aotc.binary.fatbin import read_images
from aotc.runtime.launch.by_target import on_device
from tests.conftest import ROOT
from tests.full.environments import run_module
from tests.project import run_bare, with_this_aotc

EXAMPLE = ROOT / "examples/triton"


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """A copy of the example, built in place."""
    folder = shutil.copytree(EXAMPLE, tmp_path_factory.mktemp("example") / "triton")
    assert aotc.build(folder).warnings == []
    return folder


@pytest.fixture
def fused(example, driver, fresh_import):
    fresh_import(example / "src", "fused")
    return sys.modules["fused._kernels"]


@pytest.fixture(scope="module")
def mixed_site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    aotc.build(ROOT / "tests/full/triton", out=folder)
    return folder


@pytest.fixture
def mixed(mixed_site, driver, fresh_import):
    return fresh_import(mixed_site, "mixed")


def numbers(launch, positions):
    return [int.from_bytes(launch.arguments[position], "little") for position in positions]


def whole_numbers(*shape):
    return np.random.default_rng(0).integers(-3, 4, shape).astype("f2")


def test_the_examples_wheel_and_its_own_tests(example, driver_folder, tmp_path):
    run = partial(run_module, example, [with_this_aotc()["PYTHONPATH"], "src"])
    run("aotc", "sanitize", "--", sys.executable, "-m", "pytest")
    run("hatchling", "build", "--target", "wheel")
    with zipfile.ZipFile(*example.glob("dist/*.whl")) as wheel:
        wheel.extractall(tmp_path)
    script = """
        from fused import _kernels, softmax
        print(softmax(_kernels.runtime.Buffer((3, 8), "float32")).shape)
    """
    assert run_bare(script, [tmp_path], driver=driver_folder) == "(3, 8)\n"  # with no Triton


def test_a_call_gets_aligned_code_only_if_it_may(fused, driver):
    memory = fused.runtime.Buffer(1 << 14, "float32").address
    handles = {
        is_aligned: fused.softmax.variant(T="float", BLOCK=256, is_aligned=is_aligned)
        for is_aligned in (False, True)
    }
    assert fused.softmax.variant(T="float", BLOCK=256) is handles[False]
    for x, y, cols, is_aligned in [
        (0, 0, 64, True),
        (4, 0, 64, False),
        (0, 8, 64, False),
        (0, 0, 72, False),
    ]:
        choice = fused.runtime.choice(
            "softmax", memory + x, memory + 4096 + y, cols, T="float", grid=1
        )
        assert choice.variant is handles[is_aligned]
    x = fused.runtime.Buffer((2, 72), "float32")
    with pytest.raises(ValueError, match="requires `not is_aligned or cols % 16 == 0`"):
        handles[True](x)
    with pytest.raises(OverflowError, match="cols"):
        fused.softmax(memory, memory, 1 << 31, T="float", BLOCK=256, grid=1)


def test_the_fast_path_tells_the_specialisations_apart(mixed, driver):
    """Only the aligned code is pipelined, so the shared memory shows which one was launched."""
    x, y = (mixed.runtime.Buffer(1 << 16, "float32").address for _ in "xy")
    calls = [(x, 64), (x + 2, 64), (x, 65)] * 3
    for address, n in calls:
        mixed.total(address, y, n, device=1)
    sizes = [launch.shared for launch in driver.events("launch")]
    aligned, plain = (
        mixed.total.variant(is_aligned=each).constants.on("sm_80")["triton_shared"]
        for each in (True, False)
    )
    assert aligned != plain and sizes == [aligned, plain, plain] * 3
    assert mixed.total._hits == 6


def test_descriptors_are_maps_from_sm_90_and_addresses_before(fused, driver):
    for device in (0, 1, 2):  # sm_90, sm_80, and the PTX for sm_80
        for m in (70, 130, 200):
            x, w = (fused.runtime.Buffer((n, 136), "float16", device=device) for n in (m, 72))
            y = fused.linear(x, w)
            launch = driver.launch()
            assert (launch.grid, launch.block) == ((-(-m // 64), 2, 1), (128, 1, 1))
            assert numbers(launch, range(-5, 0)) == [m, 72, 136, 0, 0]
            assert numbers(launch, range(-9, -5)) == [m, 72, 72, 1]
            if device == 0:
                assert len(launch.arguments[0]) == 128
                assert launch.arguments[10].startswith(struct.pack("Q", y.address))
            else:
                assert numbers(launch, range(11)) == [
                    x.address,
                    m,
                    136,
                    136,
                    1,
                    0,
                    0,
                    m,
                    136,
                    136,
                    1,
                ]
        bound = fused.linear.bind(x, w, y)
        for _ in range(3):
            bound()
            assert driver.launch().arguments == launch.arguments
    assert fused.linear._hits == 6
    with pytest.raises(ValueError, match="x: array: .*16"):  # on every target, as in Triton
        fused.linear(*(fused.runtime.Buffer((8, 12), "float16", device=1) for _ in "xw"))


def test_a_driver_that_is_told_to_use_ptx_gets_the_ptxs_launch(monkeypatch):
    table, hopper = (
        {"sm_80 compute_80": "addresses", "sm_90a": "maps"},
        SimpleNamespace(ordinal=0, capability=90),
    )
    assert on_device(table, hopper) == "maps"
    monkeypatch.setenv("CUDA_FORCE_PTX_JIT", "1")
    assert on_device(table, hopper) == "addresses"


def test_configs_are_tuned_variants(fused):
    assert [dict(variant.params) for variant in fused.linear.variants] == [
        {"BK": 32, "BM": 64, "BN": 64, "num_warps": 4},
        {"BK": 32, "BM": 128, "BN": 64, "num_warps": 8},
    ]
    x, w = whole_numbers(70, 64), whole_numbers(72, 64)
    with fused.runtime.autotune() as tuner:
        assert np.array_equal(fused.linear(x, w), x @ w.T)
    assert [(r["variant"]["BM"], r["bucket"], "fault" in r) for r in tuner.results] == [
        (rows, {"m": 128, "n": 128, "k": 64}, False) for rows in (64, 128)
    ]


def test_results_as_sm_90a(mixed):
    x, w = whole_numbers(70, 136), whole_numbers(72, 136)
    with mixed.runtime.sanitize():
        assert np.array_equal(mixed.linear(x, w), x @ w.T)
        assert np.array_equal(mixed.doubled(x), 2 * x)
        assert np.array_equal(mixed.negated(x), -x)  # which is CUDA C++


def test_global_scratch_follows_the_grid(mixed, driver):
    x = mixed.runtime.Buffer((70, 136), "float16")
    size = 3 * mixed.doubled.variant().constants.on("sm_90")["triton_scratch"] + 256
    scratch, y = mixed.runtime.Buffer(2 * size, "uint8"), mixed.doubled(x)
    assert numbers(driver.launch(), [-2]) != [0]
    for skipped, rounded in (0, 0), (1, 256), (256, 256), (300, 512):
        mixed.doubled(x, y, global_scratch=scratch.address + skipped)
        assert numbers(driver.launch(), [-2, -1]) == [scratch.address + rounded, 0]
    assert mixed.doubled._hits == 3
    scratch = mixed.runtime.Buffer(size, "uint8")
    mixed.doubled(x, global_scratch=scratch)
    with pytest.raises(ValueError, match=f"global_scratch: dimension 0 is {size}"):
        mixed.doubled(x, global_scratch=scratch, grid=4)


def test_ops_with_descriptors_and_scratch(mixed):
    import jax
    import torch

    x = whole_numbers(40, 64)
    tensor = torch.from_numpy(x)
    assert torch.equal(mixed.linear.torch_op()(tensor, tensor), tensor @ tensor.T)
    assert torch.equal(mixed.doubled.torch_op()(tensor), 2 * tensor)
    assert np.array_equal(jax.jit(mixed.doubled.jax_op())(x), 2 * x)


def test_a_trace_prunes_it(example, project, fresh_import, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(example / "src"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    script = "import fused, numpy; fused.softmax(numpy.ones(7, 'f4'))"
    project.run("trace", "-o", "used.json", "--", sys.executable, "-c", script)
    built = project.build(
        "-m", example, "--only-traced", "used.json", "--out", "site", "--target", "cpu"
    )
    assert built["variants"] == 1
    fresh_import("site", "fused")
    kernels = fresh_import("site", "fused._kernels")
    assert kernels.softmax(np.ones(2, "f4")).tolist() == [0.5, 0.5]
    with pytest.raises(kernels.runtime.PrunedError):
        kernels.softmax(np.ones(2, "f2"))


def test_a_program_of_several_ctas_is_a_cluster(mixed, driver):
    mixed.clustered(mixed.runtime.Buffer(3000, "float32"))
    assert driver.launch().grid == (6, 1, 1)
    y = np.zeros(3000, "f4")
    mixed.clustered(y, value=2.0)
    assert (y == 2).all()
    mixed.clustered(y)  # with the function's default
    assert (y == 1.5).all()


def test_a_fault_names_the_python_line(mixed):
    lines = (ROOT / "tests/full/triton/kernels.py").read_text().splitlines()
    line = 1 + next(index for index, text in enumerate(lines) if "tl.load(x + offsets" in text)
    with pytest.raises(mixed.runtime.KernelError, match=rf"kernels.py:{line}\b"):
        mixed.total(np.zeros(64, "f2"), np.zeros(1, "f4"), 4096)


def test_inspect_limits_and_diff_see_each_targets_shared_memory(example, fused, project):
    rows = project.inspect(example)["functions"]
    rows = [row for row in rows if row["kernel"] == "linear" and row["variant"]["BM"] == 64]
    constants = fused.linear.variant().constants
    shared = {row["target"]: row["dynamic_shared"] for row in rows if row["registers"]}
    assert shared == {t: constants.on(t)["triton_shared"] for t in ("sm_80", "sm_90a")}
    assert len(set(shared.values())) == 2
    project.run("diff", example, example, "--fail-on", "interface")
    shutil.copy(EXAMPLE / "kernels.py", project.root)
    project.write(
        "kernels.toml", (EXAMPLE / "kernels.toml").read_text() + "limits = { shared = 1 }"
    )
    said = project.failure("--kernel", "linear", "--target", "sm_90")
    assert f"uses {shared['sm_90a']:,} bytes of shared memory on sm_90a" in said


def machine_code(cubin):
    file = elf.read_elf(memoryview(cubin))
    sections = dict(zip(file.names, file.sections, strict=True))
    start, size = sections[".text.softmax"][elf.OFFSET], sections[".text.softmax"][elf.SIZE]
    return cubin[start : start + size]


# Triton's own launch, as far as the compile, with the specialisation that it picks for a call.
WARM_UP = """
import sys, triton, kernels
from triton.backends.compiler import GPUTarget

class Driver:
    get_current_device = staticmethod(lambda: capability)
    get_current_stream = staticmethod(lambda device: 0)
    get_current_target = staticmethod(lambda: GPUTarget("cuda", capability, 32))

class Tensor:
    dtype = triton.language.float16
    data_ptr = staticmethod(lambda: address)

triton.runtime.driver.set_active(Driver)
for capability in 80, 90:
    for address, cols in (1024, 512), (1026, 513):
        code = kernels.softmax.run(Tensor, Tensor, cols, BLOCK=1024, grid=(1,), warmup=True)
        print(code.asm["cubin"].hex())
"""


def test_the_machine_code_is_what_triton_compiles(example, fused, tmp_path):
    environment = os.environ | {"TRITON_CACHE_DIR": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", WARM_UP], cwd=example, env=environment)
    theirs = [machine_code(bytes.fromhex(line.decode())) for line in printed.split()]
    ours = []
    for target in ("sm_80", "sm_90a"):
        for is_aligned in (True, False):
            file = fused.softmax.variant(T="__half", BLOCK=1024, is_aligned=is_aligned).metadata[
                "file"
            ]
            images = read_images((example / "src/fused/_kernels" / file).read_bytes())
            ours += [machine_code(bytes(each.unpack())) for each in images if each.target == target]
    assert ours == theirs and len(set(ours)) == 4


def test_the_manual(project, fresh_import):
    page = (ROOT / "docs/triton.md").read_text()
    source, call = re.findall(r"```python\n(.*?)```", page, re.S)[:2]
    project.write("kernels.py", source)
    project.write("kernels.toml", re.findall(r"```toml\n(.*?)```", page, re.S)[0])
    assert json.loads(project.run("build", "--json", "--target", "cpu").stdout)["variants"] == 4
    fresh_import("build", "mykernels")
    exec(call, names := {})
    assert names["y"].tolist() == [0, 2, 4, 6]
