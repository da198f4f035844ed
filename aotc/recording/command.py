"""Running a user's command, and reading the journals that its processes leave."""

from __future__ import annotations

import array
import contextlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from aotc.errors import BuildError, InputError
from aotc.runtime.tracing.journal import FORMAT, WHOLE

_STATUS_CONTROL_C_EXIT = 0xC000013A  # how Windows ends a program on Ctrl-C


def run_command(command: Sequence[str], variables: dict[str, str], is_dry: bool) -> int:
    """Run a command with extra environment variables. Returns its exit status as a shell would."""
    environment = os.environ | variables | ({"AOTC_DRY_RUN": "1"} if is_dry else {})
    try:
        # Windows would look beside the running program first, and so miss a venv's Python.
        program = shutil.which(command[0]) or command[0]
        process = subprocess.Popen([program, *command[1:]], env=environment)
    except OSError as error:
        remedy = "Put the command after `--`, as in: -- python app.py"
        raise InputError(command[0], f"cannot be run: {error.strerror}", remedy) from None
    # Forward SIGTERM instead of dying: a server is stopped that way, and its journal must be saved.
    is_main = threading.current_thread() is threading.main_thread()
    before = is_main and signal.signal(signal.SIGTERM, lambda *_: process.terminate())
    try:
        while True:
            try:
                status = process.wait()
                if status == _STATUS_CONTROL_C_EXIT:
                    return 128 + signal.SIGINT
                return status if status >= 0 else 128 - status
            except KeyboardInterrupt:  # the terminal sent it to the command too
                pass
    finally:
        if is_main:
            signal.signal(signal.SIGTERM, before)


@contextlib.contextmanager
def journal_folder() -> Iterator[Path]:
    # A child that outlives the command may still be adding files.
    with tempfile.TemporaryDirectory(prefix="aotc-", ignore_cleanup_errors=True) as folder:
        Path(folder, WHOLE).touch()
        yield Path(folder)


def journal_lines(folder: Path) -> Iterator[tuple[dict[str, Any], int]]:
    """Each line that the processes wrote, with its count. See runtime/tracing/journal.py."""
    for path in sorted(folder.glob("*.lines")):
        lines = path.read_bytes().split(b"\n")[:-1]  # a kill may have truncated the last line
        data = path.with_suffix(".counts").read_bytes() if lines else b""
        counts = array.array("Q", data[: 8 * len(lines)])
        for line, count in zip(map(json.loads, lines), counts, strict=False):
            if line["format"] > FORMAT:
                raise InputError(line["package"], "was built by a newer aotc", "Upgrade aotc.")
            yield line, count


def incomplete(folder: Path, outcome: str) -> BuildError:
    cause = f"did not take all that the command recorded, so {outcome}"
    remedy = "Free some space, or set TMPDIR to another folder."
    return BuildError(str(folder.parent), cause, remedy)
