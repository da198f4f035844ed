class FormatError(ValueError):
    """The bytes are not what they should be. The caller knows which file they came from."""

    def __init__(self, offset: int, cause: str) -> None:
        super().__init__(offset, cause)
        self.offset = offset
        self.cause = cause

    def __str__(self) -> str:
        return f"at offset {self.offset:#x}, {self.cause}"
