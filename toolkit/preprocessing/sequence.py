"""The older home of `utils.pad_sequences`."""

from toolkit.utils.arrays import pad_sequences

__all__ = ["pad_sequences"]
