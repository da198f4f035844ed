"""What can watch, skip or tune a launch, shared by every copy of the runtime in a process.

Each generated package carries its own copy, and a shipped copy never changes. So the shared
module is append-only: a release may add a slot, but never drops one or changes its meaning.
docs/architecture.md lists the attributes that copies read of one another's kernels and buffers.
"""

from __future__ import annotations

import _thread
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    T = TypeVar("T")

MODULE_NAME = "_aotc_runtime"
VERSION = 1

shared: Any = sys.modules.setdefault(MODULE_NAME, type(sys)(MODULE_NAME))


def slot(name: str, initial: T) -> T:
    """The shared value of that name. The first copy to ask for it supplies it."""
    value: T = vars(shared).setdefault(name, initial)
    return value


shared.version = max(slot("version", VERSION), VERSION)

# The process that called cuInit, whatever came of it. It changes, so read it from `shared`.
slot("cuda_pid", None)

# One item for each open dry run. While there is one, launches are checked and then skipped...
dry_runs: list[object] = slot("dry_runs", [])

# ...except on a thread whose `depth` here is above zero.
real_runs: _thread._local = slot("real_runs", _thread._local())

# Each is called with a description of every launch, to which later releases may add keys.
recorders: list[Callable[[dict[str, object]], None]] = slot("recorders", [])

# One dict of settings for each open `autotune`. The last holds, for every thread.
tuners: list[dict[str, Any]] = slot("tuners", [])

# Each is called with every variant that a program needs, whether or not it is then launched.
watchers: list[Callable[[Any], None]] = slot("watchers", [])

# One for each open `sanitize`. A launch on the CPU is then checked, and adds to their `launches`.
sanitizers: list[Any] = slot("sanitizers", [])

# The rest belongs to this copy alone.

# `execute`, once an operation is registered. It serves a call whose `backend=` is not built in.
execute_by_name: Callable[..., Any] | None = None

# The last item is the current epoch: a list that stays empty until the epoch ends. Whatever the
# fast path has cached holds only while the epoch in which it was planned is empty.
epochs: list[list[None]] = [[]]


def end_epoch() -> None:
    """Invalidate every cached launch. Call it after the change that outdates them."""
    epochs.append([])  # each step is atomic, so threads need no lock
    epochs.pop(0).append(None)


def public(name: str) -> Any:
    """A class of `runtime` itself, such as `Buffer`, for the layers below it to return."""
    return getattr(sys.modules[__name__.rpartition(".")[0]], name)


class RealRun:
    """Inside `with`, this thread's launches are made, even in a dry run."""

    def __enter__(self) -> None:
        real_runs.depth = getattr(real_runs, "depth", 0) + 1

    def __exit__(self, *exception: object) -> None:
        real_runs.depth -= 1


def launches_are_skipped() -> bool:
    return bool(dry_runs) and not getattr(real_runs, "depth", 0)


def announce(**launch: object) -> list[Callable[[], None]]:
    """Tell the recorders of a launch. Returns what they want called once it has been made."""
    afterwards: list[Callable[[], None]] = []
    for recorder in tuple(recorders):
        recorder({**launch, "afterwards": afterwards})
    return afterwards
