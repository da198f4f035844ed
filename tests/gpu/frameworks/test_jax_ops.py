"""`kernel.jax_op()`, on a GPU or on the cpu target."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jax = pytest.importorskip("jax")
if not os.environ.get("AOTC_TEST_ON_CPU") and jax.default_backend() != "gpu":
    pytest.skip("JAX sees no GPU", allow_module_level=True)

jnp = jax.numpy
X = np.arange(-10, 14, dtype="f4").reshape(2, 3, 4)


@pytest.fixture(params=[lambda function: function, jax.jit], ids=["eager", "jit"])
def staged(request):
    return request.param


def test_outputs(ops, staged):
    scale, moments = ops.scale.jax_op(), ops.moments.jax_op()
    sums, signs = staged(lambda x: moments(scale(x + 1, bias=x[0, 0], gain=2.0)))(X)
    y = 2 * (X + 1) + X[0, 0]
    assert_array_equal(sums, [y.sum(), (y * y).sum()])
    assert_array_equal(signs, y > 0)
    assert staged(moments)(X[:0])[0].tolist() == [0, 0]
    assert_array_equal(staged(ops.heads.jax_op())(X[0]), X[0, :, ::2])


def test_what_is_written_is_returned_and_the_argument_stays(ops, staged):
    accumulate, x = staged(ops.accumulate.jax_op()), jnp.arange(4.0)
    total, calls = accumulate(x, x, jnp.int32(6))
    assert (total.tolist(), calls, x.tolist()) == ([0, 2, 4, 6], 7, [0, 1, 2, 3])
    assert accumulate(x, x, None)[1] is None


def test_a_struct_and_fixed_values(ops, staged):
    pick = ops.pick.jax_op(unused=None, line=(np.float32(2), 1), T=jnp.int32)
    picked = staged(lambda x: pick(x, 1, np.int64(3), True))(jnp.arange(9))
    assert picked.tolist() == [-3, -9, -15]


def test_vmap_and_gradients(ops):
    scale = ops.scale.jax_op(gain=3.0)

    @jax.custom_vjp
    def layer(x, bias):
        return scale(x, bias)

    layer.defvjp(lambda *a: (layer(*a), None), lambda _, dy: (scale(dy, None), dy.sum(0)))
    loss = jax.vmap(jax.grad(lambda *a: (layer(*a) ** 2).sum(), (0, 1)), (0, None))
    dx, dbias = jax.jit(loss)(X, X[0, 0])
    assert_allclose(dx, 6 * (3 * X + X[0, 0]))
    assert_allclose(dbias, 2 * (3 * X + X[0, 0]).sum(1))


def test_a_result_varies_over_the_shards_as_its_inputs_do(ops):
    repeat, split = ops.repeat.jax_op(), jax.sharding.PartitionSpec("d")
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:1]), ("d",))

    def shard(x):
        y = repeat(x, 1)[0]
        assert jax.typeof(y) == jax.typeof(x)  # or JAX would sum y's gradient over the shards
        return y

    assert_array_equal(
        jax.jit(jax.shard_map(shard, mesh=mesh, out_specs=split, in_specs=split))(X[0]), X[0]
    )


def test_errors_while_tracing(ops):
    scale = ops.scale.jax_op()
    with pytest.raises(ValueError, match="scale: bias: dimension 0 is 3, but cols is 4"):
        jax.eval_shape(lambda x: scale(x, x[0, :, 0], 1.0), X)
    with pytest.raises(TypeError, match="gain goes to the kernel by value, so it must be known"):
        jax.jit(scale)(X, None, 1.0)
    assert_array_equal(jax.jit(scale, static_argnums=2)(X, None, 2.0), 2 * X)


def test_errors_in_a_launch(ops, staged):
    with pytest.raises(Exception, match="OverflowError: scale.*too large for float32"):
        staged(ops.scale.jax_op(gain=1e300))(X, None).block_until_ready()
    if jax.default_backend() == "cpu":
        with pytest.raises(jax.errors.JaxRuntimeError, match=r"KernelError: .*x\[4\] is out of"):
            staged(ops.overruns.jax_op())(X[0, 0]).block_until_ready()
    assert_array_equal(staged(ops.scale.jax_op(gain=1.0))(X, None), X)


PROGRAM = """
import jax, ops
hits = []
jax.monitoring.register_event_listener(lambda event, **_: hits.append(event.endswith("cache_hits")))
x = jax.numpy.ones((2000, 1000))
double = jax.jit(ops.scale.jax_op(gain=2.0, bias=None))
hits.clear()
print(jax.device_get(double(x))[0, 0], any(hits))
for _ in range(20):  # these are still running at the exit
    x = double(x)
"""


def test_a_new_process_runs_the_cached_program(ops, tmp_path):
    settings = {
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    for is_cached in (False, True):
        command = [sys.executable, "-c", PROGRAM]
        result = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
        assert (result.returncode, result.stdout) == (0, f"2.0 {is_cached}\n"), result.stderr
