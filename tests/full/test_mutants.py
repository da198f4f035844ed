"""The sanitizer notices each barrier that is taken out of the examples, if they need it."""

import re
import shutil
from pathlib import Path

import pytest

import aotc
from tests.cpu.gpu_suite import output_on_cpu

ROOT = Path(__file__).parents[2]
BARRIERS = [
    (path.name, match.start(), match.end())
    for path in sorted((ROOT / "templates").iterdir())
    for match in re.finditer(r"__sync(threads|warp)\(\)", path.read_text())
]


@pytest.mark.parametrize(("file", "start", "end"), BARRIERS)
def test_a_missing_barrier(tmp_path, file, start, end):
    shutil.copy(ROOT / "kernels.toml", tmp_path)
    mutant = shutil.copytree(ROOT / "templates", tmp_path / "templates") / file
    text = mutant.read_text()
    mutant.write_text(text[:start] + text[end:])
    aotc.build(tmp_path, targets="cpu")
    output = output_on_cpu(tmp_path / "build", "test_examples.py", "-x", AOTC_SANITIZE="1")
    is_caught = bool(re.search("KernelError: .* (races with|nothing has written)", output))
    # No example calls one instantiation of block_reduce twice, so none needs its last barrier.
    is_needed = "before a later call" not in text[end:].partition("\n")[0]
    assert is_caught == is_needed, output
