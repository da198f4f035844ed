"""This repository's workflow, and the ones that the manual gives to users."""

import os
import subprocess
import sys
from pathlib import Path

import yaml

from tests.full.environments import program, run
from tests.test_manual import blocks

ROOT = Path(__file__).parents[2]


def test_they_pass_actionlint(tmp_path):
    files = list(ROOT.glob(".github/workflows/*.yml"))
    for number, text in enumerate(blocks("docs/ci.md", "yaml")):
        files.append(tmp_path / f"{number}.yml")
        files[-1].write_text(text)
    assert len(files) == 3
    assert run(program("actionlint"), *files) == ""


def test_the_recipes_commands_gate_a_change_and_summarise_it(project):
    steps = yaml.safe_load(blocks("docs/ci.md", "yaml")[0])["jobs"]["kernels"]["steps"]
    scripts = [step["run"] for step in steps if step.get("run", "").startswith(("aotc", "git"))]
    summary = project.root / "summary.md"
    settings = {
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]),
        "GITHUB_STEP_SUMMARY": str(summary),
    }

    def commit(size):
        source = "__global__ void k(int* x) { __shared__ int t[N]; t[*x] = 1; *x = t[x[1]]; }"
        project.kernel(source.replace("N", str(size)))
        run("git", "add", "k.cu", "kernels.toml")
        run("git", "-c", "user.name=t", "-c", "user.email=t@example.invalid", "commit", "-m", "k")

    def statuses(runner):
        env = os.environ | settings | {"RUNNER_TEMP": str(project.root / runner)}
        return [subprocess.run(["bash", "-ec", text], env=env).returncode for text in scripts]

    run("git", "init")
    commit("a mistake"), commit(100)
    assert statuses("mended") == [0, 0]
    assert "nothing is compared" in summary.read_text()
    commit(50)
    assert statuses("first") == [0, 0]
    commit(9000)
    assert statuses("second") == [0, 1]
    assert "36,000" in summary.read_text()
