"""The part of the build record that says how to call each kernel.

It holds all that a launcher in another language needs: every type with its layout, and the
contract as runtime/contract.py defines it. Types refer to one another by their position in one
table, and come after their parts.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from aotc.binary.ctype import Array, CType, Enum, Pointer, Scalar, Struct
from aotc.codegen.contract_code import as_json
from aotc.codegen.lowering import KernelInterface
from aotc.codegen.members import is_tensor_map
from aotc.codegen.names import argument_names, field_names
from aotc.codegen.types import elements_of
from aotc.manifest import Value
from aotc.manifest.model import KernelTable


@dataclass(frozen=True)
class FieldRecord:
    name: str  # as Python spells it
    c_name: str
    offset: int
    type: int


@dataclass(frozen=True)
class AccessorRecord:
    """What follows the pointer in a PyTorch accessor: sizes, strides, and maybe the rank."""

    index: str  # their dtype
    rank: int
    stores_rank: bool


@dataclass(frozen=True)
class TypeRecord:
    """Each kind uses only some of the fields."""

    kind: Literal[
        "scalar", "enum", "array", "pointer", "struct", "complex", "tensor_map", "opaque",
        "mapped_array",  # a tensor map that the launch makes; it has the fields of a pointer
    ]  # fmt: skip
    size: int
    name: str = ""  # for a scalar, its dtype
    item: int | None = None  # of an array, or of a pointer to a complete type
    count: int = 0
    alignment: int = 1  # above 1 only where it is more than its scalars need
    fields: Sequence[FieldRecord] = ()
    members: Sequence[tuple[str, int]] = ()
    signed: bool | None = None
    const: bool = False
    elements: Sequence[str] = ()  # the dtypes of the arrays that a pointer takes; none for any
    accessor: AccessorRecord | None = None
    digest: str = ""  # of an opaque type's layout


@dataclass(frozen=True)
class ArgumentRecord:
    name: str  # as Python spells it
    c_name: str
    spelling: str  # of its type, in the source
    type: int
    is_size: bool = False  # a size of an output, which the kernel does not take


@dataclass(frozen=True)
class InterfaceRecord:
    """One signature of a kernel. In `contract`, an argument's or field's slot also has a `type`."""

    kernel: str
    arguments: Sequence[ArgumentRecord]
    contract: Mapping[str, Any]
    optional: Sequence[str] = ()
    strided: Sequence[str] = ()
    defaults: Mapping[str, Value] = field(default_factory=dict)
    tune: Sequence[str] = ()


class InterfaceTables:
    """Collects the interfaces of a package, and their types."""

    def __init__(self) -> None:
        self.interfaces: list[InterfaceRecord] = []
        self.types: list[TypeRecord] = []
        self._interface_numbers: dict[KernelInterface, int] = {}
        self._type_numbers: dict[CType, int] = {}

    def number(self, kernel: KernelTable, interface: KernelInterface) -> int:
        """The interface's position in `interfaces`, to which it is added if need be."""
        if interface not in self._interface_numbers:
            self._interface_numbers[interface] = len(self.interfaces)
            self.interfaces.append(self._interface(kernel, interface))
        return self._interface_numbers[interface]

    def _interface(self, kernel: KernelTable, interface: KernelInterface) -> InterfaceRecord:
        arguments = [
            ArgumentRecord(name, each.name, each.spelling, self._type(each.type), each.is_size)
            for name, each in zip(
                argument_names(interface.arguments), interface.arguments, strict=True
            )
        ]
        contract = as_json(interface.contract)
        for position, member in interface.members.items():
            contract["slots"][position]["type"] = self._type(member.type)
        return InterfaceRecord(
            kernel=kernel.name,
            arguments=arguments,
            contract=contract,
            optional=tuple(member.name for member in interface.optional),
            strided=tuple(member.name for member in interface.strided),
            defaults=kernel.defaults,
            tune=kernel.tune,
        )

    def _type(self, kind: CType) -> int:
        if kind not in self._type_numbers:
            record = self._type_record(kind)  # which adds its parts first
            self._type_numbers[kind] = len(self.types)
            self.types.append(record)
        return self._type_numbers[kind]

    def _type_record(self, kind: CType) -> TypeRecord:
        match kind:
            case Scalar():
                return TypeRecord("scalar", kind.size, kind.dtype)
            case Enum():
                members, signed = kind.members, kind.signed
                return TypeRecord("enum", kind.size, kind.name, members=members, signed=signed)
            case Array():
                item = self._type(kind.element)
                return TypeRecord("array", kind.size, "", item, kind.count, kind.alignment)
            case Pointer():
                return self._pointer_record(kind)
            case Struct() if is_tensor_map(kind):
                return TypeRecord("tensor_map", kind.size, kind.name)
            case Struct():
                fields = tuple(
                    FieldRecord(name, each.name, each.offset, self._type(each.type))
                    for name, each in zip(field_names(kind), kind.fields, strict=True)
                )
                if kind.is_complex:
                    return TypeRecord("complex", kind.size, kind.name, fields=fields)
                return TypeRecord("struct", kind.size, kind.name, fields=fields)
        return TypeRecord("opaque", kind.size, kind.name, digest=kind.digest)

    def _pointer_record(self, pointer: Pointer) -> TypeRecord:
        accessor = None
        if found := pointer.accessor:
            accessor = AccessorRecord(found.index.dtype, found.rank, found.stores_rank)
        return TypeRecord(
            "mapped_array" if pointer.is_map else "pointer",
            pointer.size,
            item=self._type(pointer.item) if pointer.item else None,
            alignment=pointer.alignment,
            const=pointer.const,
            elements=tuple(elements_of(pointer)),
            accessor=accessor,
        )
