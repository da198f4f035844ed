"""A real Dask scheduler and workers, each a process of its own on loopback."""

import contextlib
import json
import os
import subprocess
import sys

import psutil

from tests.project import wait_until

LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class Cluster:
    """Its processes work in `folder`, and are told nothing of any project's."""

    def __init__(self, folder):
        self.folder = folder
        self._processes = []
        file = folder / "scheduler.json"
        options = "--port", "0", "--scheduler-file", file
        self.scheduler = self._start("scheduler", *options, path=self.without_aotc())
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for process in self._processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                for member in [*process.children(recursive=True), process]:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        member.kill()
            process.wait()

    def add_worker(self, path="", *, nanny=False):
        """`path` is a folder to import from first. Returns once the worker has joined."""
        options = "--nthreads", "1", "--local-directory", self.folder / "scratch"
        kind = "--nanny" if nanny else "--no-nanny"
        worker = self._start("worker", self.address, kind, *options, path=path)
        wait_until(lambda: "Registered to" in worker.log.read_text())
        return worker

    def without_aotc(self):
        folder = self.folder / "without-aotc"
        folder.mkdir(exist_ok=True)
        (folder / "aotc.py").write_text("raise ImportError('aotc is not installed')")
        return folder

    def _start(self, *arguments, path):
        log = self.folder / f"{len(self._processes)}.log"
        with log.open("w") as output:
            process = psutil.Popen(
                [sys.executable, "-m", "dask", *arguments, *LOOPBACK],
                cwd=self.folder,
                env=os.environ | {"PYTHONPATH": str(path)},
                stdout=output,
                stderr=subprocess.STDOUT,
            )
        process.log = log
        self._processes.append(process)
        return process
