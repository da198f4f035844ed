"""Each wrong manifest gets its line, its cause and its remedy."""

import contextlib

import pytest
import tomli
from hypothesis import given
from hypothesis import strategies as st

from aotc import InputError
from aotc.manifest.keys import Key
from aotc.manifest.load import load_manifest
from aotc.manifest.variants import expand
from tests.project import HEADER, KERNEL

TABLE = '[kernels.k]\nsource = "k.cu"\n'
PARAMS = 'params = { T = ["float"], N = [1, 2] }\n'

# The text, then the line and what the message must say. A kernel's settings start on line 6.
IN_A_KERNEL = [
    ("blok = 1", 6, "kernels.k.blok: unknown key", "Did you mean `block`?"),
    ("zzz = 1", 6, "unknown key", "The keys here are: source, entry"),
    ("out = 'x'", 6, "unknown key", "belongs under [package]"),
    ("entry = 3", 6, "expected a string, not 3", "For example: entry ="),
    ("entry = ' '", 6, "is empty", "Name a kernel"),
    (PARAMS + "entry = 'k<{{ t }}>'", 7, "`t` is undefined in k[T=float, N=1]", "mean `T`?"),
    ("entry = 'k<{{ 1'", 6, "not valid Jinja", "raw"),
    ("defines = { A = '{{ B }}' }", 6, "kernels.k.defines.A: `B` is undefined", "`params`"),
    ("defines = { A = [1] }", 6, "not a list", "add a param"),
    ("defines = { 'A B' = 1 }", 6, '"A B": not a macro', "NAME = value"),
    ("params = { T = [] }", 6, "params.T: the list is empty", "at least one"),
    ("params = { T = [1, 1.0] }", 6, "1.0 is listed twice", "Remove one"),
    ("params = { T = [[1]] }", 6, "a list cannot be", "Use strings"),
    ("params = { T = [nan] }", 6, "nan cannot be", "finite"),
    ("params = { block = [1] }", 6, "is a launch option", "BLOCK"),
    ("params = { in = [1] }", 6, "Python keyword", "another name"),
    ("params = {\n  A = [1],\n  B-C = [1],\n}", 8, "not a Python identifier", "`B_C`"),
    ("params = { n = [1] }", 6, "has an argument of the same name", "Rename"),
    ("[kernels.k.params]\n\nA = [\n1]\nB = []", 10, "params.B", "at least one"),
    (PARAMS + "where = 'M > 1'", 7, "`M` is not a param", "params are: T, N"),
    (PARAMS + "where = 'T == float'", 7, "uses `float` as a name", "needs quotes"),
    (PARAMS + "where = 'N > 5'", 7, "leaves no variant", "Loosen"),
    (PARAMS + "where = 'N > 1 && N < 3'", 7, "not an expression", "`and`"),
    (PARAMS + "where = 'T > 1'", 7, "fails for T = 'float'", "Correct"),
    (PARAMS + "where = '9 ** 9 ** 9'", 7, "too large", "Correct"),
    (PARAMS + "where = 'T.upper()'", 7, "not allowed", "cdiv, min, max"),
    (PARAMS + "where = '__import__(1, 2)'", 7, "no function `__import__`", "functions are"),
    (PARAMS + "defaults = { T = 'int' }", 7, "'int' is not a value of T", "'float'"),
    (PARAMS + "defaults = { t = 'float' }", 7, "`t` is not a param", "mean `T`?"),
    (PARAMS + "where = 'N > 1'\ndefaults = { N = 1 }", 8, "no variant with 1", "another default"),
    (PARAMS + "tune = ['M']", 7, "`M` is not a param", "params are"),
    (PARAMS + "tune = 'N'", 7, "expected a list", '["BLOCK"]'),
    (PARAMS + "block = 'N * 1000'", 7, "x is 2000", "k[T=float, N=2]", "`where`"),
    (PARAMS + "grid = 'cdiv(n, T)'", 7, "the string 'float'", "without quotes"),
    ("block = [1, 1, 1, 1]", 6, "a list of up to three", "For example"),
    ("block = 1.5", 6, "expected an integer or an expression", "For example"),
    ("block = true", 6, "expected an integer or an expression", "For example"),
    ("shared = -4", 6, "-4 bytes is negative", "Correct"),
    ("grid = 'n / 256'", 6, "gives a fraction", "cdiv"),
    ("grid = 'cdiv(n)'", 6, "wrong number of arguments", "cdiv takes two"),
    ("grid = 'cdiv(nn, 2)'", 6, "neither a param nor an argument", "names are: x, n"),
    ("grid = 'x'", 6, "uses the pointer `x` as a number", "x.size"),
    ("grid = 'n.size'", 6, "treats `n` as an array", "by itself"),
    ("tune_key = ['m']", 6, "neither a param nor an argument", "names are"),
    ("strided = ['n']", 6, "`n` is not a pointer argument", "pointers are: x"),
    ("targets = ['sm_70']", 6, "cannot compile for sm_70", "sm_75, sm_80", "aotc[cu12]"),
    ("targets = ['sm_999']", 6, "cannot compile for sm_999", "It supports"),
    ("targets = ['sm_80a']", 6, "suffix starts at sm_90", "Write sm_80"),
    ("targets = ['hopper']", 6, "'hopper' is not a target", "9.0+PTX"),
    ("targets = []", 6, "no target is given", "leave it out"),
    ("std = 'c++98'", 6, "not a choice", "c++17"),
    ("max_registers = 300", 6, "out of range", "16 to 255"),
    ("flags = ['-dlink']", 6, "cannot be passed as a flag", "`link`"),
    ("include_dirs = ['nowhere']", 6, "no folder 'nowhere'", "relative to the manifest"),
    ("include_dirs = ['k.cu']", 6, "is not a folder", "Name a folder"),
    ('include_dirs = ["a\\bc"]', 6, "control character", "forward slashes"),
    ('doc = "a\\qb"', 6, "not TOML", "forward slashes"),
    ("block = 1\nblock = 2", 7, "not TOML", "block = 2"),
]
WHOLE = [
    ("", None, "there is no [package]", "name ="),
    (HEADER, None, "there are no kernels", "[kernels.NAME]"),
    ("schema = 2\n" + HEADER, 1, "reads schema 1, not 2", "Upgrade"),
    (HEADER + "[kernel.k]", 4, "unknown key", "mean `kernels`?"),
    ("[package]\n" + TABLE, 1, "`name` is missing", "name ="),
    ("[package]\nname = 'my-kernels'", 2, "not a Python identifier", "my_kernels"),
    ("[package]\nname = 'json'", 2, "standard library", "another name"),
    (HEADER + "std = 'c++17'", 4, "package.std: unknown key", "[options]"),
    (HEADER + "compress = 'max'\n" + TABLE, 4, "not a choice", "size, speed, none"),
    (HEADER + "[options]\ndefines.A = '{{ B }}'\n" + TABLE, 5, "options.defines.A", "`params`"),
    (HEADER + "[kernels]\nsource = 'k.cu'", 5, "expected a table", "[kernels.axpy]"),
    (HEADER + "[kernels.k]", 4, "`source` is missing", "source ="),
    (HEADER + "[kernels.k]\nsource = 'K.cu'", 5, "no file 'K.cu'", "mean `k.cu`?"),
    (HEADER + "[kernels.runtime]", 4, "needs the name `runtime`", 'entry = "runtime"'),
    (HEADER + "[kernels.lambda]", 4, "Python keyword", "Rename"),
]
CASES = [(HEADER + TABLE + text, *rest) for text, *rest in IN_A_KERNEL] + WHOLE


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[2])
def test_a_wrong_manifest(project, case):
    text, line, *expected = case
    project.write("k.cu", KERNEL)
    project.write("kernels.toml", text)
    message = project.failure(status=2)
    assert message.startswith(f"kernels.toml{f':{line}' if line else ''}: error: ")
    assert [part for part in expected if part not in message] == [], message
    assert not project.package.exists()


def test_what_is_legal_but_unlikely_to_be_meant(project):
    settings = """
        params = { T = ["float", "double"], N = [1, 2], IDLE = [1, 2] }
        where = "T != 'duoble' and T in ['float', 'double']"
        defines = { T = "{{ T }}", size = 1 }
        grid = "N"
    """
    message = project.kernel(settings=settings).run("build").stderr
    assert message.count("kernels.k.") == 2
    assert (
        "toml:7: warning: kernels.k.where: T is never 'duoble'\n  Did you mean `double`?" in message
    )
    assert "toml:6: warning: kernels.k.params.IDLE: its values all give the same code" in message


def test_no_manifest(project):
    assert "aotc init" in project.failure(status=2)


def test_a_key_is_found_whatever_the_syntax():
    text = (
        'a = """\nb = 1\n[c]\n"""\n# b = 1\n"b" . x = 1\nc = {\n  d = 1,\n  e = [\n 2 ] }\n[f.g]\n'
    )
    lines = {("b", "x"): 6, ("c", "d"): 8, ("c", "e"): 9, ("f", "g"): 11, ("f", "g", "no"): 11}
    assert {path: Key("m", text, path).place for path in lines} == {
        path: f"m:{line}" for path, line in lines.items()
    }


KEYS = "entry params where defaults targets block grid shared tune std defines flags".split()
VALUES = st.recursive(
    st.sampled_from(
        ["1", "-1", "1.5", "true", '""', '"A"', '"A > 1"', '"90"', "2020-01-01", "inf"]
    ),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | inner.map(lambda item: f"{{ A = {item} }}")
    ),
    max_leaves=4,
)


@given(st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=3))
def test_any_value_under_any_key_is_read_or_refused(tmp_path_factory, settings):
    folder = tmp_path_factory.getbasetemp()
    text = HEADER + TABLE + "".join(f"{key} = {value}\n" for key, value in settings.items())
    (folder / "k.cu").write_text(KERNEL)
    (folder / "kernels.toml").write_text(text)
    params = tomli.loads(text)["kernels"]["k"].get("params", {})
    with contextlib.suppress(InputError):
        variants = expand(load_manifest(folder).kernels["k"])
        assert variants
        assert all(variant.params.keys() == params.keys() for variant in variants)
