"""What can go wrong, as types whose text is meant for the user."""


class RaError(Exception):
    """The base of every error that ra-opt raises on purpose."""


class InputError(RaError):
    """Input that is malformed, or past a stated limit."""

    def __init__(self, cause: str, file: str | None = None, line: int | None = None) -> None:
        super().__init__(cause, file, line)
        self.cause, self.file, self.line = cause, file, line

    def __str__(self) -> str:
        if self.file is None:
            return f"line {self.line}: {self.cause}" if self.line else self.cause
        return f"{self.file}:{self.line}: {self.cause}" if self.line else f"{self.file}: {self.cause}"


class Unsupported(RaError):
    """Well-formed input that uses a construct which the IR, or one allocator, cannot express."""


class Infeasible(RaError):
    """It is proved that no allocation exists. The text names what cannot be met."""


class GaveUp(RaError):
    """A heuristic found no allocation, though one may exist."""


class IllegalAllocation(RaError):
    """The checker rejected an allocation."""


class Disagreement(RaError):
    """Two parts of ra-opt contradict each other, such as a cost below a bound. This is always a bug."""
