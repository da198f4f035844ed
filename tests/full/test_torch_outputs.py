"""Outputs that PyTorch allocates."""

import contextlib
import struct
import weakref

import pytest
import torch

from tests.cuda_tensors import allocate_with, on_gpu


@pytest.fixture(autouse=True)
def _cuda_allocator(driver):
    library = allocate_with(driver.allocate)
    yield
    library._destroy()


def tensor(*shape, dtype=torch.float32, device=0):
    return on_gpu(torch.empty(shape, dtype=dtype), 4096, device)


@pytest.mark.parametrize("device", [0, 1])
def test_new_shapes_and_types_all_hit(c, driver, device):
    with driver.primary():
        for n in range(1, 21):
            dtype = (torch.float32, torch.float16)[n % 2]
            y = c.rows(tensor(2, n, 4 * n, dtype=dtype, device=device), T=dtype)
            assert (y.shape, y.dtype, y.device.index) == ((2, n, 4 * n), dtype, device)
            assert driver.launch().arguments[1:] == [
                struct.pack(*pair)
                for pair in zip("Qiif", (y.data_ptr(), 2 * n, 4 * n, 1 / (4 * n)), strict=True)
            ]
    assert c.rows._hits == 18


def test_nothing_but_the_caller_keeps_an_array(c, driver):
    with driver.primary():
        for _ in range(3):
            x = tensor(5)
            outputs = c.stats(x, limit=0.0)
            assert [each.dtype for each in outputs] == [torch.int32, torch.float64]
            references = [weakref.ref(each) for each in (x, *outputs)]
            del x, outputs
            assert [each() for each in references] == [None] * 3
    assert c.stats._hits == 2


def test_a_stream_that_is_passed_is_current_meanwhile(c, driver, monkeypatch):
    stream, entered = driver.stream(), []

    @contextlib.contextmanager
    def as_current(own):
        before = len(allocated)
        yield
        entered.append((own, len(allocated) - before))

    allocated, new_empty = [], torch.Tensor.new_empty
    monkeypatch.setattr(torch.Tensor, "new_empty", lambda *a: allocated.append(1) or new_empty(*a))
    monkeypatch.setattr(torch.cuda, "stream", as_current)
    monkeypatch.setattr(torch.cuda, "ExternalStream", lambda handle, device: (handle, device.index))
    with driver.primary():
        for own in (stream, stream, 0, None):
            c.rows(tensor(2, 4), stream=own)
    assert (entered, len(allocated), c.rows._hits) == ([((stream, 0), 1)] * 2, 4, 1)


def test_on_the_cpu_and_in_a_dry_run(c):
    counts, total = c.stats(torch.nn.Parameter(torch.arange(5.0)), limit=2.5)
    assert (type(counts), counts.tolist(), total.item()) == (torch.Tensor, [3, 2], 10)
    with c.runtime.dry_run():
        y = c.rows(torch.empty(2, 3, 8, dtype=torch.float16, device="meta"))
    assert (y.is_meta, y.shape, y.dtype) == (True, (2, 3, 8), torch.float16)


def test_a_meta_tensor_has_its_strides_and_its_offset(c):
    x = torch.empty(2, 8, device="meta")
    with c.runtime.dry_run() as run:
        c.rows(x), c.rows(x.flatten()[1:5])
        with pytest.raises(ValueError, match="not C-contiguous"):
            c.rows(x.T)
    assert [launch.variant.params["W"] for launch in run.launches] == [4, 1]
