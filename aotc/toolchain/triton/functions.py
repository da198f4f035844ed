"""Reading a `@triton.jit` function and its decorators, into a `JitFunction`."""

from __future__ import annotations

import inspect
import math
import types
from collections.abc import Iterator
from typing import Any

import triton.language as tl
from triton.runtime import Autotuner, Heuristics, JITFunction

from aotc.manifest import Value
from aotc.manifest.jit_function import JitArgument, JitFunction
from aotc.toolchain.triton.messages import Fault

_DEFAULT_OPTIONS = {"num_warps": 4, "num_stages": 3, "num_ctas": 1, "maxnreg": 0}


def is_kernel(value: object) -> bool:
    return isinstance(value, JITFunction | Autotuner | Heuristics)


def layers_of(kernel: Any) -> list[Any]:
    """Its decorators from the outermost, and last its `JITFunction`."""
    return [kernel] if isinstance(kernel, JITFunction) else [kernel, *layers_of(kernel.fn)]


def line_of(function: Any) -> int:
    """The line of a jitted function's `def`, from which Triton counts its lines."""
    starts = (line.lstrip().startswith("def ") for line in function.raw_src)
    first: int = function.starting_line_number
    return first + next((index for index, is_def in enumerate(starts) if is_def), 0)


def described(kernel: Any, source: str) -> JitFunction:
    """Raises Fault for a config that no manifest could hold."""
    *decorators, function = layers_of(kernel)
    tuner = next((each for each in decorators if isinstance(each, Autotuner)), None)
    arguments = tuple(map(_argument, function.params))
    try:
        configs = tuple(_configs(tuner, arguments)) if tuner else ()
    except ValueError as error:
        remedy = "Give every config a number, a bool, a string or a dtype for it."
        raise Fault(str(error), source, line_of(function), remedy) from None
    return JitFunction(
        line=line_of(function),
        arguments=arguments,
        makes_descriptors=_makes_descriptors(function, set()),
        configs=configs,
        key=tuple(tuner.keys) if tuner else (),
        heuristics=tuple(
            n for each in decorators if isinstance(each, Heuristics) for n in each.values
        ),
        hooks=tuple(dict.fromkeys(_hooks(function, tuner))),
    )


def _argument(parameter: Any) -> JitArgument:
    is_general = parameter.do_not_specialize or parameter.do_not_specialize_on_alignment
    # Triton's own `has_default` is a `tl.constexpr` if the default is one.
    has_default = parameter.default is not inspect.Parameter.empty
    return JitArgument(
        name=parameter.name,
        is_constexpr=parameter.is_constexpr,
        annotation=parameter.annotation_type,
        has_default=has_default,
        default=_value(parameter.default) if has_default else None,
        may_specialise=not is_general,
    )


def _value(value: Any) -> Value | None:
    """A Python value as a param spells it, if one can."""
    if isinstance(value, tl.constexpr):
        return _value(value.value)
    if value is None or isinstance(value, tl.dtype):
        return "None" if value is None else f"tl.{value.name}"
    if type(value) is float:
        return value if math.isfinite(value) else None
    return value if type(value) in (bool, int, str) else None


def _configs(tuner: Any, arguments: tuple[JitArgument, ...]) -> Iterator[dict[str, Value]]:
    """Each config with the same names, and without the options that all leave at their default."""
    defaults = {each.name: each.default for each in arguments}
    names = dict.fromkeys(name for config in tuner.configs for name in config.kwargs)
    options = [
        name
        for name, default in _DEFAULT_OPTIONS.items()
        if name in defaults or any(_option(c, name) != default for c in tuner.configs)
    ]
    for config in tuner.configs:
        values: dict[str, Value] = {}
        for name in names:
            value = _value(config.kwargs[name]) if name in config.kwargs else defaults.get(name)
            if value is None:
                raise ValueError(f"a config of @triton.autotune has no plain value for `{name}`")
            values[name] = value
        yield values | {name: _option(config, name) for name in options}


def _option(config: Any, name: str) -> int:
    value: int | None = getattr(config, name)
    return _DEFAULT_OPTIONS[name] if value is None else value


def _hooks(function: Any, tuner: Any) -> Iterator[str]:
    if function.pre_run_hooks:
        yield "pre_hook"
    if tuner is None:
        return
    if tuner.user_defined_pre_hook or any(config.pre_hook for config in tuner.configs):
        yield "pre_hook"
    if tuner.user_defined_post_hook:
        yield "post_hook"
    if tuner.early_config_prune:
        yield "early_config_prune"
    if any(getattr(config, "ir_override", None) for config in tuner.configs):
        yield "ir_override"


def _makes_descriptors(function: Any, seen: set[int]) -> bool:
    """Whether it, or a function that it names, may call `tl.make_tensor_descriptor`."""
    seen.add(id(function))
    plain = inspect.unwrap(function.fn)
    names = plain.__code__.co_names
    scope = {**plain.__globals__, **inspect.getclosurevars(plain).nonlocals}
    values = [scope.get(name) for name in (*names, *plain.__code__.co_freevars)]
    modules = [value for value in values if isinstance(value, types.ModuleType)]
    values += [vars(module).get(name) for module in modules for name in names]
    if "make_tensor_descriptor" in names or any(v is tl.make_tensor_descriptor for v in values):
        return True
    callees = (v for v in values if isinstance(v, JITFunction) and id(v) not in seen)
    return any(_makes_descriptors(callee, seen) for callee in callees)
