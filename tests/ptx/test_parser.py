"""The PTX parser, on text that is made from known values, and on a compiler's own with damage."""

import struct
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aotc.ptx.parser import ParseError, parse
from aotc.ptx.syntax import Immediate, Line
from tests.damage import parsed_or_refused
from tests.nvcc import kernels_in, nvcc_ptx

CONTROL = Path(__file__).parents[1] / "gpu/kernels/control.cu"

gaps = st.lists(
    st.sampled_from([" ", "\t", "\n", "\r\n", "/* ; } */", "// { ;\n"]), max_size=3
).map(lambda parts: " " + "".join(parts))
spellings = st.sampled_from(["{:d}", "{:#x}", "0X{:X}U", "0{:o}", "{:#b}"])


def body_of(text):
    return parse(f".entry k() {{ .reg .b64 %rd<9>; .reg .pred p; {text} }}").functions["k"].body


@pytest.fixture(scope="module")
def real():
    return nvcc_ptx(CONTROL, "-arch=sm_80", "-lineinfo")


@given(st.integers(0, 2**64 - 1), spellings, st.booleans())
def test_an_integer_in_any_base(value, spelling, is_negative):
    (move,) = body_of(f"mov.b64 %rd1, {'-' * is_negative}{spelling.format(value)};")
    assert move.operands[1] == Immediate(-value if is_negative else value)


@given(st.lists(st.floats(allow_nan=False), min_size=1, max_size=5), st.integers(0, 3))
def test_a_variables_initial_value(values, more):
    listed = ", ".join("0d" + struct.pack(">d", value).hex() for value in values)
    text = f".visible .const .align 16 .f64 v[{len(values) + more}] = {{{listed}}};"
    variable = parse(text).variables["v"]
    assert variable.data == struct.pack(f"<{len(values)}d", *values)
    assert (variable.size, variable.alignment) == (8 * (len(values) + more), 16)


@given(st.integers(-(2**31), 2**31), st.lists(gaps, min_size=8, max_size=8))
def test_spaces_and_comments_change_nothing(offset, between):
    words = ["@!p", "ld.global.v2.b64", "{%rd1,", "%rd2},", "[%rd3", "+", f"{offset}]", ";"]
    (load,) = body_of("".join(map(str.__add__, between, words)))
    assert (str(load), load.guard.register.name) == ("ld.global.v2.b64", "p")
    assert [register.name for register in load.results] == ["%rd1", "%rd2"]
    assert [(base.name, at) for base, at in load.addresses] == [("%rd3", offset)]


def test_braces_give_a_name_another_register():
    outer, inner, again = body_of("not.pred p, p; { .reg .pred p; not.pred p, p; } not.pred p, p;")
    assert outer.results == again.results != inner.results


def test_a_compilers_own_output(real):
    functions = parse(real).functions
    assert {name for name, f in functions.items() if f.is_kernel} == set(kernels_in(real))
    (atomic,) = (i for f in functions.values() for i in f.body if str(i) == "atom.global.inc.u32")
    lines = CONTROL.read_text().splitlines()
    number = next(at for at, line in enumerate(lines, 1) if "atomicInc" in line)
    assert atomic.location[-1] == Line(str(CONTROL), number)


@given(st.data())
def test_damage_gives_a_module_or_an_error_with_a_line(real, data):
    start = data.draw(st.integers(0, len(real)))
    end = start + data.draw(st.integers(0, 40))
    parsed_or_refused(real[:start] + data.draw(st.text(";{}[]()%@.,:=<>/*0x\n\0")) + real[end:])


def test_an_error_names_its_line():
    with pytest.raises(ParseError, match="line 3 of the PTX: `7` is no instruction"):
        parse(".entry k() {\n ret;\n 7; }")
