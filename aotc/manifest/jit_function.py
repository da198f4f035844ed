"""What a manifest needs to know of a `@triton.jit` function. Only importing its source tells."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from aotc.manifest import Value


@dataclass(frozen=True)
class JitArgument:
    name: str
    is_constexpr: bool
    annotation: str = ""  # its type in Triton's words, if the source gives one
    has_default: bool = False
    default: Value | None = None  # if a manifest could hold it
    may_specialise: bool = True  # false under `do_not_specialize`


@dataclass(frozen=True)
class JitFunction:
    line: int
    arguments: tuple[JitArgument, ...]
    makes_descriptors: bool = False  # on the device, for which it needs global scratch
    # From `@triton.autotune`. A config has the values of constexprs and of options.
    configs: tuple[dict[str, Value], ...] = ()
    key: tuple[str, ...] = ()
    heuristics: tuple[str, ...] = ()  # the arguments that `@triton.heuristics` computes
    hooks: tuple[str, ...] = ()  # the Python that Triton would run around a launch, by its name


class Lookup(NamedTuple):
    """Names a function, and says how to import it."""

    source: str
    entry: str
    include_dirs: tuple[str, ...]
    capability: int  # of the GPU that its module is told of


# Raises an `Error` if the source cannot be imported, or lacks the function.
Describe = Callable[[Lookup], JitFunction]
