"""What a generated kernel module is made of, under one name."""

from .formulas import Formula
from .kernel import Kernel
from .pointers import Pointer
from .records import Array, Field, Layout, Opaque, Struct
from .scalars import (
    BFLOAT16,
    BOOL,
    COMPLEX64,
    COMPLEX128,
    FLOAT8_E4M3FN,
    FLOAT8_E5M2,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT8,
    INT16,
    INT32,
    INT64,
    INT128,
    UINT8,
    UINT16,
    UINT32,
    UINT64,
    UINT128,
    Enumeration,
)
from .signature import Argument, Signature
from .variant import Variant

__all__ = [
    "BFLOAT16", "BOOL", "COMPLEX64", "COMPLEX128", "FLOAT8_E4M3FN", "FLOAT8_E5M2", "FLOAT16",
    "FLOAT32", "FLOAT64", "INT8", "INT16", "INT32", "INT64", "INT128", "UINT8", "UINT16", "UINT32",
    "UINT64", "UINT128", "Argument", "Array", "Enumeration", "Field", "Formula",
    "Kernel", "Layout", "Opaque", "Pointer", "Signature", "Struct", "Variant",
]  # fmt: skip
