"""Completing the table of a Triton kernel with what its function says.

Everything that is special about Triton becomes ordinary keys here: configs are tuned params, the
specialisation is a param with a rule, and what its compiler decides comes back as `constants`.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from aotc.errors import suggest
from aotc.manifest import Value
from aotc.manifest.jit_function import JitFunction
from aotc.manifest.signature import NONE, read_signature
from aotc.manifest.tables import Table, describe

IS_ALIGNED = "is_aligned"
GLOBAL_SCRATCH = "global_scratch"
ALIGNMENT = 16  # the one that Triton specialises pointers for
SCRATCH_ALIGNMENT = 256  # a launch rounds its address up to this, so it has as much to spare

# The options of Triton's compiler that a param may set.
OPTIONS = (
    "num_warps", "num_stages", "num_ctas", "maxnreg", "enable_fp_fusion", "enable_reflect_ftz",
    "sanitize_overflow", "default_dot_input_precision", "ptx_options", "ptx_version",
)  # fmt: skip

# The constants that toolchain/triton gives, by the text that stands for each.
THREADS, SHARED, SCRATCH = "32 * num_warps", "metadata.shared", "metadata.global_scratch_size"

_INSTEAD_OF_HOOKS = {
    "pre_hook": "Set a descriptor's block shape in `maps`, and clear an array in `outputs`.",
    "post_hook": "Do its work after the call.",
    "early_config_prune": "Leave configs out with `where`, and refuse calls with `requires`.",
    "ir_override": "Make that code a source of its own, as PTX.",
}


def box_constant(name: str, axis: int) -> str:
    return f"{name}.block_size[{axis}]"


def swizzle_constant(name: str) -> str:
    return f"{name}.swizzle"


@dataclass(frozen=True)
class TritonTable:
    """What a kernel's variants need besides its ordinary keys."""

    function: JitFunction
    configs: tuple[Mapping[str, Value], ...] = ()  # the values that some params take together
    multiples: Mapping[str, int] = field(default_factory=dict)  # where `is_aligned` is true
    block_shapes: Mapping[str, Any] = field(default_factory=dict)  # the boxes, as `maps` had them


def complete(table: Table, function: JitFunction) -> TritonTable:
    """Add to `table.values` the keys that follow from the function, and note what disagrees."""
    return _Completion(table, function).run()


class _Completion:
    def __init__(self, table: Table, function: JitFunction) -> None:
        self._table, self._function = table, function
        self._values = table.values = dict(table.values)
        self._arguments = {argument.name: argument for argument in function.arguments}
        self._params = {
            name: values if isinstance(values, list) else [values]
            for name, values in table.table("params").values.items()
        }
        self._signature = read_signature(table)

    def run(self) -> TritonTable:
        configs = self._add_configs()
        self._check_hooks()
        self._add_signature()
        multiples = self._add_specialisations()
        block_shapes = self._add_maps()
        self._add_launch()
        self._add_scratch()
        self._values["params"], self._values["signature"] = self._params, self._signature
        return TritonTable(self._function, configs, multiples, block_shapes)

    def _add_configs(self) -> tuple[Mapping[str, Value], ...]:
        """A param that the manifest lists takes its values from there, and is not tuned unasked."""
        configs: list[Mapping[str, Value]] = []
        for config in self._function.configs:
            rest = {name: value for name, value in config.items() if name not in self._params}
            if rest and rest not in configs:
                configs.append(rest)
        if not configs:
            return ()
        for name in configs[0]:
            self._params[name] = list(dict.fromkeys(config[name] for config in configs))
        varying = [name for name in configs[0] if len(self._params[name]) > 1]
        ruled = self._table.table("select")
        self._extend("tune", [name for name in varying if name not in ruled])
        if "tune_key" not in self._values:
            key = [name for name in self._function.key if name not in self._params]
            self._values["tune_key"] = [name for name in key if self._is_number(name)]
        return tuple(configs)

    def _check_hooks(self) -> None:
        ignores_hooks = self._table.flag("ignore_hooks")
        replaced = {*self._table.table("select"), *self._table.table("computed")}
        if ignores_hooks:
            replaced.update(self._table.table("params"))
        for name in self._function.heuristics:
            if name not in replaced:
                self._refuse(
                    f"@triton.heuristics computes `{name}` in Python, which a package cannot",
                    f"List the values of {name} in `params`, and give its rule in `select`. "
                    "If it is no constexpr, give it in `computed`. "
                    "For a param that needs no rule, set ignore_hooks = true.",
                )
        if ignores_hooks:
            return
        for hook in self._function.hooks:
            remedy = f"{_INSTEAD_OF_HOOKS[hook]} Then set ignore_hooks = true."
            self._refuse(f"its `{hook}` needs Triton at run time", remedy)

    def _add_signature(self) -> None:
        for name in self._signature:
            if name in self._params:
                cause = "it is a param, which fixes its value"
                self._refuse(cause, "Remove one of the two.", "signature", name)
            elif name not in self._arguments:
                remedy = suggest(name, self._arguments, "arguments")
                self._refuse("the function has no such argument", remedy, "signature", name)
        untyped = []
        for name, argument in self._arguments.items():
            is_reported = argument.is_constexpr and name in self._function.heuristics
            if name in self._params or is_reported:
                continue
            if argument.is_constexpr:
                if name not in self._signature and not argument.has_default:
                    remedy = f"List its values, as in params = {{ {name} = [64, 128] }}."
                    self._refuse(f"the constexpr `{name}` has no value", remedy, "params")
                continue
            if name not in self._signature and argument.annotation:
                self._signature[name] = argument.annotation
            if name not in self._signature:
                untyped.append(name)
            elif isinstance(argument.default, int | float) and self._is_number(name):
                self._merge("computed", {name: argument.default})
        if untyped:
            remedy = f'Add each, as in signature = {{ {untyped[0]} = "const float*" }}, or "int".'
            self._refuse(f"there is no type for {', '.join(untyped)}", remedy, "signature")

    def _add_specialisations(self) -> dict[str, int]:
        """The rule and the assumptions come from one table, so that they cannot disagree."""
        maps, scratch = self._table.table("maps"), self._table.table("scratch")
        multiples = {
            name: ALIGNMENT
            for name, argument in self._arguments.items()
            if self._is_pointer(name) and argument.may_specialise and name not in maps
        }
        conditions = {name: f"aligned({name}, {ALIGNMENT})" for name in multiples}
        listed = self._table.table("multiples", "{ n = 16 }")
        for name in listed:
            value = listed.get(name, int, "16")
            if not self._is_number(name):
                remedy = suggest(name, filter(self._is_number, self._arguments), "numbers")
                self._refuse("it is no number of the `signature`", remedy, "multiples", name)
            elif value is not None and (not 2 <= value <= 1 << 30 or value & (value - 1)):
                self._refuse(f"{value} is no power of two from 2", "Try 16.", "multiples", name)
            elif value is not None:
                multiples[name], conditions[name] = value, f"{name} % {value} == 0"
        if IS_ALIGNED in self._arguments:
            self._refuse(f"aotc needs the name `{IS_ALIGNED}` for a param", "Rename that argument.")
        if not multiples:
            return {}
        values = self._params.setdefault(IS_ALIGNED, [False, True])
        if not all(isinstance(value, bool) for value in values):
            self._refuse("expected true, false or both", "Or leave it out.", "params", IS_ALIGNED)
        self._extend("requires", [f"not {IS_ALIGNED} or {each}" for each in conditions.values()])
        # The size of scratch may depend on a tuned param, which a rule cannot know.
        ruling = [condition for name, condition in conditions.items() if name not in scratch]
        if len(values) > 1:
            self._merge("select", {IS_ALIGNED: " and ".join(ruling) or "True"})
            self._merge("defaults", {IS_ALIGNED: False})
        return multiples

    def _add_maps(self) -> dict[str, Any]:
        """Triton picks the swizzle, and splits a block that is too large for one box."""
        maps, block_shapes = dict(self._table.table("maps").values), {}
        for name, settings in maps.items():
            if not isinstance(settings, dict) or "box" not in settings:
                continue  # reading `maps` reports it
            if not self._is_pointer(name):
                remedy = f'Give it a pointer\'s type, as in {name} = "const __half*".'
                self._refuse("it is no pointer of the `signature`", remedy, "maps", name)
            for setting in settings.keys() & {"swizzle", "interleave", "element_strides"}:
                self._refuse("Triton decides it", "Leave it out.", "maps", name, setting)
            if settings.get("data_type", "tfloat32") != "tfloat32":
                cause = f"Triton has no {describe(settings['data_type'])}"
                self._refuse(cause, 'Use "tfloat32", or leave it out.', "maps", name, "data_type")
            if settings.get("oob_fill", "zero") not in ("zero", "nan"):
                cause = "it is compiled into the code for older GPUs, so it cannot be a formula"
                self._refuse(cause, 'Use "zero" or "nan".', "maps", name, "oob_fill")
            box = settings["box"] if isinstance(settings["box"], list) else [settings["box"]]
            block_shapes[name] = box
            axes = {f"triton_{name}_box{n}": box_constant(name, n) for n in range(len(box))}
            swizzle = f"triton_{name}_swizzle"
            self._merge("constants", {**axes, swizzle: swizzle_constant(name)})
            maps[name] = {"l2_promotion": 128, **settings, "box": list(axes), "swizzle": swizzle}
        self._values |= {"maps": maps} if maps else {}
        return block_shapes

    def _add_launch(self) -> None:
        for option, param in (
            ("block", "num_warps"),
            ("shared", "num_stages"),
            ("cluster", "num_ctas"),
        ):
            if option in self._values:
                self._refuse(
                    "Triton decides it", f"Leave it out, and set the param {param}.", option
                )
                del self._values[option]
        self._merge("constants", {"triton_threads": THREADS, "triton_shared": SHARED})
        self._values |= {"block": "triton_threads", "shared": "triton_shared"}
        grid = self._values.get("grid")
        if self._params.get("num_ctas", [1]) != [1] and grid not in (None, []):
            x, *others = grid if isinstance(grid, list) else [grid]
            self._values["grid"] = [f"({x}) * num_ctas", *others]  # a program is a cluster

    def _add_scratch(self) -> None:
        if not (self._function.makes_descriptors or GLOBAL_SCRATCH in self._table.table("scratch")):
            return
        self._signature[GLOBAL_SCRATCH] = "uint8_t*"
        self._merge("constants", {"triton_scratch": SCRATCH})
        self._merge("scratch", {GLOBAL_SCRATCH: "empty"})
        self._merge(
            "shapes", {GLOBAL_SCRATCH: [f"grid_blocks * triton_scratch + {SCRATCH_ALIGNMENT}"]}
        )

    def _is_pointer(self, name: str) -> bool:
        template = self._signature.get(name, "")
        values = (v for word in re.findall(r"\w+", template) for v in self._params.get(word, ()))
        return self._is_passed(name) and any("*" in str(text) for text in (template, *values))

    def _is_number(self, name: str) -> bool:
        return self._is_passed(name) and not self._is_pointer(name)

    def _is_passed(self, name: str) -> bool:
        argument = self._arguments.get(name)
        if argument is None or argument.is_constexpr:
            return False
        return self._signature.get(name, argument.annotation or NONE) != NONE

    def _merge(self, key: str, entries: Mapping[str, object]) -> None:
        """The manifest's own entries win. A value of the wrong type stays, to be reported."""
        if isinstance(own := self._values.get(key, {}), dict):
            self._values[key] = own | {n: v for n, v in entries.items() if n not in own}

    def _extend(self, key: str, items: Sequence[str]) -> None:
        if isinstance(own := self._values.get(key, []), list):
            self._values[key] = [*own, *(item for item in items if item not in own)]

    def _refuse(self, cause: str, remedy: str, *path: str) -> None:
        key = self._table.key
        for name in path:
            key /= name
        self._table.problems.add(key.error(cause, remedy))
