"""Tests for a real GPU. They need pytest, NumPy, and the packages that the GPU kit holds.

With AOTC_TEST_ON_CPU set, they run on the cpu target, of the kernels that have one.
"""

import collections
import contextlib
import ctypes
import importlib
import os
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

PACKAGES = os.environ.get("AOTC_PACKAGES") or Path(__file__).parents[2] / "build"

CALLS = collections.Counter()


def prebuilt(name):
    sys.path.insert(0, str(PACKAGES))
    try:
        package = importlib.import_module(name)
    except ImportError:
        pytest.exit(f"{name} is not in {PACKAGES}. Run `make test-gpu`, or set AOTC_PACKAGES.", 2)
    if os.environ.get("AOTC_TEST_ON_CPU"):
        assert str(package.runtime.Buffer(1).device) == "cpu", "hide the GPUs"
        return package
    try:
        package.runtime.devices()
    except package.runtime.Error as error:
        pytest.exit(f"These tests need a GPU, but {error}", 2)
    learn_before_launching(package)
    return package


def learn_before_launching(package):
    """Most tests make a call once, which would always miss. So trace it first, and call again."""
    fast_path = importlib.import_module(f"{package.__name__}.runtime.fast_path")
    launcher = importlib.import_module(f"{package.__name__}.runtime.launchers.launcher").Launcher
    miss, is_retry = launcher._miss, threading.local()

    def learn_and_retry(self, arguments, named):
        if getattr(is_retry, "value", False) or fast_path.tuners:
            return miss(self, arguments, named)
        plan = self._plan(arguments, named)
        backend = plan.backend()
        plan.make_outputs(backend)
        checked = self._submit(plan, backend, check_only=True)
        if plan.is_empty or not checked.backend.has_fast_path:
            return miss(self, arguments, named)
        with fast_path._tracing:
            self._learn(checked, arguments, named, fast_path.epochs[-1])
        is_retry.value, hits = True, self._hits
        try:
            return self(*arguments, **named)
        finally:
            is_retry.value = False
            CALLS["hit" if self._hits > hits else "missed"] += 1

    if fast_path.extension:
        launcher._miss = learn_and_retry
    elif os.environ.get("AOTC_NO_FAST_PATH") == "0":
        pytest.exit(f"The fast path was asked for, but {fast_path._why_off}", 2)


def pytest_terminal_summary(terminalreporter):
    if CALLS:
        terminalreporter.write_line(f"Calls that were traced first: {dict(CALLS)}")


@pytest.fixture(scope="session")
def mykernels():
    return prebuilt("mykernels")


@pytest.fixture(scope="session")
def probes():
    return prebuilt("probes")


@pytest.fixture(scope="session")
def ops():
    return prebuilt("ops")


@pytest.fixture(scope="session")
def setups():
    if not (Path(PACKAGES) / "setups").exists():
        pytest.skip("the package `setups` was not built: it needs nvcc")
    package = prebuilt("setups")
    try:
        package.scale.preload(device="cpu" if os.environ.get("AOTC_TEST_ON_CPU") else 0)
    except package.runtime.NoImageError as error:  # it needs sm_90, and its builder's C library
        pytest.skip(str(error))
    return package


@pytest.fixture(scope="session")
def isa():
    return prebuilt("isa")


@pytest.fixture
def run(probes, request):
    """Launches a kernel of the test's MODULE on copies of the arrays, and returns the last one."""
    module = getattr(probes, request.module.MODULE)
    if not os.environ.get("AOTC_TEST_ON_CPU") and probes.runtime.devices()[0].capability < 80:
        module = getattr(probes, f"{request.module.MODULE}_for_turing", module)

    def run(name, *arguments, **options):
        given = [probes.runtime.to_device(a) if isinstance(a, np.ndarray) else a for a in arguments]
        getattr(module, name)(*given, **options)
        return [a for a in given if hasattr(a, "to_numpy")][-1].to_numpy()

    return run


@pytest.fixture
def cuda(probes):
    """The driver's functions, with GPU 0's primary context current."""
    library = ctypes.CDLL("libcuda.so.1")

    def cuda(name, *arguments):
        if status := library[name](*arguments):
            raise RuntimeError(f"{name} returned {status}")

    context = ctypes.c_void_p()
    cuda("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    cuda("cuCtxPushCurrent_v2", context)
    yield cuda
    cuda("cuCtxPopCurrent_v2", ctypes.byref(context))


@pytest.fixture
def side_stream(cuda):
    """A stream that the legacy stream does not wait for."""
    stream = ctypes.c_void_p()
    cuda("cuStreamCreate", ctypes.byref(stream), 1)
    return stream.value


@pytest.fixture
def replayed_twice(cuda, side_stream):
    """Captures the side stream's work in a graph. Work that goes elsewhere happens only once."""

    @contextlib.contextmanager
    def capture():
        stream, graph, runnable = ctypes.c_void_p(side_stream), ctypes.c_void_p(), ctypes.c_void_p()
        cuda("cuStreamBeginCapture_v2", stream, 1)  # thread-local: frameworks have other threads
        try:
            yield
        finally:
            cuda("cuStreamEndCapture", stream, ctypes.byref(graph))
        cuda("cuGraphInstantiateWithFlags", ctypes.byref(runnable), graph, ctypes.c_uint64(0))
        cuda("cuGraphLaunch", runnable, stream), cuda("cuGraphLaunch", runnable, stream)
        cuda("cuGraphExecDestroy", runnable), cuda("cuGraphDestroy", graph)

    return capture
