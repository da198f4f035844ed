"""Recording what an import reads: modules, data files, environment variables, and misses."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys
import sysconfig
import traceback
import types
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from aotc.manifest.paths import real_path

_INSTALLED = {"site-packages", "dist-packages"}
_OWN_PACKAGES = ("aotc", "triton")  # never the user's, even if they are installed as editable
_NOT_FILES = ("/dev/", "/proc/", "/sys/")  # what they hold changes with no edit
# The frames between code that asks for something, and the hook that sees it.
_PASSING_ON = ("os", "collections.abc", "_collections_abc", __name__)


class Reads:
    """Creating one installs its hooks, for the rest of the process."""

    def __init__(self) -> None:
        self.folders: list[str] = []  # where the source's imports look first, as input names
        self.package = ""  # the installed package that holds the source, if one does
        self._search_path = [os.path.join(folder, "") for folder in sys.path]
        self._stdlib = os.path.join(sysconfig.get_path("stdlib"), "")
        self._root = os.getcwd()
        self._earlier = set(sys.modules)
        self._added_folders: set[str] = set()  # where the source found modules by its own means
        self._names: dict[str, str] = {}
        self._imported: set[str] = set()  # top-level modules, by name
        self._submodules: set[str] = set()  # those of the user's packages, as paths with no suffix
        self._opened: set[str] = set()
        self._variables: set[str] = set()
        sys.meta_path.insert(sys.meta_path.index(importlib.machinery.PathFinder), self)
        sys.addaudithook(self._audit)
        self._watch_loader()
        self._watch_environment()

    def so_far(self) -> tuple[list[str], list[str], list[str]]:
        """The files that were read, those that were looked for in vain, and the variables."""
        files = {self.name_of(path) for path in (*self._modules(), *self._opened)}
        stems = [f"{folder}/{name}" for name in self._imported for folder in self.folders]
        stems += map(self.name_of, self._submodules)
        candidates = {stem + end for stem in stems for end in (".py", "/__init__.py")}
        present = {name for name in files if os.path.isfile(real_path(name))}
        absent = (name for name in candidates | files if not os.path.isfile(real_path(name)))
        return sorted(present), sorted(absent), sorted(self._variables)

    def name_of(self, path: str) -> str:
        """A file's input name, which is the same on every machine. See deps/inputs.py."""
        if path not in self._names:
            self._names[path] = self._name_of(os.path.abspath(path))
        return self._names[path]

    def is_users(self, path: str) -> bool:
        """Whether a file is the project's, or in the same installed package as the source."""
        path = os.path.abspath(path)
        is_beside = bool(self.package) and path.startswith(os.path.join(self.package, ""))
        return is_beside or self._is_in_project(path)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: types.ModuleType | None = None
    ) -> None:
        """Note each import, and leave it to the next finder."""
        if path is None and name not in sys.stdlib_module_names:
            self._imported.add(name)
        stems = (os.path.join(folder, name.rpartition(".")[2]) for folder in path or ())
        self._submodules.update(filter(self.is_users, stems))

    def _name_of(self, path: str) -> str:
        if self._is_in_project(path):
            return Path(os.path.relpath(path, self._root)).as_posix()
        for folder in self._search_path:
            if path.startswith(folder):
                package, _, rest = Path(path[len(folder) :]).as_posix().partition("/")
                # A module of one file has no folder to be named by, so it goes by Triton's.
                name = f"<python:{package}>/{rest}" if rest else f"<python:triton>/../{package}"
                if (package.isidentifier() or not rest) and os.path.normpath(
                    real_path(name)
                ) == path:
                    return name
        return Path(path).as_posix()

    def _is_in_project(self, path: str) -> bool:
        """Under the manifest's folder, or under one from which the source imports."""
        homes = [os.curdir, *(name for name in self.folders if not name.startswith("<"))]
        homes += self._added_folders
        for name in homes:
            home = os.path.join(os.path.normpath(os.path.join(self._root, name)), "")
            if path.startswith(home) and not _INSTALLED & set(path[len(home) :].split(os.sep)):
                return not path.startswith(self._stdlib) or home.startswith(self._stdlib)
        return False

    def _modules(self) -> Iterator[str]:
        for name, module in list(sys.modules.items()):
            is_module = isinstance(module, types.ModuleType)
            # Not `getattr`, which would make a lazy module load.
            path = (
                object.__getattribute__(module, "__dict__").get("__file__") if is_module else None
            )
            if not isinstance(path, str) or not os.path.isabs(path) or name in self._earlier:
                continue
            is_known = name.partition(".")[0] in ("aotc", *sys.stdlib_module_names)
            if self.is_users(path) or (path.endswith(".py") and not is_known):
                yield path

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or not isinstance(arguments[0], str | os.PathLike):
            return
        path, is_read = os.fsdecode(arguments[0]), not arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if not is_read or path.endswith(".pyc") or path.startswith(_NOT_FILES):
            return
        if self.is_users(path) or self._is_users_call():
            self._opened.add(os.path.abspath(path))

    def _is_users_call(self) -> bool:
        """Whether the user's code has called the running code, and has not just imported it."""
        for frame, _ in traceback.walk_stack(sys._getframe()):
            path = frame.f_code.co_filename
            if path.startswith("<frozen importlib"):
                return False
            is_own = str(frame.f_globals.get("__name__")).partition(".")[0] in _OWN_PACKAGES
            if not is_own and os.path.isabs(path) and self.is_users(path):
                return True
        return False

    def _watch_loader(self) -> None:
        """See each module that is loaded from a .py file, whichever finder or path led to it."""
        kind: Any = importlib.machinery.SourceFileLoader
        get_code = kind.get_code

        def watched(loader: Any, name: str) -> Any:
            path = os.path.abspath(loader.path)
            is_installed = path.startswith(self._stdlib) or not _INSTALLED.isdisjoint(
                path.split(os.sep)
            )
            is_on_path = path.startswith(tuple(self._search_path))
            if not (is_installed or is_on_path or name.partition(".")[0] in _OWN_PACKAGES):
                self._added_folders.add(os.path.dirname(path))
            if self.is_users(path) or _is_newer_than_its_pyc(path):
                return loader.source_to_code(loader.get_data(path), path)
            return get_code(loader, name)

        kind.get_code = watched

    def _watch_environment(self) -> None:
        """Note what the user's own code reads. Libraries read much that differs by machine."""
        kind: Any = type(os.environ)
        read = kind.__getitem__

        def watched(environment: object, name: str | bytes) -> Any:
            frame = sys._getframe(1)
            while frame.f_back and frame.f_globals.get("__name__") in _PASSING_ON:
                frame = frame.f_back
            path = frame.f_code.co_filename
            if os.path.isabs(path) and self.is_users(path):
                self._variables.add(os.fsdecode(name))
            return read(environment, name)

        kind.__getitem__ = watched


def _is_newer_than_its_pyc(path: str) -> bool:
    """Python's own check misses an edit that keeps a file's size and its second."""
    try:
        pyc = importlib.util.cache_from_source(path)
        return os.stat(path).st_mtime_ns > os.stat(pyc).st_mtime_ns
    except OSError:
        return False
