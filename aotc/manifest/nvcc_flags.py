"""`flags` as people paste them from an nvcc command line."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from aotc.manifest.keys import Key

# Flags whose value may be the next word, by the spelling that both compilers take.
_TAKE_A_VALUE = {
    "--ptxas-options": ("-Xptxas",),
    "--compiler-options": ("-Xcompiler",),
    "--compiler-bindir": ("-ccbin",),
    "--include-path": ("-I", "-isystem", "--system-include"),
    "--define-macro": ("-D",),
    "--undefine-macro": ("-U",),
    "--pre-include": ("-include",),
    "--maxrregcount": ("-maxrregcount",),
    "--std": ("-std",),
    "--fmad": ("-fmad",),
    "--ftz": ("-ftz",),
    "--prec-div": ("-prec-div",),
    "--prec-sqrt": ("-prec-sqrt",),
    "--diag-suppress": ("-diag-suppress",),
    "-Werror": ("--Werror",),
    "--optimize": (),
    "--threads": ("-t",),
    "--x": ("-x",),
    "--output-file": ("-o",),
    "--cudart": ("-cudart",),
    "--default-stream": ("-default-stream",),
    "--linker-options": ("-Xlinker",),
    "--fatbin-options": ("-Xfatbin",),
    "--library": ("-l",),
    "--library-path": ("-L",),
    "-Xcudafe": (),
}
_LONG_NAMES = {short: long for long, some in _TAKE_A_VALUE.items() for short in (long, *some)}
_ATTACHED = re.compile(r"(-[DUI]|-isystem)(.+)")
_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|\S)+""")
# The values of these may hold spaces, so only what looks like a flag ends one.
_FREE_TEXT = ("--define-macro", "--include-path", "--pre-include")
_LOOKS_LIKE_A_FLAG = re.compile(r"-(-\w|[DUIOXLW]|[a-zA-Z]\w\w|[cgGotwx]\d*$)")

# These concern only the host's code, or nvcc's own output files.
_IRRELEVANT = re.compile(
    r"-O[0-3s]?|-t\d+|-g|--debug|-c|--compile|--?shared|-m64|--?(cubin|fatbin|ptx|keep)|-[lL][\w/.+-]+"
    r"|--?Wno-deprecated-gpu-targets|--?res(ource)?-usage|--?compress-mode=.*"
    r"|--(optimize|threads|x|output-file|cudart|default-stream|linker-options|fatbin-options)=.*"
    r"|--library(-path)?=.*"
)

# These would change what comes out of the compiler behind aotc's back.
_REFUSED = {
    r"-arch|--gpu-architecture|-gencode|--generate-code|-code|--gpu-code": (
        'List the architectures in `targets`, as in ["sm_80", "sm_90", "compute_90"].'
    ),
    r"-rdc|--relocatable-device-code|-dc|--device-c|-dlink|--device-link": (
        "List the other files in `link`; or, to link at run time, set relocatable = true."
    ),
    r"-d?lto|--dlink-time-opt": "Set lto = true.",
    r"-optix-ir|--optix-ir": "Remove it: the driver cannot load OptiX programs.",
    r"-pch|--pch|-use-pch|--use-pch|-create-pch|--create-pch": (
        "Remove it: NVRTC goes on using a precompiled header after its source has changed."
    ),
}

# These are options, which the linker and the other passes must know of too.
_SWITCHES = {
    "-G": "debug",
    "--device-debug": "debug",
    "-lineinfo": "lineinfo",
    "--generate-line-info": "lineinfo",
}


def translate(written: Sequence[str], key: Key) -> tuple[tuple[str, ...], dict[str, Any]]:
    """The flags that remain, and the options that the others stand for."""
    flags: list[str] = []
    options: dict[str, Any] = {}
    for flag in _joined(written):
        name, _, value = flag.partition("=")
        if "\0" in flag or "\n" in flag:
            raise key.error("a flag holds a line break or a NUL", "Remove it.")
        if flag in ("-rdc=false", "--relocatable-device-code=false"):
            continue
        for pattern, remedy in _REFUSED.items():
            if re.fullmatch(pattern, name):
                raise key.error(f"`{flag}` cannot be passed as a flag", remedy)
        if flag in _SWITCHES:
            options[_SWITCHES[flag]] = True
        elif name == "--std":
            options["std"] = value
        elif name == "--maxrregcount" and value.isdecimal():
            options["max_registers"] = int(value)
        elif not _IRRELEVANT.fullmatch(flag):
            flags.append(flag)
    return tuple(flags), options


def _joined(written: Sequence[str]) -> Iterator[str]:
    """One flag to an item, by its long name and with its value.

    An item may be one word, as in a list of arguments, or many, as in a shell.
    """
    items = iter(written)
    for item in items:
        words = _WORD.findall(item)
        while words:
            word = words.pop(0)
            name, equals, value = word.partition("=")
            if name not in _LONG_NAMES and (attached := _ATTACHED.fullmatch(word)):
                name, value = attached[1], attached[2]
            elif name not in _LONG_NAMES:
                yield word
                continue
            elif not equals:
                value = words.pop(0) if words else next(items, "").strip()
            name = _LONG_NAMES[name]
            while name in _FREE_TEXT and words and not _LOOKS_LIKE_A_FLAG.match(words[0]):
                value += f" {words.pop(0)}"
            is_quoted = name != "--define-macro" and re.fullmatch(r"""(["']).*\1""", value)
            yield f"{name}={value[1:-1] if is_quoted else value}"
