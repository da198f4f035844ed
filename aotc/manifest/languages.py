"""The languages other than CUDA C++, and the keys that suit each."""

from __future__ import annotations

from dataclasses import replace

from aotc.manifest.files import TEMPLATE_SUFFIXES
from aotc.manifest.model import PTX, TRITON, Options
from aotc.manifest.tables import Table

_FOR_CPP = (
    "setup", "constants", "std", "defines", "flags", "fast_math", "compiler", "std_headers", "link",
    "lto", "relocatable",
)  # fmt: skip
_FOR_TRITON = ("multiples", "ignore_hooks")
_UNSUITED = {
    "": ("signature", *_FOR_TRITON),
    PTX: (*_FOR_CPP, *_FOR_TRITON, "include_dirs", "debug"),
    TRITON: (*_FOR_CPP, "threads_per_block", "opt_level"),
}
_NAMES = {"": "CUDA C++", PTX: "PTX", TRITON: "Triton"}


def language_of(source: str) -> str:
    """`TRITON`, `PTX`, or empty for CUDA C++."""
    if source.lower().endswith(".py"):
        return TRITON
    suffixes = tuple(f".ptx{suffix}" for suffix in ("", *TEMPLATE_SUFFIXES))
    return PTX if source.lower().endswith(suffixes) else ""


def check_language(table: Table, language: str) -> None:
    _drop_unsuited_keys(table, language)
    if language and table.key.path[0] == "modules":
        cause = "only CUDA C++ can be a module, since other kernels each need a `signature`"
        raise (table.key / "source").error(cause, "Give each a [kernels.NAME] table.")
    if language == PTX and "signature" not in table and not table.is_misspelt("signature"):
        remedy = 'List the parameters in order, as in signature = { x = "float*", n = "int" }.'
        table.problems.add(table.key.error("PTX needs a `signature`", remedy))


def _drop_unsuited_keys(table: Table, language: str) -> None:
    """Note each key of a kernel's table that means nothing for its language, and ignore it."""
    unsuited = [name for name in _UNSUITED[language] if name in table]
    for name in unsuited:
        cause = f"it does not apply to a source in {_NAMES[language]}"
        table.problems.add((table.key / name).error(cause, "Leave it out."))
    table.ignore(unsuited)


def options_for(language: str, options: Options) -> Options:
    """Without the options for C++ that the kernel has from `[options]`."""
    if not language:
        return options
    common = Options(
        compiler=language,
        lineinfo=options.lineinfo,
        verbose=options.verbose,
        max_registers=options.max_registers,
    )
    if language == TRITON:
        return replace(common, include_dirs=options.include_dirs, debug=options.debug)
    return replace(common, threads_per_block=options.threads_per_block, opt_level=options.opt_level)
