"""The compile with -G, whose DWARF has the names and layouts of a unit's arguments and variables.

Under -G a large kernel takes several times as long as it does to build. So the pass compiles the
unit's *twin* first: its preprocessed text, with the body of each kernel left out.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from aotc.toolchain.flags import macros_of
from aotc.toolchain.job import CompileFailure, Invoke, Job, Output, Unit
from aotc.toolchain.nvidia.log import read_diagnostics
from aotc.toolchain.reflect import probe
from aotc.toolchain.reflect.preprocessed import Preprocessed

_OPTIMISE_DEBUG = "--dopt"  # with it, -G emits only line numbers

_ENUM = r"enum\s+(?:class|struct)\s+(?:(?:__attribute__\s*\(\(.*?\)\)|\[\[.*?\]\])\s*)*"
_SCOPED_ENUM = re.compile(
    rf"{_ENUM}(?P<name>\w+)(?:\s|#.*)*+(?::[^:{{;][^{{;]*)?\{{(?:\s|#.*)*+(?P<first>\w+)[^;]*;"
)
_ENUM_OUTSIDE_ITS_TEMPLATE = re.compile(rf"{_ENUM}[\w:]+\s*<")

# Under -G, NVRTC 13.5 cannot compile these for GPUs before sm_100. No signature depends on them.
_WITHOUT_DOT_PRODUCTS = (
    "#define __dp4a(...) 0\n#define __dp2a_lo(...) 0\n#define __dp2a_hi(...) 0\n#line 1\n"
)


def has_dwarf_already(unit: Unit) -> bool:
    """Whether the compile that makes the code gives all that a debug pass would."""
    options = unit.options
    is_optimised = any(flag.startswith(_OPTIMISE_DEBUG) for flag in options.flags)
    return options.debug and options.compiler == "nvrtc" and not (is_optimised or unit.is_module)


def compile_twin(
    job: Job, preprocessed: Preprocessed, kernels: Sequence[str], compile: Invoke
) -> Output | None:
    """None if there can be no twin. `kernels` are a module's, whose prototypes are wanted."""
    text = _twins_text(job.unit, preprocessed)
    if _ENUM_OUTSIDE_ITS_TEMPLATE.search(text):
        return None
    flags = [flag for flag in job.unit.options.flags if not flag.startswith("--pre-include=")]
    options = replace(job.unit.options, flags=(*flags, "--disable-warnings"))
    twin = replace(job.unit, text=text, options=options, is_twin=True)
    output = _with_dwarf(replace(job, unit=twin), kernels, preprocessed.names, compile)
    return output if output.succeeded else None


def _twins_text(unit: Unit, preprocessed: Preprocessed) -> str:
    # nvcc leaves a __grid_constant__ parameter out of the DWARF if nothing uses it.
    text = preprocessed.without_bodies().replace("__attribute__((grid_constant))", "")
    # A template's scoped enum is a mere integer in the DWARF, until something names an enumerator.
    text = _SCOPED_ENUM.sub(r'\g<0> static_assert(sizeof(\g<name>::\g<first>), "");', text)
    # The flags still define their macros, which the source may have undefined.
    names = (name.partition("(")[0] for name in macros_of(unit.options))
    return "".join(f"#undef {name}\n" for name in names) + text


def compile_whole(job: Job, kernels: Sequence[str], compile: Invoke) -> Output:
    output = _with_dwarf(job, kernels, probe.expressions_for(job.unit), compile)
    if not output.succeeded:
        remedy = "This came from the -G pass that reads the signatures."
        errors = [d for d in read_diagnostics(output.log) if d.severity == "error"]
        raise CompileFailure(*(replace(error, remedy=remedy) for error in errors))
    return output


def _with_dwarf(job: Job, kernels: Sequence[str], names: Sequence[str], compile: Invoke) -> Output:
    # Stop at PTX: under -G, ptxas rejects dead code that the real build drops.
    options, target = job.unit.options, f"compute_{job.architecture}"
    flags = (f for f in options.flags if not f.startswith(("--ptxas-options", _OPTIMISE_DEBUG)))
    unit = replace(job.unit, options=replace(options, debug=True, opt_level=None, flags=(*flags,)))
    extra = [] if options.debug else ["--undefine-macro=__CUDACC_DEBUG__"]
    if options.compiler == "nvcc":
        extra.append("-Xcicc=--no-opt-byval")  # or an unused, large struct is not in the DWARF

    def mangling(wanted: Sequence[str]) -> Output:
        output = compile(unit, target, *extra, names=wanted)
        if not output.succeeded and "unsupported operation" in output.log:
            without = replace(unit, text=_WITHOUT_DOT_PRODUCTS + unit.text)
            return compile(without, target, *extra, names=wanted)
        return output

    output = mangling([*map(probe.expression_for, kernels), *names])
    # Some kernels cannot be named in C++. Then the DWARF must do without their prototypes.
    return mangling(names) if kernels and not output.succeeded else output
