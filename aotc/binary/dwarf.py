"""Kernels' parameters and a unit's variables, from the DWARF in PTX that was compiled with -G."""

from __future__ import annotations

import io
from collections.abc import Collection, Iterator
from typing import Any

from elftools.dwarf.dwarfinfo import DebugSectionDescriptor, DwarfConfig, DWARFInfo

from aotc.binary import ptx
from aotc.binary.ctype import Argument, Variable
from aotc.binary.dwarf_types import Die, TypeReader, is_const, name_of, spell, target_of
from aotc.binary.mangling import variable_name, without_private_prefix

# DWARFInfo's unused section arguments. pyelftools releases add more, so pyproject.toml pins it.
_OTHER_SECTIONS = (None,) * 16


class DebugInfo:
    def __init__(self, text: str) -> None:
        self._types = TypeReader()
        self._definitions: dict[str, Die] = {}
        for die in _top_level_entries(text):
            linkage = die.attributes.get("DW_AT_MIPS_linkage_name")
            if linkage is not None and "DW_AT_declaration" not in die.attributes:
                self._definitions[without_private_prefix(linkage.value.decode())] = die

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


def _top_level_entries(text: str) -> Iterator[Die]:
    def descriptor(name: str) -> Any:
        data = ptx.section(text, name)
        return DebugSectionDescriptor(io.BytesIO(data), name, 0, len(data), 0)

    config = DwarfConfig(little_endian=True, machine_arch="CUDA", default_address_size=8)
    info, abbreviations = descriptor(".debug_info"), descriptor(".debug_abbrev")
    for unit in DWARFInfo(config, info, None, abbreviations, *_OTHER_SECTIONS).iter_CUs():
        yield from unit.get_top_DIE().iter_children()
