"""The fast path: a compiled inline cache in front of the Python path.

A call that misses runs in Python. `tracer` then repeats that call's checks on symbolic values, to
record a trace: a list of guards, followed by the launch. The C extension only runs traces. It has
no rules of its own, and any call that fails the guards falls back to Python.
"""

from __future__ import annotations

import _thread
import os
import sys

from ..hooks import dry_runs, epochs, recorders, tuners
from ..platforms import host_platform
from ..symbolic import Uncacheable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeGuard

    from ..launch import Launched
    from .program import Program

    Epoch = list[None]  # see `hooks.epochs`

# Tracing costs as much as dozens of launches, so after 64 misses only one in 251 is traced. The
# period is prime so that a loop does not always skip the same call.
_ALWAYS_TRACED, _THEN_ONE_IN = 64, 251


def _load_extension() -> tuple[Any, str]:
    """The C extension, or else the reason why there is none."""
    if os.environ.get("AOTC_NO_FAST_PATH", "0") not in ("", "0"):
        return None, "AOTC_NO_FAST_PATH is set"
    # The stable ABI's objects have a header of two words. A free-threaded Python's is longer.
    if sys.implementation.name != "cpython" or object.__basicsize__ != 16:
        return None, "this Python is free-threaded, or lacks CPython's stable ABI"
    try:
        return __import__(f"_cache_{host_platform()}", globals(), None, ["InlineCache"], 1), ""
    except ImportError as error:
        return None, f"its extension cannot be loaded here: {error}"


extension, _why_off = _load_extension()


class _NoCache:
    """Stands in for the extension's `InlineCache`."""

    _hits = 0

    def __call__(self: Any, /, *arguments: Any, **named: Any) -> Any:
        return self._miss(arguments, named)

    def _install(self, program: tuple[bytes, object]) -> None:
        raise NotImplementedError


if TYPE_CHECKING:
    InlineCache = _NoCache
else:
    InlineCache = extension.InlineCache if extension else _NoCache

_tracing = _thread.allocate_lock()


class CallSite(InlineCache):
    """Something that launches when it is called: a kernel, a variant or a bound launch."""

    _first_traced_miss = 1
    _misses = 0
    _why_uncached = ""  # why the last call that was traced could not be cached, or is slower
    _program: Program | None = None
    _epoch: Epoch | None = None
    _recent_misses = _earlier_hits = 0

    def _run(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> Launched:
        """Plan and launch a call in Python."""
        raise NotImplementedError

    def _miss(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
        epoch, is_hooked = epochs[-1], bool(dry_runs or recorders or tuners)
        self._misses += 1
        launched = self._run(arguments, named)
        has_epoch_ended = len(epoch) > 0  # during the call
        if extension is None or is_hooked or has_epoch_ended:
            return launched.plan.result
        if launched.plan.is_empty or not (launched.backend and launched.backend.has_fast_path):
            self._why_uncached = "it launched nothing on a GPU"
        elif self._is_due(epoch) and _tracing.acquire(blocking=False):
            try:
                # Inside torch.compile, Dynamo would spend seconds on compiling the tracer.
                disable = getattr(sys.modules.get("torch._dynamo"), "disable", lambda same: same)
                disable(self._learn)(launched, arguments, named, epoch)
            except ImportError:  # the launch succeeded, and later ones can still run in Python
                self._why_uncached = "the package's files have been removed"
            finally:
                _tracing.release()
        return launched.plan.result

    def _is_due(self, epoch: Epoch) -> bool:
        """Count a miss, and return whether to trace it."""
        # A new epoch restarts eager tracing only if there were hits since the last restart.
        if epoch is not self._epoch and self._hits > self._earlier_hits:
            self._recent_misses, self._earlier_hits = 0, self._hits
        self._epoch = epoch
        self._recent_misses += 1
        is_due = self._recent_misses <= _ALWAYS_TRACED or not self._recent_misses % _THEN_ONE_IN
        return is_due and self._misses >= self._first_traced_miss

    def _learn(
        self, launched: Launched, arguments: tuple[Any, ...], named: dict[str, Any], epoch: Epoch
    ) -> None:
        from .program import Program
        from .tracer import trace_call

        program = self._program
        if program is None or program.is_full or program.epoch is not epoch:
            program = Program(extension, epoch)
        try:
            trace = trace_call(launched, arguments, named, epoch)
            is_new = program.add(trace)
        except Uncacheable as error:
            self._why_uncached = str(error)
            return
        self._program, self._why_uncached = program, trace.why_slower
        if is_new:
            self._install(program.finished())

    # Like a function, a call site is shared rather than copied.
    def __copy__(self) -> Any:
        return self

    def __deepcopy__(self, memo: object) -> Any:
        return self


def import_all() -> None:
    """Import now what the first launch would: the backends, the array readers and the tracer."""
    from ..arrays import overlap  # noqa: F401
    from ..launch import outputs, plan  # noqa: F401
    from . import program, tracer  # noqa: F401


def fast_path_info(launcher: object) -> dict[str, Any]:
    """Return the fast path's statistics for a kernel, a variant or a bound launch.

    In the dict, `hits` counts the calls that the fast path launched, and `misses` those planned in
    Python. `reason` says why the fast path is off, why it could not cache the last call that it
    traced, or why it reads that call's tensors the slower way; otherwise it is empty. Raises
    TypeError for any other object.
    """
    if not _is_call_site(launcher):
        raise TypeError(f"expected a kernel, a variant or a bound launch, not {launcher!r}")
    reason = _why_off or launcher._why_uncached
    return {"hits": launcher._hits, "misses": launcher._misses, "reason": reason}


def _is_call_site(value: object) -> TypeGuard[CallSite]:
    return hasattr(value, "_why_uncached")  # not by its class, which may be another package's
