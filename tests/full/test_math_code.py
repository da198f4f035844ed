"""Every math function computes in the type that it does under nvcc, whatever its arguments."""

import re
import subprocess

from aotc.toolchain.nvidia.nvcc_installation import find_nvcc
from tests.math_calls import overloaded
from tests.nvcc import nvcc_ptx

_ON_FLOATS = re.compile(r"^\s*((?!mov|ld|st|selp)[a-z][\w.]*\.f(?:32|64))\b", re.MULTILINE)
# In nvcc's device code, all but signbit give a constant, whatever their arguments.
_NOT_COMPARABLE = re.compile(r"fpclassify|isnormal|isgreater|isless|isunordered|signbit")


def every_call():
    for function in overloaded():
        if not _NOT_COMPARABLE.match(function.name):
            takes_few = function.name.startswith("is") or len(function.parameters) > 3
            types = ["float", "double"] if takes_few else ["float", "double", "int"]
            yield from ((function.name, own) for own in function.argument_lists(types))


def source(calls):
    lines = ["#include <cmath>\n#include <math.h>\n"]
    for at, (name, types) in enumerate(calls):
        parameters = "".join(f", {type} a{n}" for n, type in enumerate(types))
        call = f"{name}({', '.join(f'a{n}' for n in range(len(types)))})"
        body = call if "sincos" in name else f"*(decltype({call})*)out = {call}"
        lines.append(f'extern "C" __global__ void k{at}(void* out{parameters}) {{ {body}; }}\n')
    return "".join(lines)


def taken_by_nvcc(calls, path):
    """It reports calls that match no overload before those of host functions."""
    command = [find_nvcc(), "--ptx", "--expt-relaxed-constexpr", "-Xcudafe=--error_limit=999"]
    while True:
        path.write_text(source(calls))
        log = subprocess.run([*command, "-arch=sm_90", path], capture_output=True, text=True).stderr
        lines = {int(line) for line in re.findall(r"\.cu\((\d+)\): error", log)}
        if not lines:
            return calls
        calls = [call for line, call in enumerate(calls, 3) if line not in lines]


def instructions(calls, ptx):
    """For each call, the kinds of floating-point instruction in its kernel."""
    parts = re.split(r"^(?:\.\w+ )*\.(?:entry k(\d+)|func)", ptx, flags=re.MULTILINE)
    return {
        calls[int(at)]: set(_ON_FLOATS.findall(body))
        for at, body in zip(parts[1::2], parts[2::2], strict=True)
        if at
    }


def test_every_function_with_mixed_arguments(project):
    calls = taken_by_nvcc(list(every_call()), project.root / "m.cu")
    project.module(source(calls), targets=["compute_90"]).build()
    theirs, ours = instructions(calls, nvcc_ptx("m.cu")), instructions(calls, project.code())
    assert len(theirs) == len(calls) > 400
    assert {call: ours[call] ^ theirs[call] for call in calls if ours[call] != theirs[call]} == {}
