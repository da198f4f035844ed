"""`--plan`, `--explain`, `--check`, and a build with nothing to do."""

import subprocess
import sys

from tests.project import HEADER, KERNEL, with_this_aotc


def test_a_plan_compiles_and_writes_nothing(project):
    project.kernel(targets=["sm_80", "9.0+PTX"])
    result = project.run("build", "--plan")
    assert result.stdout == "k for sm_80\nk for sm_90, compute_90\n"
    assert result.stderr == "2 jobs to compile, 0 cached\n"
    assert not project.package.parent.exists()
    assert project.build()["compiled"] == 2
    assert project.build("--plan").items() >= {"compiled": 0, "cached": 2}.items()


def test_a_plan_and_a_build_give_the_same_reasons(project):
    project.write("include/warp.cuh", "")
    project.kernel(f'#include "include/warp.cuh"\n{KERNEL}').build()
    project.write("include/warp.cuh", "// edited")
    reason = "k for sm_90: include/warp.cuh changed\n"
    assert project.run("build", "--plan", "--explain").stdout == reason
    message = project.run("build", "--explain").stderr
    assert message.startswith(reason)
    assert "build/pkg is up to date: 1 variant, 1 job compiled and 0 cached" in message
    assert "\nSlowest: k " in message


def test_another_project_of_the_same_name_gives_no_false_reasons(project):
    project.write("mine.h", "")
    project.kernel(f'#include "mine.h"\n{KERNEL}').build()
    project.write("other/k.cu", KERNEL)
    project.write("other/kernels.toml", f'{HEADER}[kernels.k]\nsource = "k.cu"\nfast_math = true')
    project.build("-m", "other")
    project.write("mine.h", "// edited")
    assert project.compiles() == ["mine.h changed"]


def test_check_fails_unless_a_build_would_change_nothing(project):
    assert "has not been built" in project.kernel().failure("--check")
    project.build()
    files = project.files()
    project.run("build", "--check")
    project.run("build", "--check", "--no-cache")
    assert "is out of date" in project.kernel(KERNEL.replace("= n", "= 7")).failure("--check")
    assert "is out of date" in project.kernel(settings="block = 8").failure("--check")
    assert project.files() == files
    next(project.package.rglob("*.fatbin")).write_bytes(b"damaged")
    assert ".fatbin" in project.kernel().failure("--check")
    project.build()
    assert project.files() == files


def test_check_sees_a_stale_file_of_the_runtime_whether_cached_or_not(project):
    project.kernel().build()
    runtime = project.package / "runtime"
    (runtime / "retired.py").write_bytes((runtime / "errors.py").read_bytes())
    assert "would change runtime/retired.py" in project.failure("--check")
    assert "would change runtime/retired.py" in project.failure("--check", "--no-cache")


def test_check_rejects_a_partial_package(project):
    project.kernel().build("--target", "sm_90")
    assert "is partial" in project.failure("--check")
    project.run("build", "--check", "--target", "sm_90")


def test_a_build_with_nothing_to_do_loads_no_compiler_and_starts_no_process(project):
    project.kernel().build()
    script = """if True:
        import sys
        sys.addaudithook(lambda event, _: event in ("subprocess.Popen", "os.fork") and print(event))
        from aotc.cli import main
        main(["build"], standalone_mode=False)
        print(*{"cuda.bindings", "jinja2", "psutil", "rich"} & sys.modules.keys())
        print("nvrtc" in open("/proc/self/maps").read())
    """
    command = [sys.executable, "-c", script]
    result = subprocess.run(command, env=with_this_aotc(), capture_output=True, text=True)
    assert result.stdout == "\nFalse\n"
    assert "build/pkg is up to date" in result.stderr


def test_many_instantiations_are_split_into_jobs_for_many_cores(project):
    project.write("k.cu", "template <int N> __global__ void k(int* x) { *x = N; }")
    table = '[kernels.k]\nsource = "k.cu"\nentry = "k<{{ N }}>"\n'
    project.write("kernels.toml", f"{HEADER}{table}params.N = {list(range(1000))}")
    assert project.build("--plan", "-j1")["compiled"] == 16
