"""C's compound types: vectors, arrays, structs, and bytes for whatever has no better model."""

from __future__ import annotations

from ..arrays.elements import Element, element_of
from ..arrays.operands import is_array
from ..errors import ARGUMENT_ERRORS, with_context
from . import LEFT_OUT, CType, of_either_sign, wrong_type
from .scalars import Complex, Float, Scalar, is_complex
from .tensor_maps import descriptor_of, is_tensor_map, trace_tensor_map

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeVar

    from ..arrays.operands import Operands
    from ..symbolic.trace import Ref, Trace
    from .tracer import ArgumentTracer, TracedValue

    S = TypeVar("S", bound="Struct")

VECTOR_MEMBERS = ("x", "y", "z", "w")


class Struct:
    """The base of the class that is generated for each struct."""

    __slots__: tuple[str, ...] = ()

    # These cannot clash with a field: a field name's leading underscores are reduced to one.
    __layout__: Layout
    __supplied__: tuple[str, ...] = ()  # the fields whose values the manifest supplies

    @classmethod
    def zeroed(cls: type[S], /, **fields: Any) -> S:  # noqa: PYI019, RUF100 (no Self in 3.10)
        """Return a struct with these fields. The rest are zero, or supplied by the manifest."""
        struct: S = cls.__layout__.zero(fields)
        return struct

    def _fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in getattr(self, "__match_args__", ())}

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other._fields() == self._fields()

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self._fields().items())
        return f"{type(self).__name__}({fields})"


class Opaque(CType):
    """A type that is passed as its bytes."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.format = f"{size}s"

    def convert(self, value: Any, operands: Operands) -> Any:
        return self._exact_bytes(value, f"{self.size} bytes")

    def zero(self) -> Any:
        return bytes(self.size)

    def holds(self, element: Element) -> bool:
        return element.is_native

    def _exact_bytes(self, value: Any, expected: str) -> bytes:
        try:
            # NumPy exports no buffer for a record that holds a type such as bfloat16.
            is_record = getattr(getattr(value, "dtype", None), "names", None)
            is_on_host = is_record and hasattr(value, "__array_interface__")
            data: bytes = (value if is_on_host else memoryview(value)).tobytes()
        except TypeError:
            raise TypeError(f"expected {expected}, not {type(value).__name__}") from None
        if len(data) != self.size:
            raise ValueError(f"expected {self.size} bytes, not {len(data)}")
        return data


class Array(Opaque):
    """`float[4]`, and vector types such as `float4`."""

    def __init__(self, element: CType, count: int) -> None:
        super().__init__(element.size * count)
        self.element = element
        self.count = count
        self.scalars = element.scalars

    def convert(self, value: Any, operands: Operands) -> Any:
        expected = f"a sequence of {self.count} values"
        if isinstance(value, (bytes, bytearray, memoryview)):
            return self._exact_bytes(value, expected)
        if self.count == 2 and isinstance(self.element, Float) and is_complex(value):
            value = value.real, value.imag  # cuComplex is float2
        is_host_array = hasattr(value, "__array_interface__") and getattr(value, "shape", None)
        if not isinstance(value, (tuple, list, range)) and not is_host_array:
            raise TypeError(f"expected {expected}, not {type(value).__name__}")
        if len(value) != self.count:
            raise ValueError(f"expected {self.count} values, not {len(value)}")
        parts = []
        for index, item in enumerate(value):
            try:
                if item is LEFT_OUT:
                    raise TypeError("it needs a value")
                parts.append(self.element.encode(item, operands))
            except ARGUMENT_ERRORS as error:
                raise with_context(error, f"item {index}") from None
        return b"".join(parts)

    def members_of(self, value: Any, operands: Operands) -> list[Any]:
        """A new list of a vector's members, of which the manifest may supply some."""
        names = VECTOR_MEMBERS[: self.count]
        if value is LEFT_OUT:
            return [LEFT_OUT] * self.count
        if isinstance(value, dict):
            for key in value.keys() - names:
                raise TypeError(f"it has no member {key!r}; its members are {', '.join(names)}")
            return [value.get(name, LEFT_OUT) for name in names]
        if isinstance(value, (tuple, list)) and len(value) == self.count:
            return list(value)
        return list(self.decode(self.convert(value, operands)))

    def trace(self, tracer: ArgumentTracer, ref: Ref, offset: int, name: str) -> TracedValue:
        if type(ref.value) is dict:
            tracer.trace.pin_length(ref)
            items = {VECTOR_MEMBERS.index(key): tracer.trace.entry(ref, key) for key in ref.value}
        elif type(ref.value) in (tuple, list):
            items = dict(enumerate(tracer.trace.items(ref)))
        else:
            return super().trace(tracer, ref, offset, name)
        may_be_vector = self.count <= len(VECTOR_MEMBERS) and isinstance(self.element, Scalar)
        for index, item in items.items():
            start = offset + index * self.element.size
            if may_be_vector:
                self.element.trace_named(tracer, item, start, f"{name}.{VECTOR_MEMBERS[index]}")
            else:
                self.element.trace(tracer, item, start, "")
        return None

    def holds(self, element: Element) -> bool:
        inner = self.element
        while isinstance(inner, Array):
            inner = inner.element
        if isinstance(inner, Opaque) and inner.size == element.itemsize:
            return inner.holds(element.item)
        return CType.holds(self, element)

    def numpy_format(self) -> Any:
        return self.element.numpy_format(), (self.count,)

    def zero(self) -> Any:
        return tuple(self.element.zero() for _ in range(self.count))

    def decode(self, data: bytes) -> Any:
        step = self.element.size
        items = (data[start : start + step] for start in range(0, self.size, step))
        return tuple(map(self.element.decode, items))


class Field:
    """A struct's field. `name` is its Python name; `c_names` differ for a keyword or a union."""

    __slots__ = ("c_names", "name", "offset", "type")

    def __init__(self, name: str, offset: int, type: CType, *c_names: str) -> None:
        self.name = name
        self.offset = offset
        self.type = type
        self.c_names = c_names or (name,)


class Record(Opaque):
    """A struct's layout: the offset and type of each field, as the compiler placed them."""

    def __init__(self, size: int, *fields: Field) -> None:
        super().__init__(size)
        self.fields = fields
        self._stored = [field for field in fields if not field.type.is_empty]
        self.is_empty = not self._stored
        if sum(field.type.size for field in self._stored) == size:
            self.scalars = frozenset.intersection(*(field.type.scalars for field in self._stored))

    def numpy_format(self) -> Any:
        return {
            "names": [field.c_names[0] for field in self._stored],
            "formats": [field.type.numpy_format() for field in self._stored],
            "offsets": [field.offset for field in self._stored],
            "itemsize": self.size,
        }

    def holds(self, element: Element) -> bool:
        return self.mismatch(element) is None

    def mismatch(self, element: Element) -> str | None:
        if not element.fields or element.count > 1:
            fits = element.name == "uint8" or CType.holds(self, element)
            return None if fits else f"expected a record, not {element}"
        if self.wraps_an_array() and self.fields[0].type.holds(element):
            return None
        theirs = element.fields
        # If the fields have NumPy's default names, match them by position.
        if list(theirs) == [f"f{index}" for index in range(len(self._stored))]:
            theirs = dict(zip((f.c_names[0] for f in self._stored), theirs.values(), strict=True))
        for field in self._stored:
            found = [theirs[name] for name in field.c_names if name in theirs]
            if not found and self._is_spelled_out(field, theirs):
                continue
            if not found:
                return f"the record has no field {field.c_names[0]}"
            part, offset = found[0]
            if (offset, part.size) != (field.offset, field.type.size):
                return (
                    f"field {field.name} is {field.type.size} bytes at {field.offset}, "
                    f"but the record has {part.size} bytes at {offset}"
                )
            if not field.type.holds(part):
                return f"field {field.name} is not of the type {part} that the record gives it"
        return None

    def _is_spelled_out(self, field: Field, theirs: dict[str, tuple[Element, int]]) -> bool:
        """Whether the record splits `field` into scalar fields, as x and y for a `float2`."""
        ours = {name for each in self.fields for name in each.c_names}
        parts = {
            name: (part, offset)
            for name, (part, offset) in theirs.items()
            if name not in ours and 0 <= offset - field.offset <= field.type.size - part.size
        }
        return len(parts) > 1 and Element("", field.type.size, parts).scalar in field.type.scalars

    def wraps_an_array(self) -> bool:
        """Whether the struct's only field is an array, as in `std::array`."""
        return len(self.fields) == 1 and isinstance(self.fields[0].type, Array)


class Layout(Record):
    """A struct that is passed by value, with its generated class. Padding is zero."""

    def __init__(self, cls: type[Struct], size: int, *fields: Field) -> None:
        super().__init__(size, *fields)
        self.cls = cls
        cls.__layout__ = self
        self.holds_arrays = any(field.type.holds_arrays for field in fields)
        # A field may lie in another's tail padding, or share an empty field's address. So write the
        # empty fields first, and the rest by offset.
        self.in_writing_order = sorted(fields, key=lambda f: (not f.type.is_empty, f.offset))
        # Maps each field's C and Python names to its Python name.
        self.names = {key: field.name for field in fields for key in (*field.c_names, field.name)}

    def convert(self, value: Any, operands: Operands) -> Any:
        self.check_class(value)
        values = self.fields_of(value)
        if values is None:
            return self._checked_bytes(value)
        self._check_names(values)
        packed, owner = bytearray(self.size), operands.name
        for field in self.in_writing_order:
            # The name that errors use for the field's arrays.
            operands.name = f"{owner}.{field.name}"
            try:
                part = field.type.encode(values[field.name], operands)
            except ARGUMENT_ERRORS as error:
                raise with_context(error, f"field {field.name}") from None
            packed[field.offset : field.offset + len(part)] = part
        operands.name = owner
        return bytes(packed)

    def trace(self, tracer: ArgumentTracer, ref: Ref, offset: int, name: str) -> TracedValue:
        refs = self.fields_of(self._load_fields(tracer.trace, ref))
        if refs is None:
            return super().trace(tracer, ref, offset, name)
        for field in self.in_writing_order:
            if field.name in refs:
                path = f"{name}.{field.name}"
                field.type.trace_named(tracer, refs[field.name], offset + field.offset, path)
        return None

    def _load_fields(self, trace: Trace, ref: Ref) -> object:
        """A dict, tuple, list or `Struct` as a dict or a list of Refs. None for anything else."""
        value = ref.value
        if type(value) is dict:
            trace.pin_length(ref)
            return {key: trace.entry(ref, key) for key in value}
        if type(value) in (tuple, list) and not self.wraps_an_array():
            return trace.items(ref)
        if not isinstance(value, Struct):
            return None
        trace.pin_class(ref)
        members = {name: trace.member(ref, name) for name in value._fields()}
        return members if all(members.values()) else None

    def decode(self, data: bytes) -> Any:
        parts = {f.name: (f.type, data[f.offset : f.offset + f.type.size]) for f in self.fields}
        return self.cls(**{name: kind.decode(part) for name, (kind, part) in parts.items()})

    def zero(self, given: dict[str, Any] | None = None) -> Any:
        supplied = self.cls.__supplied__
        zeros = {f.name: LEFT_OUT if f.name in supplied else f.type.zero() for f in self.fields}
        return self.cls(**zeros | (self.fields_of(given) or {}))

    def check_class(self, value: Any) -> None:
        # Compare by name: each kernel generates its own class for a struct that several share.
        if isinstance(value, Struct) and type(value).__name__ != self.cls.__name__:
            raise wrong_type(f"a {self.cls.__name__}", value)

    def fields_of(self, value: Any) -> dict[str, Any] | None:
        """A new dict of a value's fields by Python name, or None if the value is raw bytes."""
        if isinstance(value, Struct):
            value = value._fields()
        elif isinstance(value, (tuple, list)):
            value = self._by_position(value)
        if not hasattr(value, "keys"):
            return None
        values = {self.names.get(key, key): value[key] for key in value}
        if len(values) < len(value):
            raise self._wrong_fields("was given a field under two of its names")
        return values

    def _by_position(self, items: Any) -> dict[str, Any]:
        """Match a tuple or list to the fields: by position, or by name for a named tuple."""
        if self.wraps_an_array():
            return {self.fields[0].name: items}
        names = getattr(items, "_fields", None) or [field.name for field in self.fields]
        if len(items) != len(names):
            raise ValueError(f"expected a value for each of {', '.join(names)}, not {len(items)}")
        return dict(zip(names, items, strict=True))

    def _check_names(self, values: dict[str, Any]) -> None:
        names = [field.name for field in self.fields]
        problems = [f"has no field {key!r}" for key in values if key not in names]
        missing = [repr(name) for name in names if values.get(name, LEFT_OUT) is LEFT_OUT]
        if missing and not problems:
            struct = self.cls.__name__
            raise TypeError(
                f"{struct} needs a value for {', '.join(missing)}. "
                f"To leave fields zero, make it with {struct}.zeroed(...)"
            )
        if missing:
            problems.append(f"needs a value for {', '.join(missing)}")
        if problems:
            raise self._wrong_fields(" and ".join(problems))

    def _wrong_fields(self, problem: str) -> TypeError:
        names = ", ".join(field.name for field in self.fields)
        return TypeError(f"{self.cls.__name__} {problem}; its fields are {names}")

    def _checked_bytes(self, value: Any) -> bytes:
        expected = f"a {self.cls.__name__}, a dict or a tuple of its fields, or {self.size} bytes"
        data = self._exact_bytes(value, expected)
        # A NumPy value may have the right size but the wrong layout.
        if hasattr(value, "dtype") and (mismatch := self.mismatch(element_of(value.dtype))):
            raise ValueError(f"{mismatch}. If its bytes are right, pass its .tobytes()")
        return data


class ComplexLayout(Layout):
    """A class such as `thrust::complex`. It takes a number, or anything that a struct takes."""

    def __init__(self, part: CType, cls: type[Struct], size: int, *fields: Field) -> None:
        super().__init__(cls, size, *fields)
        self._number = Complex(part)

    def convert(self, value: Any, operands: Operands) -> Any:
        is_record = getattr(getattr(value, "dtype", None), "kind", "") in ("V", "S")
        if hasattr(value, "imag") and not is_array(value) and not is_record:
            return self._number.convert(value, operands)
        return super().convert(value, operands)

    def mismatch(self, element: Element) -> str | None:
        return None if self._number.holds(element) else super().mismatch(element)


class TensorMapLayout(Layout):
    """`CUtensorMap`. It also takes the tensor map objects of aotc and cuda-python."""

    def __init__(self, cls: type[Struct], size: int, *fields: Field) -> None:
        super().__init__(cls, size, *fields)
        self.holds_arrays = True

    def convert(self, value: Any, operands: Operands) -> Any:
        return descriptor_of(value, operands) or super().convert(value, operands)

    def trace(self, tracer: ArgumentTracer, ref: Ref, offset: int, name: str) -> TracedValue:
        if is_tensor_map(ref.value):
            return trace_tensor_map(tracer, ref, offset)
        return super().trace(tracer, ref, offset, name)


class Word(CType):
    """A pointer or an enum inside an array's records, which hold it as an integer."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.scalars = of_either_sign(size)
