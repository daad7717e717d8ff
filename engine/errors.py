"""The exceptions that ops raise, under TensorFlow's names."""


class OpError(Exception):
    """An op could not run."""

    @property
    def message(self) -> str:
        return str(self)


class InvalidArgumentError(OpError, ValueError):
    """An op received a shape or a value that it cannot accept."""


class OutOfRangeError(OpError):
    """An iterator has no more elements."""


class FailedPreconditionError(OpError):
    """Something was used before it was ready, such as an uninitialized variable."""


class NotFoundError(OpError, FileNotFoundError):
    """A file does not exist."""


class DataLossError(OpError):
    """A file is truncated or corrupt."""


class IndexOutOfRangeError(InvalidArgumentError, IndexError):
    """An index lies outside the axis that it selects from."""


class UnknownRankError(ValueError):
    """An op needs the rank of a tensor that was declared without one."""


class UnimplementedError(OpError, NotImplementedError):
    """An op does not support these arguments."""


class ResourceExhaustedError(OpError, MemoryError):
    """Memory or another resource ran out."""


class PythonStateWarning(UserWarning):
    """A trace changed Python state, which later calls will not."""


class RetracingWarning(UserWarning):
    """A function keeps being traced again."""
