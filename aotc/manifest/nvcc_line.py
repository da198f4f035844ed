"""From a pasted nvcc command line, and the options files that it names, to single options."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from aotc.manifest import nvcc_syntax
from aotc.manifest.files import decode
from aotc.manifest.keys import Key
from aotc.manifest.nvcc_syntax import IRRELEVANT, LONG_NAMES, TAKE_A_VALUE, option_in

_PROGRAM_OR_INPUT = re.compile(r"(.*/)?(nvcc|s?ccache)(\.exe)?|.+\.(cu|c|cc|cpp|cxx|o|obj|a|so)")
_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|\S)+""")


class Option(NamedTuple):
    name: str  # the long name, or the whole word if the option is unknown
    value: str | None = None  # one item, if the option takes a list

    def __str__(self) -> str:
        return self.name if self.value is None else f"{self.name}={self.value}"


class CommandLines:
    """Reads the manifest's `flags`. Paths are relative to its folder, as if nvcc ran there."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.files: dict[str, bytes] = {}  # the options files, which are inputs of the build

    def read(self, written: str | Sequence[str], key: Key) -> list[Option]:
        """Parse `flags`, without the program, its inputs and options irrelevant to device code."""
        try:
            if isinstance(written, str):
                return list(self._options(nvcc_syntax.shell_words(written), key))
            return list(self._options(_words_of_list(written), key))
        except ValueError as error:
            remedy = "Close each quote, and put a backslash before a literal quote or backslash."
            raise key.error(f"cannot be split into words: {error}", remedy) from None

    def _options(
        self, words: Iterable[str], key: Key, open_files: tuple[str, ...] = ()
    ) -> Iterator[Option]:
        rest = deque(words)
        while rest:
            word = rest.popleft()
            if not word.startswith("-"):
                if _PROGRAM_OR_INPUT.fullmatch(word):
                    continue
                remedy = "Put quotes around a value that holds spaces. No variable is expanded."
                raise key.error(f"`{word}` is neither a flag nor a flag's value", remedy)
            name, value = option_in(word)
            if value is None and name in TAKE_A_VALUE:
                if not rest:
                    raise key.error(f"`{word}` has no value", "Add one, or remove the flag.")
                value = rest.popleft()
            if "\0" in f"{name}{value}" or "\n" in f"{name}{value}":
                raise key.error("a flag holds a line break or a NUL", "Remove it.")
            if name in IRRELEVANT:
                continue
            for item in [None] if value is None else nvcc_syntax.items_of(name, value):
                if name == "--options-file" and item:
                    inner = self._words_of_file(item, key, open_files)
                    yield from self._options(inner, key, (*open_files, item))
                else:
                    yield Option(name, item)

    def _words_of_file(self, name: str, key: Key, open_files: tuple[str, ...]) -> list[str]:
        if name in open_files:
            raise key.error(f"the options file {name!r} includes itself", "Break the cycle.")
        try:
            data = self.files.setdefault(name, (self.root / name).read_bytes())
        except OSError as error:
            cause = f"cannot read the options file {name!r}: {error.strerror}"
            raise key.error(cause, "Paths are relative to the manifest.") from None
        return nvcc_syntax.file_words(decode(data, name))


def _words_of_list(items: Sequence[str]) -> Iterator[str]:
    """Each item is one argument, unless it clearly holds several, as in PyTorch's flag lists."""
    is_value = False
    for item in items:
        is_line = not is_value and _holds_several(item)
        for word in nvcc_syntax.shell_words(item) if is_line else [item.strip()]:
            yield word
            is_value = not is_value and word in TAKE_A_VALUE


def _holds_several(item: str) -> bool:
    first, *others = _WORD.findall(item)
    name, value = option_in(first)
    if value is None and first not in ("-D", "-I"):
        return bool(others)
    # In `-DN=n -len`, and in `-Xptxas=-v -O2`, the second word is part of the value.
    attached = r"-[DUI].*" if name == "--ptxas-options" else r"-[DUI].*|-O\d"
    return any(
        re.fullmatch(attached, word) or (len(word) > 2 and word.partition("=")[0] in LONG_NAMES)
        for word in others
    )
