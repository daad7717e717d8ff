"""MNIST: handwritten digits, by Yann LeCun, Corinna Cortes and Christopher Burges."""

import numpy as np

from toolkit.datasets.remote import KERAS_STORE, RemoteFile, Splits

__all__ = ["load_data"]

_ARCHIVE = RemoteFile(
    "mnist.npz", KERAS_STORE + "mnist.npz", "731c5ac602752760c8e48fbffcf8c3b850d9dc2a2aedcf2cc48468fc17b673d1"
)


def load_data(path: str = "mnist.npz") -> Splits:
    """`(x_train, y_train), (x_test, y_test)`: 60,000 and 10,000 uint8 images of 28 by 28, and their digits."""
    with np.load(_ARCHIVE.fetch(path)) as arrays:
        return (arrays["x_train"], arrays["y_train"]), (arrays["x_test"], arrays["y_test"])
