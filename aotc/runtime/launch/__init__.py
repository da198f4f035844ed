"""The one way to launch: make a `Plan`, find its backend, and `submit` it.

Calls, `bind`, `execute`, `execute_async` and the tuner all go this way, and the fast path learns
from the same plan.
"""

from __future__ import annotations

from .. import hooks
from ..config import LaunchConfig
from ..files import missing_module_error
from ..hooks import dry_runs, recorders, watchers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from ..backends import Backend
    from .launchable import Launchable
    from .plan import Plan as Plan

    # Called just before the launch. It returns what to call just after, even if it fails.
    Trial = Callable[[], list[Callable[[], None]]]
else:

    def __getattr__(name: str) -> object:
        """Planning needs the backends, which a program need not import before its first launch."""
        if name != "Plan":
            raise AttributeError(name)
        try:
            from .plan import Plan
        except ModuleNotFoundError as error:
            raise missing_module_error(error) from None
        return globals().setdefault(name, Plan)


class Launched:
    """A call that was submitted: the plan that it ended up with, and that plan's backend.

    `untuned` is the call's default variant, if its bucket decided which one it got. It is a
    fallback if the bucket's winner could not launch it.
    """

    __slots__ = ("backend", "is_bound", "is_fallback", "plan", "untuned")

    def __init__(
        self,
        plan: Plan,
        backend: Backend | None,
        *,
        untuned: Launchable | None = None,
        is_fallback: bool = False,
        is_bound: bool = False,
    ) -> None:
        self.plan = plan
        self.backend = backend
        self.untuned = untuned
        self.is_fallback = is_fallback
        self.is_bound = is_bound


def submit(
    plan: Plan, backend: Backend | None, *, check_only: bool = False, trial: Trial | None = None
) -> None:
    """Check a plan against its backend and launch it, unless a dry run skips it.

    `backend` is what `plan.backend()` gave. Nothing else tells the hooks of a kernel's launch. A
    `trial` is the tuner's: no hook sees it, and its writes will be undone.
    """
    operands, config = plan.operands, plan.config
    if operands.placeholder and not hooks.launches_are_skipped():
        raise TypeError(f"{operands.placeholder}: it stood in for a device array in a dry run")
    for watcher in () if trial else watchers:
        watcher(plan.variant)
    if backend is None:
        return
    with backend.entered():
        function = plan.variant._function(backend)
        function.check_launch(config)
        stream = backend.stream_for(operands)
        if check_only or plan.is_empty:
            return
        if dry_runs and not trial and hooks.launches_are_skipped():
            _announce(plan, backend, stream, skipped=True)
            return
        image = plan.variant._image
        finish = backend.order_launch(operands, stream, image.buffers.get(backend.ordinal, ()))
        if operands.zeroed:  # at each launch, so that a bound one and a graph start from zero too
            backend.zero(operands.zeroed, stream)
        on_failure: list[Callable[[], None]] = []
        afterwards: Sequence[Callable[[], None]] = ()
        if trial:
            afterwards = on_failure = trial()
        else:
            for view in operands.written:
                view.mark_written()
            if image.versioned:
                image.mark_written(backend.ordinal)
            if recorders:
                afterwards = _announce(plan, backend, stream, skipped=False, on_failure=on_failure)
        try:
            function.launch(config, plan.packed, stream, operands)
        except BaseException:
            for callback in on_failure:
                callback()
            raise
        for callback in afterwards:
            callback()
        if finish:
            finish()


def _announce(
    plan: Plan, backend: Backend, stream: int, **more: object
) -> list[Callable[[], None]]:
    return hooks.announce(
        **{name: getattr(plan.config, name) for name in LaunchConfig.__slots__},
        variant=plan.variant,
        backend=backend.name,
        device=backend.ordinal,
        stream=stream,
        **more,
    )
