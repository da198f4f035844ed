"""Host time of one launch, against a driver that does nothing, beside NVIDIA's own launchers."""

import ctypes
import importlib
import os
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np

import aotc
from benchmarks.harness import print_setting, take_turns
from tests.driver import Driver, build_driver, wheel_file

KERNELS = Path(__file__).parent / "launch_kernels"
CALLS, ROUNDS = 1000, 200
PEER = "cuda.core.launch, config and scalars made per call"


class ForeignArray:
    """The least that CuPy or Numba does: it makes a new dict each time that it is asked."""

    def __init__(self, buffer):
        self.address, self.shape = buffer.address, buffer.shape

    @property
    def __cuda_array_interface__(self):
        return {"version": 3, "shape": self.shape, "typestr": "<f4", "data": (self.address, False)}


def statements(groups):
    """Each is one launch, of `groups` times a float, two pointers and an int."""

    def repeated(text):
        return ", ".join([text] * groups)

    def through_core(x, y):
        scalars = repeated(f"float32(2.0), {x}, {y}, int32(n)")
        return f"launch(stream, LaunchConfig(grid=-(-n // 128), block=128), peer, {scalars})"

    address_of = "{}.__cuda_array_interface__['data'][0]".format
    return {
        "addresses": {
            PEER: through_core("x", "y"),
            "cuda.core.launch, everything reused": (
                f"launch(stream, config, peer, {repeated('a32, x, y, n32')})"
            ),
            "cuda.bindings cuLaunchKernel": (
                "status, = cuLaunchKernel(function, -(-n // 128), 1, 1, 128, 1, 1, 0, 0, "
                f"(({repeated('2.0, x, y, n')}), c_types), 0); assert not status"
            ),
            "aotc, a variant": f"variant({repeated('2.0, x, y, n')})",
            "aotc, a variant, a new grid each call": (
                f"variant({repeated('2.0, x, y, size')}); size ^= 4096"
            ),
            "aotc, a variant, with stream=": f"variant({repeated('2.0, x, y, n')}, stream=handle)",
            "aotc, a kernel": f"kernel({repeated('2.0, x, y, n')})",
            "aotc, a tuned kernel": f"tuned({repeated('2.0, x, y, n')})",
            "aotc, bound": "bound()",
        },
        "arrays": {
            PEER: through_core(address_of("foreign_x"), address_of("foreign_y")),
            "aotc, a variant": f"variant({repeated('2.0, foreign_x, foreign_y, n')})",
            "aotc, a kernel": f"kernel({repeated('2.0, foreign_x, foreign_y, n')})",
            "aotc, a tuned kernel": f"tuned({repeated('2.0, foreign_x, foreign_y, n')})",
            "aotc, bound": "bound_to_arrays()",
            "aotc, a variant with runtime.Buffer": (
                f"variant({repeated('2.0, buffer_x, buffer_y, n')})"
            ),
        },
    }


def tuned_twin(driver, kernel, groups):
    """The same kernel in a second package, tuned so that it makes the same launch."""
    package = importlib.import_module("twin.launch_kernels")
    twin, x = getattr(package, kernel.name), package.runtime.Buffer(100_000, "float32")
    driver.library.testDriverSetIdle(0)
    driver.script(twin.variant().symbol, 256, 1.0)
    with package.runtime.autotune():
        twin(*(2.0, x, x, x.size) * groups)
    assert package.runtime.choice(twin, *(2.0, x, x, x.size) * groups).source == "tuned"
    driver.events()
    return twin


def namespace(package, kernel, groups):
    from cuda import core
    from cuda.bindings import driver as bindings

    variant, n = kernel.variant(), 100_000
    buffer_x, buffer_y = (package.runtime.Buffer(n, "float32") for _ in "xy")
    x, y = buffer_x.address, buffer_y.address
    foreign_x, foreign_y = ForeignArray(buffer_x), ForeignArray(buffer_y)
    stream = core.Device().create_stream()
    fatbin = (Path(package.__file__).parent / variant.metadata["file"]).read_bytes()
    return locals() | {
        "launch": core.launch,
        "LaunchConfig": core.LaunchConfig,
        "handle": int(stream.handle),
        "config": core.LaunchConfig(grid=-(-n // 128), block=128),
        "peer": core.ObjectCode.from_fatbin(fatbin).get_kernel(variant.symbol),
        "float32": np.float32,
        "int32": np.int32,
        "a32": np.float32(2),
        "n32": np.int32(n),
        "cuLaunchKernel": bindings.cuLaunchKernel,
        "function": bindings.CUfunction(variant.handle()),
        "c_types": (ctypes.c_float, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int) * groups,
        "bound": variant.bind(*(2.0, x, y, n) * groups),
        "bound_to_arrays": variant.bind(*(2.0, foreign_x, foreign_y, n) * groups),
    }


def measure(driver, floor, names, groups, table):
    def in_c(count=CALLS):
        wide = map(ctypes.c_void_p, (names["variant"].handle(), groups, names["x"], names["y"]))
        start = time.perf_counter()
        assert floor.launch_many(*wide, names["n"], ctypes.c_long(count)) == 0
        return time.perf_counter() - start

    timers = {name: timeit.Timer(text, "size = n", globals=names) for name, text in table.items()}
    # Before timing them, see that all rivals make the same launch.
    driver.library.testDriverSetIdle(0)
    in_c(1)
    for timer in timers.values():
        timer.timeit(1)
    launches = [(e.symbol, e.grid, e.block, e.arguments) for e in driver.events("launch")]
    assert launches == [launches[0]] * (len(timers) + 1)
    driver.library.testDriverSetIdle(1)
    rivals = {name: lambda timer=timer: timer.timeit(CALLS) for name, timer in timers.items()}
    return take_turns({**rivals, "C": in_c}, ROUNDS, min)


def main():
    os.environ["TEST_DRIVER_GPUS"] = "90"
    with tempfile.TemporaryDirectory() as folder:
        library = build_driver(folder) / "libcuda.so.1"
        headers = wheel_file("nvidia-cuda-runtime", "cuda.h").parent
        compile_floor = ["cc", "-O2", "-shared", "-fPIC", f"-I{headers}", KERNELS / "floor.c"]
        subprocess.run([*compile_floor, library, "-o", f"{folder}/floor.so"], check=True)
        aotc.build(KERNELS, out=folder, cache=False)
        aotc.build(KERNELS, out=f"{folder}/twin", cache=False)
        driver, floor = Driver(library), ctypes.CDLL(f"{folder}/floor.so")
        sys.path.insert(0, folder)
        package = importlib.import_module("launch_kernels")
        importlib.import_module("cuda.core").Device().set_current()

        print_setting()
        for groups, kernel in ((1, package.four), (4, package.sixteen)):
            names = namespace(package, kernel, groups)
            names["tuned"] = tuned_twin(driver, kernel, groups)
            for kind, table in statements(groups).items():
                seconds = measure(driver, floor, names, groups, table)
                print(f"{f'{4 * groups} arguments, {kind}':54}{'us':>6}{'ratio':>8}")
                for name, time_taken in seconds.items():
                    ratio = time_taken / seconds[PEER]
                    print(f"  {name:52}{time_taken / CALLS * 1e6:6.2f}{ratio:8.2f}")
                print()


if __name__ == "__main__":
    main()
