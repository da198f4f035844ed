"""Header bundles: the user's headers, packed to be sent with a job.

Which headers a job reads is known only after it runs, so a bundle is a guess. A wrong guess only
costs time: a result is accepted only if every input that it read matches this machine's.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import posixpath
import re
import shutil
import tempfile
import weakref
import zlib
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from aotc.manifest.paths import is_in_package
from aotc.toolchain.deps.inputs import Inputs, file_of, is_toolkits
from aotc.toolchain.deps.staleness import wait_until_settled
from aotc.toolchain.flags import include_dirs_of, pre_included
from aotc.toolchain.job import Unit

_INCLUDE = re.compile(r'(?:#[ \t]*include|__has_include)\w*[ \t(]*[<"]([^<>"\n]+)[>"]')


class HeaderBundles:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._learned: defaultdict[str, set[str]] = defaultdict(set)  # by source
        self._packed: dict[tuple[object, ...], tuple[bytes, set[str]]] = {}

    def of(self, unit: Unit) -> bytes:
        return self._bundle(unit)[0]

    def learn(self, unit: Unit, inputs: Inputs) -> bool:
        """Add the headers that a local run read to the source's bundle. True if any were new."""
        read = {file_of(name) for name, state in inputs.items() if state}
        sent = self._bundle(unit)[1]
        missed = {n for n in read if self._can_send(n) and posixpath.normpath(n) not in sent}
        self._learned[unit.source] |= missed
        return bool(missed)

    def _bundle(self, unit: Unit) -> tuple[bytes, set[str]]:
        home, folders = posixpath.dirname(unit.source), include_dirs_of(unit.options)
        names = {
            *self._learned[unit.source],
            *_places(_INCLUDE.findall(unit.text), [home, *folders]),
            *_places(pre_included(unit.options), ["", *folders]),
        }
        key = tuple(folders), frozenset(names)
        if key not in self._packed:
            self._packed[key] = self._pack(sorted(names), folders)
        return self._packed[key]

    def _pack(self, wanted: list[str], include_dirs: list[str]) -> tuple[bytes, set[str]]:
        """Pack the wanted headers and everything that they include, ignoring `#if`."""
        files: dict[str, bytes] = {}
        folders = set()  # not normalised, since `a/../b.h` needs `a` to exist
        for spelling in filter(self._can_send, wanted):  # the loop appends to `wanted`
            folders.add(posixpath.dirname(spelling))
            if (name := posixpath.normpath(spelling)) not in files:
                with contextlib.suppress(OSError):
                    files[name] = (self._root / spelling).read_bytes()
                    included = _INCLUDE.findall(files[name].decode(errors="replace"))
                    wanted += _places(included, [posixpath.dirname(name), *include_dirs])
        firsts: dict[str, str] = {}
        targets = {
            name: firsts.setdefault(os.path.realpath(self._root / name), name) for name in files
        }
        links = {name: target for name, target in targets.items() if name != target}
        return zlib.compress(pickle.dumps((sorted(folders), files, links))), set(files)

    def _can_send(self, name: str) -> bool:
        """Installed headers and absolute paths are not sent; the worker needs its own copies."""
        is_elsewhere = os.path.isabs(name) or is_in_package(name) or is_toolkits(name)
        return not is_elsewhere and os.path.isfile(self._root / name)


class Unpacked:
    """A bundle's files in a scratch folder, which is removed when this object is collected."""

    def __init__(self, bundle: bytes, scratch: str) -> None:
        folders, files, links = pickle.loads(zlib.decompress(bundle))
        top = tempfile.mkdtemp(prefix="aotc-", dir=scratch)
        weakref.finalize(self, shutil.rmtree, top, ignore_errors=True)
        depth = max((folder.split("/").count("..") for folder in folders), default=0)
        self.root = last = Path(top, *["_"] * depth)  # nested, so that no `..` escapes `top`
        for folder in ("", *folders):
            os.makedirs(self.root / folder, exist_ok=True)
        for name, target in links.items():  # `#pragma once` treats symlinks and copies differently
            (self.root / name).symlink_to(self.root / target)
        for name, data in files.items():
            last = self.root / name
            last.write_bytes(data)
        wait_until_settled(last)


def _places(spellings: Iterable[str], folders: list[str]) -> list[str]:
    return [posixpath.join(folder, spelling) for spelling in spellings for folder in folders]
