"""`wheels.py FOLDER PLATFORMS [NAME...]` installs aotc's dependencies for another platform.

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


folder, platforms, *others = sys.argv[1:]
command = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--no-deps"]
command += ["--only-binary=:all:", "--python-version=3.11", f"--target={folder}"]
command += [f"--platform={platform}" for platform in platforms.split(",")]
subprocess.run([*command, *map(pinned, [*NEEDED.split(), *others])], check=True)
