"""The examples of docs/inspect.md and docs/gates.md, run as they are written."""

import re
import shlex
import shutil

from tests.test_manual import ROOT, blocks


def words(text):
    """The figures change with the compiler."""
    return re.sub(r"[\d.─]+", "", text).split()


def test_the_page_on_inspecting(examples, project):
    for session in blocks("docs/inspect.md", "console"):
        command, _, shown = session.partition("\n")
        output = project.run(*shlex.split(command)[2:], examples).stdout
        assert words(output) == words(shown)


def test_the_page_on_gates(project):
    shutil.copytree(ROOT / "templates", project.root / "templates")
    (manifest,) = blocks("docs/gates.md", "toml")
    project.write("kernels.toml", manifest)
    assert words(project.failure()) == words(blocks("docs/gates.md", "text")[0])
    project.write("kernels.toml", manifest.replace("registers = 40", "registers = 64"))
    project.build()
    project.write("baseline.json", project.run("inspect", "--json").stdout)
    command = shlex.split(blocks("docs/gates.md", "sh")[0].splitlines()[-1])
    assert "0 of 4 functions changed" in project.run(*command[1:]).stdout
