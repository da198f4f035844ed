"""A variant's source, entry and defines, through sandboxed Jinja."""

from __future__ import annotations

import posixpath
import traceback
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jinja2
import jinja2.ext

from aotc.errors import InputError, Problems, suggest
from aotc.manifest.declare import declare
from aotc.manifest.files import TEMPLATE_SUFFIXES, decode, is_source, read_bytes
from aotc.manifest.line_marks import LineMarks, with_line_directives
from aotc.manifest.model import Manifest, Options
from aotc.manifest.paths import locate
from aotc.manifest.sandbox import LimitedEnvironment, PrintedObjectError, RunawayError
from aotc.manifest.signature import Declaration
from aotc.manifest.variants import Variant
from aotc.wording import shown


@dataclass(frozen=True)
class Rendered:
    text: str  # as the template wrote it
    located_text: str  # the same, with #line directives
    entry: str
    setup: str
    options: Options
    linked: tuple[tuple[str, str], ...]  # each source in `link`, with its located text
    constants: Mapping[str, str]  # by name, each C++ expression
    elements: Mapping[str, str]  # by a pointer's name
    declaration: Declaration | None  # if the source has no C++ types


class Renderer:
    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest
        self._loader = _Loader(manifest.root)
        self._plain = _Environment(self._loader)
        self._marking = _Environment(self._loader, LineMarks)
        self._inline_templates: dict[str, jinja2.Template] = {}

    @property
    def files_read(self) -> Mapping[str, bytes | None]:
        """The contents of each file read, or None for one that was looked for and not found."""
        return self._loader.contents

    def render(self, variant: Variant) -> Rendered:
        """Raises one error for all the templates that fail."""
        kernel, problems = variant.kernel, Problems()

        def inline(template: str, *path: str) -> str:
            return problems.attempt(lambda: self._render_inline(template, variant, *path), "")

        def source(name: str) -> tuple[str, str]:
            return problems.attempt(lambda: self._render_source(name, variant), ("", ""))

        entry = " ".join(inline(kernel.entry, "entry").split())
        if not entry and not kernel.is_module and not problems:
            cause = f"is empty for {variant.name}"
            problems.add((kernel.key / "entry").error(cause, "Name a kernel."))
        setup = " ".join(inline(kernel.setup, "setup").split())
        if kernel.setup and not setup and not problems:
            cause = f"is empty for {variant.name}"
            problems.add((kernel.key / "setup").error(cause, "Name a host function."))
        defines = tuple(
            (name, inline(value, "defines", name)) for name, value in kernel.options.defines
        )
        linked = tuple((name, source(name)[1]) for name in kernel.options.link if is_source(name))
        constants = {
            name: inline(template, "constants", name)
            for name, template in kernel.contract.constants.items()
        }
        elements = {
            name: inline(entry.template, "elements", name)
            for name, entry in kernel.contract.elements.items()
        }
        types = {name: inline(text, "signature", name) for name, text in kernel.signature.items()}
        text, located_text = source(kernel.source)
        problems.raise_all()
        options = replace(kernel.options, defines=defines)
        declaration = None
        if not options.is_cpp:
            declaration, located_text = declare(variant, types), text  # only C++ has #line
        return Rendered(
            text, located_text, entry, setup, options, linked, constants, elements, declaration
        )

    def _render_source(self, source: str, variant: Variant) -> tuple[str, str]:
        if not source.endswith(TEMPLATE_SUFFIXES):
            return self._loader.read(source), self._loader.read(source)
        try:
            text = self._plain.run(self._plain.get_template(source), variant.params)
        except InputError:
            raise
        except Exception as error:  # a template is a program, and may fail in any way
            raise InputError(self._place_of(error, source), *_explain(error, variant)) from None
        if "\0" in text:
            raise InputError(self._shown(source), f"renders a NUL for {variant.name}", "Remove it.")
        try:
            marked = self._marking.run(self._marking.get_template(source), variant.params)
        except Exception:  # the marks broke a template that processes its own output
            return text, f'#line 1 "{source} (rendered)"\n{text}'
        return text, with_line_directives(text, marked, source)

    def _render_inline(self, template: str, variant: Variant, *path: str) -> str:
        text = template
        if "{{" in template or "{%" in template:
            try:
                if template not in self._inline_templates:
                    self._inline_templates[template] = self._plain.from_string(template)
                text = self._plain.run(self._inline_templates[template], variant.params)
            except Exception as error:
                raise variant.kernel.own_or_inherited(*path).error(
                    *_explain(error, variant)
                ) from None
        if "\0" in text or "\n" in text.strip():
            raise variant.kernel.own_or_inherited(*path).error(
                "holds a line break or a NUL", "Write it on one line."
            )
        return text.strip()

    def _place_of(self, error: Exception, source: str) -> str:
        if isinstance(error, jinja2.TemplateSyntaxError):
            return f"{self._shown(error.filename or source)}:{error.lineno}"
        # Jinja rewrites tracebacks, so that their frames name templates and their lines.
        frames = [
            f"{self._shown(frame.f_code.co_filename)}:{line}"
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_code.co_filename in self._loader.texts
        ]
        return frames[-1] if frames else self._shown(source)

    def _shown(self, name: str) -> str:
        return shown(locate(self._manifest.root, name))


class _Loader(jinja2.BaseLoader):
    """Templates are named by their path from the manifest. Each file is read once."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.texts: dict[str, str] = {}
        self.contents: dict[str, bytes | None] = {}

    def read(self, name: str) -> str:
        if name not in self.texts:
            path = locate(self.root, name)
            self.contents[name] = data = read_bytes(path, shown(path))
            self.texts[name] = decode(data, shown(path))
        return self.texts[name]

    def has(self, name: str) -> bool:
        if name not in self.contents and not locate(self.root, name).is_file():
            self.contents[name] = None
        return self.contents.get(name, b"") is not None

    def get_source(
        self, environment: jinja2.Environment, template: str
    ) -> tuple[str, str, Callable[[], bool]]:
        if not self.has(template):
            raise jinja2.TemplateNotFound(template)
        return self.read(template), template, lambda: True


class _Environment(LimitedEnvironment):
    def __init__(self, loader: _Loader, *extensions: type[jinja2.ext.Extension]) -> None:
        super().__init__(
            loader=loader,
            extensions=extensions,
            undefined=_Undefined,
            finalize=_in_cpp,
            keep_trailing_newline=True,
        )
        self._has = loader.has
        # The same manifest must always give the same source.
        del self.globals["lipsum"], self.filters["random"]
        self.add_filter("join", _join)

    def join_path(self, template: str, parent: str) -> str:
        """Like `#include "..."`: beside the including template first, then from the manifest."""
        self.spend(10)
        template = template.replace("\\", "/")
        beside = posixpath.normpath(posixpath.join(posixpath.dirname(parent), template))
        return beside if self._has(beside) else template


class _Undefined(jinja2.StrictUndefined):
    __slots__ = ()
    __repr__ = jinja2.StrictUndefined._fail_with_undefined_error  # as when printed inside a list


def _in_cpp(value: object) -> object:
    return str(value).lower() if isinstance(value, bool) else value


def _join(items: Iterable[Any], d: str = "", attribute: str | int | None = None) -> str:
    """Jinja's filter, but with booleans as C++ spells them."""
    return d.join(str(_in_cpp(item if attribute is None else item[attribute])) for item in items)


def _explain(error: Exception, variant: Variant) -> tuple[str, str]:
    """The cause and the remedy."""
    if isinstance(error, jinja2.TemplateSyntaxError):
        return (
            f"not valid Jinja: {error.message}",
            "If the braces are C++, put a space between them, or use {% raw %}...{% endraw %}.",
        )
    if isinstance(error, RunawayError | RecursionError):
        reason = error if isinstance(error, RunawayError) else "it recurses without end"
        return f"cannot be rendered for {variant.name}: {reason}", "Look for a runaway loop."
    if isinstance(error, PrintedObjectError):
        return (
            f"prints a Python object for {variant.name}: {error}",
            "Add `|join` after a filter such as `map`, or `()` after a method.",
        )
    if isinstance(error, jinja2.TemplateNotFound):
        return (
            f"there is no template {error.name!r}",
            "Paths are relative to the including template, or to the manifest.",
        )
    if isinstance(error, jinja2.UndefinedError) and str(error).endswith("' is undefined"):
        name = str(error).split("'")[1]
        hint = suggest(name, variant.params, f"params of {variant.kernel.name}")
        return f"`{name}` is undefined in {variant.name}", f"{hint} Or add it to `params`."
    cause = "it runs out of memory" if isinstance(error, MemoryError) else error
    return f"cannot be rendered for {variant.name}: {cause}", "Correct the template."
