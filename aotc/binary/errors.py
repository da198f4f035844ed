from __future__ import annotations


class FormatError(ValueError):
    """The bytes are not what they should be. The caller knows which file they came from."""

    def __init__(self, offset: int, cause: str) -> None:
        super().__init__(offset, cause)
        self.offset = offset
        self.cause = cause

    def __str__(self) -> str:
        return f"at offset {self.offset:#x}, {self.cause}"

    def shifted(self, start: int) -> FormatError:
        """The same fault, for a file in which the damaged part begins at `start`."""
        return FormatError(start + self.offset, self.cause)
