"""A user's folder, and the ways in which they run things there."""

import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil
import pytest
from click.testing import CliRunner

import aotc
from aotc.binary.fatbin import read_images
from aotc.cli import main
from tests.driver import bare_environment

HEADER = '[package]\nname = "pkg"\ntargets = ["sm_90"]\n'
KERNEL = 'extern "C" __global__ void k(float* x, int n) { x[0] = n; }\n'

needs_posix = pytest.mark.skipif(os.name != "posix", reason="it needs fork, signals or glibc")


class Project:
    def __init__(self, root):
        self.root = root
        self.package = root / "build" / "pkg"

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else dedent(content).encode())
        return path

    def kernel(self, source=KERNEL, settings="", *, file="k.cu", targets=("sm_90",)):
        """A manifest of one kernel, `k`. Its settings start on line 6."""
        return self._table("kernels.k", source, settings, file, targets)

    def module(self, source, settings="", *, file="m.cu", targets=("sm_90",)):
        """A manifest of one module, `m`."""
        return self._table("modules.m", source, settings, file, targets)

    def _table(self, name, source, settings, file, targets):
        header = HEADER.replace('["sm_90"]', json.dumps(list(targets)))
        self.write(file, source)
        self.write("kernels.toml", f'{header}[{name}]\nsource = "{file}"\n{dedent(settings)}')
        return self

    def run(self, *arguments, status=0):
        result = CliRunner().invoke(main, [str(a) for a in arguments], catch_exceptions=False)
        assert status in (None, result.exit_code), result.output
        return result

    def build(self, *arguments):
        return json.loads(self.run("build", "--json", *arguments).stdout)

    def inspect(self, *arguments):
        return json.loads(self.run("inspect", "--json", *arguments).stdout)

    def compiles(self, *arguments):
        """The reason for each job that a build has to run."""
        return [job["reason"] for job in self.build(*arguments)["compiles"]]

    def start(self, *arguments, **options):
        """`aotc build` as a process of its own."""
        command = [sys.executable, "-m", "aotc", "build", *map(str, arguments)]
        options["env"] = with_this_aotc(options.get("env"))
        return psutil.Popen(command, cwd=self.root, stderr=subprocess.PIPE, text=True, **options)

    def code(self):
        """The PTX in the package's one fatbin."""
        (fatbin,) = self.package.rglob("*.fatbin")
        return list(read_images(fatbin.read_bytes()))[-1].unpack().decode()

    def failure(self, *arguments, status=1):
        """What a failed build says, without its progress lines."""
        lines = self.run("build", *arguments, status=status).stderr.splitlines(keepends=True)
        return "".join(line for line in lines if not line.startswith("["))

    def files(self, folder=None):
        folder = folder or self.package
        paths = [p for p in folder.rglob("*") if p.is_file() and p.suffix != ".pyc"]
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def with_this_aotc(environment=None):
    """Another copy of aotc may be installed, and its code is part of every cache key."""
    environment = environment or os.environ
    path = [str(Path(aotc.__file__).parent.parent), environment.get("PYTHONPATH")]
    return {**environment, "PYTHONPATH": os.pathsep.join(filter(None, path))}


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


def dedent(text):
    return textwrap.dedent(text).removeprefix("\n")


def run_bare(script, path, *, driver=None, python=sys.executable, **environment):
    """The output of a Python that has no site-packages. It finds a driver by the library path."""
    result = subprocess.run(
        [python, "-S", "-W", "error", "-c", dedent(script)],
        env=environment | bare_environment(path, driver),
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (result.returncode, result.stderr) == (0, ""), result.stderr
    return result.stdout


def have_ended(processes):
    def has_ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(has_ended, processes))
