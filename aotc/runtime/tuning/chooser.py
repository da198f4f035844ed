"""Which candidate a call of a tuned kernel gets."""

from __future__ import annotations

from ..config import SIZE_OPTIONS
from ..errors import ARGUMENT_ERRORS
from ..hooks import tuners
from .buckets import Timings, bucket_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ..backends import Backend
    from ..launch.launchable import Launchable
    from ..launch.plan import Plan
    from ..spec import KernelSpec
    from .buckets import Bucket

    # Returns the variants that a call could get, its default first. Passing None for the params
    # gives the variants of a call that names no tuned param.
    Candidates = Callable[[Launchable, "tuple[Any, ...] | None"], list[Launchable]]


class Choice:
    """The `variant` that a call gets, and its `source`: "given", "tuned", "nearest" or "default".

    `bucket` is the call's bucket, and `measured` is the bucket that the variant won. `varies` is
    true if a call in another bucket might get a different variant.
    """

    def __init__(
        self,
        variant: Any,
        source: str,
        bucket: dict[str, Any] | None = None,
        measured: dict[str, Any] | None = None,
    ) -> None:
        self.variant = variant
        self.source = source
        self.bucket = bucket
        self.measured = measured
        self.varies = False

    def __repr__(self) -> str:
        reason = {
            "given": "the call leaves nothing to tune",
            "tuned": f"it won the bucket {self.measured}",
            "nearest": f"it won {self.measured}, the nearest bucket to {self.bucket}",
            "default": "it is the default, and no result applies on this device",
        }
        return f"<{self.variant.name}: {reason[self.source]}>"


class Chooser:
    """Chooses a variant for one kernel's calls. Inside `autotune`, it tunes first."""

    def __init__(self, spec: KernelSpec, candidates: Candidates, *, is_linked: bool) -> None:
        self.timings = Timings(() if is_linked else spec.timings)
        self._spec = spec
        self._candidates = candidates
        self._is_linked = is_linked

    def choose(self, plan: Plan, backend: Backend | None, *, may_tune: bool) -> Choice:
        """Choose for a call. `plan` is that of the variant that it would get with no tuning."""
        default, device = plan.variant, backend.device if backend else None
        # A caller's grid assumes the default variant's block, and would be wrong for another.
        options = plan.options if default._contract.has_tuned_size else None
        if options and any(options.get(option) is not None for option in SIZE_OPTIONS):
            return Choice(default, "given")
        # The same goes for an argument or a map that would otherwise follow from a tuned param.
        if plan.gives_tuned_value():
            return Choice(default, "given")
        try:
            bucket: Bucket | None = bucket_of(default, plan.scope or plan.values)
        except (LookupError, AttributeError, ArithmeticError, *ARGUMENT_ERRORS):
            bucket = None
        token = next((settings["token"] for settings in tuners[::-1]), None) if tuners else None
        key = default, plan.given, device and device.model, bucket, token
        choice: Choice | None = self.timings.choices.get(key)
        if choice:
            return choice

        candidates = self._candidates(default, plan.given)
        is_settled = token is None or len(candidates) < 2
        if not is_settled and may_tune:
            is_settled = self._tune(plan, backend, candidates, bucket)
        if len(candidates) < 2:
            choice = Choice(default, "given")
        elif bucket is None:
            choice = Choice(default, "default")
        elif found := device and self.timings.winner(candidates, device, bucket):
            source = "tuned" if found[1] == bucket else "nearest"
            choice = Choice(found[0], source, self._named(bucket), self._named(found[1]))
        else:
            choice = Choice(default, "default", self._named(bucket))
        choice.varies = len(candidates) > 1 and bool(device and self.timings.buckets(device))
        if is_settled:
            self.timings.choices[key] = choice
        return choice

    def _tune(
        self,
        plan: Plan,
        backend: Backend | None,
        candidates: list[Launchable],
        bucket: Bucket | None,
    ) -> bool:
        """Tune the call's bucket. Returns False if a later call in it should try again."""
        from .autotune import tune, warn_untuned
        from .search import Problem

        if bucket is None:
            warn_untuned(plan, f"`tune_key` cannot be worked out: {self._spec.tune_key}")
            return False
        if backend is None or backend.device is None:
            return False
        if self._is_linked:
            warn_untuned(plan, "it was linked at run time, so no result could be kept for it")
            return True
        every = self._candidates(plan.variant, None)
        problem = Problem(self._spec.name, backend.device, self._named(bucket), candidates, every)
        return tune(problem, plan, backend, self.timings)

    def _named(self, bucket: Bucket) -> dict[str, Any]:
        return dict(zip(self._spec.tune_key, bucket, strict=True))
