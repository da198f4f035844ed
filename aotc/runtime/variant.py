"""One compiled version of a kernel. Generated subclasses give it a typed `__call__` and `bind`."""

from __future__ import annotations

import struct

from . import contexts, driver, gpus
from .errors import ARGUMENT_ERRORS, rephrase
from .launch import NO_RARE_OPTIONS, BoundLaunch, Launch, launch_failure
from .operands import Operands
from .shapes import dim3
from .signature import Frame
from .state import dry_runs, recorders

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

    from .contexts import Context
    from .function import Function
    from .images import Image
    from .kernel import Kernel
    from .scalars import CType
    from .shapes import Dim3, Formula
    from .signature import Signature
    from .variables import Variables

_ReadOnlyDict = type(type.__dict__)
_PACKING_ERRORS = (struct.error, ArithmeticError, AttributeError, TypeError, ValueError)


def variant_name(kernel: str, params: Mapping[str, object]) -> str:
    """`axpy[T=float, BLOCK=256]`"""
    settings = ", ".join(f"{name}={value}" for name, value in params.items())
    return f"{kernel}[{settings}]" if settings else kernel


def variant_id(kernel: str, params: Mapping[str, object]) -> str:
    """Depends on the kernel's name and the params alone, so it outlives edits and rebuilds."""
    import hashlib
    import json

    identity = json.dumps([kernel, dict(params)], sort_keys=True)
    return hashlib.sha256(identity.encode()).hexdigest()[:16]


class Variant:
    """A kernel with a value for each of its params. Call it to launch it."""

    _formulas: tuple[Formula, ...] = ()
    _cooperative = False

    def __init__(
        self,
        kernel: Kernel,
        params: dict[str, Any],
        symbol: str,
        image: Image,
        signature: Signature,
        variables: dict[str, tuple[str, CType]],
        required_block: Dim3 | None,
    ) -> None:
        self.kernel = kernel
        self.name = variant_name(kernel.name, params)
        self.params: Mapping[str, Any] = _ReadOnlyDict(params)
        self.symbol = symbol
        self.signature = signature
        self._params = params
        self._image = image
        self._variables = variables
        self._required_block = required_block
        self._ready = image.ready_functions(symbol)
        self._frames = signature.spare_frames
        self._pack_into = signature.pack_into

        # What the manifest fixes for this variant, whatever the arguments.
        self._formula_for = formulas = {formula.option: formula for formula in self._formulas}
        self._fixed: dict[str, Any] = {"shared": 0, "cluster": None}
        for option, formula in formulas.items():
            self._fixed.pop(option, None)
            if not formula.reads:
                self._fixed[option] = formula.evaluate(params, ())
        self._grid = formulas["grid"].evaluate if "grid" in formulas else _unknown
        self._block: Dim3 | None = self._fixed.get("block")
        self._shared: int | None = self._fixed.get("shared")
        is_ordinary = not (self._cooperative or required_block or "cluster" in formulas)
        self._plain_types = signature.plain_types if is_ordinary else None

    @property
    def id(self) -> str:
        """Sixteen hex digits that stay the same from one build to the next."""
        return variant_id(self.kernel.name, self._params)

    @property
    def metadata(self) -> dict[str, Any]:
        """How it was built: the source, compiler, flags, and resources for each target."""
        return self._image.package.metadata(self.name)

    @property
    def globals(self) -> Variables:
        """The `__constant__` and `__device__` variables that this variant sees."""
        from .variables import Variables

        return Variables(self.name, lambda: [self])

    def handle(self, *, device: object = None) -> int:
        """The CUfunction, in the context that a launch on `device` would use."""
        with contexts.Entered(None if device is None else gpus.ordinal_of(device)) as context:
            return self._function(context).handle

    def preload(self, *, device: object = None) -> None:
        """Load it now, so that no launch has to."""
        self.handle(device=device)

    def __call__(self, *arguments: Any, **named: Any) -> None:
        raise NotImplementedError

    def bind(self, *arguments: Any, **named: Any) -> BoundLaunch:
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"<variant {self.name}{self.signature}>"

    def _launch(
        self,
        arguments: tuple[Any, ...],
        grid: Any,
        block: Any,
        shared: Any,
        stream: Any,
        rare: tuple[Any, ...],
    ) -> None:
        # The short way, for numbers and addresses. It only ever accepts: whatever it is unsure
        # of goes the long way, which does the explaining. It is flat because calls cost time.
        if (
            [*map(type, arguments)] == self._plain_types
            and rare == NO_RARE_OPTIONS
            and (stream is None or type(stream) is int)
            and not dry_runs
            and not recorders
        ):
            try:
                frame = self._frames.pop()
            except IndexError:
                frame = Frame(self.signature)
            try:
                gx, gy, gz = self._grid(self._params, arguments) if grid is None else dim3(grid)
                if block is not None:
                    bx, by, bz = dim3(block)
                else:
                    bx, by, bz = self._block or self._from_manifest("block", arguments)
                size = self._shared if shared is None else shared
                if size is None:
                    size = self._from_manifest("shared", arguments)
                self._pack_into(
                    frame.buffer, 0, gx, gy, gz, bx, by, bz, size, stream or 0, 0, 0, *arguments
                )
            except _PACKING_ERRORS:
                pass
            else:
                if (
                    not driver.quick_context_id(None, frame.context_id_out)
                    and (function := self._ready.get(frame.context_id.value))
                    and 0 < gx <= 0x7FFF_FFFF
                    and 0 < gy <= 0xFFFF
                    and 0 < gz <= 0xFFFF
                    and 0 < bx * by * bz <= function.max_threads
                    and bz <= 64
                    and size <= function.granted_shared
                    and not function.needs_cluster
                ):
                    status = driver.quick_launch(
                        frame.config, function.argument, frame.parameters, None
                    )
                    # A stream of another context is refused; the long way enters that context.
                    if not (stream and status in (driver.INVALID_CONTEXT, driver.INVALID_HANDLE)):
                        self._frames.append(frame)
                        if status:
                            raise launch_failure(self, status)
                        return
            self._frames.append(frame)
        try:
            self._prepare(arguments, grid, block, shared, stream, rare).run()
        except ARGUMENT_ERRORS as error:
            raise rephrase(error, self.name) from None

    def _bind(self, arguments: Sequence[Any], *options: Any) -> BoundLaunch:
        try:
            return BoundLaunch(self._prepare(arguments, *options))
        except ARGUMENT_ERRORS as error:
            raise rephrase(error, self.name) from None

    def _prepare(
        self,
        arguments: Sequence[Any],
        grid: object,
        block: object,
        shared: object,
        stream: object,
        rare: tuple[Any, ...],
    ) -> Launch:
        operands = Operands(stream)
        resolved = self.signature.resolve(arguments, operands)
        return Launch(self, resolved, operands, grid, block, shared, rare)

    def _from_manifest(self, option: str, arguments: Sequence[Any]) -> Any:
        if option in self._fixed:
            return self._fixed[option]
        if option not in self._formula_for:
            raise TypeError(f"{option}: kernels.toml gives none, so pass {option}=")
        return self._formula_for[option].value(self._params, arguments)

    def _function(self, context: Context) -> Function:
        return self._ready.get(context.id) or self._image.function(self.symbol, context, self.name)


def _unknown(params: object, arguments: object) -> Any:
    raise TypeError("the manifest gives no formula")
