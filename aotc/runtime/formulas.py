"""The manifest's launch expressions, and the shape that they and a call's options come to."""

from __future__ import annotations

from . import shapes
from .shapes import Shape

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from typing import Any

    from .shapes import Dim3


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


class Shapes:
    """Works out the shape of each launch of one variant."""

    def __init__(
        self,
        formulas: Sequence[Formula],
        params: Mapping[str, Any],
        cooperative: bool,
        required_block: Dim3 | None,
    ) -> None:
        self._params = params
        self._cooperative = cooperative
        self._required_block = required_block
        self.varying = {formula.option: formula for formula in formulas if formula.reads}
        # What does not depend on the arguments was checked by the build.
        self.fixed: dict[str, Any] = {"shared": 0, "cluster": None}
        self.fixed |= {f.option: f.evaluate(params, ()) for f in formulas if not f.reads}

    def shape(self, arguments: Sequence[Any], options: Mapping[str, Any]) -> Shape:
        shape = Shape()
        shape.grid = self._get("grid", shapes.checked_grid, arguments, options)
        if 0 in shape.grid:  # then `min(n, 256)` gives no block either, and none is needed
            idle = {"block": self._required_block or 1, "cluster": 1, "shared": 0}
            given = {name: value for name, value in options.items() if value is not None}
            options = {name: idle[name] for name in self.varying if name in idle} | given
        shape.block = self._get("block", shapes.checked_block, arguments, options)
        shape.shared = self._get("shared", shapes.checked_shared, arguments, options)
        shape.cluster = self._get("cluster", shapes.checked_cluster, arguments, options)
        cooperative = options.get("cooperative")
        shape.cooperative = self._cooperative if cooperative is None else bool(cooperative)
        shape.dependent = bool(options.get("dependent"))
        if self._required_block and self._required_block != shape.block:
            raise ValueError(
                f"block: {shape.block} differs from the {self._required_block} "
                "that the kernel was compiled for"
            )
        return shape

    def _get(
        self,
        option: str,
        checked: Callable[[Any], Any],
        arguments: Sequence[Any],
        options: Mapping[str, Any],
    ) -> Any:
        if options and options.get(option) is not None:
            return checked(options[option])
        if option in self.varying:
            return checked(self.varying[option].value(self._params, arguments))
        if option in self.fixed:
            return self.fixed[option]
        raise TypeError(f"{option}: kernels.toml gives none, so pass {option}=")
