"""The key `signature`, which types the arguments of a source that has no C++ types."""

from __future__ import annotations

import re
from dataclasses import dataclass

from aotc.binary.ctype import Argument, Pointer, Scalar
from aotc.errors import closest
from aotc.manifest.keys import Key
from aotc.manifest.tables import Table
from aotc.runtime.arrays import dtypes
from aotc.runtime.arrays.c_names import dtype_named

NONE = "None"  # the type of an argument that Triton's callers give as None

# Triton's word for each dtype that it has.
TRITON_TYPES = {
    "bool": "u1", "int8": "i8", "int16": "i16", "int32": "i32", "int64": "i64", "uint8": "u8",
    "uint16": "u16", "uint32": "u32", "uint64": "u64", "float16": "fp16", "bfloat16": "bf16",
    "float32": "fp32", "float64": "fp64", "float8_e4m3fn": "fp8e4nv", "float8_e5m2": "fp8e5",
}  # fmt: skip
_FROM_TRITON = {word: dtype for dtype, word in TRITON_TYPES.items()} | {"i1": "bool"}

_EXAMPLE = 'Name a number or a pointer to one, as in "int", "const __half*", "i64" or "*fp16".'


@dataclass(frozen=True)
class Descriptor:
    """An argument that Triton takes as a tensor descriptor."""

    name: str
    block_shape: tuple[int, ...]
    pads_with_nan: bool
    rounds_to_tf32: bool


@dataclass(frozen=True)
class Declaration:
    """All that the manifest says of one variant's entry, which in C++ its source would."""

    arguments: tuple[Argument, ...]
    # The rest is for Triton. Values are Python literals, since 1, 1.0 and True compile differently.
    values: tuple[tuple[str, str], ...] = ()  # of its constexprs and options
    multiples: tuple[tuple[str, int], ...] = ()  # what the code may assume of addresses and numbers
    descriptors: tuple[Descriptor, ...] = ()


def read_signature(table: Table) -> dict[str, str]:
    """Each argument's type, as a Jinja template of the params."""
    types = table.table("signature", '{ x = "const float*", n = "int" }')
    templates = {name: types.get(name, str, '"const float*"') for name in types}
    return {name: template or "int" for name, template in templates.items()}


def parse_argument(name: str, text: str, key: Key) -> Argument:
    """Read a type in C++'s words or in Triton's. Raises InputError if it is neither."""
    words = re.findall(r"\*|[^\s*]+", re.sub(r"^\s*\*k(?=[a-z]+\d)", "const *", text))
    if text.strip().startswith("tensordesc"):
        remedy = f"Give it a pointer's type, and its block shape under maps = {{ {name} = ... }}."
        raise key.error(f"`{text}` is not a type here", remedy)
    # In `float* const`, it is the pointer that is const, and not its elements.
    is_const = ("const" in words and words[-2:] != ["*", "const"]) or words.count("const") > 1
    element = " ".join(word for word in words if word not in ("*", "const", "__restrict__"))
    dtype, stars = _FROM_TRITON.get(element) or dtype_named(element), words.count("*")
    spelling = " ".join(text.split())
    if element == "void" and stars == 1:
        return Argument(name, Pointer(const=is_const), spelling)
    if not element or dtype is None or stars > 1:
        known = (c_name for each in dtypes.ARRAY_DTYPES.values() for c_name in each.c_names)
        meant = closest(element, [*_FROM_TRITON, *known]) if stars < 2 else None
        raise key.error(
            f"`{text}` is not a type", f"Did you mean `{meant}`?" if meant else _EXAMPLE
        )
    scalar = Scalar(dtype, dtypes.size_of(dtype))
    return Argument(name, Pointer(scalar, dtype, const=is_const) if stars else scalar, spelling)
