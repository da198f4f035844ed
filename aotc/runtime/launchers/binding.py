"""What `bind` returns: a plan that is made once and submitted many times."""

from __future__ import annotations

from ..errors import ARGUMENT_ERRORS, with_context
from ..fast_path import CallSite
from ..launch import Launched, submit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..backends import Backend
    from ..launch.plan import Plan


class BoundLaunch(CallSite):
    """Call it to launch the kernel with the bound arguments.

    Unless `stream=` was bound, each launch uses the arrays' current stream. It returns the kernel's
    outputs, which are the same arrays each time.
    """

    __name__ = "bound_launch"
    # Many bound launches are called only once, so do not trace the first call.
    _first_traced_miss = 2

    def __init__(self, plan: Plan, backend: Backend | None) -> None:
        self._plan = plan
        self._result = plan.result
        # The addresses are on the GPU chosen at bind time, whichever GPU is current later.
        if backend is not None and backend.ordinal is not None:
            plan.place = backend.ordinal

    def _run(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> Launched:
        plan = self._plan
        try:
            if arguments or named:
                raise TypeError("a bound launch takes no arguments")
            plan.operands.refresh()
            backend = plan.backend()
            submit(plan, backend)
            plan.zero_if_empty(backend)
        except ARGUMENT_ERRORS as error:
            raise with_context(error, plan.variant.name) from None
        return Launched(plan, backend, is_bound=True)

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
