"""The fast path and the Python path give the same bytes, or the same exception."""

import copy
import importlib
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aotc.manifest.expressions import parse_expression
from tests.fast_path import run_differential
from tests.fast_path.differential import by_plan, outcome
from tests.manifest.test_parsers import KEY, compound, with_slots


@pytest.mark.parametrize("seed", [1, 2])
def test_random_calls(differential_sites, driver_folder, seed):
    launched, hits = run_differential(differential_sites, driver_folder, seed, 10_000)
    assert hits > launched / 3


def assert_alike(driver, launcher, *arguments):
    for _ in range(2):  # the first may be what teaches it
        found = outcome(driver, [], launcher, *arguments)
        assert found == outcome(driver, [], by_plan(launcher), *arguments), arguments


def more_operators(inner):
    operators = st.sampled_from(["&", "|", "^", ">>", "//", "%", "==", "!=", ">=", "*"])
    return st.one_of(
        compound(inner),
        st.builds("({} {} {})".format, inner, operators, inner),
        st.builds("({} << {} % 70)".format, inner, inner),
        st.builds("({} / 3 > ~{})".format, inner, inner),
        st.builds(
            "(-({} * 0.7) // 1.5 % 4 < ({}) ** 0.5 - 1 / {})".format, inner, st.just("m * m"), inner
        ),
    )


LEAVES = st.sampled_from(["n", "n", "m", "m", "A", "0", "1", "-8", "256", str(2**63 - 1)])
NUMBERS = st.integers(-9, 9) | st.sampled_from([2**31, 2**62, 2**63 - 1, -(2**63), -(2**32)])


def test_expressions_keep_pythons_meaning(k, driver):
    rt = importlib.import_module("samples.runtime.generated")
    hits = []

    @given(
        st.recursive(LEAVES, more_operators, max_leaves=6),
        st.lists(st.tuples(NUMBERS, st.integers(-9, 9)), min_size=4, max_size=12),
    )
    def check(text, inputs):
        # Three remainders, so that the grid shows all 64 bits of the value.
        parts = [f"{text.replace('A', '3')} % {prime} + 1" for prime in (2**31 - 1, 65521, 65519)]
        trees = [with_slots(parse_expression(part, KEY).tree, n=6, m=4) for part in parts]
        spec = copy.copy(k.integers._spec)
        spec.signatures = [copy.copy(spec.signatures[0])]
        contract = spec.signatures[0].contract = copy.copy(spec.signatures[0].contract)
        contract.grid = rt.Expression(", ".join(parts), ("list", *trees))
        kernel = type(k.integers)(k._package, spec)
        for n, m in inputs:
            assert_alike(driver, kernel, 0, 0, 0, 0, m, 0, n, 0, 0, True, 0)
        hits.append(kernel._hits / len(inputs) / 2)

    with driver.primary():
        check()
    assert sum(hits) > len(hits) / 2


@pytest.mark.parametrize(
    ("name", "at", "fraction", "exponents"),
    [
        ("reals", 2, 10, [-26, -25, -24, -15, -14, 0, 15]),
        ("narrow", 0, 7, [-135, -134, -133, -127, -126, 0, 127]),
        ("narrow", 1, 3, range(-12, 10)),
        ("narrow", 2, 2, range(-19, 17)),
    ],
    ids=["half", "bfloat16", "e4m3", "e5m2"],
)
def test_narrow_floats_round_alike_around_ties(k, driver, name, at, fraction, exponents):
    kernel, halves = getattr(k, name), 2 << fraction
    with driver.primary():
        for exponent in exponents:
            for step in {*range(4), halves // 2, *range(halves - 4, halves)}:
                tie = math.ldexp(1 + step / halves, exponent)
                for x in (tie, -tie, math.nextafter(tie, 0), math.nextafter(tie, math.inf)):
                    assert_alike(driver, kernel, *[x if n == at else 0.0 for n in range(3)])
    assert kernel._hits > 300
