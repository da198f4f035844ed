"""Everything that a generated kernel module imports from the runtime."""

from .args import LEFT_OUT
from .args.accessors import Accessor
from .args.mapped import MappedArray
from .args.pointers import Pointer
from .args.scalars import SCALARS, Enumeration
from .args.signature import Argument, Signature
from .args.structs import (
    Array,
    ComplexLayout,
    Field,
    Layout,
    Opaque,
    Record,
    Struct,
    TensorMapLayout,
    Word,
)
from .contract import Contract, Expression, Map, Rule, Shape, Slot
from .launchers.kernel import Kernel
from .launchers.variant import Variant
from .spec import (
    FileSpec,
    ImageTable,
    KernelSpec,
    SignatureSpec,
    TimingSpec,
    VariableSpec,
    VariantSpec,
)

__all__ = [
    "LEFT_OUT", "SCALARS", "Accessor", "Argument", "Array", "ComplexLayout", "Contract",
    "Enumeration", "Expression", "Field", "FileSpec", "ImageTable", "Kernel", "KernelSpec",
    "Layout", "Map", "MappedArray", "Opaque", "Pointer", "Record", "Rule", "Shape", "Signature",
    "SignatureSpec", "Slot", "Struct", "TensorMapLayout", "TimingSpec", "VariableSpec", "Variant",
    "VariantSpec", "Word",
]  # fmt: skip
