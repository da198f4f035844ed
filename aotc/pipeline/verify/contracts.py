"""Checking a kernel's contract, as it was lowered.

The checks run twice. Before any compile they find all that needs no signature, and afterwards they
run for each signature. Each yields its errors, so that all of them are reported.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from aotc.binary.ctype import Argument, Array, CType, Enum, Opaque, Pointer, Scalar, Struct
from aotc.codegen.lowering import KernelInterface, lower_without_signature
from aotc.codegen.members import Member, is_array, is_integer, is_tensor_map, member, neighbours
from aotc.codegen.model import BuiltVariant, CheckedVariant
from aotc.codegen.types import elements_of
from aotc.errors import Error, Problems, closest, suggest
from aotc.manifest.contract import DEVICE_VALUES, NULLS, no_shape_error
from aotc.manifest.expressions import Formula
from aotc.manifest.keys import Key
from aotc.manifest.model import KernelTable
from aotc.pipeline.verify.computed import Known, check_computed
from aotc.pipeline.verify.dependencies import dependency_errors
from aotc.pipeline.verify.maps import check_map
from aotc.runtime.args.scalars import SCALARS
from aotc.runtime.arrays.dtypes import is_in_numpy
from aotc.runtime.arrays.operands import Operands
from aotc.runtime.contract import Expression, Slot
from aotc.runtime.errors import ARGUMENT_ERRORS
from aotc.runtime.expressions import ARITHMETIC, ON_ARRAYS

if TYPE_CHECKING:
    from aotc.runtime.expressions import Node, Tree

_ON_NUMBERS = (*ARITHMETIC, "min", "max")
_COMPUTABLE = (
    'Name a number, a bool or an enum. A pointer belongs in `outputs`, or can be "nullptr".'
)


def check_before_compiling(kernel: KernelTable, problems: Problems) -> None:
    strings = {
        name: values[0]
        for name, values in kernel.params.items()
        if values and all(isinstance(value, str) for value in values)
    }
    for interface in lower_without_signature(kernel):
        for error in _errors(interface, strings, [{}]):
            problems.add(error)
        for error in dependency_errors(kernel, interface, []):
            problems.add(error)


def check_contract(
    kernel: KernelTable, variants: Sequence[CheckedVariant], problems: Problems
) -> None:
    if not kernel.is_module:
        check_subjects(kernel, variants, problems)
    by_interface: dict[KernelInterface, list[CheckedVariant]] = {}
    for built in variants:
        by_interface.setdefault(built.interface, []).append(built)
    reported: set[str] = set()
    for interface, alike in by_interface.items():
        cases = [
            {**built.variant.params, **constants}
            for built in alike
            for constants in built.constants.values() or [{}]
        ]
        errors = list(_clashes(kernel, alike[0])) or [
            *_unknown_names(kernel, alike[0], variants),
            *_errors(interface, alike[0].variant.params, cases),
            *dependency_errors(kernel, interface, variants),
        ]
        # Other signatures tend to have the same mistake, so each line is reported for only one.
        for error in errors:
            if error.place not in reported:
                problems.add(error)
        reported |= {error.place for error in errors}


def check_subjects(
    kernel: KernelTable, variants: Sequence[BuiltVariant], problems: Problems
) -> None:
    """Check that each argument or field named in `strided`, `shapes` and the like exists.

    One signature having it is enough: a module's other kernels ignore the key.
    """
    lists = list(dict.fromkeys(built.arguments for built in variants))
    for name in kernel.strided:
        found = (member(arguments, name, through_arrays=True) for arguments in lists)
        if not any(each and isinstance(_item(each.type), Pointer) for each in found):
            near = [n for a in lists for n, m in neighbours(a, name) if isinstance(m.type, Pointer)]
            cause = "no kernel's pointer" if kernel.is_module else "not a pointer"
            remedy = _why_no_field(name, lists) or suggest(name, sorted(set(near)), "pointers")
            problems.add((kernel.key / "strided").error(f"`{name}` is {cause} argument", remedy))
    for name, key in kernel.contract.subjects:
        if not any(member(arguments, name) for arguments in lists):
            names = dict.fromkeys(n for arguments in lists for n, _ in neighbours(arguments, name))
            owner = f"any kernel of {kernel.name}" if kernel.is_module else kernel.name
            remedy = _why_no_field(name, lists) or suggest(name, names, "names")
            problems.add(key.error(f"`{name}` is not an argument or a field of {owner}", remedy))


def _why_no_field(name: str, lists: Sequence[Sequence[Argument]]) -> str:
    """The remedy for "p.x" where `p` exists, and has no fields that the manifest can name."""
    parts = re.split(r"(?=[.\[])", name)
    for count, arguments in itertools.product(range(1, len(parts)), lists):
        owner = "".join(parts[:count])
        found = member(arguments, owner)
        kind = found.type if found else None
        if kind and is_array(kind):
            return (
                f"An array has {owner}.size, {owner}.shape[i] and {owner}.strides[i]. "
                "`shapes` checks its rank, and the pointer's type its elements."
            )
        if isinstance(kind, Array) and not kind.is_vector:
            return f"`{owner}` is a C array, whose items only a call can give."
        if isinstance(kind, Opaque):
            return f"`{owner}` is passed as bytes, as a type with bit-fields or a mixed union is."
    return ""


def _item(kind: CType) -> CType:
    return _item(kind.element) if isinstance(kind, Array) else kind


def _clashes(kernel: KernelTable, built: BuiltVariant) -> Iterator[Error]:
    for key, names, remedy in (
        ("params", kernel.params, "Rename one of them: a call names both by keyword."),
        ("constants", kernel.contract.constants, "Rename it; `computed` can then give its value."),
    ):
        for name in names:
            if member(built.arguments, name):
                cause = f"{built.variant.name} has an argument of the same name"
                yield (kernel.key / key / name).error(cause, remedy)


def _unknown_names(
    kernel: KernelTable, built: CheckedVariant, variants: Sequence[BuiltVariant]
) -> Iterator[Error]:
    """A symbol needs an input array to give its value. Any other is a mistake."""
    interface = built.interface
    slots, arguments = interface.contract.slots, interface.arguments
    bound = [s.name for s in slots if any(not slots[a].is_allocated for a, _ in s.sources)]
    for array, shape in kernel.contract.shapes.items():
        # If an array is misspelt, that is the error, and not each use of the symbols that it binds.
        if not any(member(each.arguments, array) for each in variants) and not kernel.is_module:
            bound += [name for dimension in shape.dimensions for name in dimension.names]
    for expression, formula in interface.formulas.items():
        for name, position in expression.reads.items():
            if slots[position].kind != "symbol" or name in bound:
                continue
            near = [n for n, _ in neighbours(arguments, name)]
            known = dict.fromkeys([*kernel.params, *kernel.contract.constants, *bound, *near])
            known |= dict.fromkeys(DEVICE_VALUES if closest(name, DEVICE_VALUES) else ())
            remedy = _why_no_field(name, [arguments]) or suggest(name, known, "names")
            cause = f"which is neither a param nor an argument of {built.variant.name}"
            yield formula.error(f"uses `{name}`, {cause}", remedy)


def _errors(
    interface: KernelInterface, params: Mapping[str, object], cases: Sequence[Known]
) -> Iterator[Error]:
    """The errors in how slots and params are used. `params` has a typical value for each."""
    contract = interface.contract
    for position, slot in enumerate(contract.slots):
        try:
            _check_kind(interface, position)
            if slot.computed:
                check_computed(interface, position, slot.computed, cases)
            if slot.map:
                check_map(interface, position, cases)
        except Error as error:
            yield error
    dimensions = {each for shape in contract.shapes.values() for each in shape.dimensions}
    for expression in interface.formulas:
        yield from _misuses(interface, expression, params, is_dimension=expression in dimensions)


def _check_kind(interface: KernelInterface, position: int) -> None:
    """Check that a slot's keys suit its type, or before a compile, one another."""
    slot, found = interface.contract.slots[position], interface.members.get(position)
    if found and slot.shape and slot.shape.has_batch:
        batch = slot.shape.dimensions[0]
        if isinstance(batch.tree, tuple) and batch.tree[0] == "size":
            raise interface.formulas[batch].error("cannot follow a `*`", 'Give a name, as "*rows".')
    if found is None:
        if slot.computed and (slot.is_allocated or (slot.shape and slot.computed.tree != 0)):
            key = interface.formulas[slot.computed].key
            raise key.error(f"`{slot.name}` is an array, and so cannot be computed", _COMPUTABLE)
        return
    if slot.shape and not is_array(found.type):
        raise _unfit(interface.keys["shapes", position], found, "has no shape", "Name a pointer.")
    if slot.is_allocated:
        key = interface.keys["outputs" if slot.output else "scratch", position]
        _check_allocated(key, found, slot)
    if slot.computed:
        _check_computable(interface.formulas[slot.computed], found)


def _check_computable(formula: Formula, found: Member) -> None:
    kind = found.type
    if isinstance(kind, Pointer) and type(formula.tree) is int and formula.tree == 0:
        return
    if isinstance(kind, Array) and kind.is_vector:
        remedy = f'Give each member a value of its own, as in "{found.name}.x".'
        raise _unfit(formula.key, found, "cannot be computed", remedy)
    if not (isinstance(kind, Enum) or (isinstance(kind, Scalar) and kind.dtype in SCALARS)):
        raise _unfit(formula.key, found, "cannot be computed", _COMPUTABLE)
    if formula.text in NULLS:
        raise _unfit(formula.key, found, "cannot be null", "Give it a number.")


def _check_allocated(key: Key, found: Member, slot: Slot) -> None:
    role = "an output" if slot.output else "scratch"
    if not isinstance(found.type, Pointer):
        remedy = "Add it to `maps`." if is_tensor_map(found.type) else "Name a pointer."
        raise _unfit(key, found, f"cannot be {role}", remedy)
    if found.type.const:
        remedy = "Name a pointer that the kernel writes, or drop its `const`."
        raise _unfit(key, found, f"is const, and so cannot be {role}", remedy)
    if not elements_of(found.type):
        remedy = (
            f'Name a type of number, as in elements = {{ "{found.name}" = "float" }}; or let the '
            "caller pass it, with `shapes` alone."
        )
        raise _unfit(key, found, "has no element type to allocate", remedy)
    if slot.shape is None:
        raise no_shape_error(found.name, key)
    if slot.fill is not None and "zeros" not in (slot.output, slot.scratch):
        _check_fill(key, found, elements_of(found.type)[0], slot.fill)


def _check_fill(key: Key, found: Member, dtype: str, fill: float) -> None:
    cause = f"cannot be filled with {fill}"
    if dtype not in SCALARS:
        raise _unfit(key, found, cause, 'Use "zeros", or name a type of number in `elements`.')
    try:
        SCALARS[dtype].encode(fill, Operands())
    except ARGUMENT_ERRORS as error:
        raise _unfit(key, found, f"{cause}: {error}", f"Give a value of {dtype}.") from None


def _unfit(key: Key, found: Member, cause: str, remedy: str) -> Error:
    return key.error(f"`{found.name}` ({found.spelling}) {cause}", remedy)


def _misuses(
    interface: KernelInterface,
    expression: Expression,
    params: Mapping[str, object],
    *,
    is_dimension: bool,
) -> Iterator[Error]:
    """The errors of an expression that takes a number for an array, or anything for a number."""
    formula, slots = interface.formulas[expression], interface.contract.slots
    root = "dimension" if is_dimension else ""
    for operator, index, leaf in _uses(root, expression.tree):
        name = leaf[-1]
        slot, found = None, None
        if leaf[0] == "slot":
            slot, found = slots[leaf[1]], interface.members.get(leaf[1])
        if operator in ON_ARRAYS and index == 0:
            # An unknown name is reported elsewhere, and before a compile it may be an argument.
            is_open = slot and slot.kind in ("symbol", "argument") and not (found or slot.sources)
            if not (is_open or (found and is_array(found.type))):
                yield formula.error(f"treats `{name}` as an array", f"Use `{name}` by itself.")
        elif isinstance(params.get(name), str) and operator in (*_ON_NUMBERS, "dimension"):
            cause = f"computes with {name}, which is the string {params[name]!r}"
            yield formula.error(cause, "List its values without quotes.")
        elif is_array(found.type) if found else slot and slot.shape:
            remedy = f"Write {name}.size or {name}.shape[0]."
            yield formula.error(f"uses the pointer `{name}` as a number", remedy)
        elif found:
            yield from _unfit_number(formula, name, found, is_dimension=operator == "dimension")


def _uses(operator: str, tree: Tree, index: int = 0) -> Iterator[tuple[str, int, Node]]:
    """Each param and slot in a tree, with the operator that takes it, and as which operand."""
    if not isinstance(tree, tuple):
        return
    if tree[0] in ("param", "slot"):
        yield operator, index, tree
        return
    for position, operand in enumerate(tree[1:]):
        yield from _uses(tree[0], operand, position)


def _unfit_number(
    formula: Formula, name: str, found: Member, *, is_dimension: bool
) -> Iterator[Error]:
    kind = found.type
    is_real = isinstance(kind, Scalar) and is_in_numpy(kind.dtype) and kind.dtype[0] != "c"
    if not is_real and not isinstance(kind, Enum):
        remedy = "Use an integer argument, or pass the launch option in each call."
        if isinstance(kind, Struct) and kind.fields:
            remedy = f"Name one of its fields, as in {name}.{kind.fields[0].name}."
        yield formula.error(f"uses `{name}`, but cannot compute with a {found.spelling}", remedy)
    elif is_dimension and not is_integer(kind):
        yield _unfit(formula.key, found, "cannot be a dimension", "Name an integer.")
