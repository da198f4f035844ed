from __future__ import annotations


class FormatError(ValueError):
    """Malformed binary data at an offset. The caller adds the file's name."""

    def __init__(self, offset: int, cause: str) -> None:
        super().__init__(offset, cause)
        self.offset = offset
        self.cause = cause

    def __str__(self) -> str:
        return f"at offset {self.offset:#x}, {self.cause}"

    def shifted(self, start: int) -> FormatError:
        """The same error, with its offset moved for data that begins at `start` in the file."""
        return FormatError(start + self.offset, self.cause)
