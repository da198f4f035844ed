"""The cpu runtime's rarer paths. tests/full runs these under the C sanitizers too."""

import numpy as np
import pytest

X = np.arange(1, 10_001, dtype="i4")


@pytest.mark.parametrize("sanitizes", "01")
def test_a_bulk_copy_of_many_pages(p, monkeypatch, sanitizes):
    monkeypatch.setenv("AOTC_SANITIZE", sanitizes)
    p.corners.copies_in_bulk(X, y := np.zeros_like(X), X.nbytes)
    assert (y == X).all()
    with pytest.raises(p.runtime.KernelError, match=r"40000 bytes at x\[0\] is out of bounds"):
        p.corners.copies_in_bulk(X[:-4], y, X.nbytes)


@pytest.mark.parametrize("sanitizes", "01")
@pytest.mark.parametrize("words", [0, 1, 4])
def test_a_copy_fills_with_zeros_what_it_does_not_read(p, monkeypatch, words, sanitizes):
    monkeypatch.setenv("AOTC_SANITIZE", sanitizes)
    p.corners.copies_in_part(X[: 396 + words], y := np.ones(400, "i4"), 4 * words)
    assert (y == np.where(np.arange(400) % 4 < words, X[:400], 0)).all()


def test_an_arrival_that_drops_out_is_not_expected_again(p):
    p.corners.drops_out(2, pending := np.zeros(1, "i4"))
    assert pending == 2


@pytest.mark.parametrize(
    ("name", "arguments", "block", "message"),
    [
        ("copies_in_part", (X, X.copy(), 20), 1, "cp.async reads 20 bytes for a copy of 16"),
        ("drops_out", (3, X.copy()), 1, "an mbarrier gets 3 arrivals, and expects 2 more"),
        ("waits_at", (16, 32), 32, "there is no barrier 16 of 32 threads"),
        ("waits_at", (1, 40), 32, "there is no barrier 1 of 40 threads"),
        ("waits_at", (1, 96), 64, "a named barrier can never be passed, since too few threads"),
        ("transposes", (np.zeros(32, "u4"),), 16, "needs all 32 lanes, and has 0xffff\n"),
        ("loads_a_fragment", (np.zeros(300, "f4"), 17, np.zeros(8, "f4")), 32, "stride of 17"),
        ("frees", (8, 2, X.copy()), 1, "which malloc has not given, or which is freed"),
        ("prints_text_at", (64,), 1, "printf takes 0x40 for text, which is in no array"),
    ],
)
def test_a_misuse_is_a_fault(p, name, arguments, block, message):
    with pytest.raises(p.runtime.KernelError, match=rf"corners.cu:\d+: .*{message}"):
        getattr(p.corners, name)(*arguments, block=block, device="cpu")


@pytest.mark.parametrize(("size", "is_given"), [(0, 0), (1, 1), (1 << 26, 0), (2**64 - 1, 0)])
def test_malloc_gives_null_for_what_it_cannot_serve(p, size, is_given):
    p.corners.frees(size, 1, out := np.full(1, -1, "i4"))
    assert out == is_given


def test_printf_of_wide_values_and_an_unknown_letter(p, capfd):
    p.corners.prints_wide_values(1 << 40, device="cpu")
    number, address, rest = capfd.readouterr().out.split()  # `%p` is spelled as the host does
    assert (number, int(address, 16), rest) == (str(1 << 40), 1 << 40, "%y")


def test_an_address_that_is_passed_as_a_number(p):
    p.corners.reads_at(X[6:].ctypes.data, y := np.zeros(1, "i4"))
    assert y == 7


def test_lanes_in_one_function_reconverge_only_if_they_came_by_one_call(p):
    p.corners.diverges_around_a_call(masks := np.zeros(64, "u4"), block=32)
    assert list(masks) == [0xFF] * 8 + [0] * 24 + [0xFFFFFFFF] * 32
