"""Building a Triton source: what it depends on, what it leaves alone, and its errors."""

import os
import py_compile
import shutil
import sys

import pytest

from aotc.manifest.signature import Declaration, parse_argument
from aotc.toolchain.triton.parameters import parameters_of
from tests.project import HEADER, Project

IMPORTS = "import triton\nimport triton.language as tl\n"
KERNEL = "@triton.jit\ndef k(x, n):\n    tl.store(x, n)\n"
SETTINGS = 'signature = { x = "int*", n = "int" }\nparams = { is_aligned = false }\n'


def triton_kernel(project, source=KERNEL, settings=SETTINGS, **options):
    """The source starts on line 3, and the settings on line 6."""
    return project.kernel(IMPORTS + source, settings, **{"file": "k.py", **options})


def test_whatever_it_uses_rebuilds_it(project, monkeypatch):
    source = """import os, pathlib
from lib.helpers import scaled
try:
    from local import EXTRA
except ImportError:
    EXTRA = 0
A = tl.constexpr(int(pathlib.Path("a.txt").read_text()) + int(os.environ.get("K_A", 0)) + EXTRA)
@triton.jit
def k(x, n):
    tl.store(x, scaled(n) + A)
"""
    helper = "from . import numbers\n@triton.jit\ndef scaled(n):\n    return n * numbers.B\n"
    project.write("lib/__init__.py", "")
    project.write("lib/helpers.py", IMPORTS + helper)
    project.write("lib/numbers.py", IMPORTS + "B = tl.constexpr(3)")
    project.write("a.txt", "1")
    triton_kernel(project, source)
    codes = set()

    def rebuilds(reason):
        assert project.compiles() == [reason]
        (fatbin,) = project.package.rglob("*.fatbin")
        assert fatbin.name not in codes
        codes.add(fatbin.name)

    rebuilds("it was never built")
    project.write("unrelated.py", "")
    monkeypatch.setenv("TRITON_CACHE_DIR", "elsewhere")
    assert project.compiles() == []
    project.write("lib/numbers.py", IMPORTS + "B = tl.constexpr(5)")
    rebuilds("lib/numbers.py changed")
    project.write("a.txt", "2")
    rebuilds("a.txt changed")
    monkeypatch.setenv("K_A", "10")
    rebuilds("the environment variable K_A changed")
    project.write("local.py", "EXTRA = 100")
    rebuilds("local.py appeared")
    monkeypatch.setenv("DISABLE_PTXAS_OPT", "1")
    rebuilds("Triton or one of its settings changed")


def uses_a(imports):
    return imports + '@triton.jit\ndef k(x, n):\n    tl.static_assert(A == 1, "A changed")\n'


@pytest.mark.parametrize("way", ["run by its path", "on the search path"])
def test_an_edit_that_a_pyc_file_hides(project, tmp_path_factory, monkeypatch, way):
    if way == "run by its path":
        folder = project.root
        imports = """import importlib.util
spec = importlib.util.spec_from_file_location("any", "sizes.py")
spec.loader.exec_module(sizes := importlib.util.module_from_spec(spec))
"""
    else:
        folder, imports = tmp_path_factory.mktemp("checkout"), "import sizes\n"
        monkeypatch.syspath_prepend(folder)
        monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    helper, second = folder / "sizes.py", 1_700_000_000
    helper.write_text("A = 1")
    os.utime(helper, (second, second))
    os.utime(py_compile.compile(helper), (second + 0.1, second + 0.1))
    triton_kernel(project, uses_a(imports + "A = tl.constexpr(sizes.A)\n")).build()
    helper.write_text("A = 2")
    os.utime(helper, (second + 0.2, second + 0.2))
    assert "A changed" in project.failure()


@pytest.mark.parametrize("read", ["int(open({!r}).read())", "int(numpy.loadtxt({!r}))"])
def test_a_data_file_outside_the_project_rebuilds_it(project, tmp_path_factory, read):
    data = tmp_path_factory.mktemp("elsewhere") / "a.txt"
    data.write_text("1")
    source = f"import numpy\nA = tl.constexpr({read.format(str(data))})\n"
    triton_kernel(project, source + "@triton.jit\ndef k(x, n):\n    tl.store(x, A)\n")
    assert project.compiles() == ["it was never built"]
    assert project.compiles() == []
    data.write_text("2")
    assert project.compiles() == [f"{data} changed"]


def test_two_checkouts_whose_source_extends_the_search_path(project):
    imports = """import pathlib, sys
sys.path.insert(0, str(pathlib.Path(__file__).parent.parent / "common"))
from sizes import A
"""
    for value in 1, 2:
        project.write(f"{value}/common/sizes.py", IMPORTS + f"A = tl.constexpr({value})")
        triton_kernel(Project(project.root / f"{value}/kernels"), uses_a(imports))
    project.build("-m", "1/kernels")
    assert "A changed" in project.failure("-m", "2/kernels")


def test_a_module_that_appears_in_a_package(project):
    project.write("lib/__init__.py", "")
    imports = "try:\n    from lib.local import A\nexcept ImportError:\n    A = tl.constexpr(1)\n"
    triton_kernel(project, uses_a(imports)).build()
    project.write("lib/local.py", IMPORTS + "A = tl.constexpr(2)")
    assert "A changed" in project.failure()


def test_it_is_reproducible_and_leaves_no_trace(project, monkeypatch, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    for name in ("TRITON_HOME", "TRITON_CACHE_DIR"):
        monkeypatch.setenv(name, str(home))
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    monkeypatch.setenv("TRITON_DEBUG", "1")  # so that the assert holds its file's name
    source = KERNEL + '    tl.device_assert(tl.sum(tl.arange(0, 32), 0) > n, "large")\n'
    source += f"import os; assert os.getpid() != {os.getpid()}; print('noise')"
    triton_kernel(project, source, SETTINGS + "lineinfo = true", targets=["sm_80", "sm_90", "cpu"])
    other = Project(shutil.copytree(project.root, tmp_path_factory.mktemp("other") / "deeper"))
    os.utime(other.root / "k.py", (0, 0))
    project.build("--no-cache"), other.build("--no-cache", "-m", other.root)
    assert project.files() == other.files()
    assert not [*home.iterdir(), *project.root.glob("__pycache__")]
    assert "k" not in sys.modules


def test_a_source_that_sets_up_the_interpreter_or_a_cache(project):
    source = """import os
os.environ["TRITON_INTERPRET"] = "1"
triton.knobs.cache.dir = os.path.abspath("its_cache")
"""
    assert triton_kernel(project, source + KERNEL).build()["variants"] == 1
    assert not (project.root / "its_cache").exists()


def test_a_file_that_also_launches_its_kernel(project):
    launch = "device = triton.runtime.driver.active.get_active_torch_device()\nk[1,](0, 1)\n"
    said = triton_kernel(project, KERNEL + launch).run("build").stderr
    assert "k.py:6: warning: only the statements that the kernel needs were run" in said


def test_a_source_in_a_package_that_imports_what_is_being_built(project):
    project.write("mine/__init__.py", "from ._kernels import k")
    project.write("mine/numbers.py", IMPORTS + "A = tl.constexpr(3)")
    source = "from .numbers import A\n" + KERNEL + "    tl.static_assert(A == 3)\n"
    said = triton_kernel(project, source, file="mine/k.py").run("build").stderr
    assert "mine/__init__.py:1: warning: the package `mine` was left empty" in said
    assert "only the statements" not in said


def test_module_level_code_sees_each_target(project):
    source = """NEW = tl.constexpr(triton.runtime.driver.active.get_current_target().arch >= 90)
@triton.jit
def k(x, n):
    tl.static_assert(not NEW, "too new")
"""
    said = triton_kernel(project, source, targets=["sm_80", "sm_90"]).failure("-j1", "--keep-going")
    assert "k.py:6: error: too new" in said and "for sm_90a\n" in said and "sm_80" not in said


def test_a_compile_error_names_the_line_of_a_helper_in_another_file(project):
    project.write("helper.py", IMPORTS + "\n@triton.jit\ndef f(n):\n    return tl.arange(0, 3)\n")
    source = "from helper import f\n" + KERNEL.replace("x, n)\n", "x, f(n))\n")
    said = triton_kernel(project, source).failure()
    assert "helper.py:6: error: " in said and "power of 2" in said
    assert "return tl.arange(0, 3)" in said and "called from k.py:6" in said


def test_unusual_defaults_and_configs(project, fresh_import):
    source = """FAST = tl.constexpr(2)
@triton.autotune([triton.Config({}, num_stages=0), triton.Config({}, num_stages=3)], key=[])
@triton.jit
def k(x, n, low=-float("inf"), MODE: tl.constexpr = FAST):
    tl.static_assert(MODE == 2)
"""
    triton_kernel(project, source, SETTINGS.replace('"int" }', '"int", low = "float" }')).build()
    variants = fresh_import("build", "pkg").k.variants
    assert [variant.params["num_stages"] for variant in variants] == [0, 3]


def test_a_signature_cannot_narrow_an_annotation(project):
    said = triton_kernel(project, KERNEL.replace("n):", "n: tl.int64):")).failure(status=2)
    assert "signature.n: the function declares it as i64, but `int` is narrower" in said


def test_an_argument_that_is_none_in_some_variants(project):
    settings = SETTINGS.replace("false", "false, N = ['int', 'None']").replace('"int"', '"{{ N }}"')
    assert "a table each" in triton_kernel(project, settings=settings).failure(status=2)


def test_a_const_pointer_that_is_written(project):
    said = triton_kernel(project, settings=SETTINGS.replace("int*", "const int*")).run("build")
    assert "k.py:4: warning: `x` is const, but the kernel may write it" in said.stderr


def test_all_that_a_table_gets_wrong_is_reported_at_once(project):
    source = """
@triton.heuristics({"EVEN": lambda arguments: arguments["n"] % 2 == 0})
@triton.jit
def guessed(x, n, EVEN: tl.constexpr): pass
@triton.autotune([triton.Config({"B": 1}, pre_hook=print)], key=[])
@triton.jit
def hooked(x, n, B: tl.constexpr): pass
@triton.jit
def sized(x, n, B: tl.constexpr): pass
"""
    project.write("k.py", IMPORTS + KERNEL + source)
    cases = {
        ("guessed", ""): "computes `EVEN` in Python, which a package cannot\n  List the values of",
        (
            "hooked",
            "",
        ): "its `pre_hook` needs Triton at run time\n  Set a descriptor's block shape in `maps`",
        ("sized", ""): "the constexpr `B` has no value",
        ("k", "block = 32"): "block: Triton decides it",
        ("k", "multiples = { n = 12 }"): "multiples.n: 12 is no power of two",
        ("k", "multiples = { x = 16 }"): "multiples.x: it is no number",
        ("k", "maps = { x = { box = [8], swizzle = 32 } }"): "swizzle: Triton decides it",
        ("k", 'maps = { x = { box = ["n"] } }'): "`n` is not known when Triton compiles",
        ("k", "fast_math = true"): "fast_math: it does not apply to a source in Triton",
        (
            "sizde",
            "",
        ): "there is no @triton.jit function `sizde`\n  Set `entry`. Did you mean `sized`?",
    }
    tables = [
        f'[kernels.k{index}]\nsource = "k.py"\nentry = "{entry}"\n{SETTINGS}{more}\n'
        for index, (entry, more) in enumerate(cases)
    ]
    tables.insert(0, '[kernels.k]\nsource = "k.py"\nsignature = { x = "int*", m = "int" }\n')
    project.write("kernels.toml", HEADER + "".join(tables))
    said = project.failure(status=2)
    for text in [
        *cases.values(),
        "there is no type for n",
        "signature.m: the function has no such",
    ]:
        assert text in said

    settings = SETTINGS.replace("false", "false, EVEN = [true, false]") + 'entry = "guessed"\n'
    settings += 'select = { EVEN = "n % 2 == 0" }\n' + tables[2] + "ignore_hooks = true"
    assert triton_kernel(project, source, settings).build()["variants"] == 3


def test_a_param_alone_does_not_replace_a_heuristic(project):
    source = """@triton.heuristics({"EVEN": lambda arguments: arguments["n"] % 2 == 0})
@triton.jit
def k(x, n, EVEN: tl.constexpr): pass
"""
    settings = SETTINGS.replace("false", "false, EVEN = true")
    assert "computes `EVEN` in Python" in triton_kernel(project, source, settings).failure(status=2)
    triton_kernel(project, source, settings + "ignore_hooks = true").build()


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("def k(:\n", "k.py:3: error: importing it raises SyntaxError"),
        (
            "import absent\n" + KERNEL + "    absent.f()\n",
            "k.py:3: error: importing it raises Module",
        ),
        ("import os; os.write(2, b'last words'); os._exit(3)", "ended with status 3\n  last words"),
    ],
    ids=["syntax", "import", "crash"],
)
def test_a_source_that_cannot_be_imported(project, source, said):
    assert said in triton_kernel(project, source).failure()


def test_without_triton(project, monkeypatch):
    monkeypatch.setattr("aotc.toolchain.nvidia.triton_installation.package_folders", lambda _: [])
    assert 'pip install "aotc[triton]"' in triton_kernel(project).failure()


def test_code_that_a_launch_does_not_fit_is_refused(project):
    """The source stands in for a release of Triton whose blocks are not 32 times its warps."""
    source = """from triton.backends.nvidia.compiler import CUDABackend
make_cubin = CUDABackend.make_cubin
def changed(self, ptx, metadata, *rest):
    metadata["num_warps"] = 1
    return make_cubin(self, ptx, metadata, *rest)
CUDABackend.make_cubin = changed
"""
    said = triton_kernel(project, source + KERNEL).failure()
    assert "cannot launch the code of Triton 3." in said and "1 warps, but a block of 128" in said


def test_the_count_of_scratch_pointers_comes_from_the_cubin():
    declaration = Declaration((parse_argument("n", "int", None),))
    for sizes in ([4, 8], [4, 8, 8]):
        assert [each.size for each in parameters_of(declaration, sizes, has_tma=False)] == sizes
    assert parameters_of(declaration, [8, 8, 8], has_tma=False) is None


def test_init(project):
    source = """
@triton.jit
def twice(v): return 2 * v
@triton.jit
def typed(x: tl.pointer_type(tl.int32), n: tl.int32): tl.store(x, twice(n))
@triton.jit
def _scale(source, target, n, BLOCK: tl.constexpr, gain=2.0):
    row = source + tl.arange(0, BLOCK)
    tl.store(target + tl.arange(0, BLOCK) + n, gain * tl.load(row))
"""
    project.write("kernels.py", IMPORTS + source)
    project.write("k.cu", "__global__ void k() {}")
    said = project.run("init", "kernels.py", "k.cu", "--target", "sm_90").stderr
    assert "the table of _scale is commented out: check its `params`" in said
    text = (project.root / "kernels.toml").read_text()
    assert (
        '# signature = { source = "float*", target = "float*", n = "int", gain = "float" }' in text
    )
    assert "twice" not in text and project.build()["variants"] == 3
    head, table = text.split("# [kernels.scale]")
    project.write("kernels.toml", head + "[kernels.scale]" + table.replace("# ", ""))
    assert project.build()["variants"] == 5
    assert "def _scale" in project.run("render", "scale", "BLOCK=128").stdout
