"""Builds, on whichever platform runs this. test_hosts.py runs it on others than this machine's."""

import os
import re
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from aotc.binary.fatbin import read_images
from aotc.recording.command import journal_lines
from aotc.runtime.platforms import host_platform
from aotc.runtime.tracing.journal import _COUNTERS_AT_ONCE, _Journal
from aotc.toolchain.deps.staleness import wait_until_settled
from tests.project import Project

HEADERS = Path(__file__).parents[1] / "toolchain/headers"
PTX_ONLY = {"targets": ["compute_80"]}

on_windows = pytest.mark.skipif(os.name != "nt", reason="the rest of the suite covers Linux")


class Settled(Project):
    def write(self, name, content):
        path = super().write(name, content)
        wait_until_settled(path)
        return path


@pytest.fixture
def project(project, monkeypatch):
    """In a folder that no one code page can spell, as is the temporary one."""
    root, scratch = project.root / "größe 日本", project.root / "Ελένη"
    root.mkdir(), scratch.mkdir()
    monkeypatch.chdir(root)
    for name in ("TMPDIR", "TEMP", "TMP"):
        monkeypatch.setenv(name, str(scratch))
    return Settled(root)


def test_the_sizes_signs_and_limits_of_the_standard_types(project):
    project.kernel((HEADERS / "sizes.cu").read_text("utf-8"), **PTX_ONLY).build()
    assert "mul.lo.s64" in project.code()


@on_windows
def test_from_init_to_an_edit_and_inspect(project):
    project.write("文/値.h", "#pragma once\n#include <cuda_fp16.h>\nconstexpr int VALUE = 1111;")
    source = '#include "../文/値.h"\n' * 2 + "__global__ void k(__half* h, int* x) { *x = VALUE; }"
    project.write("ü/ç.cu", source)
    project.run("init", "--name", "pkg", "--target", "compute_80", "ü/ç.cu")
    project.build()
    assert "1111" in project.code() and project.compiles() == []
    project.write("文/値.h", "#pragma once\n#include <cuda_fp16.h>\nconstexpr int VALUE = 2222;")
    assert project.compiles() == [f"{Path('文/値.h')} changed"]
    assert "2222" in project.code()
    assert "(__half* h, int* x)" in project.run("inspect").stdout


@on_windows
def test_a_header_that_comes_to_shadow_another(project):
    project.write("second/lib/value.h", "#define VALUE 1111")
    project.write("first/other.h", "")
    source = '#include "lib/value.h"\n__global__ void k(int* x) { *x = VALUE; }'
    project.kernel(source, 'include_dirs = ["first", "second"]', **PTX_ONLY).build()
    project.write("first/lib/value.h", "#define VALUE 2222")
    assert project.compiles() == [f"{Path('first/lib/value.h')} appeared"]
    assert "2222" in project.code()


@on_windows
def test_headers_that_need_rewriting_in_each_job_of_a_worker(project):
    saved = {
        "marked.h": '#include "nvcc.h"\n#define MARKED 1000\n'.encode("utf-8-sig"),
        "nvcc.h": b'#ifdef __NVCC__\n#include "wide.h"\n#else\n#define WIDE 0\n#endif\n',
        "wide.h": "#define WIDE 200\r\n".encode("utf-16"),
    }
    for name, data in saved.items():
        project.write(f"inc/{name}", data)
    source = '#include "marked.h"\n__global__ void k(int* x) { *x = MARKED + WIDE + {{ N }}; }'
    settings = 'params.N = [1, 2, 3]\ninclude_dirs = ["inc"]'
    project.kernel(source, settings, file="k.cu.j2", **PTX_ONLY).build("-j1")
    images = [next(read_images(path.read_bytes())) for path in project.package.rglob("*.fatbin")]
    values = [
        re.search(rb"\b12\d\d\b", image.unpack().partition(b".entry")[2])[0] for image in images
    ]
    assert sorted(values) == [b"1201", b"1202", b"1203"]
    assert project.files(project.root / "inc") == saved


@on_windows
def test_a_package_is_rebuilt_while_a_program_has_it_loaded(project):
    project.kernel(targets=["sm_90"]).build()
    script = "import pkg; print(pkg.runtime.fast_path_info(pkg.k), flush=True); input()"
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = os.environ | {"PYTHONPATH": "build"}
    with subprocess.Popen([sys.executable, "-c", script], env=environment, **options) as program:
        assert "'reason': ''" in program.stdout.readline()
        project.kernel(targets=["sm_90", "cpu"]).build()  # which changes runtime/
        assert list(project.package.rglob(f"runtime.{host_platform()}.*"))
        program.communicate("\n")
    project.build()
    assert [path.name for path in project.package.parent.iterdir()] == ["pkg"]


def test_two_processes_take_turns_to_update_a_file(tmp_path):
    script = f"""
import pathlib
from aotc.runtime.saving import locked, save
path = pathlib.Path({str(tmp_path / "count")!r})
for _ in range(200):
    with locked(path) as is_locked:
        assert is_locked
        save(path, b"%d" % (int(path.read_bytes()) + 1))
"""
    (tmp_path / "count").write_text("0")
    writers = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(2)]
    assert [writer.wait() for writer in writers] == [0, 0]
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("count", "400")]


@on_windows
def test_a_name_that_changes_only_its_case(project):
    manifest = project.module("__global__ void k() {}").root / "kernels.toml"
    for name in ("Gemm", "gemm"):
        manifest.write_text(re.sub(r"modules\.\w+", f"modules.{name}", manifest.read_text()))
        project.build()
    assert project.inspect()["functions"]


@on_windows
def test_an_expression_that_needs_a_deep_stack(project):
    source = f"__global__ void k(int* x, int a) {{ *x = {'+'.join('a' * 4000)}; }}"
    project.kernel(source, **PTX_ONLY).build()
    assert "4000" in project.code()


@on_windows
def test_in_a_venv_whose_python_is_a_launcher(project, monkeypatch):
    venv.create("env", system_site_packages=True)
    scripts = project.root / "env/Scripts"
    monkeypatch.setenv("PATH", f"{scripts};{os.environ['PATH']}")

    def aotc(*arguments):
        command = [scripts / "python.exe", "-m", "aotc", *arguments]
        return subprocess.run(command, capture_output=True, text=True, errors="replace")

    project.kernel("#include <cuda/std/complex>\n__global__ void k() {}")
    assert "memory" in aotc("build", "--memory-limit", "50M").stderr
    script = "import sys; print(sys.prefix != sys.base_prefix)"
    assert aotc("sanitize", "--", "python", "-c", script).stdout.startswith("True")


def test_a_journal_keeps_its_counts_as_it_grows(tmp_path):
    journal = _Journal(str(tmp_path))
    for number in range(_COUNTERS_AT_ONCE + 1):
        journal.count(journal.add(number=number))
    assert {count for _, count in journal_lines(tmp_path)} == {1}
