"""Reading saved traces: which variants a program used."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from aotc.codegen.model import Outline
from aotc.documents import Format
from aotc.errors import InputError
from aotc.manifest import Value
from aotc.manifest.files import decode
from aotc.wording import shown

SCHEMA = 1
KEYS = ("schema", "status", "packages")  # the keys that identify a file as a trace

Params = frozenset[tuple[str, Value]]


@dataclass
class _Use:
    variant: dict[str, Value]


@dataclass
class _Signature:
    variants: list[dict[str, Value]]
    arguments: dict[str, list[str] | None]  # the element types of each that is an array
    fields: dict[str, list[str] | None] = field(default_factory=dict)
    order: list[str] | None = None  # of the arguments; the first release did not write it

    def __post_init__(self) -> None:
        if set(self.order or ()) - self.arguments.keys():
            raise ValueError("`order` has a name that `arguments` lacks")

    @property
    def outline(self) -> Outline:
        takes = {name: self.arguments[name] for name in self.order or self.arguments}
        takes |= dict(sorted(self.fields.items()))
        return tuple(
            (name, None if elements is None else tuple(elements))
            for name, elements in takes.items()
        )


@dataclass
class _TracedKernel:
    used: list[_Use]
    signatures: list[_Signature] = field(default_factory=list)


@dataclass
class _TracedPackage:
    size: int
    kernels: dict[str, _TracedKernel]


@dataclass
class _Trace:
    status: int
    packages: dict[str, _TracedPackage]


_FORMAT = Format(_Trace, SCHEMA, "a trace", "Write it again with `aotc trace`.")


@dataclass
class Usage:
    """What traces say of one package."""

    used: dict[str, set[Params]] = field(default_factory=dict)  # by kernel
    # By kernel, the signature of each variant in the traced package. Equal signatures share a
    # number.
    signatures: dict[str, dict[Params, tuple[int, Outline]]] = field(default_factory=dict)
    size: int = 0  # of the traced package's binaries
    caveats: list[tuple[Path, str]] = field(default_factory=list)  # why a trace may be partial


def names_of(name: str, imported: Collection[str]) -> list[str]:
    """The imported names that may be the manifest's package, which can be nested in another."""
    return [name] if name in imported else sorted(n for n in imported if n.endswith(f".{name}"))


def read_usage(files: Mapping[Path, bytes], name: str) -> Usage:
    usage, others = Usage(), set[str]()
    for path, data in files.items():
        trace = _FORMAT.parse(decode(data, shown(path)), shown(path))
        if trace.status:
            usage.caveats.append((path, f"its command failed, with status {trace.status}"))
        others.update(trace.packages)
        matches = names_of(name, trace.packages)
        if len(matches) > 1:
            cause = f"{' and '.join(matches)} could each be the manifest's {name}"
            raise InputError(shown(path), cause, "Give the package its full `name`.")
        for imported in matches:
            _add(usage, trace.packages[imported])
    if not usage.used:
        found = f", only of {', '.join(sorted(others))}" if others else ""
        place = ", ".join(map(shown, files))
        raise InputError(place, f"holds no use of {name}{found}", "Trace a program that uses it.")
    return usage


def _add(usage: Usage, package: _TracedPackage) -> None:
    usage.size = max(usage.size, package.size)
    for name, kernel in package.kernels.items():
        used = usage.used.setdefault(name, set())
        used.update(frozenset(use.variant.items()) for use in kernel.used)
        for signature in kernel.signatures:
            known = usage.signatures.setdefault(name, {})
            numbered = len(known), signature.outline
            for params in signature.variants:
                known.setdefault(frozenset(params.items()), numbered)
