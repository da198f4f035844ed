"""Finding all that is wrong with a call. A launch stops at the first thing."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any

from . import contexts, gpus, placement, service, shapes, streams
from .errors import ARGUMENT_ERRORS, Error, PrunedError
from .operands import Operands
from .operations import Operation
from .options import LAUNCH_OPTIONS, check_options
from .registry import runtime_of

if TYPE_CHECKING:
    from collections.abc import Callable

    from .handles import Handle
    from .kernel import Kernel
    from .variant import Variant

_FAULTS = (*ARGUMENT_ERRORS, Error)
_CHECKS: dict[str, Callable[[Any], Any]] = {
    "grid": shapes.checked_grid,
    "block": shapes.checked_block,
    "shared": shapes.checked_shared,
    "cluster": shapes.checked_cluster,
}


def validate(name: str | Handle, /, *arguments: Any, **named: Any) -> list[str]:
    """Every reason why `execute` would refuse these arguments. Nothing is launched."""
    problems = _Problems()
    call = problems.attempt(service.route, name, arguments, named)
    if call is None:  # what else is wrong shows once the routing is left out
        rest = {key: value for key, value in named.items() if key not in ("backend", "device")}
        return (
            [*problems, *validate(name, *arguments, **rest)] if len(rest) < len(named) else problems
        )
    if call.is_foreign:
        return list(runtime_of(call.server).validate(call.server, *arguments, **call.named))
    if isinstance(call.server, Operation):
        return _of_operation(call.server, arguments, call.named)
    try:
        service.run(*service.prepare(call, arguments), check_only=True)
    except PrunedError as error:  # and nothing is known of what it takes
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
    except ValueError:  # it has no signature to hold them to
        pass
    return []


def _of_kernel(kernel: Kernel, arguments: tuple[Any, ...], named: dict[str, Any]) -> list[str]:
    """The problems with the variant that has the fewest."""
    table, problems = kernel._table, _Problems()
    given: list[Any] = [None] * len(table.params)
    for at, param in enumerate(table.params):
        given[at] = named.get(param)
        if problems.attempt(table.matching, given) is None:
            given[at] = None
    rows = [row for row in table.matching(given) if row[1]]
    if not rows:
        return []
    options = {name: value for name, value in named.items() if name in LAUNCH_OPTIONS}
    keywords = {n: v for n, v in named.items() if n not in options and n not in table.params}
    candidates = []
    for number in dict.fromkeys(row[3] for row in rows):
        alike = [row for row in rows if row[3] == number]
        own = _Problems()
        variant = kernel._variant_of(own.attempt(table.choose, alike, given) or alike[0])
        found, admit = _of_variant(variant, arguments, keywords, options)
        candidates.append((own + found, admit))
    found, admit = min(candidates, key=lambda candidate: len(candidate[0]))
    problems += found
    problems.attempt(admit)
    return [f"{kernel.name}: {problem}" for problem in problems]


def _of_variant(
    variant: Variant, arguments: tuple[Any, ...], keywords: dict[str, Any], options: dict[str, Any]
) -> tuple[list[str], Callable[[], None]]:
    """With the check that needs the device, and so loads the variant."""
    signature, problems = variant.signature, _Problems()
    by_name = dict(zip(signature.names, arguments, strict=False))
    if len(arguments) > len(signature):
        problems.append(f"expected {len(signature)} arguments, {signature}, not {len(arguments)}")
    for name in keywords:
        if name in by_name or name not in signature.names:
            problems.append(f"{name}: {'given twice' if name in by_name else 'unknown keyword'}")
    by_name = keywords | by_name

    operands = Operands(takes_host=variant.kernel._takes_host)
    values: dict[int, Any] = {}  # those that are right, as formulas see them
    for at, name in enumerate(signature.names):
        if name not in by_name:
            problems.append(f"{name} ({signature[at].c_type}): missing")
        elif (
            value := problems.attempt(signature._convert, at, by_name[name], operands)
        ) is not None:
            values[at] = operands.resolve(by_name[name]) if at in signature.pointers else value

    for name, value in options.items():
        problems.attempt(check_options, {name: value})
    if options.get("stream") is not None:
        problems.attempt(streams.handle_of, options["stream"])
    shape = shapes.Shape()
    shape.cooperative = bool(options.get("cooperative", variant._cooperative))
    shape.dependent = bool(options.get("dependent"))
    for option, check in _CHECKS.items():
        formula, value = variant._shapes.varying.get(option), None
        if not formula or options.get(option) is not None or {*formula.reads.values()} <= {*values}:
            value = problems.attempt(variant._shapes._get, option, check, values, options)
        # With a harmless value in its place, the device can still judge the others.
        setattr(shape, option, value or {"shared": 0, "cluster": None}.get(option, (1, 1, 1)))
    return problems, lambda: _admit(variant, shape, operands, options.get("device"))


def _admit(variant: Variant, shape: shapes.Shape, operands: Operands, device: object) -> None:
    on_cpu = placement.is_on_cpu(operands.arrays, bool(any(operands.addresses)))
    place = placement.default_place(variant._image.all_targets, device)
    if (on_cpu and device is None) or (place == gpus.HOST and on_cpu is not False):
        variant._image.library(variant.name).admit(variant.symbol, shape, variant.name)
        return
    with contexts.Entered(operands.ordinal(gpus.ordinal_of(device), None)) as context:
        variant._function(context).admit(shape)
