"""nvcc as an independent tool: the maker of binaries to link, and the judge of our headers."""

import re
import subprocess

from aotc.toolchain.nvidia.nvcc_installation import find_nvcc


def nvcc(*arguments):
    result = subprocess.run([find_nvcc(), *map(str, arguments)], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def nvcc_ptx(source, *flags):
    return nvcc("--ptx", "-arch=sm_90", "--expt-relaxed-constexpr", *flags, source, "-o", "-")


def kernels_in(ptx):
    return sorted(re.findall(r"\.entry ([\w$]+)", ptx))
