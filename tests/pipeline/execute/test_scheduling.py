"""Which job a free worker takes, and builds on a machine that is short of memory."""

import os

import psutil
import pytest

from aotc.cli import progress
from aotc.manifest.model import Options
from aotc.pipeline.execute import machine, worker_process
from aotc.pipeline.execute.backlog import Backlog, Vacancy
from aotc.pipeline.execute.costs import Cost, guess_cost
from aotc.toolchain.job import Job, Pack, Unit
from tests.project import KERNEL

MIB = 1 << 20
# The compiler takes about a second for this array.
HUNGRY = (
    "__device__ char big[1 << 22] = {1};\n__global__ void k(char* x) { *x = big[*x] + {{ N }}; }"
)


def backlog_of(*jobs):
    """Each job is a source's name, the header that it includes, and a cost."""
    backlog = Backlog()
    for name, header, cost in jobs:
        text = f"#include <{header}>\n" if header else ""
        backlog.add(Job(Unit(name, text, Options(), ()), "80", True), cost)
    return backlog


def take(backlog, **vacancy):
    taken = backlog.take(Vacancy(**{"workers": 2, **vacancy}))
    return taken and taken[1]


def test_a_job_that_does_not_fit_is_passed_over():
    backlog = backlog_of(("large", "", Cost(9, 900)), ("small", "", Cost(1, 100)))
    assert take(backlog, memory=500).unit.source == "small"
    assert take(backlog, memory=500) is None
    assert take(backlog, memory=900).expected_memory == 900


def test_a_finished_job_corrects_guesses_for_its_source_but_not_measurements():
    guessed, measured = Cost(1, 100), Cost(1, 100, is_measured=True)
    backlog = backlog_of(
        ("a", "", guessed), ("a", "", guessed), ("a", "", measured), ("b", "", guessed)
    )
    backlog.learn(take(backlog), 700)
    assert [take(backlog).expected_memory for _ in range(3)] == [700, 100, 100]


@pytest.mark.parametrize(
    ("jobs", "workers", "pays"), [(2, 1, False), (3, 1, True), (5, 2, False), (6, 2, True)]
)
def test_an_opening_is_precompiled_only_for_three_jobs_or_more_in_a_worker(jobs, workers, pays):
    backlog = backlog_of(*[("a", "heavy", Cost(1))] * jobs)
    assert bool(take(backlog, workers=workers).shared_opening) == pays


def test_a_worker_stays_with_its_opening_but_for_urgent_work():
    backlog = backlog_of(*[(header, header, Cost(1)) for header in "abababababab"])
    opening = take(backlog).shared_opening
    backlog.add(pack := Pack((), (), "size", ""), Cost(), is_urgent=True)
    assert take(backlog, opening=opening) is pack
    assert [take(backlog, opening=opening).unit.source for _ in range(6)] == list("aaaaab")


def test_a_worker_leaves_its_opening_for_a_job_that_would_end_last():
    backlog = backlog_of(("a", "a", Cost(60)), ("long", "b", Cost(50)), *[("a", "a", Cost(1))] * 9)
    opening = take(backlog).shared_opening
    assert opening
    assert take(backlog, opening=opening).unit.source == "long"


@pytest.fixture
def submitted(monkeypatch):
    """Each job that a worker is given."""
    jobs, submit = [], worker_process.WorkerProcess.submit

    def noted(self, root, work):
        if isinstance(work, Job):
            jobs.append(work)
        submit(self, root, work)

    monkeypatch.setattr(worker_process.WorkerProcess, "submit", noted)
    return jobs


def test_a_package_is_the_same_however_its_headers_were_shared(project, submitted):
    text = "{% set T = '__half' %}\n#include <cuda_fp16.h>\n"
    text += "__global__ void k({{ T }}* x) { *x = {{ N }}; }"
    project.kernel(text, "params.N = [1, 2, 3, 4]\nlineinfo = true", file="k.cu.j2")
    packages = []
    for jobs in ("-j1", "-j2"):
        project.build(jobs, "--no-cache")
        packages.append(project.files())
    assert [bool(job.shared_opening) for job in submitted] == [True] * 4 + [False] * 4
    assert packages[0] == packages[1]


def test_a_worker_that_dies_with_a_precompiled_header_does_not_fail_its_job(
    project, submitted, monkeypatch
):
    project.kernel(
        f"#include <cuda_fp16.h>\n{KERNEL} // {{{{ N }}}}", "params.N = [1, 2, 3]", file="k.cu.j2"
    )
    submit = worker_process.WorkerProcess.submit

    def crash_the_second(self, root, work):
        if isinstance(work, Job) and len(submitted) == 1:
            self.kill()
        submit(self, root, work)

    monkeypatch.setattr(worker_process.WorkerProcess, "submit", crash_the_second)
    assert project.build("-j1")["compiled"] == 3
    assert [bool(job.shared_opening) for job in submitted] == [True, True, False, False]


def test_a_job_waits_when_memory_runs_short(project, submitted, monkeypatch):
    def free_memory():
        """It runs out once two jobs have started, and comes back when a worker goes."""
        return 0 if len(submitted) == len(psutil.Process().children()) == 2 else 8000 * MIB

    monkeypatch.setattr(machine, "free_memory", free_memory)
    project.kernel(HUNGRY, "params.N = [1, 2]", file="k.cu.j2")
    assert project.build("-j2")["compiled"] == 2
    first, second, again = submitted
    assert again.unit == second.unit != first.unit


def test_a_build_expects_the_memory_that_the_last_one_measured(project, submitted):
    for number in (1, 2):
        project.kernel(HUNGRY.replace("{{ N }}", str(number))).build()
    guess, measured = (job.expected_memory for job in submitted)
    assert guess == guess_cost(submitted[0]).memory != measured > 50 * MIB


def test_jobs_that_would_not_fit_together_take_turns(project, monkeypatch):
    monkeypatch.setattr(machine, "free_memory", lambda: 700 * MIB)
    most, submit = [], worker_process.WorkerProcess.submit

    def count_workers(self, root, work):
        if isinstance(work, Job):
            most.append(len(psutil.Process().children()))
        submit(self, root, work)

    monkeypatch.setattr(worker_process.WorkerProcess, "submit", count_workers)
    project.kernel(targets=["sm_80", "sm_90"], source=f"#include <cuda/std/version>\n{KERNEL}")
    project.build("-j2")
    assert most == [1, 1]


def test_a_long_job_says_how_far_it_is(project, monkeypatch):
    os.mkfifo(project.root / "pipe")
    project.kernel(f'#include "pipe"\n{KERNEL}')
    monkeypatch.setattr(progress, "_SECONDS_TO_FIRST_LINE", 1)
    lines = project.run("build", "--timeout", "2", status=1).stderr.splitlines()
    assert lines[0].startswith("[...] k for sm_90: compiling, 1s, ")
    assert lines[0].endswith(" MiB")
    assert lines[1] == "[1/1] k for sm_90: failed"
