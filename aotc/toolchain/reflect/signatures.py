"""Which kernels a job made, and what they take. See "Where signatures come from" in the docs."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from aotc.binary.ctype import Argument, Interface, Scalar, Variable
from aotc.binary.cubin import Function, is_literal
from aotc.binary.mangling import exported_kernels, kernel_name, source_name, variable_name
from aotc.toolchain.job import CompileFailure, Diagnostic, Invoke, Job, Output
from aotc.toolchain.nvidia.dead_variables import dead_variables
from aotc.toolchain.reflect import debug_pass, probe, setups
from aotc.toolchain.reflect.plain import PlainKernels
from aotc.toolchain.reflect.preprocessed import Preprocessed

if TYPE_CHECKING:
    from aotc.binary.dwarf import DebugInfo


class _Dwarf(NamedTuple):
    signatures: Sequence[tuple[Argument, ...] | None]  # None for a kernel that it lacks
    mutable: tuple[Variable, ...]
    const: tuple[str, ...]
    setups: tuple[tuple[Argument, ...], ...]
    info: DebugInfo


class Signatures:
    """A job's kernels. `symbols` and `prototypes` are in entry order, or by name for a module."""

    def __init__(
        self, job: Job, output: Output, functions: Mapping[str, Function], compile: Invoke
    ) -> None:
        self._job = job
        self._output = output
        self._functions = functions
        self._compile = compile
        if job.unit.is_module:
            self.symbols = exported_kernels(functions)
            self._unnamed = [kernel_name(symbol).expression for symbol in self.symbols]
            lowered = self._debug.lowered_names if self.symbols else ()
            lowered = lowered[: len(lowered) - len(job.unit.constants)]
            self.prototypes = list(lowered) or [""] * len(self.symbols)
        else:
            self._unnamed = []
            count = len(job.unit.entries)
            lowered = output.lowered_names or (self._debug.lowered_names if count else ())
            self.symbols = [
                self._defined(index, symbol) for index, symbol in enumerate(lowered[:count])
            ]
            self.prototypes = list(lowered[count : 2 * count])

    @property
    def parameter_sizes(self) -> dict[str, tuple[int, ...]]:
        """By entry, as the cubin gives them."""
        pairs = zip(self._job.unit.entries, self.symbols, strict=True)
        return {entry: self._functions[symbol].parameter_sizes for entry, symbol in pairs}

    def constants(self) -> dict[str, bool | int | float | str]:
        constants = self._job.unit.constants
        if not constants:
            return {}
        lowered = self._output.lowered_names or self._debug.lowered_names
        values = map(probe.constant_in, lowered[-len(constants) :])
        return dict(zip(constants, values, strict=True))

    def interface(self, variables: Collection[str]) -> Interface | None:
        unit = self._job.unit
        if not self.symbols and not variables:
            return Interface((), ())
        # Comparing prototypes across targets catches most type changes, but not the members of a
        # struct or enum, which `__CUDA_ARCH__` can change. Those need DWARF on every target.
        facts = map(probe.facts_in, filter(None, self.prototypes))
        has_members = any(fact.has_members for kernel_facts in facts for fact in kernel_facts)
        if not (self._job.wants_interface or has_members or unit.is_module):
            return None
        described = self._variables_to_describe(variables)
        if not described and (plain := self._plain_interface()):
            return plain
        found = self._twin and self._read(self._twin, variables)
        if not found or not self._is_complete(found, described):
            found = self._read(self._whole, variables)
        signatures = tuple(self._completed(*each) for each in enumerate(found.signatures))
        return Interface(signatures, found.mutable, found.const, found.setups)

    def _variables_to_describe(self, symbols: Collection[str]) -> list[str]:
        """Those of the cubin's variables whose types or constness may matter."""
        if not symbols:
            return []
        program = self._output.program
        variables = [v for name, v in program.modules[0].variables.items() if name in symbols]
        named = [v for v in variables if not is_literal(v.name)]
        named = [v for v in named if v.space != "shared" or variable_name(v.name)]
        dead = set(dead_variables(program)) if named else set()
        return [variable.name for variable in named if variable not in dead]

    def _plain_interface(self) -> Interface | None:
        unit = self._job.unit
        if unit.is_module or unit.options.compiler == "nvcc" or not self._preprocessed:
            return None
        kernels = PlainKernels(self._preprocessed)
        # Two entries may spell one kernel differently, and the compiler keeps the first spelling.
        by_symbol: dict[str, tuple[Argument, ...]] = {}
        for entry, symbol, prototype in zip(
            unit.entries, self.symbols, self.prototypes, strict=True
        ):
            sizes = self._functions[symbol].parameter_sizes
            arguments = kernels.arguments(entry, symbol, prototype, sizes)
            if arguments is None:
                return None
            by_symbol.setdefault(symbol, arguments)
        return Interface(tuple(by_symbol[symbol] for symbol in self.symbols), ())

    def _read(self, debug: Output, variables: Collection[str]) -> _Dwarf:
        from aotc.binary.dwarf import DebugInfo  # most jobs never need pyelftools
        from aotc.binary.dwarf_types import MAX_NESTING, TooDeep

        program = debug.program
        info = DebugInfo(program.section(".debug_info"), program.section(".debug_abbrev"))
        counterparts = _Counterparts([kernel.name for kernel in program.kernels])
        try:
            found = [info.arguments(counterparts.of(symbol)) for symbol in self.symbols]
            mutable, const = tuple(info.variables(variables)), tuple(info.constants(variables))
            of_setups = tuple(self._setups(debug, info))
        except TooDeep as name:
            message = f"the type `{name}` has over {MAX_NESTING} levels of structs and arrays"
            remedy = "Flatten it, or let kernels and variables hold it by a `void*`."
            source = self._job.unit.source
            raise CompileFailure(Diagnostic("error", message, source, remedy=remedy)) from None
        return _Dwarf(found, mutable, const, of_setups, info)

    def _setups(self, debug: Output, info: DebugInfo) -> Iterator[tuple[Argument, ...]]:
        unit = self._job.unit
        lowered, text = debug.lowered_names[2 * len(unit.entries) :], self._preprocessed
        for index, setup in enumerate(unit.setups):
            facts = probe.facts_in(lowered[len(unit.setups) + index])
            arguments = list(map(probe.complete, info.arguments(lowered[index]) or (), facts))
            definitions = text.parameter_lists(setups.short_name(setup)) if text else []
            count = len(self.parameter_sizes[setup.entry])
            yield setups.named(unit, setup, arguments, count, definitions)

    def _is_complete(self, twin: _Dwarf, described: Collection[str]) -> bool:
        """A kernel's body may be all that uses a variable, or that instantiates a type."""
        expected = [self._functions[symbol].parameter_sizes for symbol in self.symbols]
        has_variables = all(map(twin.info.defines, described))
        has_types = not twin.info.may_depend_on_use
        return has_variables and has_types and list(map(_sizes, twin.signatures)) == expected

    @functools.cached_property
    def _preprocessed(self) -> Preprocessed | None:
        """None unless it is whole, which the names at its end show."""
        unit, data = self._job.unit, self._output.preprocessed
        if not data and unit.options.compiler == "nvrtc":
            target = f"compute_{self._job.architecture}"
            data = self._compile(replace(unit, makes="text"), target).preprocessed
        text = Preprocessed(data)
        return text if data and len(text.names) == len(probe.expressions_for(unit)) else None

    @functools.cached_property
    def _twin(self) -> Output | None:
        if debug_pass.has_dwarf_already(self._job.unit) or not self._preprocessed:
            return None
        return debug_pass.compile_twin(self._job, self._preprocessed, self._unnamed, self._compile)

    @functools.cached_property
    def _whole(self) -> Output:
        if debug_pass.has_dwarf_already(self._job.unit):
            return self._output
        return debug_pass.compile_whole(self._job, self._unnamed, self._compile)

    @property
    def _debug(self) -> Output:
        """A debug pass, for the mangled names that the real compile could not give."""
        return self._twin or self._whole

    def _defined(self, index: int, symbol: str) -> str:
        symbol = self._built.of(symbol)
        if symbol not in self._functions:
            raise self._failure(index, "is declared, but never defined", "Define it in this file.")
        return symbol

    @functools.cached_property
    def _built(self) -> _Counterparts:
        return _Counterparts(self._functions)

    def _completed(
        self, index: int, arguments: tuple[Argument, ...] | None
    ) -> tuple[Argument, ...]:
        """Check the DWARF's parameter sizes against the cubin's, and add what DWARF omits."""
        expected = self._functions[self.symbols[index]].parameter_sizes
        found = _sizes(arguments)
        if found != expected and any(a.type == Scalar("float128", 16) for a in arguments or ()):
            raise self._failure(index, "takes a long double, which GPUs lack", "Use double.")
        if arguments is None or found != expected:
            raise self._failure(
                index,
                f"has parameters of {expected} bytes, but its debug information gives {found}",
                "Make sure that -G does not change its parameters; otherwise, report this to aotc.",
            )
        if not (prototype := self.prototypes[index]):
            return arguments
        return tuple(map(probe.complete, arguments, probe.facts_in(prototype)))

    def _failure(self, index: int, cause: str, remedy: str) -> CompileFailure:
        unit = self._job.unit
        name = source_name(self.symbols[index]) if unit.is_module else unit.entries[index]
        entries = () if unit.is_module else (index,)
        message = f"the kernel `{name}` {cause}"
        return CompileFailure(
            Diagnostic("error", message, unit.source, remedy=remedy, entries=entries)
        )


def _sizes(arguments: tuple[Argument, ...] | None) -> tuple[int, ...] | None:
    return None if arguments is None else tuple(argument.type.size for argument in arguments)


class _Counterparts:
    """Finds a symbol's counterpart in another compile, where a static kernel's hash may differ."""

    def __init__(self, symbols: Collection[str]) -> None:
        self._symbols = set(symbols)

    @functools.cached_property
    def _by_name(self) -> dict[str, str]:
        return {source_name(symbol): symbol for symbol in self._symbols}

    def of(self, symbol: str) -> str:
        return symbol if symbol in self._symbols else self._by_name.get(source_name(symbol), symbol)
