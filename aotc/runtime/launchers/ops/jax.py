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
from typing import TYPE_CHECKING, Any

from ...arrays import dtypes
from . import xla
from .inference import Abstract, infer_outputs
from .interface import Interface

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

jax: Any = importlib.import_module("jax")

# Keys that no field of a struct can have.
_BUFFER, _BYTES, _COMPLEX = "@buffer", "@bytes", "@complex"

_handlers: dict[str, dict[str, Any]] = {}  # by target and platform; kept alive here for XLA
_lock = threading.Lock()


def jax_op(
    kernel: Any, inputs: Sequence[str] | None, fixed: Mapping[str, Any]
) -> Callable[..., Any]:
    if kernel._linked:
        raise TypeError(f"{kernel.name} was linked at run time, so a program cannot name it")
    interface, target = Interface(kernel, inputs, fixed), _target(kernel._package)
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature([inspect.Parameter(leaf.name, kind) for leaf in interface.inputs])

    def op(*arguments: Any, **named: Any) -> Any:
        return _trace(interface, target, signature.bind(*arguments, **named).arguments)

    op.__name__ = op.__qualname__ = kernel.name
    op.__signature__ = signature  # type: ignore[attr-defined]
    return op


def _trace(interface: Interface, target: str, values: dict[str, Any]) -> Any:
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
    for leaf, output in zip(interface.outputs, infer_outputs(interface, values), strict=True):
        if jax.dtypes.canonicalize_dtype(output.dtype) != output.dtype:
            raise TypeError(f"{interface.name}: {leaf.name} is {output.dtype}; set jax_enable_x64")
        results[leaf.name] = jax.ShapeDtypeStruct(output.shape, output.dtype)
        if interface.fills[leaf.path] == "zeros":
            arrays[leaf.name] = jax.numpy.zeros(output.shape, output.dtype)
    returned = [leaf.name for leaf in interface.leaves if leaf.name in results]
    made = [name for name in returned if results[name] is not None]

    # If a name is both an input and its aliased result, the result's buffer wins.
    buffers = [*arrays.items(), *((name, results[name]) for name in made)]
    values |= {name: {_BUFFER: [at, x.dtype.name]} for at, (name, x) in enumerate(buffers)}
    call = interface.arguments(interface.fixed | values) | interface.settings
    function = jax.ffi.ffi_call(
        target,
        [jax.ShapeDtypeStruct(results[name].shape, results[name].dtype) for name in made],
        vmap_method="sequential",
        input_output_aliases={at: made.index(n) for at, n in enumerate(arrays) if n in made},
    )
    text = json.dumps([interface.name, call], default=_encoded)
    produced = function(*arrays.values(), call=text)
    # Inside shard_map, JAX would treat a result as replicated, and sum its gradients.
    if axes := {axis for x in arrays.values() for axis in _varying_axes(x)}:
        produced = [
            jax.lax.pcast(y, tuple(axes - _varying_axes(y)), to="varying") for y in produced
        ]
    found = dict(zip(made, produced, strict=True))
    return found.get(returned[0]) if len(returned) == 1 else tuple(map(found.get, returned))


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


def _target(package: Any) -> str:
    name = f"aotc.{package.name}"
    with _lock:
        if name not in _handlers:
            run = functools.partial(_launch, package)
            handlers = {own: xla.handler(run, is_for_gpus=own == "CUDA") for own in ("cpu", "CUDA")}
            for platform, handler in handlers.items():
                jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(handler), platform=platform)
            _handlers[name] = handlers
    return name


class _Buffer:
    """An XLA buffer, exposed through the host or the CUDA array interface."""

    __len__ = None  # a host array needs this attribute, or it is taken for a NumPy scalar

    def __init__(self, address: int, shape: tuple[int, ...], dtype: str, is_host: bool) -> None:
        self.dtype = jax.numpy.dtype(dtype)
        typestr = dtypes.element_type(dtype)[1]
        interface = {"version": 3, "data": (address, False), "shape": shape, "typestr": typestr}
        setattr(self, "__array_interface__" if is_host else "__cuda_array_interface__", interface)


def _launch(package: Any, call: xla.Call) -> None:
    def decoded(fields: dict[str, Any]) -> Any:
        if _BUFFER in fields:
            at, dtype = fields[_BUFFER]
            address, shape = call.buffers[at]
            return _Buffer(address, shape, dtype, is_host=call.stream is None)
        if _BYTES in fields:
            return bytes.fromhex(fields[_BYTES])
        return complex(*fields[_COMPLEX]) if _COMPLEX in fields else fields

    name, named = json.loads(call.attribute, object_hook=decoded)
    module, _, inner = name.partition(".")
    kernel = getattr(package.kernel(module), inner) if inner else package.kernel(module)
    kernel(**named, stream=call.stream)
