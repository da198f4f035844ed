"""A fault of the cpu runtime as a `KernelError`, and the sites that its report names."""

from __future__ import annotations

import linecache
import os
from typing import TYPE_CHECKING

from ...errors import KernelError
from . import abi

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

# As `suppress` spells them.
_KINDS = {abi.RACE: "race", abi.ABSENT_BLOCK: "race", abi.UNDEFINED_VALUE: "uninit"}


class Sites:
    """A library's lines of source. `folder` is its package's, near which those files may be."""

    def __init__(self, program: abi.Program, folder: str) -> None:
        self._sites, self._count, self._folder = program.sites, program.site_count, folder

    def stack(self, *numbers: int) -> Iterator[abi.Site]:
        """The inlined stacks of a site and of its caller, from the innermost line."""
        for number in numbers:
            while number:
                yield self._sites[number]
                number = self._sites[number].inlined_at

    def blamed(self, site: int, caller: int) -> abi.Site:
        """The line that a report of one line names."""
        found: abi.Site = self._sites[self._sites[site].blamed]
        return self._sites[self._sites[caller].blamed] if found.in_library and caller else found

    def suppressions(self, kind: str, suppress: Sequence[str]) -> list[int]:
        """For each site, the number from 1 of the first suppression of a kind that names it."""
        places = {
            number: text.partition(":")[2]
            for number, text in enumerate(suppress, 1)
            if text.startswith(f"{kind}:")
        }

        def first(site: int) -> int:
            stack = list(self.stack(site))
            named = (n for n, place in places.items() if any(_is_at(s, place) for s in stack))
            return next(named, 0)

        return list(map(first, range(self._count))) if places else []

    def place(self, site: abi.Site) -> tuple[str, int]:
        """A site's file and line. The file is a full path if it is the user's, and can be found."""
        file, line = _file_and_line(site)
        folders = [self._folder]
        while (parent := os.path.dirname(folders[-1])) != folders[-1]:
            folders.append(parent)
        paths = (os.path.abspath(os.path.join(folder, file)) for folder in (*folders, ""))
        return file if site.in_library else next(filter(os.path.isfile, paths), file), line

    def listing(self, site: int, caller: int) -> list[str]:
        """Each line of a stack, with its text where the file is at hand."""
        lines = []
        for each in self.stack(site, caller):
            path, number = self.place(each)
            linecache.checkcache(path)
            text = linecache.getline(path, number).strip() if os.path.isabs(path) else ""
            lines.append(f"    {os.fsdecode(each.name)}  {text[:200]}".rstrip())
        return lines


def _file_and_line(site: abi.Site) -> tuple[str, int]:
    file, _, line = os.fsdecode(site.name).rpartition(":")
    return file, int(line or 0)


def _is_at(site: abi.Site, place: str) -> bool:
    """A place is the end of a path, and perhaps a line. A library's sites have no folders."""
    file, line = _file_and_line(site)
    wanted = place.removesuffix(f":{line}")
    return f"/{file}".endswith(f"/{os.path.basename(wanted) if site.in_library else wanted}")


def kernel_error(fault: abi.Fault, sites: Sites, owner: str) -> KernelError:
    """Its first line says what happened. The rest shows where, and what to do."""
    where = f"block {tuple(fault.block)}, thread {tuple(fault.thread)}: "
    text = fault.text.decode(errors="replace")
    lines = [f"{owner}: {where if fault.is_of_thread else ''}{text}"]
    stack = sites.listing(fault.site, fault.caller)
    if fault.finding == abi.RACE:
        earlier = sites.listing(fault.earlier_site, fault.earlier_caller)
        lines += ["  This access:", *stack, "  The earlier access:", *earlier]
    else:
        lines += stack
    if fault.is_reversed:
        lines.append("  This happens if blocks and warps start in another order, as a GPU's may.")
    if fault.advice:
        lines.append(f"  {fault.advice.decode()}")
    if fault.finding in _KINDS and fault.site:
        place = os.fsdecode(sites.blamed(fault.site, fault.caller).name)
        place = os.path.basename(place) if os.path.isabs(place) else place
        lines.append(f'  If it is meant so, add "{_KINDS[fault.finding]}:{place}" to `suppress`.')
    error = KernelError("\n".join(lines))
    if fault.is_of_thread:
        error.block, error.thread = tuple(fault.block), tuple(fault.thread)
    return error
