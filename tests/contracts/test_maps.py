"""The key `maps`, with which a launch makes each tensor map from an array."""

import pytest

from tests.arrays import InterfaceArray
from tests.contracts.test_tensor_maps import decoded
from tests.project import run_bare

FLOAT32, BFLOAT16, TFLOAT32 = 7, 9, 11  # CUtensorMapDataType


def operands(c, m=20, n=8, k=32, dtype="float32"):
    return c.runtime.Buffer((m, k), dtype), c.runtime.Buffer((n, k), dtype)


@pytest.mark.parametrize(
    ("dtype", "code", "size", "swizzle"), [("float32", FLOAT32, 4, 2), ("bfloat16", BFLOAT16, 2, 1)]
)
def test_each_call_encodes_its_own_arrays(c, driver, dtype, code, size, swizzle):
    for m, n, k in ((20, 8, 32), (70, 16, 64), (21, 24, 48)):
        a, b = operands(c, m, n, k, dtype)
        d = c.gemm(a, b)
        assert (d.shape, d.dtype) == ((m, n), "float32")
        assert list(map(decoded, driver.launch().arguments[:3])) == [
            (a.address, (k, m), (size * k,), (16, 8), (1, 1), (code, 0, swizzle, 3, 0)),
            (b.address, (k, n), (size * k,), (16, 8), (1, 1), (code, 0, 0, 0, 1)),
            (d.address, (n, m), (4 * n,), (8, 8), (1, 1), (FLOAT32, 0, 0, 0, 0)),
        ]
    assert c.runtime.fast_path_info(c.gemm) == {"hits": 2, "misses": 1, "reason": ""}


def test_strides_a_batch_and_a_box_that_follows_the_call(c, driver):
    b = InterfaceArray(driver, (8, 8), strides=(48, 4))
    assert c.gemm(InterfaceArray(driver, (2, 3, 8)), b).shape == (2, 3, 8)
    a, b, d = (decoded(each)[1:4] for each in driver.launch().arguments[:3])
    assert (a, b) == (((8, 6), (32,), (16, 8)), ((8, 8), (48,), (8, 8)))
    assert d == ((8, 6), (32,), (8, 8))


def test_a_field_and_a_null_map(c, driver):
    for rows in (8, 9, 10):
        x = c.runtime.Buffer((rows, 16), "float32")
        c.windows({"from": x})
        held, spare = driver.launch().arguments
        expected = x.address, (16, rows), (64,), (8, 4), (1, 2), (TFLOAT32, 0, 0, 0, 0)
        assert (decoded(held), held[128], spare) == (expected, rows, bytes(128))
    assert c.windows._hits == 2
    c.windows({"from": x}, c.runtime.Buffer(64, "uint8"))
    assert decoded(driver.launch().arguments[1])[1:4] == ((64,), (), (16,))


def test_only_a_map_that_is_not_const_counts_as_a_write(c, driver):
    (a, b), d = operands(c), c.runtime.Buffer((20, 8), "float32")
    for stream in (driver.stream(), driver.stream()):
        c.gemm(a, b, d, stream=stream)
    assert (len(a._uses), len(d._uses)) == (3, 1)


@pytest.mark.parametrize(
    ("array", "error", "text"),
    [
        ({"dtype": "i4"}, TypeError, "a: expected an array of float32 .* or bfloat16"),
        ({"offset": 8}, ValueError, "a: array: the address must be aligned to 16 bytes"),
        ({"strides": (132, 4)}, ValueError, "a: array: each outer stride must be a multiple of 16"),
        ({"strides": (4, 80)}, ValueError, "a: array: the last dimension must be contiguous"),
        ({"shape": (20, 16)}, ValueError, "b: dimension 1 is 32, but k is 16"),
        ({"shape": (2, 2, 32), "strides": (512, 128, 4)}, ValueError, "a batch .* contiguous"),
    ],
)
def test_a_wrong_array_fails_before_the_launch(c, driver, array, error, text):
    a, b = InterfaceArray(driver, (20, 32)), InterfaceArray(driver, (8, 32))
    c.gemm(a, b), c.gemm(a, b), driver.events()  # so that the fast path must refuse it too
    wrong = InterfaceArray(driver, **{"shape": (20, 32)} | array)
    with pytest.raises(error, match=text):
        c.gemm(wrong, b)
    assert c.runtime.validate("gemm", wrong, b)
    assert not driver.events("launch")


def test_what_else_no_map_can_be_made_of(c, driver):
    a, b = operands(c)
    with pytest.raises(ValueError, match=r"d: array: each outer stride .* not \(24,\)"):
        c.gemm(a, operands(c, n=6)[1])  # before the output is allocated
    with pytest.raises(TypeError, match="expected an array or None, since a map needs"):
        c.gemm(a.address, b, m=20)
    with pytest.raises(TypeError, match="this bytes cannot be checked against `maps`"):
        c.gemm(bytes(128), b)
    with pytest.raises(ValueError, match="TMA needs sm_90 or later"):
        c.gemm(*(c.runtime.Buffer((8, 32), "float32", device=1) for _ in "ab"))
    assert c.gemm(*operands(c, m=0)).shape == (0, 8)  # an empty grid needs no map
    assert not driver.events("launch")


def test_a_ready_map_is_held_to_the_manifest(c, driver):
    (a, b), make = operands(c), c.runtime.TensorMap
    right = {"box": (8, 16), "swizzle": 64, "l2_promotion": 256}
    for _ in range(3):
        ready = make(a, **right)
        c.gemm(ready, b)
        assert driver.launch().arguments[0] == ready._descriptor
    assert c.gemm._hits == 2
    for wrong, text in [
        ({"box": (16, 16)}, r"box=\(16, 16\), but this variant needs \(8, 16\)"),
        ({"swizzle": 128}, "swizzle=128, but this variant needs 64"),
        ({"data_type": "int32"}, "data_type='int32', but this variant needs 'float32'"),
    ]:
        with pytest.raises(ValueError, match=f"a: the TensorMap has {text}"):
            c.gemm(make(a, **right | wrong), b)
    d = make(c.runtime.Buffer((20, 8), "float32"), (8, 8), readonly=True)
    with pytest.raises(ValueError, match="readonly, but the kernel may store through it"):
        c.gemm(a, b, d)


def test_the_tuners_winner_gets_its_own_box(c, driver):
    a, b = operands(c)
    for variant in c.gemm.variants:
        driver.script(variant.symbol, 4 * variant.params["BM"], 1 / variant.params["BM"])
    with c.runtime.autotune():
        c.gemm(a, b)
    launches = driver.events("launch")
    assert {(each.block[0], decoded(each.arguments[0])[3][1]) for each in launches} == {
        (32, 8),
        (64, 16),
    }
    step = c.gemm.bind(a, b)
    for _ in range(3):
        c.gemm(a, b), step()
    assert [decoded(each.arguments[2])[3] for each in driver.events("launch")] == [(8, 16)] * 6
    assert (c.gemm._hits, step._hits) == (2, 1)
    ready = c.runtime.TensorMap(a, (8, 16), swizzle=64, l2_promotion=256)
    assert c.runtime.choice("gemm", ready, b).source == "given"


def test_a_graph_holds_the_maps(c, driver):
    (a, b), stream = operands(c), driver.stream()
    c.gemm.preload()
    with driver.capturing(stream) as graph:
        outputs = [c.gemm(a, b, stream=stream) for _ in range(3)]
    driver.events()
    driver.replay(graph, stream)
    addresses = [decoded(each.arguments[2])[0] for each in driver.events("launch")]
    assert addresses == [d.address for d in outputs]


def test_blackwell_is_not_told_that_a_small_array_is_large(project, driver, fresh_import):
    source = "#include <cuda.h>\n__global__ void k(const __grid_constant__ CUtensorMap x) {}"
    settings = "maps = { x = { box = 16 } }\nblock = 1\ngrid = 1"
    said = project.kernel(source, settings, targets=["sm_100"]).run("build").stderr
    assert "kernels.toml:6" in said and "it takes arrays of any type" in said
    package = fresh_import("build", "pkg")
    sizes = [2**15, 2**15 - 1, 2**16, 64]
    for size in sizes:
        package.k(package.runtime.Buffer(size, "float32", device=2))
    flags = [each.arguments[0][85 // 8] >> 85 % 8 for each in driver.events("launch")]
    assert (flags, package.k._hits) == ([1, 0, 1, 0], 2)


def test_a_dry_run_checks_the_rules_with_no_gpu(contracts_site):
    script = """
        import contracts as c
        with c.runtime.dry_run() as run:
            print(c.gemm(((4000, 32), "bfloat16"), ((8, 32), "bfloat16")), run.launches[0].grid)
            narrow = (8, 4), "bfloat16"
            print(*c.runtime.validate("gemm", narrow, narrow), sep="\\n")
    """
    assert run_bare(script, [contracts_site]).splitlines() == [
        "Placeholder(shape=(4000, 8), dtype='float32') (132, 1, 1)",
        "gemm: a: array: each outer stride must be a multiple of 16 bytes, not (8,)",
        "gemm: b: box: a row must be a multiple of 16 bytes, not 8",
    ]


def test_a_data_type_does_not_say_which_arrays_a_map_takes(project):
    source = "struct alignas(64) CUtensorMap { long long opaque[16]; };\n"
    source += "__global__ void k(CUtensorMap a, CUtensorMap b) {}"
    maps = (
        'maps.a = { box = 16, data_type = "uint32" }\nmaps.b = { box = 16, data_type = "tfloat32" }'
    )
    said = project.kernel(source, maps).run("build").stderr
    assert "maps.b: it takes arrays of any type of that size" in said and "maps.a" not in said
