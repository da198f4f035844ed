"""A hash of one kernel's code, which the other kernels in its file do not change."""

from __future__ import annotations

import functools
import hashlib
import re

from aotc.binary import elf
from aotc.binary.calls import CallGraph

# Normalised away: labels and temporaries are numbered across the file, and line info shifts.
_NUMBERED = re.compile(r"(\$L__BB|__local_depot|\$L__tmp|\$L__func_\w+?|callseq |\$str\$?)\d*")
_NOT_CODE = re.compile(r"^\s*\.loc\s.*\n|//.*", re.MULTILINE)
_DECLARATION = re.compile(
    r"^(?:\.\w+ )*?\.(?:global|const) (?:\.\w+(?:\(.*?\))? |\d+ )*([\w$]+)[^;]*;"
    r"|^\.extern \.func\s+(?:\([^)]*\)\s*)?([\w$]+)",
    re.MULTILINE,
)


class Fingerprints:
    """For the kernels of one file. `cubin` may be empty if only the PTX is asked about."""

    def __init__(self, ptx: str, cubin: bytes) -> None:
        self._cubin = cubin
        self._calls = CallGraph(ptx)
        self._declarations = [(m[1] or m[2], m[0]) for m in _DECLARATION.finditer(ptx)]

    def of_machine_code(self, symbol: str, is_linked: bool) -> str:
        """Hash a kernel's machine code, and in linked code every device function too.

        In whole-program code, a kernel's callees are inside its own section.
        """
        digest = hashlib.sha256()
        for name, code in self._sections.items():
            is_function = name.startswith(".text.")
            is_callee = is_function and f".nv.constant0.{name[6:]}" not in self._sections
            if (is_linked and is_callee) or name in (f".text.{symbol}", f".nv.constant2.{symbol}"):
                digest.update(code)
        return digest.hexdigest()

    def of_ptx(self, symbol: str) -> str:
        """Hash the PTX of a kernel, its callees and the variables that they name."""
        text = self._code(symbol)
        parts = [text, *sorted(_NUMBERED.sub(r"\1", each) for each in self._declared_for(text))]
        text = _NUMBERED.sub(r"\1", "".join(parts)).replace(symbol, "")
        return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()

    def holds_offsets(self, symbol: str) -> bool:
        """Whether the kernel's machine code has offsets into tables shared with other kernels."""
        return bool(self._declared_for(self._code(symbol)))

    @functools.cached_property
    def _sections(self) -> dict[str, memoryview]:
        file = elf.read_elf(memoryview(self._cubin))
        named = sorted(zip(file.names, file.sections, strict=True))
        return {name: file.data[start : start + size] for name, (*_, start, size, _) in named}

    def _code(self, symbol: str) -> str:
        reached = sorted(self._calls.reached_from(symbol))
        return _NOT_CODE.sub("", "".join(self._calls.texts.get(name, "") for name in reached))

    def _declared_for(self, code: str) -> list[str]:
        names = set(re.findall(r"[\w$]+", code)) if self._declarations else set()
        return [declaration for name, declaration in self._declarations if name in names]
