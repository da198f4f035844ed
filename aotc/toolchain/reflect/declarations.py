"""A rough scan of a source's text for kernel definitions.

It only serves suggestions, in errors and in `aotc init`. What is built comes from the compiler.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

_NOT_CODE = re.compile(
    r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'|^[ \t]*\#(?:\\\n|[^\n])*""",
    re.DOTALL | re.MULTILINE,
)
_STATEMENT = re.compile(r"([^;{}]*)([;{}]|\Z)")
_NAMESPACE = re.compile(r"\bnamespace\s+([\w:]+)\s*$")
_TEMPLATE = re.compile(r"\btemplate\s*<(.*?)>(?=[^<>]*__global__)", re.DOTALL)
_CONDITIONAL_OR_KERNEL = re.compile(r"(?m)^[ \t]*#[ \t]*(if|elif|endif)(.*)|\b__global__\b")
_NAME = re.compile(r"\b(?!__\w+__\b|void\b)([A-Za-z_]\w*)\s*\(")


@dataclass(frozen=True)
class DeclaredKernel:
    name: str
    qualified_name: str
    template: str | None  # its template parameters

    def instantiation(self) -> tuple[str, str]:
        """The manifest's lines for a template: `entry` and `params`."""
        declared = [part.partition("=")[0].split() for part in (self.template or "").split(",")]
        params = {
            words[-1]: '["float"]' if words[0] in ("class", "typename") else "[...]"
            for words in declared
            if words
        }
        arguments = ", ".join(f"{{{{ {param} }}}}" for param in params)
        values = ", ".join(f"{param} = {example}" for param, example in params.items())
        return f'entry = "{self.qualified_name}<{arguments}>"', f"params = {{ {values} }}"


def declared_kernels(text: str) -> list[DeclaredKernel]:
    kernels: dict[str, DeclaredKernel] = {}
    scopes: list[str] = []  # empty for a scope that is not a named namespace
    for statement, end in _STATEMENT.findall(_NOT_CODE.sub(" ", text)):
        if end == "}" and scopes:
            scopes.pop()
        if end != "{":
            continue
        _, keyword, rest = statement.partition("__global__")
        if keyword and (name := _NAME.search(rest.partition("void")[2] or rest)):
            qualified = "::".join([*filter(None, scopes), name[1]])
            template = _TEMPLATE.search(statement)
            kernels.setdefault(
                qualified, DeclaredKernel(name[1], qualified, template and template[1])
            )
        namespace = _NAMESPACE.search(statement)
        scopes.append(namespace[1] if namespace else "")
    return list(kernels.values())


def has_a_kernel_for_some_targets(text: str) -> bool:
    """Whether a kernel is under an #if that tests `__CUDA_ARCH__`."""
    tests: list[str] = []  # those of each open #if, with its #elifs
    for keyword, test in _CONDITIONAL_OR_KERNEL.findall(text):
        if keyword == "if":
            tests.append(test)
        elif keyword == "elif" and tests:
            tests[-1] += test
        elif keyword == "endif" and tests:
            tests.pop()
        elif not keyword and any("__CUDA_ARCH" in each for each in tests):
            return True
    return False
