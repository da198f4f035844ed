"""A kernel's arguments and contract, in the build record, in `inspect` and in `diff`."""

import json
import re
import shutil
from pathlib import Path

import pytest

import aotc
from aotc.report.record import read_record
from aotc.runtime.expressions import evaluator
from tests.project import Project

SOURCE = """
    typedef REAL real;
    struct Cell { int id; CELL weight; };
    struct P { const Cell* cells; real scale; int count; };
    template <class T, int W> __global__ void k(const T* x, T* y, int n, P p) { *y = p.cells->id; }
"""
SETTINGS = """
    entry = "k<{{ T }}, {{ W }}>"
    params = { T = ["float", "int"], W = [1, 4] }
    defines = { REAL = "float", CELL = "float" }
    shapes = { x = ["*n"], y = ["n * PAD"] }
    outputs = { y = "empty" }
    requires = ["n < 1000", "n % 2 == 0"]
    constants = { PAD = "2", SMEM = "64" }
    computed = { "p.count" = "n + 1" }
    defaults = { W = 1 }
    block = 32
    grid = "cdiv(n, 32 * W)"
    shared = "SMEM"
"""


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """Builds the kernel with some text replaced. Most edits need no compile."""
    project = Project(tmp_path_factory.mktemp("interfaces"))
    cache = project.root / "cache"

    def edited(old="", new=""):
        assert old in SOURCE + SETTINGS
        project.kernel(SOURCE.replace(old, new), SETTINGS.replace(old, new))
        return aotc.build(project.root, out=tmp_path_factory.mktemp("out"), cache_dir=cache).package

    return edited


@pytest.fixture(scope="module")
def baseline(build):
    return build()


def lines(result):
    return [re.sub(r"  +", " | ", line.strip()) for line in result.stdout.splitlines()]


def test_the_record_is_enough_to_plan_a_call(baseline):
    record = read_record(baseline)
    variant = next(each for each in record.variants if each.name == "k[T=int, W=4]")
    interface = record.interfaces[variant.interface]
    slots = interface.contract["slots"]

    def tree(value):
        return tuple(map(tree, value)) if isinstance(value, list) else value

    def value_of(expression):
        return evaluator(tree(expression["tree"]))(variant.params, values)

    values = {}
    for at in interface.contract["order"]:
        slot = slots[at]
        if slot["kind"] == "constant":
            values[at] = variant.constants["sm_90"][slot["name"]]
        elif "computed" in slot:
            values[at] = value_of(slot["computed"])
        elif "output" in slot:
            values[at] = list(map(value_of, slot["shape"]["dimensions"]))
        else:
            assert slots[slot["sources"][0][0]]["name"] == "x"
            values[at] = 300
    found = {slots[at]["name"]: value for at, value in values.items()}
    assert found == {"n": 300, "y": [600], "p.count": 301, "PAD": 2, "SMEM": 64}
    assert value_of(interface.contract["grid"]) == (3, 1, 1)

    (count,) = (slot for slot in slots if slot["name"] == "p.count")
    assert (count["argument"], count["offset"]) == (3, 12)
    assert record.types[count["type"]].name == "int32"
    assert [record.types[each.type].size for each in interface.arguments] == [8, 8, 4, 16]
    assert list(interface.optional) == ["y", "n", "p.count"]


def test_inspect_shows_the_arguments_and_the_contract(baseline, project):
    shown = lines(project.run("inspect", baseline, "--show", "arguments", "--kernel", "T=int"))
    assert shown[2:] == [
        "k | T=int | x | const int* | const array of int32 | shape [*n]",
        "y | int* | array of int32 | shape [n * PAD], output empty",
        "n | int | int32 | optional",
        "p | P | struct P (16 B)",
        "p.cells | const array of struct Cell (8 B) or uint8 at 0",
        "p.scale | float32 at 8",
        "p.count | int32 at 12 | computed n + 1",
        "requires n < 1000",
        "requires n % 2 == 0",
        "params T, W",
        "W: default 1",
        "PAD: constant 2",
    ]


def test_a_binary_of_another_tool_has_the_types_in_its_symbols(zoo, project):
    shown = lines(project.run("inspect", zoo / "zoo.cubin", "--show", "arguments"))
    assert any(re.search(r" \| \(.*\*.*\)$", line) for line in shown)
    result = project.run("diff", zoo / "zoo.cubin", zoo / "zoo.o", "--fail-on=interface", status=2)
    assert "zoo.cubin records no arguments or contracts" in result.stderr


@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [
        ("n < 1000", "n<(1000)", []),
        ('"n < 1000", "n % 2 == 0"', '"n % 2 == 0 and n < 1000"', []),
        ("block = 32", "block = 64", []),
        ("int n,", "signed n,", []),
        ("n < 1000", "n < 500", [("", "requires", "n < 1000", "n < 500")]),
        ('y = "empty"', 'y = "zeros"', [("y", "output", "empty", "zeros")]),
        ('y = "empty"', "y = -7", [("y", "output", "empty", "-7")]),
        ("outputs", "scratch", [("y", "output", "empty", None), ("y", "scratch", None, "empty")]),
        ('"cdiv(n, 32 * W)"', '"sm_count * blocks_per_sm"\n    dependent = true', []),
        ('x = ["*n"]', 'x = ["n"]', [("x", "shape", "[*n]", "[n]")]),
        ("n + 1", "n + 2", [("p.count", "computed", "n + 1", "n + 2")]),
        ("W = 1", "W = 4", [("W", "default", "1", "4")]),
        ("block = 32", "", [("", "call must give", None, "block")]),
        ("block = 32", 'block = 32\n    strided = ["x"]', [("x", "strided", None, "")]),
        ('"2", SMEM = "64"', '"4", SMEM = "0"', [("PAD", "constant", "2", "4")]),
        ('REAL = "float"', 'REAL = "int"', [("p.scale", "type", "float32 at 8", "int32 at 8")]),
        (
            'CELL = "float"',
            'CELL = "unsigned"',
            [("p.cells[].weight", "type", "float32 at 4", "uint32 at 4")],
        ),
    ],
)
def test_a_change_of_meaning_fails_and_one_of_spelling_does_not(build, baseline, old, new, changes):
    edited = build(old, new)
    found = aotc.diff(baseline, edited, fail_on="interface")
    assert [change[2:6] for change in found.interface] == changes
    assert found.regressions == len(changes)
    assert not any(change.fails for change in aotc.diff(baseline, edited, fail_on="any").interface)


def test_maps_sizes_and_fills_are_in_the_record_and_are_compared(project, tmp_path):
    source = """
        struct alignas(64) CUtensorMap { unsigned long long opaque[16]; };
        __global__ void k(CUtensorMap x, float* y) {}
    """
    settings = """
        maps = { x = { box = [8, 16], swizzle = 64 } }
        elements = { x = "const float" }
        shapes = { y = ["count"] }
        outputs = { y = -inf }
    """

    def built(old="", new=""):
        project.kernel(source, settings.replace(old, new))
        return aotc.build(project.root, out=tmp_path / f"to {new}").package

    first = built()
    assert lines(project.run("inspect", first, "--show", "arguments"))[2:5] == [
        "k | x | CUtensorMap | const mapped array of float32 | map box = [8, 16], swizzle = 64",
        "y | float* | array of float32 | shape [count], output -inf",
        "count | size | int64 | optional",
    ]
    assert [each.is_size for each in read_record(first).interfaces[0].arguments] == [0, 0, 1]
    for old, new, key in [
        ("64 }", "128 }", "map"),
        ("const ", " ", "type"),
        ("count", "n", "arguments"),
    ]:
        found = aotc.diff(first, built(old, new), fail_on="interface")
        assert found.regressions and found.interface[0].key == key


def test_arguments_and_variants_that_come_and_go(build, baseline, project):
    project.write("old.json", project.run("inspect", baseline, "--json").stdout)
    longer = build("P p)", "P p, T bias)")
    result = project.run("diff", "old.json", longer, "--fail-on", "interface", status=1)
    before = "(const int* x, int* y, int n, P p"
    assert f"k | T=int | arguments | {before}) | {before}, int bias) | FAILS" in lines(result)

    fewer = build('["float", "int"]', '["float"]')
    (change,) = aotc.diff(baseline, fewer).interface
    assert (change.key, change.variants[0]["T"], change.new) == ("variant", "int", None)
    assert aotc.diff(baseline, fewer, kernels="T=float").interface == []
    assert aotc.diff(fewer, baseline, fail_on="interface").regressions == 0


def test_against_a_release_it_says_what_it_could_not_compare(project):
    samples = Path(__file__).parents[1] / "released" / "1"
    shutil.copytree(samples, project.root, dirs_exist_ok=True)
    shutil.unpack_archive(samples / "package.zip", "old")
    (old,) = Path("old").iterdir()
    new = project.build("--target", "90")["package"]

    said = project.run("diff", old, new, "--fail-on", "interface").stdout
    assert re.search(r"Not compared: contracts and struct layouts of \d+ variants", said)
    assert "An earlier aotc" in project.run("inspect", old, "--show", "arguments").stdout

    found = json.loads(project.run("diff", "inspect.json", new, "--json").stdout)
    assert list(found["interface_not_compared"]) == ["arguments", "contract"]
    said = project.run("diff", "inspect.json", new, "--fail-on", "interface", status=2).stderr
    assert "inspect.json records no arguments or contracts" in said


TEMPLATE = "template <class T, int W> __global__ void k(const T* x, T* y, int n) {}"
PARAMS = 'entry = "k<{{ T }}, {{ W }}>"\nparams = { T = ["float"], W = [1] }\n'
TUNED = PARAMS.replace("[1]", "[1, 2]") + 'tune = ["W"]\n'
SHAPES = PARAMS + 'shapes = { x = ["a", "b"], y = ["a"] }\n'
OUTPUTS = PARAMS + 'shapes = { y = ["n"] }\noutputs = { y = "empty" }\n'
GIVE = "call must give"


def changes_between(project, table, before, after):
    """What fails between two builds. The first is read from a saved report."""
    project.write("old.json", json.dumps(project.inspect(table(*before).build()["package"])))
    found = aotc.diff("old.json", table(*after).build()["package"], fail_on="interface")
    return [change[2:6] for change in found.interface if change.fails]


@pytest.mark.parametrize(
    ("settings", "old", "new", "changes"),
    [
        (PARAMS, "[1]", "[1, 4]", [("", GIVE, None, "W")]),
        (PARAMS + "defaults = { W = 1 }", "[1]", "[1, 4]", []),
        (PARAMS + 'shapes = { x = ["W"] }', "[1]", "[1, 4]", []),
        (PARAMS.replace("[1]", "[1, 2]"), "[1, 2]", "[1, 2, 4]", []),
        (PARAMS, '"float"', '"float", "int"', []),
        (PARAMS, '"float"', '"float", "float2"', [("", GIVE, None, "T")]),
        (TUNED, "[1, 2]", "[4, 8]", []),
        (TUNED + 'requires = ["n > W"]', "2]", "8]", [("W", "tuned", "1 or 2", "1 or 8")]),
        (TUNED + 'requires = ["n > W"]', "[1, 2]", "[2, 1]", [("W", "default", "1", "2")]),
        (
            TUNED + 'requires = ["n > C"]\nconstants = { C = "{{ W }}" }',
            "2]",
            "8]",
            [("C", "constant", "1 or 2", "1 or 8")],
        ),
        (SHAPES, '"a"', '"rows"', []),
        (SHAPES, '"a", "b"', '"b", "a"', [("y", "shape", "[a]", "[a], with another meaning")]),
    ],
)
def test_an_edit_of_params_or_symbols(project, settings, old, new, changes):
    before, after = (TEMPLATE, settings), (TEMPLATE, settings.replace(old, new))
    assert changes_between(project, project.kernel, before, after) == changes


def test_an_output_tells_no_variants_apart(project):
    source = TEMPLATE.replace("const T*", "const float*")
    after = OUTPUTS.replace('"float"', '"float", "int"')
    found = changes_between(project, project.kernel, (source, OUTPUTS), (source, after))
    assert found == [("", GIVE, None, "T")]


def test_a_selection_does_not_make_the_other_variants_new(project):
    old = project.kernel(TEMPLATE, PARAMS.replace("[1]", "[1, 2]")).build("-o", "old")["package"]
    new = project.kernel(TEMPLATE, PARAMS.replace("[1]", "[1, 2, 4]")).build()["package"]
    assert aotc.diff(old, new, kernels="W=1").interface == []


@pytest.mark.parametrize(
    ("before", "after", "changes"),
    [
        ("float* x", "float* x; double* x", []),
        ("float* x", "float* x; float* x, int n", []),
        ("P<float> p", "P<float> p; P<int> p", []),
        ("char* x; signed char* x", "char* x; signed char* x", []),
        ("float* x, long n; int* x", "float* x, long long n; int* x", []),
        ("int n", "int n; long n", [("", GIVE, None, "overload")]),
        (
            "float* x, int n; double* x, int n",
            "float* x, int n; double* x, int n; float* x, long n",
            [("", GIVE, None, "overload")],
        ),
    ],
)
def test_an_edit_of_overloads(project, before, after, changes):
    def module(overloads):
        kernels = (f"__global__ void k({each}) {{}}" for each in overloads.split(";"))
        return project.module("template <class T> struct P { T* x; };" + "".join(kernels))

    assert changes_between(project, module, [before], [after]) == changes


def test_an_enums_sign(project):
    source = "enum class E : int { A }; __global__ void k(E e) {}"
    found = changes_between(project, project.kernel, [source], [source.replace("int", "unsigned")])
    assert found == [("e", "type", "signed enum {A = 0}", "unsigned enum {A = 0}")]
