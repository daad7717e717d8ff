"""IMDB: film reviews and whether they are favourable, by Andrew Maas and others. A word is its rank by frequency."""

import json

import numpy as np

from toolkit.datasets.remote import KERAS_STORE, RemoteFile, Splits
from toolkit.engine.tensor import Array

__all__ = ["get_word_index", "load_data"]

_ARCHIVE = RemoteFile(
    "imdb.npz", KERAS_STORE + "imdb.npz", "69664113be75683a8fe16e3ed0ab59fda8886cb3cd7ada244f7d9544e4676b9f"
)
_WORDS = RemoteFile("imdb_word_index.json", KERAS_STORE + "imdb_word_index.json", "bfafd718b763782e994055a2d397834f")


def load_data(
    path: str = "imdb.npz",
    num_words: int | None = None,
    skip_top: int = 0,
    maxlen: int | None = None,
    seed: int = 113,
    start_char: int | None = 1,
    oov_char: int | None = 2,
    index_from: int = 3,
) -> Splits:
    """`(x_train, y_train), (x_test, y_test)`: 25,000 reviews each, as lists of word numbers, and labels of 0 or 1.

    Each rank has `index_from` added, and `start_char` goes first. Numbers below `skip_top` or from `num_words` on
    become `oov_char`, or are dropped if that is None. Reviews of `maxlen` words or more are left out.
    """
    # NumPy has frozen this generator's stream, and it gives the order that Keras gives.
    shuffler = np.random.RandomState(seed)
    prefix, limit = [] if start_char is None else [start_char], num_words or float("inf")

    def prepared(reviews: Array, labels: Array) -> tuple[Array, Array]:
        rows = [
            row for row in shuffler.permutation(len(reviews)) if not maxlen or len(prefix) + len(reviews[row]) < maxlen
        ]
        if not rows:
            raise ValueError(f"No review is shorter than `maxlen={maxlen}`. Raise it.")
        texts = np.empty(len(rows), object)
        for place, row in enumerate(rows):
            words = prefix + [rank + index_from for rank in reviews[row]]
            replaced = (word if skip_top <= word < limit else oov_char for word in words)
            texts[place] = [word for word in replaced if word is not None]
        return texts, labels[rows]

    # The reviews are pickled lists. The checksum has just shown that this is the published file.
    with np.load(_ARCHIVE.fetch(path), allow_pickle=True) as arrays:
        return prepared(arrays["x_train"], arrays["y_train"]), prepared(arrays["x_test"], arrays["y_test"])


def get_word_index(path: str = "imdb_word_index.json") -> dict[str, int]:
    """Each word's rank by frequency, from 1."""
    ranks: dict[str, int] = json.loads(_WORDS.fetch(path).read_bytes())
    return ranks
