"""Random calls, right and wrong, must fare the same on the fast path as with a plan for each.

    python -m tests.fast_path.differential SEED CALLS

Some calls change the process's state from inside a getter, after the first guards have passed.

It needs the packages `samples`, `tunable` and `contracts`, the test driver, and only the standard
library, so it runs on any Python. It uses PyTorch too, if that imports.
It prints how many calls hit.
"""

import contextlib
import importlib
import math
import random
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

from tests.driver import Driver

KERNELS = (
    "axpy axpy axpy activate scale gain rows rows bare staged resident paired clustered bounded "
    "exact filter integers reals narrow vectors enums trace nested overlaps fp8_vectors opaque "
    "pointers keywords"
)
# The kernels of `contracts`, with a right shape for each array, given a batch and two sizes.
CONTRACTS = {
    "rows": lambda b, m, n: {"x": (*b, n), "y": (*b, n)},
    "product": lambda b, m, n: {"a": (m, 3), "b": (3, n), "c": (m, n)},
    "stats": lambda b, m, n: {"x": b, "counts": (2,), "total": ()},
    "tiled": lambda b, m, n: {"x": (m, 40 * n), "y": (400 * n,)},
    "heads": lambda b, m, n: {"q": (m, 32 * (1 + n % 2))},
    "staged": lambda b, m, n: {"x": (m,)},
    "spectrum": lambda b, m, n: {"in_": (*b, 2 * n), "out": (*b, 2 * n)},
    "attend": lambda b, m, n: dict.fromkeys(("p.x", "p.y", "p.mask"), (m, n)),
    "fill": lambda b, m, n: {"x": (m, n)},
    "copy": lambda b, m, n: {"map": (m, 16), "out": (m, 16)},
    "gemm": lambda b, m, n: {"a": (*b, 8 * m), "b": (n, 8 * m), "d": (*b, n)},
    "windows": lambda b, m, n: {"maps.from_": (m, 2 * n), "spare": (n,)},
    "queue": lambda b, m, n: {"x": (*b, 99 * n), "y": (*b, 99 * n), "next": (), "visits": (m,)},
    "largest": lambda b, m, n: {"x": (n,), "best": (m,)},
    "fills": lambda b, m, n: dict.fromkeys("abcde", (n,)) | {"f": (3,)},
    "partials": lambda b, m, n: {"x": (m + n,), "sums": (10,), "spare": (20,)},
    "image": lambda b, m, n: {"x": (m, n), "bias": (n,), "y": (m, n)},
}
TYPESTRS = {
    "float16": "<f2", "float32": "<f4", "float64": "<f8", "bfloat16": "<V2", "int8": "|i1",
    "uint8": "|u1", "int32": "<i4", "uint64": "<u8", "bool": "|b1", "complex64": "<c8",
    "int16": "<i2", "int64": "<i8", "complex128": "<c16",
}  # fmt: skip
SMALL_ARRAY = {"shape": (4,), "typestr": "<f4"}
REALS = (
    0.0, -0.0, 1.5, -1.0, 0.1, 448.0, 464.0, 465.0, 57344.0, 65504.0, 65519.9, 65520.0, 1e-8,
    5e-324, 3.4028235e38, 3.4028236e38, 1e39, math.inf, -math.inf, math.nan, 3, -1, 2**53 + 1,
    10**400, True, Fraction(1, 3),
)  # fmt: skip


# What the next getter does first, as a finaliser or a signal handler could at that point.
PENDING_CHANGES = []


def make_pending_change():
    while PENDING_CHANGES:
        PENDING_CHANGES.pop()()


class Index:
    def __init__(self, value):
        self.value = value

    def __index__(self):
        make_pending_change()
        return self.value


class Stream(Index):
    def __cuda_stream__(self):
        make_pending_change()
        return 0, self.value


class Foreign:
    def __init__(self, interface):
        self.interface = interface

    @property
    def __cuda_array_interface__(self):
        make_pending_change()
        return dict(self.interface)


class Calls:
    """Makes up calls. Each has a few oddities at most, so that its like are cached around it."""

    def __init__(self, driver, runtime, seed):
        self.random, self.runtime = random.Random(seed), runtime
        self.memory = [driver.allocate(1 << 16, 0), driver.allocate(1 << 16, 1)]
        self.managed = [driver.allocate(1 << 16, device, managed=True) for device in (0, 1)]
        self.streams = [driver.stream(0), driver.stream(0), driver.stream(1), 0, 1, 2]
        self.buffers = {}
        self.libraries = [self.address, self.foreign, self.foreign, self.buffer]
        with contextlib.suppress(ImportError):
            self.tensors = importlib.import_module("tests.cuda_tensors")
            self.libraries += [self.tensor] * 4
            self.allocator = self.tensors.allocate_with(driver.allocate)

    def odd(self, usual, *others):
        return self.random.choice(others) if self.random.random() < self.oddness else usual

    def call(self, kernel):
        pick = self.random.choice
        variant = pick(kernel.variants)
        self.oddness = pick([0, 0, 0.2, 0.5]) / (2 + len(variant.signature))
        self.library, self.device = pick(self.libraries), pick([0, 0, 0, 1])
        self.stream, self.written = pick([None, None, self.streams[0]]), []
        self.used = []  # the call's Buffers
        self.optional, self.shapes = variant.signature.optional, {}
        if kernel._package.name == "contracts":
            m, n = self.random.randrange(1, 9), pick([4, 6, 8, 9])
            self.shapes = CONTRACTS[kernel.name](pick([(m,), (m,), (2, m)]), m, n)
        values = {each.name: self.value(each.type, each.name) for each in variant.signature}
        count = pick([len(values)] * 5 + [len(values) // 2])
        if self.shapes and pick([0, 1, 1]):
            count = min(count, [*values.values(), ...].index(...))
        named = {name: value for name, value in list(values.items())[count:] if value is not ...}
        arguments = tuple(values.values())[: self.odd(count, count, count - 1)]
        launcher = pick([kernel, kernel, variant])
        if launcher is kernel:
            named |= {
                n: self.odd(v, None, 7, [v]) for n, v in variant.params.items() if pick([0, 1])
            }
        return launcher, arguments, named | self.options(kernel.name)

    def options(self, name):
        pick, options = self.random.choice, {}
        if name in ("bare", "exact") or self.random.random() < 0.1:
            size = self.random.randrange(1, 70)
            options["grid"] = self.odd(
                pick([size, (size, 2)]), 0, -1, 2**31, (1, 65536), 2.0, [], None
            )
            options["block"] = self.odd(
                pick([64, [32, 2]]), size, 0, 1025, Index(32), (64, 32), "1"
            )
        if self.random.random() < 0.2:
            stream = pick(self.streams)
            options["stream"] = self.odd(pick([stream, Stream(stream)]), None, -1, True, 1.0)
        if self.random.random() < 0.1:
            options.update(pick([
                {"shared": pick([0, 4, 49152, 49153, 100_000, 2**32, -1])},
                {"cluster": pick([1, 2, 4, (2, 2), 32])},
                {"cooperative": pick([True, False, 1, "no"])},
                {"dependent": pick([True, None])},
                {"device": pick([0, 1, "cuda", "cuda:1", 5, True])},
                {"backend": pick(["cuda", "other"])},
                {"options": pick([None, {}, {"writes": 1}])},
                {"gird": 1},
            ]))  # fmt: skip
        return options

    def value(self, kind, name=""):
        self.name = name
        if name in ("buckets", "count") and self.shapes.keys() & {"best", "a"}:
            return self.odd([*self.shapes.values()][1][0], ..., 0, -1, 2**63, 1.0)
        if name in self.optional and self.odd(name not in self.shapes or self.device == 0, 0, 1):
            return ...
        right = getattr(self, f"of_{type(kind).__name__.lower()}")(kind)
        return self.odd(right, right, right, None, "1", 1.0, 1, b"", (1, 2), {})

    def of_integer(self, kind):
        usual = self.random.randrange(1, min(kind.max, self.random.choice([20, 5000, 2**64])))
        edges = kind.min - 1, kind.min, kind.max, kind.max + 1
        return self.odd(usual, 0, -1, True, Index(usual), Index(-(2**70)), 2**63, *edges)

    def of_enumeration(self, kind):
        return self.odd(self.random.choice(list(kind.members)), self.of_integer(kind), -1)

    def of_boolean(self, kind):
        return self.odd(self.random.random() < 0.5, 0, 1, 2, -1, Index(1))

    def of_float(self, kind):
        usual = math.ldexp(self.random.randrange(-4096, 4096), self.random.randrange(-30, -5))
        return self.random.choice(REALS) if self.oddness else usual

    of_narrowfloat = of_float

    def of_opaque(self, kind):
        data = self.random.randbytes(kind.size)
        return self.odd(data, bytearray(data), data[1:])

    def of_array(self, kind):
        names = [f"{self.name}.{'xyzw'[index % 4]}" for index in range(kind.count)]
        items = [self.value(kind.element, name) for name in names]
        members = {name: item for name, item in zip("xyzw", items, strict=False) if item is not ...}
        return self.odd(tuple(items), items, members, items[1:], self.of_opaque(kind), 1j)

    def of_layout(self, kind):
        name = self.name
        fields = {f.name: self.value(f.type, f"{name}.{f.name}") for f in kind.fields}
        given = {name: value for name, value in fields.items() if value is not ...}
        usual = kind.cls(**fields) if self.device else given
        renamed = {f"{name}_" * (not at) or name: v for at, (name, v) in enumerate(fields.items())}
        return self.odd(
            usual, tuple(fields.values()), renamed, fields | {"extra": 1}, self.of_opaque(kind)
        )

    def of_tensormaplayout(self, kind):
        array = self.library("float32", self.shapes[self.name], 0)
        try:
            return self.runtime.TensorMap(array, (8, 8), readonly=self.odd(False, True))
        except (TypeError, ValueError):
            return self.of_opaque(kind)

    def of_mappedarray(self, kind):
        name, array = self.name, self.of_pointer(kind)
        if name != "d" or self.random.random() < 0.5:
            return array
        with contextlib.suppress(TypeError, ValueError):
            box = self.odd((8, 8), (16, 8), (8, 4))
            return self.runtime.TensorMap(array, box, readonly=self.odd(False, True))
        return array

    def of_pointer(self, kind):
        dtype = next((name for name in kind.elements if name in TYPESTRS), "uint8")
        shape = self.shapes.get(self.name, (self.random.randrange(1, 9), 32))
        return self.odd(self.library, *self.libraries)(
            self.odd(dtype, *TYPESTRS),
            self.odd(shape, (0, 4), (), (3,), shape[::-1], (1, 1, 32), (1,) * 9),
            self.odd(self.device, 0, 1),
        )

    def address(self, dtype="", shape=(), device=0):
        start = self.odd(self.memory, self.managed)[device] + 256 * self.random.randrange(64)
        start += 8 * (bool(self.shapes) and self.random.random() < 0.2)  # for `aligned`
        return self.odd(start, start + 1, start + 4, 0, 4096)

    def foreign(self, dtype, shape, device):
        size = int(TYPESTRS[dtype][2:])
        dense = tuple(size * math.prod(shape[at + 1 :]) for at in range(len(shape)))
        return Foreign({
            "shape": self.odd(shape, list(shape)),
            "typestr": TYPESTRS[dtype],
            "data": (self.address(device=device), self.odd(False, True)),
            "strides": self.odd(dense if device else None, dense, dense[::-1], (3,) * len(shape)),
            "stream": self.odd(None if device else self.stream, None, *self.streams[3:]),
            **self.odd({}, {"mask": None}, {"mask": 1}),
        })  # fmt: skip

    def buffer(self, dtype, shape, device):
        if self.odd(False, True):
            with self.runtime.Buffer(shape, dtype, device=device) as closed:
                return closed
        key = dtype, shape, device
        if key not in self.buffers:
            self.buffers[key] = self.runtime.Buffer(shape, dtype, device=device)
        self.used.append(self.buffers[key])
        return self.buffers[key]

    def tensor(self, dtype, shape, device):
        torch = self.tensors.torch
        like = torch.empty(shape, dtype=self.odd(getattr(torch, dtype), torch.uint4, torch.int32))
        like = self.odd(like, like.transpose(0, -1))
        offset = self.odd(0, 16)
        tensor = self.tensors.on_gpu(like, self.address(device=device), device, offset)
        torch._C._set_neg(tensor, self.odd(False, True))
        torch._C._set_conj(tensor, tensor.is_complex() and self.odd(False, True, True))
        self.written.append(tensor)
        return self.odd(tensor, like, like.to("meta"))


def outcome(driver, tensors, function, *arguments, **named):
    """All that a caller or the driver could tell of a call."""
    versions, context = [t._version for t in tensors], driver.current_context()
    result = error = None
    driver.take_refusals()
    try:
        result = function(*arguments, **named)
    except (ArithmeticError, RuntimeError, TypeError, ValueError) as raised:
        error = type(raised), str(raised)
    assert driver.current_context() == context
    bumps = [tensor._version - before for tensor, before in zip(tensors, versions, strict=True)]
    events = driver.events("launch", "wait", "memset")
    refusals = driver.take_refusals()
    assert not refusals or error, (refusals, function, arguments, named)
    outputs = result if type(result) is tuple else (result,)
    results = [described(each, [arguments, named], events) for each in outputs]
    hide_scratch(events)
    return error, events, bumps, results


def hide_scratch(events):
    """No call returns its scratch, which is what else is filled, or is `spare` of `partials`."""
    for event in events:
        if event.call == "memset" and type(event.address) is int:
            hide(event.address, events)
        elif event.call == "launch" and "partials" in event.symbol:
            event.arguments[2] = b"scratch"


def hide(address, events):
    """A new array's address differs from call to call, so it is taken out of the events."""
    for event in events:
        if event.call == "memset" and event.address in (address, address + 4):
            event.address = f"new + {event.address - address}"
        elif event.call == "launch":
            packed = address.to_bytes(8, "little")
            event.arguments = [each.replace(packed, b"new") for each in event.arguments]


def described(output, given, events):
    if not hasattr(output, "shape") or is_in(output, given):
        return output if type(output) is int else id(output)
    address = output.data_ptr() if hasattr(output, "data_ptr") else output.address
    if address:
        hide(address, events)
    return type(output), tuple(output.shape), output.dtype, str(output.device)


def is_in(output, value):
    parts = value._fields() if hasattr(value, "zeroed") else value
    parts = [value.array] if hasattr(value, "box") else parts
    parts = list(parts.values()) if type(parts) is dict else parts
    return output is value or (
        type(parts) in (list, tuple) and any(is_in(output, p) for p in parts)
    )


def uses_of(buffers):
    """The streams that have work on each Buffer, which one launch changes for the next."""
    return [list(buffer._uses) for buffer in buffers]


def restore(buffers, uses):
    for buffer, keys in zip(buffers, uses, strict=True):
        if list(buffer._uses) != keys:
            buffer._uses.clear()
            buffer._uses.update(dict.fromkeys(keys))


def by_plan(launcher):
    """The same launcher, with a plan made afresh for each call."""
    return lambda *arguments, **named: launcher._run(arguments, named).plan.result


def surroundings(calls, driver, samples):
    """A state of the process to make a call in."""
    pick, stack = calls.random.choice, contextlib.ExitStack()
    if calls.random.random() < 0.0005:
        samples.runtime.close()
    if calls.random.random() < 0.001:
        samples.filter.globals.on(pick([0, 1]))["taps"] = (calls.random.random(), 0, 0)
    if calls.random.random() < 0.01:
        stack.enter_context(samples.runtime.dry_run())
    if calls.random.random() < 0.005:
        stack.enter_context(driver.own_context(pick([0, 1])))
    elif calls.random.random() < 0.85:
        stack.enter_context(driver.primary(pick([0, 0, 0, 1])))
    return stack


def mid_call_change(calls, driver, samples):
    """A function of an ExitStack that changes the process's state, or None for most calls."""
    runtime, device = samples.runtime, calls.random.choice([0, 1])
    chance = calls.random.random()

    def write_variable(stack):
        samples.filter.globals.on(device)["taps"] = (chance, 0, 0)

    changes = [
        lambda stack: stack.enter_context(runtime.dry_run()),
        lambda stack: stack.enter_context(runtime.profile()),
        lambda stack: stack.enter_context(driver.primary(device)),
        lambda stack: samples.gain(Foreign(SMALL_ARRAY | {"data": (calls.memory[0], 0)}), 1, 0, 0),
    ]
    if chance < 0.003:  # these are rare, since every trace ends with them
        return calls.random.choice([write_variable, lambda stack: runtime.close()])
    return calls.random.choice(changes) if chance < 0.1 else None


def changing(function, change, *, at_once=False):
    """`function`, with `change` made by the first getter that it calls, and undone afterwards."""

    def call(*arguments, **named):
        with contextlib.ExitStack() as stack:
            stack.callback(PENDING_CHANGES.clear)
            PENDING_CHANGES.append(lambda: change(stack))
            if at_once:
                make_pending_change()
            return function(*arguments, **named)

    return call if change else function


def tune(driver, runtime, kernel, winners):
    """Tunes a kernel for each size in `winners`, so that the block given for it wins."""
    for n, winner in winners.items():
        y = runtime.Buffer(n, "float32")
        for variant in kernel.variants:
            block = variant.params["BLOCK"]
            driver.script(variant.symbol, block, 1 if block == winner else 2)
        with runtime.autotune():
            kernel(y, y, n=n)
    driver.forget_scripts()


def compare(driver, samples, tunable, contracts, seed, count):
    """Returns how many calls launched, and how many of those the fast path made."""
    calls, bound = Calls(driver, samples.runtime, seed), []
    kernels = [getattr(samples, name) for name in KERNELS.split()] + [tunable.add] * 3
    kernels += [getattr(contracts, name) for name in CONTRACTS]
    launched = hits = 0
    for number in range(count):
        launcher, arguments, named = calls.call(calls.random.choice(kernels))
        tensors, buffers = calls.written, calls.used
        has_host_array = any(
            hasattr(v, "is_cpu") and v.is_cpu for v in (*arguments, *named.values())
        )
        if has_host_array and getattr(launcher, "kernel", launcher)._takes_host:
            continue  # it would really run, on the CPU and out of bounds
        with surroundings(calls, driver, samples):
            if calls.random.random() < 0.02:
                with contextlib.suppress(ArithmeticError, RuntimeError, TypeError, ValueError):
                    step = launcher.bind(*arguments, **named)
                    result = step._plan.result
                    outputs = result if type(result) is tuple else [result]
                    held = buffers + [each for each in outputs if hasattr(each, "_uses")]
                    bound = [*bound[-5:], (step, arguments, tensors, held)]
            if bound and calls.random.random() < 0.1:
                launcher, held, tensors, buffers = calls.random.choice(bound)
                arguments, named = (), {}
                for each in held:
                    if isinstance(each, Foreign):
                        each.interface["stream"] = calls.random.choice([None, 1, 2])
            if calls.random.random() < 0.3:  # so that even a rare kind of call gets to hit
                outcome(driver, tensors, launcher, *arguments, **named)
            before, uses = launcher._hits, uses_of(buffers)
            change = mid_call_change(calls, driver, samples)
            cached = changing(launcher, change)
            found = *outcome(driver, tensors, cached, *arguments, **named), uses_of(buffers)
            # After a miss, the plan is made with the change already in force.
            for at_once in (False, True) if change and launcher._hits == before else (False,):
                restore(buffers, uses)
                planned = changing(by_plan(launcher), change, at_once=at_once)
                expected = *outcome(driver, tensors, planned, *arguments, **named), uses_of(buffers)
                if found == expected:
                    break
        assert found == expected, (seed, number, launcher, arguments, named, found, expected)
        launched += bool(found[1])
        hits += launcher._hits - before
    return launched, hits


def launch_on_threads(driver, samples):
    """Threads that launch, and so teach one kernel new traces, all at once."""
    memory = driver.allocate(64)

    def work(thread):
        T, typestr = ("float", "<f4") if thread % 2 else ("double", "<f8")
        x = Foreign({"shape": (8,), "typestr": typestr, "data": (memory, False)})
        with driver.primary() if thread % 4 else contextlib.nullcontext():
            for n in range(1, 201):
                pointer = x if n % 2 else memory
                samples.axpy(float(thread), pointer, pointer, 256 * n, T=T, BLOCK=256)

    driver.events()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(work, range(8)))
    finally:
        sys.setswitchinterval(interval)
    seen = [
        (memoryview(e.arguments[0]).cast("f")[0], e.grid[0], e.arguments[3], "IdLi" in e.symbol)
        for e in driver.events("launch")
    ]
    assert sorted(seen) == [
        (thread, n, (256 * n).to_bytes(4, "little"), not thread % 2)
        for thread in range(8)
        for n in range(1, 201)
    ]


def main(seed, count):
    warnings.filterwarnings("ignore", module="torch")
    driver = Driver()
    driver.call("cuInit", 0)
    packages = list(map(importlib.import_module, ("samples", "tunable", "contracts")))
    samples, tunable, contracts = packages
    for package in packages:  # or few of these many kinds of call would be traced
        importlib.import_module(f"{package.__name__}.runtime.fast_path")._ALWAYS_TRACED = math.inf
    launch_on_threads(driver, samples)
    tune(driver, tunable.runtime, tunable.add, {8: 64, 200: 256, 4000: 128})  # these leave gaps
    tune(driver, contracts.runtime, contracts.tiled, {200: 32, 1000: 64})
    tune(driver, contracts.runtime, contracts.queue, {200: 32, 4000: 128})
    print(*compare(driver, *packages, seed, count))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
