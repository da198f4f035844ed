"""Fresh Python environments, and the programs that `make test-full` installs."""

import os
import shutil
import subprocess
import sys

import pytest


def run(*command, cwd=None, env=None):
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def run_module(folder, path, *arguments):
    """Runs `python -m` in a project, with those folders to import from and no GPU."""
    settings = {"PYTHONPATH": os.pathsep.join(map(str, path)), "CUDA_VISIBLE_DEVICES": ""}
    return run(sys.executable, "-m", *arguments, cwd=folder, env=os.environ | settings)


def new_environment(folder, *requirements):
    """It holds nothing else, not even pip."""
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    pip(folder, "install", *requirements)
    return folder


def pip(environment, *arguments):
    return run(sys.executable, "-m", "pip", "--python", environment, *arguments)


def program(name):
    found = shutil.which(os.environ.get(name.upper(), name))
    return found or pytest.skip(
        f"there is no {name}; `make test-full` installs it from conda-forge"
    )
