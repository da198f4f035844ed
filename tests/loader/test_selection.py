"""Which variant a call gets, and what a variant tells of itself."""

import inspect
import struct

import pytest

from tests.arrays import InterfaceArray


@pytest.mark.parametrize(
    ("dtype", "params"),
    [
        ("f4", {"T": "float", "BLOCK": 128}),
        ("f2", {"T": "__half", "BLOCK": 128}),
        ("V2", {"T": "__nv_bfloat16", "BLOCK": 128}),
        ("f8", {"T": "double", "BLOCK": 256}),  # the first that `where` allows
    ],
)
def test_arrays_imply_the_type_and_a_tuned_param_takes_its_first_value(k, driver, dtype, params):
    x = InterfaceArray(driver, dtype=dtype)
    k.axpy(2.0, x, x, 1000)
    launch = driver.launch()
    assert launch.symbol == k.axpy.variant(**params).symbol
    assert (launch.block[0], launch.grid[0]) == (params["BLOCK"], -(-1000 // params["BLOCK"]))


def test_arguments_and_params_go_by_name(k, driver):
    k.axpy(n=1000, y=512, x=256, a=2.0, T="float", BLOCK=256)
    launch = driver.launch()
    assert launch.arguments[1:3] == [struct.pack("Q", 256), struct.pack("Q", 512)]
    assert launch.grid == (4, 1, 1)


def test_addresses_imply_nothing(k):
    choices = "T is one of 'float', 'double', '__half', '__nv_bfloat16'"
    for call in (lambda: k.axpy(2.0, 256, 256, 1), k.axpy.variant):
        with pytest.raises(TypeError, match=f"^axpy: choose a variant by keyword: {choices}$"):
            call()


def test_a_type_that_was_not_built_lists_those_that_were(k, driver):
    x, y = InterfaceArray(driver, dtype="i4"), InterfaceArray(driver)
    with pytest.raises(TypeError, match=r"x: .*not int32.*T=float, T=double, T=__half"):
        k.axpy(2.0, x, x, 1)
    with pytest.raises(
        TypeError, match=r"y: expected an array of float64 \(double\*\), not float32"
    ):
        k.axpy(2.0, InterfaceArray(driver, dtype="f8"), y, 1)
    with pytest.raises(TypeError, match=r"x: expected an array of float64 .*not float32"):
        k.axpy(2.0, y, y, 1, T="double")


def test_a_value_that_was_not_built_lists_those_that_were(k):
    with pytest.raises(ValueError, match=r"BLOCK=128 and T='double'; the choices are 256$"):
        k.axpy.variant(T="double", BLOCK=128)
    with pytest.raises(ValueError, match=r"T=\['float'\]"):
        k.axpy.variant(T=["float"])
    with pytest.raises(TypeError, match="unexpected keyword 'BLOK'"):
        k.axpy(2.0, 256, 256, 1, T="float", BLOK=128)


def test_arrays_overrule_a_default_type_but_no_other_default(k, driver):
    k.activate(256)
    assert driver.launch().symbol == k.activate.variant(T="float", OP="Gelu").symbol
    k.activate(InterfaceArray(driver, dtype="f8"))
    assert driver.launch().symbol == k.activate.variant(T="double", OP="Gelu").symbol
    with pytest.raises(ValueError, match="no variant was built with OP='Gelu'"):
        k.activate(InterfaceArray(driver, dtype="f2"))


def test_variants_may_differ_in_their_arguments(k, driver):
    x = InterfaceArray(driver, dtype="f8")
    k.scale(x, 2, stream=2)
    launch = driver.launch()
    assert (launch.arguments[1:], launch.stream) == ([struct.pack("d", 2)], 2)
    k.scale.bind(256, by=2.0, bias=None, T="float")()
    assert driver.launch().arguments[1:] == [bytes(8), struct.pack("f", 2)]
    with pytest.raises(TypeError, match=r"expected the arguments \(x, bias, by\)$"):
        k.scale(x, 2, BIAS=True)


def test_a_variant_describes_itself(k, driver):
    variant = k.axpy.variant(T="__half", BLOCK=256)
    assert variant is k.axpy.variants[4]
    assert variant.name == "axpy[T=__half, BLOCK=256]"
    assert variant.params == {"T": "__half", "BLOCK": 256}
    assert str(variant.signature) == "(float a, const __half* x, __half* y, int n)"
    assert variant.metadata["id"] == variant.id
    assert variant.metadata["targets"] == ["sm_80", "sm_90", "compute_90"]
    assert variant.metadata["entry"] == "axpy<__half, 256>"
    assert variant.metadata["compiler"].startswith("NVRTC ")
    assert len({v.id for v in k.axpy.variants}) == 7
    assert k.axpy.params == {
        "T": ("float", "double", "__half", "__nv_bfloat16"),
        "BLOCK": (128, 256),
    }
    with driver.primary(1):
        registers = driver.get("cuFuncGetAttribute", 4, variant.handle())
    assert registers == variant.metadata["resources"]["sm_80"]["registers"]


def test_an_id_is_the_same_in_every_release(k):
    assert k.axpy.variant(T="float", BLOCK=128).id == "29674916a97c654a"


def test_signatures_and_docstrings_are_real(k):
    parameters = inspect.signature(k.axpy).parameters
    assert list(parameters)[:8] == ["a", "x", "y", "n", "T", "BLOCK", "grid", "block"]
    assert parameters["n"].annotation == "int"
    assert "stream" in inspect.signature(k.axpy.variant(T="float")).parameters
    assert "axpy(float a, const double* x, double* y, int n)" in inspect.getdoc(k.axpy)
