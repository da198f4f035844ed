"""Recognising host code by the errors that it causes in NVRTC, which cannot skip it."""

from __future__ import annotations

import re
from dataclasses import replace

from aotc.toolchain.job import Diagnostic

REMEDY = (
    'Either set compiler = "nvcc", or put the host code inside #ifndef __CUDACC_RTC__ and give an '
    "`entry` to each template that only it launches."
)
HEADER_REMEDY = (
    'Set compiler = "nvcc". If only host code uses the header, you may instead put both inside '
    "#ifndef __CUDACC_RTC__."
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
    r"(?:pybind11|nanobind|xla|tensorflow)/.*|Python\.h|mpi\.h|omp\.h|windows\.h"
    r"|(?:cublas|cudnn|cusolver|cusparse|nccl)\w*\.h|cuda_profiler_api\.h|filesystem|regex|future"
)
# Headers of C, C++, POSIX, the OS and the host CPU. Only `<name>` counts: in quotes, the same name
# may be the user's header.
_SYSTEM_HEADERS = (
    r"(?:sys|arpa|net|netinet|linux|asm|bits|ext|experimental|GL|EGL|X11|nvtx3)/.*|\w*intrin\.h"
    r"|(?:aio|alloca|arm_neon|byteswap|complex|conio|cpio|cpuid|cxxabi|direct|dirent|dlfcn|elf"
    r"|endian|err|error|execinfo|fcntl|features|fenv|fmtmsg|fnmatch|ftw|getopt|glob|grp|iconv"
    r"|ifaddrs|io|iso646|langinfo|libgen|libintl|link|locale|monetary|mqueue|ndbm|netdb|nl_types"
    r"|numa|poll|process|pthread|pwd|regex|sched|search|semaphore|setjmp|signal|spawn|stdalign"
    r"|stdatomic|stdnoreturn|strings|stropts|syscall|sysexits|syslog|tar|termios|tgmath|threads"
    r"|uchar|ucontext|ulimit|utime|utmpx?|wchar|wctype|wordexp|cufft\w*|nvml|nvrtc|nvToolsExt)\.h"
    r"|any|barrier|cfenv|charconv|ciso646|clocale|codecvt|condition_variable|coroutine|csetjmp"
    r"|csignal|cstdbool|ctgmath|cuchar|cwchar|cwctype|execution|format|forward_list|ios|latch|locale"
    r"|memory_resource|print|scoped_allocator|semaphore|shared_mutex|stacktrace|stop_token|streambuf"
    r"|strstream|syncstream|system_error|typeindex|valarray"
)
_SYSTEM_INCLUDE = re.compile(rf"\s*#\s*include\s*<(?:{_SYSTEM_HEADERS})>")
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
    if diagnostic.message.startswith("cannot open source") and any(
        map(_SYSTEM_INCLUDE.match, diagnostic.detail)
    ):
        return True
    is_thrust = re.search(
        r"/thrust/(system|\w*_vector|detail/(vector|contiguous|allocator))", diagnostic.file
    )
    return diagnostic.severity == "error" and bool(_SIGNS.search(diagnostic.message) or is_thrust)


def as_one_error(diagnostics: list[Diagnostic]) -> list[Diagnostic]:
    """If any error comes from host code, replace all the diagnostics with one error.

    Host code fails in dozens of ways, which all have the same remedy.
    """
    first = next(filter(is_host_code, diagnostics), None)
    if first is None:
        return diagnostics
    message = "this file holds host code, which NVRTC cannot compile"
    launches = "kernel launch" in first.message
    detail = first.detail if launches else (f"  {first.message}", *first.detail)
    return [replace(first, message=message, detail=detail, remedy=REMEDY, entries=())]


def as_nvccs_header(diagnostic: Diagnostic, header: str) -> Diagnostic:
    """The error for a header that NVRTC cannot compile. `diagnostic` is the first error in it."""
    detail = (f"  {diagnostic.message}", *diagnostic.detail)
    message = f"<{header}> needs nvcc: NVRTC cannot compile this header"
    return replace(diagnostic, message=message, detail=detail, remedy=HEADER_REMEDY, entries=())
