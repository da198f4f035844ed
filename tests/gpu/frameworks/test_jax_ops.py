"""`kernel.jax_op()`, on a GPU or on the cpu target."""

import os
import struct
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


def address_of(array):
    return array.block_until_ready().unsafe_buffer_pointer()


def arguments_of(gpu, name, layout):
    """Those of each launch of a kernel. The caller must have waited for its results."""
    return [struct.unpack(f"={layout}", launch.arguments) for launch in gpu.launches(name)]


def touches(event, array):
    if event.call == "launch":
        return struct.pack("Q", address_of(array)).hex() in event.arguments
    return event.address == address_of(array)


@pytest.fixture(params=[lambda function: function, jax.jit], ids=["eager", "jit"])
def staged(request):
    return request.param


def test_outputs(ops, gpu, staged):
    scale, moments = ops.scale.jax_op(), ops.moments.jax_op()
    sums, signs = staged(lambda x: moments(scale(x + 1, bias=x[0, 0], gain=2.0)))(X)
    jax.block_until_ready(sums)
    assert (sums.shape, signs.shape, signs.dtype) == ((2,), X.shape, "int32")
    if gpu.computes:
        y = 2 * (X + 1) + X[0, 0]
        assert_array_equal(sums, [y.sum(), (y * y).sum()])
        assert_array_equal(signs, y > 0)
    else:
        ((_, _, y, *numbers),) = arguments_of(gpu, "scale", "QQQiif")
        assert numbers == [6, 4, 2]
        expected = y, address_of(sums), address_of(signs), 24
        assert arguments_of(gpu, "moments", "QQQi") == [expected]
        *earlier, moments = gpu.events("launch", "copy", "memset")
        assert any(e.stream == moments.stream and touches(e, sums) for e in earlier), "no zeroing"


def test_an_empty_input_and_a_constant_in_a_shape(ops, gpu, staged):
    sums, _ = staged(ops.moments.jax_op())(X[:0])
    halves = staged(ops.heads.jax_op())(q := jnp.asarray(X[0])).block_until_ready()
    assert halves.shape == (3, 2)
    if gpu.computes:
        assert sums.tolist() == [0, 0]
        assert_array_equal(halves, X[0, :, ::2])
    else:
        assert arguments_of(gpu, "heads", "QQi") == [(address_of(q), address_of(halves), 3)]
        assert gpu.launches("moments") == []


def test_what_is_written_is_returned_and_the_argument_stays(ops, gpu, staged):
    accumulate, x = staged(ops.accumulate.jax_op()), jnp.asarray(np.arange(4, dtype="f4"))
    total, calls = accumulate(x, x, np.int32(6))
    assert x.tolist() == [0, 1, 2, 3] and address_of(total) != address_of(x)
    if gpu.computes:
        assert (total.tolist(), calls) == ([0, 2, 4, 6], 7)
    else:
        expected = address_of(total), address_of(x), 4, address_of(calls)
        assert arguments_of(gpu, "accumulate", "QQiQ") == [expected]
    assert accumulate(x, x, None)[1] is None


def test_a_struct_and_fixed_values(ops, gpu, staged):
    pick, x = ops.pick.jax_op(unused=None, line=(np.float32(2), 1), T=jnp.int32), jnp.arange(9)
    picked = staged(lambda x: pick(x, 1, np.int64(3), True))(x)
    if gpu.computes:
        assert picked.tolist() == [-3, -9, -15]
    else:
        expected = address_of(x), address_of(picked), 0, 1, 3, 9, 3, 2, 1, True
        assert arguments_of(gpu, "pick", "QQQiiiiff?7x") == [expected]


def test_vmap_and_gradients(ops, gpu):
    scale = ops.scale.jax_op(gain=3.0)

    @jax.custom_vjp
    def layer(x, bias):
        return scale(x, bias)

    layer.defvjp(lambda *a: (layer(*a), None), lambda _, dy: (scale(dy, None), dy.sum(0)))
    loss = jax.vmap(jax.grad(lambda *a: (layer(*a) ** 2).sum(), (0, 1)), (0, None))
    dx, dbias = jax.block_until_ready(jax.jit(loss)(X, X[0, 0]))
    if gpu.computes:
        assert_allclose(dx, 6 * (3 * X + X[0, 0]))
        assert_allclose(dbias, 2 * (3 * X + X[0, 0]).sum(1))
    else:
        calls = [(bool(bias), *rest) for _, bias, _, *rest in arguments_of(gpu, "scale", "QQQiif")]
        assert calls == [(True, 3, 4, 3)] * 2 + [(False, 3, 4, 3)] * 2


def test_a_result_varies_over_the_shards_as_its_inputs_do(ops, gpu):
    repeat, split = ops.repeat.jax_op(), jax.sharding.PartitionSpec("d")
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:1]), ("d",))

    def shard(x):
        y = repeat(x, 1)[0]
        assert jax.typeof(y) == jax.typeof(x)  # or JAX would sum y's gradient over the shards
        return y

    y = jax.jit(jax.shard_map(shard, mesh=mesh, out_specs=split, in_specs=split))(X[0])
    y.block_until_ready()
    if gpu.computes:
        assert_array_equal(y, X[0])
    else:
        assert arguments_of(gpu, "repeat", "8xQii") == [(address_of(y), 3, 1)]


def assert_scaled(gpu, y, gain):
    """That one launch made `y` of X."""
    y.block_until_ready()
    if gpu.computes:
        assert_array_equal(y, gain * X)
    else:
        assert arguments_of(gpu, "scale", "8xQQiif") == [(0, address_of(y), 6, 4, gain)]


def test_errors_while_tracing(ops, gpu):
    scale = ops.scale.jax_op()
    with pytest.raises(ValueError, match="scale: bias: dimension 0 is 3, but cols is 4"):
        jax.eval_shape(lambda x: scale(x, x[0, :, 0], 1.0), X)
    with pytest.raises(TypeError, match="gain goes to the kernel by value, so it must be known"):
        jax.jit(scale)(X, None, 1.0)
    assert_scaled(gpu, jax.jit(scale, static_argnums=2)(X, None, 2.0), 2)


def test_errors_in_a_launch(ops, gpu, staged):
    with pytest.raises(Exception, match="OverflowError: scale.*too large for float32"):
        staged(ops.scale.jax_op(gain=1e300))(X, None).block_until_ready()
    if jax.default_backend() == "cpu":
        with pytest.raises(jax.errors.JaxRuntimeError, match=r"KernelError: .*x\[4\] is out of"):
            staged(ops.overruns.jax_op())(X[0, 0]).block_until_ready()
    assert_scaled(gpu, staged(ops.scale.jax_op(gain=1.0))(X, None), 1)


PROGRAM = """
import jax, observing, ops, struct
gpu, hits = observing.Observer(), []
jax.monitoring.register_event_listener(lambda event, **_: hits.append(event.endswith("cache_hits")))
x = jax.numpy.ones((2000, 1000))
double = jax.jit(ops.scale.jax_op(gain=2.0, bias=None))
hits.clear()
y = jax.device_get(double(x))
gain = y[0, 0] if gpu.computes else struct.unpack("32xf", gpu.launches("scale")[0].arguments)[0]
print(gain, any(hits))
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
        assert result.returncode == 0, result.stderr
        assert result.stdout == f"2.0 {is_cached}\n"


def test_scratch_fills_sizes_and_the_sm_count(ops, gpu, staged):
    pool, on_cpu = ops.pool.jax_op(y=2), jax.default_backend() == "cpu"
    sms = 16 if on_cpu else ops.runtime.devices()[0].multiprocessors
    twice = staged(lambda x: (pool(x, slots=4), pool(x + 1, slots=4)))
    (first, per_sm), (second, _) = jax.block_until_ready(twice(np.float32([3, -1, 2])))
    assert (first.shape, per_sm.shape) == ((4,), (sms,))
    if gpu.computes:
        assert_array_equal([first, second], [[106, 98, 104, -np.inf], [108, 100, 106, -np.inf]])
        assert_array_equal(per_sm, 7)
    else:
        assert [each[6:] for each in arguments_of(gpu, "pool", "6Q3i")] == [(3, 2, 4)] * 2


@pytest.mark.parametrize("name", ["doubled", "mapped"])
def test_tensor_maps_from_a_setup_and_from_the_manifest(setups, gpu, staged, name):
    op = getattr(setups, name).jax_op()
    y = staged(lambda x: op(op(x)))(X).block_until_ready()
    assert y.shape == X.shape
    if gpu.computes:
        assert_array_equal(y, 4 * X)
    else:
        assert len(gpu.launches("double_tiles")) == 2
