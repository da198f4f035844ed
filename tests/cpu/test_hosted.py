"""What kernels share with their process: its floating-point state, its output and its heap."""

import platform
from pathlib import Path

import numpy as np
import pytest

from tests.project import needs_posix, run_bare

START = """
    import ctypes, os, signal, threading, warnings
    import numpy as np
    from portable import hosted
"""


def run(site, script):
    path = [site, Path(np.__file__).parents[1]]
    return run_bare(START + script, path, CUDA_VISIBLE_DEVICES="", AOTC_CPU_THREADS="3")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it sets the bits of x86's MXCSR")
@needs_posix
def test_the_threads_floating_point_state_changes_nothing_and_is_kept(portable_site):
    script = """
    libm, state = ctypes.CDLL("libm.so.6"), (ctypes.c_uint * 8)()

    def controls():
        libm.fegetenv(state)
        return state[0] & 0xFFFF, state[7] & ~0x3F

    x = np.array([2.0**-70, 2.0**-70, 2.0**-140, 2.0**100, 1 + 2.0**-23, 1 + 2.0**-23], "f4")
    expected = np.array([2.0**-140, 2.0**-40, 1 + 2.0**-22] * 50_000, "f4")

    def is_right():
        hosted.multiplies(x, y := np.zeros_like(expected), grid=50_000)
        return y.tobytes() == expected.tobytes()

    libm.fesetround(0x800)  # upward
    controls()
    state[7] |= 0x8040  # flush results and operands
    libm.fesetenv(state)
    own = controls()
    print(is_right(), controls() == own)
    hosted.prints_lines()

    def interrupt(*_):
        raise InterruptedError(controls() == own)

    signal.signal(signal.SIGALRM, interrupt)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        hosted.churns(np.array([0, 0], "i4"))
    except InterruptedError as was_the_handlers:
        print(was_the_handlers, controls() == own)
    libm.fesetenv(ctypes.c_void_p(-1))  # the default, which the pool's threads did not inherit
    print(is_right())
    """
    found = run(portable_site, script).splitlines()
    assert sorted(found) == ["True", "True True", "True True", "block 0, thread 0: is 0.12"]


def test_each_printf_is_whole(p, capfd, monkeypatch):
    monkeypatch.setenv("AOTC_CPU_THREADS", "3")
    p.hosted.prints_lines(grid=64, block=50)
    lines = [f"block {b}, thread {t}: is 0.12" for b in range(64) for t in range(50)]
    assert sorted(capfd.readouterr().out.splitlines()) == sorted(lines)
    p.hosted.prints_wide(100_000)
    assert capfd.readouterr().out == f"a{1:100000}c%z"


def test_text_ends_at_its_nul_or_its_precision(p, capfd):
    text = np.frombuffer(b"abc\0", "i1")
    for given, most in [(text, -1), (text, 9), (text[:3], 3), (text[:3], 1), (text[:3], 0)]:
        p.hosted.prints_text(given, most)
    for which in range(3):
        p.hosted.prints_own(which, 0)
    assert capfd.readouterr().out == "[abc][abc][abc][a][]aaa"


def test_text_with_no_nul_is_out_of_bounds(p, capfd):
    text = np.frombuffer(b"abcdef\0", "i1")[:3]
    for name, call in [
        ("text", lambda: p.hosted.prints_text(text, -1)),
        ("text", lambda: p.hosted.prints_text(text, 4)),
        ("format", lambda: p.hosted.prints_format(text)),
        ("unended", lambda: p.hosted.prints_own(0, 1)),
        ("shared", lambda: p.hosted.prints_own(1, 1)),
        ("what malloc gave", lambda: p.hosted.prints_own(2, 1)),
    ]:
        message = rf"hosted.cu:\d+: printf reads out of bounds: the text at {name}\[0\] has no NUL"
        with pytest.raises(p.runtime.KernelError, match=message):
            call()
    assert capfd.readouterr().out == ""


def test_blocks_on_several_cores_share_the_heap(p, monkeypatch):
    monkeypatch.setenv("AOTC_CPU_THREADS", "3")
    boxes, out = np.zeros(2000, "u8"), np.zeros(2000, "i4")
    p.hosted.passes_on(boxes, out, grid=2000, block=1)
    assert list(out) == [1999, *range(1999)]


def test_a_fault_frees_only_what_its_own_launch_took(p):
    out = np.zeros(1, "i4")
    p.hosted.keeps(5)
    for _ in range(2):
        with pytest.raises(p.runtime.KernelError, match="__trap"):
            p.hosted.takes_most(1, out)
        assert out == 1
    p.hosted.reads_kept(out)
    assert out == 5


@needs_posix
def test_an_interrupted_launch_frees_what_it_took(portable_site):
    script = """
    has_memory = np.array([0], "i4")

    def interrupt(*_):
        if has_memory[0]:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
    try:
        hosted.takes_most(2, has_memory)
    except KeyboardInterrupt:
        hosted.takes_most(0, has_memory)
        print(has_memory[0])
    """
    assert run(portable_site, script) == "1\n"


@needs_posix
def test_a_fork_while_another_thread_uses_the_heap(portable_site):
    script = """
    warnings.simplefilter("ignore", DeprecationWarning)
    flags = np.array([0, 0], "i4")
    thread = threading.Thread(target=lambda: hosted.churns(flags, grid=2))
    thread.start()
    while thread.is_alive() and not flags[0]:
        os.sched_yield()
    status = 0
    for _ in range(20):
        if not os.fork():
            signal.alarm(20)
            hosted.churns(np.array([0, 1], "i4"), grid=2)
            os._exit(0)
        if status := os.wait()[1]:
            break
    flags[1] = 1
    print(status)
    """
    assert run(portable_site, script) == "0\n"
