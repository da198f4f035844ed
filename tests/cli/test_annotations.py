"""Under GitHub Actions, each message is also a workflow command."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aotc.cli.annotations import annotation
from aotc.errors import InputError
from aotc.wording import inert
from tests.project import KERNEL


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


HOSTILE = 'a\n::error::b\r::add-mask::c ##[error]d ##vso[task.complete] \x1b[2J """ <i>'


def obeyed(text):
    """What a runner or a terminal would act on, other than aotc's own annotations."""
    lines = [line for line in re.split("[\r\n]", text) if not re.match(r"::\w+ title=aotc", line)]
    starts = [line for line in lines if re.match(r"\s*::(error|add-mask)", line)]
    return starts + re.findall(r"##(?:vso)?\[|\x1b", text)


def test_users_text_stays_text(on_github, fresh_import):
    literal = json.dumps(HOSTILE).replace("\\u001b", "\\033")
    source = f"#pragma message({literal})\n/* {{{{ P }}}} */\n{KERNEL}"
    settings = f"params.P = [{json.dumps(HOSTILE)}]\ndoc = {json.dumps(HOSTILE)}"
    on_github.kernel(source, settings, file="k.cu.j2")
    for arguments in (
        "build --plan --explain",
        "build --json",
        "render k",
        "inspect",
        "inspect --json",
        "inspect --markdown",
        "inspect --html",
    ):
        output = on_github.run(*arguments.split()).output
        assert "task.complete" in output
        assert obeyed(output) == [], arguments
    assert on_github.inspect()["functions"][0]["variant"] == {"P": HOSTILE}
    assert fresh_import(on_github.root / "build", "pkg").k.variant().params == {"P": HOSTILE}


def test_a_place_an_argument_and_an_exception_stay_text(on_github):
    assert obeyed(on_github.run("inspect", HOSTILE, status=2).output) == []
    assert obeyed(on_github.run("schema", HOSTILE, status=2).output) == []
    assert obeyed(str(InputError(HOSTILE, HOSTILE))) == []


@given(st.lists(st.sampled_from([*"\n\r\t #[\x1b\x85", "::", "error", "##", "vso"])).map("".join))
def test_no_text_is_a_command(text):
    assert not re.search(r"(?m)^\s*::error( .*)?::|##(vso)?\[|[\r\x1b\x85]", inert(text))


def test_cpp_is_left_as_it_is():
    assert inert(code := "  ::cuda::std::swap(a##b[0], c);\n\t^ é") == code
