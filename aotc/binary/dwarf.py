"""Kernels' parameters and a unit's variables, from the DWARF in PTX that was compiled with -G."""

from __future__ import annotations

import io
from collections.abc import Collection, Iterator

from elftools.dwarf.die import DIE
from elftools.dwarf.dwarfinfo import DebugSectionDescriptor, DwarfConfig, DWARFInfo

from aotc.binary.ctype import Argument, Variable
from aotc.binary.dwarf_types import TypeReader, is_const, name_of, spell, target_of
from aotc.binary.mangling import variable_name, without_private_prefix

# DWARFInfo's unused section arguments. pyelftools releases add more, so pyproject.toml pins it.
_OTHER_SECTIONS = (None,) * 16


class DebugInfo:
    """The entries in `info` and `abbreviations`: the bytes of .debug_info and .debug_abbrev."""

    def __init__(self, info: bytes, abbreviations: bytes) -> None:
        self._types = TypeReader()
        self._definitions: dict[str, DIE] = {}
        for die in _top_level_entries(info, abbreviations):
            linkage = die.attributes.get("DW_AT_MIPS_linkage_name")
            if linkage is not None and "DW_AT_declaration" not in die.attributes:
                self._definitions[without_private_prefix(linkage.value.decode())] = die

    @property
    def may_depend_on_use(self) -> bool:
        """Whether other code in the source could change any of the types that were read so far."""
        return self._types.may_depend_on_use

    def defines(self, symbol: str) -> bool:
        return without_private_prefix(symbol) in self._definitions

    def arguments(self, symbol: str) -> tuple[Argument, ...] | None:
        function = self._definitions.get(without_private_prefix(symbol))
        if function is None:
            return None
        return tuple(
            Argument(
                name_of(die),
                self._types.read(target_of(die)),
                spell(target_of(die), outermost=True),
            )
            for die in function.iter_children()
            if die.tag == "DW_TAG_formal_parameter"
        )

    def variables(self, symbols: Collection[str]) -> Iterator[Variable]:
        """The variables among `symbols` that the host can read or write by name."""
        for symbol in symbols:
            die, name = self._definitions.get(without_private_prefix(symbol)), variable_name(symbol)
            if die is not None and name and not is_const(target_of(die)):
                yield Variable(name, symbol, self._types.read(target_of(die)))

    def constants(self, symbols: Collection[str]) -> Iterator[str]:
        """The symbols of the variables among `symbols` that are declared const."""
        for symbol in symbols:
            die = self._definitions.get(without_private_prefix(symbol))
            if die is not None and is_const(target_of(die)):
                yield symbol


def _top_level_entries(info: bytes, abbreviations: bytes) -> Iterator[DIE]:
    def descriptor(name: str, data: bytes) -> DebugSectionDescriptor:
        return DebugSectionDescriptor(io.BytesIO(data), name, 0, len(data), 0)

    config = DwarfConfig(little_endian=True, machine_arch="CUDA", default_address_size=8)
    sections = descriptor(".debug_info", info), None, descriptor(".debug_abbrev", abbreviations)
    for unit in DWARFInfo(config, *sections, *_OTHER_SECTIONS).iter_CUs():
        yield from unit.get_top_DIE().iter_children()
