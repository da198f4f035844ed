"""Importing a source as if a GPU of the target's kind were there, and finding its functions."""

from __future__ import annotations

import ast
import importlib
import importlib.util
import os
import sys
import traceback
import types
from pathlib import Path
from typing import Any, NoReturn

from triton import knobs
from triton.backends.compiler import GPUTarget
from triton.runtime import driver

from aotc.errors import suggest
from aotc.manifest.jit_function import JitFunction, Lookup
from aotc.manifest.paths import is_in_package, real_path
from aotc.toolchain.triton.compiling import Compiler
from aotc.toolchain.triton.functions import described, is_kernel
from aotc.toolchain.triton.messages import Code, Fault, Request
from aotc.toolchain.triton.reads import Reads
from aotc.toolchain.triton.statements import needed_by

_GUARD = 'Move what needs a GPU under `if __name__ == "__main__":`.'


class _Driver:
    """Stands for Triton's driver. It names a GPU, and can do nothing with it."""

    def __init__(self) -> None:
        self.capability = 0
        self.was_asked = False

    def get_current_target(self) -> Any:
        self.was_asked = True
        return GPUTarget("cuda", self.capability, 32)

    def get_device_capability(self, device: object = None) -> tuple[int, int]:
        self.was_asked = True
        return divmod(self.capability, 10)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"a build has no GPU, so Triton's driver has no `{name}`")


class Source:
    def __init__(self, lookup: Lookup, reads: Reads) -> None:
        self._reads, self._driver = reads, _Driver()
        self._compiler = Compiler(reads)
        driver.set_active(self._driver)
        # Many sources set TRITON_INTERPRET if they see no GPU. A knob overrules its variable.
        knobs.runtime.interpret = False
        self._path = os.path.abspath(real_path(lookup.source))
        self._name = self._add_to_path(lookup)
        self._module: types.ModuleType | Fault | None = None
        self._package_faults: list[Fault] = []
        self._parts: dict[str, types.ModuleType] = {}  # by entry, if the whole cannot be imported

    @property
    def knows_its_gpu(self) -> bool:
        return self._driver.was_asked

    def answer(self, request: Request) -> tuple[JitFunction | Code, list[Fault]]:
        """The result, and its warnings. Raises Fault."""
        lookup = request.lookup
        self._driver.capability = lookup.capability
        if self._module is None:
            try:
                self._module = self._import()
            except (Exception, SystemExit) as error:
                self._module = self._fault(error)
        module, warnings = self._module, list(self._package_faults)
        if isinstance(module, Fault):
            cause = f"only the statements that the kernel needs were run, since {module.message}"
            warnings.append(Fault(cause, module.file, module.line, module.remedy))
            module = self._part(lookup.entry.partition(".")[0])
        kernel = _find(module, lookup)
        if request.specialisation is None:
            return described(kernel, lookup.source), warnings
        return self._compiler.compile(kernel, request.specialisation, lookup.capability), warnings

    def _add_to_path(self, lookup: Lookup) -> str:
        """Put the source's folder first, or that of its top package. Returns its module's name."""
        top, parts = Path(self._path).parent, [Path(self._path).stem]
        while (top / "__init__.py").is_file() and top.name.isidentifier():
            top, parts = top.parent, [top.name, *parts]
        folders = list(lookup.include_dirs)
        if is_in_package(lookup.source) and len(parts) > 1:
            self._reads.package = str(top / parts[0])
        else:
            folders.insert(0, Path(os.path.relpath(top)).as_posix())
        self._reads.folders = folders
        sys.path[:0] = [os.path.abspath(real_path(folder)) for folder in folders]
        return ".".join(parts).removesuffix(".__init__")

    def _import(self) -> types.ModuleType:
        if "." in self._name:
            parts = self._name.split(".")
            for length in range(1, len(parts)):
                self._import_package(".".join(parts[:length]))
            return importlib.import_module(self._name)
        module = self._new_module()
        exec(compile(self._parse(), self._path, "exec", dont_inherit=True), vars(module))
        return module

    def _import_package(self, name: str) -> None:
        """Leave it empty if its `__init__.py` fails, as when that imports what is being built."""
        try:
            importlib.import_module(name)
        except (Exception, SystemExit) as error:
            spec = importlib.util.find_spec(name)
            if spec is None:
                raise
            sys.modules[name] = importlib.util.module_from_spec(spec)
            fault = self._fault(error)
            cause = f"the package `{name}` was left empty, since {fault.message}"
            remedy = "If it imports the built kernels, move their source out of it."
            self._package_faults.append(Fault(cause, fault.file, fault.line, remedy))

    def _part(self, name: str) -> types.ModuleType:
        """A module of only the statements that `name` needs."""
        if name not in self._parts:
            try:
                module, flags = self._new_module(), 0
                for statement in needed_by(self._parse(), name):
                    if torch := sys.modules.get("torch"):
                        torch.cuda.get_device_capability = self._driver.get_device_capability
                    tree = ast.Module([statement], [])
                    exec(compile(tree, self._path, "exec", flags, dont_inherit=True), vars(module))
                    if isinstance(statement, ast.ImportFrom) and statement.module == "__future__":
                        flags = getattr(vars(module).get("annotations"), "compiler_flag", 0)
            except (Exception, SystemExit) as error:
                raise self._fault(error) from None
            self._parts[name] = module
        return self._parts[name]

    def _parse(self) -> ast.Module:
        return ast.parse(Path(self._path).read_bytes(), self._path)

    def _new_module(self) -> types.ModuleType:
        # A file named as a module that is already loaded, such as triton.py, must not replace it.
        is_taken = getattr(sys.modules.get(self._name), "__file__", self._path) != self._path
        name = f"{self._name}_" if is_taken else self._name
        spec = importlib.util.spec_from_file_location(name, self._path)
        assert spec is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        return sys.modules[name]

    def _fault(self, error: BaseException) -> Fault:
        """An error of the import, at the last line of the user's that led to it."""
        frames = [(f.filename, f.lineno) for f in traceback.extract_tb(error.__traceback__)]
        reason, remedy = str(error).strip().partition("\n")[0], _GUARD
        if isinstance(error, SyntaxError):
            frames.append((error.filename or self._path, error.lineno))
            reason, remedy = error.msg, "Correct it."
        elif isinstance(error, ImportError):
            remedy = "Install it beside aotc, or add its folder to `include_dirs`."
        elif not any(word in reason.lower() for word in ("gpu", "cuda", "driver")):
            remedy = "A build runs the file, so Python must be able to import it."
        own = [f for f in frames if os.path.isabs(f[0]) and self._reads.is_users(f[0])]
        own = [frame for frame in own if frame[0] != __file__]
        path, line = own[-1] if own else (self._path, None)
        message = f"importing it raises {type(error).__name__}: {reason}"
        return Fault(message, self._reads.name_of(path), line, remedy)


def _find(module: types.ModuleType, lookup: Lookup) -> Any:
    found: Any = module
    for name in lookup.entry.split("."):
        found = getattr(found, name, None)
    if is_kernel(found):
        return found
    kernels = [name for name, value in vars(module).items() if is_kernel(value)]
    if not kernels and module.__file__:  # only some of its statements have run
        body = ast.parse(Path(module.__file__).read_bytes()).body
        kernels = [
            each.name for each in body if isinstance(each, ast.FunctionDef) and each.decorator_list
        ]
    message = f"there is no @triton.jit function `{lookup.entry}`"
    remedy = f"Set `entry`. {suggest(lookup.entry, kernels, 'functions')}"
    raise Fault(message, lookup.source, None, remedy)
