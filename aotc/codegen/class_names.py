"""The names of the classes that are generated for a kernel's structs and enums.

A class has its type's name, as `Pair_float` for `Pair<float>`. In a library of templates that does
not serve: many types are called `Params`, and others take lines to spell. So the outermost type
keeps its name, and the others are named for the fields that hold them, as `MainloopParams`.
"""

from __future__ import annotations

import itertools
import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator

from aotc.binary.ctype import Array, CType, Enum, Struct
from aotc.codegen.names import camel_case, identifier

_MAX_LENGTH = 40  # of a name with its template arguments


def class_key(kind: Enum | Struct) -> object:
    """A value that is equal for the types that share a class."""
    if isinstance(kind, Struct):
        return "struct", kind.name, tuple(field.name for field in kind.fields)
    # Ignore the sign, which is known only for a parameter: a field must get the same class.
    return "enum", kind.name, tuple((n, v % (1 << 8 * kind.size)) for n, v in kind.members)


def class_names(
    values: Iterable[tuple[str, CType]], reserved: Collection[str]
) -> dict[object, str]:
    """By `class_key`, a name for each struct and enum that these named values hold."""
    names: dict[object, str] = {}
    taken: set[str] = set()
    seen: set[CType] = set()
    waiting = deque[tuple[tuple[str, ...], CType]](((name,), kind) for name, kind in values)
    while waiting:
        path, kind = waiting.popleft()
        while isinstance(kind, Array):
            kind = kind.element
        if not isinstance(kind, Enum | Struct) or kind in seen:
            continue
        seen.add(kind)
        if isinstance(kind, Struct):
            waiting += (((*path, field.name), field.type) for field in kind.fields)
        if (key := class_key(kind)) not in names:
            candidates = (identifier(name, reserved) for name in _candidates(kind, path))
            names[key] = next(name for name in candidates if name not in taken)
            taken.add(names[key])
    return names


def _candidates(kind: Enum | Struct, path: tuple[str, ...]) -> Iterator[str]:
    """Ever longer names for a type, which `path` leads to from an argument."""
    c_name = kind.name or type(kind).__name__
    whole, template = (_in_words(text) for text in (c_name, c_name.partition("<")[0]))
    yield whole if len(whole) <= _MAX_LENGTH else template
    noun = camel_case(template)
    for count in range(1, len(path) + 1):
        owners = "".join(camel_case(_in_words(name)) for name in path[-count:])
        name = owners if owners.endswith(noun) else owners + noun
        yield name
    yield from (f"{name}{number}" for number in itertools.count(2))


def _in_words(text: str) -> str:
    return re.sub(r"\W+", "_", text).strip("_") or "Type"
