"""What `bind` returns: a plan that is made once and submitted many times."""

from __future__ import annotations

from ..errors import ARGUMENT_ERRORS, with_context
from ..fast_path import CallSite
from ..launch import Launched, submit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ..backends import Backend


class BoundLaunch(CallSite):
    """Call it to launch the kernel with the bound arguments.

    Unless `stream=` was bound, each launch uses the arrays' current stream. It returns the kernel's
    outputs, which are the same arrays each time. If an array's layout changes, it is bound anew,
    unless it has allocated outputs for the old layout.
    """

    __name__ = "bound_launch"
    # Many bound launches are called only once, so do not trace the first call.
    _first_traced_miss = 2

    def __init__(self, check_call: Callable[[], Launched]) -> None:
        self._check_call = check_call
        self._bind()

    def _bind(self) -> None:
        checked = self._check_call()
        plan, backend = checked.plan, checked.backend
        # The addresses are on the GPU chosen at bind time, whichever GPU is current later.
        if backend is not None and backend.ordinal is not None:
            plan.place = backend.ordinal
        self._plan, self._layouts = plan, plan.operands.layouts()

    def _run(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> Launched:
        try:
            if arguments or named:
                raise TypeError("a bound launch takes no arguments")
            self._plan.operands.refresh()
            has_changed = self._plan.operands.layouts() != self._layouts  # as after `t_()`
            if has_changed and self._plan.allocations:
                raise ValueError(
                    "an array's layout has changed since bind() allocated the outputs. Bind again"
                )
        except ARGUMENT_ERRORS as error:
            raise with_context(error, self._plan.variant.name) from None
        if has_changed:
            self._bind()
        plan = self._plan
        try:
            backend = plan.backend()
            submit(plan, backend)
            plan.fill_if_empty(backend)
        except ARGUMENT_ERRORS as error:
            raise with_context(error, plan.variant.name) from None
        if backend and plan.scratch:
            self._keep_scratch_if_captured(backend)
        return Launched(plan, backend, is_bound=True)

    def _keep_scratch_if_captured(self, backend: Backend) -> None:
        """A graph may outlive the bound launch, and its caller cannot hold the scratch."""
        from ..driver import graphs

        with backend.entered():
            stream = backend.stream_for(self._plan.operands)
            if backend.is_capturing(stream):
                for view in self._plan.scratch:
                    graphs.keep_alive(stream, view.owner, view.address)

    @property
    def __signature__(self) -> Any:
        from inspect import Signature

        return Signature(return_annotation=None if self._plan.result is None else Signature.empty)

    def __reduce__(self) -> Any:
        raise TypeError(
            "a bound launch holds this process's addresses, and so cannot be pickled. "
            "Pickle the kernel, and bind it in the other process"
        )

    def __repr__(self) -> str:
        return f"<bound launch of {self._plan.variant.name}>"
