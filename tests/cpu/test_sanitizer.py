"""Races and uninitialised reads, under `runtime.sanitize()` and `aotc sanitize`."""

import sys

import numpy as np
import pytest

from tests.cpu.lines import place_of


def numbers():
    return np.arange(1, 65, dtype="i4")


@pytest.mark.parametrize(
    ("name", "grid", "message"),
    [
        ("read_after_write", 1, r"read of tile\[0\] in shared memory races with a write by thre"),
        ("write_after_read", 1, r"of tile\[\d+\] in shared memory races with a \w+ by thread \("),
        ("within_a_warp", 1, r"of tile\[[01]\] in shared memory races with a \w+ by thread \(0,"),
        ("between_blocks", 2, r"x\[0\] in global memory races with .* of block \(0, 0, 0\) at"),
        ("flag_without_fence", 2, r"a read of x\[1\] in global memory races with a write"),
        ("read_after_atomic", 1, r"x\[0\] in global memory races with a read"),
        ("copy_not_awaited", 1, r"tile\[63\] is read, and nothing has waited for the copy to it"),
    ],
)
def test_a_race_names_both_lines(p, name, grid, message):
    kernel = getattr(p.races, name)
    kernel(numbers(), False, grid=grid)
    with p.runtime.sanitize() as sanitizer:
        kernel(numbers(), True, grid=grid)
        with pytest.raises(p.runtime.KernelError, match=message) as raised:
            kernel(numbers(), False, grid=grid)
    kernel(numbers(), False, grid=grid)
    assert sanitizer.launches == 2
    for access in ("write", "other"):
        assert place_of("races.cu", f"{name}: {access}") in str(raised.value)


def test_shared_memory_that_only_an_earlier_block_has_written(p):
    with p.runtime.sanitize():
        p.races.unwritten(numbers(), True, grid=2)
        with pytest.raises(p.runtime.KernelError) as raised:
            p.races.unwritten(numbers(), False, grid=2)
    assert raised.value.block == (1, 0, 0)
    assert f"{place_of('races.cu', 'unwritten')}: tile[63] is read, and no" in str(raised.value)


def test_a_matrix_that_nothing_wrote_may_be_loaded_and_is_nan(p):
    with p.runtime.sanitize():
        p.races.loads_ahead(x := np.zeros(64, "u4"))
    assert np.isnan(x.view("f2")).all()


def test_a_loop_on_a_fence_lets_other_warps_run(p):
    p.races.spins_on_a_fence(flag := np.zeros(1, "i4"))
    assert flag == 1


def test_many_threads_may_store_one_value(p):
    with p.runtime.sanitize():
        p.races.raise_one_flag(flag := np.zeros(1, "i4"), grid=3)
    assert flag == 1


@pytest.mark.parametrize(
    ("script", "status", "says"),
    [
        ("races.between_blocks(x, False, grid=2)", 1, "races with a write"),
        ("races.between_blocks(x, True, grid=2); exit(7)", 7, ""),
        ("pass", 1, "no kernel"),
    ],
)
def test_the_command(project, portable_site, monkeypatch, capfd, script, status, says):
    monkeypatch.setenv("PYTHONPATH", str(portable_site))
    start = "import numpy; from portable import races; x = numpy.zeros(1, 'i4'); "
    result = project.run("sanitize", "--", sys.executable, "-c", start + script, status=status)
    assert says in result.stderr + capfd.readouterr().err
