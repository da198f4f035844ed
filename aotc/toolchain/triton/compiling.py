"""One run of Triton's compiler, with what its own launch would pass for the same specialisation."""

from __future__ import annotations

import contextlib
import gc
import io
import re
import tempfile
from typing import Any

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, CompilationError
from triton.runtime import JITFunction, jit

from aotc.toolchain.triton.functions import layers_of, line_of
from aotc.toolchain.triton.messages import Code, Fault, Specialisation
from aotc.toolchain.triton.reads import Reads

_METADATA = (
    "name", "shared", "num_warps", "num_ctas", "global_scratch_size", "global_scratch_align",
    "profile_scratch_size", "tensordesc_meta",
)  # fmt: skip
_MAX_DETAIL = 12
_IN_TRITON = re.compile(r"<python:triton>/\w")


class Compiler:
    def __init__(self, reads: Reads) -> None:
        self._reads = reads
        # Each jitted function and its file's input name. By id, since hashing one can fail.
        self._functions: dict[int, tuple[Any, str]] = {}

    def compile(self, kernel: Any, wanted: Specialisation, capability: int) -> Code:
        """Raises Fault."""
        function, log = layers_of(kernel)[-1], io.StringIO()
        if id(function) not in self._functions:
            self._rename_files()
        # An empty cache leaves the user's alone, and makes ptxas run, whose log has the spills.
        with tempfile.TemporaryDirectory() as cache, contextlib.ExitStack() as stack:
            stack.enter_context(contextlib.redirect_stdout(log))
            if wanted.has_line_info:  # CUDA 12's ptxas adds the time of each file that it can find
                stack.enter_context(contextlib.chdir(cache))
            triton.knobs.cache.dir = cache  # a knob that the source set would overrule a variable
            triton.knobs.nvidia.dump_ptxas_log = True
            triton.knobs.compilation.disable_line_info = not wanted.has_line_info
            try:
                source, options = _source(function, wanted), _options(function, wanted)
                target = GPUTarget("cuda", capability, 32)
                compiled = triton.compile(source, target=target, options=options)
                cubin, ptx = compiled.asm["cubin"], compiled.asm["ptx"]
            except Exception as error:
                raise self._fault(error, function) from None
        metadata = {name: getattr(compiled.metadata, name, None) for name in _METADATA}
        return Code(cubin, ptx, metadata, log.getvalue(), line_of(function))

    def _rename_files(self) -> None:
        """Line info and asserts hold each function's path, which must not depend on the machine."""
        kind = getattr(jit, "JITCallable", JITFunction)
        for function in gc.get_objects():
            if issubclass(type(function), kind) and id(function) not in self._functions:
                code = function.fn.__code__
                name = self._reads.name_of(code.co_filename)
                self._functions[id(function)] = function, name
                if hasattr(function, "file_name"):
                    function.file_name = name
                else:
                    function.fn.__code__ = code.replace(co_filename=name)

    def _fault(self, error: BaseException, kernel: Any) -> Fault:
        """The innermost cause, at the innermost line that is not Triton's own."""
        file, line = self._functions[id(kernel)][1], line_of(kernel)
        detail: list[str] = []
        is_located, reason = False, ""
        cause: BaseException | None = error
        while cause is not None:
            if not isinstance(cause, CompilationError):
                reason = reason or f"{type(cause).__name__}: {cause}"
                break
            failure: Any = cause
            reason = failure.error_message or ""
            owners = (pair for pair in self._functions.values() if pair[0].src == failure.src)
            owner, name = next(owners, (None, ""))
            number = getattr(failure.node, "lineno", 0)
            if name and number and not _IN_TRITON.match(name):
                callers = [f"  called from {file}:{line}", *detail[2:]] if is_located else []
                text = failure.src.split("\n")[number - 1]
                detail = [f"  {text}", f"  {' ' * failure.node.col_offset}^", *callers]
                file, line, is_located = name, line_of(owner) + number - 1, True
            cause = failure.__cause__
        message, *rest = (reason or type(error).__name__).strip().splitlines()
        if not is_located:
            message = f"Triton cannot compile `{kernel.__name__}`: {message}"
            rest = [each for each in rest if "error" in each.lower()]
        detail += [f"  {each}" for each in rest[:_MAX_DETAIL]]
        return Fault(message, file, line, "", detail, is_located)


def _source(function: Any, wanted: Specialisation) -> Any:
    types, constexprs, attributes = {}, {}, {}
    for position, parameter in enumerate(function.params):
        name = parameter.name
        types[name] = wanted.types.get(name, "constexpr")
        if name not in wanted.types:
            is_given = name in wanted.values
            constexprs[name] = _value(wanted.values[name]) if is_given else parameter.default
        elif parameter.is_const and types[name].startswith("*"):
            types[name] = "*k" + types[name][1:]
        if name in wanted.multiples:
            attributes[position,] = [["tt.divisibility", wanted.multiples[name]]]
    if getattr(function, "is_gluon", lambda: False)():
        from triton.experimental.gluon._runtime import GluonASTSource

        return GluonASTSource(function, types, constexprs, attributes)
    return ASTSource(function, types, constexprs, attributes)


def _value(value: object) -> object:
    """TOML has neither None nor dtypes, so strings stand for them."""
    if isinstance(value, str) and value.startswith("tl."):
        name = value.removeprefix("tl.")
        return getattr(tl, name, None) or tl.dtype("int1" if name == "u1" else _long_name(name))
    return None if value == "None" else value


def _long_name(name: str) -> str:
    """Triton's dtypes call "i32" "int32", and "u8" "uint8"."""
    prefix = {"i": "int", "u": "uint"}.get(name[:1]) if name[1:].isdecimal() else None
    return prefix + name[1:] if prefix else name


def _options(function: Any, wanted: Specialisation) -> dict[str, Any]:
    """Triton picks its options out of the values, as it does out of a launch's keywords."""
    options = dict(wanted.values)
    if not options.get("maxnreg"):
        options.pop("maxnreg", None)
    options["debug"] = bool(options.get("debug", function.debug) or triton.knobs.runtime.debug)
    return options
