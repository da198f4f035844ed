"""One compiled version of a kernel. A generated subclass types its `__call__` and `bind`."""

from __future__ import annotations

import struct

from . import contexts, driver, gpus, placement, streams
from .binding import bind
from .errors import ARGUMENT_ERRORS, rephrase
from .formulas import Shapes
from .frame import UNKNOWN, Frame
from .gpus import HOST
from .handles import Handle, variant_id
from .launch import Launch, launch_failure
from .operands import Operands
from .options import spelled_out
from .shapes import dim3
from .state import dry_runs, recorders, watchers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from typing import Any, TypeVar

    from .contexts import Context
    from .formulas import Formula
    from .function import Function
    from .gpus import Device
    from .images import Image
    from .kernel import Kernel
    from .scalars import CType
    from .shapes import Dim3
    from .signature import Signature
    from .variables import Variables

    T = TypeVar("T")

_ReadOnlyDict = type(type.__dict__)
_DOUBTS = (struct.error, ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
_IMMUTABLE = (int, bool, str, type(None))


def variant_name(kernel: str, params: Mapping[str, object]) -> str:
    """`axpy[T=float, BLOCK=256]`"""
    settings = ", ".join(f"{name}={value}" for name, value in params.items())
    return f"{kernel}[{settings}]" if settings else kernel


def or_default(winner: Variant, default: Variant, use: Callable[[Variant], T]) -> T:
    """A winner may be unable to launch another problem than the one that it was measured on."""
    if winner is not default:
        try:
            return use(winner)
        except ValueError:
            pass
    return use(default)


class Variant(Handle):
    """A kernel with a value for each of its params. Call it to launch it."""

    _formulas: tuple[Formula, ...] = ()
    _cooperative = False
    _tune_key: Formula | None = None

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
        self._shapes = Shapes(self._formulas, params, self._cooperative, required_block)
        self._functions: dict[int, Function] = {}  # by context id
        self._frames: list[Frame] = []  # those that no thread is using; pop and append are atomic
        self._plain = [argument.type.plain for argument in signature]
        self._grid = next((f.evaluate for f in self._formulas if f.option == "grid"), _no_grid)
        self._varying = [f for f in self._shapes.varying.values() if f.option != "grid"]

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

    @property
    def __signature__(self) -> Any:
        return spelled_out(self.__call__)

    def handle(self, *, device: object = None) -> int:
        """The CUfunction, in the context that a launch on `device` would use."""
        for watcher in watchers:
            watcher(self)
        return self._handle(device)

    def _handle(self, device: object) -> int:
        with contexts.Entered(gpus.ordinal_of(device)) as context:
            return self._function(context).handle

    def preload(self, *, device: object = None) -> None:
        """Load it now, so that no launch has to. `device="all"` is every one that can run it."""
        if placement.is_imagined():
            return
        if str(device) == "all":
            devices = placement.ranked_devices([self])
            if not devices:
                raise placement.nowhere(self.name, self._image.all_targets)
            for each in devices:
                self.preload(device=each)
        elif placement.default_place(self._image.all_targets, device) == HOST:
            self._image.library(self.name, self.symbol).prepare(self.symbol, self.name)
        else:
            self._handle(device)

    def _close(self) -> None:
        self._functions.clear()
        self._image.unload(self.symbol)

    def _target_for(self, device: Device) -> str | None:
        # An #if can keep a module's kernel from some of its image's targets.
        is_in_module = "." in self.kernel.name
        targets = self.metadata["targets"] if is_in_module else self._image.all_targets
        return self._image.target_for(device, targets)

    def __call__(self, *arguments: Any, **named: Any) -> None:
        raise NotImplementedError

    def bind(self, *arguments: Any, **named: Any) -> Callable[[], None]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"<variant {self.name}{self.signature}>"

    def _launch_plain(
        self, arguments: tuple[Any, ...], inputs: object, options: Mapping[str, Any]
    ) -> None:
        """For arguments of their C types' `plain` classes. `inputs` are those that formulas read.

        If a launch differs from the last only in its values and its grid, only those are checked
        again. On any doubt it goes the long way, which does the explaining.
        """
        try:
            frame = self._frames.pop()
        except IndexError:
            frame = Frame(self.signature)
        key: Any = UNKNOWN
        try:
            frame.pack(*arguments)
            if inputs != frame.inputs or options != frame.options:
                frame.inputs = UNKNOWN
                if options or self._varying:
                    grid, key = self._grid_and_key(arguments, options)
                else:
                    grid, key = self._grid(self._params, arguments), options
                if key != frame.key or not frame.change_grid(grid):
                    raise ValueError("the frame is configured for another launch")
                if key.get("stream") is options.get("stream"):  # not an object, which could change
                    frame.inputs, frame.options = inputs, options
        except _DOUBTS:
            pass
        else:
            if (
                not dry_runs
                and not recorders
                and not driver.quick_context_id(*frame.context_query)
                and frame.context_id.value == frame.function.ready_in
            ):
                status = driver.quick_launch(*frame.launch)
                self._frames.append(frame)
                if status:
                    raise launch_failure(self, status)
                return
            key = frame.key
        self._launch(arguments, options, frame=frame, key=key)

    def _grid_and_key(
        self, arguments: Sequence[Any], options: Mapping[str, Any]
    ) -> tuple[Any, Any]:
        """The key stands for all of a launch's configuration except its grid."""
        key = dict(options)
        if key.get("stream") is not None:
            key["stream"] = streams.handle_of(key["stream"])
        for value in key.values():
            for item in value if type(value) is tuple else (value,):
                if type(item) not in _IMMUTABLE:
                    raise TypeError("it could change without our seeing it")
        for formula in self._varying:
            if key.get(formula.option) is None:
                key[formula.option] = formula.evaluate(self._params, arguments)
        grid = key.pop("grid", None)
        return self._grid(self._params, arguments) if grid is None else dim3(grid), key

    def _launch(
        self,
        arguments: Sequence[Any],
        options: Mapping[str, Any],
        operands: Operands | None = None,
        *,
        frame: Frame | None = None,
        key: object = UNKNOWN,
    ) -> None:
        """With `operands`, the arguments' pointers are resolved already."""
        try:
            frame = frame or self._frames.pop()
        except IndexError:
            frame = Frame(self.signature)
        try:
            launch = self._prepare(arguments, options, operands)
            ran = launch.run(frame)
        except ARGUMENT_ERRORS as error:
            raise rephrase(error, self.name) from None
        # Which grids are legal for these depends on more than `change_grid` knows.
        shape = launch.shape
        if ran and not (shape.cluster or shape.cooperative or frame.function.needs_cluster):
            frame.key = key
        self._frames.append(frame)

    def _bind(self, arguments: Sequence[Any], options: Mapping[str, Any]) -> Callable[[], None]:
        try:
            return bind(self._prepare(arguments, options, None))
        except ARGUMENT_ERRORS as error:
            raise rephrase(error, self.name) from None

    def _prepare(
        self, arguments: Sequence[Any], options: Mapping[str, Any], operands: Operands | None
    ) -> Launch:
        if operands is None:
            operands = Operands(options.get("stream"), self.kernel._takes_host)
            arguments = self.signature.resolve(arguments, operands)
        return Launch(self, arguments, operands, options)

    def _function(self, context: Context) -> Function:
        function = self._functions.get(context.id)
        if function is None or function.ready_in is None:
            function = self._image.function(self.symbol, context, self.name)
            self._functions[context.id] = function
        return function


def _no_grid(params: object, arguments: object) -> Any:
    raise TypeError("the manifest gives no grid")
