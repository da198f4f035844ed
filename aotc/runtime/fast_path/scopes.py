"""What expressions see of a traced call, and the tracing of its contract and its outputs."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from ..args import LEFT_OUT
from ..args.pointers import Pointer
from ..arrays import TracedView
from ..driver.memory import memsets
from ..launch.maps import tiling_for
from ..launch.scope import Scope
from ..symbolic import Uncacheable
from ..symbolic.instructions import Constant
from ..symbolic.trace import Real, Symbol

if TYPE_CHECKING:
    from collections.abc import Mapping

    from ..args import CType
    from ..args.tracer import ArgumentTracer
    from ..arrays.tiling import Tiling
    from ..launch import Plan
    from ..launch.launchable import Launchable
    from ..symbolic.trace import Ref, Trace


class TracedValues:
    """What expressions see of a traced call's arguments, where the contract needs no scope."""

    def __init__(self, trace: Trace, tracer: ArgumentTracer, plan: Plan) -> None:
        self._trace, self._tracer, self._plan = trace, tracer, plan

    def __getitem__(self, position: int) -> Any:
        argument = self._plan.variant.signature[position]
        return _seen(
            self._trace, self._tracer, argument.name, argument.type, self._plan.values[position]
        )


class TracedScope(Scope):
    """A `Scope` of traced values. `variant` is the plan's, or another candidate for the call."""

    def __init__(
        self, tracer: ArgumentTracer, plan: Plan, variant: Launchable, options: Mapping[str, Any]
    ) -> None:
        assert plan.scope is not None
        self._trace, self._tracer, self._concrete = tracer.trace, tracer, plan.scope
        given = [
            value if value is LEFT_OUT else tracer.values.get(slot.name)
            for slot, value in zip(variant._contract.slots, plan.scope.given, strict=True)
        ]
        # The trace guards the context, so what depends on the device is a constant of it.
        constants, occupancy = plan.constants_of(variant), plan.occupancy_of(variant, options)
        super().__init__(variant._signature_spec, given, variant._params, constants, occupancy)

    def _read(self, position: int) -> Any:
        name = self.contract.slots[position].name
        return _seen(
            self._trace, self._tracer, name, self.types[position], self._concrete[position]
        )

    def _converted(self, position: int, value: Any) -> Any:
        if type(value) in (Symbol, Real):
            return self.types[position].convert_traced(self._trace, value)
        return super()._converted(position, value)


def _seen(trace: Trace, tracer: ArgumentTracer, name: str, kind: CType, concrete: Any) -> Any:
    """An argument as expressions see it. Reading one that is not symbolic pins its value."""
    if tracer.values.get(name) is not None:
        return tracer.values[name]
    if name in tracer.refs and (value := kind.read_traced(trace, tracer.refs[name])) is not None:
        return value
    if name in tracer.refs and kind.holds_arrays:  # a tensor map with no array
        return 0
    while name not in tracer.refs:  # a field of a struct that was given as bytes: pin the struct
        name = name.rpartition(".")[0]
    trace.pin(tracer.refs[name])
    return concrete


def trace_contract(scope: TracedScope, tracer: ArgumentTracer, plan: Plan) -> None:
    """Guard the `select` rules and the contract's checks, and store the derived arguments."""
    params = plan.variant._params
    left_out = [name for name, value in zip(params, plan.given, strict=False) if value is None]
    for rule in scope.contract.select:
        value = scope.selected(rule) if rule.param in left_out else LEFT_OUT
        if value is not LEFT_OUT and value != params[rule.param]:
            raise Uncacheable(f"its rule for {rule.param} changed its mind")
    scope.check()
    for position, value in scope.derived().items():
        offset = plan.variant._signature_spec.packed_offset(position)
        scope.types[position].trace_derived(tracer, value, offset)


def trace_allocations(
    scope: TracedScope, tracer: ArgumentTracer, plan: Plan, stream: Any
) -> dict[int, TracedView]:
    """Trace the making of the outputs and the scratch that the plan has allocated."""
    trace, spec = tracer.trace, plan.variant._signature_spec
    inputs: dict[int, Any] = {id(view.owner): view for _, view in tracer.operands.arrays}
    made = {}
    for position, (allocator, view, _) in plan.allocations.items():
        function, like, settings = allocator
        if "stream" in settings:
            trace.number(stream).pin()
        source = inputs[id(like.owner)].ref if like else trace.constant(None)
        shape = trace.tuple_of("INTEGER_TUPLE", list(map(trace.number, scope[position].shape)))
        allocate = Constant((function, *settings.items()), allocator.bound())
        ref = trace.apply(allocate, source, shape, view.owner)
        pointer = scope.types[position]
        assert isinstance(pointer, Pointer)
        made[position] = pointer.trace_array(tracer, ref, view, spec.packed_offset(position))
    return made


def traced_result(trace: Trace, scope: TracedScope, made: Mapping[int, TracedView]) -> Ref | None:
    results = []
    for position in scope.contract.outputs:
        value = made[position] if position in made else scope._read(position)
        results.append(value.ref if isinstance(value, TracedView) else trace.boxed(value or None))
    if len(results) > 1:
        return trace.tuple_of("OBJECT_TUPLE", results)
    return results[0] if results else None


def traced_memsets(
    scope: TracedScope, made: Mapping[int, TracedView], plan: Plan
) -> list[dict[str, int]]:
    found = []
    for position, view in made.items():
        if pattern := plan.operands.filled.get(view.concrete):
            size = math.prod(scope[position].shape) * view.itemsize
            found += memsets(view.address, size, pattern)
    return found


def traced_address(scope: TracedScope, made: Mapping[int, TracedView], position: int) -> Any:
    pointer = made[position] if position in made else scope[position]
    return pointer.address if isinstance(pointer, TracedView) else pointer


def traced_tilings(
    scope: TracedScope, made: Mapping[int, TracedView], tracer: ArgumentTracer
) -> dict[int, Tiling]:
    """The tiling of each map that is not null."""
    views = {p: made[p] if p in made else scope.given[p] for p in scope.contract.maps}
    return {
        position: tiling_for(scope, position, view, tracer.operands)
        for position, view in views.items()
        if isinstance(view, TracedView)
    }
