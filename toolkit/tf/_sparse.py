"""Computing with sparse tensors."""

from __future__ import annotations

from toolkit.data.sparse import SparseTensor
from toolkit.engine import Tensor, ops
from toolkit.engine.ops import sparse
from toolkit.engine.tensor import TensorLike
from toolkit.tf._spelling import Name


def _parts(x: SparseTensor, name: str) -> tuple[Tensor, Tensor, Tensor]:
    if not isinstance(x, SparseTensor):
        raise TypeError(f"`{name}` must be a SparseTensor, but is {x!r:.80}. Use `sparse.from_dense`.")
    return x.indices, x.values, x.dense_shape


def sparse_dense_matmul(
    sp_a: SparseTensor, b: TensorLike, adjoint_a: bool = False, adjoint_b: bool = False, name: Name = None
) -> Tensor:
    """A sparse matrix times a dense one, with either transposed first."""
    indices, values, shape = _parts(sp_a, "sp_a")
    if adjoint_a:
        indices, shape = indices[:, ::-1], shape[::-1]
    return sparse.times_dense(indices, values, shape, ops.transpose(b) if adjoint_b else ops.convert(b))


def edit_distance(hypothesis: SparseTensor, truth: SparseTensor, normalize: bool = True, name: Name = None) -> Tensor:
    """How many edits turn each sequence along the last axis into the true one, by default per item of that."""
    return sparse.edit_distances(_parts(hypothesis, "hypothesis"), _parts(truth, "truth"), normalize)
