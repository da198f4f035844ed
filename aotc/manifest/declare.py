"""A variant's `Declaration`, from its kernel's `signature` and its params."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from aotc.binary.ctype import Argument, Pointer, Scalar
from aotc.manifest.expressions import parse_expression
from aotc.manifest.keys import Key
from aotc.manifest.signature import NONE, TRITON_TYPES, Declaration, Descriptor, parse_argument
from aotc.manifest.triton import GLOBAL_SCRATCH, IS_ALIGNED, OPTIONS, TritonTable
from aotc.manifest.variants import Variant
from aotc.runtime.arrays import TENSOR_MAP_SIZE


def declare(variant: Variant, types: Mapping[str, str]) -> Declaration:
    """`types` is the `signature`, rendered. Raises InputError for a type that cannot serve."""
    if variant.kernel.triton:
        return _for_triton(variant, variant.kernel.triton, types)
    key = variant.kernel.key / "signature"
    return Declaration(tuple(parse_argument(name, types[name], key / name) for name in types))


def _for_triton(variant: Variant, triton: TritonTable, types: Mapping[str, str]) -> Declaration:
    kernel, params, key = variant.kernel, variant.params, variant.kernel.key / "signature"
    multiples = triton.multiples if params.get(IS_ALIGNED) else {}
    values: dict[str, object] = {name: params[name] for name in OPTIONS if name in params}
    arguments = []
    for each in triton.function.arguments:
        name = each.name
        if name in params or kernel.signature.get(name) == NONE:
            values[name] = params.get(name, NONE)
        elif types.get(name) == NONE:
            cause = "it is None in only some variants, but all must take the same arguments"
            remedy = "Give the two forms a table each, with the same `entry`."
            raise (key / name).error(cause, remedy)
        elif name in types and each.is_constexpr:  # its value is a type
            values[name] = f"tl.{_dtype(parse_argument(name, types[name], key / name), key / name)}"
        elif name in types:
            argument = parse_argument(name, types[name], key / name)
            _check(argument, key / name, is_multiple=name in triton.multiples)
            _check_width(argument, each.annotation, key / name)
            if isinstance(argument.type, Pointer) and name in triton.block_shapes:
                is_const = argument.type.const or kernel.contract.maps[name].is_readonly
                mapped = replace(argument.type, const=is_const, size=TENSOR_MAP_SIZE, is_map=True)
                argument = replace(argument, type=mapped)
            arguments.append(argument)
    if GLOBAL_SCRATCH in types:
        arguments.append(parse_argument(GLOBAL_SCRATCH, types[GLOBAL_SCRATCH], key))
    values |= {"launch_cooperative_grid": True} if kernel.cooperative else {}
    return Declaration(
        tuple(arguments),
        tuple((name, repr(value)) for name, value in values.items()),
        tuple(multiples.items()),
        tuple(_descriptor(variant, triton, name) for name in triton.block_shapes),
    )


def _dtype(argument: Argument, key: Key) -> str:
    dtype = argument.type.element if isinstance(argument.type, Pointer) else None
    dtype = argument.type.dtype if isinstance(argument.type, Scalar) else dtype
    if dtype not in TRITON_TYPES:
        remedy = f"Use one of: {', '.join(TRITON_TYPES.values())}."
        raise key.error(f"Triton has no type for `{argument.spelling}`", remedy)
    return TRITON_TYPES[dtype]


def _check(argument: Argument, key: Key, *, is_multiple: bool) -> None:
    word = _dtype(argument, key)
    if is_multiple and isinstance(argument.type, Scalar) and (word[0] not in "iu" or word == "u1"):
        raise key.error(f"`{argument.spelling}` is no integer", "Take it out of `multiples`.")


def _check_width(argument: Argument, annotation: str, key: Key) -> None:
    """A function asks for `tl.int64` so that its products do not overflow, even of small values."""
    if annotation in ("i64", "u64") and argument.type.size < 8:
        cause = f"the function declares it as {annotation}, but `{argument.spelling}` is narrower"
        raise key.error(cause, "Leave it out of `signature`.")


def _descriptor(variant: Variant, triton: TritonTable, name: str) -> Descriptor:
    entry, shape = variant.kernel.contract.maps[name], []
    for item in triton.block_shapes[name]:
        formula = parse_expression(str(item), entry.key / "box")
        if not formula.is_known(variant.params):
            raise formula.error("is not known when Triton compiles", "Use numbers and params.")
        size = formula.evaluate(variant.params)
        if type(size) is not int or size < 1 or size & (size - 1):
            raise formula.error(f"is {size} in {variant.name}", "Triton needs a power of two.")
        shape.append(size)
    pads_with_nan = "oob_fill" in entry.modes and entry.modes["oob_fill"].tree == "nan"
    return Descriptor(name, tuple(shape), pads_with_nan, "data_type" in entry.modes)
