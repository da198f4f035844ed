"""One bucket's candidates: which are right, and which of those is the fastest."""

from __future__ import annotations

import statistics
from typing import TYPE_CHECKING, Any

from . import driver, results
from .choices import WRONG
from .errors import ARGUMENT_ERRORS, DriverError, KernelError, NoImageError
from .regions import difference

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from .bench import Bench
    from .choices import Bucket, Chooser
    from .gpus import Device
    from .results import Result
    from .variant import Variant

_FEWEST_SAMPLES, _MOST_SAMPLES = 3, 21
_SECONDS_FOR_EACH = 0.25
# A candidate is a clear loser if its best sample is so many times the leader's median.
_CLEAR_LOSS = 1.3


class Contest:
    """`entrants` are those of the candidates that have no result."""

    def __init__(
        self,
        chooser: Chooser,
        candidates: list[Variant],
        device: Device,
        bucket: Bucket,
        open_tuners: Sequence[dict[str, Any]],
    ) -> None:
        self._chooser, self._device, self._bucket = chooser, device, bucket
        self._tuners = open_tuners
        self._rivals = [each for each in chooser.rivals(candidates[0]) if each._target_for(device)]
        self._reference: Variant | None = None
        self._samples: dict[Variant, list[float]] = {}
        self.faults: dict[Variant, str] = {}
        self._earlier = self._recall()
        self._bar = [
            t for v, t in self._earlier.items() if v in candidates and not isinstance(t, str)
        ]
        self.entrants = [v for v in self._rivals if v in candidates and v not in self._earlier]

    def hold(self, bench: Bench) -> None:
        # What a call computes with no tuning is held to be right, as is what has agreed with that.
        trusted = [each for each, outcome in self._earlier.items() if not isinstance(outcome, str)]
        untried = [each for each in self._rivals if each not in self._earlier]
        settings, expected = self._tuners[-1], None
        for variant in (*trusted, *untried):
            if expected is not None and variant not in self.entrants:
                continue
            found = self._attempt(variant, bench.outputs)
            if found is None:
                continue
            if expected is None:
                expected, self._reference = found, variant
            if fault := difference(expected, found, settings["rtol"], settings["atol"]):
                assert self._reference is not None
                self.faults[variant] = f"{WRONG}: {fault} from {self._reference.name}"
            elif variant in self.entrants:
                self._samples[variant] = []
        self._sample(bench)

    def publish(self) -> bool:
        """Not if nothing could run, which says more of the call than of the candidates."""
        if self._reference is None:
            return False
        measured = []
        for variant in self.entrants:
            result = self._subject(variant) | {"reference": self._subject(self._reference)["code"]}
            if variant in self.faults:
                result["fault"] = self.faults[variant]
            else:
                samples = self._samples[variant]
                time = float(f"{statistics.median(samples) * 1e6:.4g}")
                result |= {"microseconds": time, "samples": len(samples)}
            self._chooser.learn(variant, self._device, self._bucket, results.outcome(result))
            measured.append(result)
        for settings in self._tuners:
            settings["done"].update(map(self._key, self.entrants))
            settings["report"](self._chooser.kernel._package.name, measured)
        return True

    def _recall(self) -> dict[Variant, float | str]:
        """Results in the tuners' files count as if they had been built in."""
        chooser, device, bucket = self._chooser, self._device, self._bucket
        name, filed = chooser.kernel.name, set()
        known = [r for each in self._tuners for r in each["known"] if r["kernel"] == name]
        subjects = {variant: self._subject(variant) for variant in (self._rivals if known else ())}
        codes = {subject["code"] for subject in subjects.values()}
        have = chooser.measured(self._rivals, device, bucket)
        for variant, subject in subjects.items():
            for result in known:
                is_its = all(result[field] == value for field, value in subject.items())
                if is_its and (
                    variant in have or result.get("reference", subject["code"]) in codes
                ):
                    filed.add(variant)
                    if variant not in have:
                        chooser.learn(variant, device, bucket, results.outcome(result))
        earlier = chooser.measured(self._rivals, device, bucket)
        for settings in self._tuners:
            if settings["again"] or settings.get("only_filed"):
                kept = set() if settings["again"] else filed
                earlier = {
                    v: t
                    for v, t in earlier.items()
                    if v in kept or self._key(v) in settings["done"]
                }
        return earlier

    def _sample(self, bench: Bench) -> None:
        """In turns, so that a change of clock or of load falls on all alike."""
        bar = [time * 1e-6 for time in self._bar]
        left = list(self._samples)
        for turn in range(1, _MOST_SAMPLES + 1):
            for variant in left:
                if (seconds := self._attempt(variant, bench.seconds)) is not None:
                    self._samples[variant].append(seconds)
            samples = {v: self._samples[v] for v in left if v not in self.faults}
            left = list(samples)
            if left and turn >= _FEWEST_SAMPLES:
                leader = min([*bar, *map(statistics.median, samples.values())])
                left = [v for v in left if min(samples[v]) <= _CLEAR_LOSS * leader]
                if turn * leader > _SECONDS_FOR_EACH:
                    break

    def _attempt(self, variant: Variant, step: Callable[[Variant], Any]) -> Any:
        try:
            return step(variant)
        except (*ARGUMENT_ERRORS, NoImageError, KernelError, DriverError) as error:
            if isinstance(error, DriverError) and error.code not in driver.REFUSED_LAUNCH:
                raise
            self.faults[variant] = f"cannot run: {error}"
            return None

    def _subject(self, variant: Variant) -> Result:
        target = variant._target_for(self._device)
        return {
            "kernel": variant.kernel.name,
            "device": self._device.model,
            "bucket": self._chooser.named(self._bucket),
            "variant": dict(variant._params),
            "target": target,
            "code": variant.metadata["code"][target],
        }

    def _key(self, variant: Variant) -> object:
        return variant, self._device.model, self._bucket
