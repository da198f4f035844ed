"""Host time of one launch, against a driver that does nothing, beside the fastest other launchers.

With AOTC_NO_FAST_PATH=1 it measures the Python path.
"""

import ctypes
import importlib
import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import tvm_ffi

import aotc
from benchmarks.harness import print_setting, print_table
from benchmarks.host_time import CALLS, KERNELS, N, measure
from tests.cuda_tensors import on_gpu
from tests.driver import Driver, build_driver, wheel_file

CORE = "cuda.core.launch"


class ForeignArray:
    """The least that CuPy or Numba does: it makes a new dict each time that it is asked."""

    def __init__(self, buffer):
        self.address, self.shape = buffer.address, buffer.shape

    @property
    def __cuda_array_interface__(self):
        return {"version": 3, "shape": self.shape, "typestr": "<f4", "data": (self.address, False)}


def tables(groups):
    """By title, the statements that make one launch of `groups` times (float, x, y, int)."""

    def repeated(text):
        return ", ".join([text] * groups)

    def ours(pointers, launcher="kernel", options=""):
        return f"{launcher}({repeated(f'2.0, {pointers}, n')}{options})"

    def by_core(pointers):
        scalars = repeated(f"float32(2.0), {pointers}, int32(n)")
        return f"launch(stream, LaunchConfig(grid=-(-n // 128), block=128), peer, {scalars})"

    def changing(launcher, source):
        return f"x, y, n = next({source}); " + ours("x, y", launcher)

    tensors, foreign = "tensor_x, tensor_y", "foreign_x, foreign_y"
    return {
        "tensors": {
            "tvm-ffi": ours(tensors, "by_tvm"),
            "aotc": ours(tensors),
            "aotc, a variant": ours(tensors, "variant"),
            "aotc, a tuned kernel": ours(tensors, "tuned"),
            "aotc, with stream=": ours(tensors, options=", stream=handle"),
            "aotc, bound": "bound_to_tensors()",
        },
        "new tensors and size each call": {
            "tvm-ffi": changing("by_tvm", "floats"),
            "aotc": changing("kernel", "floats"),
        },
        "new tensors, size and dtype each call": {
            "tvm-ffi": changing("by_tvm", "mixed"),
            "aotc": changing("kernel", "mixed"),
        },
        "addresses and Buffers": {
            CORE: by_core("address_x, address_y"),
            f"{CORE}, all reused": (
                f"launch(stream, config, peer, {repeated('a32, address_x, address_y, n32')})"
            ),
            "aotc, addresses": ours("address_x, address_y"),
            "aotc, addresses, a variant": ours("address_x, address_y", "variant"),
            "aotc, addresses, bound": "bound()",
            "aotc, Buffers": ours("buffer_x, buffer_y"),
        },
        "__cuda_array_interface__": {
            CORE: by_core("address_x, address_y"),
            "aotc": ours(foreign),
            "reading the interfaces, no launch": repeated(
                "foreign_x.__cuda_array_interface__, foreign_y.__cuda_array_interface__"
            ),
        },
    }


def tuned_twin(driver, kernel, groups):
    """The same kernel in a second package, tuned so that it makes the same launch."""
    package = importlib.import_module("twin.launch_kernels")
    twin, x = getattr(package, kernel.name), package.runtime.Buffer(N, "float32")
    driver.script(twin.variant().symbol, 256, 1.0)
    with package.runtime.autotune():
        twin(*(2.0, x, x, N) * groups)
    assert package.runtime.choice(twin, *(2.0, x, x, N) * groups).source == "tuned"
    driver.events()
    return twin


def changing_problems(address, dtypes):
    """A thousand pairs of tensors, each of another size and place, over and over."""
    problems = []
    for at, dtype in zip(range(CALLS), itertools.cycle(dtypes), strict=False):
        like = torch.empty(size := 1 + at * 7919 % 5000, dtype=dtype)
        problems.append((on_gpu(like, address + 16 * at), on_gpu(like, address + 32 * at), size))
    return itertools.cycle(problems)


def namespace(package, kernel, groups, launcher):
    from cuda import core

    variant = kernel.variant()
    buffer_x, buffer_y = (package.runtime.Buffer(N, "float32") for _ in "xy")
    address_x, address_y = buffer_x.address, buffer_y.address
    like = torch.empty(N)
    tensor_x, tensor_y = on_gpu(like, address_x), on_gpu(like, address_y)
    distinct = [(2.0, on_gpu(like, address_x), on_gpu(like, address_y), N) for _ in range(groups)]
    stream = core.Device().create_stream()
    fatbin = (Path(package.__file__).parent / variant.metadata["file"]).read_bytes()
    launcher.set_kernels(variant.handle(), kernel.variant(T="double").handle())
    return locals() | {
        "by_tvm": launcher[kernel.name],
        "foreign_x": ForeignArray(buffer_x),
        "foreign_y": ForeignArray(buffer_y),
        "floats": changing_problems(address_x, [torch.float32]),
        "mixed": changing_problems(address_x, [torch.float32, torch.float64]),
        "launch": core.launch,
        "LaunchConfig": core.LaunchConfig,
        "handle": int(stream.handle),
        "config": core.LaunchConfig(grid=-(-N // 128), block=128),
        "peer": core.ObjectCode.from_fatbin(fatbin).get_kernel(variant.symbol),
        "float32": np.float32,
        "int32": np.int32,
        "a32": np.float32(2),
        "n32": np.int32(N),
        "bound": variant.bind(*(2.0, address_x, address_y, N) * groups),
        "bound_to_tensors": variant.bind(*itertools.chain(*distinct)),
    }


def timed(function, *arguments):
    def run():
        start = time.perf_counter()
        assert function(*arguments) == 0
        return time.perf_counter() - start

    return run


def in_c(floor, names, groups):
    pointers = names["variant"].handle(), groups, names["address_x"], names["address_y"]
    return timed(floor.launch_many, *map(ctypes.c_void_p, pointers), N, ctypes.c_long(CALLS))


def measure_structs(driver, package):
    tensors = [on_gpu(torch.empty(N), 256 * at) for at in range(1, 5)]
    values = [*tensors, *range(1000, 1023), 0.125, 30.0, 0.0, True, False, False]
    names = {f"v{at}": value for at, value in enumerate(values)}
    listed, params = ", ".join(names), package.by_struct.Params(*values)
    table = {
        "plain arguments": f"by_values({listed})",
        "a struct": "by_struct(params)",
        "a struct that is made for each call": f"by_struct(Params({listed}))",
    }
    names |= {"by_values": package.by_values, "by_struct": package.by_struct}
    names |= {"params": params, "Params": type(params)}
    print_table(
        "33 values, of which 4 tensors", measure(driver, names, table, are_alike=False), "us"
    )


def measure_maps(driver, package, floor):
    shape = 256, 512
    buffers = [package.runtime.Buffer(shape, "float32") for _ in range(4)]
    tensors = [on_gpu(torch.empty(shape), buffer.address) for buffer in buffers]
    names = dict(zip("abcd", tensors, strict=True))
    names |= {"by_pointers": package.by_pointers, "by_maps": package.by_maps}
    table = {"four pointers": "by_pointers(a, b, c, d)", "four maps": "by_maps(a, b, c, d)"}
    encodings = "the driver's four encodings, in C, no launch"
    more = {encodings: timed(floor.encode_many, ctypes.c_void_p(buffers[0].address), *shape, CALLS)}
    seconds = measure(driver, names, table, are_alike=False, more=more)
    seconds["four maps, less the encodings"] = seconds["four maps"] - seconds[encodings]
    print_table("four tensors with shapes", seconds, "us")


def compile_peers(folder, library):
    shared = ["-O2", "-shared", "-fPIC", "-Wall", "-Werror"]
    shared += ["-isystem", wheel_file("nvidia-cuda-runtime", "cuda.h").parent]
    subprocess.run(
        ["cc", *shared, KERNELS / "floor.c", library, "-o", folder / "floor.so"], check=True
    )
    tvm = Path(tvm_ffi.__file__).parent
    inputs = [KERNELS / "tvm_launcher.cpp", library, tvm / "lib/libtvm_ffi.so"]
    options = ["-std=c++20", "-isystem", tvm / "include", "-o", folder / "tvm.so"]
    subprocess.run(["c++", *shared, *inputs, *options], check=True)
    return ctypes.CDLL(folder / "floor.so"), tvm_ffi.load_module(str(folder / "tvm.so"))


def main():
    os.environ["TEST_DRIVER_GPUS"] = "90"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        library = build_driver(folder) / "libcuda.so.1"
        driver = Driver(library)
        floor, launcher = compile_peers(folder, library)
        # With the cpu target too, as the README's package has.
        for out in (folder, folder / "twin"):
            aotc.build(KERNELS, out=out, targets=["sm_90", "cpu"])
        sys.path.insert(0, name)
        package = importlib.import_module("launch_kernels")
        importlib.import_module("cuda.core").Device().set_current()

        print_setting()
        for groups, kernel in ((1, package.four), (4, package.sixteen)):
            names = namespace(package, kernel, groups, launcher)
            names["tuned"] = tuned_twin(driver, kernel, groups)
            for title, table in tables(groups).items():
                more = (
                    {"C, with no Python": in_c(floor, names, groups)} if title == "tensors" else {}
                )
                seconds = measure(driver, names, table, more=more)
                print_table(f"{4 * groups} arguments, {title}", seconds, "us")
        measure_structs(driver, package)
        measure_maps(driver, package, floor)


if __name__ == "__main__":
    main()
