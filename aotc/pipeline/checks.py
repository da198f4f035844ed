"""Holding the manifest to the signatures that the compiler found."""

from __future__ import annotations

from collections.abc import Sequence

from aotc.binary.ctype import Argument, Enum, Pointer, Scalar
from aotc.codegen.model import BuiltVariant, prototype
from aotc.codegen.names import argument_positions
from aotc.errors import BuildError, suggest
from aotc.manifest.expressions import Expression
from aotc.manifest.model import Kernel
from aotc.runtime.arrays.dtypes import TYPESTRS
from aotc.runtime.targets import capability_of, is_ptx

_HOPPER = 90


def check_kernel(kernel: Kernel, variants: Sequence[BuiltVariant]) -> None:
    pointers: dict[str, None] = {}
    for arguments, built in {built.arguments: built for built in reversed(variants)}.items():
        by_name = {name: arguments[at] for name, at in argument_positions(arguments).items()}
        pointers |= {name: None for name, a in by_name.items() if isinstance(a.type, Pointer)}
        for param in kernel.params:
            if param in by_name:
                raise (kernel.key / "params" / param).error(
                    f"{built.variant.name} has an argument of the same name",
                    "Rename one of them: a call names both by keyword.",
                )
        for expressions in (*kernel.shape.values(), kernel.tune_key):
            for expression in expressions:
                _check_names(expression, by_name, built)
    for name in kernel.strided:
        if name not in pointers:
            raise (kernel.key / "strided").error(
                f"`{name}` is not a pointer argument", suggest(name, pointers, "pointers")
            )
    _check_tuning(kernel, variants)
    for built in variants:
        _check_block(built)
        _check_cluster(built)
        _check_grid_unit(built)


def _check_names(
    expression: Expression, arguments: dict[str, Argument], built: BuiltVariant
) -> None:
    params = built.variant.params
    for name in (*expression.names, *expression.arrays):
        if name not in arguments and name not in params:
            raise expression.error(
                f"uses `{name}`, which is neither a param nor an argument of {built.variant.name}",
                suggest(name, [*params, *arguments], "names"),
            )
    for name in expression.operands():
        if isinstance(params.get(name), str):
            raise expression.error(
                f"computes with {name}, which is the string {params[name]!r}",
                "List its values without quotes.",
            )
    for name in expression.arrays:
        if name in params or not isinstance(arguments[name].type, Pointer):
            raise expression.error(f"treats `{name}` as an array", f"Use `{name}` by itself.")
    for name in set(expression.names) - set(params):
        kind = arguments[name].type
        if isinstance(kind, Pointer):
            raise expression.error(
                f"uses the pointer `{name}` as a number", f"Write {name}.size or {name}.shape[0]."
            )
        is_real = isinstance(kind, Scalar) and kind.dtype in TYPESTRS and kind.dtype[0] != "c"
        if not is_real and not isinstance(kind, Enum):
            raise expression.error(
                f"uses `{name}`, but cannot compute with a {arguments[name].spelling}",
                "Use an integer argument, or pass the launch option in each call.",
            )


def _check_tuning(kernel: Kernel, variants: Sequence[BuiltVariant]) -> None:
    firsts: dict[tuple[object, ...], BuiltVariant] = {}
    for built in variants:
        fixed = tuple(v for name, v in built.variant.params.items() if name not in kernel.tune)
        first = firsts.setdefault(fixed, built)
        if first.arguments != built.arguments:
            raise (kernel.key / "tune").error(
                f"a tuned param changes the signature: {first.variant.name} takes "
                f"{prototype(first.arguments)}, but {built.variant.name} takes "
                f"{prototype(built.arguments)}",
                "Tune only params that a caller need not know of.",
            )


def _check_block(built: BuiltVariant) -> None:
    block = built.variant.fixed("block")
    for target, entry in built.entries.items() if block else ():
        most, required = entry.function.max_threads, entry.function.required_block
        threads = block[0] * block[1] * block[2]
        if required not in (None, block):
            limit = f"is not the {required} of its __block_size__"
        elif most is not None and threads > most:
            limit = (
                f"has {threads} threads, but __launch_bounds__ or threads_per_block allow {most}"
            )
        else:
            continue
        raise BuildError(
            (built.variant.kernel.key / "block").place,
            f"the block of {built.variant.name} {limit} on {target}",
            "Change `block` or the kernel, so that they agree.",
        )


def _check_grid_unit(built: BuiltVariant) -> None:
    """The loader cannot ask which target the driver took, so those with clusters must agree."""
    functions = [entry.function for entry in built.by_target.values()]
    if len({f.blocks_are_clusters for f in functions if f.required_cluster}) > 1:
        raise BuildError(
            built.variant.kernel.key.place,
            f"{built.variant.name} has __block_size__ on some targets, and __cluster_dims__ alone "
            "on others",
            "Declare its clusters in one way for all of them.",
        )


def _check_cluster(built: BuiltVariant) -> None:
    kernel, cluster = built.variant.kernel, built.variant.fixed("cluster")
    for target, entry in built.by_target.items() if "cluster" in kernel.shape else ():
        required = entry.function.required_cluster
        if capability_of(target) < _HOPPER and not is_ptx(target):
            cause, remedy = f"{target} has no clusters", "Give the kernel `targets` from sm_90."
        elif cluster and required not in (None, cluster):
            cause, remedy = f"its __cluster_dims__ are {required}", "Leave `cluster` out."
        else:
            continue
        place = (kernel.key / "cluster").place
        raise BuildError(place, f"{built.variant.name} has a `cluster`, but {cause}", remedy)
