"""NumPy's functions, on tensors."""

# ruff: noqa: F403

from typing import TYPE_CHECKING

from toolkit.ops.linalg import slogdet as slogdet
from toolkit.ops.numpy import _arrays, _creation, _elementwise, _reductions
from toolkit.ops.numpy._arrays import *
from toolkit.ops.numpy._creation import *
from toolkit.ops.numpy._elementwise import *
from toolkit.ops.numpy._reductions import *

if not TYPE_CHECKING:
    __all__ = [*_arrays.__all__, *_creation.__all__, *_elementwise.__all__, *_reductions.__all__, "slogdet"]
