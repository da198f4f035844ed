"""`limits`, and the warnings of holes and of shapes that cannot launch."""

import json

import pytest

import aotc
from tests.project import HEADER, KERNEL, Project

SOURCE = """
    template <int N> __global__ void k(float* x, int n) {
      __shared__ float tile[100];
      float held[N];
      _Pragma("unroll") for (int i = 0; i < N; ++i) held[i] = x[i * threadIdx.x];
      tile[threadIdx.x] = held[0];
      __syncthreads();
      _Pragma("unroll") for (int i = 0; i < N; ++i) x[i] = held[i] * x[i + 1] + tile[n];
    }
"""
TABLE = """
[kernels.k]
source = "k.cu"
entry = "k<{{ N }}>"
params = { N = [1, 80] }
max_registers = 72
"""


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    """Its jobs are cached, so each test only judges them again."""
    project = Project(tmp_path_factory.mktemp("gates"))
    project.write("k.cu", SOURCE)
    return project


@pytest.fixture
def gated(compiled, monkeypatch):
    def configure(kernel="", options="", shape="block = 256\nshared = 1000"):
        header = HEADER.replace('["sm_90"]', '["sm_80", "sm_90a", "compute_90"]')
        tables = f"[options]\nlimits = {{ {options} }}{TABLE}limits = {{ {kernel} }}\n{shape}\n"
        compiled.write("kernels.toml", header + tables)
        return compiled

    monkeypatch.chdir(compiled.root)
    return configure


@pytest.mark.parametrize(
    ("figure", "phrase"),
    [
        ("registers", "uses {:,} registers"),
        ("spills", "spills {:,} bytes"),
        ("stack", "uses {:,} bytes of stack"),
        ("shared", "uses {:,} bytes of shared memory"),
        ("size", "has {:,} bytes of code"),
    ],
)
def test_a_limit_holds_at_its_figure_and_fails_below(gated, figure, phrase):
    gated().build()
    (row,) = aotc.inspect(kernels="k[N=80]", targets="80").functions
    value = getattr(row, figure) + 1000 * (figure == "shared")
    assert gated(f"sm_80 = {{ {figure} = {value} }}").build()["compiled"] == 0
    text = gated(f"sm_80 = {{ {figure} = {value - 1} }}").failure()
    assert text.startswith(f"kernels.toml:11: error: kernels.k.limits.sm_80.{figure}: k[N=")
    assert f"k[N=80] {phrase.format(value)} on sm_80; the limit is {value - 1:,}\n" in text
    assert "sm_90" not in text


def test_occupancy(gated):
    gated("occupancy = 38").build()
    text = gated("occupancy = 50").failure()
    assert (
        "k[N=80] reaches 38% on sm_90a with a block of 256; the limit is 50%, and 8 fewer" in text
    )
    assert "N=1" not in text
    assert "with an assumed block of 256" in gated("occupancy = 50", shape="").failure()


def test_the_size_of_the_package_or_of_one_target(gated):
    gated().build()
    report = aotc.inspect()
    gated(options=f"package_size = {report.size}").build()
    text = gated(options=f"package_size = {report.size - 1}").failure()
    assert f"the binaries take {report.size:,} bytes" in text
    text = gated(options='compute_90 = { package_size = "1K" }').failure()
    assert f"the compute_90 images take {report.by_target[2].size:,} bytes" in text


def test_the_particular_overrides_the_general(gated):
    def failing(*limits):
        text = gated(*limits).failure()
        return [target for target in ("sm_80", "sm_90a") if f"on {target};" in text]

    assert failing("spills = 9999", "registers = 64") == ["sm_80", "sm_90a"]
    assert failing("", "sm_90 = { registers = 72 }, registers = 64") == ["sm_80"]
    assert failing('"8.0" = { registers = false }', "registers = 64") == ["sm_90a"]
    gated("registers = 72", "sm_90 = { registers = 64 }").build()


def test_a_failed_limit_publishes_nothing_whether_cached_or_not(project):
    project.kernel(settings="limits = { registers = 1 }")
    first = project.failure()
    assert project.failure() == project.failure("--no-cache") == first
    assert not project.package.exists()
    error = json.loads(project.run("build", "--json", status=1).stdout)["error"]
    assert (error["place"], error["cause"][-14:]) == ("kernels.toml:6", "the limit is 1")
    assert project.kernel().build()["compiled"] == 0
    before = project.files()
    assert project.kernel(settings="limits = { registers = 1 }").failure("--check") == first
    assert project.files() == before


def test_a_stack_without_a_bound_is_over_any_limit(project):
    source = "__device__ __noinline__ int f(int n) { return n < 2 ? n : f(n - 1) + f(n - 2); }\n"
    project.kernel(source + KERNEL.replace("= n", "= f(n)"), 'limits = { stack = "1M" }')
    assert "k has an unknown stack on sm_90" in project.failure()


def test_a_limit_that_checks_nothing_is_told(gated):
    project = gated("sm_100 = { spills = 0 }")
    assert "checks nothing, since sm_100 is not built" in project.run("build").stderr
    assert "checks nothing" not in project.run("build", "--kernel", "k").stderr


def test_each_kernel_of_a_module_is_held_to_its_limits(project):
    hopper = "__global__ void tiled(int* x) { __shared__ int t[99]; t[*x] = 1; *x = t[x[1]]; }"
    project.write("m.cu", f"{KERNEL}#if __CUDA_ARCH__ >= 900\n{hopper}\n#endif\n")
    manifest = HEADER.replace('"sm_90"', '"sm_80", "sm_90"') + '[modules.m]\nsource = "m.cu"\n'
    project.write("kernels.toml", manifest + "limits = { shared = 0 }")
    assert project.failure().splitlines()[0] == (
        "kernels.toml:6: error: modules.m.limits.shared: "
        "m.tiled uses 396 bytes of shared memory on sm_90; the limit is 0"
    )
    project.write("kernels.toml", manifest)
    project.build()
    statuses = [aotc.inspect(gpu=gpu).coverage[0].status for gpu in ("A100", "H100")]
    assert statuses == ["partial", "native"]


def test_a_kernel_that_is_linked_at_run_time_cannot_be_held(project):
    source = "extern __device__ float f(int);\n" + KERNEL.replace("= n", "= f(n)")
    project.kernel(source, "relocatable = true\nlimits = { stack = 0 }")
    assert "cannot hold k, whose figures are set by a later link" in project.run("build").stderr
    assert "Some code is relocatable" in project.run("inspect").stdout


def test_shapes_that_cannot_launch(gated):
    text = gated(shape="block = [32, 32]\nshared = 200000").run("build").stderr
    assert (
        "kernels.toml:12: warning: kernels.k.block: k[N=80] cannot launch on sm_80: "
        "its block has 1,024 threads, and 72 registers each allow 896\n"
    ) in text
    assert (
        "kernels.toml:13: warning: kernels.k.shared: k[N=1] cannot launch on sm_80: "
        "it needs 200,000 dynamic and 400 static bytes, and a block can have 166,912\n"
    ) in text
    assert text.count("cannot launch") == 4
    assert "warning" not in gated(shape="block = 896\nshared = 166512").run("build").stderr


def test_a_hole_is_told_on_every_build_until_it_is_meant(project):
    targets = ["sm_80", "sm_90", "sm_120", "compute_120"]
    warning = (
        "kernels.toml:3: warning: package.targets: sm_80, sm_90, sm_120, compute_120 "
        "leaves out sm_100 (B200), sm_103 (B300)\n  Add sm_100."
    )
    project.kernel(targets=targets)
    assert all(warning in project.run("build").stderr for _ in range(2))
    project.kernel(settings="limits = { holes = false }", targets=targets)
    assert "warning" not in project.run("build").stderr
    project.kernel(settings="limits = { holes = 0 }", targets=targets)
    assert "2 holes; the limit is 0" in project.failure()
    assert "warning" in project.run("build", "--target", "80 120").stderr


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ("64", "expected a table"),
        ("{ register = 64 }", "Did you mean `registers`?"),
        ("{ registers = -1 }", "expected a whole number from 0, not -1"),
        ("{ spills = true }", "expected a whole number from 0, not true"),
        ('{ shared = "big" }', "'big' is not a size"),
        ("{ occupancy = 0.5 }", "expected a percentage above 1"),
        ("{ hopper = { spills = 0 } }", "'hopper' is not a target"),
        ("{ sm_90 = 64 }", "A target's go in a table"),
        ("{ compute_90 = { spills = 0 } }", "PTX has no such figure"),
        ("{ sm_90 = { holes = 0 } }", "all the targets together"),
        ("{ package_size = 1 }", "is a limit on the whole package"),
    ],
)
def test_wrong_limits(project, limits, message):
    text = project.kernel(settings=f"limits = {limits}").failure(status=2)
    assert text.startswith("kernels.toml:6: error: kernels.k.limits")
    assert message in text
