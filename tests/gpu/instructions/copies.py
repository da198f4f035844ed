"""TMA, and what a cluster's blocks do to each other's memory. See CLUSTER in harness.cuh.

An oracle takes the array in global memory and the bytes of both blocks' tiles, and changes them.
"""

import functools
import itertools

import numpy as np

from .forms import Instruction, spelled
from .kinds import KINDS, Float
from .memory import updated
from .warpgroups import swizzled

TILE, SCRATCH = 4096, 128  # their bytes
COMPLETE_TX = "mbarrier::complete_tx::bytes"
WAIT = ".reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [barrier], 0; @!p bra again"
AWAIT_STORE = "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0"
DATA_TYPES = {"f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64"}
DATA_TYPES |= {f"{x}{bits}": f"{'u' * (x != 's')}int{bits}" for x in "bus" for bits in (32, 64)}


@functools.cache
def codes(name, count, seed):
    """The bits of numbers of a type. Floats are neither very small nor very large."""
    kind, rng = KINDS[name], np.random.default_rng(seed)
    unsigned = f"u{kind.bits // 8}"
    if not isinstance(kind, Float):
        numbers = rng.integers(0, 2**kind.bits, count, "u8")
        return np.where(rng.random(count) < 0.5, numbers, numbers % 4).astype(unsigned)
    numbers = rng.uniform(0.5, 8, count) * rng.choice([-1, 1], count)
    return np.array([kind.encode(kind.round(x)) for x in numbers.tolist()], unsigned)


class Copy:
    """The array and the tiles hold the type `of`. `settings` are those of the array's map."""

    harness, since, suffix = "CLUSTER", 90, "a"

    def __init__(self, ptx, oracle, of="u32", shape=(256,), box=(4,), **settings):
        self.ptx, self.oracle, self.of = ptx, oracle, of
        self.shape, self.box, self.settings = shape, box, settings

    def memory(self):
        array = codes(self.of, int(np.prod(self.shape)), 0).reshape(self.shape)
        tiles = codes(self.of, 2 * TILE // array.itemsize, 1).view("u1").reshape(2, TILE)
        return array.copy(), tiles.copy()

    def run(self, runtime, launch):
        array, tiles = self.memory()
        array, tiles = runtime.to_device(array), runtime.to_device(tiles.view("u4"))
        output = runtime.to_device(np.zeros((2, (TILE + SCRATCH) // 4), "u4"))
        launch(runtime.TensorMap(array, self.box, **self.settings), array, tiles, output, grid=2)
        return array.to_numpy(), output.to_numpy().view("u1")[:, :TILE]

    def fault(self, output, gpu):
        wanted = self.memory()
        self.oracle(*wanted)
        for place, found, right in zip(("the array", "the tiles"), output, wanted, strict=True):
            found, right = (np.ascontiguousarray(x).view(wanted[0].dtype) for x in (found, right))
            wrong = found != right
            if self.settings.get("oob_fill") == "nan":  # which may be any NaN
                wrong &= ~(np.isnan(found.view(f"f{found.itemsize}")) & (~right == 0))
            if wrong.any():
                return f"`{self.ptx}` with {self.settings} leaves {wrong.sum()} wrong in {place}"
        return None


def expecting(size, ptx):
    """Each block waits for so many bytes."""
    return f"@each mbarrier.arrive.expect_tx.shared.b64 _, [barrier], {size}; {ptx}; {WAIT}"


def reduce(name, old, values):
    """Combines two arrays of bits in place, as the instruction `name` does."""
    i = Instruction(name)
    for at, (x, y) in enumerate(zip(old.tolist(), values.tolist(), strict=True)):
        new = updated("global", i, i.type.decode(x), i.type.decode(y))
        old[at] = i.type.encode(new) if isinstance(i.type, Float) else new % 2**i.type.bits


# ---- Tiles


class Tile:
    """A box at `corner` of an array, which lies `offset` bytes into a block's tile."""

    def __init__(self, of, shape, box, corner, offset=0, **settings):
        self.arguments = {"of": of, "shape": shape, "box": box, **settings}
        self.settings, itemsize = settings, KINDS[of].bits // 8
        steps = settings.get("element_strides", [1] * len(box))
        ranges = (range(at, at + n, step) for at, n, step in zip(corner, box, steps, strict=True))
        places = np.array(list(itertools.product(*ranges)))
        self.is_inside = ((places >= 0) & (places < shape)).all(1)
        self.places = tuple(places[self.is_inside].T)
        row, column = np.divmod(np.arange(len(places)), box[-1])
        span = settings.get("swizzle", 16)
        pitch = span if span > 16 else box[-1] * itemsize
        self.indices = swizzled(offset + row * pitch + column * itemsize, span) // itemsize
        self.size, self.in_shared = len(places) * itemsize, f"[shared+{offset}]"
        self.tensor = f"tensor.{len(box)}d"
        self.coordinates = "{" + ", ".join(map(str, reversed(corner))) + "}"

    def load(self, array, tiles):
        values = array[self.places]
        if self.settings.get("data_type") == "tfloat32":
            tf32 = KINDS["tf32"]
            values = [tf32.encode(tf32.round(x)) for x in values.view("f4").tolist()]
        for tile in tiles.view(array.dtype):
            tile[self.indices] = np.iinfo(array.dtype).max if "oob_fill" in self.settings else 0
            tile[self.indices[self.is_inside]] = values

    def store(self, array, tiles, reduction=None):
        values = tiles.view(array.dtype)[0, self.indices[self.is_inside]]
        if reduction:
            values, given = array[self.places], values
            reduce(f"red.{reduction}.{self.arguments['of']}", values, given)
        array[self.places] = values

    def loading(self, modifiers="", extra="", guard="each", of_map="map"):
        name = f"cp.async.bulk.{self.tensor}.shared::cluster.global.{COMPLETE_TX}{modifiers}"
        operands = f"{self.in_shared}, [{of_map}, {self.coordinates}], [barrier]{extra}"
        return expecting(self.size, f"@{guard} {name} {operands}")

    def storing(self, reduction=None):
        name = f"cp.async.bulk.{self.tensor}.global.shared::cta.bulk_group"
        if reduction:
            name = f"cp.reduce.async.bulk.{self.tensor}.global.shared::cta.{reduction}.bulk_group"
        return f"@leader {name} [map, {self.coordinates}], {self.in_shared}; {AWAIT_STORE}"


def tiles_for_both_ways():
    return [
        Tile("u32", (100,), (64,), (48,)),
        Tile("u8", (9, 48), (5, 32), (6, 32), 128),
        Tile("u16", (3, 5, 24), (2, 4, 16), (2, 3, 16)),
        Tile("u64", (2, 3, 4, 6), (2, 2, 3, 4), (1, 0, 2, 4)),
        Tile("u32", (3, 2, 3, 2, 8), (2, 2, 2, 2, 4), (2, 1, 1, 0, 4)),
        *(Tile("u16", (20, 72), (16, n // 2), (6, 24), swizzle=n) for n in (32, 64, 128)),
        Tile("u32", (20, 40), (16, 32), (0, 0), 384, swizzle=128),  # it swizzles the address
        Tile("u32", (9, 20, 8), (4, 7, 8), (1, 15, 0), element_strides=(2, 3, 1)),
    ]


def tile_loads():
    for tile in [
        *tiles_for_both_ways(),
        Tile("u32", (5, 8), (8, 16), (-2, -4)),
        Tile("u32", (5, 8), (2, 4), (40, 0)),
        Tile("f16", (5, 8), (8, 16), (-1, 0), data_type="float16", oob_fill="nan"),
        Tile("f32", (5, 8), (8, 16), (0, -4), data_type="float32", oob_fill="nan"),
        Tile("f32", (8, 16), (8, 16), (0, 0), data_type="tfloat32"),
        Tile("u32", (20, 40), (16, 16), (0, 0), swizzle=128),  # a narrow row takes the whole span
    ]:
        yield Copy(tile.loading(), tile.load, **tile.arguments)
    tile = Tile("u16", (20, 72), (16, 32), (8, 48), swizzle=64)
    multicast = tile.loading(".multicast::cluster", ", 3", "leader")
    yield Copy(multicast, tile.load, **tile.arguments)
    hints = (
        "prefetch.tensormap [map]; "
        f"cp.async.bulk.prefetch.tensor.2d.L2.global [map, {tile.coordinates}]; "
        "cp.async.bulk.prefetch.L2.global [global], 64; "
        ".reg .b64 policy; createpolicy.fractional.L2::evict_first.b64 policy; "
    )
    yield Copy(hints + tile.loading(".L2::cache_hint", ", policy"), tile.load, **tile.arguments)


def tile_stores():
    for tile in tiles_for_both_ways():
        yield Copy(tile.storing(), tile.store, **tile.arguments)
    names = "add.{u32,s32,u64,f16,bf16,f32} {min,max}.{u32,s32,s64,f16,bf16} {inc,dec}.u32"
    for name in spelled(f"{names} {{and,or,xor}}.{{b32,b64}}"):
        reduction, of = name.split(".")
        tile = Tile(of, (5, 24), (4, 16), (2, 16), data_type=DATA_TYPES[of])
        oracle = functools.partial(tile.store, reduction=reduction)
        yield Copy(tile.storing(reduction), oracle, **tile.arguments)


def changed_maps():
    """Each block narrows a copy of the map to every second row, from the third, of 12 columns."""
    tile = Tile("u32", (4, 12), (6, 16), (0, 0))
    replace = "@each tensormap.replace.tile.{}.shared::cta.b1024.{} [shared+3072], {}".format
    steps = [".reg .b64 low, high, start; add.u64 start, global, 128"]
    for at in range(0, 128, 16):
        steps.append(f"ld.v2.b64 {{low, high}}, [map+{at}]")
        steps.append(f"@each st.shared.v2.b64 [shared+{3072 + at}], {{low, high}}")
    steps += [
        replace("global_address", "b64", "start"),
        replace("global_dim", "b32", "0, 12"),
        replace("global_dim", "b32", "1, 4"),
        replace("global_stride", "b64", "0, 128"),
        replace("box_dim", "b32", "1, 6"),
        "bar.warp.sync -1",
        "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu"
        ".sync.aligned [scratch], [shared+3072], 128",
        "fence.proxy.tensormap::generic.acquire.gpu [scratch], 128",
        tile.loading(of_map="scratch"),
        *(f"@each st.shared.v2.b64 [shared+{3072 + at}], {{0, 0}}" for at in range(0, 128, 16)),
    ]

    def oracle(array, tiles):
        tile.load(array[2::2, :12], tiles)
        tiles[:, 3072:3200] = 0

    yield Copy("; ".join(steps), oracle, "u32", (10, 16), (2, 16))


# ---- Copies with no map, and the other block's memory


def bulk_copies():
    def load(array, tiles):
        tiles[:, 16:416] = array.view("u1")[32:432]

    def store(array, tiles, name=None):
        old, values = array.view("u1")[32:432], tiles[0, 16:416]
        if name:
            reduce(name, old.view(array.dtype), values.view(array.dtype))
        else:
            old[:] = values

    def send(array, tiles, name=None):
        for old, values in zip(tiles[:, 1024:1424], tiles[::-1, 16:416], strict=True):
            if name:
                reduce(name, old.view(array.dtype), values.view(array.dtype))
            else:
                old[:] = values

    name = f"cp.async.bulk.shared::cluster.global.{COMPLETE_TX}"
    operands = "[shared+16], [global+32], 400, [barrier]"
    yield Copy(expecting(400, f"@each {name} {operands}"), load)
    yield Copy(expecting(400, f"@leader {name}.multicast::cluster {operands}, 3"), load)

    reductions = ".add.{u32,u64,f32,f64,noftz.f16,noftz.bf16} .{min,max}.{s32,u64,f16} .xor.b64"
    for suffix in ["", *spelled(reductions)]:
        name = f"cp{'.reduce' * bool(suffix)}.async.bulk.global.shared::cta.bulk_group{suffix}"
        ptx = f"@leader {name} [global+32], [shared+16], 400; {AWAIT_STORE}"
        oracle = functools.partial(store, name=suffix and name)
        yield Copy(ptx, oracle, suffix.rpartition(".")[2] or "u32", box=(8,))
    for suffix in ("", ".add.u64", ".min.s32", ".inc.u32", ".or.b32"):
        name = f"cp{'.reduce' * bool(suffix)}.async.bulk.shared::cluster.shared::cta"
        name += f".{COMPLETE_TX}{suffix}"
        ptx = expecting(400, f"@each {name} [peer+1024], [shared+16], 400, [peer_barrier]")
        oracle = functools.partial(send, name=suffix and name)
        yield Copy(ptx, oracle, suffix.rpartition(".")[2] or "u32")


def peers():
    """Each block reads its words at 0, and changes those at 64, of its own tile or the other's."""

    def form(ptx, words):
        def oracle(array, tiles):
            before = tiles.view("u4").tolist()
            for rank, tile in enumerate(tiles.view("u4")):
                new = words(rank, before[rank], before[1 - rank])
                tile[16 : 16 + len(new)] = [word % 2**32 for word in new]

        declared = ".reg .b32 r<4>; .reg .b64 any; .reg .pred q; ld.shared.v4.b32 {r0, r1, r2, r3}"
        return Copy(f"{declared}, [shared]; {ptx}", oracle)

    keep = "@each st.shared.v4.b32 [shared+64], {r0, r1, r2, r3}"
    for ptx, words in [
        (f"ld.shared::cluster.v4.b32 {{r0, r1, r2, r3}}, [peer]; {keep}", lambda n, a, b: b[:4]),
        ("@each st.shared::cluster.v2.b32 [peer+64], {r0, r1}", lambda n, a, b: b[:2]),
        ("@each red.shared::cluster.add.u32 [peer+64], r0", lambda n, a, b: [a[16] + b[0]]),
        (
            "mapa.u64 any, any_shared, other; @each atom.max.u32 r1, [any+64], r0",
            lambda n, a, b: [max(a[16], b[0])],
        ),
        (
            "mapa.u64 any, any_shared, other; getctarank.u64 r0, any; "
            "getctarank.shared::cluster.u32 r1, shared; "
            "isspacep.shared::cluster q, any; selp.b32 r2, 1, 0, q; "
            f"isspacep.shared::cta q, any; selp.b32 r3, 1, 0, q; {keep}",
            lambda n, a, b: [1 - n, n, 1, 0],
        ),
        (
            "mov.u32 r0, %cluster_ctarank; mov.u32 r1, %cluster_nctarank; "
            f"mov.u32 r2, %cluster_ctaid.x; mov.u32 r3, %nclusterid.x; {keep}",
            lambda n, a, b: [n, 2, n, 1],
        ),
        (
            "@each st.shared::cluster.b32 [peer+64], r0; "
            "@each mbarrier.arrive.release.cluster.shared::cluster.b64 _, [peer_barrier]; "
            f"{WAIT.replace('.parity', '.parity.acquire.cluster')}; "
            "ld.shared.b32 r1, [shared+64]; @each st.shared.b32 [shared+68], r1",
            lambda n, a, b: [b[0], b[0]],
        ),
    ]:
        yield form(ptx, words)
    for name, size, value, words in [
        ("st.async.{}.b32", 4, "r0", lambda n, a, b: b[:1]),
        ("st.async.{}.v4.b32", 16, "{r0, r1, r2, r3}", lambda n, a, b: b[:4]),
        ("red.async.relaxed.cluster.{}.add.u32", 4, "r0", lambda n, a, b: [a[16] + b[0]]),
        ("red.async.relaxed.cluster.{}.xor.b32", 4, "r1", lambda n, a, b: [a[16] ^ b[1]]),
    ]:
        name = name.format(f"shared::cluster.{COMPLETE_TX}")
        yield form(expecting(size, f"@each {name} [peer+64], {value}, [peer_barrier]"), words)


TABLES = [tile_loads, tile_stores, changed_maps, bulk_copies, peers]
