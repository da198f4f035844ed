"""A hash of one kernel's code, which the other kernels in its file do not change."""

from __future__ import annotations

import hashlib
import re

from aotc.binary import elf
from aotc.binary.calls import CallGraph

# Labels and temporaries are numbered through the whole file, and line information moves.
_NUMBERED = re.compile(r"(\$L__BB|__local_depot|\$L__tmp|\$L__func_\w+?|callseq |\$str\$?)\d*")
_NOT_CODE = re.compile(r"^\s*\.loc\s.*\n|//.*", re.MULTILINE)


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
    calls = CallGraph(ptx)
    text = "".join(calls.bodies.get(name, "") for name in sorted(calls.reached_from(symbol)))
    text = _NUMBERED.sub(r"\1", _NOT_CODE.sub("", text)).replace(symbol, "")
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()
