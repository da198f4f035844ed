"""The cpu runtime's own C, under AddressSanitizer, UBSan and ThreadSanitizer.

The packages are built once. Each sanitizer gets a copy of them with its own build of native/cpu,
and runs the tests of tests/cpu and tests/gpu on that.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import aotc
from aotc.runtime.platforms import host_platform
from tests.cpu.gpu_suite import GPU_TESTS
from tests.full.environments import run
from tests.gpu.instructions.package import write_sources

ROOT = Path(__file__).parents[2]
SOURCES = sorted((ROOT / "native/cpu").rglob("*.c"))
FLAGS = "-std=gnu11 -O1 -g -Wall -Wextra -Werror -fPIC -fno-strict-aliasing -ffp-contract=off"

# By its name, each build's flags and the library that must be loaded first.
SANITIZERS = {
    "address": (
        "-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all",
        "libasan.so",
    ),
    "thread": ("-fsanitize=thread", "libtsan.so"),
}

CPU_SUITE = [
    *("--confcutdir=tests/cpu", "-p", "tests.full.prebuilt_site", "tests/cpu"),
    # The first measures what a sanitizer changes, and the others need the test driver's GPUs.
    *("-k", "not memory_does_not_grow and not another_platform and not placement"),
]
# The sanitizer has one thread.
SANITIZER_SUITE = [
    "--confcutdir=tests/sanitizer",
    "-p",
    "tests.full.prebuilt_site",
    "tests/sanitizer",
]
HOPPER_SUITE = ["--confcutdir=tests/hopper", "-p", "tests.full.prebuilt_site", "tests/hopper"]
PROGRAMS = [GPU_TESTS / f"test_{name}.py" for name in ("control", "language", "libraries")]
# Of the instructions, those that call the runtime.
INSTRUCTIONS = [
    GPU_TESTS / "instructions",
    "-k",
    "warps or matrices or memory or floats.arithmetic or 90a",
]


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    programs = ["control", "language", "libraries", "tickets"]
    aotc.build(ROOT / "tests/cpu/kernels", out=folder)
    aotc.build(ROOT / "tests/sanitizer/kernels", out=folder)
    aotc.build(ROOT / "tests/hopper/kernels", out=folder)
    aotc.build(GPU_TESTS / "kernels", out=folder, targets="cpu", kernels=programs)
    aotc.build(write_sources(tmp_path_factory.mktemp("isa")), out=folder, targets="cpu")
    return folder


class Sanitized:
    """A copy of the packages, with a sanitizer's build of the runtime."""

    def __init__(self, sanitizer, packages, folder):
        flags, self._library = SANITIZERS[sanitizer]
        self._compiler = ["gcc", *FLAGS.split(), *flags.split(), f"-I{ROOT}/native/cpu"]
        self._folder = folder
        self._site = shutil.copytree(packages, folder / "site")
        run(*self._compiler, "-c", *SOURCES, cwd=folder)

    def link(self, **sources):
        """Install the runtime, with the text in `sources` for the files of those names."""
        inputs = [f"{path.stem}.o" for path in SOURCES if path.stem not in sources]
        for name, text in sources.items():
            (self._folder / f"{name}.c").write_text(text)
            inputs.append(f"{name}.c")
        run(*self._compiler, "-shared", *inputs, "-lm", "-o", "runtime.so", cwd=self._folder)
        for path in self._site.glob(f"*/runtime/backends/cpu/runtime.{host_platform()}.so"):
            shutil.copy(self._folder / "runtime.so", path)

    def test(self, *arguments, **settings):
        """What pytest prints, and then the sanitizer's reports."""
        log = f"log_path={self._folder}/report"
        settings |= {
            "AOTC_PACKAGES": str(self._site),
            "AOTC_TEST_ON_CPU": "1",
            "AOTC_TEST_CASES": "4",
            "AOTC_CPU_THREADS": "3",
            "CUDA_VISIBLE_DEVICES": "",
            "OPENBLAS_NUM_THREADS": "1",  # ThreadSanitizer cannot see how its threads wait
            "LD_PRELOAD": run("gcc", f"-print-file-name={self._library}").strip(),
            "ASAN_OPTIONS": f"{log}:detect_leaks=0",  # Python frees little at its exit
            "UBSAN_OPTIONS": f"{log}:print_stacktrace=1",
            "TSAN_OPTIONS": f"{log}:die_after_fork=0",
        }
        # -s, since UBSan reports on stderr where it shares a process with AddressSanitizer.
        command = [sys.executable, "-m", "pytest", "-qs", "-p", "no:cacheprovider", *arguments]
        result = subprocess.run(
            command, cwd=ROOT, env=os.environ | settings, capture_output=True, text=True
        )
        reports = [result.stderr]
        for path in self._folder.glob("report.*"):
            reports.append(path.read_text())
            path.unlink()
        return result.stdout, "".join(reports)

    def count_passes(self, *arguments, **settings):
        output, reports = self.test(*arguments, **settings)
        assert not reports, reports
        summary = re.search(r"^(\d+) passed(, \d+ (skipped|deselected))* in", output, re.M)
        assert summary, output
        return int(summary[1])


@pytest.fixture(scope="module")
def builds(packages, tmp_path_factory):
    return {name: Sanitized(name, packages, tmp_path_factory.mktemp(name)) for name in SANITIZERS}


def test_memory_errors_and_undefined_behaviour(builds):
    build = builds["address"]
    build.link()
    assert build.count_passes(*CPU_SUITE) > 110
    assert build.count_passes(*SANITIZER_SUITE) > 80
    assert build.count_passes(*HOPPER_SUITE) > 60
    assert build.count_passes(*INSTRUCTIONS) > 15
    for sanitizes_kernels in "01":
        assert build.count_passes(*PROGRAMS, AOTC_SANITIZE=sanitizes_kernels) > 30


def test_data_races(builds):
    build = builds["thread"]
    build.link()
    assert build.count_passes(*CPU_SUITE) > 110
    assert build.count_passes(*HOPPER_SUITE, "-k", "gemm or reductions or histogram") > 5
    assert build.count_passes(*PROGRAMS) > 30


@pytest.mark.parametrize(
    ("sanitizer", "file", "right", "wrong", "report"),
    [
        (
            "address",
            "launch",
            "count * sizeof(Thread)",
            "(count - 1) * sizeof(Thread)",
            "AddressSanitizer: use-after-poison",
        ),
        (
            "address",
            "scheduler",
            "threads_left >= WARP_SIZE ? ALL_LANES : ",
            "",
            "runtime error: shift exponent",
        ),
        (
            "thread",
            "launch",
            "__atomic_fetch_add(&launch->next_cluster, launch->clusters_at_once, __ATOMIC_RELAXED)",
            "(launch->next_cluster += launch->clusters_at_once) - launch->clusters_at_once",
            "ThreadSanitizer: data race",
        ),
    ],
    ids=["overrun", "wide shift", "race"],
)
def test_a_planted_bug_is_found(builds, sanitizer, file, right, wrong, report):
    source = (ROOT / f"native/cpu/{file}.c").read_text()
    assert source.count(right) == 1
    builds[sanitizer].link(**{file: source.replace(right, wrong)})
    # ThreadSanitizer drops a race whose first access has left its history, as in a spin loop it
    # soon does. The second test has three threads at once, which seldom enter the runtime.
    tests = "-k", "whole_warps_may_wait or a_fault_stops_the_blocks"
    _, reports = builds[sanitizer].test(*CPU_SUITE, *tests)
    assert report in reports
    assert re.search(r"\w+\.c:\d+", reports)
