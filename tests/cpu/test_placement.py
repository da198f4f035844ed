"""Where a call runs when both the CPU and GPUs could run the kernel."""

import numpy as np
import pytest

from tests.arrays import DLPackArray, InterfaceArray
from tests.project import run_bare


def ones(n=4):
    return np.ones(n, "f4")


def test_arrays_decide(p, driver):
    x, y = ones(300), ones(300)
    p.axpy(2.0, x, y, 299)
    p.axpy(2.0, DLPackArray(x, device=(1, 0)), y, 299, backend="cuda")
    step = p.axpy.bind(2.0, x, y, 299)
    step(), step()
    assert y.tolist() == [9] * 299 + [1]
    assert driver.events("launch", "load") == []

    there = InterfaceArray(driver, device=1)
    p.axpy(2.0, there, there, 4, backend="cpu")
    assert driver.launch().device == 1
    with driver.pinned(x.ctypes.data, x.nbytes):
        p.axpy(2.0, x, x, 4)
        assert (driver.launch().device, x[0]) == (0, 1)


def test_nothing_is_copied(p, driver):
    host, there = ones(), InterfaceArray(driver)
    for x, y, options, message in [
        (host, there, {}, "x: this is a host array, but y is in device memory"),
        (there.address, host, {}, "y: this is a host array, but an address is in device memory"),
        (there, there, {"device": "cpu"}, "device: the cpu cannot reach the device memory"),
        (there.address, None, {"device": "cpu", "T": "float"}, "device: the cpu cannot reach"),
        (host, host, {"device": 0}, "device: a GPU cannot reach the host arrays"),
        (host, host, {"device": "cuda"}, "device: a GPU cannot reach the host arrays"),
    ]:
        with pytest.raises(TypeError, match=message):
            p.axpy(2.0, x, y, 4, **options)
    with pytest.raises(TypeError, match='add "cpu" to the kernel\'s `targets`'):
        p.ampere(2.0, host, host, 4)
    with pytest.raises(TypeError, match="an address is in device memory"):
        p.faults.last_of({"data": there.address, "n": 1}, host)
    with pytest.raises(p.runtime.NoImageError, match="it was built only for the cpu"):
        p.faults.overloaded(there)
    assert (driver.events("launch"), host.tolist()) == ([], [1] * 4)


def test_host_arrays_are_checked_as_device_arrays_are(p):
    frozen = ones()
    frozen.flags.writeable = False
    with pytest.raises(ValueError, match="y .*read-only"):
        p.axpy(2.0, frozen, frozen, 4)
    with pytest.raises(ValueError, match="x .*not C-contiguous"):
        p.axpy(2.0, ones(8)[::2], ones(), 4)
    with pytest.raises(TypeError, match="x: expected an array of float32"):
        p.axpy(2.0, np.ones(4, "i4"), ones(), 4)
    p.axpy(2.0, ones(0), ones(0), 0)


def test_without_arrays_a_gpu_is_preferred(p, driver):
    for _ in range(3):
        p.tick(1)
        p.tick(10, backend="cpu")
        p.tick(100, device="cpu")
    assert len(driver.events("launch")) == 3
    assert p.tick.globals.on("cpu")["ticks"] == 330


def test_a_variable_that_names_no_device_reaches_both(p, driver):
    p.axpy.globals["bias"] = 0.5
    p.axpy(0.0, y := ones(), y, 4)
    p.axpy(0.0, 256, 256, 4, T="float")
    assert driver.launch().variables["bias"] == np.float32(0.5).tobytes()
    p.axpy.globals.on("cpu")["bias"] = 2
    p.axpy(0.0, y, y, 4)
    assert (y[0], p.axpy.globals["bias"]) == (3.5, 0.5)


def test_buffers(p, k):
    assert str(p.runtime.Buffer(4).device).startswith("GPU 0")
    with k.runtime.to_device(ones(), device="cpu") as buffer:  # another package's
        assert not hasattr(buffer, "__cuda_array_interface__")
        assert buffer.address % 256 == 0
        p.axpy(1.0, buffer, buffer, 4)
        view = np.asarray(buffer)
        buffer.write(view + 1)
        assert buffer.to_numpy().tolist() == [3] * 4
    assert view.tolist() == [3] * 4
    with pytest.raises(ValueError, match="closed"):
        buffer.to_numpy()


def test_the_cpu_serves_where_no_gpu_fits(portable_site, driver_folder):
    script = """
        import portable
        from portable import runtime
        portable.tick(3), runtime.preload()
        print(runtime.Buffer(1).device, runtime.best_device("tick"), portable.tick.globals["ticks"])
    """
    for gpus in ("75", ""):
        found = run_bare(script, [portable_site], driver=driver_folder, TEST_DRIVER_GPUS=gpus)
        assert found == "cpu cpu 3\n"
