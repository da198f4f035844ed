"""The tutorial's steps that need no pip, on a platform that may have no POSIX shell."""

import os
import re
import shlex
import subprocess
import sys

from tests.project import with_this_aotc
from tests.test_tutorial import Reader, sections


class WithoutAShell(Reader):
    """It sets a variable as the tutorial's lines for PowerShell do, and runs this Python."""

    def execute(self, command):
        words = shlex.split(command)
        if words[0] == "tail":
            lines = (self.folder / words[3]).read_text("utf-8").splitlines(keepends=True)
            return 0, "".join(lines[-int(words[2]) :])
        if words[0] == "PYTHONPATH=build":
            self.environment["PYTHONPATH"] += os.pathsep + words.pop(0).partition("=")[2]
        programs = {name: [sys.executable, "-m", name] for name in ("aotc", "pytest")}
        programs["python"] = [sys.executable]
        result = subprocess.run(
            [part for word in words for part in programs.get(word, [word])],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        return result.returncode, result.stdout.replace("build\\", "build/")


def test_the_steps_that_need_no_pip(project):
    reader = WithoutAShell(project.root, with_this_aotc())
    for section in sections():
        if not re.search(r"^\$ \S*pip ", section, re.M):
            reader.follow(section)
    assert "limits" in (project.root / "kernels.toml").read_text("utf-8")
