"""The exceptions that ops raise. Where Python has one for the purpose, TensorFlow's name stands for it."""

from toolkit.engine.errors import (
    DataLossError,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    OpError,
    OutOfRangeError,
)

__all__ = [
    "AlreadyExistsError", "DataLossError", "FailedPreconditionError", "InvalidArgumentError", "NotFoundError",
    "OpError", "OperatorNotAllowedInGraphError", "OutOfRangeError", "PermissionDeniedError", "ResourceExhaustedError",
    "UnimplementedError",
]  # fmt: skip

AlreadyExistsError = FileExistsError
OperatorNotAllowedInGraphError = TypeError
PermissionDeniedError = PermissionError
ResourceExhaustedError = MemoryError
UnimplementedError = NotImplementedError
