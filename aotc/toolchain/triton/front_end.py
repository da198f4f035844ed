"""The front end for Triton. It holds the code to all that a launch will assume of it."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from aotc.binary.ctype import Argument, Interface, Pointer, Scalar
from aotc.binary.cubin import Function, read_cubin
from aotc.binary.errors import FormatError
from aotc.manifest import triton as keys
from aotc.manifest.jit_function import Lookup
from aotc.manifest.signature import TRITON_TYPES, Declaration
from aotc.runtime.targets import capability_of
from aotc.toolchain.const_writes import writes_to_const
from aotc.toolchain.deps.inputs import LOCATION, Files
from aotc.toolchain.job import Compiled, CompileFailure, Diagnostic, Entry, Job, Spills, Unit
from aotc.toolchain.nvidia import triton_installation
from aotc.toolchain.nvidia.log import read_diagnostics, read_spills, verbose_remark
from aotc.toolchain.triton.client import Importer, Importers
from aotc.toolchain.triton.messages import Code, Specialisation
from aotc.toolchain.triton.parameters import parameters_of

_SWIZZLES = (0, 32, 64, 128)  # by Triton's number for each
_MIN_ROW_BYTES = 16

_importers: dict[Path, Importers] = {}  # a worker's, by the manifest's folder


class TritonFrontEnd:
    _importer: Importer

    def compile(self, job: Job) -> Compiled:
        unit, root = job.unit, Path.cwd()
        (entry,), (declaration,) = unit.entries, unit.declarations
        capability = capability_of(job.architecture)
        lookup = Lookup(unit.source, entry, unit.options.include_dirs, capability)
        self._importer = _importers.setdefault(root, Importers(root)).of(lookup)
        code, diagnostics = self._importer.compile(lookup, _specialisation(unit, declaration))
        built, variables = _entry(job, code)
        diagnostics += writes_to_const(
            code.ptx, built, declaration.arguments, unit.source, code.line
        )
        diagnostics += (d for d in read_diagnostics(code.log) if d.severity == "warning")
        if unit.options.verbose:
            diagnostics.append(verbose_remark(f"Triton's log for sm_{job.architecture}", code.log))
        return Compiled(
            cubin=code.cubin,
            ptx=code.ptx,
            entries=(built,),
            variable_sizes=variables,
            # Its only variables are the texts of its asserts and prints.
            interface=Interface((declaration.arguments,), (), const_variables=tuple(variables)),
            diagnostics=tuple(replace(found, is_exact=True) for found in diagnostics),
            constants=dict(_constants(code, declaration)),
        )

    def inputs(self, compiled: Compiled) -> dict[str, str | None]:
        inputs = self._importer.inputs()
        if len(os.getcwd()) > 3 and os.fsencode(os.getcwd()) in compiled.cubin:
            inputs[LOCATION] = Files(Path.cwd()).state(LOCATION)
        return inputs


def _specialisation(unit: Unit, declaration: Declaration) -> Specialisation:
    shapes = {each.name: list(each.block_shape) for each in declaration.descriptors}
    types = {}
    for argument in declaration.arguments:
        word = TRITON_TYPES[_element(argument).dtype]
        if argument.name in shapes:
            types[argument.name] = f"tensordesc<{word}{shapes[argument.name]}>"
        else:
            types[argument.name] = f"*{word}" if isinstance(argument.type, Pointer) else word
    values: dict[str, object] = {"debug": True} if unit.options.debug else {}
    values |= {"maxnreg": unit.options.max_registers} if unit.options.max_registers else {}
    values |= {name: ast.literal_eval(text) for name, text in declaration.values}
    has_line_info = unit.options.lineinfo or unit.options.debug
    return Specialisation(types, values, dict(declaration.multiples), has_line_info)


def _element(argument: Argument) -> Scalar:
    element = argument.type.item if isinstance(argument.type, Pointer) else argument.type
    assert isinstance(element, Scalar)
    return element


def _entry(job: Job, code: Code) -> tuple[Entry, dict[str, int]]:
    """The kernel and its variables. Raises CompileFailure unless a launch can be made for it."""
    (declaration,), metadata = job.unit.declarations, code.metadata
    try:
        cubin = read_cubin(code.cubin)
    except FormatError as error:
        _refuse(f"its cubin cannot be read: {error}")
    for name in "shared", "num_warps", "num_ctas", "global_scratch_size", "global_scratch_align":
        if type(metadata[name]) is not int:
            _refuse(f"it does not state `{name}`")
    if metadata["name"] not in cubin.functions or cubin.target != f"sm_{job.architecture}":
        _refuse(f"it is {', '.join(cubin.functions)} for {cubin.target}")
    function, maps = cubin.functions[metadata["name"]], metadata["tensordesc_meta"] or ()
    _check_launch(code, function)
    if len(maps) not in (0, len(declaration.descriptors)) or not all(map(_is_tiled, maps)):
        _refuse("its descriptors are not plain tiled tensor maps")
    parameters = parameters_of(declaration, function.parameter_sizes, has_tma=bool(maps))
    if parameters is None:
        _refuse(f"its parameters have the sizes {function.parameter_sizes}")
    has_scratch = any(each.name == keys.GLOBAL_SCRATCH for each in declaration.arguments)
    if metadata["global_scratch_size"] and not has_scratch:
        remedy = f'Add scratch = {{ {keys.GLOBAL_SCRATCH} = "empty" }}.'
        message = "the kernel needs global scratch"
        raise CompileFailure(Diagnostic("error", message, line=code.line, remedy=remedy))
    spills = read_spills(code.log).get(function.symbol)
    if spills is None and function.stack != 0:
        _refuse("ptxas's log is missing, so its spills are unknown")
    return Entry(function, spills or Spills(), "", parameters), cubin.variables


def _is_tiled(settings: dict[str, object]) -> bool:
    is_special = settings.get("fp4_padded") or settings.get("is_im2col")
    return not is_special and "block_size" in settings and settings.get("swizzle") in range(4)


def _check_launch(code: Code, function: Function) -> None:
    metadata = code.metadata
    if function.declared_block != 32 * metadata["num_warps"]:
        _refuse(f"it has {metadata['num_warps']} warps, but a block of {function.declared_block}")
    if (function.required_cluster or (1, 1, 1)) != (metadata["num_ctas"], 1, 1):
        _refuse(f"it has {metadata['num_ctas']} CTAs, but a cluster of {function.required_cluster}")
    if metadata["profile_scratch_size"]:
        _refuse("it is instrumented for a profiler")
    if metadata["global_scratch_align"] > keys.SCRATCH_ALIGNMENT:
        _refuse(f"its scratch must be aligned to {metadata['global_scratch_align']} bytes")


def _refuse(cause: str) -> NoReturn:
    message = f"aotc cannot launch the code of Triton {triton_installation.version()}: {cause}"
    remedy = "Unset any TRITON_ variables, or install a tested release, such as triton==3.9.*."
    raise CompileFailure(Diagnostic("error", message, remedy=remedy))


def _constants(code: Code, declaration: Declaration) -> Iterator[tuple[str, int]]:
    metadata = code.metadata
    yield keys.THREADS, 32 * metadata["num_warps"]
    yield keys.SHARED, metadata["shared"]
    yield keys.SCRATCH, metadata["global_scratch_size"]
    arguments = {argument.name: argument for argument in declaration.arguments}
    described = {descriptor.name: descriptor for descriptor in declaration.descriptors}
    for index, name in enumerate(name for name in arguments if name in described):
        # Without TMA no map is made, but the array must suit one. Any legal box checks that.
        row = _MIN_ROW_BYTES // _element(arguments[name]).size
        box, swizzle = [*[1] * (len(described[name].block_shape) - 1), row], 0
        if maps := metadata["tensordesc_meta"]:
            box, swizzle = maps[index]["block_size"], _SWIZZLES[maps[index]["swizzle"]]
        if len(box) != len(described[name].block_shape):
            _refuse(f"the box of `{name}` has {len(box)} dimensions")
        yield from ((keys.box_constant(name, axis), size) for axis, size in enumerate(box))
        yield keys.swizzle_constant(name), swizzle
