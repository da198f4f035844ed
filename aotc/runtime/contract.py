"""`Contract`: what the manifest says about a kernel's calls, as plain data for one signature.

The build lowers the manifest to these records, checks them, and writes them into the generated
module and the build record. No name is left to look up: each value that a call can give or derive
has a slot, and is referred to by its position in `Contract.slots`.
"""

from __future__ import annotations

from .expressions import evaluator, nodes

__all__ = ["Contract", "Expression", "Map", "Rule", "Shape", "Slot", "dataclass"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from dataclasses import dataclass
    from typing import Literal

    from .expressions import Tree
else:

    def dataclass(cls):
        """Give a class a constructor for its fields. The real module would double an import."""
        names, finish = tuple(cls.__annotations__), getattr(cls, "__post_init__", None)

        def __init__(self, *values, **named):
            for name, value in (*zip(names, values, strict=False), *named.items()):
                setattr(self, name, value)
            if finish:
                finish(self)

        cls.__init__ = __init__
        return cls


@dataclass
class Expression:
    """An expression as the manifest spells it, and as a tree. See expressions.py."""

    text: str
    tree: Tree

    def __post_init__(self) -> None:
        self.evaluate = evaluator(self.tree)
        # The position of each slot that it reads, by the name that the text has for it.
        self.reads: dict[str, int] = {n[2]: n[1] for n in nodes(self.tree) if n[0] == "slot"}

    @property
    def slot(self) -> int | None:
        """A slot's position, if the expression is nothing but its name."""
        return self.tree[1] if isinstance(self.tree, tuple) and self.tree[0] == "slot" else None


@dataclass
class Shape:
    """With `has_batch`, the first dimension is a "*name", which matches any number of them."""

    dimensions: tuple[Expression, ...]
    has_batch: bool = False

    @property
    def text(self) -> str:
        star = "*" if self.has_batch else ""
        return f"[{star}{', '.join(dimension.text for dimension in self.dimensions)}]"


@dataclass
class Map:
    """How a launch makes a tensor map of an array. Each field is the setting of `TensorMap`."""

    box: tuple[Expression, ...]
    element_strides: tuple[Expression, ...] = ()
    swizzle: Expression | None = None  # for these three, a value of 0 means none
    interleave: Expression | None = None
    l2_promotion: Expression | None = None
    oob_fill: Expression | None = None
    data_type: Expression | None = None

    def __post_init__(self) -> None:
        modes = ("swizzle", "interleave", "l2_promotion", "oob_fill", "data_type")
        self.modes = {name: mode for name in modes if (mode := getattr(self, name))}
        self.expressions: list[Expression] = [*self.box, *self.element_strides]
        self.expressions += self.modes.values()


@dataclass
class Slot:
    """A value that the manifest can name. A "param" has a slot only if it is a dimension."""

    name: str  # as Python spells it, such as "n" or "p.x"
    kind: Literal[
        "argument", "field", "symbol", "constant", "param", "sm_count", "blocks_per_sm",
        "grid_blocks",
    ]  # fmt: skip

    # Where an argument or a field is. That gives its type too.
    argument: int = 0  # the position of the argument that holds it
    fields: tuple[int, ...] = ()  # the index of each field or vector member on the way from there
    offset: int = 0  # in bytes, from the start of that argument

    # The manifest's keys for it.
    shape: Shape | None = None
    output: str | None = None  # "empty", "partial", "zeros", or a number as text, such as "-inf"
    scratch: str | None = None  # likewise
    computed: Expression | None = None
    map: Map | None = None

    # Each place in a shape where it is a whole dimension: the array's slot, and the index.
    sources: tuple[tuple[int, int], ...] = ()
    is_tuned: bool = False  # its value depends on a tuned param
    has_tuned_map: bool = False  # the settings of its map do

    @property
    def is_passed(self) -> bool:
        """Whether it is among a call's packed arguments."""
        return self.kind in ("argument", "field")

    @property
    def c_order(self) -> tuple[int, ...]:
        return self.argument, *self.fields

    @property
    def is_allocated(self) -> bool:
        """Whether it is an array that the launch allocates when a call leaves it out."""
        return bool(self.output or self.scratch)

    @property
    def fill(self) -> int | float | None:
        """The number that such an array is filled with, if any."""
        text = self.output or self.scratch
        if text is None or text in ("empty", "partial"):
            return None
        if text == "zeros":
            return 0
        return int(text) if text.lstrip("-").isdecimal() else float(text)

    @property
    def is_supplied(self) -> bool:
        """Whether one of the manifest's keys gives its value when a call does not."""
        return self.is_allocated or bool(self.computed)

    @property
    def is_derived(self) -> bool:
        """Whether a key or an array's shape can give its value."""
        return self.is_supplied or bool(self.sources)


@dataclass
class Rule:
    """How a call chooses a param that it leaves out: by `select`, or by an array's shape."""

    param: str
    value: Expression


@dataclass
class Contract:
    """`slots` has the arguments, then the fields, and then the values that are only read."""

    slots: tuple[Slot, ...] = ()
    order: tuple[int, ...] = ()  # the slots that can be derived, each after those that it needs
    requires: tuple[Expression, ...] = ()
    select: tuple[Rule, ...] = ()  # in the order to apply them

    grid: Expression | None = None  # these three give (x, y, z)
    block: Expression | None = None
    cluster: Expression | None = None
    shared: Expression | None = None
    cooperative: bool = False
    dependent: bool = False  # wherever the code that runs is for sm_90 or later
    setup: str = ""  # the host function that makes the launch, as the manifest names it
    tune_key: Expression | None = None  # gives a tuple
    suppress: tuple[str, ...] = ()  # for the sanitizer

    # False if a call passes every slot, and expressions can read the arguments as they are.
    needs_scope: bool = False
    has_tuned_size: bool = False  # the grid, block, cluster or shared depends on a tuned param

    def __post_init__(self) -> None:
        in_c_order = sorted(enumerate(self.slots), key=lambda pair: pair[1].c_order)
        self.outputs = [position for position, slot in in_c_order if slot.output]
        self.allocated = [position for position, slot in in_c_order if slot.is_allocated]
        self.maps = {position: slot.map for position, slot in in_c_order if slot.map}
        self.shapes = {position: slot.shape for position, slot in in_c_order if slot.shape}
        # The numbers and null pointers that the launch fills in where a call leaves them out.
        passed = (position for position in self.order if self.slots[position].is_passed)
        self.derived_numbers = [position for position in passed if position not in self.allocated]
