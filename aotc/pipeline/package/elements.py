"""Deciding which array dtypes a pointer accepts, where its C type allows several."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from aotc.binary.ctype import Argument, Array, CType, Pointer, Scalar, Struct
from aotc.binary.layouts import sole_scalar
from aotc.codegen.members import is_tensor_map, member
from aotc.codegen.types import elements_of
from aotc.errors import Problems
from aotc.manifest.contract import ShapeEntry
from aotc.manifest.keys import Key
from aotc.manifest.model import KernelTable
from aotc.runtime.arrays import dtypes
from aotc.runtime.arrays.c_names import dtype_named

Arguments = tuple[Argument, ...]


def with_elements(
    kernel: KernelTable, arguments: Arguments, texts: Mapping[str, str], problems: Problems
) -> Arguments:
    """Apply the manifest's `maps`, `elements` and `shapes`. `texts` is `elements`, rendered."""
    for name, entry in kernel.contract.maps.items():
        if (found := member(arguments, name)) and is_tensor_map(found.type):
            mapped = Pointer(const=entry.is_readonly, size=found.type.size, is_map=True)
            arguments = _replaced(arguments, found.position, mapped)
    for name, text in texts.items():
        key, found = kernel.contract.elements[name].key, member(arguments, name)
        if found is None:
            continue
        with problems.noting(about=key.path):
            if not isinstance(found.type, Pointer):
                remedy = "Add it to `maps`." if is_tensor_map(found.type) else "Name a pointer."
                raise key.error(f"`{name}` ({found.spelling}) has no elements", remedy)
            arguments = _replaced(arguments, found.position, _declared(found.type, text, key))
    for name, shape in kernel.contract.shapes.items():
        if (found := member(arguments, name)) and isinstance(found.type, Pointer):
            with problems.noting(about=shape.key.path):
                arguments = _replaced(arguments, found.position, _counted(name, found.type, shape))
    return arguments


def _declared(pointer: Pointer, text: str, key: Key) -> Pointer:
    words = text.split()
    pointer = replace(pointer, const=pointer.const or "const" in words)
    if not (spelling := " ".join(word for word in words if word != "const")):
        return pointer
    dtype = dtype_named(spelling)
    if dtype is None and isinstance(pointer.item, Struct) and spelling == pointer.item.name:
        return pointer  # as where a param names either a number or a struct
    if dtype is None:
        raise key.error(
            f"`{spelling}` is no type of number that an array can have",
            'Name one as C++ or NumPy does, such as "__half", "const float16" or just "const".',
        )
    element, scalar = (
        Scalar(dtype, dtypes.size_of(dtype)),
        pointer.item and sole_scalar(pointer.item),
    )
    alignment = scalar.size if scalar and scalar.size > element.size else 1
    return replace(pointer, declared=element, alignment=max(pointer.alignment, alignment))


def _counted(name: str, pointer: Pointer, shape: ShapeEntry) -> Pointer:
    """Fix the element size of a pointer that has a shape.

    A shape counts elements, so it would not bound the bytes if the caller could choose their size.
    """
    elements = elements_of(pointer)
    if len(set(map(dtypes.size_of, elements))) < 2:
        return pointer
    scalar = dtypes.size_of(pointer.element) if pointer.element else 0
    count = str(pointer.item_size // scalar) if scalar else "COUNT"
    if [dimension.text for dimension in shape.dimensions[-1:]] == [count]:
        return replace(pointer, element_size=scalar)
    pointer = replace(pointer, element_size=pointer.item_size)
    if isinstance(pointer.item, Array) and scalar and elements_of(pointer)[0].startswith("V"):
        raise shape.key.error(
            f"`{name}` points to vectors of {count}, and its shape may count those or numbers",
            f"If it counts vectors, end it in {count}. If numbers, add "
            f'elements = {{ "{name}" = "{pointer.element}" }}.',
        )
    return pointer


def _replaced(arguments: Arguments, position: tuple[int, ...], pointer: Pointer) -> Arguments:
    def within(kind: CType, path: tuple[int, ...]) -> CType:
        if not path:
            return pointer
        assert isinstance(kind, Struct)
        fields = list(kind.fields)
        fields[path[0]] = replace(fields[path[0]], type=within(fields[path[0]].type, path[1:]))
        return replace(kind, fields=tuple(fields))

    index = position[0]
    changed = replace(arguments[index], type=within(arguments[index].type, position[1:]))
    return (*arguments[:index], changed, *arguments[index + 1 :])
