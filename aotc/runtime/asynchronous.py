"""`execute_async`: the launch and the wait for it happen on other threads."""

from __future__ import annotations

import asyncio
import functools
import os
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from . import contexts, driver, service, state, streams
from .errors import ARGUMENT_ERRORS, rephrase
from .events import BLOCKING, UNTIMED, Event
from .gpus import HOST
from .operations import Operation
from .registry import runtime_of

if TYPE_CHECKING:
    from collections.abc import Callable, Coroutine

    from .contexts import Context
    from .handles import Handle
    from .launch import Launch

    Wait = Callable[[], Any]
    Start = Callable[[], Wait]

_WAITING = "waiting"


def execute_async(name: str | Handle, /, *arguments: Any, **named: Any) -> Coroutine[Any, Any, Any]:
    """As `execute`, but awaiting it waits until the device has finished.

    The arguments are checked, and the stream is chosen, in this call. The launches for one device
    are made in the order that they are awaited, and one that is cancelled before its turn is not.
    """
    call = service.route(name, arguments, named)
    if call.is_foreign:
        theirs: Callable[..., Coroutine[Any, Any, Any]] = runtime_of(call.server).execute_async
        return theirs(call.server, *arguments, **call.named)
    if state.launches_are_skipped():
        return _ready(service.execute(name, *arguments, **named))
    if isinstance(call.server, Operation):
        return _submitted(*_for_operation(call, arguments))
    return _submitted(*_for_kernel(*service.prepare(call, arguments)))


async def _ready(result: Any) -> Any:
    return result


async def _submitted(queue: object, start: Start) -> Any:
    """Only the threads hold `start`'s arrays to the end, since the caller may be cancelled."""
    done: Future[Any] = Future()

    def settle(step: Future[Any]) -> None:
        error = step.exception()
        if isinstance(error, StopIteration):  # which asyncio cannot carry
            done.set_exception(RuntimeError(f"the operation raised {error!r}"))
        elif error:
            done.set_exception(error)
        else:
            done.set_result(step.result())

    def launch() -> Wait | None:
        if not done.set_running_or_notify_cancel():
            return None
        with state.RealRun():  # as the caller found, whatever dry run has opened since
            return start()

    def await_device(launched: Future[Wait | None]) -> None:
        if launched.exception():
            settle(launched)
        elif wait := launched.result():
            _threads(_WAITING, os.getpid()).submit(wait).add_done_callback(settle)

    _threads(queue, os.getpid()).submit(launch).add_done_callback(await_device)
    try:
        return await asyncio.wrap_future(done)
    finally:
        done.cancel()  # at once: asyncio would pass it on only in the loop's next turn


@functools.cache
def _threads(purpose: object, process: int) -> ThreadPoolExecutor:
    """One thread for each device keeps its launches in order. A forked child needs its own."""
    return ThreadPoolExecutor(32 if purpose == _WAITING else 1, f"aotc {purpose}")


def _for_kernel(launch: Launch, given: tuple[Any, ...]) -> tuple[object, Start]:
    found: list[Context] = []

    def pin(context: Context) -> None:
        """The current context and streams are the calling thread's."""
        operands, ordinal = launch.operands, context.device.ordinal
        stream = operands.stream(ordinal)
        # Another thread's own stream is not this one's, but the legacy stream waits for both.
        stream = streams.LEGACY if stream == streams.PER_THREAD else stream
        if stream > streams.LEGACY and streams.is_capturing(stream):
            raise ValueError("stream: it is being captured, so its work cannot be awaited")
        operands.streams_to_order(stream, ordinal)
        operands.chosen_stream = stream
        found.append(context)

    def on_this_thread() -> Wait:
        service.run(launch, given)
        return lambda: None

    def on_gpu() -> Wait:
        with contexts.Entered(None, found[0].handle):
            service.run(launch, given)
            event = Event(launch.operands.chosen_stream or 0, BLOCKING | UNTIMED)
        return functools.partial(_wait, event, launch)

    try:
        if launch.ordinal == HOST or not launch.in_context(pin):
            return "cpu", on_this_thread
    except ARGUMENT_ERRORS as error:
        raise rephrase(error, launch.variant.name) from None
    return found[0].device.ordinal, on_gpu


def _wait(event: Event, launch: Launch) -> None:
    """`launch` is here to keep the arrays alive."""
    try:
        event.wait()
    finally:
        event.destroy()


def _for_operation(call: service.Call, arguments: tuple[Any, ...]) -> tuple[object, Start]:
    operation = functools.partial(call.server, *arguments, **call.named)
    if call.place is None or call.place == HOST:

        def on_cpu() -> Wait:
            result = operation()
            return lambda: result

        return "cpu", on_cpu
    with contexts.Entered(call.place if call.place >= 0 else None) as context:
        pass

    def on_gpu() -> Wait:
        # Which streams it uses is not known, so it is ordered against them all.
        with contexts.Entered(None, context.handle):
            driver.call("cuCtxSynchronize")
            result = operation()
            driver.call("cuCtxSynchronize")
        return lambda: result

    return context.device.ordinal, on_gpu
