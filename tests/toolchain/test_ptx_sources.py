"""A PTX file as a source, with its `signature`."""

import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aotc import InputError
from aotc.manifest.keys import Key
from aotc.manifest.signature import TRITON_TYPES, parse_argument
from aotc.manifest.targets import as_triton_builds
from aotc.runtime.targets import runs_on

PTX = """
.version 7.8
.target sm_80
.address_size 64
.global .u32 calls;
.visible .entry k(.param .u64 y, .param .f32 value, .param .u32 n) {
  .reg .b64 %a<3>; .reg .b32 %i<2>; .reg .f32 %v; .reg .pred %p;
  mov.u32 %i0, %tid.x;
  ld.param.u32 %i1, [n];
  setp.ge.u32 %p, %i0, %i1;
  @%p ret;
  ld.param.u64 %a0, [y];
  ld.param.f32 %v, [value];
  mad.wide.u32 %a1, %i0, 4, %a0;
  st.f32 [%a1], %v;
  red.global.add.u32 [calls], 1;
  ret;
}
.visible .entry _Z5countPj(.param .u64 y) {
  .reg .b64 %a; .reg .b32 %n;
  ld.param.u64 %a, [y];
  ld.global.u32 %n, [calls];
  st.u32 [%a], %n;
  ret;
}
"""
SIGNATURE = 'signature = { y = "float*", value = "fp32", n = "int" }\n'
REST = """
shapes = { y = ["n"] }
outputs = { y = "empty" }
block = 32
grid = "cdiv(n, 32)"
[kernels.count]
source = "k.ptx"
signature = { y = "*u32" }
block = 1
grid = 1
"""


def test_it_is_a_kernel_like_any_other(project, driver, fresh_import):
    targets = "sm_80", "sm_90", "compute_90", "cpu"
    project.kernel(PTX, SIGNATURE + REST, file="k.ptx", targets=targets)
    assert len(project.compiles()) == 3  # its kernels share each compile, and so its variable
    pkg = fresh_import("build", "pkg")
    y = pkg.k(value=2.5, n=5)
    assert driver.launch().arguments == [
        struct.pack(*pair) for pair in zip("Qfi", (y.address, 2.5, 5), strict=True)
    ]
    pkg.k(value=1, n=5, device=2)  # which has only the PTX
    assert driver.launch().device == 2
    with pytest.raises(TypeError, match="y.*expected an array of float32"):
        pkg.k(pkg.runtime.Buffer(4, "int32"), 1.0)
    count = np.zeros(1, "u4")
    assert pkg.k(np.zeros(3, "f4"), 7).tolist() == [7, 7, 7]
    pkg.count(count)
    assert count[0] == 3
    assert all(row["registers"] for row in project.inspect()["functions"] if "sm" in row["target"])
    project.kernel(PTX, SIGNATURE.replace("int", "u32") + REST, file="k.ptx", targets=["sm_80"])
    assert project.compiles() == ["its signature or its params changed"]


def test_a_template_and_a_typed_signature(project, fresh_import):
    settings = 'params = { T = ["int", "unsigned"], STEP = [4, 8] }\n'
    settings += SIGNATURE.replace("float*", "{{ T }}*")
    project.kernel(PTX.replace("%i0, 4", "%i0, {{ STEP }}"), settings, file="k.ptx.j2")
    project.write("k.ptx.j2", (project.root / "k.ptx.j2").read_text().replace("red.", "// "))
    assert project.build()["variants"] == 4
    variant = fresh_import("build", "pkg").k.variant(T="unsigned", STEP=8)
    assert str(variant.signature) == "(unsigned* y, fp32 value, int n)"


@pytest.mark.parametrize(
    ("source", "settings", "said"),
    [
        (PTX, "", "kernels.toml:4: error: kernels.k: PTX needs a `signature`"),
        (PTX, 'signature = { y = "float*" }', "`k` has 3 parameters, but its signature has 1"),
        (
            PTX,
            SIGNATURE.replace("int", "i64"),
            "`n` (i64) has 8 bytes, but parameter 2 of `k` has 4",
        ),
        (
            PTX,
            SIGNATURE.replace("float", "flaot"),
            "`flaot*` is not a type\n  Did you mean `float`?",
        ),
        (PTX, SIGNATURE.replace("fp32", "int"), "`value` is int, but parameter 1 of `k` is .f32"),
        (PTX, SIGNATURE.replace("int", "float"), "`n` is float, but parameter 2 of `k` is .u32"),
        (PTX, SIGNATURE + 'entry = "kk"', "there is no kernel `kk`"),
        (PTX, SIGNATURE + "defines = { A = 1 }", "defines: it does not apply to a source in PTX"),
        (PTX.replace("mad.wide", "mda.wide"), SIGNATURE, "k.ptx:13: error: "),
        (PTX, SIGNATURE + 'targets = ["sm_75"]', "Give the kernel `targets` that its `.target`"),
        ("", SIGNATURE, "k.ptx: error: "),
    ],
    ids=range(11),
)
def test_errors(project, source, settings, said):
    assert said in project.kernel(source, settings, file="k.ptx").failure(status=None)


def test_a_const_pointer_that_is_written(project):
    project.kernel(PTX, SIGNATURE.replace("float*", "const float*"), file="k.ptx")
    assert "warning: `y` is const, but the kernel may write it" in project.run("build").stderr


def test_cpp_takes_no_signature_and_ptx_is_no_module(project):
    assert "does not apply to a source in CUDA C++" in project.kernel(settings=SIGNATURE).failure(
        status=2
    )
    assert "only CUDA C++ can be a module" in project.module(PTX, file="m.ptx").failure(status=2)


def test_grid_blocks_follows_the_calls_own_grid(project, driver, fresh_import):
    settings = 'shapes = { x = ["2 * grid_blocks"] }\noutputs = { x = "empty" }\n'
    project.kernel(settings=settings + 'block = 1\ngrid = ["n", 3]').build()
    k = fresh_import("build", "pkg").k
    assert [k(n=n).shape for n in (1, 2, 5)] == [(6,), (12,), (30,)]
    assert [k(n=1, grid=grid).shape for grid in (4, 7)] == [(8,), (14,)]


@pytest.mark.parametrize(("dtype", "word"), TRITON_TYPES.items())
def test_both_spellings_of_a_type_agree(dtype, word):
    def parsed(text):
        return parse_argument("x", text, Key("", "")).type

    assert parsed(word) == parsed(dtype) and parsed(word).dtype == dtype
    assert parsed(f"*{word}") == parsed(f"{dtype} * const") != parsed(f"const {dtype}*")
    assert (
        parsed(f"*k{word}") == parsed(f"{dtype} const*") == parsed(f"const {dtype}* __restrict__")
    )


@given(st.lists(st.sampled_from([*"*k <\0", "const", "fp32", "void", "long", "int", "::"])))
def test_any_text_is_a_type_or_an_error(parts):
    try:
        assert parse_argument("x", "".join(parts), Key("", "")).type.size in (4, 8)
    except InputError as error:
        assert "is not a type" in error.cause and error.remedy


@pytest.mark.parametrize("target", ["sm_86", "sm_90", "sm_100", "sm_100f", "sm_120", "compute_90"])
def test_tritons_targets_cover_the_same_gpus(target):
    for gpu in (86, 89, 90, 100, 103, 120, 121):
        if runs_on(target, gpu):
            assert any(runs_on(built, gpu) for built in as_triton_builds([target])), gpu
