"""What a report shows, `suppress`, and the command `aotc sanitize`."""

import shutil
import sys

import numpy as np
import pytest

from tests.sanitizer.lines import KERNELS
from tests.test_manual import blocks

REPORT = """\
unexcused: block (0, 0, 0), thread (32, 0, 0): helpers.cuh:2: a write of x[0] in global memory \
races with a write by thread (0, 0, 0) at helpers.cuh:2
  This access:
    helpers.cuh:2  *place = value;
    helpers.cuh:6  store(place, value);
    excused.cu:14  if (threadIdx.x == 32) store_apart(x, 2);
  The earlier access:
    helpers.cuh:2  *place = value;
    excused.cu:13  if (threadIdx.x == 0) store(x, 1);
  Put __syncthreads() between them, or make both atomic.
  If it is meant so, add "race:helpers.cuh:2" to `suppress`."""


def zeros():
    return np.zeros(64, "i4")


def test_a_report_has_both_stacks_with_their_source(racy, monkeypatch):
    monkeypatch.chdir(KERNELS)
    with racy.runtime.sanitize(), pytest.raises(racy.runtime.KernelError) as raised:
        racy.unexcused(zeros())
    assert str(raised.value) == REPORT
    assert (raised.value.block, raised.value.thread) == ((0, 0, 0), (32, 0, 0))


def test_without_the_sources_it_has_only_their_places(racy):
    with racy.runtime.sanitize(), pytest.raises(racy.runtime.KernelError) as raised:
        racy.unexcused(zeros())
    assert "\n    helpers.cuh:6\n    excused.cu:14\n" in str(raised.value)


@pytest.mark.parametrize("strict", [False, True])
def test_suppressions_are_counted(racy, strict):
    with racy.runtime.sanitize(strict=strict) as sanitizer:
        racy.excused.ties(zeros(), False)
        racy.excused.in_helper(zeros())
        racy.excused.uses_garbage(zeros())
    assert sanitizer.suppressed == {
        "race:excused.cu:8": 63,
        "race:helpers.cuh": 1,
        "uninit:excused.cu:23": 64,
        "race:nowhere.cu": 0,
    }


def test_a_suppression_of_an_overwritten_store_is_counted(racy):
    with racy.runtime.sanitize() as sanitizer:
        racy.overwrites(zeros())
    assert sanitizer.suppressed == {"race:excused.cu:28": 1}


def test_a_suppression_hides_no_other_race(racy):
    with racy.runtime.sanitize():
        with pytest.raises(racy.runtime.KernelError, match=r"excused.cu:6: a write of other"):
            racy.excused.ties(zeros(), True)
        with pytest.raises(racy.runtime.KernelError, match=r"excused.cu:19: .* at excused.cu:19"):
            racy.excused.between(zeros())


def test_a_wrong_suppression(project):
    project.kernel(settings='suppress = ["race:k.cu:3", "k.cu:3"]')
    assert "'k.cu:3' is not a suppression" in project.failure(status=2)


@pytest.fixture
def sanitize(project, racy_site, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(racy_site))
    shutil.copytree(KERNELS, project.root, dirs_exist_ok=True)

    def sanitize(script, *options, status):
        start = "import contextlib, numpy, racy\nx, y = numpy.zeros((2, 512), 'i4')\n"
        command = "sanitize", *options, "--", sys.executable, "-c", start + script
        return project.run(*command, status=status).stderr

    return sanitize


def test_the_command_ends_with_a_summary(sanitize):
    assert sanitize(
        "racy.excused.ties(x, False); racy.idioms.one_value(x, y); exit(7)", status=7
    ) == (
        "Suppression race:excused.cu:8: used 63 times\n"
        "Suppression race:helpers.cuh: never used\n"
        "Suppression race:nowhere.cu: never used\n"
        "Suppression uninit:excused.cu:23: never used\n"
        "Sanitized 2 launches: no faults\n"
    )


def test_the_command_annotates_a_faults_line(sanitize, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.delenv("GITHUB_WORKSPACE", raising=False)
    output = sanitize("racy.unexcused(x)", status=1)
    assert output.startswith(f"helpers.cuh:2: error: {REPORT}\n")
    assert "\n::error title=aotc,file=helpers.cuh,line=2::unexcused: block" in output
    assert output.endswith("Sanitized 1 launch: 1 had a fault\n")


def test_a_fault_that_the_program_catches_is_a_warning(sanitize):
    script = "for _ in 'ab':\n  with contextlib.suppress(Exception): racy.idioms.one_value(x, y)"
    output = sanitize(script, "--strict", status=0)
    assert output.count("idioms.cu:7: warning: ") == 1 and "2 launches had a fault here" in output


def test_the_command_fails_if_it_checked_nothing(sanitize):
    assert "no kernel" in sanitize("pass", status=1)


def test_the_variable_can_be_strict(racy, monkeypatch):
    monkeypatch.setenv("AOTC_SANITIZE", "strict")
    with pytest.raises(racy.runtime.KernelError, match="races with"):
        racy.idioms.one_value(zeros(), zeros())


def test_a_change_to_the_suppressions_compiles_nothing(project):
    project.kernel(targets=["cpu"]).build()
    project.kernel(settings='suppress = ["race:k.cu"]', targets=["cpu"])
    assert project.build().items() >= {"compiled": 0, "changed": True}.items()


def test_the_manuals_report(project, fresh_import):
    source = """\
        __device__ void tally(int* bins, int value) {
          atomicAdd(&bins[value], 1);
        }

        __global__ void count(const int* x, int* y) {
          __shared__ int bins[64];
          bins[threadIdx.x] = 0;
          tally(bins, x[threadIdx.x]);
          __syncthreads();
          y[threadIdx.x] = bins[threadIdx.x];
        }
    """
    project.module(source, file="count.cu", targets=["cpu"]).build()
    pkg = fresh_import("build", "pkg")
    with pkg.runtime.sanitize(), pytest.raises(pkg.runtime.KernelError) as raised:
        pkg.m.count(zeros() + 1, zeros(), grid=1, block=64)
    (shown,) = blocks("docs/sanitizer.md", "text")
    assert shown.split()[2:] == str(raised.value).split()[1:]
