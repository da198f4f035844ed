"""Every kernel of the repository has the signature that a -G compile of its whole source gives."""

from pathlib import Path

import pytest

from tests.signatures import check_manifest

ROOT = Path(__file__).parents[2]
FOLDERS = [
    ".",
    "tests/kernels",
    "tests/contracts/kernels",
    "tests/cpu/kernels",
    "benchmarks/workload",
]


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_manifest(folder):
    assert check_manifest(ROOT / folder) > 5
