"""`runtime.TensorMap`, against a test driver that knows cuda.h's rules by itself."""

import ctypes
import math
import random
import struct
import sys

import numpy as np
import pytest

from tests.arrays import InterfaceArray
from tests.project import run_bare

# As `Encoded` in tests/driver/tensor_maps.cpp.
ENCODED = struct.Struct("<Q8x4Q5I5I5I6B")


def decoded(data):
    values = ENCODED.unpack_from(data)
    rank = values[21]
    sizes, box, steps = (values[at : at + rank] for at in (5, 10, 15))
    return values[0], sizes, values[1:rank], box, steps, (values[20], *values[22:])


def test_the_driver_gets_the_dimensions_from_the_innermost(c, driver):
    x = InterfaceArray(driver, (2, 10, 64), "f2", strides=(2048, 160, 2))
    modes = {"swizzle": 128, "l2_promotion": 256, "oob_fill": "nan", "element_strides": (1, 2, 1)}
    c.held({"from": c.runtime.TensorMap(x, (1, 8, 64), **modes), "tag": 7})
    (packed,) = driver.launch().arguments
    expected = x.address, (64, 10, 2), (160, 2048), (64, 8, 1), (1, 2, 1), (6, 0, 3, 3, 1)
    assert (decoded(packed), packed[128]) == (expected, 7)


@pytest.mark.parametrize(
    ("shape", "strides"),
    [
        ((2, 4, 200, 64), (102400, 128, 512, 2)),  # (batch, seq, heads, dim), with heads before seq
        ((2, 10, 64), (0, 128, 2)),  # an expanded batch
        ((2, 10, 64), (128, 0, 2)),
        ((10, 64), (16, 2)),  # sliding windows
    ],
)
def test_strides_need_no_order(c, driver, shape, strides):
    x = InterfaceArray(driver, shape, "f2", strides=strides)
    tiles = c.runtime.TensorMap(x, (*[2] * (len(shape) - 1), 64))
    c.held((tiles, 0))
    assert not tiles.readonly
    assert decoded(driver.launch().arguments[0])[1:3] == (shape[::-1], strides[-2::-1])


@pytest.mark.parametrize(
    ("shape", "strides", "is_large"),
    [
        ((256, 128), None, True),  # 128 KiB exactly
        ((256, 124), (512, 4), False),
        ((2, 16), (2**17 - 64, 4), True),
        ((2, 16), (2**17 - 80, 4), False),
        ((1000, 8, 16), (0, 64, 4), False),  # many elements, but little memory
    ],
)
def test_blackwell_is_not_told_that_a_small_array_is_large(c, driver, shape, strides, is_large):
    x = InterfaceArray(driver, shape, strides=strides, device=2)
    descriptor = c.runtime.TensorMap(x, (*[1] * (len(shape) - 1), 16))._descriptor
    assert int.from_bytes(descriptor, "little") >> 85 & 1 == is_large
    assert decoded(descriptor)[:2] == (x.address, shape[::-1])


def test_its_array_gives_the_launch_its_shape_and_stream(c, driver):
    stream = driver.stream()
    with driver.primary():
        for rows in (8, 16, 24):
            x = InterfaceArray(driver, (rows, 16), stream=stream)
            out = c.copy(c.runtime.TensorMap(x, (8, 16)))
            launch = driver.launch()
            assert (launch.stream, launch.grid[0], out.shape) == (stream, rows // 8, (rows, 16))
            assert decoded(launch.arguments[0])[0] == x.address
        assert c.copy._hits == 2
        tiles = c.runtime.TensorMap(x, (8, 16))
        x.interface["shape"] = 12, 32
        with pytest.raises(ValueError, match="map .*has been reshaped since the TensorMap"):
            c.copy(tiles)
        x.interface["data"] = driver.allocate(4096), False
        with pytest.raises(ValueError, match="map .*has moved since the TensorMap was made"):
            c.copy(tiles)


def test_a_launch_counts_as_a_write_unless_the_map_is_readonly(c, driver):
    x, streams = c.runtime.Buffer((8, 16), "float32"), [driver.stream(), driver.stream()]
    for readonly, uses in ((True, 3), (False, 1)):
        for stream in streams:
            c.held((c.runtime.TensorMap(x, (8, 16), readonly=readonly), 0), stream=stream)
        assert len(x._uses) == uses


U4, U4_PADDED, U6 = "16u4_align8b", "16u4_align16b", "16u6_align16b"
CUBE = {"shape": (2, 8, 16), "box": (1, 8, 8)}


@pytest.mark.parametrize(
    ("settings", "rule"),
    [
        ({"shape": (), "box": ()}, "rank must be from 1 to 5, not 0"),
        ({"shape": (1,) * 5 + (4,)}, "rank must be from 1 to 5, not 6"),
        ({"interleave": 16}, "with interleave, the rank must be at least 3, not 2"),
        ({"offset": 8}, "address must be aligned to 16 bytes, not"),
        (
            CUBE | {"offset": 16, "interleave": 32, "swizzle": 32},
            "aligned to 32 bytes with interleave=32",
        ),
        ({"shape": (0, 16)}, "each size must be from 1 to 2..31"),
        ({"shape": (8, 6)}, r"outer stride must be a multiple of 16 bytes, not \(24,\)"),
        ({"strides": (2**40, 4)}, "each stride must be from 0 to below 2..40 bytes"),
        ({"strides": (-64, 4), "offset": 448}, "each stride must be from 0 to below 2..40 bytes"),
        ({"strides": (128, 8)}, "last dimension must be contiguous"),
        ({"box": (257, 8)}, "box: each size must be from 1 to 256"),
        ({"box": (8,)}, "box: expected one for each of 2 dimensions, not 1"),
        ({"box": (8, 2)}, "box: a row must be a multiple of 16 bytes, not 8"),
        ({"box": (8, 16), "swizzle": 32}, "a row must fit the swizzle's 32 bytes, not 64"),
        ({"element_strides": (9, 1)}, "element_strides: each must be from 1 to 8"),
        (CUBE | {"interleave": 32}, "swizzle: it must be 32 with interleave=32"),
        ({"swizzle": 48}, "swizzle: expected one of None, 32, 64, 128"),
        ({"l2_promotion": 32}, "l2_promotion: expected one of"),
        ({"dtype": "i4", "oob_fill": "nan"}, 'oob_fill: "nan" needs a float'),
        (
            {"dtype": "u1", "data_type": U6, "shape": (8, 48), "box": (8, 128)},
            "a multiple of 128 values, not 64",
        ),
        ({"dtype": "u1", "data_type": U6, "shape": (8, 96)}, "last size must be 128"),
        (
            {
                "dtype": "u1",
                "data_type": U4_PADDED,
                "shape": (8, 64),
                "box": (8, 128),
                "swizzle": 64,
            },
            "swizzle: 16u4_align16b takes only",
        ),
        ({"box": (229, 256)}, "box: its float32 values must fit 228 KiB of shared memory"),
        ({"swizzle": "128_atom_32"}, "swizzle: 128_atom_32 needs sm_100 or later"),
        ({"device": 1}, "TMA needs sm_90 or later"),
    ],
)
def test_each_rule_is_named(c, driver, settings, rule):
    settings = {"shape": (8, 16), "box": (8, 8)} | settings
    of_array = ("shape", "dtype", "offset", "strides", "device")
    x = InterfaceArray(
        driver, **{name: settings.pop(name) for name in of_array if name in settings}
    )
    with pytest.raises(ValueError, match=f"^TensorMap: .*{rule}"):
        c.runtime.TensorMap(x, **settings)


def test_python_refuses_exactly_what_the_driver_does(c, driver, monkeypatch):
    """On an sm_100, which has every type and swizzle."""
    generator, memory, verdicts = random.Random(1), driver.allocate(64, device=2), []
    make, pick = c.runtime.TensorMap, generator.choice
    module = sys.modules["contracts.runtime.arrays.tiling"]

    def odd(usual, *others):
        return pick(others) if generator.random() < 0.12 else usual

    for _ in range(1500):
        dtype, kind = pick([("f4", None), ("i2", None), ("u1", U4), ("u1", U4_PADDED), ("u1", U6)])
        rank, size = generator.randrange(1, 6), int(dtype[1])
        shape = *(odd(3, 1, 2**31 + 1, 500) for _ in range(rank - 1)), odd(192, 48, 24, 3)
        dense = [size * math.prod(shape[at + 1 :]) for at in range(rank - 1)]
        x = InterfaceArray(driver, (0,), dtype)
        x.interface |= {
            "shape": shape,
            "strides": (
                *(odd(stride, stride + 16, stride + 8, 16, 0, -32) for stride in dense),
                size,
            ),
            "data": (memory + odd(0, 8, 16), False),
        }
        box = [*(odd(2, 0, 256, 257) for _ in range(rank - 1)), odd(128 if kind else 16, 4, 8, 64)]
        settings = {
            "data_type": kind,
            "element_strides": odd(None, [8] * rank, [0] * rank, [9] * rank),
            "interleave": pick([None, None, 16, 32]),
            "swizzle": pick([None, 32, 64, 128, "128_atom_32_flip_8", "128_atom_64"]),
            "oob_fill": odd("zero", "nan"),
        }
        outcomes = []
        for error in (ValueError, c.runtime.DriverError):
            with monkeypatch.context() as patch:
                if error is not ValueError:
                    patch.setattr(module, "_require", lambda *rule: None)
                    patch.setattr(module, "_check_box", lambda settings: None)
                try:
                    outcomes.append(bool(make(x, box, **settings)))
                except error:
                    outcomes.append(False)
        assert outcomes[0] == outcomes[1] == (not driver.take_refusals()), (shape, box, settings)
        verdicts.append(outcomes[0])
    assert 100 < sum(verdicts) < 1400


def test_what_is_no_device_array(k):
    """This package has no cpu target."""
    for wrong, text in [(256, "an address has no shape"), (np.ones((8, 16), "f4"), "host array")]:
        with pytest.raises(TypeError, match=text):
            k.runtime.TensorMap(wrong, (8, 16))


def test_a_map_for_the_cpu_never_reaches_a_gpu(c):
    tiles = c.runtime.TensorMap(np.ones((8, 16), "f4"), (8, 16))
    with pytest.raises(TypeError, match="host array"):
        c.held((tiles, 0))


def test_a_dry_run_checks_the_rules_with_no_gpu(contracts_site):
    script = """
        import contracts as c
        x = c.runtime.Placeholder((16, 16), "bfloat16")
        with c.runtime.dry_run() as run:
            tiles = c.runtime.TensorMap(x, (8, 16))
            print(c.copy(tiles), run.launches[0].grid)
            try:
                c.runtime.TensorMap(x, (8, 4))
            except ValueError as error:
                print(error)
        print(*c.runtime.validate("held", (tiles, 0))[:1])
    """
    made, refused, later = run_bare(script, [contracts_site]).splitlines()
    assert made == "Placeholder(shape=(16, 16), dtype='float32') (2, 1, 1)"
    assert refused == "TensorMap: box: a row must be a multiple of 16 bytes, not 8"
    assert "the TensorMap was made in a dry run" in later


def test_the_maps_of_cuda_python_and_of_another_package(c, k, driver):
    from cuda.bindings.driver import CUtensorMap
    from cuda.core.utils import StridedMemoryView

    theirs = CUtensorMap()
    ctypes.memmove(theirs.getPtr(), bytes(range(128)), 128)
    k.tensor_map(None, theirs, 0)
    assert driver.launch().arguments[1] == bytes(range(128))

    x = c.runtime.Buffer((10, 16), "float32")
    k.tensor_map(None, c.runtime.TensorMap(x, (8, 16)), 0)
    ours = driver.launch().arguments[1]
    with driver.primary():
        view = StridedMemoryView.from_cuda_array_interface(x, stream_ptr=-1)
        k.tensor_map(None, view.as_tensor_map(box_dim=(8, 16)), 0)
    assert driver.launch().arguments[1] == ours
