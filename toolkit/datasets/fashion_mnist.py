"""Fashion-MNIST: pictures of clothes in MNIST's format, by Zalando Research."""

import gzip

import numpy as np

from toolkit.datasets.remote import KERAS_STORE, RemoteFile, Splits
from toolkit.engine.tensor import Array

__all__ = ["load_data"]

_FILES = [
    RemoteFile(f"fashion-mnist/{name}", KERAS_STORE + name, md5)
    for name, md5 in {
        "train-images-idx3-ubyte.gz": "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "train-labels-idx1-ubyte.gz": "25c81989df183df01b3e8a0aad5dffbe",
        "t10k-images-idx3-ubyte.gz": "bef4ecab320f06d8554ea6380940ec79",
        "t10k-labels-idx1-ubyte.gz": "bb300cfdad3c16e7a12a480ee83cd310",
    }.items()
]


def _read_idx(file: RemoteFile) -> Array:
    """The fourth byte is the rank. The sizes follow, and then the values."""
    data = gzip.decompress(file.fetch().read_bytes())
    shape = np.frombuffer(data, ">u4", count=data[3], offset=4)
    return np.frombuffer(data, np.uint8, offset=4 + shape.nbytes).reshape(shape).copy()


def load_data() -> Splits:
    """`(x_train, y_train), (x_test, y_test)`: 60,000 and 10,000 uint8 images of 28 by 28, in ten classes."""
    x_train, y_train, x_test, y_test = map(_read_idx, _FILES)
    return (x_train, y_train), (x_test, y_test)
