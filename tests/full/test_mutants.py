"""The sanitizer notices each barrier that is taken out of the examples."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import aotc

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
    settings = {"AOTC_PACKAGES": str(tmp_path / "build"), "AOTC_TEST_ON_CPU": "1"}
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "--tb=line", ROOT / "tests/gpu/test_examples.py"],
        env=os.environ | settings | {"AOTC_SANITIZE": "1", "CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    assert re.search("KernelError: .* (races with|nothing has written)", result.stdout)
