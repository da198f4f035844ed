"""Which functions each kernel of a PTX file can reach."""

from __future__ import annotations

import re

_DEFINITION = re.compile(
    r"^[.\w \t]*\.(entry|func)\s+(?:\([^)]*\)\s*)?([\w$]+)[^;{]*\{(.*?)^\}",
    re.MULTILINE | re.DOTALL,
)


class CallGraph:
    def __init__(self, ptx: str) -> None:
        self._ptx = ptx
        self._definitions = list(_DEFINITION.finditer(ptx))
        functions = {match[2] for match in self._definitions if match[1] == "func"}
        # Taking a function's address counts as calling it.
        self._callees = {
            match[2]: functions.intersection(re.findall(r"[\w$]+", match[3]) if functions else ())
            for match in self._definitions
        }
        self.bodies = {match[2]: match[3] for match in self._definitions}
        self.texts = {match[2]: match[0] for match in self._definitions}  # with their directives
        self.kernels = [match[2] for match in self._definitions if match[1] == "entry"]

    def reached_from(self, kernel: str) -> set[str]:
        """The functions that the kernel can reach, including itself."""
        reached, waiting = set(), [kernel]
        while waiting:
            if (function := waiting.pop()) not in reached:
                reached.add(function)
                waiting += self._callees.get(function, ())
        return reached

    def is_recursive(self, kernel: str) -> bool:
        """Whether it reaches a function that reaches itself."""
        return any(
            function in self.reached_from(callee)
            for function in self.reached_from(kernel)
            for callee in self._callees.get(function, ())
        )

    def functions_that_mention(self, text: str) -> set[str]:
        return {name for name, body in self.bodies.items() if text in body}

    def kernels_that_reach(self, line: int) -> list[str]:
        offset = sum(map(len, self._ptx.splitlines(keepends=True)[: line - 1]))
        around = {match[2] for match in self._definitions if match.start() <= offset < match.end()}
        return [kernel for kernel in self.kernels if around & self.reached_from(kernel)]
