"""Every C struct and constant that Python mirrors, against the C compiler.

tests/full/test_foreign_layouts.py has those whose headers come with PyTorch and JAX.
"""

import ctypes
from pathlib import Path
from types import SimpleNamespace

import pytest

from aotc.ptx.c import floats, frames
from aotc.runtime.arrays import dlpack
from aotc.runtime.arrays.dtypes import DTYPES
from aotc.runtime.backends import cuda
from aotc.runtime.backends.cpu import abi as cpu_abi
from aotc.runtime.backends.cuda import param_buffer
from aotc.runtime.driver import memory
from aotc.runtime.fast_path import launch_image, program
from aotc.runtime.symbolic import abi as extension_abi
from aotc.runtime.symbolic.trace import Trace
from tests.c_layouts import assert_c_agrees, layout, packed_as
from tests.driver.build import wheel_file
from tests.toolkit import RUNTIME_WHEEL

NATIVE = Path(__file__).parents[1] / "native"
CPU = [NATIVE / "cpu/runtime.h"]
EXTENSION = [NATIVE / f"{name}.h" for name in ("arithmetic", "instructions", "setup", "tensors")]

CONFIG = param_buffer.CONFIG.pack(*range(1, 11))


def claims_of(module):
    """Those of every struct and integer constant in a module, each under its name in C."""
    claims = {}
    for name, value in vars(module).items():
        if getattr(value, "_fields_", None):
            claims |= layout(value, name)
        elif name.isupper() and isinstance(value, int):
            claims[name] = value
    return claims


def test_the_cpu_runtime(tmp_path):
    assert_c_agrees(tmp_path, CPU, claims_of(cpu_abi) | {"IO_ALIGNMENT": frames.IO_ALIGNMENT})


def test_the_formats_of_the_tensor_cores(tmp_path):
    wide = {t.ptx_name: (t.exponent_bits, t.mantissa_bits) for t in DTYPES.values() if t.ptx_name}
    claims = {}
    for name, (exponent_bits, fraction_bits) in (floats.FORMATS | wide).items():
        claims[f"formats[{name.upper()}].exponent_bits"] = exponent_bits
        claims[f"formats[{name.upper()}].fraction_bits"] = fraction_bits
    assert_c_agrees(tmp_path, [NATIVE / "cpu/products.h"], claims)


def test_the_extension(tmp_path):
    instruction = program._INSTRUCTION.pack(1, 2, 3, 4, 5, -6, -7, -8)
    fields = ".opcode = 1, .result = 2, .left = 3, .right = 4, .otherwise = 5, .min = -6, .max = -7"
    config = ".grid = {1, 2, 3}, .block = {4, 5, 6}, .shared = 7, .stream = (void*)8"
    config += ", .attributes = (void*)9, .attribute_count = 10"
    claims = {
        **claims_of(extension_abi),
        **layout(dlpack._Tensor, "DLTensor"),
        **packed_as(instruction, "Instruction", f"{fields}, .operand.integer = -8"),
        **packed_as(CONFIG, "CUlaunchConfig", config),
        "offsetof(Instruction, otherwise)": program._OTHERWISE,
        "offsetof(CUlaunchConfig, stream)": launch_image._STREAM_OFFSET,
        "offsetof(Launch, image)": ctypes.sizeof(extension_abi.Launch),
        "LARGE_FLAG": cuda._LARGE_FLAG,
        "CUDA_DEVICE": dlpack._CUDA,
    }
    # A trace opens with guards on the counts of positional and keyword arguments.
    positional, keywords = Trace((), {}).instructions
    claims |= {
        "POSITIONAL_COUNT_REGISTER": positional.left,
        "KEYWORD_COUNT_REGISTER": keywords.left,
    }
    assert_c_agrees(tmp_path, EXTENSION, claims)


def test_the_driver(tmp_path):
    config = ".gridDimX = 1, .gridDimY = 2, .gridDimZ = 3, .blockDimX = 4, .blockDimY = 5"
    config += ", .blockDimZ = 6, .sharedMemBytes = 7, .hStream = (void*)8, .attrs = (void*)9"
    copy = ".srcMemoryType = 1, .srcDevice = 2, .srcPitch = 3, .dstMemoryType = 4, .dstDevice = 5"
    copy += ", .dstPitch = 6, .WidthInBytes = 7, .Height = 8"
    claims = packed_as(CONFIG, "CUlaunchConfig", f"{config}, .numAttrs = 10")
    claims |= packed_as(memory._COPY_2D.pack(*range(1, 9)), "CUDA_MEMCPY2D", copy)
    launch = SimpleNamespace(cooperative=True, cluster=(2, 3, 4), dependent=True)
    attributes = [
        "COOPERATIVE, .value.cooperative = 1",
        "CLUSTER_DIMENSION, .value.clusterDim = {2, 3, 4}",
        "PROGRAMMATIC_STREAM_SERIALIZATION, .value.programmaticStreamSerializationAllowed = 1",
    ]
    for data, attribute in zip(param_buffer.attributes_of(launch), attributes, strict=True):
        claims |= packed_as(data, "CUlaunchAttribute", f".id = CU_LAUNCH_ATTRIBUTE_{attribute}")
    assert_c_agrees(tmp_path, [wheel_file(RUNTIME_WHEEL, "cuda.h")], claims)


def test_two_fields_that_change_places_are_noticed(tmp_path):
    first, second, *rest = cpu_abi.Region._fields_
    swapped = type("Region", (ctypes.Structure,), {"_fields_": [second, first, *rest]})
    with pytest.raises(AssertionError, match=r"offsetof\(Region, size\) is 8, not 0"):
        assert_c_agrees(tmp_path, CPU, layout(swapped, "Region"))
