"""Kernels on the CPU: their results, their faults, and the cores that they run on."""

import os
import shutil
import threading
import zipfile

import numpy as np
import pytest

import aotc
from tests.cpu.gpu_suite import GPU_TESTS, passes_on_cpu
from tests.project import needs_posix, run_bare, wait_until


def test_the_gpu_suite_passes_on_the_cpu(examples, tmp_path):
    """The examples against NumPy, each of CUDA's built-ins, and threads that wait for others."""
    shutil.copytree(examples, tmp_path / examples.name)
    kernels = ["language", "tickets", "control"]
    aotc.build(GPU_TESTS / "kernels", out=tmp_path, kernels=kernels, targets="cpu")
    files = "test_examples.py", "test_language.py", "test_control.py"
    assert passes_on_cpu(tmp_path, *files, AOTC_CPU_THREADS="3") > 70
    assert passes_on_cpu(tmp_path, *files, AOTC_SANITIZE="1") > 70


OUT = np.zeros(16, "i4")


@pytest.mark.parametrize(
    ("name", "arguments", "thread", "message"),
    [
        ("split_barrier", (), 32, "11: __syncthreads can never be passed, since thread (40, 0, 0)"),
        ("barrier_or_shuffle", (OUT,), 32, "(37, 0, 0) waits in __shfl_sync at faults.cu:16"),
        ("two_masks", (), 0, "waits in __syncwarp at faults.cu:20, with another mask"),
        ("not_in_mask", (), 3, "21: the mask of __syncwarp, 0xfffffff7, leaves out the lane"),
        ("divides", (OUT, 5), 5, "faults.cu:22: an integer is divided by zero"),
        (
            "divides",
            (None, -1),
            0,
            "faults.cu:22: a null pointer is used: a write goes through out",
        ),
        ("misaligned", (OUT.view("i1"),), 0, "25: a write at bytes[4] is misaligned: its address"),
        ("traps", (), 0, "faults.cu:26: __trap() was called"),
    ],
)
def test_a_fault_names_its_thread_and_line(p, name, arguments, thread, message):
    with pytest.raises(p.runtime.KernelError) as raised:
        getattr(p.faults, name)(*arguments)
    assert str(raised.value).startswith(
        f"faults.{name}: block (0, 0, 0), thread ({thread}, 0, 0): "
    )
    assert message in str(raised.value)


def test_what_c_leaves_open_is_as_on_a_gpu(p):
    p.faults.shifts(shifted := np.zeros(1, "u4"), 32)
    p.faults.casts(cast := np.zeros(1, "i4"), 3e9)
    assert (shifted, cast) == (2**32 - 1, 2**31 - 1)


def test_a_failed_assert_leaves_the_kernel_usable(p):
    with pytest.raises(
        p.runtime.KernelError, match=r"faults.cu:7: assert\(blockIdx.y \*"
    ) as raised:
        p.faults.asserts(4207, grid=(1, 500))
    assert (raised.value.block, raised.value.thread) == ((0, 42, 0), (7, 0, 0))
    p.faults.asserts(99, grid=(1, 500))


def test_whole_warps_may_wait_at_different_barriers(p):
    p.faults.barrier_for_each_warp(out := np.zeros(1, "i4"))
    assert out == 9


def test_printf(p, capfd):
    p.faults.prints(1.25, block=2)
    assert capfd.readouterr().out == "0 of 2: 1.2 done\n1 of 2: 1.2 done\n"


def test_blocks_run_at_once_and_without_the_gil(p, monkeypatch):
    monkeypatch.setenv("AOTC_CPU_THREADS", "3")
    flags = np.zeros(2, "i4")
    thread = threading.Thread(target=lambda: p.faults.waits(flags, grid=3, block=1), daemon=True)
    thread.start()
    wait_until(lambda: flags[0] == 3)
    flags[1] = 1
    thread.join()
    monkeypatch.setenv("AOTC_CPU_THREADS", "0")
    with pytest.raises(ValueError, match="AOTC_CPU_THREADS: expected a whole number from 1"):
        p.faults.traps()


def test_a_fault_stops_the_blocks_on_other_cores(p, monkeypatch):
    monkeypatch.setenv("AOTC_CPU_THREADS", "3")
    with pytest.raises(p.runtime.KernelError, match="trap") as raised:
        p.faults.traps_in_the_last_block(3, out := np.zeros(1, "u4"), grid=3, block=1)
    assert (raised.value.block, out) == ((2, 0, 0), 0)


def test_structs_and_overloads_take_host_arrays(p):
    real, whole = np.zeros(1, "f4"), np.zeros(1, "i4")
    p.faults.overloaded(real), p.faults.overloaded(whole)
    assert (real, whole) == (1, 2)
    p.faults.last_of({"data": np.arange(5, dtype="f4"), "n": 5}, real)
    assert real == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"block": 256}, "block: 256 threads is more than the 128 that this kernel's __launch_b"),
        ({"shared": 300_000}, "shared: 300000 dynamic and 0 static bytes are more than"),
        ({"cooperative": True, "grid": 5000}, "grid: the 5000 blocks of a cooperative launch must"),
        ({"stream": 64}, "stream: the cpu has no streams"),
    ],
)
def test_shapes_that_the_cpu_refuses(p, options, message):
    x = np.ones(4, "f4")
    with pytest.raises(ValueError, match=message):
        p.axpy(1.0, x, x, 4, **options)
    assert x.tolist() == [1] * 4


WITHOUT_NUMPY = """
    import array, os, signal, threading
    import portable
    from portable import runtime

    def doubled():
        x = runtime.to_device(array.array("f", range(1000)))
        portable.axpy(1.0, x, x, 1000)
        return array.array("f", x.tobytes())[-1]
"""


@needs_posix
def test_with_no_driver_from_a_zip_file_and_after_a_fork(portable_site, tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for path in portable_site.rglob("*"):
            archive.write(path, path.relative_to(portable_site))
    script = """
    import atexit, warnings
    print(doubled(), runtime.best_device("axpy"), runtime.supported_devices("ampere"), flush=True)
    warnings.simplefilter("ignore", DeprecationWarning)
    if not os.fork():
        os._exit(doubled() == 1998)
    print(os.wait()[1] >> 8)
    atexit.register(lambda: print(doubled()))
    """
    found = run_bare(WITHOUT_NUMPY + script, [tmp_path / "all.zip"], CUDA_VISIBLE_DEVICES="")
    assert found == "1998.0 cpu []\n1\n1998.0\n"


@pytest.mark.parametrize(
    "call",
    [
        "asserts(-1, grid=(2**31 - 1, 65535))",
        "loops(1, runtime.Buffer(1, 'uint32'), grid=3)",
        "waits(runtime.to_device(array.array('i', [0, 0])), grid=3)",
    ],
)
@needs_posix
def test_a_signal_ends_any_launch(portable_site, call):
    script = f"""
    portable.faults.asserts(-1)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    try:
        portable.faults.{call}
    except KeyboardInterrupt:
        print(doubled())
    """
    assert run_bare(WITHOUT_NUMPY + script, [portable_site], CUDA_VISIBLE_DEVICES="") == "1998.0\n"


@needs_posix
def test_memory_does_not_grow_with_the_grid(portable_site):
    script = """
    import resource
    for grid in (1000, 3_000_000):
        portable.faults.asserts(-1, grid=grid, block=2)
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    """
    found = run_bare(WITHOUT_NUMPY + script, [portable_site], CUDA_VISIBLE_DEVICES="")
    small, large = map(int, found.split())
    assert large - small < 2000  # KiB, and so less than a byte for each block


@needs_posix
def test_a_library_that_is_damaged_or_for_another_platform(p, monkeypatch):
    x = np.ones(4, "f4")
    with monkeypatch.context() as patch:
        patch.setattr(os, "uname", lambda: os.uname_result(["", "", "", "", "riscv64"]))
        assert [device.backend for device in p.runtime.supported_devices("axpy")] == ["cuda"] * 2
        with pytest.raises(p.runtime.NoImageError, match="and this is linux_riscv64"):
            p.axpy(1.0, x, x, 4)
    monkeypatch.setattr(p._package, "read", lambda file: b"")
    with pytest.raises(p.runtime.PackageError, match=r"\.(so|dll) is damaged"):
        p.axpy(1.0, x, x, 4)
