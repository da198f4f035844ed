"""Running `differential` in a process of its own."""

import subprocess
import sys
from pathlib import Path

from tests.driver import bare_environment

ROOT = Path(__file__).parents[2]


def run_differential(sites, driver_folder, seed, calls, python=sys.executable, **environment):
    """How many calls launched, and how many of those the fast path made."""
    environment |= bare_environment(sites, driver_folder) | {"TEST_DRIVER_GPUS": "90,80"}
    command = [python, "-X", "dev", "-m", "tests.fast_path.differential", str(seed), str(calls)]
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    launched, hits = map(int, result.stdout.split())
    assert launched > calls / 2
    return launched, hits
