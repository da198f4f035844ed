"""What a build and the process that imports a Triton source say to each other."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from aotc.manifest.jit_function import JitFunction, Lookup


class Specialisation(NamedTuple):
    """A function's types and values, in Triton's words."""

    types: Mapping[str, str]
    values: Mapping[str, Any]  # of constexprs and options
    multiples: Mapping[str, int]
    has_line_info: bool


class Request(NamedTuple):
    lookup: Lookup
    specialisation: Specialisation | None  # None asks for a description


class Code(NamedTuple):
    cubin: bytes
    ptx: str
    metadata: Mapping[str, Any]
    log: str  # what Triton and ptxas printed
    line: int  # of the function


class Fault(Exception):
    """An error, or a warning, about a line of Python. `file` is an input name.

    Unless it `is_explained`, what the process printed may say more.
    """

    def __init__(
        self,
        message: str,
        file: str,
        line: int | None,
        remedy: str,
        detail: Sequence[str] = (),
        is_explained: bool = True,
    ) -> None:
        super().__init__(message, file, line, remedy, detail, is_explained)
        self.message, self.file, self.line = message, file, line
        self.remedy, self.detail, self.is_explained = remedy, detail, is_explained


class Reply(NamedTuple):
    result: JitFunction | Code | Fault
    warnings: Sequence[Fault]
    read: Sequence[str]  # the names of all the inputs so far
    absent: Sequence[str]  # the files that would change an import by appearing
    variables: Sequence[str]  # of the environment
    knows_its_gpu: bool  # Python code has asked, so it may be wrong for another GPU
