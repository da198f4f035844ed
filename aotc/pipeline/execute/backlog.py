"""The work that waits, and which of it a free worker should take.

Work is taken in the order that it came, with two exceptions. A job that the free memory cannot hold
is passed over. And a worker that has precompiled an opening stays with the jobs that share it.
"""

from __future__ import annotations

import math
import posixpath
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from aotc.cache.store import key_of
from aotc.pipeline.execute.costs import Cost
from aotc.toolchain.job import Job, Work
from aotc.toolchain.opening import opening_of

# Precompiling costs about 1.4 plain compiles' parsing, and each use saves 0.65.
_MIN_USES = 3


class Vacancy(NamedTuple):
    """A free worker. By default it takes anything, and precompiles nothing."""

    memory: float = math.inf  # the bytes that its job may take
    opening: str = ""  # what it has precompiled
    other_openings: Sequence[str] = ()  # what the busy workers have
    workers: int = 0  # how many there are in all


NextWork = Callable[[Vacancy], Work | None]


class _Item(NamedTuple):
    work: Work
    cost: Cost
    opening: str


@dataclass
class _Queue:
    items: OrderedDict[int, _Item] = field(default_factory=OrderedDict)  # by id(work)
    seconds: float = 0.0

    def add(self, item: _Item) -> None:
        self.items[id(item.work)] = item
        self.seconds += item.cost.seconds

    def remove(self, item: _Item) -> None:
        del self.items[id(item.work)]
        self.seconds -= item.cost.seconds


class Backlog:
    def __init__(self) -> None:
        self._all = _Queue()
        self._by_opening: dict[str, _Queue] = {}
        self._urgent: set[int] = set()
        self._peaks: dict[str, int] = {}  # by source, the most that a finished job has taken

    def __iter__(self) -> Iterator[Work]:
        return (item.work for item in self._all.items.values())

    def __bool__(self) -> bool:
        return bool(self._all.items)

    def add(self, work: Work, cost: Cost, *, is_urgent: bool = False) -> None:
        item = _Item(work, cost, _opening_key(work))
        self._all.add(item)
        self._by_opening.setdefault(item.opening, _Queue()).add(item)
        if is_urgent:
            self._urgent.add(id(work))
            self._all.items.move_to_end(id(work), last=False)

    def learn(self, work: Work, peak_memory: int) -> None:
        """A finished job's memory is a better guess for the other jobs of its source."""
        if isinstance(work, Job) and peak_memory:
            source = work.unit.source
            self._peaks[source] = max(self._peaks.get(source, 0), peak_memory)

    def take(self, vacancy: Vacancy) -> tuple[Work, Work] | None:
        """The work as it was added, and as it is to be run. None if nothing fits."""
        item = self._first_fit(self._all, vacancy)
        if item is None:
            return None
        if vacancy.opening and id(item.work) not in self._urgent:
            own = self._first_fit(self._by_opening.get(vacancy.opening, _Queue()), vacancy)
            if own and not self._would_end_last(item, own, vacancy):
                item = own
        work = item.work
        if isinstance(work, Job):
            opening = item.opening if self._pays_to_share(item.opening, vacancy) else ""
            work = replace(work, shared_opening=opening, expected_memory=self._memory_of(item))
        self._all.remove(item)
        self._by_opening[item.opening].remove(item)
        self._urgent.discard(id(item.work))
        return item.work, work

    def _first_fit(self, queue: _Queue, vacancy: Vacancy) -> _Item | None:
        fitting = (item for item in queue.items.values() if self._memory_of(item) <= vacancy.memory)
        return next(fitting, None)

    def _memory_of(self, item: _Item) -> int:
        if item.cost.is_measured or not isinstance(item.work, Job):
            return item.cost.memory
        return self._peaks.get(item.work.unit.source, item.cost.memory)

    def _would_end_last(self, first: _Item, instead: _Item, vacancy: Vacancy) -> bool:
        """Whether `first` is so long that the build would wait for it, if it started any later."""
        is_longer = first.opening != instead.opening and first.cost.seconds > instead.cost.seconds
        return is_longer and 2 * first.cost.seconds > self._all.seconds / vacancy.workers

    def _pays_to_share(self, opening: str, vacancy: Vacancy) -> bool:
        if not opening or not vacancy.workers:
            return False
        if opening == vacancy.opening:
            return True
        # The workers that have it already will take some of its jobs, and so will any that run
        # out of other work.
        jobs = self._by_opening[opening]
        by_share = vacancy.workers * jobs.seconds / max(self._all.seconds, jobs.seconds, 1e-9)
        takers = max(vacancy.other_openings.count(opening) + 1, by_share)
        return len(jobs.items) >= _MIN_USES * takers


def _opening_key(work: Work) -> str:
    """Equal for jobs that one precompiled header can serve. Empty if the work can use none."""
    if not isinstance(work, Job) or work.unit.options.compiler != "nvrtc":
        return ""
    unit, opening = work.unit, opening_of(work.unit.text)
    if not opening:
        return ""
    return key_of(opening, posixpath.dirname(unit.source), repr(unit.options), work.architecture)
