"""`char` is signed, even where the compiler's own default is unsigned, as on Arm."""

from dataclasses import replace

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
