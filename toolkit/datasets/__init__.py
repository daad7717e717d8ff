"""Small standard datasets, which are downloaded once and checked on every use."""

from toolkit.datasets import cifar10, fashion_mnist, imdb, mnist
from toolkit.datasets.catalog import load

__all__ = ["cifar10", "fashion_mnist", "imdb", "load", "mnist"]
