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

    # The tuner's hook, called just before the fills and the launch. It returns callbacks to run
    # just after, even if the launch fails.
    Trial = Callable[[], list[Callable[[], None]]]
else:

    def __getattr__(name: str) -> object:
        """Import `Plan` lazily: it imports the backends, which only a launch needs."""
        if name != "Plan":
            raise AttributeError(name)
        try:
            from .plan import Plan
        except ModuleNotFoundError as error:
            raise missing_module_error(error) from None
        return globals().setdefault(name, Plan)


class Launched:
    """A submitted call: the plan that was finally used, and its backend.

    `untuned` is the call's default variant, set only if the call's bucket decided the variant.
    `is_fallback` means that the bucket's winner could not launch the call, so the default did.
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

    `backend` is the result of `plan.backend()`. This is the only place that reports a kernel's
    launch to the hooks. With `trial`, the launch is the tuner's: no hook sees it, and the tuner
    undoes its writes.
    """
    operands = plan.operands
    if operands.placeholder and not hooks.launches_are_skipped():
        raise TypeError(f"{operands.placeholder}: it stood in for a device array in a dry run")
    if not trial:
        for watcher in watchers:
            watcher(plan.variant)
    if backend is None:
        return
    with backend.entered():
        function = plan.variant._function(backend)
        plan.complete(backend)
        if plan.is_empty:  # as a setup, or a tuned variant, may find after the outputs are made
            if not check_only:
                plan.fill_if_empty(backend)
            return
        config = plan.config
        function.check_launch(config)
        stream = backend.stream_for(operands)
        if check_only:
            return
        if dry_runs and not trial and hooks.launches_are_skipped():
            _announce(plan, backend, stream, skipped=True)
            return
        image = plan.variant._image
        finish = backend.order_launch(operands, stream, image.buffers.get(backend.ordinal, ()))
        on_failure: list[Callable[[], None]] = []
        afterwards: Sequence[Callable[[], None]] = ()
        if trial:
            afterwards = on_failure = trial()
        else:
            plan.fill(backend, stream)  # each time, so that bound launches and replays do it too
            if operands.may_lose_gradient():
                from ..arrays.autograd import guard_launch

                written, tensors = ([view.owner for view in some] for some in operands.tensors())
                guard_launch(plan.variant.name, written, tensors)
            for view in operands.written:
                view.mark_written()
            if image.versioned:
                image.mark_written(backend.ordinal)
            if recorders:
                afterwards = _announce(plan, backend, stream, skipped=False, on_failure=on_failure)
        try:
            if trial:  # it is timed with its fills, since candidates differ in their scratch
                plan.fill(backend, stream)
            if not function.is_ready:  # a finaliser has closed the kernel meanwhile
                function = plan.variant._function(backend)
                function.check_launch(config)
            operands.suppress = plan.variant._contract.suppress
            function.launch(config, plan.parameters, stream, operands)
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
