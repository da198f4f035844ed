"""Under GitHub Actions, each message is also a workflow command."""

import json

import pytest

from aotc.cli.annotations import annotation


@pytest.fixture
def on_github(project, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_WORKSPACE", str(project.root.parent))
    return project


def commands(text):
    return [line for line in text.splitlines() if line.startswith("::")]


def test_an_error_names_its_line_from_the_top_of_the_repository(on_github):
    result = on_github.kernel("// k\n__global__ void k(float* x) { *x %= 2; }").run(
        "build", "--json", status=1
    )
    (command,) = commands(result.stderr)
    assert command.startswith(f"::error title=aotc,file={on_github.root.name}/k.cu,line=2::expr")
    assert "*x %25= 2; }%0A" in command
    assert "k.cu:2: error: expression" in result.stderr
    assert json.loads(result.stdout)["error"]["place"] == "k.cu:2"


def test_a_place_that_is_no_file_stays_in_the_text(on_github):
    (command,) = commands(on_github.kernel().failure("--target", "x", status=2))
    assert command.startswith("::error title=aotc::--target: 'x' is not a target%0A")


def test_a_file_name_cannot_add_a_property(on_github):
    on_github.write("a,line=9:%.cu", "")
    assert annotation("warning", "a,line=9:%.cu", "text").endswith("/a%2Cline=9%3A%25.cu::text")


def test_there_are_none_elsewhere(project, monkeypatch):
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)
    assert commands(project.kernel("wrong").failure()) == []
