"""Builds on a Dask cluster. Whatever happens there, the package is that of a local build."""

import json
import shutil
import socket
from pathlib import Path

import pytest

import aotc
from tests.cluster import Cluster
from tests.project import KERNEL

ROOT = Path(__file__).parents[2]
MANY = f'params = {{ N = {list(range(40))} }}\ndefines = {{ N = "{{{{ N }}}}" }}'
USES_N = 'extern "C" __global__ void k(int* x) { *x = N; }\n'


@pytest.fixture(scope="module")
def steady(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("steady")) as cluster:
        cluster.add_worker(nanny=True)
        cluster.add_worker()
        yield cluster


@pytest.fixture
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


def build_on(cluster, project, *arguments):
    """The counts of jobs compiled and of those on the cluster, and the messages."""
    result = project.run("build", "--json", "--scheduler", cluster.address, *arguments)
    report = json.loads(result.stdout)
    assert_as_built_here(project, report, *arguments)
    return report["compiled"], report["on_cluster"], result.stderr


def assert_as_built_here(project, report, *arguments):
    local = project.build("--no-cache", "-o", project.root / "here", *arguments)
    assert project.files(Path(report["package"])) == project.files(Path(local["package"]))


def start_and_get_going(project, cluster):
    build = project.kernel(USES_N, MANY).start("--json", "--scheduler", cluster.address, stdout=-1)
    for _ in range(4):
        assert build.stderr.readline().startswith("[")
    return build


def finish(project, build):
    messages = build.stderr.read()
    report = json.load(build.stdout)
    assert build.wait() == 0, messages
    assert_as_built_here(project, report)
    return report["on_cluster"], messages


def test_the_workload(steady, project):
    shutil.copytree(ROOT / "benchmarks/workload", project.root, dirs_exist_ok=True)
    compiled, on_cluster, _ = build_on(steady, project, "--target", "9.0+PTX")
    assert compiled == on_cluster == 24
    assert project.build("--target", "9.0+PTX", "-o", "again")["compiled"] == 0


def test_headers_travel_however_they_are_found(steady, project):
    project.write("common/deep/a.h", '#include "../b.h"\n#define A 1')
    project.write("common/b.h", b"\xef\xbb\xbf#define B 2\n")
    project.write("app/first.h", "#define FIRST 3")
    project.write("app/src/probed.h", "")
    project.write("app/src/helper.cu", "#include <deep/a.h>\n__device__ int f() { return A; }")
    project.write(
        "app/src/k.cu",
        """
        #include <deep/a.h>
        #if __has_include("probed.h") && !__has_include("absent.h")
        __device__ int f();
        __global__ void k(int* x) { assert(x); *x = B + FIRST + f(); }
        #endif""",
    )
    project.write(
        "app/kernels.toml",
        """
        package = { name = "pkg", targets = "9.0+PTX" }
        [kernels.k]
        source = "src/k.cu"
        include_dirs = ["../common"]
        flags = "-include first.h"
        link = ["src/helper.cu"]
        lto = true
        lineinfo = true""",
    )
    compiled, on_cluster, messages = build_on(steady, project, "-m", "app")
    assert (compiled, on_cluster, "warning" in messages) == (2, 2, False)


def test_a_link_to_a_header_stays_one(steady, project):
    project.write("inc/a.h", "#pragma once\nstruct Once {};")
    (project.root / "alias").symlink_to("inc")
    project.kernel(f'#include "inc/a.h"\n#include "alias/a.h"\n{KERNEL}')
    assert build_on(steady, project)[:2] == (1, 1)


def test_a_frozen_worker_loses_its_jobs(cluster, project):
    frozen, _ = cluster.add_worker(), cluster.add_worker()
    build = start_and_get_going(project, cluster)
    frozen.suspend()
    on_cluster, messages = finish(project, build)
    assert (on_cluster, "stopped answering" in messages) == (40, True)


@pytest.mark.parametrize(
    "address",
    ["tcp://u:HUSH@127.0.0.1:1", "ws://127.0.0.1:1/?t=HUSH", "x://a:1", "tls://127.0.0.1:1"],
)
def test_an_address_that_cannot_work_is_refused_unquoted(project, address):
    failure = project.kernel().failure("--scheduler", address, status=2)
    assert "HUSH" not in failure and ("a host and a port" in failure or "TLS" in failure)


def test_a_header_that_a_macro_names_is_learned(steady, project):
    project.write("hidden.h", "#define HIDDEN 1")
    project.kernel(f'#define NAME "hidden.h"\n#include NAME\n{USES_N}', MANY)
    compiled, on_cluster, messages = build_on(steady, project, "-j1")
    assert compiled == 40 > on_cluster > 30
    assert 'again on this machine. On its worker: cannot open source file "hidden.h"' in messages


def test_a_result_from_other_files_is_not_taken(steady, project):
    project.write("hidden.h", "")
    probe = '#define NAME "hidden.h"\n#if __has_include(NAME)\n#define N 1\n#else\n#define N 2\n'
    compiled, on_cluster, messages = build_on(steady, project.kernel(f"{probe}#endif\n{USES_N}"))
    assert (compiled, on_cluster) == (1, 0)
    assert "k.cu ran on this machine, since a macro names what" in messages


@pytest.mark.parametrize("setting", ["debug = true", 'compiler = "nvcc"', 'targets = "cpu"'])
def test_what_depends_on_this_machine_runs_here(steady, project, setting):
    compiled, on_cluster, messages = build_on(steady, project.kernel(KERNEL, setting))
    assert (compiled, on_cluster, "warning" in messages) == (1, 0, False)


def test_an_error_reads_as_it_does_here(steady, project):
    project.kernel(USES_N.replace("= N", "= wrong + N"), MANY)
    there, here = project.failure("-j1", "--scheduler", steady.address), project.failure("-j1")
    assert there.splitlines()[:3] == here.splitlines()[:3]
    assert "stopped with 39 jobs untried" in there


def test_a_worker_is_killed(cluster, project):
    victim, _ = cluster.add_worker(), cluster.add_worker()
    build = start_and_get_going(project, cluster)
    assert victim.children(), "it has had no job"
    victim.kill()
    on_cluster, messages = finish(project, build)
    assert (on_cluster, "warning" in messages) == (40, False)


@pytest.mark.parametrize("victim", ["worker", "scheduler"])
def test_the_build_goes_on_here_if_the_cluster_is_lost(cluster, project, victim):
    processes = {"worker": cluster.add_worker(), "scheduler": cluster.scheduler}
    build = start_and_get_going(project, cluster)
    processes[victim].kill()
    on_cluster, messages = finish(project, build)
    assert 4 <= on_cluster < 40
    told = [line for line in messages.splitlines()[:-2] if not line.startswith(("[", " "))]
    assert len(told) == 1, messages
    assert "were lost, so jobs ran on this machine" in told[0]


def test_workers_with_another_toolchain_are_refused(cluster, project):
    edited = shutil.copytree(Path(aotc.__file__).parent, cluster.folder / "edited/aotc")
    (edited / "toolchain/probe.h").write_text("// another version")
    older = cluster.folder / "older/nvidia_cuda_nvrtc-13.0.1.dist-info"
    older.mkdir(parents=True)
    (older / "METADATA").write_text("Name: nvidia-cuda-nvrtc\nVersion: 13.0.1\n")
    refused = [cluster.add_worker(path) for path in (edited.parent, older.parent)]
    refused.append(cluster.add_worker(cluster.without_aotc()))

    message = project.kernel(USES_N, MANY).failure("--scheduler", cluster.address, status=2)
    for reason in ("every worker", "another version of aotc", "has NVRTC 13.0.1", "cannot run"):
        assert reason in message
    cluster.add_worker()
    compiled, on_cluster, messages = build_on(cluster, project)
    assert compiled == on_cluster
    assert "warning: refused 3 workers" in messages
    assert not any(worker.children() for worker in refused)


def test_no_scheduler_and_no_worker(cluster, project, monkeypatch):
    monkeypatch.setattr("aotc.pipeline.execute.cluster.connection._ANSWER_SECONDS", 2)
    monkeypatch.setattr("aotc.pipeline.execute.cluster.connection._FIRST_WORKER_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as server:
        closed = f"tcp://127.0.0.1:{server.getsockname()[1]}"
    assert "no Dask scheduler answers" in project.kernel().failure("--scheduler", closed, status=2)
    assert "Start some: dask worker" in project.failure("--scheduler", cluster.address, status=2)
