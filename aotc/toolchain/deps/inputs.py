"""The files that a result depends on, under machine-independent names.

`Inputs` maps each input name to its state, usually a hash of the file. A name is a path relative to
the manifest, or starts with `<toolkit:N>` for the Nth of the toolkit's header folders,
`<python:NAME>` for an installed package, or `<system>` for a header of nvcc's or the host's. A
prefix such as `exists:` tracks something other than the file's contents.
"""

from __future__ import annotations

import hashlib
import os
import re
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path

from aotc.layout import is_package
from aotc.manifest.paths import IN_PACKAGE, real_path
from aotc.toolchain.nvidia.installation import find_toolkit

Inputs = Mapping[str, str | None]  # None for a file that is not there

EXISTS = "exists:"  # only whether the file is there
FOLDER = "folder:"  # only whether the folder is there
LISTING = "listing:"  # the names of all the files below a folder
SAME = "same:"  # whether two names, separated by a newline, are the same file
LOCATION = "location:"  # where the manifest and the toolkit are
NVCC = "nvcc:"  # the identity of nvcc and its host compiler, which may follow the colon
HOST = "host:"  # the identity of the cpu target's C compiler, if there is one
TRITON = "triton:"  # the identity of the installed Triton, with its settings
ENVIRONMENT = "environment:"  # the value of a variable
THERE = "there"
SYSTEM = "<system>"

_TOOLKIT = re.compile(r"<toolkit:(\d+)>")


def toolkit_name(index: int) -> str:
    return f"<toolkit:{index}>"


def is_toolkits(name: str) -> bool:
    return name.startswith(("<toolkit:", SYSTEM))


def with_real_paths(text: str) -> str:
    if "<" not in text:
        return text
    text = _TOOLKIT.sub(_toolkit_folder, text)
    return IN_PACKAGE.sub(lambda match: real_path(match[0]), text.replace(SYSTEM, ""))


def _toolkit_folder(name: re.Match[str]) -> str:
    """A cache entry from another CUDA version may name a folder that this toolkit lacks."""
    folders, index = find_toolkit().include_dirs, int(name[1])
    return folders[index] if index < len(folders) else name[0]


def file_of(name: str) -> str:
    return name.removeprefix(EXISTS).removeprefix(LISTING).rpartition("\n")[2]


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


class Files:
    """The current state of inputs. Each is read once and then remembered."""

    def __init__(self, root: Path) -> None:
        self._root = str(root)
        self._states: dict[str, str | None] = {}

    def path(self, name: str) -> str:
        return os.path.join(self._root, with_real_paths(name))

    def state(self, name: str) -> str | None:
        if name not in self._states:
            self._states[name] = self._look(name)
        return self._states[name]

    def changed(self, inputs: Inputs) -> Iterator[str]:
        return (name for name, state in inputs.items() if self.state(name) != state)

    def are_current(self, inputs: Inputs) -> bool:
        return next(self.changed(inputs), None) is None

    def describe_change(self, name: str) -> str:
        if name == LOCATION:
            return "it holds absolute paths, and the folder has moved"
        if name.startswith(NVCC):
            return "nvcc, its host compiler or their environment changed"
        if name == TRITON:
            return "Triton or one of its settings changed"
        if name.startswith(ENVIRONMENT):
            return f"the environment variable {name.removeprefix(ENVIRONMENT)} changed"
        file = with_real_paths(file_of(name))
        if name.startswith(LISTING):
            return f"a file came or went under {file or '.'}, which __has_include may probe"
        if name.startswith(SAME):
            return f"{file} has become a link to another header, or is one no longer"
        if self.state(name) is None:
            return f"{os.path.normpath(file)} is gone"
        return f"{os.path.normpath(file)} {'appeared' if name.startswith(EXISTS) else 'changed'}"

    def _look(self, name: str) -> str | None:
        if name == LOCATION:
            return digest(
                ascii([os.path.realpath(self._root), find_toolkit().include_dirs]).encode()
            )
        if name.startswith(NVCC):
            from aotc.toolchain.nvidia.nvcc_installation import identity

            return identity(name.removeprefix(NVCC))
        if name == TRITON:
            from aotc.toolchain.nvidia import triton_installation

            return triton_installation.identity()
        if name.startswith(ENVIRONMENT):  # hashed, since it may be a secret and the cache shared
            value = os.environ.get(name.removeprefix(ENVIRONMENT))
            return None if value is None else digest(os.fsencode(value))
        if name == HOST:
            from aotc.toolchain import host_compiler

            return host_compiler.identity()
        if name.startswith(LISTING):
            return digest(ascii(sorted(files_below(self.path(name[len(LISTING) :])))).encode())
        if name.startswith(SAME):
            first, second = map(self.path, name[len(SAME) :].split("\n"))
            return THERE if os.path.realpath(first) == os.path.realpath(second) else None
        if name.startswith(FOLDER):
            return THERE if os.path.isdir(self.path(name[len(FOLDER) :])) else None
        path = self.path(name.removeprefix(EXISTS))
        try:
            mode = os.stat(path).st_mode
            if stat.S_ISDIR(mode):
                return None
            if name.startswith(EXISTS) or not stat.S_ISREG(mode):  # reading a pipe would hang
                return THERE
            with open(path, "rb", buffering=0) as file:
                return digest(file.read())
        except (OSError, ValueError):
            return None


def files_below(top: str) -> Iterator[str]:
    """The files under `top`, skipping .git, virtual environments, caches and built packages."""
    seen = set()
    for folder, children, files in os.walk(top, followlinks=True):
        is_tools = {"pyvenv.cfg", "CACHEDIR.TAG"} & set(files) or is_package(Path(folder))
        if (is_tools and folder != top) or os.path.realpath(folder) in seen:
            children.clear()
            continue
        seen.add(os.path.realpath(folder))
        children[:] = sorted(name for name in children if name not in (".git", "__pycache__"))
        yield from (os.path.relpath(os.path.join(folder, name), top) for name in files)
