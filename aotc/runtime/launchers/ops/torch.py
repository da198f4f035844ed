"""`kernel.torch_op()`: a `torch.library` op, with its schema, its fake and its autograd kernel."""

from __future__ import annotations

import hashlib
import importlib
import operator
import pickle
import sys
import threading
from types import FunctionType
from typing import TYPE_CHECKING, Any

from ... import hooks
from ...arrays.autograd import deny_gradients, forward_ad, refuse_tangents
from ...arrays.torch import TorchView
from .inference import Abstract, infer_outputs
from .interface import Interface, Leaf, OpKernel
from .torch_cache import tag_caches

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    from ...protocol import AnyTorchOp

torch: Any = importlib.import_module("torch")

_SCHEMA_TYPES = {"int": "SymInt", "int[]": "SymInt[]", "complex": "Scalar"}

# The op's dispatcher kernels. They are generated for each op, since a loop over the arguments would
# double their cost. `autograd` launches directly if nothing needs a gradient, and no mode or tensor
# subclass is below it in the dispatch order.
_KERNELS = """
def call({inputs}):
    return kernel({call})

def launch({inputs}):
    try:
        return kernel({call})
    except ValueError:
        if not (copies := copied({inputs})):
            raise
    return launch(*copies)

def autograd(keyset, {inputs}):
    if (
        keyset.raw_repr() not in plain
        or (is_grad_enabled() and ({needs_grad}))
        or forward_ad._current_level >= 0
    ):
        return differentiate(keyset, {inputs})
    try:
        return kernel({call})
    except ValueError:
        pass
    return launch({inputs})
"""

_ALIGNMENT = 64  # the minimum for a newly allocated tensor, on any device

# Every package's ops, by qualified name. They outlive an import of the package, as PyTorch's
# registry does.
_ops: dict[str, AnyTorchOp] = hooks.share("torch_ops", {})
_lock = hooks.share("torch_ops_lock", threading.RLock())


def torch_op(
    kernel: OpKernel,
    name: str | None,
    inputs: Sequence[str] | None,
    backward: Callable[..., Any] | None,
    setup_context: Callable[..., Any] | None,
    fixed: Mapping[str, Any],
) -> Any:
    interface = Interface(kernel, inputs, fixed)
    names = [leaf.name for leaf in interface.inputs]
    settings = repr([names, *sorted((interface.fixed | interface.settings).items())])
    if name is None:
        suffix = "_" + hashlib.sha256(settings.encode()).hexdigest()[:8]
        name = kernel.name.replace(".", "_") + suffix * bool(fixed or inputs)
    if not (name.isidentifier() and name.isascii()):
        raise ValueError(f"{kernel.name}: name: {name!r} is no name for an op. Give one as name=")
    if setup_context and not backward:
        raise TypeError(f"{kernel.name}: setup_context= needs backward=")
    if not any(leaf.is_array for leaf in interface.inputs):
        raise TypeError(f"{kernel.name}: an op needs a tensor among its inputs, for its device")
    written = [leaf.path for leaf in interface.inputs if leaf.is_written]
    if backward and written:
        raise TypeError(
            f"{kernel.name}: PyTorch cannot differentiate an op that writes an input, as it may "
            f"{', '.join(written)}. In kernels.toml, list each in `outputs`; or, if the kernel "
            f'only reads it, add elements = {{ "{written[0]}" = "const" }}'
        )
    qualified = f"{kernel._package.name.replace('.', '_')}::{name}"
    with _lock:
        op = _ops.get(qualified)
        if not isinstance(op, _Op):  # there is none, or only that of an earlier import
            op = _ops[qualified] = _Op(interface, qualified, settings, op)
            op.recipe = kernel, name, inputs, dict(fixed)
        elif (op.interface.kernel, op.settings) != (kernel, settings):
            raise _taken(kernel, op.overload)
        if backward:
            op.set_backward(backward, setup_context)
    return op.overload


def _unpickled(recipe: tuple[Any, ...], gradient: tuple[Any, Any]) -> Any:
    kernel, name, inputs, fixed = recipe
    return torch_op(kernel, name, inputs, *gradient, fixed)


def _is_redefinition(old: Any, new: Any) -> bool:
    """Whether `new` is the same function, or what running its definition again has made."""
    if old == new:
        return True
    if not (isinstance(old, FunctionType) and isinstance(new, FunctionType)):
        return False
    # A lambda's name, or a local function's, says nothing of which one it is.
    if "<" in old.__qualname__:
        holds_values = old.__closure__ or old.__defaults__ or old.__kwdefaults__
        return old.__code__ == new.__code__ and not holds_values
    is_named_alike = (old.__module__, old.__qualname__) == (new.__module__, new.__qualname__)
    return is_named_alike and old.__code__ is not new.__code__  # a loop reuses the code


def _forget_compiled_graphs() -> None:
    if "torch._dynamo" in sys.modules:
        torch.compiler.reset()


def _taken(kernel: OpKernel, op: object) -> ValueError:
    return ValueError(f"{kernel.name}: there is another op {op}. Give this one a name=")


class _Code(str):
    def __repr__(self) -> str:
        return str(self)


class _HostTensor(TorchView):
    """A tensor of an op whose tensors are all on the CPU. PyTorch expects it to run there."""

    __slots__ = ()
    stays_on_host = True


class _Op:
    recipe: tuple[Any, ...]  # what makes it again in another process

    def __init__(
        self, interface: Interface, name: str, settings: str, earlier: AnyTorchOp | None
    ) -> None:
        self.interface, self.settings = interface, settings
        self.gradient: tuple[Any, Any] = None, None
        self._function: Any = None
        self._plain: set[int] = set()  # the dispatch key sets that can launch directly
        self._call, launch, autograd = self._kernels()
        namespace, _, own_name = name.partition("::")
        schema = own_name + self._schema(is_functional=False)
        if earlier:
            earlier.retire()
            _forget_compiled_graphs()
        elif hasattr(getattr(torch.ops, namespace), own_name):
            raise _taken(interface.kernel, f"{namespace}.{own_name}")

        # The op stays registered only while its libraries live. Keeping an earlier import's
        # definition keeps the op that its callers hold.
        if earlier and earlier.definition[0] == schema:
            self.definition: tuple[str, Any] = earlier.definition
        else:
            if earlier:
                earlier.definition[1]._destroy()
            self.definition = schema, torch.library.Library(namespace, "FRAGMENT")
            self.definition[1].define(schema, tags=[torch.Tag.pt2_compliant_tag])
        self.overload = getattr(getattr(torch.ops, namespace), own_name).default
        self.overload.__reduce_ex__ = self._reduce

        library = self._library = torch.library.Library(namespace, "FRAGMENT")
        library.impl(own_name, launch, "CompositeExplicitAutograd")
        library.impl(own_name, self._launch_on_host, "CPU")
        library.impl(own_name, autograd, "Autograd", with_keyset=True)
        torch.library.register_fake(name, self._fake, lib=library)
        if interface.has_effect:
            self._declare_effect(name)

    def retire(self) -> None:
        """Unregister all but the definition, for a new import of the package to replace it."""
        self._library._destroy()

    def description(self) -> list[Any]:
        """All that a compiled graph takes from the op. A module's name hashes its contents."""
        modules = self.interface.kernel._package.kernel_modules
        return [" ".join([self.definition[0], self.settings, *modules.values()]), *self.gradient]

    def set_backward(self, backward: Any, setup_context: Any) -> None:
        def forward(ctx: Any, *inputs: Any) -> Any:
            output = self._below_autograd(inputs)
            if setup_context:
                setup_context(ctx, inputs, output)
            return output

        gradient = backward, setup_context
        if self._function and gradient != self.gradient:
            if not all(map(_is_redefinition, self.gradient, gradient)):
                raise _taken(self.interface.kernel, self.overload)
            _forget_compiled_graphs()
        self.gradient = gradient
        methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
        self._function = type(self.overload._opname, (torch.autograd.Function,), methods)

    def _reduce(self, protocol: int) -> tuple[Any, ...]:
        """A local `backward` has no name to be pickled by, so the other process must give it."""
        try:
            pickle.dumps(self.gradient)
        except (AttributeError, TypeError, pickle.PicklingError):
            return _unpickled, (self.recipe, (None, None))
        return _unpickled, (self.recipe, self.gradient)

    def _schema(self, *, is_functional: bool) -> str:
        """If `is_functional`, the op leaves its inputs alone, and also returns the written ones."""

        def declared(position: int, leaf: Leaf) -> str:
            if leaf.is_array:
                mark = f"(a{position}!)" if leaf.is_written and not is_functional else ""
                return f"Tensor{mark}? {leaf.name}"
            kind, *others = leaf.kinds
            return f"{'Scalar' if others else _SCHEMA_TYPES.get(kind, kind)} {leaf.name}"

        inputs = ", ".join(declared(*pair) for pair in enumerate(self.interface.inputs))
        count = len(self.interface.outputs) + (len(self._written()) if is_functional else 0)
        outputs = ", ".join(["Tensor"] * count)
        return f"({inputs}) -> {outputs if count == 1 else f'({outputs})'}"

    def _written(self) -> list[int]:
        return [position for position, leaf in enumerate(self.interface.inputs) if leaf.is_written]

    def _declare_effect(self, name: str) -> None:
        """Keep torch.compile from dropping, merging or reordering the op's calls."""
        library, effects = self._library, importlib.import_module("torch._higher_order_ops.effects")
        if self._written():
            # PyTorch ignores the effect of an op that writes an input. So a graph gets a twin,
            # which returns what this one writes.
            mode = torch._subclasses.functional_tensor.FunctionalTensorMode
            torch.library.register_torch_dispatch(name, mode, self._through_twin, lib=library)
            name += "_functional"
            own_name = name.partition("::")[2]
            schema = own_name + self._schema(is_functional=True)
            library.define(schema, tags=[torch.Tag.pt2_compliant_tag])
            library.impl(own_name, self._on_copies, "CompositeExplicitAutograd")
        library._register_effectful_op(name, effects._EffectType.ORDERED)

    def _on_copies(self, *inputs: Any) -> Any:
        """The twin. It returns an empty tensor in place of a written one that is None."""
        given, like = list(inputs), next(x for x in inputs if isinstance(x, torch.Tensor))
        for position in self._written():
            if inputs[position] is not None:  # with the same strides, which an integer may state
                x = inputs[position]
                copy = x.new_empty_strided(x.shape, x.stride()).copy_(x)
                given = [_in_copy(each, x, copy) for each in given]
        outputs = _as_tuple(self.overload(*given))
        for position in self._written():
            outputs += (like.new_empty(0) if given[position] is None else given[position],)
        return outputs[0] if len(outputs) == 1 else outputs

    def _through_twin(self, mode: Any, op: Any, types: Any, inputs: Any, named: Any) -> Any:
        twin = getattr(getattr(torch.ops, op.namespace), f"{op._opname}_functional").default
        count = len(self.interface.outputs)
        with mode:
            results = _as_tuple(twin(*inputs))
            for position, result in zip(self._written(), results[count:], strict=True):
                if inputs[position] is not None:
                    inputs[position].copy_(result)
        return results[0] if count == 1 else results[:count] or None

    def _kernels(self) -> tuple[Any, Any, Any]:
        interface = self.interface
        inputs = {
            leaf.name: _Code(f"a{position}") for position, leaf in enumerate(interface.inputs)
        }
        constants = interface.fixed | interface.settings
        names = {name: _Code(f"c{position}") for position, name in enumerate(constants)}
        arguments = interface.arguments(inputs | {name: names[name] for name in interface.fixed})
        call = [str(arguments.get(name, "...")) for name in interface.signature.names]
        while call[-1] == "...":
            call.pop()
        tensors = (inputs[leaf.name] for leaf in interface.inputs if leaf.is_array)
        source = _KERNELS.format(
            inputs=", ".join(inputs.values()),
            call=", ".join(call + [f"{name}={names[name]}" for name in interface.settings]),
            needs_grad=" or ".join(f"{x} is not None and {x}.requires_grad" for x in tensors),
        )
        scope = {str(names[name]): value for name, value in constants.items()}
        scope |= {"kernel": interface.kernel, "copied": self._copied, "plain": self._plain}
        scope |= {"differentiate": self._differentiate, "is_grad_enabled": torch.is_grad_enabled}
        scope |= {"forward_ad": forward_ad}
        exec(compile(source, f"<the op of {interface.name}>", "exec"), scope)  # noqa: S102
        return scope["call"], scope["launch"], scope["autograd"]

    def _launch_on_host(self, *inputs: Any) -> Any:
        try:
            return self._call(*(_HostTensor(x, None) if torch.is_tensor(x) else x for x in inputs))
        except ValueError:
            if not (copies := self._copied(*inputs)):
                raise
        return self._launch_on_host(*copies)

    def _copied(self, *inputs: Any) -> list[Any] | None:
        """Copy the read-only inputs that are strided or misaligned, such as a sum's gradient.

        Returns the new inputs, or None if nothing was copied. If the op takes integers, one may be
        a stride, so a strided input is left alone.
        """
        copies, may_restride = list(inputs), not self.interface.takes_integers
        for position, (leaf, x) in enumerate(zip(self.interface.inputs, inputs, strict=True)):
            if not leaf.is_array or leaf.is_written or x is None:
                continue
            is_dense = x.is_contiguous()
            if (is_dense and x.data_ptr() % _ALIGNMENT) or (not is_dense and may_restride):
                copies[position] = x.clone(memory_format=torch.contiguous_format)
        return None if all(map(operator.is_, copies, inputs)) else copies

    def _differentiate(self, keyset: Any, *inputs: Any) -> Any:
        """The slow autograd path. It raises where PyTorch's default would drop a gradient."""
        below, keys = keyset & torch._C._after_autograd_keyset, torch._C.DispatchKey
        if below.highestPriorityTypeId() == keys.CUDA:
            self._plain.add(keyset.raw_repr())
        name, tensors = self.interface.name, [x for x in inputs if isinstance(x, torch.Tensor)]
        refuse_tangents(name, tensors)
        sources = [x for x in tensors if x.requires_grad]
        if not (sources and torch.is_grad_enabled()):
            return self._below_autograd(inputs)
        if torch._C._are_functorch_transforms_active():
            raise NotImplementedError(
                f"{name}: torch.func cannot differentiate a custom op. Use torch.autograd.grad, "
                "or call the op from an autograd.Function"
            )
        if self._function:
            return self._function.apply(*inputs)
        deny_gradients(name, [inputs[position] for position in self._written()], sources)
        with torch.no_grad():
            output = self._below_autograd(inputs)
        deny_gradients(name, _as_tuple(output), sources)
        return output

    def _below_autograd(self, inputs: tuple[Any, ...]) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return self.overload(*inputs)

    def _fake(self, *inputs: Any) -> Any:
        # A compile runs the fake before it looks into any cache, and then many times more.
        tracing = torch._guards.TracingContext.try_get()
        if tracing and getattr(tracing, "aotc_ops_tagged", 0) != len(_ops):
            tracing.aotc_ops_tagged = len(_ops)
            tag_caches([op.description() for _, op in sorted(_ops.items())])
        values = {leaf.name: x for leaf, x in zip(self.interface.inputs, inputs, strict=True)}
        tensors = {name: x for name, x in values.items() if isinstance(x, torch.Tensor)}
        # One meta tensor among real ones dispatches the call here, and nothing would be computed.
        if len({x.is_meta for x in tensors.values()}) > 1:
            name = next(name for name, x in tensors.items() if x.is_meta)
            raise ValueError(f"{self.interface.name}: {name} is a meta tensor, but others are not")
        if not self.interface.outputs:
            return None
        # Prefer a GPU tensor: a CPU one may be pinned.
        like = min(tensors.values(), key=lambda x: x.is_cpu)
        for name, x in tensors.items():
            values[name] = Abstract(x.shape, str(x.dtype).removeprefix("torch."), x.stride())
        device = None if like.is_meta else str(like.device)
        outputs = tuple(
            like.new_empty(output.shape, dtype=getattr(torch, output.dtype))
            for output in infer_outputs(self.interface, self.interface.outputs, values, device)
        )
        return outputs[0] if len(outputs) == 1 else outputs


def _in_copy(value: Any, written: Any, copy: Any) -> Any:
    """An input, as a view of `copy` if it lists the same elements as `written`."""
    if value is written:
        return copy
    if not (torch.is_tensor(value) and torch._C._is_alias_of(value, written)):
        return value
    if (value.dtype, value.storage_offset()) != (written.dtype, written.storage_offset()):
        return value
    are_dense = value.is_contiguous() and written.is_contiguous()
    if are_dense and value.numel() == written.numel():
        return copy.view(value.shape)
    return copy if (value.shape, value.stride()) == (written.shape, written.stride()) else value


def _as_tuple(result: Any) -> tuple[Any, ...]:
    return result if isinstance(result, tuple) else () if result is None else (result,)
