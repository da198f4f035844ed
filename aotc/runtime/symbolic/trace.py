"""`Trace`: recording the loads, arithmetic and comparisons that a call's checks make.

Ordinary Python code runs on `Symbol`s in place of integers. Each comparison returns its real
result, and records a guard that requires the same result of later calls. So a trace has no
branches, and the rules are written only once, in Python.
"""

from __future__ import annotations

import operator
import struct
import sys
from types import MemberDescriptorType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeGuard

from ..driver import contexts, memory, streams
from . import Uncacheable, abi
from .instructions import MAX, MIN, Constant, Instruction, Memory, Objects, driver_table

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from ..driver.contexts import Context
    from .instructions import Operand

    Symbolic = int  # a Symbol goes wherever an int does
else:
    from ..config import Symbolic


class Ref(NamedTuple):
    """The register that holds a Python object, and the object that it holds in this call."""

    register: int
    value: Any


class Trace:
    """The instructions for one call. A load that is repeated is recorded once."""

    def __init__(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> None:
        self.instructions: list[Instruction] = []
        self.integer_count = 3  # registers 0 to 2: zero, and the positional and keyword counts
        self.object_count = len(arguments) + 2 * len(named)
        self.image_size = 0
        self.why_slower = ""  # for `fast_path_info`
        self.needs_current_context = False  # guards run before the launch pushes its context
        self._loaded: dict[object, Ref] = {}
        self._computed: dict[object, Symbol] = {}
        self.copy(1, len(arguments)).pin()
        self.copy(2, len(named)).pin()
        self.arguments = [Ref(index, value) for index, value in enumerate(arguments)]
        self.named = {}
        for index, (name, value) in enumerate(named.items()):
            self.pin(Ref(len(arguments) + 2 * index, name))
            self.named[name] = Ref(len(arguments) + 2 * index + 1, value)

    def release_values(self) -> None:
        """Break the symbols' reference cycle, which would keep the call's arrays alive."""
        self._loaded, self._computed, self.arguments, self.named = {}, {}, [], {}

    def emit(
        self, opcode: str, left: int = 0, right: int = 0, operand: Operand = 0, result: int = 0
    ) -> Instruction:
        self.instructions.append(Instruction(opcode, left, right, operand, result))
        return self.instructions[-1]

    def pin_class(self, ref: Ref) -> None:
        self.emit("HAS_CLASS", ref.register, operand=Constant.by_identity(type(ref.value)))

    def pin_identity(self, ref: Ref) -> Any:
        """Guard that it stays the same object, and return the object."""
        self.emit("EQUALS", ref.register, operand=Constant.by_identity(ref.value))
        return ref.value

    def pin(self, ref: Ref) -> Any:
        """Guard that an object keeps its current value, and return the value."""
        kind: Any = type(ref.value)
        if ref.value is not None and (kind.__hash__ is None or kind.__eq__ is object.__eq__):
            raise Uncacheable(f"a {kind.__name__} could change unnoticed")
        self.emit("EQUALS", ref.register, operand=Constant.by_value(ref.value))
        return ref.value

    def pin_entry(self, table: dict[str, Any], name: str) -> Any:
        """Guard that a dict keeps an entry, or stays without it. Returns its value, or None."""
        value = table.get(name)
        self.emit("HAS_ENTRY", operand=Objects.of(table, sys.intern(name), value))
        return value

    def load(self, opcode: str, source: Ref | None, operand: Operand, value: Any) -> Ref:
        """Record a load of an object, which is `value` in this call."""
        left = source.register if source else 0
        key = opcode, left, operand.key if type(operand) is Constant else operand
        if key not in self._loaded:
            self.emit(opcode, left, 0, operand, self.object_count)
            self._loaded[key] = Ref(self.object_count, value)
            self.object_count += 1
        return self._loaded[key]

    def constant(self, value: object) -> Ref:
        return self.load("CONSTANT", None, Constant.by_identity(value), value)

    def attribute(self, ref: Ref, name: str) -> Ref:
        """An object's attribute, or None if it has none."""
        return self.known_attribute(ref, name, getattr(ref.value, name, None))

    def known_attribute(self, ref: Ref, name: str, value: object) -> Ref:
        """An attribute that the Python path has read as `value`. It is not read again now."""
        return self.load("ATTRIBUTE", ref, Constant.by_value(name), value)

    def member(self, ref: Ref, name: str) -> Ref | None:
        """An attribute in the `__slots__` of a pinned class, or None if it is of another kind."""
        descriptor = getattr(type(ref.value), name, None)
        if type(descriptor) is not MemberDescriptorType:
            return None
        return self.load("SLOT", ref, Constant.by_identity(descriptor), getattr(ref.value, name))

    def call(self, function: Callable[[Any], object], ref: Ref) -> Ref:
        return self.known_call(function, ref, function(ref.value))

    def known_call(self, function: Callable[[Any], object], ref: Ref, result: object) -> Ref:
        """A call that the Python path has made, with this `result`. It is not made again now."""
        return self.load("CALL", ref, Constant.by_value(function), result)

    def apply(
        self, function: Constant | Callable[..., object], first: Ref, second: Ref, result: object
    ) -> Ref:
        """Like `known_call`, with two arguments. It is never deduplicated: it may allocate."""
        operand = function if type(function) is Constant else Constant.by_value(function)
        self.emit("APPLY", first.register, second.register, operand, self.object_count)
        self.object_count += 1
        return Ref(self.object_count - 1, result)

    def boxed(self, value: Any) -> Ref:
        """A Ref to an expression's value as a Python object, whether the value is traced or not."""
        if type(value) is Real:
            return value.ref
        if type(value) is Symbol:
            return self.load("BOX", Ref(value.register, None), 0, value.value)
        return self.load("CONSTANT", None, Constant(repr(value), value), value)

    def tuple_of(self, opcode: str, items: Sequence[Ref | Symbol]) -> Ref:
        listed = Memory(struct.pack(f"{len(items)}H", *(item.register for item in items)))
        self.emit(opcode, 0, len(items), listed, self.object_count)
        self.object_count += 1
        return Ref(self.object_count - 1, tuple(item.value for item in items))

    def entry(self, ref: Ref, key: object, *, required: bool = True) -> Ref:
        """A value in a dict. One that is not `required` is None if it is absent."""
        opcode = "VALUE" if required else "VALUE_OR_NONE"
        return self.load(opcode, ref, Constant.by_value(key), ref.value.get(key))

    def pin_length(self, ref: Ref) -> None:
        self.pin_class(ref)
        self.compute("LENGTH", len(ref.value), ref.register).pin()

    def items(self, ref: Ref) -> list[Ref]:
        """Load the items of a tuple or a list, and pin its length."""
        if not isinstance(ref.value, (tuple, list)):
            raise Uncacheable(f"a {type(ref.value).__name__} stands for a tuple")
        self.pin_length(ref)
        return [self.load("ITEM", ref, index, item) for index, item in enumerate(ref.value)]

    def integer(self, ref: Ref) -> Symbol:
        """The `__index__` of an object, as a Symbol."""
        # The extension reads an int's value directly, and would ignore a subclass's `__index__`.
        if isinstance(ref.value, int) and type(ref.value).__index__ is not int.__index__:
            raise Uncacheable(f"a {type(ref.value).__name__} overrides __index__")
        return self.compute("INTEGER", operator.index(ref.value), ref.register)

    def integers(self, ref: Ref) -> tuple[Symbol, ...]:
        return tuple(map(self.integer, self.items(ref)))

    def real(self, ref: Ref) -> Real:
        """The `float` of an object whose class is pinned."""
        return Real(self, ref if type(ref.value) is float else self.call(float, ref))

    @staticmethod
    def is_symbol(value: object) -> TypeGuard[Symbol]:
        return type(value) is Symbol

    def number(self, value: int) -> Symbol:
        """A Symbol for an int. A Symbol is returned unchanged."""
        return value if type(value) is Symbol else self.compute("ADD", value, operand=int(value))

    def copy(self, register: int, value: int) -> Symbol:
        """A Symbol for a register that the extension fills without an instruction of its own."""
        return self.compute("ADD", value, register)

    def compute(
        self, opcode: str, value: int, left: int = 0, right: int = 0, operand: Operand = 0
    ) -> Symbol:
        """Record an instruction that yields an integer, which is `value` in this call."""
        if not MIN <= value <= MAX:
            raise Uncacheable(f"{value} needs more than 64 bits")
        key = opcode, left, right, operand
        if key not in self._computed:
            instruction = self.emit(opcode, left, right, operand, self.integer_count)
            self._computed[key] = Symbol(self, instruction, value)
            self.integer_count += 1
        return self._computed[key]

    # The bits of a number, to store. They are never compared, so their value now is not needed.

    def unsigned_bits(self, ref: Ref) -> Symbol:
        """Those of an integer from 2**63 up, which a register cannot hold as a number."""
        if type(ref.value) is not int:
            ref = self.call(operator.index, ref)
        return self.compute("UNSIGNED_BITS", 0, ref.register)

    def float_bits(self, ref: Ref, size: int) -> Symbol:
        """Those of a float32 or a float64."""
        return self.compute(f"FLOAT{8 * size}_BITS", 0, ref.register)

    def narrow_bits(self, ref: Ref, exponent_bits: int, mantissa_bits: int, largest: int) -> Symbol:
        """Those of a finite float of 16 bits or fewer. `largest` encodes its largest value."""
        layout = abi.NarrowFloat(
            exponent_bits=exponent_bits, fraction_bits=mantissa_bits, largest=largest
        )
        return self.compute("NARROW_BITS", 0, ref.register, 0, Memory(layout))

    # Questions for the driver, which later calls ask again.

    def pin_pointer_attribute(self, attribute: int, address: int) -> None:
        """Guard that a pointer attribute of `address` keeps its current value."""
        pointer = self.number(address)
        value = memory.pointer_attribute(attribute, pointer.value)
        value = -1 if value is None else value
        self.compute("POINTER_ATTRIBUTE", value, pointer.register, attribute, driver_table()).pin()

    def pin_stream_context(self, stream: int, context: Context) -> None:
        register = self.number(stream).register
        self.compute("STREAM_CONTEXT", context.handle, register, 0, driver_table()).pin()

    def pin_context_alive(self, context: Context) -> None:
        register = self.number(context.handle).register
        self.compute("CONTEXT", context.id, register, 0, driver_table()).pin()

    def pin_current_context(self, current: Context | None) -> None:
        self.compute("CONTEXT", current.id if current else -1, operand=driver_table()).pin()

    def is_capturing(self, stream: int) -> bool:
        handle = self.number(stream)
        if handle == streams.PER_THREAD:  # which names another stream in each context
            self.pin_current_context(contexts.current())
            self.needs_current_context = True
        status = streams.is_capturing(handle.value)
        return bool(self.compute("CAPTURE_STATUS", status, handle.register, 0, driver_table()))


def _arithmetic(function: Callable[[Any, Any], Any], opcode: str = "") -> tuple[Any, Any]:
    """An operator's method and reflected method. With no opcode, the result is a float."""
    return (
        lambda symbol, other: _apply(symbol.trace, function, opcode, symbol, other),
        lambda symbol, other: _apply(symbol.trace, function, opcode, other, symbol),
    )


def _comparison(function: Callable[[Any, Any], bool]) -> Any:
    return lambda symbol, other: _compare(function, symbol, other)


class Symbol(Symbolic):
    """An integer that may differ from call to call."""

    __slots__ = ("instruction", "trace", "value")

    def __init__(self, trace: Trace, instruction: Instruction, value: int) -> None:
        self.trace, self.instruction, self.value = trace, instruction, value

    @property
    def register(self) -> int:
        return self.instruction.result

    def limit(self, minimum: int, maximum: int = MAX) -> None:
        """Guard that the value lies from `minimum` to `maximum`."""
        self.instruction.min = max(self.instruction.min, minimum)
        self.instruction.max = min(self.instruction.max, maximum)

    def pin(self) -> int:
        """Guard that the symbol keeps its current value, and return the value."""
        self.limit(self.value, self.value)
        return self.value

    def bit_length(self) -> int:
        length = self.value.bit_length() if self > 0 else self.pin().bit_length()
        if self.value > 0:
            self.limit(1 << length - 1, (1 << length) - 1)
        return length

    def __bool__(self) -> bool:
        return _compare(operator.ne, self, 0)

    def __neg__(self) -> Any:
        return self * -1

    def __pos__(self) -> Any:
        return self

    def __invert__(self) -> Any:
        return self ^ -1

    def __pow__(self, other: Any) -> Any:  # type: ignore[override]
        if isinstance(other, (float, Real)):
            return _apply(self.trace, operator.pow, "", self, other)
        if type(other) is int and 1 <= other <= 8:
            return self * self ** (other - 1)
        if type(other) is int and other == 0:
            return 1
        return self.pin() ** _concrete(other)

    def __rpow__(self, other: Any) -> Any:  # type: ignore[override]
        if type(other) is float:
            return _apply(self.trace, operator.pow, "", other, self)
        return other ** self.pin()

    __index__ = __hash__ = pin
    __add__, __radd__ = _arithmetic(operator.add, "ADD")
    __sub__, __rsub__ = _arithmetic(operator.sub, "SUBTRACT")
    __mul__, __rmul__ = _arithmetic(operator.mul, "MULTIPLY")
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv, "FLOOR_DIVIDE")
    __mod__, __rmod__ = _arithmetic(operator.mod, "MODULO")
    __lshift__, __rlshift__ = _arithmetic(operator.lshift, "SHIFT_LEFT")
    __rshift__, __rrshift__ = _arithmetic(operator.rshift, "SHIFT_RIGHT")
    __and__, __rand__ = _arithmetic(operator.and_, "AND")
    __or__, __ror__ = _arithmetic(operator.or_, "OR")
    __xor__, __rxor__ = _arithmetic(operator.xor, "XOR")
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)


def _on_objects(function: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    return (
        lambda real, other: _apply_to_objects(real.trace, function, real, other),
        lambda real, other: _apply_to_objects(real.trace, function, other, real),
    )


class Real:
    """A float that may differ from call to call.

    It stays a Python object, and the extension applies Python's own operators to it. So rounding,
    powers and errors do not have to be reimplemented in C.
    """

    __slots__ = ("ref", "trace")

    def __init__(self, trace: Trace, ref: Ref) -> None:
        self.trace, self.ref = trace, ref

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __neg__(self) -> Real:
        return Real(self.trace, self.trace.call(operator.neg, self.ref))

    def __pos__(self) -> Real:
        return self

    __add__, __radd__ = _on_objects(operator.add)
    __sub__, __rsub__ = _on_objects(operator.sub)
    __mul__, __rmul__ = _on_objects(operator.mul)
    __truediv__, __rtruediv__ = _on_objects(operator.truediv)
    __floordiv__, __rfloordiv__ = _on_objects(operator.floordiv)
    __mod__, __rmod__ = _on_objects(operator.mod)
    __pow__, __rpow__ = _on_objects(operator.pow)
    __eq__, __ne__ = _on_objects(operator.eq)[0], _on_objects(operator.ne)[0]
    __lt__, __le__ = _on_objects(operator.lt)[0], _on_objects(operator.le)[0]
    __gt__, __ge__ = _on_objects(operator.gt)[0], _on_objects(operator.ge)[0]

    def __float__(self) -> float:
        return float(self.trace.pin(self.ref))


def _apply_to_objects(trace: Trace, function: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    value = function(_value(a), _value(b))
    ref = trace.apply(function, trace.boxed(a), trace.boxed(b), value)
    if type(value) is not float:  # the result of a comparison
        return trace.pin(ref)
    if function is operator.pow:  # a power of floats may be complex
        trace.pin_class(ref)
    return Real(trace, ref)


def _concrete(value: Any) -> Any:
    return value.pin() if type(value) is Symbol else value


def _value(value: Any) -> Any:
    if type(value) is Real:
        return value.ref.value
    return value.value if type(value) is Symbol else value


def _fits(value: Any) -> bool:
    return type(value) is Symbol or (isinstance(value, int) and MIN <= value <= MAX)


def _apply(trace: Trace, function: Callable[[Any, Any], Any], opcode: str, a: Any, b: Any) -> Any:
    if not opcode or isinstance(a, (float, Real)) or isinstance(b, (float, Real)):
        return _apply_to_objects(trace, function, a, b)
    if not (_fits(a) and _fits(b)):
        return function(_concrete(a), _concrete(b))
    value = function(_value(a), _value(b))
    if type(a) is not Symbol and opcode in ("ADD", "MULTIPLY"):
        a, b = b, a
    a = trace.number(a)
    if type(b) is Symbol:
        return trace.compute(opcode, value, a.register, b.register)
    if (opcode, b) in (("ADD", 0), ("MULTIPLY", 1), ("FLOOR_DIVIDE", 1)):
        return a
    if b > 0 and not b & b - 1:  # a division is slow, and a power of two needs none
        if opcode == "MODULO":
            opcode, b = "AND", b - 1
        elif opcode == "FLOOR_DIVIDE":
            opcode, b = "SHIFT_RIGHT", b.bit_length() - 1
    return trace.compute(opcode, value, a.register, operand=int(b))


def _compare(function: Callable[[Any, Any], bool], symbol: Symbol, other: Any) -> bool:
    """Compare, and guard the symbol to the widest range around it that gives the same result."""
    if other is symbol:
        return function(0, 0)
    if type(other) is Symbol:
        return _compare(function, symbol - other, 0)
    if isinstance(other, (float, Real)):
        return bool(_apply_to_objects(symbol.trace, function, symbol, other))
    if not isinstance(other, int):  # no integer equals None or a string
        return function(symbol.value, other)
    answer = function(symbol.value, other)
    below, equal, above = (function(other + step, other) == answer for step in (-1, 0, 1))
    if symbol.value < other:
        symbol.limit(MIN, other if equal else other - 1)
    elif symbol.value > other:
        symbol.limit(other if equal else other + 1, MAX)
    else:
        symbol.limit(MIN if below else other, MAX if above else other)
    return answer
