"""Which of a module's top-level statements a function needs.

Many files of kernels also launch them, or set up a GPU, as they are imported. Without one, only the
statements that lead to the function can run.
"""

from __future__ import annotations

import ast
import dis
import types
from collections.abc import Iterator
from typing import NamedTuple

_ANYTHING = "*"
_RETURN_AND_CHANGE = ("pop", "popitem", "setdefault")


class _Names(NamedTuple):
    read_now: set[str]
    read_later: set[str]  # by the functions that it defines
    changed_now: set[str]
    changed_later: set[str]


def needed_by(module: ast.Module, name: str) -> list[ast.stmt]:
    """The statements that may set or change `name`, or anything that they in turn read."""
    body = [statement for statement in module.body if not _is_main(statement)]
    imports = (node for node in ast.walk(module) if isinstance(node, ast.Import))
    modules = {(each.asname or each.name).partition(".")[0] for i in imports for each in i.names}
    functions = {each.name for each in body if isinstance(each, ast.FunctionDef)}
    names = [_names(statement, modules, functions) for statement in body]
    for own in names:  # calling a function changes what its body does
        for other in names:
            if other.changed_now & own.read_now and other is not own:
                own.changed_now.update(other.changed_later)
    for alike in _aliases(module):
        for own in names:
            if own.changed_now & own.read_now & alike:
                own.changed_now.update(alike)
    needed: set[int] = set()
    waiting = [(name, len(body))]  # a name, and the statement that reads it
    while waiting:
        wanted, reader = waiting.pop()
        for index, own in enumerate(names[:reader]):
            if index not in needed and own.changed_now & {wanted, _ANYTHING}:
                needed.add(index)
                waiting += [(each, index) for each in own.read_now]
                waiting += [(each, len(body)) for each in own.read_later]
    return [body[index] for index in sorted(needed)]


def _aliases(module: ast.Module) -> list[set[str]]:
    """The groups of names that may share an object, as after `a = b`."""
    groups: list[set[str]] = []
    for node in module.body:
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Name):
            names = {node.value.id, *map(_root, node.targets)}
            joined = names.union(*(group for group in groups if group & names))
            groups = [*(group for group in groups if not group & names), joined]
    return groups


def _is_main(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'"


def _names(statement: ast.stmt, modules: set[str], functions: set[str]) -> _Names:
    code = compile(ast.Module([statement], []), "", "exec", dont_inherit=True)
    names = _Names(set(), set(), set(), set())
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_NAME", "LOAD_GLOBAL"):
            names.read_now.add(instruction.argval)
        elif instruction.opname in ("STORE_NAME", "STORE_GLOBAL", "DELETE_NAME"):
            names.changed_now.add(instruction.argval)
    for instruction in _nested_instructions(code):
        if instruction.opname in ("LOAD_NAME", "LOAD_GLOBAL"):
            names.read_later.add(instruction.argval)
        elif instruction.opname == "STORE_GLOBAL":
            names.changed_later.add(instruction.argval)
    changed = set(_changed_in_place(statement, modules, functions))
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        names.changed_later.update(changed & names.read_later)
    else:
        names.changed_now.update(changed)
    return names


def _nested_instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from dis.get_instructions(constant)
            yield from _nested_instructions(constant)


def _changed_in_place(statement: ast.stmt, modules: set[str], functions: set[str]) -> Iterator[str]:
    """As by `x[0] = 1`, `x.append(1)` or `fill(x)`. Changing a module may affect anything."""
    for node in ast.walk(statement):
        match node:
            case ast.ImportFrom(module="__future__") | ast.alias(name="*"):
                yield _ANYTHING
            case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
                yield _ANYTHING if _root(node) in modules else _root(node)
            case ast.Call(func=ast.Attribute(attr=method) as owner) if method in _RETURN_AND_CHANGE:
                yield _root(owner)
            case ast.Expr(value=ast.Call() as call):
                if ast.unparse(call.func).startswith(("sys.path.", "os.environ.")):
                    yield _ANYTHING
                owners: list[ast.expr] = [call.func] if isinstance(call.func, ast.Attribute) else []
                owners += [
                    each
                    for each in call.args
                    if isinstance(each, ast.Name) and each.id not in functions
                ]
                yield from (_root(each) for each in owners if _root(each) not in modules)


def _root(node: ast.expr) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""
