"""CUDA events. Making or recording one needs its context to be current."""

from __future__ import annotations

from ctypes import byref, c_float

from . import driver

# CUevent_flags
TIMED = 0
BLOCKING = 1  # whoever waits for it sleeps, rather than spins
UNTIMED = 2


class Event:
    """The point that a stream's work has come to."""

    __slots__ = ("handle",)

    def __init__(self, stream: int, flags: int = TIMED) -> None:
        self.handle = driver.get_handle("cuEventCreate", flags)
        try:
            driver.call("cuEventRecord", self.handle, stream)
        except BaseException:
            self.destroy()
            raise

    def is_done(self) -> bool:
        return driver.attempt("cuEventQuery", self.handle) != driver.NOT_READY

    def wait(self) -> None:
        driver.call("cuEventSynchronize", self.handle)

    def seconds_since(self, earlier: Event) -> float:
        """Waits for both."""
        earlier.wait()
        self.wait()
        milliseconds = c_float()
        driver.call("cuEventElapsedTime", byref(milliseconds), earlier.handle, self.handle)
        return milliseconds.value / 1000

    def destroy(self) -> None:
        driver.attempt("cuEventDestroy_v2", self.handle)  # which fails only after another call has
