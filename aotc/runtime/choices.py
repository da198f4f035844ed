"""Which candidate a call of a tuned kernel gets."""

from __future__ import annotations

import math

from . import gpus
from .arrays import ArrayView
from .errors import ARGUMENT_ERRORS
from .gpus import CPU, HOST
from .state import tuners

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

    from .gpus import Device
    from .kernel import Kernel
    from .launch import Launch
    from .variant import Variant

    Bucket = tuple[Any, ...]
    # By the device's model, the bucket, and the candidate's params and target: its microseconds, or
    # why it was disqualified.
    Timings = dict[str, dict[Bucket, dict[tuple[Any, ...], "float | str"]]]

WRONG = "wrong result"
_SHAPE_OPTIONS = ("grid", "block", "shared", "cluster")


class Choice:
    """A variant, and its `source`: "given", "tuned", "nearest" or "default".

    `bucket` is the call's, and `measured` the one whose winner this is.
    """

    def __init__(
        self,
        variant: Variant,
        source: str,
        bucket: dict[str, Any] | None = None,
        measured: dict[str, Any] | None = None,
    ) -> None:
        self.variant = variant
        self.source = source
        self.bucket = bucket
        self.measured = measured

    def __repr__(self) -> str:
        reason = {
            "given": "the call leaves nothing to tune",
            "tuned": f"it won the bucket {self.measured}",
            "nearest": f"it won {self.measured}, the nearest bucket to {self.bucket}",
            "default": "it is the default, and no result applies on this device",
        }
        return f"<{self.variant.name}: {reason[self.source]}>"


def rounded_up(value: Any) -> Any:
    """A number's bucket is the next power of two. Anything else is a bucket of its own."""
    if type(value) is int:
        return 1 << (value - 1).bit_length() if value > 0 else value and -rounded_up(-value)
    if isinstance(value, (bool, str)):
        return value
    if hasattr(value, "__index__"):
        return rounded_up(int(value))
    fraction, exponent = math.frexp(value)
    if not math.isfinite(fraction):
        return str(fraction)
    return math.copysign(2.0 ** (exponent - (abs(fraction) == 0.5)), fraction) if fraction else 0


class Chooser:
    """For one kernel. `default` is always the variant that the call would get with no tuning."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.timings = kernel._timings
        self._known: dict[tuple[object, ...], Variant] = {}
        self._has_tuned_shape: dict[type, bool] = {}
        self._gpu_model: str | None = None  # if all the GPUs are of one
        self._pointers = tuple(kernel._table.signatures[0].pointers)

    def quickly(
        self,
        default: Variant,
        given: tuple[Any, ...],
        resolved: Sequence[Any],
        options: Mapping[str, Any],
    ) -> Variant | None:
        """The choice that was made before for such a call, if that is plain without checking it."""
        if options and self._is_shaped_by_hand(default, options):
            return default
        model = self._gpu_model
        try:
            if self.kernel._takes_host:
                for at in self._pointers:
                    value = resolved[at]
                    if isinstance(value, ArrayView) and value.is_hosted():
                        model = CPU.model if value.place() == HOST else None
                    if value:
                        break
                else:
                    return None
            tuner = tuners[-1]["token"] if tuners else None
            return self._known[default, given, model, self.bucket(default, resolved), tuner]
        except (LookupError, AttributeError, ArithmeticError, *ARGUMENT_ERRORS):
            return None

    def choose(self, launch: Launch, given: tuple[Any, ...], *, may_tune: bool) -> Choice:
        default = launch.variant
        candidates = self.candidates(default, given)
        if len(candidates) < 2 or self._is_shaped_by_hand(default, launch.options):
            return Choice(default, "given")
        try:
            bucket = self.bucket(default, launch.values)
        except (LookupError, AttributeError, ArithmeticError, *ARGUMENT_ERRORS):
            if tuners and may_tune:
                from .tuner import refuse

                refuse(default, f"`tune_key` cannot be worked out: {self.kernel._tune_key}")
            return Choice(default, "default")
        device = launch.device()
        if device is None:
            return Choice(default, "default", self.named(bucket))
        tuner = next((settings["token"] for settings in tuners[::-1]), None)
        is_settled = tuner is None
        if tuner and may_tune:
            from .tuner import tune

            is_settled = tune(self, launch, candidates, device, bucket)
        choice = self._best(default, candidates, device, bucket)
        if is_settled:
            self._known[default, given, device.model, bucket, tuner] = choice.variant
            models = {gpu.model for gpu in gpus.devices()} if device is not CPU else ()
            self._gpu_model = device.model if len(models) == 1 else self._gpu_model
        return choice

    def _is_shaped_by_hand(self, default: Variant, options: Mapping[str, Any]) -> bool:
        """A caller's grid is for the default's block, and would be wrong beside another's."""
        if all(options.get(name) is None for name in _SHAPE_OPTIONS):
            return False
        if type(default) not in self._has_tuned_shape:
            text = " ".join(formula.text for formula in default._formulas)
            words = "".join(c if c.isalnum() or c == "_" else " " for c in text).split()
            self._has_tuned_shape[type(default)] = any(n in words for n in self.kernel._table.tune)
        return self._has_tuned_shape[type(default)]

    def bucket(self, default: Variant, arguments: Sequence[Any]) -> Bucket:
        key = default._tune_key
        return tuple(map(rounded_up, key.evaluate(default._params, arguments))) if key else ()

    def named(self, bucket: Bucket) -> dict[str, Any]:
        return dict(zip(self.kernel._tune_key, bucket, strict=True))

    def candidates(self, default: Variant, given: tuple[Any, ...]) -> list[Variant]:
        """The default comes first."""
        table = self.kernel._table
        fixed = [
            None if name in table.tune and value is None else default._params[name]
            for name, value in zip(table.params, given, strict=True)
        ]
        built = (self.kernel._variant_of(row) for row in table.matching(fixed) if row[1])
        return [default, *(variant for variant in built if variant is not default)]

    def rivals(self, variant: Variant) -> list[Variant]:
        """The candidates of a call that names no tuned param. Its default comes first."""
        table = self.kernel._table
        given = tuple(None if n in table.tune else v for n, v in variant._params.items())
        default = self.kernel._variant_of(table.choose(table.matching(given), given))
        return self.candidates(default, given)

    def measured(
        self, candidates: Sequence[Variant], device: Device, bucket: Bucket
    ) -> dict[Variant, float | str]:
        timings = self.timings.get(device.model, {}).get(bucket, {})
        keys = {each: (*each._params.values(), each._target_for(device)) for each in candidates}
        return {variant: timings[key] for variant, key in keys.items() if key in timings}

    def learn(self, variant: Variant, device: Device, bucket: Bucket, outcome: float | str) -> None:
        timings = self.timings.setdefault(device.model, {}).setdefault(bucket, {})
        key = *variant._params.values(), variant._target_for(device)
        timings[key] = outcome
        self._known.clear()

    def _best(
        self, default: Variant, candidates: Sequence[Variant], device: Device, bucket: Bucket
    ) -> Choice:
        buckets = self.timings.get(device.model, {})
        distances = {other: _distance(bucket, other) for other in list(buckets)}
        near = [
            other
            for other in sorted(distances, key=distances.__getitem__)
            if distances[other] < math.inf
        ]
        outcomes = {other: self.measured(candidates, device, other) for other in near}
        # One that was wrong for any such problem may be wrong for this.
        wrong = {v for own in outcomes.values() for v, outcome in own.items() if outcome == WRONG}
        for other, own in outcomes.items():
            sound = {v: t for v, t in own.items() if not isinstance(t, str) and v not in wrong}
            if sound:
                source = "nearest" if distances[other] else "tuned"
                winner = min(sound, key=sound.__getitem__)
                return Choice(winner, source, self.named(bucket), self.named(other))
        return Choice(default, "default", self.named(bucket))


def _distance(first: Bucket, second: Bucket) -> float:
    """In doublings. Buckets that differ in a boolean or a string are not comparable."""
    total = 0.0
    for a, b in zip(first, second, strict=True):
        if a != b:
            if isinstance(a, (bool, str)) or isinstance(b, (bool, str)) or a * b < 0:
                return math.inf
            total += abs(math.log2(abs(a) or 0.5) - math.log2(abs(b) or 0.5)) or 1
    return total
