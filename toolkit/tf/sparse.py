"""`tf.sparse`, as far as input pipelines and graph networks need it."""

from toolkit.data.sparse import SparseTensor, from_dense, reorder, to_dense
from toolkit.tf._sparse import sparse_dense_matmul

__all__ = ["SparseTensor", "from_dense", "reorder", "sparse_dense_matmul", "to_dense"]
