"""Runs the GPU kit and writes one report. It goes on after a failure, and ends in eight minutes."""

import argparse
import contextlib
import importlib.metadata
import importlib.util
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

KIT = Path(__file__).resolve().parent
FRAMEWORKS = ("torch", "cupy", "jax", "numba", "cuda_core", "triton")
LIBRARIES = ("torch", "cupy", "jax", "numba", "triton", "cuda-core", "numpy")
# Each step is sure of so many seconds, and may use what the earlier ones have left, up to a share
# of the whole.
RESERVED_SECONDS, LARGEST_SHARE = 20, 1 / 4
NO_TESTS = 5  # pytest's status when a whole file is skipped


def steps():
    """By name, a command's arguments for Python, and what it adds to the environment."""
    pytest = ["-m", "pytest", "-q", "-rfEs", "--tb=short", "-p", "no:cacheprovider"]
    suites = {"core": "tests/gpu"} | {n: f"tests/gpu/frameworks/test_{n}.py" for n in FRAMEWORKS}
    found = {}
    for name, path in suites.items():
        found[f"{name}, fast path"] = [*pytest, path], {"AOTC_NO_FAST_PATH": "0"}
        found[f"{name}, Python path"] = [*pytest, path], {"AOTC_NO_FAST_PATH": "1"}
    for name in ("torch", "jax"):
        found[f"{name}, ops"] = [*pytest, f"tests/gpu/frameworks/test_{name}_ops.py"], {}
    found["instructions"] = [*pytest, "tests/gpu/instructions"], {}
    found["benchmark"] = ["-m", "benchmarks.launch_on_gpu"], {"AOTC_NO_FAST_PATH": "0"}
    found["driver"] = ["-m", "surveys"], {}
    return found


def search_path(scratch):
    """The kit's own pytest and NumPy serve only where the machine has none."""
    path = [KIT / "build"]
    if not importlib.util.find_spec("pytest"):
        path.append(KIT / "site")
    if not importlib.util.find_spec("numpy"):
        for wheel in KIT.glob(f"wheels/numpy-*-cp3{sys.version_info.minor}-*.whl"):
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(scratch)
            path.append(scratch)
    return os.pathsep.join(filter(None, [*map(str, path), os.environ.get("PYTHONPATH")]))


def run(command, seconds, environment=None):
    """Its verdict and its output, whatever becomes of it."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        try:
            process = subprocess.Popen(
                command, cwd=KIT, env=environment, stdout=log, stderr=log, start_new_session=True
            )
        except OSError as error:
            return "failed", str(error)
        try:
            status = process.wait(seconds)
            verdict = {0: "passed", NO_TESTS: "skipped"}.get(status, f"failed ({status})")
        except subprocess.TimeoutExpired:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            verdict = "out of time"
        log.seek(0)
        return verdict, log.read().strip()


def machine():
    query = ["nvidia-smi", "--query-gpu=name,driver_version,compute_cap", "--format=csv,noheader"]
    versions = {each.name or "": each.version for each in importlib.metadata.distributions()}
    libraries = [f"{n} {v}" for n, v in sorted(versions.items()) if n.lower().startswith(LIBRARIES)]
    return f"{run(query, 10)[1]}\n\nPython {sys.version.split()[0]}; {', '.join(libraries)}"


def report(heading, results):
    lines = ["# The GPU kit", "", heading, "", "| Step | Result | s |", "|---|---|--:|"]
    lines += [f"| {name} | {verdict} | {seconds:.0f} |" for name, verdict, seconds, _ in results]
    for name, _, _, output in results:
        lines += ["", f"## {name}", "", "````text", output, "````"]
    return "\n".join(lines) + "\n"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run only the steps whose names have such a word")
    parser.add_argument("-o", "--report", type=Path, default=Path("gpu-report.md"))
    parser.add_argument("--seconds", type=float, default=460, help="the time for all the steps")
    options = parser.parse_args()
    deadline, heading, results = time.monotonic() + options.seconds, machine(), []
    wanted = re.compile("|".join(rf"\b{re.escape(word)}" for word in options.names))
    chosen = {name: step for name, step in steps().items() if wanted.search(name)}
    if not chosen:
        parser.error(f"the steps are: {'; '.join(steps())}")
    with tempfile.TemporaryDirectory() as scratch:
        common = os.environ | {"PYTHONPATH": search_path(scratch), "PYTHONUNBUFFERED": "1"}
        common |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "COLUMNS": "200"}
        for name, (arguments, environment) in chosen.items():
            start, later = time.monotonic(), len(chosen) - len(results) - 1
            left = deadline - start
            limit = max(left - RESERVED_SECONDS * later, left / (later + 1))
            limit = min(limit, options.seconds * LARGEST_SHARE)
            verdict, output = run([sys.executable, *arguments], limit, common | environment)
            results.append((name, verdict, time.monotonic() - start, output))
            print(f"{name}: {verdict}", flush=True)
            options.report.write_text(report(heading, results), encoding="utf-8")
    print(f"The report is {options.report}")
    sys.exit(any(verdict not in ("passed", "skipped") for _, verdict, _, _ in results))


if __name__ == "__main__":
    main()
