"""Packs all that a GPU machine with no network needs, into one folder. See `make gpu-kit`."""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

import aotc
from tests.gpu.instructions.package import write_sources

ROOT = Path(__file__).parents[2]
MAX_BYTES = 60 << 20

ANY_GPU = ("sm_75", "sm_80", "sm_90", "sm_100", "sm_120", "compute_75")
# With the targets to build in place of its own. Those of the tests cover any GPU themselves.
MANIFESTS = {
    ".": ANY_GPU,
    "benchmarks/launch_kernels": ANY_GPU,
    "examples/triton": ("sm_80", "sm_90", "sm_100", "sm_120", "compute_80"),
    "tests/gpu/kernels": (),
    "tests/gpu/kernels/ops": (),
    "tests/gpu/kernels/setups": (),
}
COPIED = ("benchmarks/__init__.py", "benchmarks/harness.py", "benchmarks/launch_on_gpu.py")
# With what pytest needs only before Python 3.11. All are pure Python.
PYTEST = ("pytest", "exceptiongroup", "tomli")


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", *map(str, arguments), "--quiet"], check=True)


def pack(kit, pythons):
    shutil.rmtree(kit, ignore_errors=True)
    for manifest, targets in MANIFESTS.items():
        aotc.build(ROOT / manifest, out=kit / "build", targets=targets)
    aotc.build(write_sources(kit.with_name("instructions")), out=kit / "build")
    caches = shutil.ignore_patterns("__py*", ".*")
    shutil.copytree(ROOT / "tests/gpu", kit / "tests/gpu", ignore=caches)
    shutil.copytree(Path(__file__).with_name("surveys"), kit / "surveys", ignore=caches)
    shutil.copy(ROOT / "examples/triton/kernels.py", kit / "build/fused/sources.py")
    (kit / "benchmarks").mkdir()
    for name in COPIED:
        shutil.copy(ROOT / name, kit / name)
    shutil.copy(Path(__file__).with_name("run.py"), kit)
    pip(
        "install",
        "--no-compile",
        "--only-binary=:all:",
        "--platform=any",
        "--target",
        kit / "site",
        *PYTEST,
    )
    for version in pythons:
        pip(
            "download",
            "--only-binary=:all:",
            f"--python-version={version}",
            "--dest",
            kit / "wheels",
            "numpy",
        )
    return sum(path.stat().st_size for path in kit.rglob("*") if path.is_file())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to put the kit, in a subfolder gpu-kit")
    parser.add_argument("--pythons", nargs="*", default=[], help="the versions to bring NumPy for")
    options = parser.parse_args()
    kit = options.folder / "gpu-kit"
    size = pack(kit, options.pythons)
    print(f"{kit} has {size / 2**20:.1f} MiB. Copy it to a GPU machine, and run `python run.py`.")
    if size > MAX_BYTES:
        sys.exit(f"That is over {MAX_BYTES >> 20} MiB. Bring NumPy for fewer Pythons.")


if __name__ == "__main__":
    main()
