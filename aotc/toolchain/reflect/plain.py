"""The arguments of a kernel that takes only numbers, and pointers to them, with no DWARF.

Their types come from the mangled prototype, and their names from the kernel's definition. Only the
plainest forms are read. For any other the answer is None, and a debug pass gives the arguments.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from aotc.binary.ctype import Argument, CType, Field, Opaque, Scalar, Struct
from aotc.binary.layouts import pointer_to, recognise
from aotc.binary.mangling import KernelName, demangle, kernel_name
from aotc.toolchain.reflect import probe
from aotc.toolchain.reflect.preprocessed import Preprocessed, list_at

# By the demangler's names, which are DWARF's too. Sizes are the compiler's to give.
_BUILT_IN = {
    "bool": "bool",
    **dict.fromkeys(["float", "double"], "float"),
    **dict.fromkeys(["char", "signed char", "short", "int", "long", "long long"], "int"),
    **{f"unsigned {name}": "uint" for name in ("char", "short", "int", "long", "long long")},
}
_KEYWORDS = {word for name in (*_BUILT_IN, "void") for word in name.split()}
# Those of CUDA's vectors that the compiler defines by itself.
_VECTOR = re.compile(r"(?P<u>u?)(?P<element>char|short|int|long|longlong|float|double)[1-4]")

_QUALIFIER = re.compile(r"\b(?:const|volatile)\b")
_IGNORED = re.compile(
    r"__attribute__\s*\(\(\s*(?:grid_constant|unused)\s*\)\)|\[\[\s*maybe_unused\s*\]\]"
    r"|\b(?:typename|struct|__restrict|__restrict__)\b"
)
_WORD = re.compile(r"(?:\s*::\s*)?[A-Za-z_]\w*(?:\s*::\s*[A-Za-z_]\w*)*|\S", re.ASCII)
_TEMPLATE = re.compile(r"\btemplate\s*<")


@dataclass(frozen=True)
class _Declared:
    """A parameter, as in `const T* x`, or a type, which has no name."""

    base: str
    qualifiers: tuple[str, ...]  # of the base
    is_pointer: bool
    name: str

    @property
    def is_only_a_base(self) -> bool:
        return not (self.qualifiers or self.is_pointer or self.name)


class PlainKernels:
    def __init__(self, preprocessed: Preprocessed) -> None:
        self._names = {_without_spaces(name) for name in preprocessed.names}
        self._heads: dict[str, list[str]] = {}  # by each of their words
        for definition in preprocessed.definitions:
            for word in set(re.findall(r"\w+", definition.head)):
                self._heads.setdefault(word, []).append(definition.head)

    def arguments(
        self, entry: str, symbol: str, prototype: str, sizes: Sequence[int]
    ) -> tuple[Argument, ...] | None:
        """`sizes` are those of the cubin's parameter table."""
        kernel = kernel_name(symbol)
        name = kernel.name.rpartition("::")[2]
        heads = self._heads.get(name, [])
        if len(heads) != 1:  # overloads and specialisations may each have names of their own
            return None
        declared = _parameters(heads[0], name)
        substitutes = self._substitutes(entry, kernel, heads[0])
        actual = _types_in(prototype)
        if declared is None or substitutes is None or actual is None:
            return None
        if not len(declared) == len(actual) == len(sizes):
            return None
        arguments = []
        for parameter, type_, size, facts in zip(
            declared, actual, sizes, probe.facts_in(prototype), strict=True
        ):
            kind = _ctype(type_, facts.item_size if type_.is_pointer else size)
            spelling = _spelling(parameter, substitutes.get(parameter.base, parameter.base), type_)
            if kind is None or spelling is None or kind.size != size:
                return None
            arguments.append(Argument(parameter.name, kind, spelling))
        return tuple(arguments)

    def _substitutes(self, entry: str, kernel: KernelName, head: str) -> dict[str, str] | None:
        """Each type parameter's argument, as the entry spells it. Empty where that is in doubt."""
        if kernel.template_arguments is None:
            return {}
        template = _TEMPLATE.search(head)
        given = re.fullmatch(r"[\w:\s]+(<.*)", entry, re.DOTALL)
        if not template or not given or _without_spaces(entry) not in self._names:
            return None
        parameters, arguments = list_at(head, template.end() - 1), list_at(given[1], 0)
        if parameters is None or arguments is None or "..." in "".join(parameters):
            return None
        substitutes = {}
        for parameter, argument in zip_longest(parameters, arguments, fillvalue=""):
            *kind, name = re.split(r"\W+", parameter.partition("=")[0].strip())
            substitutes[name] = argument if kind in (["class"], ["typename"]) else ""
        return substitutes


@functools.lru_cache(maxsize=64)
def _parameters(head: str, name: str) -> list[_Declared] | None:
    found = re.search(rf"\b{name}\s*\(([^()]*(?:\(\([^()]*\)\)[^()]*)*)\)\s*$", head)
    if found is None:
        return None
    return _each_declared([] if found[1].strip() in ("", "void") else found[1].split(","))


def _types_in(prototype: str) -> list[_Declared] | None:
    found = re.search(r"__aotc_facts<[^<>]*>([^<>]*)>\s*>\(\)$", demangle(prototype))
    return _each_declared(found[1].split(",")[1:]) if found else None


def _each_declared(texts: Sequence[str]) -> list[_Declared] | None:
    declared = [each for each in map(_declared, texts) if each]
    return declared if len(declared) == len(texts) else None


def _declared(text: str) -> _Declared | None:
    """Read a parameter or a type, of which the base is some keywords or one name."""
    specifiers, star, declarator = _IGNORED.sub(" ", text).partition("*")
    qualifiers = tuple(sorted(set(_QUALIFIER.findall(specifiers))))
    words = list(map(_without_spaces, _WORD.findall(_QUALIFIER.sub(" ", specifiers))))
    base = [word for word in words if word in _KEYWORDS] or words[:1]
    rest = words[len(base) :]
    if not base or words[: len(base)] != base or (star and rest):
        return None
    rest += _WORD.findall(_QUALIFIER.sub(" ", declarator))
    name = "".join(rest)
    if len(rest) > 1 or not re.fullmatch(r"[\w:]+", base[0]) or not re.fullmatch(r"\w*", name):
        return None
    return _Declared(" ".join(base), qualifiers, bool(star), name)


def _ctype(actual: _Declared, size: int) -> CType | None:
    """`size` is that of the base."""
    item = Opaque("void", 0) if actual.base == "void" else _number(actual.base, size)
    if item is None or not actual.is_pointer:
        return item
    return pointer_to(item, const="const" in actual.qualifiers, any_sign=actual.base == "char")


def _number(name: str, size: int) -> CType | None:
    if kind := _BUILT_IN.get(name):
        return Scalar(kind if kind == "bool" else f"{kind}{8 * size}", size)
    fields: list[Field] = []
    if vector := _VECTOR.fullmatch(name):
        count = int(name[-1])
        kind = "uint" if vector["u"] else _BUILT_IN.get(vector["element"], "int")
        element = Scalar(f"{kind}{8 * size // count}", size // count)
        fields = [Field("xyzw"[index], index * element.size, element) for index in range(count)]
    known = recognise(Struct(name, size, tuple(fields)))
    return None if isinstance(known, Struct) else known


def _spelling(declared: _Declared, base: str, actual: _Declared) -> str | None:
    """The type as DWARF spells it: by its typedef if it has one. None if they disagree."""
    spelled = _declared(base)
    if spelled is None or not spelled.is_only_a_base:
        return None
    name, words = spelled.base.rpartition("::")[2], set(spelled.base.split())
    if declared.is_pointer and not actual.is_pointer:
        return None
    if words <= _KEYWORDS:
        implied = {"int", "signed"}
        if words - implied != set(actual.base.split()) - implied:
            return None
        if declared.is_pointer != actual.is_pointer:
            return None
        name = actual.base
    return " ".join([*declared.qualifiers, f"{name}*"]) if declared.is_pointer else name


def _without_spaces(text: str) -> str:
    return "".join(text.split())
