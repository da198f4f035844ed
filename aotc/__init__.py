"""Build CUDA kernels ahead of time into a typed Python package that needs only the driver."""

from aotc.api import build, diff, inspect, render
from aotc.errors import BuildError, Error, InputError
from aotc.version import __version__

__all__ = ["BuildError", "Error", "InputError", "__version__", "build", "diff", "inspect", "render"]
