"""Linked code runs, whoever linked it."""

import numpy as np
import pytest

ADD_7 = """
.version 7.0
.target sm_75
.address_size 64
.visible .func (.param .b32 result) op(.param .b32 x) {
  .reg .b32 %r;
  ld.param.b32 %r, [x];
  add.s32 %r, %r, 7;
  st.param.b32 [result], %r;
  ret;
}
"""


def result_of(probes, kernel):
    x = probes.runtime.to_device(np.ones(1, "i4"))
    kernel(x)
    return int(x.to_numpy()[0])


@pytest.mark.parametrize("name", ["linked", "linked_ptx"])
def test_linked_at_build_time(probes, name):
    assert result_of(probes, getattr(probes, name)) == 6


def test_dynamic_parallelism(probes):
    try:
        probes.nested.parent.preload()
    except probes.runtime.NoImageError:
        pytest.skip("the kit's cudadevrt has no code for this GPU")
    assert result_of(probes, probes.nested.parent) == 65


@pytest.mark.parametrize(
    "options", [{}, {"fallback": "ptx"}, {"max_registers": 32, "opt_level": 0, "verbose": True}]
)
def test_linked_by_the_driver(probes, options):
    with probes.runtime.Linker(**options) as linker:
        with pytest.raises(probes.runtime.LinkError, match="'op'"):
            linker.complete(probes.unlinked)
        linker.add_data(ADD_7)
        kernel = linker.complete(probes.unlinked)
    assert result_of(probes, kernel) == 8


def test_the_fallback_decides_only_without_an_exact_match(probes):
    """The kernel has sm_80, sm_90 and compute_75, and each has its own number in its code."""

    def linked(**options):
        with probes.runtime.Linker(**options) as linker:
            linker.add_data(ADD_7)
            return linker.complete(probes.which_input).variant()

    cubins = {
        fallback: linked(target="sm_86", fallback=fallback)._image.code.gpu_binary()
        for fallback in (None, "binary", "ptx")
    }
    assert cubins[None] == cubins["binary"] != cubins["ptx"]
    assert b"which_image" in cubins["ptx"]

    out = probes.runtime.to_device(np.zeros(3, "i4"))
    linked(fallback="ptx")(out, grid=1, block=1)
    number, _, added = out.to_numpy()
    gpu = probes.runtime.devices()[0].capability
    assert (number, added) == (gpu if gpu in (80, 90, 100) else 100 if gpu > 100 else 75, 7)
