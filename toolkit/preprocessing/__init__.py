"""Older homes of the data helpers in `utils`, and Keras 2's `Tokenizer`."""

from toolkit.preprocessing import image, sequence, text
from toolkit.utils.directories import image_dataset_from_directory, text_dataset_from_directory
from toolkit.utils.timeseries import timeseries_dataset_from_array

__all__ = [
    "image",
    "image_dataset_from_directory",
    "sequence",
    "text",
    "text_dataset_from_directory",
    "timeseries_dataset_from_array",
]
