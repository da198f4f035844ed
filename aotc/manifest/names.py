"""Which names a manifest may give to things that become Python identifiers."""

from __future__ import annotations

import keyword
import re
import sys

from aotc.manifest.keys import Key
from aotc.runtime.config import LAUNCH_OPTIONS

# Jinja gives these a meaning of its own, so a template could not see such a param.
_JINJA_WORDS = ("true", "false", "none", "loop", "self", "caller", "varargs", "kwargs")


def is_identifier(name: str) -> bool:
    return name.isascii() and name.isidentifier()


def check_package_name(name: str, key: Key) -> None:
    for part in name.split("."):
        check_python_name(part, key)
    top = name.partition(".")[0]
    if top in sys.stdlib_module_names:
        raise key.error(f"`{top}` is a module of Python's standard library", "Choose another name.")


def check_kernel_name(name: str, key: Key) -> None:
    remedy = f'Rename the table, and name the kernel with entry = "{name}".'
    if key.path[0] == "modules":
        remedy = "Rename the table."
    if name in ("runtime", "TYPE_CHECKING") or name.startswith("_"):
        raise key.error(f"the package needs the name `{name}` for itself", remedy)
    if keyword.iskeyword(name):
        raise key.error(f"`{name}` is a Python keyword", remedy)
    check_python_name(name, key)


def check_param_name(name: str, key: Key) -> None:
    check_python_name(name, key)
    if name in LAUNCH_OPTIONS:
        raise key.error(f"`{name}` is a launch option", f"Rename the param, say to {name.upper()}.")
    if name in _JINJA_WORDS or name.startswith("__"):
        raise key.error(
            f"`{name}` is reserved", f"Rename the param, say to {name.strip('_').upper()}."
        )


def check_python_name(name: str, key: Key) -> None:
    if keyword.iskeyword(name):
        raise key.error(f"`{name}` is a Python keyword", "Choose another name.")
    if not is_identifier(name):
        example = re.sub(r"^\d|\W", "_", name, flags=re.ASCII).strip("_") or "name"
        raise key.error(
            f"{name!r} is not a Python identifier",
            f"Use ASCII letters, digits and underscores, as in `{example}`.",
        )
