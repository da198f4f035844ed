"""The package as an editor, a linter and a type checker see it."""

import ast
import inspect
import json
import subprocess
import sys
from pathlib import Path

from tests.project import KERNEL, dedent

ROOT = Path(__file__).parents[2]


def tool(*command, cwd):
    return subprocess.run([sys.executable, "-m", *command], cwd=cwd, capture_output=True, text=True)


def test_it_imports_the_standard_library_only(site):
    imported = set()
    for path in (site / "samples").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 10))):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    assert "ctypes" in imported
    assert imported <= sys.stdlib_module_names


def test_it_passes_ruff(site):
    own_rules = ["--config", ROOT / "pyproject.toml", "--ignore", "E501", "--exclude", "runtime"]
    for settings in (["--isolated", "--target-version", "py310"], own_rules):
        result = tool("ruff", "check", "--no-cache", *settings, "samples", cwd=site)
        assert result.returncode == 0, result.stdout


def test_strict_mypy_passes_it_and_catches_a_users_mistakes(site, tmp_path):
    lines = dedent("""
        import samples
        from samples import runtime
        x = runtime.Buffer(8, "float32")
        samples.axpy(2.0, x, None, 8, T="float", grid=(1, 2), stream=0)
        samples.axpy.variant(BLOCK=128).bind(2, 256, x, n=8)()
        samples.trace(samples.trace.Ray(1, (1, 2, 3, 4.5)))
        samples.enums(samples.enums.Mode.On, -1)
        samples.hooks.clear(x, overload="float*")
        runtime.Linker().complete(samples.hooks).apply(x, 8)
        runtime.Linker().complete(samples.hooks.apply)(x, 8.0)  # wrong
        samples.hooks.aply  # wrong
        samples.axpy(2.0, x, x, "8")  # wrong
        samples.axpy.variant()(2.0, x, x, 8.0)  # wrong
        samples.axpy(2.0, [1.0], x, 8)  # wrong
        samples.axpy(2.0, x, x)  # wrong
        samples.axpy(2.0, x, x, 8, gird=1)  # wrong
        samples.axpy(2.0, x, x, 8, BLOCK="128")  # wrong
        samples.trace.Ray("1", (1, 2, 3, 4))  # wrong
        samples.axpyy  # wrong
    """).splitlines()
    (tmp_path / "user.py").write_text("\n".join(lines))
    options = ["--strict", "--python-version=3.10", f"--cache-dir={tmp_path}", "--output=json"]
    result = tool("mypy", *options, "samples", tmp_path / "user.py", cwd=site)
    errors = [e for e in map(json.loads, result.stdout.splitlines()) if e["severity"] == "error"]
    assert {(Path(e["file"]).name, e["line"]) for e in errors} == {
        ("user.py", number) for number, line in enumerate(lines, 1) if line.endswith("# wrong")
    }, result.stdout
    assert (site / "samples" / "py.typed").exists()


def test_text_stays_text(project, driver, fresh_import):
    nasty = "a\"\"\"\nraise SystemExit #\\N{ ''' \r\u202e\x0c é \U0001f600 {{ 1 }} \\"
    quoted = json.dumps(nasty, ensure_ascii=False)
    grid = json.dumps('2 if NOTE != \'"""\' else 1  # """ \\')
    settings = f"doc = {quoted}\nparams = {{ NOTE = [{quoted}] }}\ndefaults = {{ NOTE = {quoted} }}"
    project.kernel(KERNEL, f"{settings}\nblock = 1\ngrid = {grid}", file="it's '''.cu").build()
    pkg = fresh_import("build", "pkg")
    assert pkg.k.variant(NOTE=nasty).metadata["params"] == {"NOTE": nasty}
    assert inspect.getdoc(pkg.k).startswith(nasty + "\n")
    pkg.k(0, 0)
    assert driver.launch().grid == (2, 1, 1)
    assert "SystemExit" in project.run("inspect").stdout


def test_names_from_the_source_hide_nothing_that_the_module_needs(project, driver, fresh_import):
    source = """
        struct variant { int self, _fields, bytes, lambda; };
        template <class T> struct Box { T value; };
        enum class name { mro, _x_, value, __y, _1 };
        namespace other { struct variant { float z; }; }
        typedef struct { int a_b; } Unnamed;
        __global__ void k(variant rt, Box<int> hints, name params, int min, int args,
                          other::variant tuple, Unnamed in, int in_) {}
    """
    project.kernel(source, 'block = 1\ngrid = "min(min, args) + params"').build()
    pkg = fresh_import("build", "pkg")
    k = pkg.k
    assert [member.name for member in k.name_] == ["mro_", "x_", "value_", "y", "_1"]
    k(k.variant_(1, 2, 3, 4), k.Box_int(5), k.name_.value_, 7, 9, {"z": 1}, k.Unnamed(a_b=6), in_=8)
    launch = driver.launch()
    assert launch.grid == (9, 1, 1)
    assert [argument[0] for argument in launch.arguments] == [1, 5, 2, 7, 9, 0, 6, 8]
    result = tool("mypy", "--strict", "pkg", cwd="build")
    assert result.returncode == 0, result.stdout


def test_the_classes_of_nested_templates_are_named_for_their_fields(project, driver, fresh_import):
    source = """
        template <class... T> struct Layout { int stride; };
        template <int> struct ALongNameForATag {};
        struct Load { struct Params { int tiles; }; };
        using Tiles = Layout<ALongNameForATag<64>, ALongNameForATag<8>>;
        struct Mainloop { struct Params { Load::Params load; Tiles layout; }; };
        struct Store { struct Params { int rows; }; };
        struct Epilogue { struct Params { float alpha; Store::Params load; }; };
        struct Params { Mainloop::Params mainloop; Epilogue::Params epilogue; };
        __global__ void k(Params params) {}
    """
    project.kernel(source, "block = 1\ngrid = 1").build()
    k = fresh_import("build", "pkg").k
    mainloop = k.MainloopParams(k.LoadParams(tiles=1), k.Layout(stride=2))
    k(k.Params(mainloop, k.EpilogueParams(0.0, k.EpilogueLoadParams(rows=3))))
    assert driver.launch().arguments[0][::4] == bytes([1, 2, 0, 3])
