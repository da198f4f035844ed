"""What must hold of any bytes at all. The property tests and the fuzzer both check it."""

import re
import tracemalloc

import aotc
from aotc.ptx.parser import ParseError, parse
from aotc.ptx.program import Program
from aotc.report.views.inspection import SECTIONS, sheets
from aotc.report.views.terminal import as_lines

MOST_MEMORY = 32 << 20


def read_or_refused(path):
    """The report, or None if the file was refused with an offset."""
    tracemalloc.start()
    try:
        report = aotc.inspect(path)
    except aotc.InputError as error:
        assert re.match(r"at offset 0x[\da-f]+, ", error.cause), error
        assert error.remedy
        return None
    finally:
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak < MOST_MEMORY
    for parts in (report.by_target, report.by_kernel):
        assert sum(part.size for part in parts) == path.stat().st_size
        assert all(part.size >= 0 for part in parts)
    assert all(line.isprintable() for line in as_lines(sheets(report, list(SECTIONS)), 80))
    assert report.to_json()["size"] == report.size
    return report


def parsed_or_refused(ptx):
    try:
        program = Program([parse(ptx)])
    except ParseError as error:
        assert 1 <= error.line <= ptx.count("\n") + 1
        return
    for function in program.modules[0].functions.values():
        assert function.is_defined or not function.body
        assert all(instruction.opcode for instruction in function.body)
