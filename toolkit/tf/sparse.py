"""`tf.sparse`, as far as input pipelines need it."""

from toolkit.data.sparse import SparseTensor, from_dense, reorder, to_dense

__all__ = ["SparseTensor", "from_dense", "reorder", "to_dense"]
