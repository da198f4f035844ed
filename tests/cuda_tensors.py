"""Real `cuda:0` tensors from a CPU build of PyTorch, by way of DLPack's C exchange API.

Their metadata works, and so does all that a launcher asks of them. Their operators do not.
"""

import ctypes
from ctypes import POINTER, PYFUNCTYPE, c_int, c_int32, c_int64, c_uint64, c_void_p, py_object

import torch

_capsule_pointer = PYFUNCTYPE(c_void_p, py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_new_capsule = PYFUNCTYPE(py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
_NAME = b"dlpack_exchange_api"
_API = (c_void_p * 7).from_address(_capsule_pointer(torch.Tensor.__dlpack_c_exchange_api__, _NAME))
_export = PYFUNCTYPE(c_int, py_object, POINTER(c_void_p))(_API[3])
_import = PYFUNCTYPE(c_int, c_void_p, POINTER(py_object))(_API[4])
_TENSOR = 32  # where a DLManagedTensorVersioned has its DLTensor


def on_gpu(like, address, device=0, offset=0):
    """A tensor with the type, shape and strides of a CPU tensor, at an address on a GPU.

    `offset` is how many bytes into its storage it starts.
    """
    managed, tensor = c_void_p(), py_object()
    _export(like, ctypes.byref(managed))
    c_uint64.from_address(managed.value + _TENSOR).value = address
    (c_int32 * 2).from_address(managed.value + _TENSOR + 8)[:] = 2, device
    c_uint64.from_address(managed.value + _TENSOR + 40).value = offset
    _import(managed, ctypes.byref(tensor))
    result = tensor.value
    ctypes.pythonapi.Py_DecRef(tensor)  # the reference that PyTorch handed over
    return result


def exchange_api_with_streams(streams):
    """PyTorch's table with `streams[ordinal]` as the current stream, and what must stay alive."""

    @ctypes.CFUNCTYPE(c_int, c_int32, c_int32, POINTER(c_int64))
    def current_stream(device_type, ordinal, out):
        out[0] = streams[ordinal]
        return 0

    table = (c_void_p * 7)(*_API[:6], ctypes.cast(current_stream, c_void_p))
    return _new_capsule(table, _NAME, None), (table, current_stream)


def allocate_with(allocate):
    """Lets `new_empty` work on such tensors, by `allocate(size, gpu)`, while the result lives."""

    def empty(size, *, dtype=None, device=None, **rest):
        like = torch.empty(size, dtype=dtype)
        return on_gpu(like, allocate(like.nbytes, device.index) if like.nbytes else 0, device.index)

    library = torch.library.Library("aten", "IMPL")
    library.impl("empty.memory_format", empty, "CUDA")
    return library
