"""The test driver, as tests call it and read its record. See driver.h."""

import ctypes
import json
import os
from contextlib import contextmanager
from types import SimpleNamespace

from .build import DRIVER_LIBRARY, build_driver, wheel_file

__all__ = [
    "DRIVER_LIBRARY",
    "GLOBAL",
    "RELAXED",
    "THREAD_LOCAL",
    "Driver",
    "bare_environment",
    "build_driver",
    "wheel_file",
]

GLOBAL, THREAD_LOCAL, RELAXED = range(3)  # CUstreamCaptureMode
_CAPTURE_INVALIDATED = 901


def bare_environment(path, driver=None):
    """The least with which Python starts, and finds those folders' modules and that driver."""
    environment = {"PYTHONPATH": os.pathsep.join(map(str, path))}
    if os.name == "nt":
        environment |= {name: os.environ[name] for name in ("SYSTEMROOT", "TEMP")}
        return environment | {"PATH": f"{driver or ''};{os.environ['PATH']}"}
    return environment | ({"LD_LIBRARY_PATH": str(driver)} if driver else {})


class Driver:
    """The test driver, as another client in the same process sees it."""

    def __init__(self, library=DRIVER_LIBRARY):
        self.library = ctypes.CDLL(str(library), winmode=0)  # which makes PATH the library path
        self.library.testDriverTakeRecord.restype = ctypes.c_char_p
        self.refusals = []

    def call(self, name, *arguments):
        wide = [ctypes.c_void_p(a) if isinstance(a, int) else a for a in arguments]
        status = self.library[name](*wide)
        assert status == 0, (name, status, self.events("refused"))

    def get(self, name, *arguments):
        """Make a call whose first parameter receives a handle."""
        result = ctypes.c_void_p()
        self.call(name, ctypes.byref(result), *arguments)
        return result.value

    def events(self, *calls):
        """Those since the last look: all of them, or those of the given kinds."""
        events = [_event(line) for line in self.library.testDriverTakeRecord().splitlines()]
        self.refusals += [event for event in events if event.call == "refused"]
        return [event for event in events if event.call in calls or not calls]

    def launch(self):
        """The one launch since the last look."""
        (launch,) = self.events("launch")
        return launch

    def take_refusals(self):
        self.events()
        refusals, self.refusals = self.refusals, []
        return refusals

    def fail_next(self, function, code):
        self.library.testDriverFailNext(function.encode(), code)

    def fail_launch_of(self, symbol, code):
        self.fail_next(f"launch {symbol}", code)

    def script(self, symbol, block, milliseconds, *, adds=(-1, 0)):
        """How long a launch takes; and which argument's first float it adds to, and what."""
        effect = adds[0], ctypes.c_float(adds[1])
        self.library.testDriverScript(
            symbol.encode(), block, ctypes.c_double(milliseconds), *effect
        )

    def forget_scripts(self):
        self.library.testDriverScript(None, 0, ctypes.c_double(), 0, ctypes.c_float())

    @contextmanager
    def held(self):
        """No work finishes meanwhile."""
        self.library.testDriverHold(1)
        try:
            yield
        finally:
            self.library.testDriverHold(0)

    def current_context(self):
        return self.get("cuCtxGetCurrent")

    def context_id(self):
        identity = ctypes.c_uint64()
        self.call("cuCtxGetId", None, ctypes.byref(identity))
        return identity.value

    @contextmanager
    def primary(self, device=0):
        self.call("cuCtxPushCurrent_v2", self.get("cuDevicePrimaryCtxRetain", device))
        try:
            yield
        finally:
            self.get("cuCtxPopCurrent_v2")

    @contextmanager
    def own_context(self, device=0):
        context = self.get("cuCtxCreate_v4", None, 0, device)
        try:
            yield context
        finally:
            self.call("cuCtxDestroy_v2", context)

    def stream(self, device=0, *, blocking=False):
        with self.primary(device):
            return self.get("cuStreamCreate", int(not blocking))

    def allocate(self, size, device=0, *, managed=False):
        with self.primary(device):
            return (
                self.get("cuMemAllocManaged", size, 1)
                if managed
                else self.get("cuMemAlloc_v2", size)
            )

    @contextmanager
    def pinned(self, address, size):
        with self.primary():
            self.call("cuMemHostRegister_v2", address, size, 0)
        try:
            yield
        finally:
            self.call("cuMemHostUnregister", address)

    @contextmanager
    def capturing(self, stream, mode=GLOBAL):
        """Gives a graph for `replay`. Its `value` stays None if a refused call spoils it."""
        graph = ctypes.c_void_p()
        self.call("cuStreamBeginCapture_v2", stream, mode)
        try:
            yield graph
        finally:
            status = self.library.cuStreamEndCapture(ctypes.c_void_p(stream), ctypes.byref(graph))
            assert status in (0, _CAPTURE_INVALIDATED), self.events("refused")

    def replay(self, graph, stream):
        executable = self.get("cuGraphInstantiateWithFlags", graph, 0)
        self.call("cuCtxPushCurrent_v2", self.context_of(stream))
        try:
            self.call("cuGraphLaunch", executable, stream)
        finally:
            self.get("cuCtxPopCurrent_v2")
            self.call("cuGraphExecDestroy", executable)

    def run_destructors(self):
        """Those of the user objects that no graph holds any more."""
        self.library.testDriverRunDestructors()

    def context_of(self, stream):
        context = ctypes.c_void_p()
        self.call("cuStreamGetCtx", stream, ctypes.byref(context))
        return context.value


def _event(line):
    fields = {k: tuple(v) if isinstance(v, list) else v for k, v in json.loads(line).items()}
    if fields["call"] == "launch":
        fields["arguments"] = [bytes.fromhex(value) for value in fields["arguments"]]
        fields["variables"] = {k: bytes.fromhex(v) for k, v in fields["variables"].items()}
    return SimpleNamespace(**fields)
