"""The remote cache. A failure or a hang costs a build only one warning and a bounded wait.

Requests run on daemon threads, which a build can abandon. An executor would join them at exit.
"""

from __future__ import annotations

import os
import queue
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from aotc.cache.bucket import Bucket
from aotc.cache.entry import Entry
from aotc.toolchain.deps.inputs import Files

_THREADS = 16
# Each answer extends the timeout by this, so that a large build can use a healthy remote.
_SECONDS_PER_ANSWER = 0.1

_CHECK_IT = "Check the URL, the endpoint and the credentials."


@dataclass(frozen=True)
class Fault:
    cause: str
    remedy: str


class Remote:
    def __init__(self, url: str, *, read_only: bool, timeout: float) -> None:
        self._bucket = Bucket(url)
        self.name = self._bucket.name
        self.read_only = read_only
        self.fault: Fault | None = None
        self.fetched: set[str] = set()  # the keys that were downloaded
        self._timeout = timeout
        self._allowance = timeout  # what is left of the time that the build may spend waiting
        self._is_abandoned = False
        self._requests: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._threads = 0
        self._unanswered = 0
        self._answered = threading.Condition()

    def fetch(self, keys: Sequence[str], files: Files) -> list[Entry]:
        """Download, for each key, an entry whose inputs are current, if there is one."""
        found: dict[str, Entry | None] = {}

        def look_up(key: str) -> None:
            found[key] = self._find(key, files)

        for key in keys:
            self._request(partial(look_up, key))
        self._wait(until=lambda: len(found) == len(keys))
        entries = [entry for entry in found.copy().values() if entry]
        self.fetched.update(entry.key for entry in entries)
        return entries

    def send(self, entry: Entry) -> None:
        """Start an upload, without waiting for it."""
        if not self.read_only:
            self._request(partial(self._bucket.write, entry))

    def finish(self) -> None:
        """Wait for the uploads."""
        if self.read_only and self._threads and not self.fetched:
            self._request(self._check_it_exists)  # or a wrong URL would just look like misses
        self._wait(until=lambda: not self._unanswered)

    def close(self) -> None:
        self._is_abandoned = True
        for _ in range(self._threads):
            self._requests.put(None)

    def _find(self, key: str, files: Files) -> Entry | None:
        for data in self._bucket.read(key):
            try:
                entry = Entry.decode(key, data)
            except ValueError:
                self.fault = self.fault or Fault(
                    "holds a damaged entry, which was not used",
                    "A build that may write there replaces it.",
                )
                continue
            if files.are_current(entry.inputs):
                return entry
        return None

    def _check_it_exists(self) -> None:
        if not self._bucket.exists():
            self._abandon(Fault("holds nothing", "Check the URL, or fill it from a trusted build."))

    def _request(self, request: Callable[[], None]) -> None:
        if self._is_abandoned:
            return
        with self._answered:
            self._unanswered += 1
            if self._threads < min(self._unanswered, _THREADS):
                self._threads += 1
                threading.Thread(target=self._serve, daemon=True).start()
        self._requests.put(request)

    def _serve(self) -> None:
        while (request := self._requests.get()) and not self._is_abandoned:
            try:
                request()
            except Exception as error:  # each fsspec backend has its own exception types
                self._abandon(Fault(f"was left out: {_describe(error)}", _CHECK_IT))
            with self._answered:
                self._unanswered -= 1
                self._allowance += _SECONDS_PER_ANSWER
                self._answered.notify()

    def _wait(self, until: Callable[[], bool]) -> None:
        with self._answered:
            while not until() and not self._is_abandoned:
                start, patience = time.monotonic(), min(self._allowance, self._timeout)
                if not self._answered.wait(patience):
                    cause = f"was left out: it is too slow for the timeout of {self._timeout:g} s"
                    self._abandon(Fault(cause, "Check the endpoint, or raise --remote-timeout."))
                self._allowance -= time.monotonic() - start

    def _abandon(self, fault: Fault) -> None:
        if not self._is_abandoned:
            self.fault, self._is_abandoned = fault, True


def _describe(error: Exception) -> str:
    """Describe an error without its message, which may quote a URL, a header or a secret key."""
    if isinstance(error, PermissionError):
        return "access was denied"
    if isinstance(error, FileNotFoundError):
        return "there is no such bucket or folder"
    if isinstance(error, OSError) and error.errno and error.__cause__ is None:
        return os.strerror(error.errno)
    return f"a request failed with {type(error.__cause__ or error).__name__}"
