"""The Jinja templates beside this file, which give generated modules their shape."""

from __future__ import annotations

import functools
from collections.abc import Iterable

import jinja2

from aotc.codegen.names import unused
from aotc.codegen.text import docstring, literal
from aotc.layout import BANNER


def render(template: str, **values: object) -> bytes:
    return _environment().get_template(template).render(banner=BANNER, **values).encode()


def compile_all() -> None:
    """Do now what the first `render` of each template would have to."""
    for name in _environment().list_templates(["j2"]):
        _environment().get_template(name)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("aotc.codegen", ""),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(as_tuple=_as_tuple, docstring=docstring, literal=literal)
    environment.globals.update(unused=unused)
    return environment


def _as_tuple(names: Iterable[str]) -> str:
    names = list(names)
    return f"({', '.join(names)}{',' if len(names) == 1 else ''})"
