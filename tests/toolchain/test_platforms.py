"""What differs by platform, as far as Linux on x86-64 can show it. See tests/platforms too."""

from dataclasses import replace
from pathlib import Path

import pytest

from aotc.manifest.model import Options
from aotc.toolchain.compile import run_job
from aotc.toolchain.job import Job, Unit
from aotc.toolchain.nvidia import nvrtc


@pytest.mark.parametrize("compiler", ["nvrtc", "nvcc"])
def test_a_negative_char_keeps_its_sign(project, monkeypatch, compiler):
    compile_program = nvrtc.compile_program

    def as_on_arm(compilation):
        flags = ["-Xcudafe=--unsigned_chars", *compilation.flags]
        return compile_program(replace(compilation, flags=flags))

    monkeypatch.setattr(nvrtc, "compile_program", as_on_arm)
    monkeypatch.setenv("NVCC_PREPEND_FLAGS", "-Xcompiler -funsigned-char -Xcicc --unsigned_chars")
    text = "#include <climits>\nstatic_assert(CHAR_MIN < 0);\n"
    text += "__global__ void k(char c, int* x) { *x = c; }"
    result = run_job(
        Job(Unit("k.cu", text, Options(compiler=compiler), ("k",)), "80", True)
    ).outcome
    assert result.interface.signatures[0][0].type.dtype == "int8"
    assert "ld.param.s8" in result.ptx


def test_the_standard_types(project):
    source = (Path(__file__).parent / "headers/sizes.cu").read_text()
    project.kernel(source, targets=["compute_80"]).build()
    assert "mul.lo.s64" in project.code()


def test_a_lost_list_of_headers_is_an_error(project, monkeypatch):
    monkeypatch.setattr(nvrtc, "with_stderr", lambda call: (call(), ""))
    unit = Unit("k.cu", "__global__ void k() {}", Options(), ("k",))
    (error,) = run_job(Job(unit, "80", True)).outcome.diagnostics
    assert error.message == "the compiler's list of the headers that it read was lost"
