"""`aotc init` on a folder of existing files."""

import pytest
import tomllib

from aotc.manifest.targets import default_targets
from aotc.pipeline.execute import machine
from aotc.pipeline.execute.worker_process import WorkerProcess
from aotc.scaffold.compiler import CachedCompiler
from aotc.toolchain.deps.staleness import wait_until_settled
from aotc.toolchain.nvidia.nvrtc import supported_capabilities
from tests.project import KERNEL

FILES = {
    "plain.cu": '#include "util/twice.h"\nnamespace n { __global__ void one(int x[TWICE]) {} }',
    "include/util/twice.h": "#define TWICE 2\n",
    "2 overloads é.cu": "__global__ void over(int) {}\n__global__ void over(float) {}",
    "templates.cu": "template <class T, int N> __global__ void fill(T*) {}",
    "host.cu": "template <class T> __global__ void t(T) {}\nint main() { t<<<1, 1>>>(1); }",
    "caller.cu": "__device__ int f();\n__global__ void calls(int* x) { *x = f(); }",
    "callee.cu": "__device__ int f() { return 1; }",
    "ampere.cu": '__global__ void waits() { asm volatile("cp.async.wait_all;"); }',
    "hopper.cu": '__global__ void fences() { asm volatile("wgmma.fence.sync.aligned;"); }',
    "broken.cu": "__global__ void broken() { oops; }",
}
FROM_A_MACRO = f"#define MAKE __global__ void made(%s) {{}}\nMAKE\n{KERNEL}"


def test_the_manifest_builds_and_the_rest_is_told(project):
    for name, text in FILES.items():
        project.write(name, text)
    told = project.run("init", *(name for name in FILES if name.endswith(".cu"))).stderr
    assert "templates.cu: remark: fill is a template, which needs an `entry`" in told
    assert "callee.cu: remark: holds no kernel" in told
    assert 'broken.cu:1: warning: identifier "oops" is undefined' in told

    text = (project.root / "kernels.toml").read_text()
    assert '# entry = "fill<{{ T }}, {{ N }}>"' in text
    assert '# [modules.broken]\n# source = "broken.cu"' in text
    manifest = tomllib.loads(text)
    ampere = manifest["kernels"]["waits"].pop("targets")
    assert (ampere[0], ampere[-1][:8]) == ("sm_80", "compute_")
    assert manifest["kernels"] == {
        "one": {"source": "plain.cu", "entry": "n::one", "include_dirs": ["include"]},
        "calls": {"source": "caller.cu", "link": ["callee.cu"]},
        "waits": {"source": "ampere.cu"},
        "fences": {"source": "hopper.cu", "targets": ["sm_90a"]},
    }
    assert manifest["modules"] == {
        "file_2_overloads_e": {"source": "2 overloads é.cu"},
        "host": {"source": "host.cu", "compiler": "nvcc"},
    }
    project.write("kernels.toml", text.replace("# targets = [", 'targets = ["sm_75"] # [', 1))
    assert project.build()["variants"] == 7


def test_a_kernel_in_a_header_for_a_few_targets(project):
    project.write("some.h", "#if __CUDA_ARCH__ == 860\n__global__ void rare() {}\n#endif\n")
    project.write("k.cu", f'#include "some.h"\n{KERNEL}')
    project.run("init", "k.cu")
    assert project.build("--target", "86")["variants"] == 2


def test_every_file_can_be_a_module(project):
    project.write("runtime.cu", KERNEL)
    project.run("init", "--modules", "runtime.cu")
    project.build("--target", "90")
    assert project.inspect()["functions"][0]["kernel"] == "runtime_.k"


@pytest.mark.parametrize(
    ("files", "options"),
    [
        (["plain.cu"], []),
        (["plain.cu"], ["--modules"]),
        (["2 overloads é.cu"], []),
        (["instances.cu"], []),
        (["macro.cu"], []),
        (["caller.cu", "callee.cu"], []),
    ],
)
def test_the_first_build_reuses_the_compile_for_the_oldest_target(project, files, options):
    instances = f"{FILES['templates.cu']}\ntemplate __global__ void fill<int, 1>(int*);\n{KERNEL}"
    for name, text in (
        FILES | {"instances.cu": instances, "macro.cu": FROM_A_MACRO % "int"}
    ).items():
        path = project.write(name, text)
    wait_until_settled(path)
    project.run("init", *files, *options)
    targets = default_targets(supported_capabilities())
    left = [
        job["targets"] for job in project.build("--plan")["compiles"] if job["source"] == files[0]
    ]
    assert left
    assert {target for own in left for target in own} == set(targets[1:])


@pytest.mark.parametrize(
    "text", ["__global__ void k(long double) {}", FROM_A_MACRO % "long double"]
)
def test_a_fault_in_a_signature_comments_the_table_out(project, text):
    project.write("k.cu", text)
    assert "takes a long double" in project.run("init", "k.cu").stderr
    assert "# [modules.k]" in (project.root / "kernels.toml").read_text()


def test_a_cached_job_that_read_no_signatures_is_not_trusted(project):
    project.write("k.cu", "__global__ void k(long double) {}")
    project.write("kernels.toml", '[package]\nname = "pkg"\n[kernels.k]\nsource = "k.cu"')
    project.failure("--keep-going")  # only its first target reads the signatures, and fails
    (project.root / "kernels.toml").unlink()
    assert "takes a long double" in project.run("init", "k.cu").stderr


def test_every_file_is_compiled_once_and_side_by_side(project, monkeypatch):
    events, submit, take = [], WorkerProcess.submit, CachedCompiler._take
    monkeypatch.setattr(machine, "usable_cores", lambda: 2)
    monkeypatch.setattr(
        WorkerProcess,
        "submit",
        lambda self, root, job: (events.append(job.architecture), submit(self, root, job)),
    )
    monkeypatch.setattr(CachedCompiler, "_take", lambda *a: (events.append("done"), take(*a)))
    for name in "ab":
        project.write(f"{name}.cu", f"__global__ void {name}(int* x) {{ *x = __CUDA_ARCH__; }}")
    project.run("init", "--target", "9.0+PTX", "--target", "sm_86", "a.cu", "b.cu")
    assert events == ["86", "86", "done", "done"]
    manifest = tomllib.loads((project.root / "kernels.toml").read_text())
    assert manifest["package"]["targets"] == ["sm_86", "sm_90", "compute_90"]
    assert list(manifest["kernels"]) == ["a", "b"]


def test_a_file_for_only_some_of_the_chosen_targets(project):
    project.write("ampere.cu", FILES["ampere.cu"])
    project.write("late.cu", "#if __CUDA_ARCH__ >= 800\n__global__ void late() {}\n#endif")
    project.run("init", "--target", "75 80 cpu", "ampere.cu", "late.cu")
    manifest = tomllib.loads((project.root / "kernels.toml").read_text())
    assert manifest["kernels"]["waits"]["targets"] == ["sm_80", "cpu"]
    assert manifest["modules"] == {"late": {"source": "late.cu"}}


def test_a_wrong_target_writes_nothing(project):
    told = project.run("init", "--target", "sm_37", status=2).stderr
    assert told.startswith("--target: error: NVRTC")
    assert not list(project.root.iterdir())


def test_a_kernel_that_shares_its_name_with_a_function(project):
    project.write("k.cu", f"__device__ int k(int x) {{ return x; }}\n{KERNEL}")
    project.run("init", "--target", "90", "k.cu")
    assert project.build()["variants"] == 1


def test_the_cpu_alone_gets_no_gpu_beside_it(project):
    project.write("ampere.cu", FILES["ampere.cu"])
    project.run("init", "--target", "cpu", "ampere.cu")
    manifest = tomllib.loads((project.root / "kernels.toml").read_text())
    assert (manifest["package"]["targets"], manifest["kernels"]) == (
        ["cpu"],
        {"waits": {"source": "ampere.cu"}},
    )
