"""Listing every problem with a call, where a launch would stop at the first."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any

from ..args import LEFT_OUT
from ..args.pointers import Pointer
from ..arrays import ArrayView
from ..arrays.operands import Operands
from ..config import LAUNCH_OPTIONS, LaunchConfig
from ..driver import streams
from ..errors import ARGUMENT_ERRORS, Error, PrunedError
from ..launch import placement
from ..launch.explain import NoSource
from ..launch.gather import gather
from ..launch.plan import Plan
from .execute import prepare, route, run
from .operations import Operation
from .registry import runtime_of

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from ..args import CType
    from ..args.signature import Signature
    from ..expressions import SlotValues
    from ..launch.launchable import Launchable
    from ..launchers import Handle
    from ..launchers.kernel import Kernel
    from ..launchers.matching import Matcher
    from ..spec import VariantSpec

_FAULTS = (*ARGUMENT_ERRORS, Error)
# These stand in for sizes that are invalid, so that the device can check the others.
_HARMLESS = {"grid": (1, 1, 1), "block": (1, 1, 1), "shared": 0, "cluster": None}


def validate(name: str | Handle, /, *arguments: Any, **named: Any) -> list[str]:
    """Return a message for each reason why `execute` would reject this call.

    Takes the same arguments as `execute`, and launches nothing. A valid call gives an empty list.
    """
    problems = _Problems()
    call = problems.attempt(route, name, arguments, named)
    if call is None:  # routing failed: look for other problems without `backend=` and `device=`
        rest = {key: value for key, value in named.items() if key not in ("backend", "device")}
        return (
            [*problems, *validate(name, *arguments, **rest)] if len(rest) < len(named) else problems
        )
    if call.is_foreign:
        return list(runtime_of(call.server).validate(call.server, *arguments, **call.named))
    if isinstance(call.server, Operation):
        return _of_operation(call.server, arguments, call.named)
    try:
        run(call.server, *prepare(call, arguments), check_only=True)
    except PrunedError as error:  # a pruned variant has no signature to check against
        return [str(error)]
    except _FAULTS as error:
        return _of_kernel(call.server, arguments, call.named) or [str(error)]
    return []


class _Problems(list[str]):
    def attempt(self, step: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return step(*arguments)
        except _FAULTS as error:
            if str(error) not in self:
                self.append(str(error))
            return None


def _of_operation(operation: Operation, arguments: tuple[Any, ...], named: Any) -> list[str]:
    try:
        inspect.signature(operation._function).bind(*arguments, **operation.keywords(named))
    except TypeError as error:
        return [f"{operation.name}, by {operation.backend}: {error}"]
    except ValueError:  # the callable has no signature to check against
        pass
    return []


def _of_kernel(kernel: Kernel, arguments: tuple[Any, ...], named: dict[str, Any]) -> list[str]:
    """A call's problems, checked against the signature that it fits best."""
    matcher, problems = kernel._matcher(), _Problems()
    table = matcher.table
    given: list[Any] = [None] * len(table.params)
    for position, param in enumerate(table.params):
        given[position] = named.get(param)
        if problems.attempt(table.matching, given) is None:
            given[position] = None
    rows = [row for row in table.matching(given) if not row.pruned]
    if not rows:
        return []
    options = {name: value for name, value in named.items() if name in LAUNCH_OPTIONS}
    keywords = {n: v for n, v in named.items() if n not in options and n not in table.params}
    stream = options.get("stream")
    if stream is not None:
        stream = problems.attempt(streams.handle_of, stream)
    plans = []
    for number in dict.fromkeys(row.signature for row in rows):
        alike = [row for row in rows if row.signature == number]
        found = _Problems()
        values = _in_order(table.signatures[number], arguments, keywords, found)
        row = found.attempt(_choose, matcher, alike, given, values, options) or alike[0]
        operands = Operands(stream, matcher.takes_host)
        plans.append(_LenientPlan(matcher.variant_of(row), values, operands, options, found))
    plan = min(plans, key=_LenientPlan.misfit)
    problems += plan.problems
    problems.attempt(plan.check_on_device)
    return [f"{kernel.name}: {problem}" for problem in problems]


def _in_order(
    signature: Signature, arguments: tuple[Any, ...], keywords: dict[str, Any], problems: _Problems
) -> list[Any]:
    """A value or LEFT_OUT for each of the signature's arguments."""
    by_name = dict(zip(signature.names, arguments, strict=False))
    if len(arguments) > len(signature):
        problems.append(f"expected {len(signature)} arguments, {signature}, not {len(arguments)}")
    for name in keywords:
        if name in by_name or name not in signature.names:
            problems.append(f"{name}: {'given twice' if name in by_name else 'unknown keyword'}")
    by_name = keywords | by_name
    return [by_name.get(name, LEFT_OUT) for name in signature.names]


def _choose(
    matcher: Matcher,
    rows: list[VariantSpec],
    given: list[Any],
    values: list[Any],
    options: Mapping[str, Any],
) -> VariantSpec:
    table = matcher.table
    if not table.ruled:
        return table.choose(rows, given)
    settled = table.with_defaults(rows, given, skipped=table.ruled)
    operands = Operands(takes_host=matcher.takes_host)
    try:
        return matcher.by_rules(settled, given, values, operands, options)
    except (TypeError, OverflowError):
        # An argument is wrong. Checking any of the variants will report it.
        return settled[0]


class _LenientPlan(Plan):
    """A plan that notes each error in `problems`, and goes on. It can never be launched."""

    def __init__(
        self,
        variant: Launchable,
        values: list[Any],
        operands: Operands,
        options: Mapping[str, Any],
        problems: _Problems,
    ) -> None:
        self.problems = problems
        self._arguments = values.copy()
        self._unmatched = len(problems)  # arguments that are unknown, repeated or missing
        self._fitting_arrays = 0
        self._wrong_arguments = 0
        self._lacks_arguments = False
        self._misplacement: Exception | None = None
        super().__init__(variant, values, operands, options)

    def misfit(self) -> tuple[int, ...]:
        """Ranks signatures as a launch would: by the arguments' names, then by the arrays' types.

        The number of problems comes last, since a wrong argument hides those that depend on it.
        """
        return self._unmatched, -self._fitting_arrays, self._wrong_arguments, len(self.problems)

    def check_on_device(self) -> None:
        """Raise the first error that depends on where the call would run."""
        if self._misplacement:
            raise self._misplacement
        if backend := placement.backend_for(self.operands, self.place):
            with backend.entered():
                function = self.variant._function(backend)
                if self.variant._setup is None:
                    function.check_launch(self.config)
                elif not self.problems:  # a setup needs the arguments, all checked and packed
                    operands = Operands(self.operands.chosen_stream, self.operands.takes_host)
                    plan = Plan(self.variant, self._arguments, operands, self.options)
                    plan.run_setup(backend)
                    if not plan.is_empty:
                        function.check_launch(plan.config)

    def constants_of(self, variant: Launchable) -> Mapping[str, Any]:
        try:
            return super().constants_of(variant)
        except _FAULTS:  # `check_on_device` reports this
            return placement.constants_on(variant, None)

    def _attempt(self, check: Callable[..., object], *arguments: object) -> Any:
        def unless_explained() -> object:
            try:
                return check(*arguments)
            except NoSource:
                if self._lacks_arguments:  # which may be the cause, and is listed already
                    return None
                raise

        return self.problems.attempt(unless_explained)

    def _pack(self, values: list[Any]) -> tuple[list[Any], list[Any] | None, bytes]:
        """Check the arguments one by one. The later checks see a wrong one as left out."""
        signature, count = self.variant.signature, len(self.problems)
        valid = [LEFT_OUT] * len(values)
        for position, argument in enumerate(signature):
            if values[position] is LEFT_OUT and argument.name not in signature.optional:
                self.problems.append(f"{argument.name} ({argument.c_type}): missing")
                self._unmatched += 1
            else:
                if self._takes_dtype(argument.type, values[position]):
                    self._fitting_arrays += 1
                valid[position] = self._checked(position, values)
        self._lacks_arguments = len(self.problems) > count
        return valid, gather(self.variant._signature_spec, valid, self.operands)[1], b""

    def _takes_dtype(self, kind: CType, value: Any) -> bool:
        """Whether `value` is an array, and `kind` a pointer to elements of its type."""
        if not isinstance(kind, Pointer) or value is LEFT_OUT:
            return False
        try:
            view = kind.read(value, Operands(self.operands.stream_owner, self.operands.takes_host))
        except _FAULTS:  # `_checked` reports this
            return False
        return isinstance(view, ArrayView) and kind.takes(view.dtype)

    def _checked(self, position: int, values: list[Any]) -> Any:
        """The argument if it is valid, and otherwise LEFT_OUT."""
        alone = [value if index == position else LEFT_OUT for index, value in enumerate(values)]
        try:
            filled, _ = gather(self.variant._signature_spec, alone, self.operands)
            self.variant.signature.convert(position, filled[position], self.operands)
        except _FAULTS as error:
            self.problems.append(str(error))
            self._wrong_arguments += 1
            return LEFT_OUT
        return values[position]

    def _find_place(self) -> None:
        # This is kept out of `problems`, whose count says how well the signature fits the call.
        try:
            super()._find_place()
        except _FAULTS as error:
            self._misplacement = error

    def _launch_config(self) -> LaunchConfig:
        def size_of(option: str, values: SlotValues, options: Mapping[str, Any]) -> Any:
            return self._attempt(self.variant._size, option, values, options) or _HARMLESS[option]

        return self.variant._configure(self.scope or self.values, self.options, size_of)
