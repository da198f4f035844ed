"""docs/tutorial.md, followed as it is written. tests/full adds the steps that run pip.

Every code block of the page is a step. A `console` block holds commands and what they print, with
`...` for any lines. Any other block is the contents of a file, or a `diff` to it, and the text
before the block ends with that file's name and a colon.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.project import with_this_aotc

ROOT = Path(__file__).parent.parent

# Each command has a shell of its own, which hands its variables and its folder on to the next.
SHELL = 'eval "$1"; status=$?; env -0 > "$2"; exit $status'


def sections():
    page = (ROOT / "docs/tutorial.md").read_text("utf-8").replace("/path/to/aotc", str(ROOT))
    return re.split(r"^## ", page, flags=re.M)


def steady(text, command):
    """Without times, spacing and the figures that change with the compiler."""
    text = re.sub(r"\d+\.\d+s\b( \([\d:]+\))?|uses \d+", "#", text)
    if command == "aotc inspect":
        return " ".join(re.sub(r"\b[\d.]+|\bR\d+|─+|---+", "", text).split()) + "\n"
    return "".join(" ".join(line.split()) + "\n" for line in text.splitlines())


class Reader:
    """A user at a terminal, on a machine with no GPU."""

    def __init__(self, folder, environment):
        self.state = folder.with_name(f"{folder.name}.environment")
        self.environment = environment | {"PWD": str(folder), "CUDA_VISIBLE_DEVICES": ""}

    @property
    def folder(self):
        return Path(self.environment["PWD"])

    def follow(self, section):
        steps = re.findall(r"(.*?)^```(\w*)\n(.*?)^```$", section, re.S | re.M)
        for text, language, block in steps:
            if language == "console":
                before, *commands = re.split(r"^\$ ", block, flags=re.M)
                assert not before
                for command in commands:
                    self.run(*command.split("\n", 1))
            else:
                path = self.folder / re.search(r"`([\w.]+)`:\n\n\Z", text)[1]
                path.write_text(patched(path.read_text(), block) if language == "diff" else block)

    def run(self, command, shown):
        """A command must fail if, and only if, the page shows an error."""
        status, output = self.execute(command)
        report = f"$ {command}\n{output}"
        assert status == bool(re.search(r": error: |\d failed", shown)), report
        if shown:
            parts = re.split(r"^\.\.\.\n", steady(shown, command), flags=re.M)
            pattern = r"(?:.*\n)*".join(map(re.escape, parts))
            assert re.fullmatch(pattern, steady(output, command)), report

    def execute(self, command):
        result = subprocess.run(
            ["bash", "-c", SHELL, "bash", command, self.state],
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=1200,
        )
        variables = os.fsdecode(self.state.read_bytes()).split("\0")[:-1]
        self.environment = dict(variable.split("=", 1) for variable in variables)
        return result.returncode, result.stdout


def patched(text, diff):
    lines = diff.splitlines(keepends=True)
    old, new = ("".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
    assert text.count(old) == 1
    return text.replace(old, new)


def with_aotc_on_the_path():
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    return with_this_aotc() | {"PATH": path}


def test_the_steps_that_need_no_pip(project):
    reader = Reader(project.root, with_aotc_on_the_path())
    for section in sections():
        if not re.search(r"^\$ \S*pip ", section, re.M):
            reader.follow(section)
    assert "limits" in (project.root / "kernels.toml").read_text()
    assert not project.build()["changed"]
