"""TensorFlow 1's interface, and conversions between text and bytes."""

from __future__ import annotations

from toolkit import tf as v2
from toolkit.tf.compat import v1

__all__ = ["as_bytes", "as_str", "as_str_any", "as_text", "v1", "v2"]


def as_bytes(bytes_or_text: str | bytes | bytearray, encoding: str = "utf-8") -> bytes:
    if not isinstance(bytes_or_text, (str, bytes, bytearray)):
        raise TypeError(f"Expected text or bytes, but got {bytes_or_text!r}.")
    return bytes_or_text.encode(encoding) if isinstance(bytes_or_text, str) else bytes(bytes_or_text)


def as_text(bytes_or_text: str | bytes, encoding: str = "utf-8") -> str:
    return bytes_or_text if isinstance(bytes_or_text, str) else as_bytes(bytes_or_text).decode(encoding)


as_str = as_text


def as_str_any(value: object, encoding: str = "utf-8") -> str:
    return as_text(value, encoding) if isinstance(value, bytes) else str(value)
