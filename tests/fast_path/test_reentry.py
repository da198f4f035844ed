"""A getter runs any Python code in the middle of a call: a signal handler's, or a finaliser's."""

import contextlib
import signal
import sys

import pytest

from tests.arrays import InterfaceArray
from tests.project import run_bare


class Eventful(InterfaceArray):
    """Each read of its interface first runs the next of `events`."""

    events = ()

    @property
    def __cuda_array_interface__(self):
        if self.events:
            self.events.pop(0)()
        return self.interface


@pytest.fixture(params=["call", "bound"])
def warm(request, k, driver):
    """The package, an array, and a launch on that array which no longer needs a plan."""
    x = Eventful(driver)
    with driver.primary():
        launcher = k.gain if request.param == "call" else k.gain.bind(x, 1.0, 0, 0)
        arguments = (x, 1.0, 0, 0) if request.param == "call" else ()
        for _ in range(4):
            launcher(*arguments)
        assert launcher._misses < 3
        driver.events()
        yield k, x, lambda: launcher(*arguments)


@contextlib.contextmanager
def handler_that_raises(error):
    def handler(*arguments):
        raise error

    before = signal.signal(signal.SIGUSR1, handler)
    try:
        yield lambda: signal.raise_signal(signal.SIGUSR1)
    finally:
        signal.signal(signal.SIGUSR1, before)


@pytest.mark.parametrize("error", [KeyboardInterrupt, TimeoutError, ValueError, RuntimeError])
def test_a_signal_handlers_exception_reaches_the_caller(warm, driver, error):
    _, x, launch = warm
    with handler_that_raises(error("from the handler")) as send:
        x.events = [send]
        with pytest.raises(error, match="from the handler"):
            launch()
    assert driver.events("launch") == []


@pytest.mark.parametrize("error", [TimeoutError, ValueError])
def test_so_does_one_that_comes_while_the_call_is_traced(k, error):
    def send_from_the_tracer(frame, event, argument):
        if frame.f_code.co_name == "_trace_arguments":
            sys.setprofile(None)
            send()

    with handler_that_raises(error("from the handler")) as send:
        sys.setprofile(send_from_the_tracer)
        with pytest.raises(error, match="from the handler"):
            k.gain(0, 1.0, 0, 0)


def test_a_getters_own_error_is_explained(warm):
    _, x, launch = warm
    x.events = [lambda: int("wrong")] * 9
    with pytest.raises(ValueError, match="^gain: x.*invalid literal"):
        launch()


def test_a_kernel_that_is_closed_meanwhile_is_loaded_again(warm, driver):
    k, x, launch = warm
    x.events = [k.runtime.close]
    launch()
    calls = [event.call for event in driver.events("unload", "load", "launch")]
    assert calls == ["unload", "load", "launch"]


def test_a_dry_run_that_opens_meanwhile_skips_the_launch(warm, driver):
    k, x, launch = warm
    run = k.runtime.dry_run()
    with contextlib.ExitStack() as stack:
        x.events = [lambda: stack.enter_context(run)]
        launch()
    assert (len(run.launches), driver.events("launch")) == (1, [])


def test_a_getter_that_calls_its_kernel_meets_the_recursion_limit(site, driver_folder):
    script = """
        import threading, samples
        buffer = samples.runtime.Buffer(4, "float32")

        class Recursive:
            recurses = False

            @property
            def __cuda_array_interface__(self):
                if self.recurses:
                    samples.gain(self, 1.0, 0, 0)
                return buffer.__cuda_array_interface__

        def launch():
            x = Recursive()
            samples.gain(x, 1.0, 0, 0), samples.gain(x, 1.0, 0, 0)
            x.recurses = True
            try:
                samples.gain(x, 1.0, 0, 0)
            except RecursionError:
                print(samples.gain._hits, "raised")

        threading.stack_size(2 << 20)
        threading.Thread(target=launch).start()
    """
    assert run_bare(script, [site], driver=driver_folder) == "1 raised\n"
