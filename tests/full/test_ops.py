"""The ops of PyTorch and JAX: on the cpu target, against the test driver, and in the example."""

import ctypes
import shutil
import struct
import subprocess
import sys
from functools import partial
from pathlib import Path
from textwrap import dedent

import jax
import pytest
import torch

import aotc
from tests.conftest import ROOT
from tests.cpu.gpu_suite import GPU_TESTS, passes_on_cpu
from tests.cuda_tensors import on_gpu
from tests.full.environments import run_module
from tests.test_manual import blocks, without_a_gpu


@pytest.fixture(scope="module")
def ops_site(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    for name in ("ops", "setups"):
        aotc.build(GPU_TESTS / "kernels" / name, out=site)
    return site


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_on_the_cpu(ops_site, framework):
    assert passes_on_cpu(ops_site, f"frameworks/test_{framework}_ops.py") > 10


def test_a_torch_op_takes_the_fast_path(ops_site, driver, fresh_import):
    kernel = fresh_import(ops_site, "ops").accumulate
    op = kernel.torch_op()
    with driver.primary(1):
        for n in range(1, 6):
            total, x = (on_gpu(torch.empty(n), address, 1) for address in (4096, 8192))
            op(total, x, None)
            expected = [struct.pack(*pair) for pair in zip("QQiQ", (4096, 8192, n, 0), strict=True)]
            assert (driver.launch().arguments, total._version, x._version) == (expected, 1, 0)
    assert kernel._hits == 4


def test_a_jax_op_launches_on_xlas_stream(ops_site, driver, fresh_import, tmp_path):
    source, library = Path(__file__).with_name("xla_call.c"), tmp_path / "xla.so"
    flags = ["-Wall", "-Werror", "-shared", "-fPIC", "-isystem", jax.ffi.include_dir()]
    subprocess.run(["cc", *flags, source, "-o", library], check=True)
    call = ctypes.CDLL(library).call
    call.restype, call.argtypes = ctypes.c_char_p, [ctypes.c_void_p] * 6

    ops = fresh_import(ops_site, "ops")
    program = jax.make_jaxpr(ops.scale.jax_op(bias=None, gain=2.0))(jax.numpy.ones(8))
    text = dict(program.eqns[-1].params["attributes"])["call"].encode()
    target = sys.modules["ops.runtime.launchers.ops.jax"]._targets["aotc.ops"]
    handler = target["handlers"]["CUDA", "execute"]
    stream, x, y = driver.stream(1), driver.allocate(32, 1), driver.allocate(32, 1)
    for _ in range(2):
        assert call(handler, stream, text, x, y, 8) is None
        launch = driver.launch()
        assert (launch.stream, launch.device) == (stream, 1)
        assert b"".join(launch.arguments) == struct.pack("=QQQiif", x, 0, y, 1, 8, 2)
    assert ops.scale._hits == 1
    assert b"OverflowError: scale" in call(handler, stream, text, x, y, 2**31)


def test_the_page_on_frameworks(examples):
    headings = "PyTorch, JAX and other arrays", "PyTorch", "JAX"
    shown = [blocks("docs/frameworks.md", "python", heading)[0] for heading in headings]
    checks = """
        x = torch.randn(3, 4, requires_grad=True)
        (expected,) = torch.autograd.grad(x.softmax(-1)[0, 0], x)
        torch.testing.assert_close(torch.autograd.grad(softmax(x)[0, 0], x)[0], expected)
        found = jax.grad(lambda x: in_jax(x)[0, 0])(x.detach().numpy())
        torch.testing.assert_close(torch.tensor(found.tolist()), expected)
        print(y[0, 0].item(), z[0, 0], mykernels.axpy.jax_op()(2.0, z, z)[0, 0])
    """
    assert without_a_gpu("\n".join([*shown, dedent(checks)]), examples.parent) == "0.25 0.25 0.75\n"


def test_an_op_made_of_several_kernels(project):
    def example(language):
        return blocks("docs/frameworks.md", language, "An op made of several kernels")[0]

    project.write("unit.cu", example("cuda"))
    project.write("kernels.toml", example("toml"))
    project.build()
    checks = """
        for shape in (3, 100), (5, 77):
            x, dy = torch.randn(2, *shape, dtype=torch.double).requires_grad_()
            found, expected = unit(x), x / x.norm()
            torch.testing.assert_close(found, expected)
            torch.testing.assert_close(*(torch.autograd.grad(y, x, dy) for y in (found, expected)))
    """
    printed = without_a_gpu(example("python") + dedent(checks), "build")
    assert printed == example("python").rpartition("# ")[2]


def test_the_move_from_an_extension(project):
    project.write("row_sums.cu", blocks("docs/migrating.md", "cuda")[0])
    project.write("kernels.toml", blocks("docs/migrating.md", "toml")[0])
    project.build()
    checks = """
        import torch
        x = torch.arange(6.0).reshape(3, 2).T
        torch.autograd.gradcheck(row_sums, x.double().requires_grad_())
        print(row_sums(x.half()))
    """
    printed = without_a_gpu(blocks("docs/migrating.md", "python")[0] + dedent(checks), "build")
    assert printed == "tensor([6., 9.], dtype=torch.float16)\n"


def test_the_example(tmp_path):
    run = partial(run_module, tmp_path, ["src"])
    shutil.copytree(ROOT / "examples/swiglu", tmp_path, dirs_exist_ok=True)
    run("hatchling", "build", "--target", "wheel")
    (wheel,) = tmp_path.glob("dist/swiglu-1.0-py3-none-any.whl")
    assert len(aotc.inspect(wheel).functions) >= 2 * 4 * 2  # kernels, types and GPUs
    run("aotc", "build", "--target", "cpu")
    run("aotc", "sanitize", "--", sys.executable, "-m", "pytest")
