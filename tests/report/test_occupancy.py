"""Occupancy, held to NVIDIA's cuda_occupancy.h."""

import ctypes
import itertools
import random
import subprocess
from pathlib import Path

import pytest

import aotc
from aotc.report.occupancy import MULTIPROCESSORS, Demand, largest_block, occupancy
from aotc.report.views.charts import HEIGHT, WIDTH, curves
from tests.driver import wheel_file

# NVIDIA's table has no entry for the others.
CAPABILITIES = sorted(MULTIPROCESSORS.keys() - {35, 72, 101})
RESOURCES = ("warps", "registers", "shared", "blocks", "barriers")


@pytest.fixture(scope="module")
def oracle(tmp_path_factory):
    library = tmp_path_factory.mktemp("oracle") / "oracle.so"
    include = wheel_file("nvidia-cuda-runtime", "cuda_occupancy.h").parent
    folders = [f"-isystem{include}", f"-isystem{include / 'cccl'}"]
    source = Path(__file__).parent / "oracle.cpp"
    subprocess.run(
        ["c++", "-std=c++17", "-shared", "-fPIC", *folders, source, "-o", library], check=True
    )
    function, answer = ctypes.CDLL(str(library)).occupancy, (ctypes.c_int * 7)()

    def ask(demand):
        """The percentage, the blocks, and what limits them."""
        assert function(*demand[:5], answer) == 0
        blocks, most_threads, *limits = answer
        percent = 100 * blocks * -(-demand.threads // 32) * 32 / most_threads
        tightest = [name for name, n in zip(RESOURCES, limits, strict=True) if n == blocks]
        return percent, blocks, tuple(tightest)

    return ask


def sweep(capability, samples):
    """Each resource by itself, across its steps, and then mixtures of them."""
    base = Demand(capability, threads=64, registers=16, shared=0)
    most = MULTIPROCESSORS[capability].block_shared_kib * 1024
    yield from (base._replace(threads=n + more) for n in range(0, 1024, 32) for more in (1, 32))
    for threads, registers in itertools.product((32, 96, 1024), range(1, 256)):
        yield base._replace(threads=threads, registers=registers)
    for shared, more in itertools.product(range(0, most + 1, 512), (0, 1)):
        yield base._replace(shared=shared + more)
    yield from (base._replace(barriers=barriers) for barriers in range(17))
    yield from mixtures(capability, samples)


def mixtures(capability, samples):
    pick = random.Random(capability).randint
    for _ in range(samples):
        shared = pick(0, 1 << pick(8, 18))
        yield Demand(capability, pick(1, 1024), pick(8, 1 << pick(5, 8)) - 1, shared, pick(0, 4))


@pytest.mark.parametrize("capability", CAPABILITIES)
def test_occupancy_and_its_limits(oracle, capability):
    for demand in sweep(capability, 1000):
        found = occupancy(demand)
        assert (found.percent, found.blocks, found.limited_by) == oracle(demand), demand


@pytest.mark.parametrize("capability", CAPABILITIES)
def test_the_next_step_is_true_and_no_larger_than_it_must_be(oracle, capability):
    for demand in mixtures(capability, 150):
        now, step = oracle(demand)[0], occupancy(demand).next
        if step is None:
            leanest = demand._replace(registers=1, shared=0, barriers=min(1, demand.barriers))
            others = [leanest, *(demand._replace(threads=n) for n in range(32, 1025, 32))]
            assert max(oracle(other)[0] for other in others) <= now, demand
            continue
        cuts = {name: getattr(step, name) for name in ("registers", "shared", "barriers")}
        after = demand._replace(
            threads=step.block or demand.threads,
            **{name: getattr(demand, name) - cut for name, cut in cuts.items()},
        )
        assert now < step.percent == oracle(after)[0], demand
        for name in filter(cuts.get, cuts):
            assert oracle(after._replace(**{name: getattr(after, name) + 1}))[0] == now, demand


def test_the_largest_block(oracle):
    for capability, registers in itertools.product((53, 75, 90), range(1, 256)):
        most = largest_block(capability, registers)
        assert oracle(Demand(capability, most, registers, 0))[1] > 0
        assert most == 1024 or oracle(Demand(capability, most + 1, registers, 0))[1] == 0


def test_advice_in_words():
    def advice(*demand, **more):
        return str(occupancy(Demand(*demand, **more)).next)

    assert advice(90, 256, 48, 0) == "8 fewer registers gives 75%"
    assert advice(86, 256, 32, 17_000) == "1,000 fewer shared bytes gives 100%"
    assert advice(90, 32, 32, 0) == "a block of 64 gives 100%"
    assert advice(90, 32, 32, 0, is_block_fixed=True) == "None"
    assert occupancy(Demand(90, 256, 32, 0, max_threads=128)).limited_by == ("launch bounds",)
    assert occupancy(Demand(999, 256, 32, 0)) is None


def test_a_curve_steps_where_the_oracle_does(oracle):
    demand = Demand(86, 256, 48, 9000)
    for curve, (field, most) in zip(
        curves(demand),
        {"threads": 1024, "registers": 255, "shared": 99 * 1024}.items(),
        strict=True,
    ):
        steps = [tuple(map(float, step.split("H"))) for step in curve.path.split("V")[1:]]
        for value in range(5, most, most // 20):
            y = next(y for y, x in steps if x >= round(WIDTH * value / most, 1))
            expected = oracle(demand._replace(**{field: value}))[0]
            assert 100 - 100 * y / HEIGHT == pytest.approx(expected, abs=0.1)


def test_a_kernel_is_judged_at_its_own_block_and_shared_memory(project, oracle):
    settings = 'params = { B = [32, 96] }\nblock = ["B", 2]\nshared = "B * 400"'
    project.kernel(settings=settings, targets=["sm_80"]).build()

    def judged(**options):
        rows = aotc.inspect(**options).functions
        return [(row.occupancy.percent, row.occupancy.blocks) for row in rows]

    def expected(capability, *shapes):
        return [oracle(Demand(capability, block, 16, shared))[:2] for block, shared in shapes]

    assert judged() == expected(80, (64, 12_800), (192, 38_400))
    assert judged(gpu="RTX 4090") == expected(89, (64, 12_800), (192, 38_400))
    assert judged(block=512, shared=50_000) == expected(80, (512, 50_000)) * 2
    assert project.inspect()["functions"][0]["occupancy"] == {
        "percent": 37.5,
        "blocks": 12,
        "limited_by": ["shared"],
        "next": {"percent": 40.62, "registers": 0, "shared": 1024, "barriers": 0, "block": None},
    }
