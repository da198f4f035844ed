"""Telling host code by the errors that it gives under NVRTC, which cannot skip it."""

from __future__ import annotations

import re
from dataclasses import replace

from aotc.toolchain.log import Diagnostic

REMEDY = (
    'Either set compiler = "nvcc", or put the host code inside #ifndef __CUDACC_RTC__ and give an '
    "`entry` to each template that only it launches."
)

_FUNCTIONS = (
    r"cuda[A-Z]\w*|cu(?:Init|Launch|Mem|Module|Ctx|Device|Stream|Get)\w*|std(?:err|out|in)"
    r"|c(?:out|err|in)|endl|f(?:printf|open|close|flush|read|write)|s(?:n?printf|rand)|puts|FILE"
    r"|rand|exit|abort|ato[ifl]|getenv|time|gettimeofday|calloc|vector|string"
)
_CLASSES = (
    r"(?:unordered_)?(?:map|set)|chrono|\w+_error|exception|invalid_argument|to_string|\w*stream"
    r"|(?:unique|shared)_ptr|make_(?:unique|shared)|function|mt19937\w*|random_device|mutex|thread"
)
_HEADERS = (
    r"(?:torch|ATen|c10|pybind11|nanobind|xla|tensorflow)/.*|Python\.h|mpi\.h|omp\.h|windows\.h"
    r"|(?:cublas|cudnn|cusolver|cusparse|nccl)\w*\.h|cuda_profiler_api\.h|filesystem|regex|future"
)
_SIGNS = re.compile(
    r"not allowed in JIT mode|device-side kernel launch could not|exception handling"
    rf'|identifier "(?:{_FUNCTIONS})" is undefined'
    rf'|namespace "std" has no member "(?:{_FUNCTIONS}|{_CLASSES})"'
    rf'|cannot open source file "(?:{_HEADERS})"'
    r'|namespace "cub" has no member "Device\w+"|Unresolved extern function .cu(?:da)?[A-Z]'
)


def is_host_code(diagnostic: Diagnostic) -> bool:
    if diagnostic.message.startswith("dynamic initialization is not supported"):
        return not re.search("__device__|__constant__|__shared__", "".join(diagnostic.detail))
    is_thrust = re.search(
        r"/thrust/(system|\w*_vector|detail/(vector|contiguous|allocator))", diagnostic.file
    )
    return diagnostic.severity == "error" and bool(_SIGNS.search(diagnostic.message) or is_thrust)


def as_one_error(diagnostics: list[Diagnostic]) -> list[Diagnostic]:
    """Host code fails in dozens of ways, which all have the same remedy."""
    first = next(filter(is_host_code, diagnostics), None)
    if first is None:
        return diagnostics
    message = "this file holds host code, which NVRTC cannot compile"
    launches = "kernel launch" in first.message
    detail = first.detail if launches else (f"  {first.message}", *first.detail)
    return [replace(first, message=message, detail=detail, remedy=REMEDY, entries=())]
