"""The video instructions, on words and on their halves and bytes."""

import functools
import operator

from .forms import forms
from .integers import COMPARISONS, width
from .kinds import KINDS, Integer, Packed

OPERATIONS = {
    "vadd": operator.add,
    "vsub": operator.sub,
    "vabsdiff": lambda a, b: abs(a - b),
    "vavrg": lambda a, b: a + b + 1 >> 1 if a + b >= 0 else a + b >> 1,
    "vmin": min,
    "vmax": max,
}
SECOND = {"add": operator.add, "min": min, "max": max}
SIGNS = "{u32.u32.u32,s32.s32.s32,u32.s32.u32,s32.u32.s32}"


def operate(i, a, b, bits):
    """Up to the saturation, for a result of so many bits."""
    name = i.opcode.rstrip("24")
    if name == "vset":
        return int(COMPARISONS[i.has(*COMPARISONS)](a, b))
    if name in OPERATIONS:
        value = OPERATIONS[name](a, b)
    else:
        value = a << width(i, b) if name == "vshl" else a >> width(i, b)
    return Integer(bits, i.type.is_signed).clamp(value) if i.has("sat") else value


def place(selector):
    """The bits of the part that `.b2` or `.h1` selects, and where it starts."""
    bits = {".b": 8, ".h": 16, "": 32}[selector[:2]]
    return bits, bits * int(selector[2:] or 0)


def part(kind, x, selector):
    bits, start = place(selector)
    return Integer(bits, kind.is_signed).decode(x >> start)


def scalar(to, of_a, of_b, i, a, b, c=0):
    bits, start = place(to)
    value = operate(i, part(i.types[-2], a, of_a), part(i.types[-1], b, of_b), bits)
    if second := i.has(*SECOND):
        return SECOND[second](value, i.type.decode(c))
    return c & ~(2**bits - 1 << start) | value % 2**bits << start


def multiply_add(of_a, of_b, i, a, b, c):
    return part(i.types[1], a, of_a) * part(i.types[2], b, of_b) + c + bool(i.has("po"))


def words():
    """Only the forms that ptxas compiles as the ISA says. The cpu target refuses the others."""
    usual, test = "v{add,sub,absdiff,min,max}", "vset.{u32.u32,s32.u32}"
    shifts = "{vshl.u32.u32.u32,vshr.{u32.u32,s32.s32}.u32}.{clamp,wrap}"
    saturated = f"{usual}.s32.{{u32,s32}}.s32.sat v{{sub,absdiff,min,max}}.u32.u32.u32.sat"
    extremes = "v{absdiff,min,max}.{u32.u32.u32,s32.s32.s32}.{add,min,max}"
    for pattern, sources, to, of_a, of_b in [
        (f"{usual}.{SIGNS} {saturated} {test}.{{eq,ne,lt,le,gt,ge}}", "b32 b32", "", "", ""),
        (f"{usual}.s32.u32.s32", "b32 b32", "", ".b2", ".h1"),
        (f"{extremes} v{{add,absdiff}}.s32.s32.s32.sat.add", "b32 b32 b32", "", "", ""),
        (f"{test}.lt.add vabsdiff.u32.u32.u32.add", "b32 b32 b32", "", ".h0", ".b3"),
        (f"v{{add,sub}}.{SIGNS} {test}.ge", "b32 b32 b32", ".b1", ".b0", ".b3"),
        (f"vsub.{SIGNS}", "b32 b32 b32", ".h0", ".h0", ".h1"),
        (shifts, "b32 count", "", "", ""),
        (f"{shifts}.add", "b32 count b32", "", "", ""),
    ]:
        ptx = f"$ $w{to}, $a{of_a}, $b{of_b}" + ", $c" * (sources.count(" ") - 1)
        oracle = functools.partial(scalar, to, of_a, of_b)
        yield from forms(pattern, f"b32 = {sources}", oracle, ptx=ptx)
    for of_a, of_b in [("", ""), (".h1", ".b2")]:
        yield from forms(
            "vmad.{u32.u32.u32,s32.s32.s32,s32.u32.s32}{,.po}",
            "b32 = b32 b32 b32",
            functools.partial(multiply_add, of_a, of_b),
            ptx=f"$ $w, $a{of_a}, $b{of_b}, $c",
        )


def in_lanes(selectors, i, a, b, c):
    count = int(i.opcode[-1])
    bits, plain = (
        32 // count,
        (".h10", ".h10", ".h32") if count == 2 else (".b3210", ".b3210", ".b7654"),
    )
    mask, of_a, of_b = ([int(n) for n in reversed(name[2:])] for name in selectors or plain)
    x, y = (
        Packed(Integer(bits, kind.is_signed), 2 * count).decode(b << 32 | a)
        for kind in i.types[-2:]
    )
    results = [operate(i, x[left], y[right], bits) for left, right in zip(of_a, of_b, strict=True)]
    if i.has("add"):
        return c + sum(results[at] for at in mask)
    packed = KINDS[f"b{bits}x{count}"]
    return packed.join(results[at] if at in mask else old for at, old in enumerate(packed.split(c)))


def lanes():
    usual, test = "v{add,sub,avrg,absdiff,min,max}", ".{u32.u32,s32.s32}.{eq,ne,lt,le,gt,ge}"
    for pattern, selectors in [
        (usual + "{2,4}.{u32.u32.u32,s32.s32.s32}{,.sat,.add}", ()),
        ("v{add,sub,avrg}{2,4}.{u32.s32.u32,s32.u32.s32}.sat", ()),
        ("vset{2,4}" + test + " vset{2,4}.u32.s32.lt.add", ()),
        ("vsub2.s32.u32.s32{,.sat,.add}", (".h1", ".h03", ".h21")),
        ("vsub4.s32.u32.s32{,.sat,.add}", (".b310", ".b0527", ".b4163")),
    ]:
        ptx = "$ $w{}, $a{}, $b{}, $c".format(*selectors or [""] * 3)
        oracle = functools.partial(in_lanes, selectors)
        yield from forms(pattern, "b32 = b32 b32 b32", oracle, ptx=ptx)


TABLES = [words, lanes]
