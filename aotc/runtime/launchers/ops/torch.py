"""`kernel.torch_op()`: a `torch.library` op, with its schema, its fake and its autograd kernel."""

from __future__ import annotations

import hashlib
import importlib
import operator
import threading
from typing import TYPE_CHECKING, Any

from .inference import Abstract, infer_outputs
from .interface import Interface, Leaf

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

torch: Any = importlib.import_module("torch")
forward_ad: Any = importlib.import_module("torch.autograd.forward_ad")

_SCHEMA_TYPES = {"int": "SymInt", "int[]": "SymInt[]", "complex": "Scalar"}

# The op's two dispatcher kernels. They are generated for each op, since a loop over the arguments
# would double their cost. `autograd` launches directly if nothing needs a gradient, and no mode or
# tensor subclass is below it in the dispatch order.
_KERNELS = """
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

_ops: dict[str, _Op] = {}
_lock = threading.Lock()


def torch_op(
    kernel: Any,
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
    with _lock:
        if name not in _ops:
            _ops[name] = _Op(interface, name, settings)
        op = _ops[name]
        is_alike = (op.interface.kernel, op.settings) == (kernel, settings)
        if not is_alike or (backward and op.gradient not in (None, (backward, setup_context))):
            raise _taken(kernel, op.overload)
        if backward:
            op.set_backward(backward, setup_context)
    return op.overload


def _taken(kernel: Any, op: object) -> ValueError:
    return ValueError(f"{kernel.name}: there is another op {op}. Give this one a name=")


class _Code(str):
    def __repr__(self) -> str:
        return str(self)


class _Op:
    def __init__(self, interface: Interface, name: str, settings: str) -> None:
        self.interface, self.settings = interface, settings
        self.gradient: tuple[Any, Any] | None = None
        self._function: Any = None
        self._plain: set[int] = set()  # the dispatch key sets that can launch directly
        launch, autograd = self._kernels()
        namespace = interface.kernel._package.name.replace(".", "_")
        if hasattr(getattr(torch.ops, namespace), name):
            raise _taken(interface.kernel, f"{namespace}.{name}")
        # The op stays registered only while this object lives.
        library = self._library = torch.library.Library(namespace, "FRAGMENT")
        library.define(name + self._schema(), tags=[torch.Tag.pt2_compliant_tag])
        library.impl(name, launch, "CompositeExplicitAutograd")
        library.impl(name, autograd, "Autograd", with_keyset=True)
        torch.library.register_fake(f"{namespace}::{name}", self._fake, lib=library)
        self.overload = getattr(getattr(torch.ops, namespace), name).default

    def set_backward(self, backward: Any, setup_context: Any) -> None:
        def forward(ctx: Any, *inputs: Any) -> Any:
            output = self._below_autograd(inputs)
            if setup_context:
                setup_context(ctx, inputs, output)
            return output

        self.gradient = backward, setup_context
        methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
        self._function = type(self.overload._opname, (torch.autograd.Function,), methods)

    def _schema(self) -> str:
        def declared(at: int, leaf: Leaf) -> str:
            if leaf.is_array:
                return f"Tensor{f'(a{at}!)' * leaf.is_written}? {leaf.name}"
            kind, *others = leaf.kinds
            return f"{'Scalar' if others else _SCHEMA_TYPES.get(kind, kind)} {leaf.name}"

        inputs = ", ".join(declared(*pair) for pair in enumerate(self.interface.inputs))
        outputs = ", ".join(["Tensor"] * len(self.interface.outputs))
        return f"({inputs}) -> {outputs if outputs == 'Tensor' else f'({outputs})'}"

    def _kernels(self) -> tuple[Any, Any]:
        interface = self.interface
        inputs = {leaf.name: _Code(f"a{at}") for at, leaf in enumerate(interface.inputs)}
        constants = interface.fixed | interface.settings
        names = {name: _Code(f"c{at}") for at, name in enumerate(constants)}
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
        return scope["launch"], scope["autograd"]

    def _copied(self, *inputs: Any) -> list[Any] | None:
        """Copy the read-only inputs that are strided or misaligned, such as a sum's gradient.

        Returns the new inputs, or None if nothing was copied. If the op takes integers, one may be
        a stride, so a strided input is left alone.
        """
        copies, may_restride = list(inputs), not self.interface.takes_integers
        for at, (leaf, x) in enumerate(zip(self.interface.inputs, inputs, strict=True)):
            if not leaf.is_array or leaf.is_written or x is None:
                continue
            is_dense = x.is_contiguous()
            if (is_dense and x.data_ptr() % _ALIGNMENT) or (not is_dense and may_restride):
                copies[at] = x.clone(memory_format=torch.contiguous_format)
        return None if all(map(operator.is_, copies, inputs)) else copies

    def _differentiate(self, keyset: Any, *inputs: Any) -> Any:
        """The slow autograd path. It raises where PyTorch's default would drop a gradient."""
        below, keys = keyset & torch._C._after_autograd_keyset, torch._C.DispatchKey
        if below.highestPriorityTypeId() in (keys.CPU, keys.CUDA):
            self._plain.add(keyset.raw_repr())
        name, tensors = self.interface.name, [x for x in inputs if isinstance(x, torch.Tensor)]
        if any(forward_ad.unpack_dual(x).tangent is not None for x in tensors):
            raise NotImplementedError(f"{name} has no forward-mode derivative. Use reverse mode")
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
        pairs = zip(self.interface.inputs, inputs, strict=True)
        self._deny_gradients([x for leaf, x in pairs if leaf.is_written], sources)
        output = self._below_autograd(inputs)
        self._deny_gradients(output if isinstance(output, tuple) else [output], sources)
        return output

    def _deny_gradients(self, results: Sequence[Any], sources: list[Any]) -> None:
        for x in results:
            if x is not None and (x.is_floating_point() or x.is_complex()):
                _NoBackward.apply(x, self.interface.name, *sources)

    def _below_autograd(self, inputs: tuple[Any, ...]) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return self.overload(*inputs)

    def _fake(self, *inputs: Any) -> Any:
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
            for output in infer_outputs(self.interface, values, device)
        )
        return outputs[0] if len(outputs) == 1 else outputs


class _NoBackward(torch.autograd.Function):  # type: ignore[misc]
    """Links a tensor to its sources in the autograd graph, with a backward that raises."""

    @staticmethod
    def forward(ctx: Any, tensor: Any, kernel: str, *sources: Any) -> Any:
        ctx.kernel = kernel
        ctx.mark_dirty(tensor)
        return tensor

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> Any:
        raise RuntimeError(
            f"{ctx.kernel} has no gradient. Give its torch_op a backward=, or detach its inputs"
        )
