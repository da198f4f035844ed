"""Builds the test driver, and reads its record. See driver.h."""

import ctypes
import hashlib
import importlib.metadata
import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

SOURCES = Path(__file__).parent


def wheel_file(wheel, name):
    return next(f.locate() for f in importlib.metadata.files(wheel) if f.name.startswith(name))


def build_driver(cache):
    """The folder that holds libcuda.so.1, to go on the library path."""
    import filelock  # here, so that a Python with no packages can use `Driver`

    cuda_12 = "-cu12" if importlib.metadata.version("cuda-bindings").startswith("12.") else ""
    flags = [
        *("-std=c++17", "-O1", "-fPIC", "-Wall", "-Wextra", "-Werror"),
        f"-isystem{wheel_file(f'nvidia-cuda-runtime{cuda_12}', 'cuda.h').parent}",
        f"-isystem{wheel_file(f'nvidia-nvjitlink{cuda_12}', 'nvJitLink.h').parent}",
        f'-DNVJITLINK="{wheel_file(f"nvidia-nvjitlink{cuda_12}", "libnvJitLink.so")}"',
    ]
    sources = sorted(SOURCES.glob("*.cpp"))
    inputs = [*(path.read_text() for path in [*sources, SOURCES / "driver.h"]), *flags]
    folder = Path(cache) / hashlib.sha256("".join(inputs).encode()).hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)

    def compile_to(output, *arguments):
        compiler = os.environ.get("CXX", "c++")
        subprocess.run([compiler, *flags, *arguments, "-o", folder / output], check=True)
        return folder / output

    with filelock.FileLock(folder / "lock"):
        if not (folder / "libcuda.so.1").exists():
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                objects = list(pool.map(lambda s: compile_to(f"{s.stem}.o", "-c", s), sources))
            link = ("-shared", "-Wl,-soname,libcuda.so.1,-Bsymbolic", "-ldl", "-pthread")
            compile_to("linked", *objects, *link).rename(folder / "libcuda.so.1")
    return folder


class Driver:
    """The test driver, as another client in the same process sees it."""

    def __init__(self, library="libcuda.so.1"):
        self.library = ctypes.CDLL(str(library))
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
    def capturing(self, stream):
        self.call("cuStreamBeginCapture_v2", stream, 0)
        try:
            yield
        finally:
            self.call("cuStreamEndCapture", stream, ctypes.byref(ctypes.c_void_p()))


def _event(line):
    fields = {k: tuple(v) if isinstance(v, list) else v for k, v in json.loads(line).items()}
    if fields["call"] == "launch":
        fields["arguments"] = [bytes.fromhex(value) for value in fields["arguments"]]
        fields["variables"] = {k: bytes.fromhex(v) for k, v in fields["variables"].items()}
    return SimpleNamespace(**fields)
