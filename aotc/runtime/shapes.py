"""Launch shapes: the manifest's formulas, and the limits that hold on every GPU."""

from __future__ import annotations

from .errors import ARGUMENT_ERRORS, rephrase

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from typing import Any

    Dim3 = tuple[int, int, int]

MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_BLOCK = (1024, 1024, 64)
MAX_THREADS = 1024
MAX_CLUSTER = 16


def cdiv(numerator: int, denominator: int) -> int:
    """Division that rounds up."""
    return -(-numerator // denominator)


class Formula:
    """The manifest's `grid`, `block`, `shared` or `cluster`, as a function of params and arguments.

    `reads` gives the position of each argument that it depends on.
    """

    __slots__ = ("evaluate", "option", "reads", "text")

    def __init__(
        self,
        option: str,
        text: str,
        evaluate: Callable[[Mapping[str, Any], Sequence[Any]], Any],
        reads: dict[str, int] | None = None,
    ) -> None:
        self.option = option
        self.text = text
        self.evaluate = evaluate
        self.reads = reads or {}

    def value(self, params: Mapping[str, Any], arguments: Sequence[Any]) -> Any:
        try:
            return self.evaluate(params, arguments)
        except AttributeError as error:
            name = next(name for name, at in self.reads.items() if arguments[at] is error.obj)
            raise TypeError(
                f"{self.option}: `{self.text}` needs the {error.name} of {name}, "
                f"which is not an array. Pass an array, or {self.option}="
            ) from None
        except IndexError:
            raise ValueError(
                f"{self.option}: `{self.text}` reads a dimension that its array lacks "
                f"({self._inputs(arguments)})"
            ) from None
        except (ArithmeticError, ValueError) as error:
            raise ValueError(
                f"{self.option}: `{self.text}` fails for {self._inputs(arguments)}: {error}"
            ) from None

    def _inputs(self, arguments: Sequence[Any]) -> str:
        return ", ".join(f"{name} = {arguments[at]}" for name, at in self.reads.items())


def dim3(value: Any) -> Any:
    """One to three dimensions as three. What they hold is not checked."""
    if type(value) is int or not isinstance(value, (tuple, list)):
        return value, 1, 1
    if not 1 <= len(value) <= 3:
        raise ValueError(f"expected one to three dimensions, not {len(value)}")
    return (*value, 1, 1)[:3]


def _whole(value: Any) -> int:
    if type(value) is int:
        return value
    if not hasattr(value, "__index__"):
        raise TypeError(f"expected a whole number, not {value!r}")
    return int(value.__index__())


def checked_dimensions(option: str, value: object, least: int, most: Dim3) -> Dim3:
    try:
        x, y, z = dim3(value)
        dimensions = _whole(x), _whole(y), _whole(z)
    except ARGUMENT_ERRORS as error:
        raise rephrase(error, option) from None
    for axis in range(3):
        if not least <= dimensions[axis] <= most[axis]:
            raise ValueError(
                f"{option}: {'xyz'[axis]} is {dimensions[axis]}, "
                f"but must be from {least} to {most[axis]}"
            )
    return dimensions


def checked_block(value: object) -> Dim3:
    x, y, z = checked_dimensions("block", value, 1, MAX_BLOCK)
    if x * y * z > MAX_THREADS:
        raise ValueError(f"block: {x} x {y} x {z} is more than {MAX_THREADS} threads")
    return x, y, z


def checked_shared(value: object) -> int:
    try:
        size = _whole(value)
    except TypeError as error:
        raise rephrase(error, "shared") from None
    if size < 0:
        raise ValueError(f"shared: {size} bytes is negative")
    return size


def checked_cluster(value: object) -> Dim3:
    x, y, z = checked_dimensions("cluster", value, 1, (MAX_CLUSTER,) * 3)
    if x * y * z > MAX_CLUSTER:
        raise ValueError(f"cluster: {x} x {y} x {z} is more than {MAX_CLUSTER} blocks")
    return x, y, z


class Shape:
    """How one launch is laid out, checked as far as can be without knowing the GPU."""

    __slots__ = ("block", "cluster", "cooperative", "dependent", "grid", "shared")

    def __init__(
        self,
        grid: object,
        block: object,
        shared: object,
        cluster: object,
        cooperative: bool,
        dependent: bool,
    ) -> None:
        self.grid = checked_dimensions("grid", grid, 0, MAX_GRID)
        self.block = checked_block(block)
        self.shared = checked_shared(shared)
        self.cluster = None if cluster is None else checked_cluster(cluster)
        self.cooperative = cooperative
        self.dependent = dependent
