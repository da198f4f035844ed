"""Errors about PyTorch's headers. NVRTC can compile only the headers of its device types."""

from __future__ import annotations

import re
from dataclasses import replace

from aotc.toolchain.job import Diagnostic

INCLUDE_DIRS = (
    'Add include_dirs = ["python:torch/include"], and install PyTorch. A CPU build will do.'
)

_HEADER = re.compile(r"(?:^|/include/)((?:torch|ATen|c10|THC)/.*)")
_DEVICE_HEADERS = {
    "c10/util/Half.h": "at::Half",
    "c10/util/BFloat16.h": "at::BFloat16",
    "c10/util/complex.h": "c10::complex",
    "ATen/AccumulateType.h": "at::acc_type",
    "ATen/OpMathType.h": "at::opmath_type",
    "ATen/core/TensorAccessor.h": "PackedTensorAccessor32",
    "ATen/cuda/detail/TensorInfo.cuh": "TensorInfo",
    "ATen/cuda/Atomic.cuh": "gpuAtomicAdd",
}


def header_name(path: str) -> str:
    """A PyTorch header's name as written in an #include. Empty for any other file."""
    found = _HEADER.search(path)
    return found[1] if found else ""


def is_installed_header(path: str) -> bool:
    return bool(re.search(r"[/:]torch>?/include/", path))


def is_for_devices(header: str) -> bool:
    return header in _DEVICE_HEADERS or header.startswith(("c10/util/Float8", "c10/macros/"))


def as_host_header(diagnostic: Diagnostic, header: str) -> Diagnostic:
    listed = "".join(f"\n  <{name}> for {what}" for name, what in _DEVICE_HEADERS.items())
    return replace(
        diagnostic,
        message=f"<{header}> is not one of PyTorch's headers for device code",
        detail=(),
        remedy="Put it and the host code inside #ifndef __CUDACC_RTC__. With include_dirs = "
        f'["python:torch/include"], the kernels can include:{listed}',
        entries=(),
    )
