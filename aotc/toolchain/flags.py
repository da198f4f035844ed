"""Converting a manifest's options to compiler flags."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from dataclasses import replace

from aotc.manifest.model import Options
from aotc.manifest.nvcc_syntax import FORWARDED, LISTS, TAKE_A_VALUE

DEFINES = "__aotc_defines.h"  # the file name that diagnostics show for `split_defines`' header

# Macros that NVRTC's built-in header may test, so they must be passed as flags.
_CONFIGURES_CUDA = re.compile(r"_|NDEBUG$|CUDA_|NV")

# nvcc's flags for what NVRTC always does, for host code, or for warnings that NVRTC lacks.
_NVCC_ONLY = re.compile(
    r"--(expt-relaxed-constexpr|(expt-)?extended-lambda|allow-unsupported-compiler|no-exceptions)"
    r"|--(compiler-bindir|stdlib|ftemplate-[\w-]+)=.*|--source-in-ptx|--keep-device-functions"
    r"|--Wno-deprecated-declarations|--W(error=)?(cross-exec|ext-lambda|default-s|missing-l).*"
)
# Host compiler flags that affect device code. They are passed on, so that NVRTC rejects them.
_REACHES_DEVICE_CODE = re.compile(r"-f(un|no-)signed-char|-fshort-|-fpack-struct|-imacros")

# What nvcc passes on for each -Werror. NVRTC 13.0 and earlier have no such flag of their own.
_AS_ERRORS = {
    "all-warnings": ["-Xcudafe=--promote_warnings", "--ptxas-options=--warning-as-error"],
    "reorder": ["-Xcudafe=--diag_error=out_of_order_ctor_init"],
    "deprecated-declarations": [
        "-Xcudafe=--diag_error=deprecated_entity,deprecated_entity_with_custom_message"
    ],
}

_MACROS = ("--define-macro", "--undefine-macro")
_FOLDERS = ("--include-path", "--system-include")


def split_defines(options: Options) -> tuple[Options, str]:
    """Move ordinary defines into a header. Returns the remaining options and the header's text.

    -D flags apply before the compiler's built-in header, which a macro named `T` or `size` would
    break. Macros and include folders given in `flags` are merged into `defines` and `include_dirs`.
    """
    early: dict[str, tuple[str, str | None]] = {}
    late = []
    in_defines = {name.partition("(")[0] for name, _ in options.defines}
    for name, value in (*options.defines, *_macros_in_flags(options)):
        bare = name.partition("(")[0]
        if _CONFIGURES_CUDA.match(name) or (options.compiler == "nvcc" and bare not in in_defines):
            early[bare] = name, value  # the last one wins; NVRTC would apply all -U after all -D
        else:
            late.append(f"#undef {bare}\n" if value is None else f"#define {name} {value}\n\n")
    flags = [f"--undefine-macro={name}" for name, value in early.values() if value is None]
    flags += (flag for flag in options.flags if not flag.startswith((*_MACROS, *_FOLDERS)))
    return replace(
        options,
        defines=tuple((name, value) for name, value in early.values() if value is not None),
        include_dirs=tuple(include_dirs_of(options)),
        flags=tuple(flags),
    ), "".join(late)


def macros_of(options: Options) -> dict[str, str | None]:
    """Each macro's final value, from `defines` and `flags`. None if it ends up undefined."""
    return dict([*options.defines, *_macros_in_flags(options)])


def _macros_in_flags(options: Options) -> Iterator[tuple[str, str | None]]:
    """The name and value of each -D in `flags`, and the name and None for each -U."""
    for flag in options.flags:
        option, _, macro = flag.partition("=")
        name, equals, value = macro.partition("=")
        if option in _MACROS:
            yield name.strip(), None if option == "--undefine-macro" else value if equals else "1"


def float_settings(options: Options) -> dict[str, bool]:
    """The non-default floating-point settings, by nvJitLink's names. LTO-IR omits some of them."""
    defaults = {"ftz": False, "prec-div": True, "prec-sqrt": True, "fma": True}
    is_fast = options.fast_math or any(flag.endswith("-use_fast_math") for flag in options.flags)
    settings = defaults | ({"ftz": True, "prec-div": False, "prec-sqrt": False} if is_fast else {})
    for flag in options.flags:
        if match := re.fullmatch(r"--(ftz|prec-div|prec-sqrt|fma)d?=(\w+)", flag):
            settings[match[1]] = match[2] in ("true", "1")
    return {name: is_on for name, is_on in settings.items() if is_on != defaults[name]}


def flags_for(options: Options) -> list[str]:
    """The flags that the manifest asks for. None of them depends on the machine."""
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
        *([f"--std={options.std}"] if options.is_cpp else []),
        *(f"--include-path={folder}" for folder in options.include_dirs),
        *(f"--define-macro={name}={value}" for name, value in options.defines),
        *(flag for flag, is_on in switches.items() if is_on),
        *(f"{flag}{value}" for flag, value in settings.items() if value is not None),
        *_own_flags(options),
    ]


def as_nvcc_argument(flag: str) -> str:
    """Quote a flag for nvcc, which splits lists at commas and runs its tools through a shell."""
    name, _, value = flag.partition("=")
    if name in FORWARDED:
        value = shlex.quote(value)
    elif name in LISTS:
        value = re.sub(r"[\\$`]", r"\\\g<0>", value)
    else:
        return flag
    return f"{name}=" + re.sub(r'[\\,"]', r"\\\g<0>", value)


def include_dirs_of(options: Options) -> list[str]:
    """The user's include folders in search order, including those given in `flags`."""
    plain, system = (_values(options, name) for name in _FOLDERS)
    # A folder given with both -I and -isystem is searched as -isystem, as in GCC.
    return [*options.include_dirs, *(folder for folder in plain if folder not in system), *system]


def pre_included(options: Options) -> list[str]:
    """The headers that `flags` puts before the source."""
    return _values(options, "--pre-include")


def named_files(options: Options) -> list[str]:
    """Files other than headers that the flags may make a tool read, as in `-Xptxas -optf,FILE`."""
    flags = (flag for flag in options.flags if flag.startswith((*FORWARDED, "--apply-controls")))
    return [re.split("[=@]", flag)[-1] for flag in flags]


def _values(options: Options, name: str) -> list[str]:
    return [flag.partition("=")[2] for flag in options.flags if flag.startswith(f"{name}=")]


def _own_flags(options: Options) -> Iterator[str]:
    for index, flag in enumerate(options.flags):
        name, _, value = flag.partition("=")
        is_single = name in TAKE_A_VALUE and name not in (*LISTS, *FORWARDED, *_FOLDERS)
        if is_single and any(f.startswith(f"{name}=") for f in options.flags[index + 1 :]):
            continue  # the last occurrence wins
        if options.compiler == "nvcc":
            yield flag
        elif name == "--compiler-options":
            yield from filter(_REACHES_DEVICE_CODE.match, [value])
        elif not _NVCC_ONLY.fullmatch(flag):
            yield from _AS_ERRORS.get(value, [flag]) if name == "--Werror" else [flag]
