"""`mma` and `wmma`, and the instructions that move their matrices. See TILES in harness.cuh."""

import functools
import re

import numpy as np

from . import operands, tensor_cores
from .forms import Instruction, spelled
from .kinds import KINDS, Float
from .memory import PLACES

TILE, LANE = 2048, 64  # their bytes
LANES = np.arange(32)[:, None]
GROUP, MEMBER = LANES >> 2, LANES % 4


def bytes_of(codes, bits):
    """Packs each row of codes."""
    spread = codes.astype("u8")[..., None] >> np.arange(bits, dtype="u8") & 1
    return np.packbits(spread.reshape(len(codes), -1).astype("u1"), axis=1, bitorder="little")


def values_of(codes, kind):
    return np.array(list(map(kind.decode, codes.ravel().tolist()))).reshape(codes.shape)


@functools.cache
def drawn(kind, shape, role):
    """Three matrices of codes: of small integers, of any size, and with edge values among them."""
    rng = np.random.default_rng([role, *shape])
    if not isinstance(kind, Float):
        codes = rng.integers(0, 2**kind.bits, (3, *shape), "u8")
        if kind.bits == 32:  # so that some sums overflow
            codes[2] = 2**31 + rng.integers(-300, 300, shape)
        return codes
    spread = min(6, kind.exponent - 1)
    numbers = [
        rng.integers(-4, 5, shape).astype(float),
        rng.uniform(-2, 2, shape) * 2.0 ** rng.integers(-spread, spread, shape),
        rng.uniform(-2, 2, shape) * 4 * kind.least_normal ** (role != 1),
    ]
    codes = np.array([kind.encode(kind.round(x)) for x in np.ravel(numbers).tolist()], "u8")
    codes = codes.reshape(3, *shape)
    codes[2].flat[rng.integers(0, codes[2].size, 6)] = rng.choice(
        np.array(operands.corners(kind), "u8"), 6
    )
    return codes | rng.integers(0, 2**kind.unused, codes.shape, "u8")  # which must be ignored


def vector(letter, count):
    return "{" + ", ".join(f"{letter}{at}" for at in range(count)) + "}"


class Product:
    """d = a @ b + c. A subclass says where in its tile each matrix lies."""

    harness = "TILES"

    def __init__(self, name, since):
        self.instruction, self.since = Instruction(name), since
        m, n, k = map(int, re.search(r"m(\d+)n(\d+)k(\d+)", name).groups())
        self.shapes = [(m, k), (k, n), (m, n), (m, n)]
        d, *ab, c = self.instruction.type_names
        self.type_names = [*(ab or ["f16", "f16"]), c, d]
        self.kinds = [KINDS[name] for name in self.type_names]
        self.word = "b64" if d == "f64" else "b32"
        self.result_at = 3 * TILE

    def words(self, role):
        rows, columns = self.shapes[role]
        return rows * columns * self.kinds[role].bits // (32 * int(self.word[1:]))

    def codes(self):
        return [drawn(self.kinds[role], self.shapes[role], role) for role in range(3)]

    def arrays(self):
        tiles = np.full((3, 4, TILE), 0xA5, "u1")
        for role, codes in enumerate(self.codes()):
            for case in range(3):
                places, pitch = self.layout(role)
                rows = bytes_of(codes[case].ravel()[places], self.kinds[role].bits)
                tiles[case, role, : pitch * len(rows)].reshape(-1, pitch)[:, : rows.shape[1]] = rows
        return tiles.view("u4"), np.zeros((3, 8, TILE // 4), "u4")

    def fault(self, output, gpu):
        (places, pitch), kind = self.layout(3), self.kinds[3]
        for case, memory in enumerate(output.view("u1").reshape(3, -1)):
            a, b, c = (
                values_of(x[case], y) for x, y in zip(self.codes(), self.kinds, strict=False)
            )
            wanted = tensor_cores.multiply(self.instruction, a, b, c, self.kinds, gpu)
            rows = memory[self.result_at :][: pitch * len(places)].reshape(-1, pitch)
            codes = rows.view(f"u{kind.bits // 8}")[:, : places.shape[1]]
            found, wanted = values_of(codes, kind), wanted.ravel()[places]
            if (wrong := (found != wanted) & ((found == found) | (wanted == wanted))).any():
                return (
                    f"`{self.instruction.name}` has {wrong.sum()} wrong in case {case}, such as "
                    f"{found[wrong][0]} for {wanted[wrong][0]}"
                )
        return None


class Mma(Product):
    """Each lane has its own fragment in its part of a tile."""

    @property
    def ptx(self):
        size, steps = int(self.word[1:]) // 8, [".reg .b64 own; add.u64 own, global, lane"]
        for role, letter in enumerate("abcd"):
            steps.append(f".reg .{self.word} {letter}<{self.words(role)}>")
        for role, letter in enumerate("abc"):
            steps += [
                f"ld.global.{self.word} {letter}{at}, [own+{role * TILE + at * size}]"
                for at in range(self.words(role))
            ]
        fragments = (vector("abcd"[role], self.words(role)) for role in (3, 0, 1, 2))
        steps.append(f"{self.instruction.name} {', '.join(fragments)}")
        for at in range(self.words(3)):
            steps.append(f"st.global.{self.word} [own+{3 * TILE + at * size}], d{at}")
        return "; ".join(steps)

    def layout(self, role):
        """The ISA's "Matrix Fragments for mma": each lane's elements, as indices of the matrix."""
        (rows, columns), bits = self.shapes[role], self.kinds[role].bits
        i, run = np.arange(rows * columns // 32), max(1, 32 // bits)
        # A lane has a run of neighbours along k in each register.
        along_k = MEMBER * run + i % run
        if role >= 2:
            row, column = GROUP + 8 * (i >= 2), MEMBER * 2 + i % 2
        elif role == 1:
            row, column = along_k + 4 * run * (i // run), GROUP
        else:
            row, column = GROUP + 8 * (i // run % 2), along_k + 4 * run * (i // (2 * run))
        return row * columns + column, LANE


class Wmma(Product):
    """Whole matrices. Each form takes its turn of the state spaces, strides and layouts of c."""

    def __init__(self, name, since, turn):
        super().__init__(name, since)
        self.space, self.place = PLACES[turn % 4]
        self.result_at += 4 * TILE * ("shared" in self.place)
        self.is_padded = turn % 3 > 0
        orders = [word for word in self.instruction.modifiers if word in ("row", "col")]
        self.orders = [*orders, *[("row", "col"), ("col", "row")][turn // 2 % 2]]

    def words(self, role):
        return 8 if role < 2 and self.type_names[role] == "f16" else super().words(role)

    def layout(self, role):
        places = np.arange(np.prod(self.shapes[role])).reshape(self.shapes[role])
        places = places.T if self.orders[role] == "col" else places
        size = places.shape[1] * self.kinds[role].bits // 8
        # Each row must start at a multiple of the fragment's size, and of 16 bytes.
        alignment = max(16, self.words(role) * int(self.word[1:]) // 8)
        return (
            places,
            size if size % alignment == 0 and not self.is_padded else size // 32 * 32 + 32,
        )

    @property
    def ptx(self):
        shape, steps = re.search(r"m\d+n\d+k\d+", self.instruction.name)[0], []
        fragments = [vector(letter, self.words(role)) for role, letter in enumerate("abcd")]
        for role, letter in enumerate("abcd"):
            places, pitch = self.layout(role)
            stride, address = pitch * 8 // self.kinds[role].bits, f"[{self.place}+{role * TILE}]"
            name = f"{letter}.sync.aligned.{self.orders[role]}.{shape}{self.space}"
            name += f".{self.type_names[role]}"
            end = f", {stride}" if stride != places.shape[1] else ""
            steps.append(f".reg .{self.word} {letter}<{self.words(role)}>")
            if role < 3:
                steps.append(f"wmma.load.{name} {fragments[role]}, {address}{end}")
            else:
                steps.append(f"{self.instruction.name} {', '.join(fragments[3:] + fragments[:3])}")
                steps.append(f"wmma.store.{name} {address}, {fragments[3]}{end}")
        return "; ".join(steps)


def mma():
    half = "{f32.f16.f16.f32,f16.f16.f16.f16}"
    fp8 = "{f32.{e4m3,e5m2}.{e4m3,e5m2}.f32,f16.e4m3.{e4m3,e5m2}.f16}"
    bytes_ = "{s32.{u8,s8}.{u8,s8},satfinite.s32.s8.u8}.s32"
    nibbles = bytes_.replace("8", "4")
    for shapes, types, generations in [
        ("m16n8k8", half, [75]),
        ("m8n8k16", bytes_, [75]),
        ("m8n8k32", nibbles, [75]),
        ("m8n8k128", "s32.b1.b1.s32.xor.popc", [75]),
        ("m16n8k16", half, [80, 90]),
        ("m16n8k{8,16}", "f32.bf16.bf16.f32", [80, 90]),
        ("m16n8k{4,8}", "f32.tf32.tf32.f32", [80, 90]),
        ("m16n8k{16,32}", bytes_, [80]),
        ("m16n8k{32,64}", nibbles, [80]),
        ("m{8n8k128,16n8k128,16n8k256}", "s32.b1.b1.s32.{xor,and}.popc", [80]),
        ("m8n8k4", "{,rz.,rm.,rp.}f64.f64.f64.f64", [80]),
        ("m16n8k{4,8,16}", "f64.f64.f64.f64", [90]),
        ("m16n8k{16,32}", fp8, [89]),
        ("m16n8k{16,32}", "{f32.e4m3.e5m2.f32,f16.e4m3.e4m3.f16}", [90, 120]),
    ]:
        for name in spelled(f"mma.sync.aligned.{shapes}.row.col.{types}"):
            yield from (Mma(name, since) for since in generations)


def wmma():
    shapes, orders = "{m16n16k16,m8n32k16,m32n8k16}", "{row.col,col.row}"
    table = [
        (f"sync.aligned.{orders}.{shapes}.{{f16.f16,f32.f32}}", 75),
        ("sync.aligned.{row.row,col.col}.m16n16k16.{f16.f32,f32.f16}", 75),
        (f"sync.aligned.{orders}.{shapes}.{{s32.u8.u8.s32,s32.s8.s8.s32.satfinite}}", 75),
        ("sync.aligned.row.col.m8n8k32.{s32.u4.u4.s32.satfinite,s32.s4.s4.s32}", 75),
        ("xor.popc.sync.aligned.row.col.m8n8k128.s32.b1.b1.s32", 75),
        ("and.popc.sync.aligned.row.col.m8n8k128.s32.b1.b1.s32", 80),
        (f"sync.aligned.{orders}.{shapes}.f32.bf16.bf16.f32", 80),
        (f"sync.aligned.{orders}.m16n16k8.f32.tf32.tf32.f32", 80),
        (f"sync.aligned.{orders}.m8n8k4{{,.rm}}.f64.f64.f64.f64", 80),
        ("sync.aligned.row.col.{m16n16k16.f32.f32,m16n16k8.f32.tf32.tf32.f32}", 90),
    ]
    names = [(name, since) for pattern, since in table for name in spelled(f"wmma.mma.{pattern}")]
    return [Wmma(name, since, turn) for turn, (name, since) in enumerate(names)]


class Move:
    """8 x 8 matrices of 16 bits, whose rows lie out of order in the second tile."""

    harness = "TILES"

    def __init__(self, name, since):
        self.instruction, self.since = Instruction(name), since
        self.count = int((self.instruction.has("x2", "x4") or "x1")[1])

    @property
    def ptx(self):
        i, words = self.instruction, vector("r", self.count)
        row = f"[row+{TILE}]"
        action = {"ldmatrix": f"{words}, {row}", "stmatrix": f"{row}, {words}"}
        return (
            ".reg .b32 r<4>; .reg .b64 own, row; add.u64 own, global, lane; "
            f"xor.b64 row, lane, {5 * LANE}; "
            f"add.u64 row, row, {'shared' if i.has('shared', 'shared::cta') else 'any_shared'}; "
            f"ld.global.v4.b32 {vector('r', 4)}, [own]; {i.name} {action.get(i.opcode, 'r0, r0')}; "
            f"st.global.v4.b32 [own], {vector('r', 4)}"
        )

    def arrays(self):
        return np.arange(2 * TILE, dtype="u2").view("u4")[None], np.zeros((1, 2 * TILE), "u4")

    def fault(self, output, gpu):
        i, given = self.instruction, self.arrays()[0].view("u2").reshape(4, 32, LANE // 2)
        in_global, in_shared = wanted = np.array([given, given])
        for at in range(self.count):
            # A matrix's rows are dealt to the lanes in order, two elements to each.
            rows, pair = np.arange(8 * at, 8 * at + 8) ^ 5, slice(2 * at, 2 * at + 2)
            matrix = given[1, rows, :8] if i.opcode == "ldmatrix" else given[0, :, pair]
            matrix = matrix.reshape(8, 8).T if i.has("trans") else matrix.reshape(8, 8)
            if i.opcode == "stmatrix":
                in_shared[1, rows, :8] = matrix
            else:
                in_global[0, :, pair] = matrix.reshape(32, 2)
        wrong = np.count_nonzero(output.view("u2").ravel() != wanted.ravel())
        return f"`{i.name}` leaves {wrong} elements wrong" if wrong else None


def moves():
    rest = "sync.aligned.m8n8.{x{1,2,4}{,.trans}.shared,x4,x2.shared::cta}.b16"
    yield from (Move(name, 75) for name in spelled(f"ldmatrix.{rest}"))
    yield from (Move(name, 90) for name in spelled(f"stmatrix.{rest}"))
    yield Move("movmatrix.sync.aligned.m8n8.trans.b16", 75)


TABLES = [mma, wmma, moves]
