"""`wgmma`. See WARPGROUP in harness.cuh. The layouts in shared memory are CuTe's canonical ones."""

import re

import numpy as np

from . import tensor_cores
from .forms import Instruction, spelled
from .kinds import Float
from .matrices import bytes_of, drawn, values_of, vector

SHARED, GIVEN, RESULTS = 40 << 10, 528, 512  # their bytes, the last two for each thread
STARTS = 0, 8 << 10  # of A and B
THREADS = np.arange(128)[:, None]
FIRST_ROW, MEMBER = THREADS // 32 * 16 + THREADS % 32 // 4, THREADS % 4


def swizzled(addresses, span):
    """CuTe's Swizzle<B, 4, 3>, for a span of 16 << B bytes."""
    return addresses ^ (addresses >> 7) % (span // 16) << 4


class InShared:
    """Where each of the 32 bytes of each row of A, or column of B, lies."""

    def __init__(self, start, span, is_transposed):
        self.span, self.is_transposed = span, is_transposed
        if span == 16:
            self.start, self.leading, self.stride = start, 128, 384
        elif is_transposed:
            self.start, self.leading, self.stride = start, 16 * span, 8 * span
        else:  # the last of the steps along k that a swizzled tile holds
            self.start, self.leading, self.stride = start + span - 32, 16, 8 * span

    @property
    def descriptor(self):
        mode = {16: 0, 128: 1, 64: 2, 32: 3}[self.span]
        return self.start >> 4 | self.leading >> 4 << 16 | self.stride >> 4 << 32 | mode << 62

    def addresses(self, count):
        line, byte, span = np.arange(count)[:, None], np.arange(32), self.span
        if not self.is_transposed:
            along_k = byte if span > 16 else byte % 16 + byte // 16 * self.leading
            offsets = line % 8 * span + line // 8 * self.stride + along_k
        else:
            of_lines, of_k = (self.leading, self.stride)[:: 1 if span > 16 else -1]
            across, k = 2 * line + byte % 2, byte // 2
            offsets = across % span + across // span * of_lines + k % 8 * span + k // 8 * of_k
        return swizzled(self.start + offsets, span)


class Wgmma:
    """d = a @ b + d. A span of None has `a` in registers."""

    harness, since, suffix = "WARPGROUP", 90, "a"

    def __init__(self, name, spans, transposes=(0, 0), scales=(1, 1), accumulates=True):
        self.instruction = Instruction(f"wgmma.mma_async.sync.aligned.{name}")
        self.n, self.k = map(int, re.search(r"n(\d+)k(\d+)", name).groups())
        of_d, of_a, of_b = self.instruction.types
        self.kinds = [of_a, of_b, of_d, of_d]
        self.layouts = [
            InShared(start, span, is_transposed) if span else None
            for start, span, is_transposed in zip(STARTS, spans, transposes, strict=True)
        ]
        self.transposes, self.scales, self.accumulates = transposes, scales, accumulates
        self.words = self.n // 2 * of_d.bits // 32

    @property
    def ptx(self):
        steps = [f".reg .b32 a<4>, d<{self.words}>; .reg .b64 descriptor<2>; .reg .pred p"]
        steps.append(f"ld.global.v4.b32 {vector('a', 4)}, [given]")
        steps += [f"ld.global.b32 d{at}, [given+{16 + 4 * at}]" for at in range(self.words)]
        steps.append(f"setp.{'ne' if self.accumulates else 'eq'}.b64 p, given, 0")
        operands = [vector("d", self.words), vector("a", 4), "descriptor1", "p"]
        for role, layout in enumerate(self.layouts):
            if layout:
                steps.append(f"add.u64 descriptor{role}, start, {layout.descriptor:#x}")
                operands[1 + role] = f"descriptor{role}"
        if isinstance(self.kinds[0], Float):
            operands += self.scales
        if self.kinds[0].bits == 16:
            operands += self.transposes[not self.layouts[0] :]
        steps.append("wgmma.fence.sync.aligned")
        steps.append(f"{self.instruction.name} {', '.join(map(str, operands))}")
        steps.append("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0")
        steps += [f"st.global.b32 [results+{4 * at}], d{at}" for at in range(self.words)]
        return "; ".join(steps)

    def codes(self):
        shapes = (64, self.k), (self.k, self.n), (64, self.n)
        return [drawn(self.kinds[role], shape, role) for role, shape in enumerate(shapes)]

    def of_accumulators(self, matrix):
        """The ISA's "Register Fragments" for wgmma: each thread's elements of d."""
        i = np.arange(self.n // 2)
        return matrix[FIRST_ROW + i // 2 % 2 * 8, i // 4 * 8 + MEMBER * 2 + i % 2]

    def arrays(self):
        given = np.full((3, SHARED + 128 * GIVEN), 0xA5, "u1")
        for memory, a, b, d in zip(given, *self.codes(), strict=True):
            lines = [bytes_of(x, self.kinds[0].bits) for x in (a, b.T)]
            for layout, data in zip(self.layouts, lines, strict=True):
                if layout:
                    memory[layout.addresses(len(data))] = data
            registers, i = memory[SHARED:].reshape(128, GIVEN), np.arange(16)
            rows, columns = FIRST_ROW + i // 4 % 2 * 8, i // 8 * 16 + MEMBER * 4 + i % 4
            registers[:, :16] = lines[0][rows, columns]
            sums = bytes_of(self.of_accumulators(d), self.kinds[2].bits)
            registers[:, 16 : 16 + 4 * self.words] = sums
        return given.view("u4"), np.zeros((3, 128, RESULTS // 4), "u4")

    def fault(self, output, gpu):
        kind = self.kinds[3]
        for case, (memory, *codes) in enumerate(zip(output, *self.codes(), strict=True)):
            a, b, d = map(values_of, codes, self.kinds)
            a, b = a * self.scales[0], b * self.scales[1]
            d = d if self.accumulates else np.zeros_like(d)
            wanted = tensor_cores.multiply(self.instruction, a, b, d, self.kinds, gpu)
            wanted = self.of_accumulators(wanted)
            found = values_of(memory.view(f"u{kind.bits // 8}")[:, : self.n // 2], kind)
            if (wrong := (found != wanted) & ((found == found) | (wanted == wanted))).any():
                spans = [layout and layout.span for layout in self.layouts]
                return (
                    f"`{self.instruction.name}`, with the swizzles {spans} and the transposes "
                    f"{self.transposes}, has {wrong.sum()} wrong in case {case}, such as "
                    f"{found[wrong][0]} for {wanted[wrong][0]}"
                )
        return None


def types():
    names = (
        "m64n8k16.{f32.f16.f16,f16.f16.f16,f32.bf16.bf16} m64n24k8.f32.tf32.tf32 "
        "m64n16k32.{f32.{e4m3,e5m2}.{e4m3,e5m2},f16.e4m3.e5m2} "
        "m64n8k32.{s32.{u8,s8}.{u8,s8},satfinite.s32.s8.u8} m64n8k256.s32.b1.b1.and.popc"
    )
    for turn, name in enumerate(spelled(names)):
        span = 16 << turn % 4
        yield Wgmma(name, (span, span))
        yield Wgmma(name, (None, 128))


def layouts():
    for span in (16, 32, 64, 128):
        yield Wgmma("m64n24k16.f32.f16.f16", (span, 2048 // span))
        yield Wgmma("m64n64k16.f16.f16.f16", (span, span), (1, 1))
    yield Wgmma("m64n16k16.f32.bf16.bf16", (128, 32), (1, 0))
    yield Wgmma("m64n16k16.f32.bf16.bf16", (None, 32), (0, 1))
    yield Wgmma("m64n256k16.f16.f16.f16", (128, 128), (0, 1))


def scales():
    yield Wgmma("m64n8k16.f32.f16.f16", (128, 128), scales=(-1, 1))
    yield Wgmma("m64n8k16.f32.f16.f16", (None, 128), scales=(-1, -1))
    yield Wgmma("m64n16k32.f32.e4m3.e4m3", (128, 128), scales=(1, -1))
    yield Wgmma("m64n8k16.f32.f16.f16", (128, 128), accumulates=False)
    yield Wgmma("m64n8k32.s32.s8.s8", (None, 128), accumulates=False)


TABLES = [types, layouts, scales]
