"""C++ types as the runtime's converters, as annotations, and as classes of their own."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from aotc.binary.ctype import Array, CType, Enum, Field, Pointer, Scalar, Struct
from aotc.binary.layouts import sole_scalar
from aotc.codegen.class_names import class_key, class_names
from aotc.codegen.members import Member, is_tensor_map
from aotc.codegen.names import field_names, python_names
from aotc.codegen.text import call, literal
from aotc.runtime import generated
from aotc.runtime.args.scalars import SCALARS
from aotc.runtime.arrays import dtypes

# Generated classes are attributes of the kernel, so they must not shadow its other attributes or
# the names used in annotations.
_KERNEL_ATTRIBUTES = (
    # A generated type may shadow the four names that are subtracted here.
    *set(dir(generated.Kernel)) - {"close", "execute", "id", "metadata"},
    "name", "bytes", "complex", "enum", "hints", "rt", "str", "tuple",
)  # fmt: skip
_ENUM_ATTRIBUTES = (*dir(int), "is_integer", "mro", "name", "value")


@dataclass(frozen=True)
class EnumClass:
    name: str
    c_name: str
    members: tuple[tuple[str, int], ...]


@dataclass(frozen=True)
class StructClass:
    name: str
    c_name: str
    hints: dict[str, list[str]]  # by field; a field's type may differ between variants
    supplied: list[str]  # the fields that a call may omit

    @property
    def parameters(self) -> list[str]:
        unions = {name: union(hints) for name, hints in self.hints.items()}
        return with_defaults(unions, self.supplied)


# Where the strided pointers are in a type, as the indices of the fields that lead to each.
Paths = frozenset[tuple[int, ...]]


class Types:
    """Translates one kernel's types, and collects the classes that they need."""

    def __init__(self, owner: str, values: Iterable[tuple[str, CType]]) -> None:
        """`values` has the name and type of each argument and variable."""
        self._owner = owner
        self._names = class_names(values, _KERNEL_ATTRIBUTES)
        self.enums: dict[object, EnumClass] = {}
        self.structs: dict[object, StructClass] = {}
        # The name and code of each struct's converter, after those of its fields.
        self.layouts: dict[tuple[Struct, bool, Paths], tuple[str, str]] = {}
        self._classes: dict[Struct, StructClass] = {}

    def converter(self, kind: CType, strided: Paths = frozenset()) -> str:
        match kind:
            case Scalar() if kind.dtype in SCALARS:
                return f"rt.SCALARS[{literal(kind.dtype)}]"
            case Pointer():
                return self._pointer(kind, bool(strided))
            case Enum():
                cls = f"{self._owner}.{self._enum(kind).name}"
                return f"rt.Enumeration({cls}, {kind.size}, signed={kind.signed})"
            case Array():
                return call("rt.Array", [self.converter(kind.element, strided), str(kind.count)])
            case Struct():
                return self._layout(kind, strided, by_value=True)
        return f"rt.Opaque({kind.size})"

    def mark_supplied(self, found: Member) -> None:
        """Make this field optional in its struct's class."""
        name = found.name.rpartition(".")[2]
        if found.owner and name not in (supplied := self._struct(found.owner).supplied):
            supplied.append(name)

    def hints(self, kind: CType) -> list[str]:
        """The members of the union that annotates it."""
        match kind:
            case Scalar() if kind.dtype in SCALARS:
                return [dtypes.DTYPES[kind.dtype].kind.replace("uint", "int")]
            case Pointer():
                return ["hints.Pointer", *(["hints.AotcTensorMap"] if kind.is_map else [])]
            case Enum():
                return [f"{self._owner}.{self._enum(kind).name}", "int"]
            case Array():
                sequence = f"hints.Sequence[{union(self.hints(kind.element))}]"
                is_complex = kind.count == 2 and self.hints(kind.element) == ["float"]
                return [sequence, "complex"] if is_complex and kind.alignment > 4 else [sequence]
            case Struct():
                cls = f"{self._owner}.{self._struct(kind).name}"
                hints = [cls, "hints.Fields", "hints.Bytes"]
                if kind.is_complex:
                    hints.append("complex")
                if is_tensor_map(kind):
                    hints.append("hints.TensorMap")
                return hints
        return ["hints.Bytes"]

    def hints_with_gaps(self, vector: Array) -> list[str]:
        """What else a vector takes, if the manifest supplies some of its members."""
        member = union(self.hints(vector.element))
        return [f"hints.Sequence[{member} | hints.LeftOut]", f"hints.Mapping[str, {member}]"]

    def _stored(self, kind: CType) -> str:
        """Like `converter`, for an array's items. They are only checked, so they need no class."""
        match kind:
            case Pointer() | Enum():
                return f"rt.Word({kind.size})"
            case Array():
                return call("rt.Array", [self._stored(kind.element), str(kind.count)])
            case Struct(is_complex=True):
                return self._stored(Array(_part_of(kind), 2))
            case Struct():
                return self._layout(kind, frozenset(), by_value=False)
        return self.converter(kind)

    def _layout(self, kind: Struct, strided: Paths, *, by_value: bool) -> str:
        """The name of a struct's converter, which is written out once however often it is used."""
        if (key := (kind, by_value, strided)) not in self.layouts:
            names = self._struct(kind).hints if by_value else [field.name for field in kind.fields]
            fields = []
            for index, (name, field) in enumerate(zip(names, kind.fields, strict=True)):
                if by_value:
                    converter = self.converter(field.type, within(strided, index))
                else:
                    converter = self._stored(field.type)
                fields.append(_field(name, field, converter))
            function, arguments = "rt.Record", [str(kind.size), *fields]
            if by_value:
                function, cls = "rt.Layout", f"{self._owner}.{self._struct(kind).name}"
                arguments.insert(0, cls)
            if by_value and is_tensor_map(kind):
                function = "rt.TensorMapLayout"
            if kind.is_complex:
                function = "rt.ComplexLayout"
                arguments.insert(0, self.converter(_part_of(kind)))
            name = f"_{function[3:].lower()}_{len(self.layouts)}"
            self.layouts[key] = name, call(function, arguments)
        return self.layouts[key][0]

    def _pointer(self, kind: Pointer, strided: bool) -> str:
        elements = elements_of(kind)
        is_compound = f"V{kind.item_size}" in elements and not dtypes.is_narrow(kind.element)
        has_layout = f"V{kind.item_size}" in elements and not isinstance(kind.item, Scalar)
        is_whole = is_compound or kind.alignment > 1 or kind.declared or kind.element_size
        options = {
            "const": kind.const,
            "item_size": kind.item_size if is_whole else 0,
            "item": self._stored(kind.item) if kind.item and has_layout else "",
            "alignment": kind.alignment if kind.alignment > 1 else 0,
            "strided": strided,
        }
        named = [f"{name}={value}" for name, value in options.items() if value]
        if kind.is_map:
            return call("rt.MappedArray", [*map(literal, elements), *named])
        if kind.accessor is None:
            return call("rt.Pointer", [*map(literal, elements), *named])
        more = vars(kind.accessor) | {"index": self.converter(kind.accessor.index)}
        named += [f"{name}={value}" for name, value in {"size": kind.size, **more}.items()]
        return call("rt.Accessor", [*map(literal, elements), *named])

    def _enum(self, kind: Enum) -> EnumClass:
        key = class_key(kind)
        if key not in self.enums:
            # The enum module does not treat some names with a leading underscore as members.
            in_c = [re.sub(r"^_+(?=[A-Za-z]|.*_$)", "", name) for name, _ in kind.members]
            names = python_names(in_c, _ENUM_ATTRIBUTES, "member")
            members = tuple(zip(names, (value for _, value in kind.members), strict=True))
            self.enums[key] = EnumClass(self._names[key], kind.name, members)
        return self.enums[key]

    def _struct(self, kind: Struct) -> StructClass:
        if kind in self._classes:
            return self._classes[kind]
        key = class_key(kind)
        hints = [self.hints(field.type) for field in kind.fields]
        if key not in self.structs:
            self.structs[key] = StructClass(
                self._names[key], kind.name, {field: [] for field in field_names(kind)}, []
            )
        for known, more in zip(self.structs[key].hints.values(), hints, strict=True):
            known += [hint for hint in more if hint not in known]
        return self._classes.setdefault(kind, self.structs[key])


def union(hints: Iterable[str]) -> str:
    members = dict.fromkeys(hints)
    if "float" in members:  # to a type checker, float includes int
        members.pop("int", None)
    return " | ".join(members)


def within(paths: Iterable[tuple[int, ...]], index: int) -> Paths:
    """The paths that start with `index`, without that first component."""
    return frozenset(path[1:] for path in paths if path[:1] == (index,))


def with_defaults(hints: Mapping[str, str], optional: Collection[str]) -> list[str]:
    """The code of each parameter. All after the first optional one get a default.

    Python requires that, so the call itself checks that the required ones were passed.
    """
    parameters, has_default = [], False
    for name, hint in hints.items():
        has_default = has_default or name in optional
        parameters.append(parameter(name, hint, name in optional, has_default))
    return parameters


def parameter(name: str, hint: str, is_optional: bool, has_default: bool) -> str:
    annotated = f"{name}: {hint} | hints.LeftOut" if is_optional else f"{name}: {hint}"
    return f"{annotated} = rt.LEFT_OUT" if has_default else annotated


def _part_of(number: Struct) -> Scalar:
    part = sole_scalar(number)
    assert part is not None
    return part


def _field(name: str, field: Field, converter: str) -> str:
    c_names = (field.name, *field.aliases)
    names = map(literal, c_names if c_names != (name,) else ())
    return call("rt.Field", [literal(name), str(field.offset), converter, *names])


def _float_held_as_bits(kind: Pointer) -> str | None:
    """The dtype of a pointer to a class such as `cutlass::half_t`, known by its name and layout."""
    if not isinstance(kind.item, Struct) or kind.element != f"uint{8 * kind.item_size}":
        return None
    floats = (d for d in dtypes.DTYPES.values() if (d.kind, d.size) == ("float", kind.item_size))
    return next((dtype.name for dtype in floats if kind.item.name in dtype.c_names), None)


def elements_of(kind: Pointer) -> list[str]:
    """The array dtypes that the pointer accepts, the plainest first."""
    if kind.declared:
        return elements_of(Pointer(kind.declared, kind.declared.dtype))
    if not kind.item_size:
        return []
    elements = [name for name in (_float_held_as_bits(kind), kind.element) if name]
    if kind.any_sign and kind.element:
        elements.append(kind.element[1:] if kind.element[0] == "u" else f"u{kind.element}")
    if (kind.element, kind.item_size) in (("float32", 8), ("float64", 16)):
        elements.append(f"complex{8 * kind.item_size}")
    numpy_size = dtypes.size_of(elements[0]) if dtypes.is_in_numpy(kind.element) else None
    if kind.is_record or numpy_size != kind.item_size:
        elements.append(f"V{kind.item_size}")
    if kind.is_record:
        elements.append("uint8")  # PyTorch has no structured type, so raw bytes must do
    if kind.element_size:
        elements = [name for name in elements if dtypes.size_of(name) == kind.element_size]
    return list(dict.fromkeys(elements))
