"""The engine: tensors, variables, gradients and traced functions. It knows nothing of models."""

from toolkit.engine.tensor import EagerTensor, Operand, Symbol, Tensor

# isort: split
from toolkit.engine import config, dtypes, errors, nest, ops, random
from toolkit.engine.autodiff.gradient_tape import GradientTape, UnconnectedGradients
from toolkit.engine.autodiff.indexed_slices import IndexedSlices
from toolkit.engine.context import executing_eagerly, init_scope, name_scope
from toolkit.engine.dtypes import DType, as_dtype
from toolkit.engine.shapes import Spec, TensorShape
from toolkit.engine.tracing.branches import cond, switch
from toolkit.engine.tracing.concrete import Trace, trace
from toolkit.engine.tracing.function import function
from toolkit.engine.tracing.loops import scan, while_loop
from toolkit.engine.variable import Variable

__all__ = [
    "DType",
    "EagerTensor",
    "GradientTape",
    "IndexedSlices",
    "Operand",
    "Spec",
    "Symbol",
    "Tensor",
    "TensorShape",
    "Trace",
    "UnconnectedGradients",
    "Variable",
    "as_dtype",
    "cond",
    "config",
    "dtypes",
    "errors",
    "executing_eagerly",
    "function",
    "init_scope",
    "name_scope",
    "nest",
    "ops",
    "random",
    "scan",
    "switch",
    "trace",
    "while_loop",
]
