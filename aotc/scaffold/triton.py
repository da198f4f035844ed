"""The tables that `aotc init` can write for a file of Triton kernels.

Triton learns its types from each call, so most tables hold guesses, and are left commented out.
"""

from __future__ import annotations

import ast
import json
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from aotc.cache.store import Store
from aotc.errors import InputError
from aotc.manifest.files import read_bytes
from aotc.manifest.jit_function import JitFunction, Lookup
from aotc.manifest.targets import oldest_capability
from aotc.pipeline.plan.jit_functions import JitFunctions
from aotc.toolchain.deps.inputs import Files

_BLOCK = 128


@dataclass(frozen=True)
class Draft:
    entry: str
    lines: Sequence[str]
    missing: Sequence[str]  # what the user must check or add before it can build


def drafts_of(source: str, targets: Sequence[str], store: Store) -> list[Draft]:
    """One for each jitted function that no other calls. Raises an `Error` if the import fails."""
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(read_bytes(Path(source), source))
    except (SyntaxError, ValueError) as error:
        place = f"{source}:{getattr(error, 'lineno', None) or 1}"
        raise InputError(place, f"not Python: {error.args[0]}", "Correct it.") from None
    drafts = []
    with JitFunctions(store, Files(Path.cwd()), Path.cwd()) as functions:
        for definition in _kernels(module):
            lookup = Lookup(source, definition.name, (), oldest_capability(targets))
            drafts.append(_draft(definition, functions.describe(lookup)))
    return drafts


def _kernels(module: ast.Module) -> list[ast.FunctionDef]:
    jitted = {
        each.name: each
        for each in module.body
        if isinstance(each, ast.FunctionDef)
        and any(_last_name(decorator) == "jit" for decorator in each.decorator_list)
    }
    nodes = [node for each in jitted.values() for node in ast.walk(each)]
    called = {_last_name(node) for node in nodes if isinstance(node, ast.Call)}
    return [each for name, each in jitted.items() if name not in called and not _returns(each)]


def _returns(definition: ast.FunctionDef) -> bool:
    return any(isinstance(node, ast.Return) and node.value for node in ast.walk(definition))


def _last_name(node: ast.expr) -> str:
    """`jit` for `triton.jit(debug=True)`."""
    return ast.unparse(node.func if isinstance(node, ast.Call) else node).rpartition(".")[2]


def _draft(definition: ast.FunctionDef, function: JitFunction) -> Draft:
    configured = function.configs[0] if function.configs else {}
    arguments = [each for each in function.arguments if each.name not in configured]
    pointers, descriptors = _addressed(definition)
    params, types = {}, {}
    for each in arguments:
        if each.is_constexpr and (not each.has_default or each.name in function.heuristics):
            params[each.name] = f"[{_BLOCK}]"
        elif not each.is_constexpr and not each.annotation:
            guess = "float" if isinstance(each.default, float) else "int"
            types[each.name] = json.dumps(
                "float*" if each.name in pointers | descriptors else guess
            )
    maps = {name: "{ box = [64, 64] }" for name in types if name in descriptors}
    tables = {"params": params, "signature": types, "maps": maps}
    lines = [f"{key} = {_inline(table)}" for key, table in tables.items() if table]
    missing = [f"check its `{key}`" for key, table in tables.items() if table]
    missing += [f"give `{name}` a rule in `select`" for name in function.heuristics]
    missing += [f"replace its {hook}, and set `ignore_hooks`" for hook in function.hooks]
    return Draft(definition.name, lines, missing)


def _inline(table: dict[str, str]) -> str:
    return "{ " + ", ".join(f"{name} = {value}" for name, value in table.items()) + " }"


def _addressed(definition: ast.FunctionDef) -> tuple[set[str], set[str]]:
    """The names that seem to be pointers, and those that seem to be descriptors."""
    names = {each.arg for each in definition.args.args}
    pointers = {name for name in names if name.lower().endswith("ptr")}
    descriptors = set()
    for call in (node for node in ast.walk(definition) if isinstance(node, ast.Call)):
        name, owner = _last_name(call), ast.unparse(call.func).rpartition(".")[0]
        if name in ("load", "store") and owner in names:
            descriptors.add(owner)
        elif name in ("load", "store") or name.startswith(("atomic_", "make_")):
            pointers.update(base for each in call.args[:1] for base in _bases(each))
    assignments = [node for node in ast.walk(definition) if isinstance(node, ast.Assign)]
    for assignment in sorted(assignments, key=lambda node: -node.lineno):
        if ast.unparse(assignment.targets[0]) in pointers:
            pointers.update(_bases(assignment.value))
    return pointers, descriptors


def _bases(address: ast.expr) -> Iterator[str]:
    """By custom, the pointer comes first in a sum."""
    if isinstance(address, ast.BinOp) and isinstance(address.op, ast.Add | ast.Sub):
        yield from _bases(address.left)
    elif isinstance(address, ast.Name):
        yield address.id
