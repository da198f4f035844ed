"""Random programs for kernels/interpreter.cu, and a slow judge of their races.

The judge follows the PTX ISA's definitions over a graph of events. It shares no code, and no data
structure, with the sanitizer. It adds the three rules that docs/sanitizer.md gives for `strict`,
and the idiom of stores of one value.
"""

from collections import defaultdict
from typing import NamedTuple

BLOCKS, WARPS, LANES = 3, 2, 3  # the threads that do more than wait
SHARED = 16  # the first place in shared memory


class Operation(NamedTuple):
    name: str
    access: str = ""  # "r", "w" or both
    width: int = 4
    scope: str = ""  # empty for a plain access
    order: str = ""  # "a" for acquire, "r" for release, or both
    gives_value: bool = True
    byte: int = 0  # each byte that it stores, if other stores may have the same


def _scoped(name, access, order="", **more):
    return [Operation(name, access, 4, scope, order, **more) for scope in ("cta", "gpu")]


# In the interpreter's order.
OPERATIONS = [
    *map(Operation, ("syncthreads", "syncwarp", "synclanes", "arrive")),
    Operation("ld", "r"), Operation("st", "w"),
    Operation("ld", "r", 1), Operation("st", "w", 1), Operation("st", "w", 8),
    *_scoped("red", "rw", gives_value=False), *_scoped("atom", "rw"),
    Operation("ld", "r", scope="gpu"), *_scoped("st", "w"),
    *_scoped("ld", "r", "a"), *_scoped("st", "w", "r"), *_scoped("atom", "rw", "ar"),
    *_scoped("fence", "", "ar"),
    *(Operation("st", "w", width, byte=0xA0) for width in (4, 1, 8)),
    Operation("st", "w", byte=0xB0),
]  # fmt: skip
BARRIERS, READS, WRITES = [0, 1], [4, 4, 6], [5, 5, 7, 8]
ATOMICS = [*range(9, 16), 10, 12, 12, 13, 15]
ORDERING = [2, 2, 3, *range(16, 22), 17, 19, 21, 21, *[22] * 3, *[23] * 6]
CONSTANT_STORES = [*[24] * 6, 25, 26, 27, 27]


class Step(NamedTuple):
    operation: int
    block: int
    thread: int
    place: int  # an address, or a set of lanes


def random_cast(rng):
    """A few threads, so that their steps often meet. Some share a block, and some a warp."""
    blocks = rng.sample(range(BLOCKS), rng.randint(1, BLOCKS))
    threads = [32 * warp + lane for warp in range(WARPS) for lane in range(LANES)]
    return rng.sample([(block, thread) for block in blocks for thread in threads], 5)


def random_step(rng, choices, cast, space):
    number, (block, thread) = rng.choice(choices), rng.choice(cast)
    operation = OPERATIONS[number]
    if operation.name == "synclanes":
        return Step(number, block, thread, rng.choice([0b011, 0b101, 0b110]))
    # The first 8 bytes are data, of any width. The next 8 are two flags, of which one is busier.
    if operation.scope or (operation.width == 4 and rng.random() < 0.1):
        return Step(number, block, thread, space + rng.choice([8, 8, 8, 12]))
    return Step(number, block, thread, space + rng.randrange(0, 4, operation.width))


def hand_over(rng, cast, space):
    """A release and an acquire, of which any part may be missing, or of too narrow a scope."""
    giver, taker = sorted(rng.sample(cast, 2))  # the order in which they run
    fence, barrier = [22, 23, 23], [0, 0, 1, 2, 3]
    writes, reads = [10, 12, 14, 15, 18, 19, 20, 21], [10, 11, 12, 13, 16, 17, 20, 21]
    parts = [(giver, part) for part in (barrier, fence, barrier, writes)]
    parts += [(taker, part) for part in (reads, barrier, fence, barrier)]
    chances = 0.4, 0.7, 0.15, 1, 1, 0.15, 0.7, 0.4
    return [
        random_step(rng, choices, [thread], space)
        for (thread, choices), chance in zip(parts, chances, strict=True)
        if rng.random() < chance
    ]


def with_data(rng, steps, cast, space):
    """A program with some reads and a write or two, each at any point."""
    steps = list(steps)
    for choices in [READS] * rng.choice([1, 1, 1, 3, 6]) + [WRITES] * rng.choice([1, 1, 1, 2]):
        # At an end of the program, an access is more often ordered.
        point = rng.choice([0, len(steps), rng.randint(0, len(steps))])
        steps.insert(point, random_step(rng, choices, cast, space))
    return steps


def with_data_around(rng, steps, cast, space):
    """A program that starts with some reads of a word, and ends with a write of it."""
    actors = [(step.block, step.thread) for step in steps] or cast
    readers = [rng.choice(actors[:4]), *rng.sample(cast, rng.choice([0, 0, 2, 3]))]
    reads = [Step(READS[0], *reader, space) for reader in readers]
    return [*reads, *steps, Step(WRITES[0], *rng.choice(actors[-4:]), space)]


def constant_move(rng, cast, space, is_fine):
    """A step or two of a program whose stores mostly have one value."""
    if is_fine and rng.random() < 0.2:
        giver, taker = sorted(rng.sample(cast, 2))
        return [Step(19, *giver, space + 8), Step(17, *taker, space + 8)]
    barriers = [*BARRIERS, 2, 3] if is_fine else BARRIERS
    step = random_step(rng, rng.choice([barriers, READS, *[CONSTANT_STORES] * 2]), cast, space)
    return [step._replace(place=space) if step.place >= space + 8 else step]


def mirrored(steps):
    """The program that runs as this one does when blocks and warps start in reverse."""
    return [step._replace(block=BLOCKS - 1 - step.block, thread=step.thread ^ 32) for step in steps]


class Event(NamedTuple):
    """An operation of one thread. `past` has the events that happen before it."""

    number: int
    operation: Operation
    block: int
    thread: int
    bytes: frozenset
    past: set


def are_morally_strong(a, b):
    scopes = {a.operation.scope, b.operation.scope}
    return "" not in scopes and (a.block == b.block or scopes == {"gpu"})


def participants(step):
    """The threads that arrive at a barrier, and those that wait at it."""
    block = [32 * warp + lane for warp in range(WARPS) for lane in range(LANES)]
    warp = [thread for thread in block if thread // 32 == step.thread // 32]
    lanes = [thread for thread in warp if step.place >> thread % 32 & 1]
    return {
        "syncthreads": (block, block),
        "syncwarp": (warp, warp),
        "synclanes": (lanes, lanes),
        "arrive": (block, [thread for thread in block if thread not in warp]),
    }[OPERATIONS[step.operation].name]


class Execution:
    """One run of a program. `times` tells the order of its steps, other than barriers."""

    def __init__(self, steps, times):
        self._steps, self._times = steps, times
        self.events = {}
        self._after = {}  # by step: what happens before the next step of its thread
        self._sources = defaultdict(list)  # by read: the writes that it observes
        for number in sorted(filter(self._is_event, range(len(steps))), key=times.__getitem__):
            self._add(number)

    def _is_event(self, number):
        return self._steps[number].operation >= 4

    def _before(self, number, block, thread):
        """All that happens before a thread comes to a step."""
        key = number, block, thread
        if key not in self._after:
            self._after[key] = self._after_step(number - 1, block, thread) if number else set()
        return self._after[key]

    def _after_step(self, number, block, thread):
        step, past = self._steps[number], self._before(number, block, thread)
        if step.block != block:
            return past
        if self._is_event(number):
            return self._acquired(self.events[number]) if step.thread == thread else past
        arriving, waiting = participants(step)
        if thread not in waiting:
            return past
        return past.union(*(self._before(number, block, other) for other in arriving))

    def _add(self, number):
        step = self._steps[number]
        operation = OPERATIONS[step.operation]
        owner = step.block if step.place >= SHARED else None
        places = range(step.place, step.place + operation.width) if operation.access else ()
        past = self._before(number, step.block, step.thread)
        event = Event(
            number, operation, step.block, step.thread, frozenset((owner, p) for p in places), past
        )
        if "r" in operation.access and operation.gives_value:
            self._sources[number] = self._observed_by(event)
        self.events[number] = event

    def _observed_by(self, read):
        """The write that a read takes its value from, and those that atomics pass on to it."""
        chain = [read]
        for write in reversed(self.events.values()):
            if "w" in write.operation.access and write.bytes & read.bytes:
                if "r" not in chain[-1].operation.access or not are_morally_strong(
                    write, chain[-1]
                ):
                    break
                chain.append(write)
        return chain[1:]

    def _earlier_in_thread(self, event):
        return [
            other
            for other in self.events.values()
            if (other.block, other.thread) == (event.block, event.thread)
            and other.number < event.number
        ]

    def _releases_seen_by(self, reads):
        """The first operation of each release pattern whose write one of the reads observes."""
        for write in (write for read in reads for write in self._sources[read.number]):
            yield from (e for e in self._earlier_in_thread(write) if e.operation.name == "fence")
            if "r" in write.operation.order:
                yield write

    def _acquired(self, event):
        past = event.past | {event.number}
        if "a" in event.operation.order:
            reads = self._earlier_in_thread(event) if event.operation.name == "fence" else [event]
            for release in self._releases_seen_by(reads):
                if are_morally_strong(release, event):
                    past |= self._acquired(release)
        return past

    def _is_excused(self, first, second):
        if first.operation.scope and "w" in first.operation.access:
            for read in map(self.events.get, second.past):
                observes = read.operation.scope and "r" in read.operation.access
                is_later = self._times[read.number] > self._times[first.number]
                if (
                    observes
                    and read.operation.gives_value
                    and is_later
                    and read.bytes & first.bytes
                ):
                    return True
        if second.operation.scope and "r" in second.operation.access:
            for release in self._releases_seen_by(self._earlier_in_thread(second)):
                reaches = release.block == second.block or release.operation.scope == "gpu"
                if reaches and first.number in self._acquired(release):
                    return True
        return False

    def _have_one_value(self, first, second):
        """Whether both store one value, or one reads back a store that is not overwritten."""
        if first.operation.byte and second.operation.byte:
            return first.operation.byte == second.operation.byte
        read, store = (first, second) if second.operation.byte else (second, first)
        if not store.operation.byte or read.operation.access != "r" or read.operation.scope:
            return False
        return all(self._reads_back(read, byte) for byte in read.bytes & store.bytes)

    def _reads_back(self, read, byte):
        """Whether a read follows some store that no store beside the read follows."""
        stores = [e for e in self.events.values() if e.operation.byte and byte in e.bytes]
        beside = [e for e in stores if e.number not in read.past and read.number not in e.past]
        followed = read.past.difference(*(store.past for store in beside))
        return any(store.number in followed for store in stores)

    def has_race(self, strict):
        events = list(self.events.values())
        return any(
            first.bytes & second.bytes
            and "w" in first.operation.access + second.operation.access
            and first.number not in second.past
            and not are_morally_strong(first, second)
            and not self._is_excused(first, second)
            and (strict or not self._have_one_value(first, second))
            for index, second in enumerate(events)
            for first in events[:index]
        )
