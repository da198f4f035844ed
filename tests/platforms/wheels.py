"""`wheels.py FOLDER MACHINE [NAME...]` installs what the tests need.

pip would judge markers by this machine, so it is told each wheel, in this environment's version.
"""

import importlib.metadata
import subprocess
import sys

NEEDED = """
    click cuda-bindings cuda-pathfinder filelock jinja2 lz4 markdown-it-py markupsafe mdurl msgspec
    platformdirs psutil pycxxfilt pyelftools pygments rich tomli webencodings zstandard
    nvidia-cuda-cccl nvidia-cuda-crt nvidia-cuda-nvrtc nvidia-cuda-runtime nvidia-nvfatbin
    nvidia-nvjitlink hypothesis iniconfig numpy packaging pluggy pytest sortedcontainers
    typing-extensions
"""


def pinned(name):
    try:
        return f"{name}=={importlib.metadata.version(name).partition('+')[0]}"
    except importlib.metadata.PackageNotFoundError:
        return name


folder, machine, *others = sys.argv[1:]
manylinux = [f"manylinux_2_{minor}_{machine}" for minor in range(12, 29)]
platforms = [machine] if machine.startswith("win") else [*manylinux, f"manylinux2014_{machine}"]
command = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--no-deps"]
command += ["--only-binary=:all:", "--python-version=3.11", f"--target={folder}"]
command += [f"--platform={platform}" for platform in platforms]
subprocess.run([*command, *map(pinned, [*NEEDED.split(), *others])], check=True)
