"""A manifest's options as a compiler's flags."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from aotc.manifest.model import Options

DEFINES = "__aotc_defines.h"  # what diagnostics call the header of `split_defines`

# Macros that NVRTC's own header may test.
_CONFIGURES_CUDA = re.compile(r"_|NDEBUG$|CUDA_|NV")


# nvcc's flags for what NVRTC always does, or for host code, of which it has none.
_NVCC_ONLY = re.compile(
    r"--?(expt-relaxed-constexpr|(expt-)?extended-lambda|allow-unsupported-compiler)"
    r"|--?forward-unknown-[\w-]+|--compiler-bindir=.*|-Werror=(cross-exec|ext-lambda|default-s).*"
)
# What a host compiler's flag must be to bear on device code.
_REACHES_DEVICE_CODE = re.compile(r"-[DUI]|-f(un)?signed-char|-fshort-|-fpack-struct")


def split_defines(options: Options) -> tuple[Options, str]:
    """The options without ordinary defines, and a header that has those.

    Flags come before the compiler's own header, which a macro named `T` or `size` would break.
    """
    defines, flags = list(options.defines), list(_own_flags(options))
    is_undefined = any(flag.startswith("--undefine-macro") for flag in flags)
    for flag in () if options.compiler == "nvcc" or is_undefined else tuple(flags):
        if defined := re.fullmatch(r"--define-macro=([^=]+)(?:=(.*))?", flag):
            defines.append((defined[1], "1" if defined[2] is None else defined[2]))
            flags.remove(flag)
    early = tuple(pair for pair in defines if _CONFIGURES_CUDA.match(pair[0]))
    late = [f"#define {name} {value}\n\n" for name, value in defines if (name, value) not in early]
    return replace(options, defines=early, flags=tuple(flags)), "".join(late)


def float_settings(options: Options) -> dict[str, bool]:
    """Those that are not the default, by nvJitLink's names. LTO-IR does not carry them all."""
    defaults = {"ftz": False, "prec-div": True, "prec-sqrt": True, "fma": True}
    is_fast = options.fast_math or any(flag.endswith("-use_fast_math") for flag in options.flags)
    settings = defaults | ({"ftz": True, "prec-div": False, "prec-sqrt": False} if is_fast else {})
    for flag in options.flags:
        if match := re.fullmatch(r"--(ftz|prec-div|prec-sqrt|fma)d?=(\w+)", flag):
            settings[match[1]] = match[2] in ("true", "1")
    return {name: is_on for name, is_on in settings.items() if is_on != defaults[name]}


def flags_for(options: Options) -> list[str]:
    """Only what the manifest asks for, so nothing in them depends on the machine."""
    switches = {
        "--use_fast_math": options.fast_math,
        "--device-debug": options.debug,
        "--generate-line-info": options.lineinfo and not options.debug,
        "--relocatable-device-code=true": options.is_linked,
    }
    settings = {
        "--maxrregcount=": options.max_registers,
        "--ptxas-options=--maxntid=": options.threads_per_block,
        "--ptxas-options=--opt-level=": options.opt_level,
    }
    return [
        f"--std={options.std}",
        *(f"--include-path={folder}" for folder in options.include_dirs),
        *(f"--define-macro={name}={value}" for name, value in options.defines),
        *(flag for flag, is_on in switches.items() if is_on),
        *(f"{flag}{value}" for flag, value in settings.items() if value is not None),
        *_own_flags(options),
    ]


def include_dirs_of(options: Options) -> list[str]:
    """The user's folders in the order that they are searched, with any that `flags` adds."""
    added = (re.fullmatch(r"(?:-I|--include-path=)(.+)", flag) for flag in _own_flags(options))
    return [*options.include_dirs, *(match[1] for match in added if match)]


def pre_included(options: Options) -> list[str]:
    """The headers that `flags` puts before the source."""
    return [flag.partition("=")[2] for flag in options.flags if flag.startswith("--pre-include=")]


def _own_flags(options: Options) -> Iterator[str]:
    for flag in options.flags:
        name, _, value = flag.partition("=")
        parts = re.split(r"[, ]+(?=-)", value)
        if options.compiler == "nvcc":
            yield flag
        elif name == "--ptxas-options":
            yield from (f"{name}={part}" for part in parts)
        elif name == "--compiler-options":
            yield from filter(_REACHES_DEVICE_CODE.match, parts)
        elif not _NVCC_ONLY.fullmatch(flag):
            yield flag
