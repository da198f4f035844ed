"""A hash of one kernel's code, which the other kernels in its file do not change."""

from __future__ import annotations

import functools
import hashlib
import re

from aotc.binary import elf
from aotc.binary.calls import CallGraph

# Labels and temporaries are numbered through the whole file, and line information moves.
_NUMBERED = re.compile(r"(\$L__BB|__local_depot|\$L__tmp|\$L__func_\w+?|callseq |\$str\$?)\d*")
_NOT_CODE = re.compile(r"^\s*\.loc\s.*\n|//.*", re.MULTILINE)
_call_graph = functools.lru_cache(maxsize=16)(CallGraph)  # a file has many kernels
_DECLARATION = re.compile(
    r"^(?:\.\w+ )*?\.(?:global|const) (?:\.\w+(?:\(.*?\))? |\d+ )*([\w$]+)[^;]*;"
    r"|^\.extern \.func\s+(?:\([^)]*\)\s*)?([\w$]+)",
    re.MULTILINE,
)


def of_machine_code(cubin: bytes, symbol: str, is_linked: bool) -> str:
    """In a whole program, the functions that a kernel calls are in its own section."""
    file = elf.read_elf(memoryview(cubin))
    kernels = {
        n.removeprefix(".nv.constant0.") for n in file.names if n.startswith(".nv.constant0.")
    }
    digest = hashlib.sha256()
    for name, (_, _, _, start, size, _) in sorted(zip(file.names, file.sections, strict=True)):
        is_callee = is_linked and name.startswith(".text.") and name[6:] not in kernels
        if is_callee or name in (f".text.{symbol}", f".nv.constant2.{symbol}"):
            digest.update(cubin[start : start + size])
    return digest.hexdigest()


def of_ptx(ptx: str, symbol: str) -> str:
    """With the functions that it calls, and the variables that they name."""
    text = _code(ptx, symbol)
    parts = [text, *sorted(_NUMBERED.sub(r"\1", each) for each in _declarations(ptx, text))]
    text = _NUMBERED.sub(r"\1", "".join(parts)).replace(symbol, "")
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()


def holds_offsets(ptx: str, symbol: str) -> bool:
    """Whether its machine code has places in tables that all the kernels of its file share."""
    return bool(_declarations(ptx, _code(ptx, symbol)))


def _code(ptx: str, symbol: str) -> str:
    calls = _call_graph(ptx)
    texts = (calls.texts.get(name, "") for name in sorted(calls.reached_from(symbol)))
    return _NOT_CODE.sub("", "".join(texts))


def _declarations(ptx: str, code: str) -> list[str]:
    names = set(re.findall(r"[\w$]+", code))
    return [match[0] for match in _DECLARATION.finditer(ptx) if (match[1] or match[2]) in names]
