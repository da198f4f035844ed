"""Real PyTorch and JAX objects.

With no GPU, their host memory is registered as pinned, so that it may be launched on. A tensor
that must be on a GPU is a subclass that says it is.
"""

import struct
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest
import torch

from tests.arrays import InterfaceArray

ROOT = Path(__file__).parents[2]


class OnGpu(torch.Tensor):
    is_cuda = True
    device = torch.device("cuda", 1)


def on_gpu(*shape, **options):
    return torch.zeros(*shape, **options).as_subclass(OnGpu)


def address_in(launch, at):
    return struct.unpack("Q", launch.arguments[at])[0]


@pytest.fixture
def current_streams(monkeypatch):
    """Each GPU's current stream, served by a function that a CPU build lacks."""
    streams = {0: 0, 1: 0}
    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", streams.get, raising=False)
    return streams


@pytest.mark.parametrize(
    ("dtype", "T"),
    [
        (torch.float32, "float"),
        (torch.float64, "double"),
        (torch.float16, "__half"),
        (torch.bfloat16, "__nv_bfloat16"),
    ],
)
def test_a_tensor_chooses_the_variant_and_the_gpu(k, driver, current_streams, dtype, T):
    x, y = on_gpu(9, dtype=dtype, requires_grad=True), on_gpu(9, dtype=dtype)[1:]
    k.axpy(1.0, x, y, 8)
    launch = driver.launch()
    assert (launch.symbol, launch.device) == (k.axpy.variant(T=T).symbol, 1)
    assert [address_in(launch, 1), address_in(launch, 2)] == [x.data_ptr(), y.data_ptr()]


def test_the_current_stream_is_found_at_each_launch(k, driver, current_streams):
    x = on_gpu(8)
    step = k.axpy.bind(1.0, x, x, 8)
    for current_streams[1] in (driver.stream(device=1), 0, driver.stream(device=1)):
        k.axpy(1.0, x, x, 8)
        step()
        assert [event.stream for event in driver.events("launch", "wait")] == [
            current_streams[1]
        ] * 2
    with pytest.raises(ValueError, match="Pass stream="):
        k.axpy(1.0, x, InterfaceArray(driver, device=1, stream=1), 8)


def test_the_raw_stream_function_is_the_one_that_pytorch_declares(k, driver, monkeypatch):
    stubs = Path(torch.__file__).with_name("_C") / "__init__.pyi"
    assert "def _cuda_getCurrentRawStream(device: _int) -> _int" in stubs.read_text()
    stream = driver.stream(device=1)
    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", {1: stream}.get, raising=False)
    k.gain(on_gpu(1), 1.0, 0, 0)
    assert driver.launch().stream == stream


def test_fp8_complex_and_bool(k, driver, current_streams):
    arguments = dict.fromkeys(k.pointers.variant().signature.names)
    z = on_gpu(4, dtype=torch.complex64)
    right = {
        "fp8": on_gpu(4, dtype=torch.float8_e4m3fn),
        "z": z,
        "mask": on_gpu(4, dtype=torch.bool),
    }
    k.pointers(**arguments | right)
    assert address_in(driver.launch(), 7) == right["fp8"].data_ptr()
    with pytest.raises(TypeError, match="fp8: .*not float8_e5m2"):
        k.pointers(**arguments | {"fp8": on_gpu(4, dtype=torch.float8_e5m2)})
    with pytest.raises(ValueError, match="z: .*lazy conjugate"):
        k.pointers(**arguments | {"z": z.conj()})


def test_strides(k, driver, current_streams):
    with pytest.raises(ValueError, match=r"not C-contiguous.*strides are \(1, 3\)"):
        k.gain(on_gpu(2, 3).T, 1.0, 0, 0)
    k.rows(on_gpu(5, 14)[:, :6], 4)
    assert driver.launch().grid == (5, 14, 8)


@pytest.mark.parametrize(
    ("x", "text"),
    [
        (torch.zeros(4), "this Tensor is a host array"),
        (torch.nn.Parameter(torch.zeros(4)), "this Parameter is a host array"),
        (torch.zeros(4, device="meta"), "has no memory"),
        (torch.zeros(4).to_sparse(), "dense tensor"),
        (torch.tensor([4096]), "not int64"),  # which has __index__, but is no address
    ],
)
def test_tensors_that_cannot_be_used(k, x, text):
    with pytest.raises(TypeError, match=f"x: .*{text}"):
        k.gain(x, 1.0, 0, 0)


def test_a_tensor_is_never_read_as_a_scalar(k):
    for scalars in [(torch.tensor(1.0), 0, 0), (1.0, torch.tensor(1), 0)]:
        with pytest.raises(TypeError, match=r"\.item\(\)"):
            k.gain(0, *scalars)


def test_a_pinned_tensor_and_torch_devices(k, driver):
    x = torch.zeros(4)
    with driver.pinned(x.data_ptr(), x.nbytes):
        k.gain(x, 1.0, 0, 0, device=torch.device("cuda:1"), grid=x.shape)
    launch = driver.launch()
    assert (address_in(launch, 0), launch.device, launch.grid) == (x.data_ptr(), 1, (4, 1, 1))


def test_bind_notices_that_a_tensor_has_moved(k, current_streams):
    x = on_gpu(4)
    step = k.gain.bind(x, 1.0, 0, 0)
    x.resize_(100_000)
    with pytest.raises(ValueError, match="x: .*moved"):
        step()


class OnlyDLPack:
    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


def test_pytorchs_own_capsules_and_exchange_table(k, driver):
    from aotc.runtime.arrays import dlpack

    x = torch.zeros(5, 14, dtype=torch.bfloat16)[1:, 2:8]
    view = dlpack.DLPackView(OnlyDLPack(x), None)
    assert (view.address, view.dtype, view.shape, view.strides) == (
        x.data_ptr(),
        "bfloat16",
        (4, 6),
        (14, 1),
    )
    assert dlpack.work_stream(torch.Tensor, ordinal=0) == 0
    assert dlpack.work_stream(OnlyDLPack, ordinal=0) is None


@pytest.mark.parametrize(("dtype", "T"), [(jnp.float32, "float"), (jnp.bfloat16, "__nv_bfloat16")])
def test_a_jax_array_goes_to_const_pointers_only(k, driver, dtype, T):
    x = jnp.ones(8, dtype)
    with pytest.raises(TypeError, match="x: .*host array"):
        k.axpy(1.0, x, None, 8)
    with driver.pinned(x.unsafe_buffer_pointer(), x.nbytes):
        k.axpy(1.0, x, None, 8)
        launch = driver.launch()
        assert address_in(launch, 1) == x.unsafe_buffer_pointer()
        assert launch.symbol == k.axpy.variant(T=T).symbol
        with pytest.raises(ValueError, match="y .*read-only"):
            k.axpy(1.0, x, x, 8)


def test_an_op_that_is_written_by_hand(examples, driver, fresh_import):
    """On CPU tensors, so that it computes."""
    mykernels = fresh_import(examples.parent, "mykernels")

    @torch.library.custom_op("by_hand::softmax", mutates_args=())
    def softmax(x: torch.Tensor) -> torch.Tensor:
        return mykernels.softmax(x.contiguous())

    softmax.register_fake(lambda x: x.new_empty(x.shape))
    x = torch.randn(2, 3, 5).transpose(0, 1)
    y = torch.compile(softmax, backend="aot_eager", fullgraph=True)(x)
    torch.testing.assert_close(y, x.softmax(-1))
    torch.library.opcheck(softmax, (x,), test_utils=("test_schema", "test_faketensor"))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_the_cpu_target_takes_tensors_and_jax_arrays(examples, driver, fresh_import, dtype):
    mykernels = fresh_import(examples.parent, "mykernels")
    y = torch.ones(301, dtype=getattr(torch, dtype))
    for x in (torch.arange(301).remainder(30).to(y.dtype), (jnp.arange(301) % 30).astype(dtype)):
        mykernels.axpy(2.0, x, y, 301)
    assert y.tolist() == [1 + 4 * (i % 30) for i in range(301)]


def test_a_dry_run_takes_their_shapes_without_memory(k):
    meta = torch.empty(300, dtype=torch.bfloat16, device="meta")
    with k.runtime.dry_run() as run:
        k.axpy(2.0, jax.ShapeDtypeStruct((300,), jnp.bfloat16), meta, 300)
    assert run.counts == {"axpy[T=__nv_bfloat16, BLOCK=128]": 1}
