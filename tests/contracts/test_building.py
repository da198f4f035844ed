"""What the build makes of the keys: its errors, the constants, and pruned packages."""

import dataclasses
import json
import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import aotc
from aotc.binary.ctype import Argument, Scalar
from aotc.codegen import lowering
from aotc.errors import Problems
from aotc.manifest.contract import CONTRACT_KEYS, ContractKeys, read_contract
from aotc.manifest.expressions import parse_expression
from aotc.manifest.load import load_manifest
from aotc.manifest.tables import Table
from tests.arrays import InterfaceArray
from tests.conftest import ROOT
from tests.manifest.test_parsers import KEY
from tests.project import Project, dedent
from tests.toolkit import needs_setups

SOURCE = """
    struct Cell { int a; float b; };
    struct P { const float* in; int size, dims[2]; };
    struct Bits { int on : 1; };
    struct alignas(64) CUtensorMap { unsigned long long opaque[16]; };
    template <int W, int B> __global__ void
    k(const float* x, float* y, int n, int m, float f, void* raw, Cell* cells, P p, Bits bits,
      short* counts, int2 at, CUtensorMap t) {}
"""
ENTRY = 'entry = "k<{{ W }}, {{ B }}>"\nparams = { W = [1, 4], B = [32, 64] }\ntune = ["B"]\n'


@pytest.fixture(scope="module")
def shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('shapes = { z = ["n"] }', "`z` is not an argument or a field of k"),
        ('shapes = { "p.inn" = ["n"] }', "Did you mean `p.in"),
        ('shapes = { n = ["m"] }', "`n` (int) has no shape"),
        ('shapes = { x = ["n", "*m"] }', "only the first may have a `*`"),
        ('shapes = { x = ["n / 2"] }', "gives a fraction"),
        ("shapes = { x = [-1] }", "is no size"),
        ('shapes = { x = ["f"] }', "cannot be a dimension"),
        ('shapes = { x = ["cols + 1"] }', "uses `cols`, which is neither"),
        ('shapes = { x = ["p.sise"] }', "Did you mean `p.size`"),
        ('shapes = { y = ["q.size"] }\noutputs = { y = "empty" }', "uses `q`, which is neither"),
        ('shapes = { y = ["cdiv(n, B)"] }', "depends on `B`, which tuning may change"),
        ('outputs = { y = "ones" }', "'ones' is not a choice"),
        ('outputs = { y = "empty" }', "`y` has no shape to allocate"),
        ('outputs = { x = "empty" }\nshapes.x = []', "is const, and so cannot be an output"),
        ('outputs = { p.in = "empty" }\nshapes.p.in = []', "is const, and so cannot be an output"),
        ('outputs = { raw = "empty" }\nshapes.raw = []', "has no element type"),
        ('requires = ["z > 0"]', "uses `z`, which is neither"),
        ('requires = ["p > 0"]', "Name one of its fields"),
        ('requires = ["aligned(n, 4)"]', "treats `n` as an array"),
        ('requires = ["aligned(x)"]', "aligned takes a pointer and a number"),
        ('computed = { n = "m", m = "n + 1" }', "it depends on itself: "),
        ('computed = { n = "m / 2" }', "gives a fraction, but n is an integer"),
        ('computed = { n = "x.size * 0.5" }', "gives a fraction, but n is an integer"),
        ('computed = { n = "max(f, 1) if m else 0" }', "gives a fraction, but n is an integer"),
        ("computed = { f = \"'one'\" }", "gives a string, but f is a number"),
        ('computed = { n = "W << 29" }', "is 2147483648, which n (int) cannot hold"),
        ('computed = { "p.dims[0]" = 1 }', "`p.dims` is a C array, whose items"),
        ('computed = { "bits.on" = 1 }', "`bits` is passed as bytes"),
        ('requires = ["x.ndim == 2"]', "An array has x.size, x.shape[i] and x.strides[i]"),
        ('requires = ["aligned(x, 0)"]', "0 is no alignment"),
        ('computed = { y = "256" }', "cannot be computed"),
        ('computed = { n = "nullptr" }', "`n` (int) cannot be null"),
        ("computed = { at = 1 }", 'a value of its own, as in "at.x"'),
        ('computed = { "at.z" = 1 }', "`at.z` is not an argument or a field"),
        ('computed = { "at.y" = "1 << 31" }', "which at.y (int32) cannot hold"),
        ('scratch = { y = "zeros" }', "`y` has no shape to allocate"),
        ("scratch.y = 0\noutputs.y = 0\nshapes.y = []", "`y` is also in `outputs`"),
        ('scratch = { x = "empty" }\nshapes.x = []', "is const, and so cannot be scratch"),
        ("outputs.counts = 0.5\nshapes.counts = []", "cannot be filled with 0.5: expected an int"),
        ("outputs.counts = 32768\nshapes.counts = []", "32768 is outside int16"),
        ("outputs.y = 1e39\nshapes.y = []", "1e+39 is too large for float32"),
        ("scratch.cells = 1\nshapes.cells = []", "`cells` (Cell*) cannot be filled with 1"),
        ('outputs = { y = "-inf" }', "a number to fill it with, without quotes"),
        ('grid = "sm_cuont"', "Did you mean `sm_count`?"),
        ('block = "32 * blocks_per_sm"', "it depends on itself: blocks_per_sm needs blocks_per_sm"),
        ('select = { W = "4 if blocks_per_sm > 1 else 1" }', "which is not known until"),
        ('shapes.y = ["blocks_per_sm"]', "depends on `B`, which tuning may change"),
        ("dependent = 1", "expected true or false"),
        ("maps = { x = { box = 8 } }", "`x` (const float*) is no tensor map"),
        ("maps = { t = [8] }", "expected a table of settings"),
        ("maps = { t = { swizzle = 64 } }", "`box` is missing"),
        ("maps = { t = { box = 8, swizle = 64 } }", "Did you mean `swizzle`?"),
        ('maps = { t = { box = ["BK"] } }', "uses `BK`, which is neither"),
        ('maps = { t = { box = ["8 * B"] } }', "from 1 to 256, not (512,), for B = 64"),
        ("maps = { t = { box = 8, swizzle = 48 } }", "swizzle: expected one of None, 32, 64"),
        ("maps = { t = { box = 8, element_strides = [1, 1] } }", "but the box has 1"),
        ('maps = { t = { box = 8 } }\nshapes.t = ["n", "m"]', "its box has 1 dimensions, but"),
        (
            'maps.t = { box = "B", swizzle = 64 }\nelements.t = "half"',
            "swizzle's 64 bytes, not 128",
        ),
        ('maps.t = { box = ["n", 2] }\nelements.t = "half"', "a multiple of 16 bytes, not 4"),
        ('maps.t = { box = 8, data_type = "int32" }\nelements.t = "half"', "array of 4-byte"),
        ('maps.t = { box = 8, oob_fill = "nan" }\nelements.t = "int"', '"nan" needs a float'),
        ('elements = { t = "half" }', "Add it to `maps`"),
        ('computed = { W = "1" }', "Give a param's rule in `select`"),
        ('select = { V = "1" }', "`V` is not a param"),
        ('select = { B = "32" }', "`B` is also in `tune`"),
        ('select = { W = "2 if n else 1" }', "may give 2, which W never is"),
        ('select = { W = "4 if n > B else 1" }', "needs `B`, which is not known until"),
        ('select = { W = "4 if W else 1" }', "it depends on itself: W needs W"),
        ('select = { W = "C" }\nconstants = { C = "{{ W }}" }', "needs `C`, which is not known"),
        ('constants = { C = "{{ V }}" }', "`V` is undefined"),
        ('constants = { n = "1" }', "has an argument of the same name"),
        ('constants = { A = "1", C = "Nope::x" }', "constants.C: `Nope::x` has no value in k[W=1"),
        ('block = "C"\nconstants = { C = "2048" }', "x is 2048, but must be from 1 to 1024"),
        ('strided = ["p.size"]', "`p.size` is not a pointer argument"),
    ],
)
def test_a_mistake_fails_the_build_at_its_line(project, shared_cache, settings, message):
    said = project.kernel(SOURCE, ENTRY + settings).failure("--cache-dir", shared_cache, status=2)
    assert message in said
    assert "kernels.toml:9: " in said


@pytest.mark.parametrize("settings", ["dependent = true", "maps = { t = { box = 8 } }"])
def test_a_key_that_no_target_can_use(project, settings):
    said = project.kernel(SOURCE, ENTRY + settings, targets=["sm_80"]).failure()
    assert "kernels.toml:9: " in said and "it needs sm_90, but k[W=1, B=32] is built for" in said


@pytest.mark.parametrize(("size", "is_near"), [("row", True), ("buckets", False), ("block", False)])
def test_a_size_that_looks_misspelt(project, shared_cache, size, is_near):
    settings = f'shapes = {{ x = ["rows"], y = ["{size}"] }}\noutputs = {{ y = "empty" }}'
    said = project.kernel(SOURCE, ENTRY + settings).run("build", "--cache-dir", shared_cache).stderr
    assert ("kernels.toml:9: warning" in said, "Did you mean `rows`?" in said) == (is_near, is_near)


def test_a_condition_has_its_own_line(project, shared_cache):
    settings = 'requires = [\n  "n > 0",  # not "z > 0"\n  "z > 0",\n]'
    said = project.kernel(SOURCE, ENTRY + settings).failure("--cache-dir", shared_cache, status=2)
    assert "kernels.toml:11: " in said


def test_an_integer_may_depend_on_a_float_that_it_only_tests(project, shared_cache):
    settings = 'computed = { n = "2 if f > 0.5 else 1", m = "f < 1.0" }'
    assert project.kernel(SOURCE, ENTRY + settings).build("--cache-dir", shared_cache)["variants"]


def test_a_box_may_fit_only_by_a_step_that_the_call_gives(project, shared_cache):
    settings = 'maps.t = { box = [256, 256], element_strides = ["n", 1] }\nelements.t = "float"'
    assert project.kernel(SOURCE, ENTRY + settings).build("--cache-dir", shared_cache)["variants"]


def test_a_cycle_through_an_output(project, shared_cache):
    settings = 'shapes = { y = ["n"] }\noutputs = { y = "empty" }\ncomputed = { n = "y.size" }'
    said = project.kernel(SOURCE, ENTRY + settings).failure("--cache-dir", shared_cache, status=2)
    assert "n needs y needs n" in said or "y needs n needs y" in said


TEXTS = st.lists(st.sampled_from([*"*.()[]/ 01x", "p", "W", "size", "aligned", ","]), max_size=6)
VALUES = st.recursive(
    TEXTS.map("".join) | st.integers() | st.floats() | st.booleans() | st.just("empty"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("xW"), inner),
    max_leaves=4,
)


@given(st.sampled_from(CONTRACT_KEYS), VALUES)
def test_any_value_is_read_or_refused(key, value):
    for wrapped in (value, {"x": value}, {"W": value}, {"x": [value]}, {"x": {"box": value}}):
        problems = Problems()
        contract = read_contract(Table(KEY, {key: wrapped}, problems), {"W": (0, 1)}, ())
        try:
            problems.raise_all()
        except aotc.InputError as error:
            assert key in error.cause
        else:
            assert [name for name, own in vars(contract).items() if own] in ([], [key])


CONSTANTS = {
    "sizeof(Tile<{{ T }}>)": 24,
    "-5": -5,
    "~0ull": 2**64 - 1,
    "Tile<{{ T }}>::n > 2": True,
    "Mode::Fast": 7,
    "0.1": 0.1,
    "-0.1f": -0.10000000149011612,
    "1e300": 1e300,
    "4.9e-324": 5e-324,
    "0.0": 0.0,
    "-1.5L": -1.5,
    "Mask::All": 2**64 - 1,
    "~0ull >> 1": 2**63 - 1,
    "-9007199254740993LL": -(2**53) - 1,
}


@pytest.mark.parametrize("table", ["kernel", "module"])
@pytest.mark.parametrize("options", ['std = "c++11"\nstd_headers = false', 'compiler = "nvcc"'])
def test_the_compiler_evaluates_constants(project, driver, fresh_import, table, options):
    source = """
        template <class T> struct Tile { static constexpr int n = 3; T values[n]; };
        enum class Mode { Fast = 7 };
        enum class Mask : unsigned long long { All = ~0ull };
        extern "C" __global__ void k(int n) {}
    """
    listed = ", ".join(f'C{at} = "{text}"' for at, text in enumerate(CONSTANTS))
    settings = f'params = {{ T = ["double"] }}\nconstants = {{ {listed} }}\n{options}'
    getattr(project, table)(source, settings).build()
    package = fresh_import("build", "pkg")
    found = (package.k if table == "kernel" else package.m.k).variant().constants
    assert list(map(repr, found.values())) == list(map(repr, CONSTANTS.values()))


def test_constants_change_no_code(project):
    source = 'extern "C" __global__ void k(float* x) { *x = 1; }'
    project.kernel(source).build()
    (before,) = (data for name, data in project.files().items() if name.endswith(".fatbin"))
    project.kernel(source, 'constants = { C = "1.5" }')
    assert project.compiles() == ["`constants` changed"]
    assert before in project.files().values()


def test_a_modules_keys_hold_for_the_kernels_that_have_their_subjects(
    project, driver, fresh_import
):
    source = "__global__ void a(const int* x, int* y, int n) {} __global__ void b(int* x, int n) {}"
    settings = 'shapes = { x = ["n"], y = ["n"] }\noutputs = { y = "empty" }\ngrid = "n"\nblock = 1'
    project.module(source, settings).build()
    package = fresh_import("build", "pkg")
    x = package.runtime.Buffer(5, "int32")
    assert (package.m.a(x).shape, package.m.b(x)) == ((5,), None)
    assert [launch.grid[0] for launch in driver.events("launch")] == [5, 5]
    said = project.module(source, 'computed = { z = "1" }').failure(status=2)
    assert "`z` is not an argument or a field of any kernel of m" in said


def test_a_pruned_package_picks_as_the_whole_one_does(
    contracts_site, driver, fresh_import, tmp_path, monkeypatch
):
    script = """
        import contracts as c
        x = c.runtime.Placeholder((2, 8), "float32")
        c.rows(x), c.heads(((2, 64), "float32")), c.attend(c.attend.Params_float.zeroed(x=x))
    """
    monkeypatch.setenv("PYTHONPATH", str(contracts_site))
    project, trace = Project(tmp_path), tmp_path / "trace.json"
    project.run("trace", "--dry", "-o", trace, "--", sys.executable, "-c", dedent(script))
    project.build("-m", ROOT / "tests/contracts/kernels", "--out", tmp_path, "--only-traced", trace)
    c = fresh_import(tmp_path, "contracts")

    def array(*shape, dtype="f4", offset=0):
        return InterfaceArray(driver, shape, dtype, offset=offset)

    def fields(dtype):
        return {"x": array(2, 8, dtype=dtype), "bias": 0, "lambda": (0, 0), "mask": None}

    c.rows(array(2, 8)), c.heads(array(2, 64)), c.attend(fields("f4"))
    assert len(driver.events("launch")) == 3
    for kernel, argument, name in [
        (c.rows, array(2, 8, offset=4), "T=float, W=1"),
        (c.rows, array(2, 6), "T=float, W=1"),
        (c.rows, array(2, 8, dtype="f2"), "T=__half"),
        (c.heads, array(2, 32), "D=32"),
        (c.attend, fields("f2"), "T=__half"),
    ]:
        with pytest.raises(c.runtime.PrunedError, match=name):
            kernel(argument)


def test_mypy_knows_what_a_call_returns(contracts_site, tmp_path):
    lines = dedent("""
        import numpy as np, numpy.typing as npt, contracts as c
        from typing_extensions import assert_type
        from contracts.runtime import Buffer, TensorMap
        def use(x: Buffer, host: npt.NDArray[np.float32]) -> None:
            assert_type(c.rows(x), Buffer)
            assert_type(c.rows(host, cols=4, T=np.float32), npt.NDArray[np.float32])
            assert_type(c.rows.variant(W=1)(256, x, 2, 4), Buffer)
            assert_type(c.stats(x, limit=1), tuple[Buffer, Buffer])
            c.stats(x, x, x, 4, 1.0), c.rows.bind(x)(), c.copy(TensorMap(x, (8, 8)))
            c.attend(c.attend.Params_float.zeroed(x=x)), c.fill(x, c.fill.Extent(rows=3))
            assert_type(c.gemm(x, TensorMap(x, (8, 8))), Buffer)
            assert_type(c.largest(x, buckets=4), Buffer)
            assert_type(c.queue(x), Buffer)
            c.image(x, grid_=(..., ..., 2), window={"gain": 1})
            c.gemm(x, bytes(128))  # wrong
            c.largest(x, buckets=0.5)  # wrong
            c.rows(x).no_such_thing  # wrong
            c.rows(x, cols="4")  # wrong
            c.rows()  # wrong
    """).splitlines()
    (tmp_path / "user.py").write_text("\n".join(lines))
    options = ["--strict", f"--cache-dir={tmp_path}", "--output=json", tmp_path / "user.py"]
    result = subprocess.run(
        [sys.executable, "-m", "mypy", *options], cwd=contracts_site, capture_output=True, text=True
    )
    errors = [e for e in map(json.loads, result.stdout.splitlines()) if e["severity"] == "error"]
    wrong = {number for number, line in enumerate(lines, 1) if line.endswith("# wrong")}
    assert {error["line"] for error in errors} == wrong, result.stdout


def lines_with_errors(said):
    return [int(line) for line in re.findall(r"^kernels.toml:(\d+): error", said, re.M)]


def test_what_needs_no_signature_is_reported_at_once_and_before_any_compile(project):
    project.write("k.cu", "#error never compiled")
    project.write(
        "kernels.toml",
        """
        [package]
        name = "pkg"
        targets = ["sm_90"]
        [kernels.keys]
        source = "k.cu"
        gird = 1
        params = { T = ["float"], B = [1, 1], U = [2, 4] }
        defaults = { B = 1 }
        tune = ["U"]
        max_registers = 1000
        shapes.x = ["n / 2"]
        shapes.z = ["n * U"]
        outputs = { x = "empty", y = "empty" }
        computed = { n = "m", m = "n" }
        requires = ["z > 0", "T + 1", "U.size"]
        [kernels.variants]
        source = "k.cu"
        grid = 0
        block = 2048
        [kernels.template]
        source = "k.cu"
        entry = "k<{{ V }}>"
        """,
    )
    said = project.failure(status=2)
    assert lines_with_errors(said) == [6, 7, 10, 11, 12, 13, 14, 15, 15, 15, 18, 19, 22]
    assert "never compiled" not in said
    with pytest.raises(aotc.InputError) as caught:
        aotc.build(project.root)
    assert (caught.value.place, len(caught.value.others)) == ("kernels.toml:6", 12)
    error = json.loads(project.run("build", "--json", status=2).stdout)["error"]
    assert error["others"][-1]["place"] == "kernels.toml:22"


def test_what_needs_the_signature_is_reported_at_once_and_only_once(project, shared_cache):
    settings = """
        shapes = { xx = ["rows"], n = ["m"] }
        elements = { raw = "colour" }
        computed = { m = "f" }
        block = "rows + thread"
        grid = "p"
    """
    said = project.kernel(SOURCE, ENTRY + dedent(settings)).failure(
        "--cache-dir", shared_cache, status=2
    )
    assert lines_with_errors(said) == [9, 9, 10, 11, 12, 13]
    assert "`rows`" not in said  # the misspelt array is the cause


def test_a_flood_of_errors_is_cut_short(project):
    said = project.kernel(settings="".join(f"key{n} = 1\n" for n in range(70))).failure(status=2)
    assert lines_with_errors(said) == list(range(6, 56))
    assert said.count("kernels.toml: error: stopped after 50 errors, and there are more") == 1
    said = project.kernel(settings="".join(f"key{n} = 1\n" for n in range(50))).failure(status=2)
    assert "stopped" not in said


@pytest.mark.parametrize(
    ("old", "new"),
    [("grid", "gird"), ('"pkg"', '"1pkg"'), ("c++17", "c++99"), ("grid = 1", "shapes = 1")],
)
def test_an_unrelated_error_hides_no_size_or_template(project, old, new):
    manifest = """
        [package]
        name = "pkg"
        [options]
        std = "c++17"
        [kernels.k]
        source = "k.cu.j2"
        grid = 1
        block = 2000
        entry = "k<{{ U }}>"
        defines = { X = "{{ V }}" }
        constants = { C = "{{ W }}" }
        elements = { x = "{{ Y }}" }
    """
    project.write("k.cu.j2", "{{ Z }}")
    project.write("kernels.toml", manifest.replace(old, new))
    said = project.failure(status=2)
    assert lines_with_errors(said)[1:] == [8, 9, 10, 11, 12]
    assert "k.cu.j2:1: error: `Z` is undefined" in said


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("params =", "param ="),
        ("{ W = [1, 4], B = [32, 2000] }", '["W", "B"]'),
        ("[1, 4]", "[1, 1]"),
        ("where =", "wher ="),
        ("B < 100", "B <"),
        ("{ W = 1 }", "{ V = 1 }"),
        ("shapes =", "shape ="),
        ('{ x = ["n"] }', '"n"'),
        ("source =", "sorce ="),
    ],
)
def test_one_mistake_is_one_error(project, old, new):
    settings = """
        entry = "k<{{ W }}, {{ B }}>"
        params = { W = [1, 4], B = [32, 2000] }
        where = "B < 100"
        tune = ["B"]
        defaults = { W = 1 }
        select = { W = "4 if n % 4 == 0 else 1" }
        shapes = { x = ["n"] }
        outputs = { x = "empty" }
        block = "B"
    """
    manifest = project.kernel(settings=settings).root / "kernels.toml"
    manifest.write_text(manifest.read_text().replace(old, new))
    assert project.failure(status=2).count(": error: ") == 1


TWO_KERNELS = """
    __global__ void split(const float* x, int n, int tiles) {}
    __global__ void merge(const float* partial, int rows, int cols) {}
"""


@pytest.mark.parametrize(
    "settings",
    [
        """
        params = { B = [32, 64] }
        tune = ["B"]
        shapes = { x = ["n"], partial = ["tiles"] }
        computed = { tiles = "cdiv(n, B)" }
        block = "B"
        """,
        """
        shapes = { x = ["rows", "cols"], partial = ["n"] }
        computed = { n = "rows * cols", rows = "n // cols" }
        """,
        'shapes = { x = ["n"], partial = ["x"] }',
    ],
)
def test_a_modules_entries_may_be_about_different_kernels(project, shared_cache, settings):
    assert project.module(TWO_KERNELS, settings).build("--cache-dir", shared_cache)["variants"]


def test_a_modules_cycle_is_found_once_it_is_certain(project, shared_cache):
    said = project.module("#error never compiled", 'computed = { n = "n + 1" }').failure(status=2)
    assert "n needs n" in said
    project.module(TWO_KERNELS, 'computed = { n = "tiles", tiles = "n" }')
    assert "n needs tiles needs n" in project.failure("--cache-dir", shared_cache, status=2)


def test_each_cycle_is_reported(project):
    said = project.kernel(settings='computed = { n = "n + 1", b = "a", a = "b" }').failure(status=2)
    assert re.findall("itself: (.*)", said) == ["n needs n", "a needs b needs a"]


def test_a_new_keys_names_and_formulas_are_found():
    extended = dataclasses.make_dataclass(
        "Extended", ["ensures", "aligned"], bases=(ContractKeys,), frozen=True
    )
    condition, size = parse_expression("p.n > 0", KEY), parse_expression("16", KEY / "aligned")
    written = {"select": {"W": "1"}, "constants": {"C": "2"}}
    known = read_contract(Table(KEY, written, Problems()), {"W": (1,)}, ())
    keys = extended(**vars(known), ensures=(condition,), aligned={"p.x": size})
    assert keys.subjects == [("p.x", size.key)]
    assert keys.formulas == [condition, size]


@pytest.mark.parametrize("record", [lowering.Contract, lowering.Slot])
def test_a_new_field_of_a_contract_gives_the_call_a_scope(project, monkeypatch, record):
    kernel = load_manifest(project.kernel(settings='grid = "n + m"').root).kernels["k"]
    arguments = tuple(Argument(name, Scalar("int32", 4), "int") for name in "nm")
    assert not lowering.lower(kernel, arguments, ()).contract.needs_scope
    monkeypatch.setitem(record.__annotations__, "aligned", "int")
    monkeypatch.setattr(record, "aligned", property(lambda self: 16), raising=False)
    assert lowering.lower(kernel, arguments, ()).contract.needs_scope


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        ("kernel", "", "6: error: kernels.k.setup: NVRTC cannot compile host code"),
        ("module", 'compiler = "nvcc"', "6: error: modules.m.setup: it serves one kernel"),
        (
            "kernel",
            'compiler = "nvcc"\ngrid = 1',
            "8: error: kernels.k.grid: the kernel has a `setup`",
        ),
        (
            "kernel",
            'compiler = "nvcc"\nmaps.a = { box = 16 }',
            "8: error: kernels.k.maps: the kernel has a `setup`",
        ),
    ],
)
@needs_setups
def test_a_setup_in_the_wrong_table(project, table, settings, message):
    getattr(project, table)("", f'setup = "prepare"\n{settings}')
    assert f"kernels.toml:{message}" in project.run("build", status=2).stderr
