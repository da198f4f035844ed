"""`kernel.jax_op()`: a function of JAX arrays, which launches the kernel from XLA's FFI.

The traced program holds the whole call as JSON, with the kernel's name. So it needs nothing of the
process that traced it, and JAX may cache it on disk.
"""

from __future__ import annotations

import functools
import importlib
import inspect
import json
import threading
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from ... import hooks
from ...arrays import dtypes
from ...arrays.interface import InterfaceView
from ...errors import KernelError
from ...sanitizer import hold_fault
from . import xla
from .inference import Abstract, infer_outputs
from .interface import Interface
from .jax_queue import NO_CALL, watch_queue

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    from ...protocol import AnyPackage
    from .interface import OpKernel

jax: Any = importlib.import_module("jax")
numpy: Any = importlib.import_module("numpy")  # which JAX needs too

# Keys that no field of a struct can have.
_BUFFER, _BYTES, _COMPLEX = "@buffer", "@bytes", "@complex"
_IN_WORDS = "@words"  # the buffer has one more dimension, which splits each element

Stage = Literal["initialize", "execute"]


class _Target(TypedDict, total=False):
    """An FFI target. XLA takes a name only once, so every import of a package shares it."""

    handlers: dict[tuple[str, Stage], object]  # by platform; they must live as long as XLA
    # What the handlers call, which is of the package's latest import.
    initialize: Callable[[xla.CallFrame], None]
    execute: Callable[[xla.CallFrame], None]


_targets: dict[str, _Target] = hooks.share("xla_targets", {})
_lock = hooks.share("xla_targets_lock", threading.Lock())

_loaded: dict[object, object] = {}  # the epoch in which each call's code was last loaded


class JaxOp:
    """A function of JAX arrays that launches a kernel. It is pickled by its settings."""

    def __init__(
        self, kernel: OpKernel, inputs: Sequence[str] | None, fixed: Mapping[str, Any]
    ) -> None:
        if kernel._linked:
            raise TypeError(f"{kernel.name} was linked at run time, so a program cannot name it")
        self._recipe = kernel, inputs, fixed
        self._interface, self._target = Interface(kernel, inputs, fixed), _target(kernel._package)
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        parameters = [inspect.Parameter(leaf.name, kind) for leaf in self._interface.inputs]
        self.__signature__ = inspect.Signature(parameters)
        self.__name__ = self.__qualname__ = kernel.name

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        values = self.__signature__.bind(*arguments, **named).arguments
        return _staged_call(self._interface, self._target, values)

    def __reduce__(self) -> tuple[Any, ...]:
        return JaxOp, self._recipe

    def __repr__(self) -> str:
        return f"<JAX op {self.__name__}{self.__signature__}>"


def _staged_call(interface: Interface, target: str, values: dict[str, Any]) -> Any:
    arrays: dict[str, Any] = {}
    for leaf in interface.inputs:
        value = values[leaf.name]
        if leaf.is_array and value is not None:
            arrays[leaf.name] = x = jax.numpy.asarray(value)
            values[leaf.name] = Abstract(x.shape, x.dtype.name)
        elif any(isinstance(part, jax.core.Tracer) for part in jax.tree.leaves(value)):
            raise TypeError(
                f"{interface.name}: {leaf.name} goes to the kernel by value, so it must be known "
                "while tracing. Make it static, or have the kernel take a pointer to it"
            )
        else:
            values[leaf.name] = jax.tree.map(_plain, value)

    results: dict[str, Any] = {
        leaf.name: arrays.get(leaf.name) for leaf in interface.inputs if leaf.is_written
    }
    # XLA allocates the scratch too, as results that nothing uses.
    allocated = [*interface.outputs, *interface.scratch]
    device = "cpu" if interface.matcher.takes_host and jax.default_backend() == "cpu" else None
    inferred = infer_outputs(interface, allocated, values, device)
    wide: dict[str, str] = {}  # the dtype of each scratch that JAX must hold as 32-bit words
    for leaf, output in zip(allocated, inferred, strict=True):
        fill = interface.allocated[leaf.path].fill
        item, shape = numpy.full((), 0 if fill is None else fill, output.dtype), output.shape
        if jax.dtypes.canonicalize_dtype(output.dtype) != output.dtype:
            if leaf not in interface.scratch:
                cause = f"{leaf.name} is {output.dtype}; set jax_enable_x64"
                raise TypeError(f"{interface.name}: {cause}")
            wide[leaf.name], item = output.dtype, item.reshape(1).view("uint32")
        results[leaf.name] = jax.ShapeDtypeStruct((*shape, *item.shape), item.dtype)
        if fill is not None:
            arrays[leaf.name] = jax.numpy.full(results[leaf.name].shape, item)
    written = [leaf for leaf in interface.leaves if leaf.name in results]
    returned = [leaf.name for leaf in written if leaf not in interface.scratch]
    made = [leaf.name for leaf in written if results[leaf.name] is not None]

    # If a name is both an input and its aliased result, the result's buffer wins.
    buffers = [*arrays.items(), *((name, results[name]) for name in made)]
    for index, (name, x) in enumerate(buffers):
        values[name] = {_BUFFER: [index, wide.get(name, x.dtype.name), name not in arrays]}
        if name in wide:
            values[name][_IN_WORDS] = True
    call = interface.arguments(interface.fixed | values) | interface.settings
    text = json.dumps([interface.name, call], default=_encoded)
    kinds = [jax.ShapeDtypeStruct(results[name].shape, results[name].dtype) for name in made]
    aliases = {index: made.index(name) for index, name in enumerate(arrays) if name in made}
    if interface.has_effect:
        from .jax_effects import ordered_call

        produced = ordered_call(target, list(arrays.values()), kinds, aliases, text)
    else:
        function = jax.ffi.ffi_call(
            target, kinds, vmap_method="sequential", input_output_aliases=aliases
        )
        produced = function(*arrays.values(), call=text)
    # Inside shard_map, JAX would treat a result as replicated, and sum its gradients.
    if axes := {axis for x in arrays.values() for axis in _varying_axes(x)}:
        produced = [
            jax.lax.pcast(y, tuple(axes - _varying_axes(y)), to="varying") for y in produced
        ]
    found = dict(zip(made, produced, strict=True))
    outputs = tuple(map(found.get, returned))
    return outputs[0] if len(outputs) == 1 else outputs or None


def _varying_axes(array: Any) -> set[str]:
    kind = jax.typeof(array)  # the attribute's name depends on the JAX version
    return set(kind.manual_axis_type.varying if hasattr(kind, "manual_axis_type") else kind.vma)


def _plain(number: Any) -> Any:
    return number.tolist() if hasattr(number, "tolist") else number


def _encoded(value: Any) -> Any:
    if isinstance(value, complex):
        return {_COMPLEX: [value.real, value.imag]}
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, bytes):
        return {_BYTES: value.hex()}
    raise TypeError(f"a JAX program cannot hold {value!r}. Give a number, or a list of numbers")


def _target(package: AnyPackage) -> str:
    name = f"aotc.{package.name}"
    with _lock:
        if name not in _targets:
            _register(name)
        _targets[name]["initialize"] = functools.partial(_load, package)
        _targets[name]["execute"] = functools.partial(_launch, package)
    watch_queue(name)
    return name


def _register(name: str) -> None:
    def handler(stage: Stage, platform: str) -> Any:
        made = xla.handler(lambda call: target[stage](call), is_for_gpus=platform == "CUDA")
        target["handlers"][platform, stage] = made
        return jax.ffi.pycapsule(made)

    target: _Target = {"handlers": {}}
    _targets[name] = target
    jax.ffi.register_ffi_target(name, handler("execute", "cpu"), platform="cpu")
    stages = {"initialize": handler("initialize", "CUDA"), "execute": handler("execute", "CUDA")}
    jax.ffi.register_ffi_target(name, stages, platform="CUDA")


class _Buffer:
    """An XLA buffer, as an array."""

    def __init__(self, address: int, shape: tuple[int, ...], dtype: str) -> None:
        self.dtype = jax.numpy.dtype(dtype)
        typestr = dtypes.element_type(dtype)[1]
        interface = {"version": 3, "data": (address, False), "shape": shape, "typestr": typestr}
        self.__cuda_array_interface__ = interface


class _HostBuffer(InterfaceView):
    """XLA takes a program on the CPU as done when it returns, even if its memory is pinned."""

    __slots__ = ()
    stays_on_host = True


class _NewHostBuffer(_HostBuffer):
    __slots__ = ()
    is_new_output = True


def _launch(package: AnyPackage, call: xla.CallFrame) -> None:
    if call.attribute != NO_CALL.encode():
        kernel, named = _read_call(package, call)
        try:
            kernel(**named, stream=call.stream)
        except KernelError as error:
            hold_fault(error)
            raise


def _load(package: AnyPackage, call: xla.CallFrame) -> None:
    """Load a call's code in XLA's initialize stage, which comes before each run of a program.

    Loading may wait for the GPU. In the execute stage it could wait for a collective of the same
    program, whose peers are waiting for this thread.
    """
    shapes = tuple(shape for _, shape in call.buffers)
    key = package.name, call.attribute, call.stream, shapes
    epoch = hooks.epochs[-1]
    if call.attribute != NO_CALL.encode() and _loaded.get(key) is not epoch:
        kernel, named = _read_call(package, call)
        plan = kernel._plan((), named | {"stream": call.stream})
        kernel._submit(plan, plan.backend(), check_only=True, may_tune=False)
        _loaded[key] = epoch


def _read_call(package: AnyPackage, call: xla.CallFrame) -> tuple[Any, dict[str, Any]]:
    def decoded(fields: dict[str, Any]) -> Any:
        if _BUFFER in fields:
            index, dtype, is_new = fields[_BUFFER]
            address, shape = call.buffers[index]
            buffer = _Buffer(address, shape[:-1] if _IN_WORDS in fields else shape, dtype)
            if call.stream is None:
                kind = _NewHostBuffer if is_new else _HostBuffer
                return kind(buffer, buffer.__cuda_array_interface__, is_host=True)
            return buffer
        if _BYTES in fields:
            return bytes.fromhex(fields[_BYTES])
        return complex(*fields[_COMPLEX]) if _COMPLEX in fields else fields

    name, named = json.loads(call.attribute, object_hook=decoded)
    module, _, inner = name.partition(".")
    kernel = getattr(package.kernel(module), inner) if inner else package.kernel(module)
    return kernel, named
