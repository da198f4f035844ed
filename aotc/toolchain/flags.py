"""A manifest's options as NVRTC's flags."""

from __future__ import annotations

import re
from dataclasses import replace

from aotc.manifest.model import Options

# Macros that NVRTC's own header may test.
_CONFIGURES_CUDA = re.compile(r"_|NDEBUG$|CUDA_|NV")


def split_defines(options: Options) -> tuple[Options, str]:
    """The options without ordinary defines, and a header that has those.

    Flags take effect before NVRTC's own header, which a macro named `T` or `size` would break.
    """
    early = tuple(pair for pair in options.defines if _CONFIGURES_CUDA.match(pair[0]))
    late = [
        f"#define {name} {value}\n\n"
        for name, value in options.defines
        if (name, value) not in early
    ]
    return replace(options, defines=early), "".join(late)


def flags_for(options: Options) -> list[str]:
    """Only what the manifest asks for, so nothing in them depends on the machine."""
    switches = {
        "--use_fast_math": options.fast_math,
        "--device-debug": options.debug,
        "--generate-line-info": options.lineinfo and not options.debug,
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
        *options.flags,
    ]


def include_dirs_of(options: Options) -> list[str]:
    """The user's folders in the order that they are searched, with any that `flags` adds."""
    folders = list(options.include_dirs)
    for flag, following in zip(options.flags, [*options.flags[1:], ""], strict=False):
        if match := re.fullmatch(r"\s*(?:-I|--include-path)[=\s]*(.*)", flag):
            folders.append(match[1].strip() or following)
    return folders
