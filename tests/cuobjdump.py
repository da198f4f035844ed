"""NVIDIA's cuobjdump, as the authority on what a fatbin holds."""

import os
import re
import subprocess
from collections import Counter

from aotc.runtime.targets import capability_of
from tests.driver import wheel_file

RESERVED_SHARED = 1024


def cuobjdump(*arguments):
    program = wheel_file("nvidia-cuda-cuobjdump", "cuobjdump")
    environment = os.environ | {
        "NVDISASM_PATH": str(wheel_file("nvidia-cuda-nvdisasm", "nvdisasm").parent)
    }
    command = [program, *arguments]
    return subprocess.run(
        command, check=True, capture_output=True, text=True, env=environment
    ).stdout


def assert_agrees(package, report):
    """Every row of `aotc inspect --json` has the figures of `cuobjdump -res-usage`."""
    for file in {image["file"] for image in report["images"]}:
        images = [
            i["target"] for i in report["images"] if (i["file"], i["kind"]) == (file, "cubin")
        ]
        sections = cuobjdump("-res-usage", package / file).split("Fatbin ")
        sections = [section for section in sections if section.startswith("elf")]
        for target, section in zip(images, sections, strict=True):
            assert f"arch = {target.removesuffix('f')}" in section
            pattern = r"Function (\S+):\n\s+REG:(\d+) STACK:(\w+) SHARED:(\d+)"
            reserved = RESERVED_SHARED * (capability_of(target) >= 90)
            theirs = {
                symbol: (
                    int(registers),
                    int(stack) if stack.isdigit() else None,
                    max(0, int(shared) - reserved),
                )
                for symbol, registers, stack, shared in re.findall(pattern, section)
            }
            ours = {
                row["symbol"]: (row["registers"], row["stack"], row["shared"])
                for row in report["functions"]
                if (row["file"], row["target"]) == (file, target)
            }
            assert ours
            assert ours.items() <= theirs.items(), (file, target)


def resource_usage(path, *options, target=None, is_linked=True):
    """How often cuobjdump lists each kernel's figures. A bare cubin's `target` must be given."""
    found = Counter()
    pattern = r"^\t?arch = (\w+)|Function (\S+):\n\s+REG:(\d+) STACK:(\w+) SHARED:(\d+) (.*)"
    listing = cuobjdump("-res-usage", *options, path)
    for arch, symbol, registers, stack, shared, rest in re.findall(pattern, listing, re.M):
        target = arch or target
        if "CONSTANT[0]" in rest:  # where a kernel's parameters go; a device function has none
            reserved = RESERVED_SHARED * (is_linked and capability_of(target) >= 90)
            stack = int(stack) if stack.isdigit() and is_linked else None  # it says 0 till then
            found[target, symbol, int(registers), stack, max(0, int(shared) - reserved)] += 1
    return found


def reported_usage(rows):
    """The same, of a report's functions."""
    return Counter(
        (row.target.removesuffix("f"), row.symbol, row.registers, row.stack, row.shared)
        for row in rows
        if row.target.startswith("sm_")
    )
