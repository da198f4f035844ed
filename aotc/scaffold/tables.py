"""The manifest tables that `aotc init` writes for existing files, and its messages about them."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from aotc.codegen.names import identifier, unused
from aotc.manifest.model import Options
from aotc.pipeline.events import Message
from aotc.scaffold.probing import Probed
from aotc.scaffold.triton import Draft
from aotc.toolchain.job import Diagnostic


class Tables:
    """A file gets a table per kernel if its declared and compiled kernels match, or is a module."""

    def __init__(self, *, only_modules: bool) -> None:
        self.texts: list[str] = []
        self.can_build = False
        self._only_modules = only_modules
        self._taken = {"runtime", "TYPE_CHECKING"}

    def add(self, file: Probed) -> list[Message]:
        """Add the file's tables, and return the messages to show the user."""
        if file.fault:
            return [self._add_broken(file, file.fault)]
        plain = [kernel for kernel in file.declared if kernel.template is None]
        built = [kernel.name.rpartition("::")[2] for kernel in file.kernels]
        is_simple = (
            sorted(built) == sorted(kernel.name for kernel in plain) and not file.needs_module
        )
        has_kernels = bool(built or (plain and file.needs_module))
        if has_kernels and (self._only_modules or not is_simple):
            self._add("modules", _stem(file), file)
        elif built:
            for kernel in plain:
                self._add("kernels", kernel.name, file, entry=kernel.qualified_name)
        templates = [k for k in file.declared if k.template is not None and k.name not in built]
        remarks = [] if has_kernels or templates else ["holds no kernel, so it gets no table."]
        for kernel in templates:
            self._add("kernels", kernel.name, file, *kernel.instantiation(), is_on=False)
            remarks += [f"{kernel.name} is a template, which needs an `entry`; fill in its table."]
        return [Message("remark", file.source, None, text) for text in remarks]

    def add_triton(self, source: str, drafts: Sequence[Draft]) -> list[Message]:
        """As `add`, for a Python file."""
        file, remarks = Probed(source, (), Options()), []
        for draft in drafts:
            is_on = not draft.missing
            self._add("kernels", draft.entry, file, *draft.lines, entry=draft.entry, is_on=is_on)
            if draft.missing:
                remarks.append(
                    f"the table of {draft.entry} is commented out: {'; '.join(draft.missing)}."
                )
        if not drafts:
            remarks.append("holds no @triton.jit kernel, so it gets no table.")
        return [Message("remark", source, None, text) for text in remarks]

    def _add_broken(self, file: Probed, fault: Diagnostic) -> Message:
        self._add("modules", _stem(file), file, is_on=False)
        lines = [fault.message, fault.remedy, f"The table of {file.source} is commented out."]
        text = "\n  ".join(filter(None, lines))
        return Message("warning", fault.file or file.source, fault.line, text)

    def _add(
        self,
        section: str,
        wanted: str,
        file: Probed,
        *more: str,
        entry: str = "",
        is_on: bool = True,
    ) -> None:
        name = unused(identifier(wanted.lstrip("_")).lstrip("_") or "kernel", self._taken)
        self._taken.add(name)
        lines = [f"[{section}.{name}]", f"source = {_value(file.source)}", *more]
        lines += [f"entry = {_value(entry)}"] if entry not in ("", name) else []
        lines += _settings(file)
        self.texts.append("".join(f"{'' if is_on else '# '}{line}\n" for line in lines))
        self.can_build |= is_on


def _settings(file: Probed) -> Iterator[str]:
    options = file.options
    if options.compiler != "nvrtc":
        yield f"compiler = {_value(options.compiler)}  # it holds host code"
    if options.include_dirs:
        yield f"include_dirs = {_value(options.include_dirs)}"
    if options.link:
        yield f"link = {_value(options.link)}"
    if file.targets:
        yield f"targets = {_value(file.targets)}  # it builds for no others"


def _stem(file: Probed) -> str:
    """The file's stem as an ASCII identifier that starts with a letter."""
    stem = unicodedata.normalize("NFKD", PurePosixPath(file.source).name.partition(".")[0])
    stem = re.sub(r"\W+", "_", stem.encode("ascii", "ignore").decode()).strip("_")
    return stem if stem[:1].isalpha() else f"file_{stem}".rstrip("_")


def _value(value: str | Sequence[str]) -> str:
    return json.dumps(value, ensure_ascii=False)
