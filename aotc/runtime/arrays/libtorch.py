"""The functions of libtorch that the extension calls, and the self-test that they must pass.

DLPack does not expose lazy views, null storage, `requires_grad` or version counters, and reading
them through Python would double a launch's cost. PyTorch's stable C functions give some of them.
The rest are C++, and may change in any release. A mangled name vouches for a function's
parameters, and the self-test for its result.
"""

from __future__ import annotations

import ctypes
import functools
import sys
from ctypes import byref, c_bool, c_int32, c_int64, c_void_p
from typing import Any, NamedTuple

from ..platforms import IS_WINDOWS
from ..symbolic import abi
from ..symbolic.instructions import Memory
from . import dlpack

# The result type and the symbol of each function, by its field of `abi.Torch`. A C++ function has
# a second symbol, as MSVC mangles it.
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "dtype": (c_int32, "aoti_torch_get_dtype"),
    "storage_offset": (c_int32, "aoti_torch_get_storage_offset"),
    "is_grad_enabled": (c_bool, "aoti_torch_grad_mode_is_enabled"),
    "requires_grad": (
        c_bool,
        "_ZNK3c1010TensorImpl13requires_gradEv",
        "?requires_grad@TensorImpl@c10@@QEBA_NXZ",
    ),
    "is_neg": (
        c_bool,
        "_ZN2at6native6is_negERKNS_6TensorE",
        "?is_neg@native@at@@YA_NAEBVTensor@2@@Z",
    ),
    "is_conj": (
        c_bool,
        "_ZN2at6native7is_conjERKNS_6TensorE",
        "?is_conj@native@at@@YA_NAEBVTensor@2@@Z",
    ),
    "version_counter": (
        c_void_p,
        "_ZN5torch8autograd4impl15version_counterERKN2at6TensorE",
        "?version_counter@impl@autograd@torch@@YAAEBUVariableVersion@c10@@AEBVTensor@at@@@Z",
    ),
    "bump_version": (
        None,
        "_ZN5torch8autograd4impl12bump_versionERKN2at6TensorE",
        "?bump_version@impl@autograd@torch@@YAXAEBVTensor@at@@@Z",
    ),
}

_MAX_IMPL_SIZE = 1024  # far more than the bytes of a TensorImpl


class Libtorch(NamedTuple):
    """The functions by name, or else no functions and the reason why."""

    functions: dict[str, Any]
    why_not: str = ""

    def table(self) -> Memory:
        """The `Torch` of native/tensors.h."""
        api = dlpack.exchange_api(sys.modules["torch"].Tensor)
        assert api is not None
        functions = self.functions | {
            "to_dltensor": api.tensor_from_object,
            "current_stream": api.current_work_stream,
        }
        addresses = {name: ctypes.cast(function, c_void_p) for name, function in functions.items()}
        return Memory(abi.Torch(**addresses))

    def dtype_number(self, tensor: Any) -> int:
        number = c_int32()
        self.functions["dtype"](_unwrap(tensor), byref(number))
        return number.value


@functools.cache
def load() -> Libtorch:
    """Find and test the functions, once."""
    torch, functions = sys.modules["torch"], {}
    if dlpack.exchange_api(torch.Tensor) is None:
        return Libtorch({}, f"PyTorch {torch.__version__} lacks DLPack's C exchange API")
    try:
        for name, (result, *symbols) in _FUNCTIONS.items():
            if IS_WINDOWS:  # a DLL gives only its own symbols. PyTorch has loaded both
                library = "c10.dll" if name == "requires_grad" else "torch_cpu.dll"
                functions[name] = ctypes.PyDLL(library)[symbols[-1]]
            else:
                functions[name] = ctypes.PyDLL(torch._C.__file__)[symbols[0]]
            functions[name].restype = result
        # The caller's modes would see the test's tensors, or fake them.
        modes_off = torch._C.DisableTorchFunction, torch._C._DisableTorchDispatch
        with modes_off[0](), modes_off[1](), torch.inference_mode(False):
            failed = _self_test(torch, functions)
    except (AttributeError, OSError) as error:
        failed = str(error)
    if failed:
        return Libtorch({}, f"PyTorch {torch.__version__} failed aotc's self-test ({failed})")
    return Libtorch(functions)


def _unwrap(tensor: Any) -> c_void_p:
    """The address of the `at::Tensor`, which is the first member of its Python object."""
    return c_void_p(id(tensor) + object.__basicsize__)


def _self_test(torch: Any, functions: dict[str, Any]) -> str:
    """The first thing that differs from what Python says of real tensors, or "" if none does."""
    plain = torch.empty(4, dtype=torch.complex64, device="cpu")
    with torch.inference_mode():
        uncounted = plain.clone()
    tensors = plain, plain[1:], plain.conj(), plain._neg_view(), torch.nn.Parameter(plain)
    for x in (*tensors, uncounted):
        tensor, offset = _unwrap(x), c_int64()
        if c_void_p.from_address(tensor.value or 0).value != x._cdata:
            return "the layout of a tensor"
        functions["storage_offset"](tensor, byref(offset))
        answers = {
            "storage_offset": (offset.value, x.storage_offset()),
            "requires_grad": (functions["requires_grad"](c_void_p(x._cdata)), x.requires_grad),
            "is_neg": (functions["is_neg"](tensor), x.is_neg()),
            "is_conj": (functions["is_conj"](tensor), x.is_conj()),
        }
        for name, (found, expected) in answers.items():
            if found != expected:
                return name
        # The counter is a member of the TensorImpl, so follow no other address.
        counter = functions["version_counter"](tensor) or 0
        if not 0 < counter - x._cdata < _MAX_IMPL_SIZE:
            return "version_counter"
        if (c_void_p.from_address(counter).value is None) != (x is uncounted):
            return "version_counter"
    version = plain._version
    functions["bump_version"](_unwrap(plain))
    return "" if plain._version == version + 1 else "bump_version"
