"""Starting the processes that import Triton sources, and asking them for code.

A source is Python that may do anything, and may load PyTorch with an NVRTC of its own. So it runs
neither in the build nor beside the other compilers. An import can take seconds, so a process stays
for as long as its source has jobs.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

from aotc.manifest.jit_function import JitFunction, Lookup
from aotc.toolchain.deps.inputs import ENVIRONMENT, EXISTS, TRITON, Files, digest
from aotc.toolchain.deps.staleness import StaleInput, Start, unchanged_contents
from aotc.toolchain.job import CompileFailure, Diagnostic, Severity
from aotc.toolchain.nvidia import triton_installation
from aotc.toolchain.triton.messages import Code, Fault, Reply, Request, Specialisation

_SERVE = (
    "import sys; sys.path[:] = sys.argv[1:]\n"
    "from aotc.toolchain.triton.server import serve; serve()"
)
_MAX_PROCESSES = 3
_LAST_LINES = 12


class Importers:
    """The live processes of one build or worker, from the least recently used."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._importers: list[Importer] = []

    def of(self, lookup: Lookup) -> Importer:
        importer = next((each for each in self._importers if each.serves(lookup)), None)
        if importer:
            self._importers.remove(importer)
        elif len(self._importers) == _MAX_PROCESSES:
            self._importers.pop(0).close()
        self._importers.append(importer or Importer(self.root, lookup))
        return self._importers[-1]

    def close(self) -> None:
        while self._importers:
            self._importers.pop().close()


class Importer:
    """A process for one source. Its methods raise CompileFailure."""

    def __init__(self, root: Path, lookup: Lookup) -> None:
        if triton_installation.folder() is None:
            message = "a .py source is Triton, which is not installed"
            raise CompileFailure(Diagnostic("error", message, remedy=triton_installation.MISSING))
        self._root, self._lookup = root, lookup
        self._files = Files(root)
        self._hashes = {TRITON: self._files.state(TRITON)}
        self._reply: Reply | None = None
        self._printed = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the process)
        withheld = triton_installation.WITHHELD
        environment = {name: value for name, value in os.environ.items() if name not in withheld}
        # With no GPU and no random hashes, a source does the same on every machine.
        environment |= {"CUDA_VISIBLE_DEVICES": "", "PYTHONHASHSEED": "0"}
        self._process = subprocess.Popen(
            [sys.executable, "-B", "-c", _SERVE, *map(os.path.abspath, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._printed,
            cwd=root,
            env=environment,
        )
        assert self._process.stdout
        self._process.stdout.read(1)  # wait for it, or a file that was just saved would look stale
        folders = os.path.dirname(lookup.source), *lookup.include_dirs
        self._start = Start(map(self._files.path, folders))

    def serves(self, lookup: Lookup) -> bool:
        own, reply = self._lookup, self._reply
        if reply is None or isinstance(reply.result, Fault) or self._process.poll() is not None:
            return False
        if reply.knows_its_gpu and own.capability != lookup.capability:
            return False
        return (own.source, own.include_dirs) == (lookup.source, lookup.include_dirs)

    def describe(self, lookup: Lookup) -> JitFunction:
        function = self._ask(Request(lookup, None)).result
        assert isinstance(function, JitFunction)
        return function

    def compile(
        self, lookup: Lookup, specialisation: Specialisation
    ) -> tuple[Code, list[Diagnostic]]:
        reply = self._ask(Request(lookup, specialisation))
        assert isinstance(reply.result, Code)
        return reply.result, [_diagnostic("warning", each) for each in reply.warnings]

    def inputs(self) -> dict[str, str | None]:
        """All that the process has read. Raises StaleInput if a file changed since it started."""
        assert self._reply is not None
        for name in self._reply.read:
            if name not in self._hashes:
                try:
                    contents = unchanged_contents(self._files.path(name), self._start)
                except StaleInput:
                    raise StaleInput(name) from None
                self._hashes[name] = digest(contents)
        absent = {EXISTS + name: None for name in self._reply.absent}
        variables = [ENVIRONMENT + name for name in self._reply.variables]
        return {**self._hashes, **absent, **{name: self._files.state(name) for name in variables}}

    def close(self) -> None:
        with contextlib.suppress(OSError), self._printed, self._process:
            self._process.kill()

    def _ask(self, request: Request) -> Reply:
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        self._lookup, start = request.lookup, self._printed.seek(0, os.SEEK_END)
        try:
            pickle.dump(request, requests)
            requests.flush()
            reply: Reply = pickle.load(replies)
        except (EOFError, OSError, pickle.UnpicklingError):
            message = f"the process that runs it ended with status {self._process.wait()}"
            remedy = "Check that Python can import it, and has the memory."
            fault = Fault(message, "", None, remedy, is_explained=False)
            reply = Reply(fault, (), (), (), (), knows_its_gpu=True)
        self._reply = reply
        if not isinstance(reply.result, Fault):
            return reply
        if not reply.result.is_explained:  # MLIR and a crash say why only on standard error
            self._printed.seek(start)
            lines = self._printed.read().decode(errors="replace").splitlines()
            errors = [line for line in lines if " error: " in line] or lines
            reply.result.detail = [*reply.result.detail, *(f"  {e}" for e in errors[-_LAST_LINES:])]
        raise CompileFailure(_diagnostic("error", reply.result))


def _diagnostic(severity: Severity, fault: Fault) -> Diagnostic:
    detail = tuple(fault.detail)
    return Diagnostic(severity, fault.message, fault.file, fault.line, detail, fault.remedy)
