"""The launch options. Their names are fixed for good, since arguments are renamed around them."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any

LAUNCH_OPTIONS = (
    "grid", "block", "shared", "stream", "cluster", "cooperative", "dependent", "device",
    "backend", "options",
)  # fmt: skip

BUILT_IN_BACKENDS = (None, "cuda", "cpu")


def check_options(options: Mapping[str, Any]) -> None:
    """Those that need nothing else to be checked."""
    for name, value in options.items():
        if name not in LAUNCH_OPTIONS:
            raise TypeError(
                f"unexpected keyword {name!r}; the launch options are {', '.join(LAUNCH_OPTIONS)}"
            )
        if value is None:
            continue
        if name in ("cooperative", "dependent") and value not in (True, False):
            raise TypeError(f"{name}: expected True or False, not {value!r}")
        if name == "options" and value:
            is_known = hasattr(value, "keys") and set(value) <= {"writes", "scratch"}
            if not is_known or not all(isinstance(own, (list, tuple)) for own in value.values()):
                raise ValueError(
                    f'options: expected lists under "writes" or "scratch", not {value!r}'
                )


def spelled_out(method: Callable[..., object]) -> Any:
    """A launcher's `inspect.Signature`, with the options in place of the `**` that takes them.

    Ten keyword defaults would add a tenth to the cost of a launch.
    """
    from inspect import Parameter, signature

    declared = signature(method)
    named = [p for p in declared.parameters.values() if p.kind is not Parameter.VAR_KEYWORD]
    options = [Parameter(name, Parameter.KEYWORD_ONLY, default=None) for name in LAUNCH_OPTIONS]
    return declared.replace(parameters=named + options)
