"""The Pythons of other platforms, as x86-64 Linux runs them. The Makefile installs them."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path, PureWindowsPath

from tests.driver import build_driver

ROOT = Path(__file__).parents[2]
DRIVERS = ROOT / ".pytest_cache/d/driver"


class Native:
    """A Python that has this checkout and the test driver. `prefix` is its folder."""

    separator = ":"

    def __init__(self):
        self.prefix = Path(sys.prefix)

    def command(self):
        return [self.prefix / "bin/python"]

    def driver(self):
        return build_driver(DRIVERS)

    def variables(self):
        return {"LD_LIBRARY_PATH": str(self.driver())}

    def spell(self, path):
        return str(path)

    def python(self, *arguments, cwd=ROOT, path=(), **variables):
        """What it prints, which must be no error."""
        environment = {k: v for k, v in os.environ.items() if not k.startswith(("PYT", "AOTC_"))}
        environment["PYTHONPATH"] = self.separator.join(map(self.spell, [ROOT, *path]))
        environment["PYTHONPYCACHEPREFIX"] = self.spell(self.prefix / "bytecode")
        environment["TEST_DRIVER_FOLDER"] = self.spell(self.driver())
        result = subprocess.run(
            [*self.command(), *arguments],
            cwd=cwd,
            env=environment | self.variables() | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=400,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout


class Conda(Native):
    """conda-forge's Python is built for an old C library, and lacks some functions of `os`."""

    def __init__(self):
        self.prefix = Path(os.environ["CONDA_PYTHON"])


class Qemu(Native):
    def __init__(self):
        self.prefix = Path(os.environ["QEMU_PYTHON"])

    def driver(self):
        return build_driver(DRIVERS, compiler="aarch64-linux-gnu-g++")

    def variables(self):
        nvidia = self.prefix / "lib/python3.11/site-packages/nvidia/cu13/lib"
        return {
            "QEMU_SET_ENV": f"LD_LIBRARY_PATH={self.driver()}:{self.prefix}/lib:{nvidia}",
            "CC": f"{sys.executable} -m ziglang cc -target aarch64-linux-gnu",
        }


class Wine(Native):
    separator = ";"

    def __init__(self):
        self.prefix = Path(os.environ["WINEPREFIX"])
        self.home = self.prefix / "drive_c/José"
        self.drives = {"c:": self.prefix / "drive_c", "r:": ROOT, "t:": Path(tempfile.gettempdir())}
        for letter, folder in self.drives.items():
            link = self.prefix / "dosdevices" / letter
            if link.resolve() != folder.resolve():
                link.unlink(missing_ok=True)
                link.symlink_to(folder)

    def spell(self, path):
        letter, top = next((d, top) for d, top in self.drives.items() if path.is_relative_to(top))
        return str(PureWindowsPath(f"{letter}/", path.relative_to(top)))

    def command(self):
        return ["wine", self.home / "python.exe"]

    def driver(self):
        return build_driver(DRIVERS, "nvcuda.dll", "x86_64-w64-mingw32-g++-posix")

    def variables(self):
        nvidia = self.home / "Lib/site-packages/nvidia/cu13/bin/x86_64"
        libraries = self.home, self.home / "Library/bin", nvidia, self.driver()
        return {
            "LC_ALL": "C.UTF-8",
            "WINEDEBUG": "-all",
            # Microsoft's own C and C++ libraries. With Wine's, PyTorch's exceptions crash.
            "WINEDLLOVERRIDES": "winedbg.exe=d;ucrtbase,vcruntime140,vcruntime140_1,msvcp140=n,b",
            "WINEPATH": ";".join(map(self.spell, libraries)),
            "KMP_AFFINITY": "disabled",  # or PyTorch's OpenMP aborts
        }
