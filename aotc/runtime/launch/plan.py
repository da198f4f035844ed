"""`Plan`: a call whose arguments are checked and packed, and whose configuration is known.

The order of a call's checks is stated here alone. `validate` runs the same plan, but notes each
error and goes on.
"""

from __future__ import annotations

import functools

from .. import hooks
from ..args import LEFT_OUT
from ..arrays import ArrayView
from ..arrays.placeholder import PlaceholderView
from ..config import check_option
from ..errors import ARGUMENT_ERRORS, with_context
from . import placement
from .gather import gather
from .occupancy import Occupancy
from .scope import PendingOutput, Scope

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping
    from typing import Any

    from ..arrays.operands import Operands
    from ..arrays.tiling import Tiling
    from ..backends import Backend
    from ..config import LaunchConfig
    from ..symbolic.abi import SetupLaunch
    from .launchable import Launchable
    from .outputs import Allocation

_STAND_IN_ADDRESS = 1 << 20


class Plan:
    """A checked and packed call. The constructor makes every check that needs no device.

    `values` are the arguments as `Signature.read_arrays` returns them. `given` has the call's value
    for each param, or None for an omitted one. Expressions read the `scope`, or just `values` if
    the contract needs none.
    """

    __slots__ = (
        "_completed_for", "_inputs", "_laid_out", "_slots", "allocations", "config", "given",
        "is_empty", "operands", "options", "packed", "place", "result", "scope", "set_up", "values",
        "variant",
    )  # fmt: skip

    config: LaunchConfig
    is_empty: bool
    set_up: tuple[bytes, SetupLaunch] | None  # what the kernel's setup has made
    _completed_for: Backend | None
    _laid_out: bytes | None  # the parameters, for a kernel with a `Layout`

    def __init__(
        self,
        variant: Launchable,
        values: list[Any],
        operands: Operands,
        options: Mapping[str, Any],
        given: tuple[Any, ...] = (),
    ) -> None:
        self.variant = variant
        self.operands = operands
        self.options = options
        self.given = given
        self.scope: Scope | None = None
        self.allocations: dict[int, Allocation] = {}
        self.result: Any = None  # what the call returns
        self.place: int | None = None  # HOST, or the GPU that was asked for
        self.values, self._slots, self.packed = self._pack(values)
        self._inputs = list(operands.arrays)  # including placeholders, which `operands` drops later
        for name in options:
            self._attempt(check_option, name, options[name])
        if options or operands.takes_host:
            self._find_place()
        self._configure()
        self._attempt(variant._check_overlaps, operands)

    def backend(self) -> Backend | None:
        """The backend that would run the plan now, on this thread. None if the grid is empty."""
        return placement.backend_for(self.operands, self.place, self.is_empty)

    def move_to(self, place: int | None) -> None:
        self.place = place
        self._configure()  # since constants may differ by target

    def make_outputs(self, backend: Backend | None) -> None:
        """Allocate the arrays that the call left out, and set `result`. Launching needs this."""
        scope = self.scope
        if not (scope and scope.contract.allocated):
            return
        from . import outputs

        operands = self.operands
        operands.unwritten = outputs.unwritten(scope)
        if pending := scope.pending():
            self._allocate(pending, backend)
            if self.is_empty and not operands.is_dry:
                outputs.check_without_a_launch(operands, self.variant.name)
            self.fill_if_empty(backend)
        self.result = outputs.returned(scope, self.allocations)

    def _allocate(self, positions: Iterable[int], backend: Backend | None) -> None:
        from .outputs import allocate

        backend = backend or placement.backend_for(self.operands, self.place)
        assert backend is not None and self.scope is not None
        inputs = [view for _, view in self._inputs]
        made = allocate(self.scope, positions, inputs, self.operands, backend)
        self.allocations = self.allocations | made
        self.values = self.values.copy()  # the plans of other variants may share it
        for position, allocation in made.items():
            self._patch(position, allocation.pointer)
            if position < len(self.values):  # it is an argument, and not a field
                self.values[position] = allocation.view

    @property
    def scratch(self) -> list[ArrayView]:
        """The scratch arrays that it has allocated."""
        slots = self.variant._contract.slots
        return [made.view for at, made in self.allocations.items() if slots[at].scratch]

    def complete(self, backend: Backend) -> None:
        """Add what needs the outputs and the device. The backend must be entered."""
        if backend is self._completed_for or self.is_empty:
            return
        contract = self.variant._contract
        if self.variant._setup:
            self.run_setup(backend)
        if contract.dependent and self.options.get("dependent") is None:
            self.config.dependent = placement.can_be_dependent(self.variant, backend.device)
        layout, tilings = self.variant._layout_on(backend), {}
        if contract.maps and not self.operands.placeholder and backend.device:
            tilings = self._tilings()
        for position, tiling in tilings.items():
            if layout is None or position in layout.passed:
                self._patch(position, backend.encode_tensor_map(tiling))
        if layout:
            self._laid_out = layout.pack(self.packed, tilings)
        self._completed_for = backend

    @property
    def parameters(self) -> bytes:
        """The kernel's parameters, packed. The plan must be complete."""
        if self._laid_out is not None:
            return self._laid_out
        return self.set_up[0] if self.set_up else self.packed[: self.variant._parameters.size]

    def run_setup(self, backend: Backend) -> None:
        """Have the kernel's setup make its parameters and sizes. The backend must be entered."""
        variant, setup = self.variant, self.variant._setup
        assert setup is not None
        stand_ins = self._stand_in_addresses(backend)
        packed = bytearray(self.packed)
        for offset, address in stand_ins.items():
            packed[offset : offset + 8] = address.to_bytes(8, "little")
        is_dry = bool(stand_ins or self.operands.placeholder) or backend.device is None
        self.set_up = setup.run(bytes(packed), backend, is_dry)
        given = {name: value for name, value in self.options.items() if value is not None}
        try:
            self.config = variant._configure((), setup.sizes(self.set_up[1], given))
        except ARGUMENT_ERRORS as error:
            raise with_context(error, setup.name) from None
        self.is_empty = 0 in self.config.grid
        if self.is_empty and not self.operands.is_dry:
            from .outputs import check_without_a_launch

            check_without_a_launch(self.operands, variant.name)

    def _stand_in_addresses(self, backend: Backend) -> dict[int, int]:
        """By packed offset, an address for each array with no memory: null would mean no array."""
        spec, scope = self.variant._signature_spec, self.scope
        views = dict(enumerate(scope.given if scope else self.values))
        views |= scope.pending() if scope else {}
        if backend.device and not self.operands.placeholder:  # else they were packed as null
            views |= {position: made.view for position, made in self.allocations.items()}
        return {
            spec.packed_offset(position): _STAND_IN_ADDRESS + view.address
            for position, view in views.items()
            if isinstance(view, (PendingOutput, PlaceholderView))
        }

    def _tilings(self) -> dict[int, Tiling]:
        """The tiling of each map that is not null."""
        from .maps import tiling_for

        scope, tilings = self.scope, {}
        assert scope is not None
        for position in scope.contract.maps:
            made = self.allocations.get(position)
            view = made.view if made else scope.given[position]
            if isinstance(view, ArrayView):
                tilings[position] = tiling_for(scope, position, view, self.operands)
        return tilings

    def fill(self, backend: Backend, stream: int) -> None:
        for view, pattern in self.operands.filled.items():
            backend.fill(view.address, view.size * view.itemsize, pattern, stream)

    def fill_if_empty(self, backend: Backend | None) -> None:
        """Fill the outputs when an empty grid skips the launch: an empty sum is still 0."""
        operands = self.operands
        if not (self.is_empty and operands.filled) or hooks.launches_are_skipped():
            return
        backend = backend or placement.backend_for(operands, self.place)
        assert backend is not None
        with backend.entered():
            stream = backend.stream_for(operands)
            finish = backend.order_launch(operands, stream, ())
            self.fill(backend, stream)
            if finish:
                finish()

    def gives_tuned_value(self) -> bool:
        """Whether the call gives a value or a map that would otherwise depend on a tuned param."""
        if self.scope is None:
            return False
        ready = self.operands.ready_maps
        for slot, value in zip(self.scope.contract.slots, self.scope.given, strict=True):
            if slot.is_tuned and value is not LEFT_OUT:
                return True
            if slot.has_tuned_map and value in ready:
                return True
        return False

    def occupancy_of(self, variant: Launchable, options: Mapping[str, Any]) -> Occupancy:
        # Not `self.backend`: a cycle through the scope would keep the call's arrays alive.
        find_backend = functools.partial(placement.backend_for, self.operands, self.place)
        return Occupancy(find_backend, variant, options)

    def constants_of(self, variant: Launchable) -> Mapping[str, Any]:
        return placement.constants_for(variant, self.operands, self.place)

    def _patch(self, position: int, data: bytes) -> None:
        """Replace a slot's value among the packed arguments."""
        offset = self.variant._signature_spec.packed_offset(position)
        self.packed = self.packed[:offset] + data + self.packed[offset + len(data) :]

    def with_variant(self, variant: Launchable) -> Plan:
        """A copy of the plan for another variant, which must have the same signature."""
        other = object.__new__(Plan)
        for name in Plan.__slots__:
            setattr(other, name, getattr(self, name))
        other.variant = variant
        other._configure()
        slots = variant._contract.slots
        if resized := [position for position in self.allocations if slots[position].is_tuned]:
            other.operands = self.operands.without([self.allocations[p].view for p in resized])
            other._allocate(resized, None)
        return other

    def _configure(self) -> None:
        """Make the checks that depend on the variant's params and constants."""
        variant = self.variant
        self._completed_for = self.set_up = self._laid_out = None
        if self._slots is not None:
            self.scope = Scope(
                variant._signature_spec,
                self._slots,
                variant._params,
                self.constants_of(variant),
                self.occupancy_of(variant, self.options),
            )
            for check in self.scope.checks():
                self._attempt(check)
            self._attempt(self._store_derived, self.scope)
        self.config = self._launch_config()
        self.is_empty = 0 in self.config.grid
        if variant._contract.maps and not self.is_empty:  # no map can describe an empty array
            from .maps import check_map

            for position in variant._contract.maps:
                self._attempt(check_map, self.scope, position, self.operands)

    def _store_derived(self, scope: Scope) -> None:
        for position, value in scope.derived().items():
            self._patch(position, scope.types[position].encode(value, self.operands))

    # `validate` overrides the steps below, so as to go on after an error.

    def _attempt(self, check: Callable[..., object], *arguments: object) -> None:
        check(*arguments)

    def _pack(self, values: list[Any]) -> tuple[list[Any], list[Any] | None, bytes]:
        """The arguments, the slots' values if there is to be a scope, and the packed arguments."""
        signature = self.variant.signature  # raises PrunedError for a pruned variant
        slots = None
        if self.variant._contract.needs_scope:
            values, slots = gather(self.variant._signature_spec, values, self.operands)
        return values, slots, signature.pack(values, self.operands)

    def _find_place(self) -> None:
        self.place = placement.demanded_place(self.variant, self.operands, self.options)

    def _launch_config(self) -> LaunchConfig:
        return self.variant._configure(self.scope or self.values, self.options)
