"""Dropping the constants of libraries that no code uses, between NVRTC's front end and ptxas.

NVRTC makes a device variable of every constexpr that it meets. For CUB that is over a thousand,
which take four fifths of the fatbin. nvcc makes none of them, and NVRTC has no flag to drop them.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace

from aotc.binary.mangling import variable_name
from aotc.ptx.program import Program
from aotc.ptx.syntax import Variable
from aotc.toolchain.flags import pre_included
from aotc.toolchain.job import Output, Unit
from aotc.toolchain.nvidia.nvrtc import Compilation, compile_program

_END_OF_HEADER = ".address_size 64\n"
# Matches any #include except the C library's and CUDA's runtime and number type headers.
_MAY_INCLUDE_A_LIBRARY = re.compile(
    r"#\s*include\s*+(?!<(?:cuda_(?:fp16|bf16|runtime)|c?(?:assert|float|math|std\w+))(?:\.h)?>)"
)

# NVRTC takes no PTX as input, but copies inline assembly into the PTX that it hands to ptxas. This
# assembly closes its own function, and opens another for NVRTC to close. ptxas drops them both.
_WRAPPER = (
    "__attribute__((used)) static __device__ void __aotc_before() {{\n"
    'asm volatile(R"__aotc(ret;\n}}\n{}\n.func __aotc_after()\n{{)__aotc");\n}}\n'
)
_OF_THE_FRONT_END = ("--pre-include", "--define-macro", "-Xcudafe")


def is_worth_dropping(unit: Unit) -> bool:
    """Whether to pay for the second NVRTC run that dropping takes.

    Never with line info or a link, where the wrapper would be visible.
    """
    options = unit.options
    if options.debug or options.lineinfo or options.is_linked:
        return False
    return bool(pre_included(options) or _MAY_INCLUDE_A_LIBRARY.search(unit.text))


def compile_without_them(
    compilation: Compilation, compile: Callable[[Compilation], Output]
) -> Output:
    """`compile` for an `sm_` target, without dead variables.

    A kernel's code is unchanged, but for its offsets into the table of variables' addresses.
    """
    front = compile(compilation.stopping_at_ptx())
    if not front.succeeded:
        return front
    ptx = without_dead_variables(front.program)
    body = ptx.partition(_END_OF_HEADER)[2]
    flags = [flag for flag in compilation.flags if not flag.startswith(_OF_THE_FRONT_END)]
    wrapped = Compilation(compilation.name, _WRAPPER.format(body), [*flags, "--minimal"], (), {})
    back = compile_program(wrapped)
    # Inline assembly may hold bytes that a C++ string cannot, and `-Xptxas -g` keeps the wrapper.
    if body not in back.ptx or b"__aotc_before" in back.cubin:
        return compile(compilation)
    log = f"{front.log}\n{back.log}"
    return replace(front, succeeded=back.succeeded, log=log, ptx=ptx, cubin=back.cubin)


def dead_variables(program: Program) -> list[Variable]:
    """The variables that no code names, and that the host has no name for."""
    named = {each for owner in program.module_of for each in program.candidates(owner)}
    return [
        variable
        for variable in program.modules[0].variables.values()
        if (variable.space == "global" and not variable.linkage and variable not in named)
        and (variable.name.startswith("_Z") and variable_name(variable.name) is None)
    ]


def without_dead_variables(program: Program) -> str:
    text = program.modules[0].text
    kept, position = [], 0
    for variable in dead_variables(program):
        if variable.span and variable.span.start >= position:
            kept.append(text[position : variable.span.start])
            position = variable.span.stop
            if text.startswith("\n", position):
                position += 1
    return "".join([*kept, text[position:]])
