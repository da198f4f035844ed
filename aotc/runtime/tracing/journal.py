"""The journal that a process writes under `aotc trace` or `aotc tune`, in the command's folder.

Each process, including a forked one, has its own files. They are updated at every launch, since a
child may end by os._exit or a signal. aotc's reader depends on this format.
"""

from __future__ import annotations

import contextlib
import json
import mmap
import os
import tempfile
import threading
from typing import TYPE_CHECKING, Any

from .. import hooks
from ..protocol import describe

if TYPE_CHECKING:
    from collections.abc import Callable

    from ..protocol import AnyKernel, AnyVariant

FORMAT = 1
MAX_SHAPES = 32  # for each variant; the rest are counted together
# aotc creates this marker file, and a process whose write fails deletes it: that works on a full
# disk.
WHOLE = "whole"

_COUNTERS_AT_ONCE = mmap.ALLOCATIONGRANULARITY // 8


class _Journal:
    """A file of JSON lines, and a memory-mapped file of counters. Counter N belongs to line N."""

    def __init__(self, folder: str) -> None:
        self._lines, path = tempfile.mkstemp(".lines", dir=folder)
        self._counts = os.open(path.removesuffix("lines") + "counts", os.O_RDWR | os.O_CREAT)
        self._pages: list[memoryview] = []
        self._length = 0
        self.lock = threading.RLock()
        self.numbers: dict[object, int] = {}
        self.shapes: dict[object, set[object]] = {}

    def add(self, **fields: object) -> int:
        if self._length == len(self._pages) * _COUNTERS_AT_ONCE:
            size, start = 8 * _COUNTERS_AT_ONCE, 8 * self._length
            # Write real zeros: on a full disk, a store to a sparse page raises SIGBUS.
            os.lseek(self._counts, start, os.SEEK_SET)  # on Windows, mmap has moved it
            _write(self._counts, bytes(size))
            self._pages.append(memoryview(mmap.mmap(self._counts, size, offset=start)).cast("Q"))
        _write(self._lines, json.dumps({"format": FORMAT, **fields}).encode() + b"\n")
        self._length += 1
        return self._length - 1

    def count(self, number: int) -> None:
        page, index = divmod(number, _COUNTERS_AT_ONCE)
        self._pages[page][index] += 1


def _write(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]


class _Recorder:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._journals: dict[int, _Journal] = {}
        self._has_failed = False

    @property
    def _journal(self) -> _Journal:
        process = os.getpid()
        return self._journals.get(process) or self._journals.setdefault(
            process, _Journal(self._folder)
        )

    def record(self, launch: dict[str, Any]) -> None:
        if launch["grid"] is not None:  # an operation has no grid
            shape = launch["grid"], launch["block"], launch["shared"]
            self._keep(lambda journal: journal.count(self._line(journal, launch["variant"], shape)))

    def watch(self, variant: AnyVariant) -> None:
        self._keep(lambda journal: self._line(journal, variant, None))

    def report(self, package: str, measured: list[dict[str, Any]]) -> None:
        self._keep(lambda journal: journal.add(package=package, results=measured))

    def _keep(self, write: Callable[[_Journal], object]) -> None:
        """Write to the journal.

        A failure is left for aotc to report, as the program might catch it.
        """
        # A child may outlive the command, whose folder is then gone.
        if os.getpid() not in self._journals and not os.path.isdir(self._folder):
            return
        try:
            if not self._has_failed:
                journal = self._journal
                with journal.lock:
                    write(journal)
        except OSError:
            self._has_failed = True
            with contextlib.suppress(OSError):
                os.unlink(os.path.join(self._folder, WHOLE))

    def _line(self, journal: _Journal, variant: AnyVariant, shape: object) -> int:
        kernel, shapes = variant.kernel, journal.shapes.setdefault(variant, set())
        shape = shape if shape in shapes or len(shapes) < MAX_SHAPES else None
        if (variant, shape) not in journal.numbers:
            subject = {"package": kernel._package.name, "kernel": kernel.name}
            if kernel not in journal.numbers and not kernel._linked:
                folder = os.path.dirname(kernel._package.path("__init__.py"))
                journal.numbers[kernel] = journal.add(
                    **subject, folder=folder, table=_table(kernel)
                )
            journal.numbers[variant, shape] = journal.add(
                **subject, variant=dict(variant._params), shape=shape
            )
            if shape:
                shapes.add(shape)
        return journal.numbers[variant, shape]


def _table(kernel: AnyKernel) -> list[dict[str, object]]:
    """For each signature, its variants, and the arrays that its arguments and fields take."""
    table = []
    for signature in describe(kernel)["signatures"]:
        group: dict[str, object] = {
            "arguments": signature["arguments"],
            "variants": signature["variants"],
        }
        if signature["fields"]:
            group["fields"] = signature["fields"]
        table.append(group)
    return table


def obey_environment() -> None:
    """Act on AOTC_TRACE, AOTC_DRY_RUN and AOTC_TUNE. Only the first package imported does so."""
    token = object()
    if hooks.share("observer", token) is not token:
        return
    if folder := os.environ.get("AOTC_TRACE"):
        recorder = _Recorder(folder)
        hooks.recorders.append(recorder.record)
        hooks.watchers.append(recorder.watch)
    if os.environ.get("AOTC_DRY_RUN"):
        hooks.dry_runs.append("AOTC_DRY_RUN")
    if (folder := os.environ.get("AOTC_TUNE")) and os.path.isdir(folder):
        with open(os.path.join(folder, "settings.json"), encoding="utf-8") as file:
            settings = json.load(file)
        report = _Recorder(folder).report
        hooks.tuners.append(settings | {"token": token, "done": set(), "report": report})
