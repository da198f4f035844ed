"""`autotune`: measuring a bucket's candidates, the first time that a call falls in it."""

from __future__ import annotations

import os
import statistics
import threading
import warnings
from typing import TYPE_CHECKING, Any

from . import driver, errors, regions, results, state, streams
from .bench import Bench
from .errors import ARGUMENT_ERRORS, DriverError, KernelError, NoImageError
from .gpus import HOST
from .state import tuners

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from . import hints
    from .choices import Bucket, Chooser
    from .contexts import Context
    from .gpus import Device
    from .launch import Launch
    from .results import Result
    from .variant import Variant

_FEWEST_SAMPLES, _MOST_SAMPLES = 3, 21
_SECONDS_FOR_EACH = 0.25
# A candidate is a clear loser if its best sample is so many times the leader's median.
_CLEAR_LOSS = 1.3

# One tuning at a time in the process, or each would disturb the other's clock.
_lock = state.slot("tuning_lock", threading.RLock())


class Autotune:
    """Inside `with`, every thread's calls are tuned. `results` gains each measurement."""

    def __init__(self, file: str | os.PathLike[str] | None, settings: dict[str, Any]) -> None:
        self.results: list[Result] = []
        self._file = file and os.path.abspath(file)
        # Other copies of the runtime read these, so a release may only add keys.
        self._settings = settings | {"token": object(), "done": set(), "report": self._report}

    def __enter__(self) -> hints.Self:
        self._settings["known"] = self._read()
        tuners.append(self._settings)
        return self

    def __exit__(self, *exception: object) -> None:
        tuners[:] = [settings for settings in tuners if settings is not self._settings]

    def _read(self) -> list[Result]:
        try:
            return results.read(self._file) if self._file else []
        except ValueError as error:
            raise ValueError(f"{self._file}: {error}") from None

    def _report(self, package: str, measured: list[Result]) -> None:
        self.results += measured
        if self._file:
            results.write(self._file, results.updated(self._read(), measured))


def autotune(
    file: str | os.PathLike[str] | None = None,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    again: bool = False,
) -> Autotune:
    """Measure the candidates at the first call in each bucket, and use the winners from then on.

    `file` is read first, and gains the new results. With `again`, old results are measured anew.
    """
    for name, value in {"rtol": rtol, "atol": atol}.items():
        if value is not None and not (isinstance(value, (int, float)) and value >= 0):
            raise ValueError(f"{name}: expected a number from 0, not {value!r}")
    return Autotune(file, {"rtol": rtol, "atol": atol, "again": again})


def refuse(variant: Variant, reason: str) -> None:
    _warn(f"{variant.name} is not tuned: {reason}")


def _warn(message: str) -> None:
    warnings.warn(message, errors.TuningWarning, stacklevel=2)


def tune(
    chooser: Chooser, launch: Launch, candidates: list[Variant], device: Device, bucket: Bucket
) -> bool:
    """Measures those that have no result. False if a later call in the bucket should try again."""
    with _lock:
        open_tuners = list(tuners)
        if not open_tuners:
            return False
        contest = _Contest(chooser, candidates, device, bucket, open_tuners)
        if not contest.entrants:
            return True
        if launch.stand_in or 0 in launch.shape.grid or chooser.kernel._linked:
            return False
        try:
            written = regions.written_by(launch)
        except regions.Unknowable as error:
            refuse(launch.variant, str(error))
            return False

        def hold(context: Context | None) -> None:
            stream = launch.operands.stream(device.ordinal) if context else 0
            if stream > streams.LEGACY and streams.is_capturing(stream):
                return
            bench = Bench(launch, context, stream)
            try:
                bench.save(written)
                contest.hold(bench)
            finally:
                bench.close()

        with state.RealRun():
            if launch.ordinal == HOST:
                hold(None)
            else:
                launch.in_context(hold)
        return contest.publish()


class _Contest:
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
        self._candidates = [each for each in candidates if each._target_for(device)]
        self._samples: dict[Variant, list[float]] = {}
        self._faults: dict[Variant, str] = {}
        self._earlier = self._recall()
        self.entrants = [each for each in self._candidates if each not in self._earlier]

    def hold(self, bench: Bench) -> None:
        # The first that can run is what an untuned call computes, so it is held to be right.
        sound = [each for each in self._candidates if self._earlier.get(each, 0) is not None]
        expected, reference = None, ""
        for variant in sound:
            if expected is not None and variant not in self.entrants:
                continue
            found = self._attempt(variant, bench.outputs)
            if found is None:
                continue
            if expected is None:
                expected, reference = found, variant.name
            settings = self._tuners[-1]
            if fault := bench.difference(expected, found, settings["rtol"], settings["atol"]):
                self._faults[variant] = f"{results.WRONG}: {fault} from {reference}"
            elif variant in self.entrants:
                self._samples[variant] = []
        self._sample(bench)

    def publish(self) -> bool:
        measured = []
        for variant in self.entrants:
            result = self._subject(variant)
            if variant in self._faults:
                result["fault"] = self._faults[variant]
            elif samples := self._samples.get(variant):
                time = float(f"{statistics.median(samples) * 1e6:.4g}")
                result |= {"microseconds": time, "samples": len(samples)}
            else:
                return False
            measured.append(result)
        for variant, result in zip(self.entrants, measured, strict=True):
            self._chooser.learn(variant, self._bucket, result)
        for settings in self._tuners:
            settings["done"].update(map(self._key, self.entrants))
            settings["report"](self._chooser.kernel._package.name, measured)
        for variant, fault in self._faults.items():
            if fault.startswith(results.WRONG):
                _warn(f"{variant.name} is disqualified for a {fault}")
        return True

    def _recall(self) -> dict[Variant, float | None]:
        """Results in the tuners' files count as if they had been built in."""
        name, model = self._chooser.kernel.name, self._device.model
        known = [r for each in self._tuners for r in each["known"] if r["kernel"] == name]
        known = [result for result in known if result["device"] == model]
        have = self._chooser.measured(self._candidates, self._device, self._bucket)
        for variant in self._candidates if known else ():
            subject = self._subject(variant).items()
            for result in known if variant not in have else ():
                if all(result[field] == value for field, value in subject):
                    self._chooser.learn(variant, self._bucket, result)
        earlier = self._chooser.measured(self._candidates, self._device, self._bucket)
        for settings in self._tuners:
            if settings["again"]:
                earlier = {
                    v: time for v, time in earlier.items() if self._key(v) in settings["done"]
                }
        return earlier

    def _sample(self, bench: Bench) -> None:
        """In turns, so that a change of clock or of load falls on all alike."""
        bar = [time * 1e-6 for time in self._earlier.values() if time is not None]
        left = list(self._samples)
        for turn in range(1, _MOST_SAMPLES + 1):
            for variant in left:
                if (seconds := self._attempt(variant, bench.seconds)) is not None:
                    self._samples[variant].append(seconds)
            samples = {v: self._samples[v] for v in left if v not in self._faults}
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
            self._faults[variant] = f"cannot run: {error}"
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
