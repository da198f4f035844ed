"""`autotune`: measuring a bucket's candidates, the first time that a call falls in it."""

from __future__ import annotations

import os
import threading
import warnings
from typing import TYPE_CHECKING, Any

from . import errors, regions, results, state, streams
from .bench import Bench
from .choices import WRONG
from .contest import Contest
from .gpus import HOST
from .state import tuners

if TYPE_CHECKING:
    from . import hints
    from .choices import Bucket, Chooser
    from .contexts import Context
    from .gpus import Device
    from .launch import Launch
    from .results import Result
    from .variant import Variant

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
        if self._file and not os.access(os.path.dirname(self._file), os.W_OK):
            raise ValueError(f"{self._file}: its folder is missing, or cannot be written")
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
            with results.locked(self._file):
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
        contest = Contest(chooser, candidates, device, bucket, open_tuners)
        if not contest.entrants:
            return True
        if launch.stand_in or 0 in launch.shape.grid:
            return False
        if chooser.kernel._linked:
            refuse(launch.variant, "it was linked at run time, so no result could be kept for it")
            return True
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
        is_settled = contest.publish()
        for variant, fault in contest.faults.items():
            if fault.startswith(WRONG):
                _warn(f"{variant.name} is disqualified for a {fault}")
        return is_settled
