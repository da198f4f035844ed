"""Compilers that hang, crash or run away, and builds that are stopped."""

import os
import signal
from pathlib import Path

import psutil
import pytest

from aotc.binary.fatbin import SIGNATURE
from aotc.cache.store import Store
from tests.project import HEADER, KERNEL, have_ended, wait_until

RUNAWAY = "__device__ char huge[1LL << 31] = {1};\n__global__ void k(char* x) { *x = huge[*x]; }"


@pytest.fixture
def hanging(project):
    """Two kernels: `fine`, and then `k`, whose compile waits on a pipe."""
    os.mkfifo(project.root / "pipe")
    project.write("k.cu", f'#include "pipe"\n{KERNEL}')
    project.write("fine.cu", KERNEL)
    fine = '[kernels.fine]\nsource = "fine.cu"\nentry = "k"\n'
    project.write("kernels.toml", f'{HEADER}{fine}[kernels.k]\nsource = "k.cu"')
    return project


def has_cached_a_fatbin(folder):
    keys = (f"{path.parent.name}{path.name}" for path in folder.glob("v1/*/*"))
    return any(e.payload.startswith(SIGNATURE) for key in keys for e in Store(folder).entries(key))


def start_and_get_stuck(project, **options):
    build = project.start("-j2", **options)
    assert build.stderr.readline().startswith("[1/2] fine")
    wait_until(lambda: has_cached_a_fatbin(Path(os.environ["AOTC_CACHE_DIR"])))  # so one is idle
    return build, build.children()


def test_a_hang_fails_its_own_job_only(hanging):
    message = hanging.failure("--timeout", "3", "--keep-going", "-j1")
    assert "k.cu: error: the compiler was stopped at its time limit of 3 s\n  in k\n" in message
    assert [job["unit"] for job in hanging.build("--plan")["compiles"]] == ["k"]
    assert psutil.Process().children() == []


def test_a_runaway_allocation(project):
    message = project.kernel(RUNAWAY).failure("--memory-limit", "200M")
    assert "the compiler was stopped at its memory limit of 200.0 MiB" in message


def test_a_compiler_that_crashes(hanging):
    build, workers = start_and_get_stuck(hanging)
    for worker in workers:  # the idle one too, which must not count
        worker.send_signal(signal.SIGSEGV)
    message = build.communicate()[1]
    assert (build.returncode, message.count("error:")) == (1, 1)
    assert "k.cu: error: the compiler crashed (Segmentation" in message


def test_a_compiler_that_is_killed_runs_once_more_alone(hanging):
    build, workers = start_and_get_stuck(hanging)
    for worker in workers:
        worker.kill()
    (second,) = wait_until(lambda: set(build.children()) - set(workers))
    second.kill()
    message = build.communicate()[1]
    assert (build.returncode, message.count("error:")) == (1, 1)
    assert "k.cu: error: the compiler was killed" in message


def test_ctrl_c_stops_the_build_and_its_workers(hanging):
    build, workers = start_and_get_stuck(
        hanging,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    os.killpg(build.pid, signal.SIGINT)
    assert (build.communicate()[1], build.returncode) == ("Interrupted.\n", 130)
    assert len(workers) == 2
    assert have_ended(workers)
    assert hanging.build("--plan")["cached"] == 1


def test_a_killed_build_leaves_no_worker_and_keeps_its_finished_jobs(hanging):
    build, workers = start_and_get_stuck(hanging)
    build.kill()
    build.communicate()
    wait_until(lambda: have_ended(workers))
    assert hanging.build("--plan")["cached"] == 1


def test_keep_going_reports_every_failure(project):
    project.kernel("#error number {{ N }}\n", "params.N = [1, 2, 3]", file="k.cu.j2")
    assert project.failure("-j1").count("error: #error") == 1
    assert project.failure("-j1", "--keep-going").count("error: #error") == 3
