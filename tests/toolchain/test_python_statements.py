"""Which statements of a Python source are run, if the whole cannot be imported."""

import ast

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aotc.toolchain.triton.statements import needed_by


def result_of(statements):
    names = {}
    exec(compile(ast.Module(statements, []), "", "exec"), names)
    return names["kernel"]()


@pytest.mark.parametrize(
    "source",
    [
        "import gpu\nA = 7\ndef kernel(): return A\ngpu.launch(kernel)",
        "def kernel(): return helper()\nx = 1 / 0\ndef helper(): return 7",
        "A = [1]\nA.append(7)\ndef kernel(a=A[1]): return a\nA = 1 / 0",
        "A = {}\ndef fill(d): d[0] = 7\nfill(A)\ndef kernel(): return A[0]",
        "A = 1\ndef set_up():\n global A; A = 7\nset_up()\ndef kernel(): return A",
        "A = []\ndef set_up(): A.append(7)\nset_up()\ndef kernel(): return A[0]",
        "from math import *\ndef kernel(): return floor(7.5)",
        "A = 7\ndef kernel(): return A\nif __name__ == '__main__': A = 1 / 0",
    ],
)
def test_it_runs_what_the_function_needs_and_nothing_that_fails(source):
    assert result_of(needed_by(ast.parse(source), "kernel")) == 7


FORMS = (
    "{0} = [{2}]", "{0} = {1}[:] + [{2}]", "{0}.append({2})", "{0}[0] = sum({1})", "{0} += {1}[:]",
    "if len({0}) > 1: {1} = [{2}]", "for n in {0}[:2]: {1}.insert(0, n)", "{0} = {1}",
    "n = {0}.pop() if len({0}) > 1 else 0",
)  # fmt: skip
LINES = st.builds(
    str.format, st.sampled_from(FORMS), *[st.sampled_from("abc")] * 2, st.integers(0, 9)
)


@given(st.lists(LINES, max_size=8))
def test_the_function_gives_what_it_would_after_a_whole_import(lines):
    module = ast.parse(
        "\n".join(["a = [1]", "b = [2]", "c = [3]", "def kernel(): return a", *lines])
    )
    assert result_of(needed_by(module, "kernel")) == result_of(module.body)
