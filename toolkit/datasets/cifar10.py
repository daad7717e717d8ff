"""CIFAR-10: small colour photographs, by Alex Krizhevsky, Vinod Nair and Geoffrey Hinton."""

import pickle
import tarfile
from pathlib import PurePosixPath

import numpy as np

from toolkit.datasets.remote import RemoteFile, Splits
from toolkit.engine.tensor import Array
from toolkit.utils.images import channels_come_first

__all__ = ["load_data"]

_ARCHIVE = RemoteFile(
    "cifar-10-python.tar.gz",
    "https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz",
    "6d958be074577803d12ecdefd02955f39262c83c16fe9348329d7fe0b5c001ce",
)


def load_data() -> Splits:
    """`(x_train, y_train), (x_test, y_test)`: 50,000 and 10,000 uint8 images of 32 by 32 by 3, and label columns."""
    batches = {}
    # The batches are pickles, so they are read only from the archive whose checksum was just checked.
    with tarfile.open(_ARCHIVE.fetch()) as archive:
        for member in archive:
            name = PurePosixPath(member.name).name
            if "_batch" in name and (file := archive.extractfile(member)):
                batches[name] = pickle.load(file, encoding="bytes")

    def joined(*names: str) -> tuple[Array, Array]:
        images = np.concatenate([batches[name][b"data"] for name in names]).reshape(-1, 3, 32, 32)
        labels = np.concatenate([batches[name][b"labels"] for name in names]).astype(np.uint8)[:, None]
        return images if channels_come_first(None) else np.ascontiguousarray(images.transpose(0, 2, 3, 1)), labels

    return joined(*(f"data_batch_{number}" for number in range(1, 6))), joined("test_batch")
