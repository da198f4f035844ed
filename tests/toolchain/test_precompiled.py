"""A job gives the same result with a precompiled header as without, whatever was edited."""

import itertools
import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aotc.manifest.model import Options
from aotc.toolchain import precompiled
from aotc.toolchain.compile import run_job
from aotc.toolchain.deps import path_map
from aotc.toolchain.deps.staleness import wait_until_settled
from aotc.toolchain.job import Job, Unit
from aotc.toolchain.nvidia import capture
from aotc.toolchain.opening import opening_of

HEADER = """
#pragma once
#warning from the header
#include <cuda_fp16.h>
#include <value.h>
#pragma pack(1)
namespace { __device__ int calls; }
template <class T> __device__ __noinline__ T twice(T x) { assert(x); return x * VALUE + calls++; }
__device__ inline int helper(int x) { printf("%s", __FILE__); return twice(x); }
template <class T> __global__ void in_header(T* data) { *data = twice(*data); }
"""
SOURCE = """// A comment of %s.\n\n\n\n\n\n\n\n\n
#include "common.h"
struct Packed { char a; int b; };
static __global__ void k(Packed p, float* x) { *x = twice(*x) + helper(p.b) + __LINE__; }
"""
_GROUPS = itertools.count()


class Jobs:
    """Runs jobs that share an opening, and counts what is precompiled and used."""

    def __init__(self, project, monkeypatch):
        self.group, self.made, self.used = f"group {next(_GROUPS)}", 0, 0
        self.project, self.after_compile = project, lambda: None
        compile_and_trace = precompiled.compile_and_trace

        def counted(compilation):
            output = compile_and_trace(compilation)
            self.made += "creating precompiled header" in output.log
            self.used += "using precompiled header" in output.log
            self.after_compile()
            return output

        monkeypatch.setattr(precompiled, "compile_and_trace", counted)
        self.write("common.h", HEADER)
        self.write("second/value.h", "#define VALUE 2")
        self.write("first/other.h", "")

    def write(self, name, text):
        wait_until_settled(self.project.write(name, text))

    def job(self, name="a.cu", text=None, entries=("k", "in_header<int>"), **options):
        options = Options(include_dirs=("first", "second"), **options)
        unit = Unit(name, text or SOURCE % name, options, entries)
        return Job(unit, "80", wants_interface=True, shared_opening=self.group)

    def run(self, *arguments, **options):
        """The job's outcome, once it is seen to equal that of a plain compile."""
        job = self.job(*arguments, **options)
        shared, alone = run_job(job), run_job(replace(job, shared_opening=""))
        assert (shared.outcome, shared.inputs, shared.stale) == (alone.outcome, alone.inputs, "")
        return shared.outcome


@pytest.fixture
def jobs(project, monkeypatch):
    # Flags name descriptors, which must not move. Unlike a worker, pytest may have hundreds open.
    monkeypatch.setattr(capture, "_FIRST_DESCRIPTOR", 890)
    monkeypatch.setattr(path_map, "_FIRST_DESCRIPTOR", 900)
    yield Jobs(project, monkeypatch)
    precompiled.precompiler_for.cache_clear()


@pytest.mark.parametrize("option", [None, "lineinfo", "debug", "relocatable"])
def test_other_sources_get_the_same_code_warnings_and_inputs(jobs, option):
    for name in ("a.cu", "b.cu", "c.cu"):
        result = jobs.run(name, **({option: True} if option else {}))
        assert "from the header" in result.diagnostics[0].message
        assert result.interface.signatures[0][0].type.size == 5
    assert (jobs.made, jobs.used) == (1, 3)


def test_a_kernel_of_the_header_needs_no_debug_pass(jobs):
    jobs.write("plain.h", "__global__ void k(int from_header) {}")
    phases = []
    result = run_job(jobs.job(text='#include "plain.h"\n', entries=("k",)), phases.append).outcome
    assert (result.interface.signatures[0][0].name, phases) == ("from_header", ["compiling"])
    assert jobs.used == 1


@pytest.mark.parametrize("edited", ["second/value.h", "first/value.h"])
def test_a_header_that_is_edited_or_shadowed_between_jobs(jobs, edited):
    before = jobs.run()
    jobs.write(edited, "#define VALUE 3")
    assert jobs.run().cubin != before.cubin
    assert (jobs.made, jobs.used) == (2, 2)


@pytest.mark.parametrize("compiles_before", [1, 2])
def test_a_header_that_is_edited_during_a_job(jobs, compiles_before):
    compiles = itertools.count(1)

    def edit():
        if next(compiles) == compiles_before:  # it was just precompiled, or just used
            jobs.write("second/value.h", "#define VALUE 3")

    jobs.after_compile = edit
    assert run_job(jobs.job()).stale == "second/value.h"
    jobs.run()


@pytest.mark.parametrize(
    "text",
    [
        '#include "common.h"\n__global__ void k() { oops; }',
        '#include "missing.h"\n__global__ void k() {}',
        '#define A 1\n#define A 2\n#include "common.h"\n__global__ void k() {}',
        '\n#define A 1\n#include "common.h"\n#define A 2\n__global__ void k() {}',
    ],
)
def test_messages_name_the_jobs_own_source(jobs, text):
    assert "a.cu" in [each.file for each in jobs.run(text=text, entries=("k",)).diagnostics]


@pytest.mark.parametrize(
    "header",
    [
        "#pragma pack(1)",
        '_Pragma("pack(push, 1)")\n#pragma nv_diag_suppress 177',
        "#define NAME __BASE_FILE__\n__device__ const char name[] = NAME;",
    ],
)
def test_an_opening_whose_state_would_not_carry_over(jobs, header):
    jobs.write("odd.h", f"{header}\n")
    text = '#include "odd.h"\nstruct P { char a; int b; };\n__global__ void k(P* p) { p[1].b = 1; }'
    assert jobs.run(text=text, entries=("k",)).cubin
    assert jobs.used == 0


def test_cub_is_precompiled(jobs):
    text = "#include <cub/block/block_reduce.cuh>\n__global__ void k() {}"
    assert run_job(jobs.job(text=text, entries=("k",))).outcome.cubin
    assert jobs.used == 1


def test_no_file_is_left_for_a_kill_to_strand(jobs, monkeypatch, tmp_path_factory):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("scratch")))
    jobs.run()
    assert (jobs.used, os.listdir(tempfile.tempdir)) == (1, [])
    assert not list(Path().rglob("*.pch"))


def test_a_nearly_full_disk_is_left_alone(jobs, monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=1 << 20)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    jobs.run()
    assert jobs.made == 0


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("int x;\n#include <a>\n", ""),
        (
            "/* a\n#include <no> */ // b\n\n #include <a> // c\n#define B\nint x;",
            "#include <a> // c\n",
        ),
        ("#define A\n#if A\n#include <a>\n#endif\n", "#define A\n#if A\n#include <a>\n#endif\n"),
        ("#include <a>\n#if A\n#include <b>\nint x;\n#endif\n", "#include <a>\n"),
        ("#include <a>\n#define B \\\n#include <b>\n", "#include <a>\n"),
        ("#include <a>\n// so \\\n#include <b>\n", "#include <a>\n"),
        ("#include <a>\n#if __LINE__ > 2\n#include <b>\n#endif\n", "#include <a>\n"),
        ('#include <a>\n#line 7 "t"\n#include <b>\n', "#include <a>\n"),
    ],
)
def test_an_opening(text, expected):
    assert opening_of(text) == expected


LINES = [
    "#include <a>",
    "#if A",
    "#else",
    "#endif",
    "#define A",
    "/*",
    "*/",
    "//",
    "\\",
    "int x;",
    "",
]


@given(st.lists(st.sampled_from(LINES), max_size=12))
def test_an_opening_is_its_own_opening(lines):
    opening = opening_of("\n".join([*lines, ""]))
    assert opening_of(opening) == opening
    assert opening.count("#if") == opening.count("#endif")
