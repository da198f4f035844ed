"""A kernel's `setup`: host code that makes its parameters and sizes from a call's arguments."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, c_char_p, c_int, c_uint, c_uint32, c_uint64, c_void_p
from typing import TYPE_CHECKING, Any

from ..args.signature import Argument, Signature
from ..args.structs import Opaque
from ..arrays import TENSOR_MAP_SIZE
from ..arrays.tiling import MAX_RANK, DriverArguments, tiling_from_driver
from ..errors import ARGUMENT_ERRORS, NoImageError, with_context
from ..platforms import load_library
from ..spec import FileSpec
from ..symbolic import abi

if TYPE_CHECKING:
    from ..backends import Backend
    from ..files import PackageFiles
    from ..spec import SetupSpec

_UNSET = 1 << 31  # beyond the limit of every size
_INVALID_VALUE = 1  # a CUresult
_DRY_MAP = b"\xff" * TENSOR_MAP_SIZE  # zeros would mean that the map was never made

_LISTS = POINTER(c_uint64), POINTER(c_uint64), POINTER(c_uint32), POINTER(c_uint32)
_EncodeTiled = ctypes.CFUNCTYPE(c_int, c_void_p, c_uint, c_uint, c_uint64, *_LISTS, *[c_uint] * 4)
_Function = ctypes.CFUNCTYPE(c_char_p, POINTER(abi.SetupCall))

_libraries: dict[str, ctypes.CDLL] = {}  # by path; a library is never removed from the process


class Setup:
    """`parameters` are the kernel's own, which no caller sees."""

    def __init__(self, package: PackageFiles, spec: SetupSpec, needs_shared: bool) -> None:
        self.name, library, self._number, sizes = spec
        self.parameters = Signature(
            *(Argument(f"parameter {n}", "", Opaque(size)) for n, size in enumerate(sizes, 1))
        )
        self._package, self._file, self._needs_shared = package, FileSpec(*library), needs_shared
        self._function: Any = None

    def function(self) -> Any:
        """Loads it, if need be. Raises NoImageError if its library is for another system."""
        if self._function is None:
            self._function = _Function((f"aotc_setup_{self._number}", self._library()))
        return self._function

    def initial_launch(self, backend: Backend) -> abi.SetupLaunch:
        return abi.SetupLaunch(
            sm_count=backend.sm_count,
            grid=(_UNSET, 1, 1),
            block=(_UNSET, 1, 1),
            cluster=(1, 1, 1),
            shared=_UNSET if self._needs_shared else 0,
        )

    def run(self, packed: bytes, backend: Backend, is_dry: bool) -> tuple[bytes, abi.SetupLaunch]:
        """The packed parameters, and the launch. The backend must be entered.

        If `is_dry`, the arrays have no memory, so tensor maps are checked but not encoded.
        """
        encoder = _Encoder(None if is_dry else backend)
        callback = _EncodeTiled(encoder.encode)
        parameters = ctypes.create_string_buffer(self.parameters.size)
        call = abi.SetupCall(
            launch=self.initial_launch(backend),
            encode_tiled=ctypes.cast(callback, c_void_p),
            arguments=packed,
            parameters=ctypes.addressof(parameters),
        )
        refusal = self.function()(call)
        if isinstance(encoder.error, ARGUMENT_ERRORS):
            raise with_context(encoder.error, f"{self.name}: tensor map {encoder.count}") from None
        if encoder.error:
            raise encoder.error
        if refusal is not None:
            raise ValueError(f"{self.name}: {refusal.decode(errors='replace')}")
        return parameters.raw, call.launch

    def sizes(self, launch: abi.SetupLaunch, given: dict[str, Any]) -> dict[str, Any]:
        """The launch options: those that the call has `given`, and for the rest the setup's."""
        sizes: dict[str, Any] = {"grid": tuple(launch.grid), "block": tuple(launch.block)}
        sizes["cluster"] = None if tuple(launch.cluster) == (1, 1, 1) else tuple(launch.cluster)
        sizes["shared"] = launch.shared
        if 0 in sizes["grid"] and "grid" not in given:  # it need have set no other
            return given | {"grid": sizes["grid"]}
        firsts = {"grid": launch.grid[0], "block": launch.block[0], "shared": launch.shared}
        for option, size in firsts.items():
            if size == _UNSET and option not in given:
                raise ValueError(f"it did not set launch.{option}")
        return sizes | given

    def _library(self) -> ctypes.CDLL:
        file = self._file
        if file.path not in _libraries:
            failure = f"cannot load the setup {self.name}"
            try:
                library = load_library(self._package.read_library(file, failure), self.name)
            except OSError as error:
                raise NoImageError(
                    f"{failure}: {error}. Build the package on this system."
                ) from None
            _libraries.setdefault(file.path, library)
        return _libraries[file.path]


class _Encoder:
    """Serves a setup as cuTensorMapEncodeTiled. It keeps the first error, which C cannot carry."""

    def __init__(self, backend: Backend | None) -> None:
        self._backend = backend
        self.count = 0
        self.error: BaseException | None = None

    def encode(self, result: int, data_type: int, rank: int, address: int, *rest: Any) -> int:
        if self.error:
            return _INVALID_VALUE
        try:
            self.count += 1
            known = min(rank, MAX_RANK)
            lengths = known, max(known - 1, 0), known, known
            lists = (tuple(items[:n]) if n else () for items, n in zip(rest, lengths, strict=False))
            every: list[Any] = [data_type, rank, address, *lists, *rest[len(lengths) :]]
            tiling = tiling_from_driver(DriverArguments(*every))
            encoded = self._backend.encode_tensor_map(tiling) if self._backend else _DRY_MAP
            ctypes.memmove(result, encoded, len(encoded))
        except BaseException as error:  # noqa: BLE001 (`Setup.run` raises it)
            self.error = error
            return _INVALID_VALUE
        return 0
