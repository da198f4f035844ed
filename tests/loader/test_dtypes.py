"""Each fact in `DTYPES`, held to the library or the header that defines it."""

import re
import struct

import ml_dtypes
import numpy as np
import pytest

from aotc.runtime.arrays import dtypes
from aotc.runtime.arrays.c_names import dtype_named, value_for
from aotc.runtime.arrays.dlpack import DLPackView
from aotc.runtime.arrays.dtypes import ARRAY_DTYPES, DTYPES
from aotc.runtime.arrays.operands import Operands
from aotc.runtime.arrays.tiling import DATA_TYPES
from tests.driver import wheel_file

FLOATS = [dtype for dtype in DTYPES.values() if dtype.kind == "float"]


@pytest.mark.parametrize("ours", ARRAY_DTYPES.values(), ids=repr)
def test_numpy_and_ml_dtypes_have_the_same_names_and_sizes(ours):
    theirs = np.dtype(getattr(ml_dtypes if ours.is_narrow else np, ours.name))
    assert (ours.name, ours.size) == (theirs.name, theirs.itemsize)
    assert dtypes.alignment(ours.name) == theirs.alignment
    assert dtypes.element_type(theirs) == (ours.name, ours.typestr)
    array = np.ones(1, theirs)
    assert Operands(takes_host=True).read(array).dtype == ours.name
    if ours.is_in_numpy:
        assert ours.typestr == theirs.str
        assert ours.part.name == array.real.dtype.name
        assert DLPackView(array, None).dtype == ours.name
    if ours.code:
        assert np.dtype(ours.code) == theirs
        assert struct.pack(ours.code, 1) == array.tobytes()


@pytest.mark.parametrize("ours", FLOATS, ids=repr)
def test_a_floats_bits_and_special_values(ours):
    info = ml_dtypes.finfo(ours.name)
    assert (ours.exponent_bits, ours.mantissa_bits) == (info.nexp, info.nmant)
    assert np.array(ours.largest, f"u{ours.size}").view(ours.name) == info.max
    highest_exponent = (1 << info.nexp) - 1 << info.nmant
    all_ones, top_bit = (1 << info.nexp + info.nmant) - 1, 1 << 8 * ours.size - 1
    encodings = np.array([highest_exponent, all_ones, top_bit], f"u{ours.size}")
    with np.errstate(invalid="ignore"):
        values = encodings.view(ours.name).astype("f8")
    facts = np.isinf(values[0]), np.isnan(values[1]), np.isnan(values[2]), float(info.min) < 0
    assert facts == {
        "ieee": (True, True, False, True),
        "fn": (False, True, False, True),
        "fnuz": (False, False, True, True),
        "fnu": (False, True, False, False),
    }[ours.specials]  # fmt: skip


def test_dlpack_codes_are_those_of_dlpack_h():
    text = wheel_file("cuda-core", "dlpack.h").read_text()
    codes = {name.lower(): int(code) for name, code in re.findall(r"kDL(\w+) = (\d+)U", text)}
    for name, dtype in DTYPES.items():
        code = codes.get(name, codes.get(name.rstrip("0123456789")))
        assert dtype.dlpack_code == code
        assert code is None or dtypes.from_dlpack(code, 8 * dtype.size, 1) == name
    assert dtypes.from_dlpack(codes["int"], 4, 2) == "int4x2"
    assert dtypes.from_dlpack(codes["opaquehandle"], 64, 1) == "DLPack type 3, bits 64"


def test_tensor_map_codes_are_those_of_cuda_h():
    text = wheel_file("nvidia-cuda-runtime", "cuda.h").read_text()
    names = dict.fromkeys(re.findall(r"^ +CU_TENSOR_MAP_DATA_TYPE_(\w+)", text, re.MULTILINE))
    codes = {name: data_type.code for name, data_type in DATA_TYPES.items()}
    assert codes == {name.lower(): code for code, name in enumerate(names)}


def test_each_cpp_name_is_of_one_dtype():
    for name, dtype in DTYPES.items():
        for c_name in dtype.c_names:
            assert dtype_named(c_name) == name
            assert value_for(np.dtype(name), ["Other", c_name]) == c_name


@pytest.mark.parametrize("name", [dtype.name for dtype in FLOATS if dtype.is_narrow])
def test_a_buffer_holds_each_narrow_float(k, name):
    array = np.array([0.5, 2], name)
    with k.runtime.to_device(array) as buffer:
        assert (buffer.dtype, buffer.to_numpy().tolist()) == (name, [0.5, 2])
