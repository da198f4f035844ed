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
    # By the device's model, the bucket and the candidate's params: the target that was measured,
    # and its microseconds, or None if it was disqualified.
    Timings = dict[str, dict[Bucket, dict[tuple[Any, ...], tuple[str, "float | None"]]]]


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
            "default": "it is the default, and nothing was measured on this device",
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
        self._gpu_model: str | None = None  # if all the GPUs are of one
        self._pointers = tuple(kernel._table.signatures[0].pointers)

    def quickly(
        self,
        default: Variant,
        given: tuple[Any, ...],
        resolved: Sequence[Any],
    ) -> Variant | None:
        """The choice that was made before for such a call, if that is plain without checking it."""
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
        if len(candidates) < 2:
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

    def measured(
        self, candidates: Sequence[Variant], device: Device, bucket: Bucket
    ) -> dict[Variant, float | None]:
        timings, found = self.timings.get(device.model, {}).get(bucket, {}), {}
        for variant in candidates:
            target, time = timings.get(tuple(variant._params.values()), ("", None))
            if target and target == variant._target_for(device):
                found[variant] = time
        return found

    def learn(self, variant: Variant, bucket: Bucket, result: Mapping[str, Any]) -> None:
        timings = self.timings.setdefault(result["device"], {}).setdefault(bucket, {})
        timings[tuple(variant._params.values())] = result["target"], result.get("microseconds")
        self._known.clear()

    def _best(
        self, default: Variant, candidates: Sequence[Variant], device: Device, bucket: Bucket
    ) -> Choice:
        buckets = self.timings.get(device.model, {})
        distances = {other: _distance(bucket, other) for other in list(buckets)}
        for other in sorted(distances, key=distances.__getitem__):
            times, distance = self.measured(candidates, device, other), distances[other]
            sound = {variant: time for variant, time in times.items() if time is not None}
            if sound and distance < math.inf:
                source = "nearest" if distance else "tuned"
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
