"""The sizes that a caller gives: names in the shape of an output that no input has."""

from __future__ import annotations

from aotc.binary.ctype import Argument, Scalar
from aotc.codegen.members import member
from aotc.manifest.contract import DEVICE_VALUES
from aotc.manifest.model import KernelTable
from aotc.runtime.expressions import ON_ARRAYS, nodes

_SIZE = Scalar("int64", 8)


def with_sizes(kernel: KernelTable, arguments: tuple[Argument, ...]) -> tuple[Argument, ...]:
    """Add each such name as a last argument, so that every kind of call can take it."""
    contract = kernel.contract
    members = (member(arguments, name) for name in (*contract.outputs, *contract.scratch))
    allocated = {found.position for found in members if found}
    known: set[object] = {*kernel.params, *contract.constants, *DEVICE_VALUES}
    wanted: list[str] = []
    for array, shape in contract.shapes.items():
        found = member(arguments, array)
        for dimension in shape.dimensions if found else ():
            match dimension.tree:
                case _ if found and found.position in allocated:
                    wanted += dimension.names
                    # In `q.size`, an unknown `q` is a misspelt array.
                    known |= {node[1][1] for node in nodes(dimension.tree) if node[0] in ON_ARRAYS}
                case ("param", name):
                    known.add(name)
    names = (name for name in dict.fromkeys(wanted) if name not in known and "." not in name)
    sizes = (name for name in names if not member(arguments, name))
    return *arguments, *(Argument(name, _SIZE, "size", is_size=True) for name in sizes)
