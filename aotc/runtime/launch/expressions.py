"""Saying why one of the manifest's expressions fails for a call, or is false."""

from __future__ import annotations

from ..arrays import ArrayView

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    from ..spec import Expression


class Unknown(TypeError):
    """A value cannot be derived from the call, such as the shape of a raw address."""


def explained(failure: Exception, option: str, expression: Expression, values: Any) -> Exception:
    """The error for an expression that raised. `option` is the keyword that would replace it."""
    # If one of the expression's inputs is at fault, reading it again raises the better error.
    subject, inputs = f"{option}: `{expression.text}`", _inputs(expression, values)
    if isinstance(failure, AttributeError):
        name = next(name for name, value in inputs.items() if value is failure.obj)
        return Unknown(
            f"{subject} needs the {failure.name} of {name}, which is not an array. "
            f"Pass an array, or {option}="
        )
    listed = ", ".join(f"{name} = {value}" for name, value in inputs.items())
    if isinstance(failure, IndexError):
        return ValueError(f"{subject} reads a dimension that its array lacks ({listed})")
    return ValueError(f"{subject} fails for {listed}: {failure}")


def quote_inputs(expression: Expression, params: Mapping[str, Any], values: Any) -> str:
    """The expression's inputs for an error message, such as `x.size = 2, n = 8`."""
    text, quoted = expression.text, []
    for name, value in _inputs(expression, values).items():
        if isinstance(value, ArrayView):
            read = [own for own in ("size", "shape", "strides") if f"{name}.{own}" in text]
            quoted += [f"{name}.{own} = {getattr(value, own)}" for own in read]
            if f"aligned({name}" in text:
                quoted.append(f"{name} is at {value.address:#x}")
        else:
            quoted.append(f"{name} = {value}")
    quoted += [f"{name} = {params[name]!r}" for name in params if name in expression.words]
    return ", ".join(quoted)


def _inputs(expression: Expression, values: Any) -> dict[str, Any]:
    inputs = {}
    for name, at in expression.reads.items():
        try:
            inputs[name] = values[at]
        except Unknown:  # the input is on a branch that the expression did not take
            pass
    return inputs
