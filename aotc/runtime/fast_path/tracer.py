"""Turning a call that Python has launched into a trace that launches similar calls.

A call's variant depends on its keywords, its params and its arrays' dtypes, so the trace pins all
of those. The configuration, device and stream are computed again, by running the Python path's own
functions on traced values.
"""

from __future__ import annotations

import ctypes
import functools
import struct
from typing import TYPE_CHECKING, Any

from .. import hooks
from ..args.tracer import ArgumentTracer
from ..arrays.c_names import is_dtype
from ..backends.cuda import CudaBackend, buffers
from ..backends.cuda.function import CudaFunction
from ..config import LAUNCH_OPTIONS, MAX_GRID, SIZE_OPTIONS
from ..driver import contexts, devices, memory, streams
from ..launch import placement
from ..launch.maps import check_map
from ..symbolic import Uncacheable, abi
from ..symbolic.instructions import Constant, Memory, Objects, driver_table
from ..symbolic.trace import Trace
from ..tuning.buckets import bucket_of
from . import scopes
from .launch_image import LaunchImage
from .scopes import TracedScope, TracedValues

if TYPE_CHECKING:
    from ..backends.image import Image
    from ..config import LaunchConfig
    from ..launch import Launched, Plan
    from ..symbolic.trace import Ref
    from . import Epoch

# These come from an unusual value, or one that another thread has changed. The launch has already
# succeeded, so they should not fail the call.
_CANNOT_TRACE = (
    ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError, struct.error,
)  # fmt: skip


def trace_call(
    launched: Launched, arguments: tuple[Any, ...], named: dict[str, Any], epoch: Epoch
) -> Trace:
    """Trace a launched call. Raises Uncacheable if only Python can handle it."""
    try:
        return _trace_once(launched, arguments, named, epoch)
    except _CANNOT_TRACE as error:
        # An error that does not recur is a signal handler's, and must reach the caller.
        try:
            _trace_once(launched, arguments, named, epoch)
        except type(error):
            raise Uncacheable(str(error)) from None
        except Uncacheable:
            pass
        raise


def _trace_once(
    launched: Launched, arguments: tuple[Any, ...], named: dict[str, Any], epoch: Epoch
) -> Trace:
    backend = launched.backend
    assert isinstance(backend, CudaBackend)
    if launched.is_fallback:
        raise Uncacheable("the winner of its bucket cannot launch it")
    trace = Trace(arguments, named)
    try:
        _record(trace, launched, backend, epoch)
    finally:
        trace.release_values()
    return trace


def _record(trace: Trace, launched: Launched, backend: CudaBackend, epoch: Epoch) -> None:
    plan = launched.plan
    _guard_hooks(trace, epoch)
    tracer = ArgumentTracer(trace, plan.operands)
    function = plan.variant._functions[backend]
    assert isinstance(function, CudaFunction)
    scope = None
    if launched.is_bound:
        config, packed = plan.config, plan.parameters
        _trace_bound_arrays(trace, tracer, plan)
    else:
        config, scope = _trace_arguments(trace, tracer, launched)
        packed = bytes(len(plan.packed))
        with backend.entered():
            function.check_launch(plan.config if plan.set_up else config)
    with backend.entered():
        stream = backend.stream_for(tracer.operands)
    # Guard the context before any output is allocated.
    is_current = _trace_placement(trace, tracer, plan, backend)
    with backend.entered():
        if plan.scratch and stream > streams.LEGACY and trace.is_capturing(stream):
            raise Uncacheable("a graph is capturing it, and must keep its scratch")
    result: Ref | None
    if scope:
        made = scopes.trace_allocations(scope, tracer, plan, stream)
        result = scopes.traced_result(trace, scope, made)
        memsets = scopes.traced_memsets(scope, made, plan)
        tilings = scopes.traced_tilings(scope, made, tracer)
    else:  # a bound launch has its arrays, and its maps among the packed arguments
        result = None if plan.result is None else trace.constant(plan.result)
        memsets, tilings = [], {}
        for view, pattern in plan.operands.filled.items():
            memsets += memory.memsets(view.address, view.size * view.itemsize, pattern)
    _require_one_stream(tracer, stream)
    event = _trace_buffers(trace, tracer, plan.variant._image, backend, stream)
    if trace.needs_current_context and not is_current:
        raise Uncacheable("it uses the per-thread stream of a context that is not current")

    image = LaunchImage(config, function.driver_grid(config), stream)
    start = parameters = image.add_values(packed, tracer.stores)
    signature, layout = plan.variant._parameters_on(backend), plan.variant._layout_on(backend)
    setup = None
    if plan.set_up and not launched.is_bound:
        parameters = image.add_values(bytes(len(plan.parameters)))
        setup = _setup_operand(plan, function, backend, start, parameters)
    offsets = [parameters + offset for offset in signature.offsets]
    if layout and not launched.is_bound:
        assert scope is not None  # it has constants
        address_of = functools.partial(scopes.traced_address, scope, made)
        offsets = layout.offsets(start, tilings, address_of, image.add_number)
        tilings = {position: tilings[position] for position in tilings if position in layout.passed}
    maps = [
        tiling.driver_arguments._asdict()
        | {
            "offset": start + plan.variant._signature_spec.packed_offset(position),
            "clears_large_flag": backend.must_clear_large_flag(tiling),
        }
        for position, tiling in tilings.items()
    ]
    header = abi.Launch(
        driver=abi.Driver.from_buffer_copy(driver_table()),
        function=function.handle,
        context=0 if is_current else backend.context.handle,
        event=event,
        parameters_offset=image.add_pointers(offsets),
        parameter_count=len(offsets),
        maps_offset=image.add_structs(abi.TiledMap, maps),
        map_count=len(maps),
        memsets_offset=image.add_structs(abi.Memset, memsets),
        memset_count=len(memsets),
        image_size=len(image.data),
    )
    trace.image_size = len(image.data)
    may_lose_gradient = tracer.operands.may_lose_gradient()
    _guard_hooks(trace, epoch)
    trace.emit("BEGIN", operand=Memory(bytes(header) + image.data))
    for store in image.stores:
        trace.emit(store.opcode, store.register, store.size, store.offset)
    if setup:
        trace.emit("SETUP", operand=setup)
    count = len(trace.instructions)
    if may_lose_gradient:
        _trace_autograd(trace, tracer, plan)
    _trace_versions(trace, tracer, plan.variant._image, backend.ordinal)
    has_run_python = any(each.opcode != "MARK_WRITTEN" for each in trace.instructions[count:])
    if has_run_python:
        _guard_hooks(trace, epoch)
    if result:
        trace.emit("RESULT", result.register)
    trace.emit("LAUNCH", operand=Constant.by_value(function.raise_failure))


def _setup_operand(
    plan: Plan, function: CudaFunction, backend: CudaBackend, arguments: int, parameters: int
) -> Memory:
    """`arguments` and `parameters` are offsets in the launch's image."""
    setup, config = plan.variant._setup, plan.config
    assert setup is not None and plan.set_up is not None
    if any(plan.options.get(option) is not None for option in SIZE_OPTIONS):
        raise Uncacheable("it overrides a size that its setup gives")
    if config.cooperative or function.blocks_are_clusters:
        raise Uncacheable("it has a setup, and is cooperative or has __block_size__")
    expected = abi.SetupLaunch.from_buffer_copy(plan.set_up[1])
    expected.grid = 0, 0, 0  # so that calls which differ only in that share a trace
    operand = abi.Setup(
        function=ctypes.cast(setup.function(), ctypes.c_void_p),
        initial=setup.initial_launch(backend),
        expected=expected,
        grid_step=config.cluster or function.cluster or (1, 1, 1),
        max_grid=MAX_GRID,
        min_large_span=backend.min_large_span,
        arguments_offset=arguments,
        parameters_offset=parameters,
    )
    return Memory(operand)


def _guard_hooks(trace: Trace, epoch: Epoch) -> None:
    """Any Python code, a finaliser's too, may unload the kernel or open a dry run.

    So a trace starts with these guards, and repeats them after the last code that it runs.
    """
    lists = epoch, hooks.dry_runs, hooks.recorders, hooks.tuners
    trace.emit("ARE_EMPTY", 0, len(lists), Objects.of(*lists))


def _trace_autograd(trace: Trace, tracer: ArgumentTracer, plan: Plan) -> None:
    from ..arrays.autograd import guard_launch

    written, tensors = (
        trace.tuple_of("OBJECT_TUPLE", [view.ref for view in tracer.arrays if view in views])
        for views in tracer.operands.tensors()
    )
    name = plan.variant.name
    guard = Constant((guard_launch, name), functools.partial(guard_launch, name))
    trace.apply(guard, written, tensors, None)


def _trace_versions(trace: Trace, tracer: ArgumentTracer, image: Image, ordinal: int) -> None:
    """Bump the version of each tensor that the kernel writes, by an argument or a variable."""
    for view in tracer.operands.written:
        view.mark_written()
    if image.versioned.get(ordinal):
        trace.known_call(image.mark_written, trace.constant(ordinal), None)


def _trace_arguments(
    trace: Trace, tracer: ArgumentTracer, launched: Launched
) -> tuple[LaunchConfig, TracedScope | None]:
    plan, keywords = launched.plan, dict(trace.named)
    variant, signature = plan.variant, plan.variant.signature
    refs = dict(enumerate(trace.arguments))
    for position, name in enumerate(signature.names):
        if name in keywords:
            refs[position] = keywords.pop(name)
    options = {name: _trace_keyword(trace, name, ref) for name, ref in keywords.items()}
    tracer.operands.chosen_stream = options.get("stream")
    # Arrays cost the most to read, so they go first, in the prefix that traces share.
    for position in sorted(refs, key=lambda position: position not in signature.pointers):
        argument, offset = signature[position], signature.offsets[position]
        argument.type.trace_named(tracer, refs[position], offset, argument.name)
    scope = TracedScope(tracer, plan, variant, options) if variant._contract.needs_scope else None
    if scope:
        scopes.trace_contract(scope, tracer, plan)
    values = scope or TracedValues(trace, tracer, plan)
    if default := launched.untuned:
        default_values = values
        if scope and default is not variant:
            default_values = TracedScope(tracer, plan, default, options)
            default_values.check()
            for position in default._contract.maps:
                check_map(default_values, position, tracer.operands)
        default._configure(default_values, options)
        bucket_of(default, default_values)
    config = variant._configure(values, options)
    config.dependent = plan.config.dependent  # the manifest's depends on the device
    if plan.set_up:  # the trace guards that the setup gives these again, but for the grid
        config.block, config.shared = plan.config.block, plan.config.shared
        config.cluster = plan.config.cluster
    variant._check_overlaps(tracer.operands)
    if 0 in config.grid:
        raise Uncacheable("its grid is empty")
    return config, scope


def _trace_keyword(trace: Trace, name: str, ref: Ref) -> Any:
    """Trace the value of a param or a launch option."""
    if is_dtype(ref.value):  # a dtype is immutable, but `pin` rejects one that compares by identity
        return trace.pin_identity(ref)
    if ref.value is None or name not in LAUNCH_OPTIONS:
        return trace.pin(ref)
    if name == "stream":
        trace.pin_class(ref)
        handle = ref if type(ref.value) is int else trace.call(streams.handle_of, ref)
        stream = trace.integer(handle)
        stream.limit(0)
        return stream
    if name not in SIZE_OPTIONS:
        return trace.pin(ref)
    if isinstance(ref.value, (tuple, list)):
        return tuple(_trace_keyword(trace, name, item) for item in trace.items(ref))
    trace.pin_class(ref)
    return trace.integer(ref)


def _trace_bound_arrays(trace: Trace, tracer: ArgumentTracer, plan: Plan) -> None:
    for _, view in plan.operands.arrays:
        is_written = view in plan.operands.written
        traced = tracer.add_array(trace.constant(view.owner), view, "", is_written=is_written)
        trace.number(traced.address).pin()  # guard that the array has not moved since `bind`
        traced.pin_layout()
    tracer.operands.chosen_stream = plan.operands.chosen_stream


def _require_one_stream(tracer: ArgumentTracer, stream: int) -> None:
    for _, view in tracer.operands.arrays:
        other = view.make_ready(stream)
        if other is not None and not streams.are_same(other, stream):
            raise Uncacheable("its stream has to be ordered against an array's own")


def _trace_buffers(
    trace: Trace, tracer: ArgumentTracer, image: Image, backend: CudaBackend, stream: int
) -> int:
    """Guard that no Buffer needs ordering. Returns the event to record after the launch, or 0."""
    in_variables = image.buffers.get(backend.ordinal, ())
    used = [(trace.constant(uses), is_written) for uses, is_written in in_variables]
    for view in tracer.arrays:
        if view.uses_ref:
            used.append((view.uses_ref, view in tracer.operands.written))
    if not used:
        return 0
    handle = 0 if stream <= streams.LEGACY else int(stream)
    key = buffers.key_of(backend.context, handle)
    are_settled = all(buffers.is_settled(uses.value, is_written, key) for uses, is_written in used)
    if handle == streams.PER_THREAD or not are_settled:
        raise Uncacheable("its stream has to be ordered against a Buffer's")
    for uses, is_written in used:
        trace.entry(uses, key)
        if is_written:
            trace.compute("LENGTH", 1, uses.register).pin()
    return buffers.events.get(key, 0)


def _trace_placement(
    trace: Trace, tracer: ArgumentTracer, plan: Plan, backend: CudaBackend
) -> bool:
    """Guard every input to the choice of backend. Returns whether its context is current."""
    operands, context, current = tracer.operands, backend.context, contexts.current()
    stream = operands.chosen_stream
    if stream is not None and stream > streams.PER_THREAD:
        # Any stream of the same context will do, so guard that and give placement a plain int.
        trace.pin_stream_context(stream, context)
        operands.chosen_stream = trace.number(stream).value
    if placement.backend_for(operands, plan.place) is not backend:
        raise Uncacheable("its context changed meanwhile")
    if current is None and plan.place is None and len(devices.devices()) > 1:
        for address in tracer.addresses:
            trace.pin_pointer_attribute(memory.DEVICE_ORDINAL, address)
    if current is not context:  # the launch will push the context, so guard that it is still alive
        trace.pin_context_alive(context)
    trace.pin_current_context(current)
    return current is context
