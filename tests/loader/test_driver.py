"""The test driver itself: NVIDIA's client agrees with ours through it, and it does refuse."""

import ctypes
import re
from pathlib import Path

import numpy as np
import pytest
from cuda import core

from aotc.runtime import driver as bindings
from aotc.runtime.targets import runs_on
from tests.driver import wheel_file


def fatbin_of(package, variant):
    return (Path(package.__file__).parent / variant.metadata["file"]).read_bytes()


def test_cuda_core_sends_the_same_bytes(k, driver):
    axpy, reals = k.axpy.variant(T="float", BLOCK=256), k.reals.variant()
    device = core.Device(0)
    device.set_current()
    try:
        stream = device.create_stream()
        for variant, config, ours, theirs in [
            (
                axpy,
                (4, 256),
                (0.1, 4096, 2**62, 1000),
                (np.float32(0.1), 4096, 2**62, np.int32(1000)),
            ),
            (reals, (1, 1), (0.1, 0.2, 0.3), (np.float32(0.1), np.float64(0.2), np.float16(0.3))),
        ]:
            kernel = core.ObjectCode.from_fatbin(fatbin_of(k, variant)).get_kernel(variant.symbol)
            core.launch(stream, core.LaunchConfig(grid=config[0], block=config[1]), kernel, *theirs)
            variant(*ours, stream=stream)
            first, second = driver.events("launch")
            assert first == second
    finally:
        driver.call("cuCtxSetCurrent", None)


def test_every_prototype_matches_cuda_h():
    header = wheel_file("nvidia-cuda-runtime", "cuda.h").read_text()
    renamed = dict(re.findall(r"#define (cu\w+) +(?:__CUDA_API_PT\w+\()?(cu\w+)", header))
    declared = {}
    for name, parameters in re.findall(r"^CUresult CUDAAPI\s(cu\w+)\(([^)]*)\);", header, re.M):
        declared.setdefault(renamed.get(name, name), parameters)
    declared["cuEventElapsedTime"] = declared.get("cuEventElapsedTime_v2")  # of the same type
    (declared["cuStreamGetCaptureInfo_v2"],) = re.findall(r"CaptureInfo_v2\((.*)\);", header)
    words = r"unsigned int|int|cuuint32_t|CUdevice|CUresult|CU\w+_attribute|CUjitInputType"
    narrow = rf"({words}|CUtensorMap\w+) \w+"
    widths = {r"unsigned char \w+": 1, r"unsigned short \w+": 2, narrow: 4, ".*": 8}
    for name, argtypes in bindings._PROTOTYPES.items():
        parameters = [p.strip() for p in declared[name].split(",") if p != "void"]
        sizes = [
            next(n for each, n in widths.items() if re.fullmatch(each, p, re.S)) for p in parameters
        ]
        assert sizes == [ctypes.sizeof(argtype) for argtype in argtypes], name


def test_it_refuses_what_a_real_driver_would(k, driver):
    def launch(function, grid=1, block=1, shared=0, stream=None):
        handles = [ctypes.c_void_p(handle) for handle in (function, stream)]
        shape = grid, 1, 1, block, 1, 1, shared
        return driver.library.cuLaunchKernel(handles[0], *shape, handles[1], None, None)

    bare, gain = k.bare.variant().handle(device=0), k.gain.variant().handle(device=0)
    module, image = ctypes.c_void_p(), fatbin_of(k, k.paired.variant())
    assert launch(bare) == 201
    with driver.primary(1):
        assert launch(bare) == 400
        assert driver.library.cuModuleLoadData(ctypes.byref(module), image) == 209
    with driver.primary(0):
        assert launch(bare) == 0
        assert launch(bare, stream=driver.stream(device=1)) == 400
        assert launch(bare, grid=0) == launch(bare, block=1025) == launch(bare, shared=49153) == 1
        assert launch(gain) == 1  # no parameters
        assert driver.library.cuModuleLoadData(ctypes.byref(module), image) == 0
        assert (
            driver.library.cuModuleGetFunction(ctypes.byref(ctypes.c_void_p()), module, b"x") == 500
        )
    assert len(driver.take_refusals()) == 9


@pytest.mark.parametrize(
    ("target", "capabilities"),
    [
        ("sm_80", [80, 86, 89]),
        ("sm_86", [86, 89]),
        ("sm_87", [87]),
        ("sm_90a", [90]),
        ("compute_90a", [90]),
        ("sm_100", [100, 103]),
        ("sm_100a", [100]),
        ("compute_100f", [100, 103]),
        ("sm_120f", [120, 121]),
        ("compute_103", [103, 110, 120, 121]),
    ],
)
def test_which_target_runs_where(target, capabilities):
    gpus = [75, 80, 86, 87, 89, 90, 100, 103, 110, 120, 121]
    assert [gpu for gpu in gpus if runs_on(target, gpu)] == capabilities
