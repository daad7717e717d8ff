"""Every layer of the conformance table, whose eager results are checked against Keras, gives the same when lowered."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import toolkit as keras
from toolkit.engine import GradientTape, Spec, nest, ops, trace
from toolkit.engine.backends import xla
from toolkit.engine.variable import Assign

TABLE = runpy.run_path(str(Path(__file__).parent / "conformance" / "test_layers.py"))


def build(name):
    """A case's layer, its call as a function of flat tensors, and arrays for that."""
    make, args, kwargs = TABLE["CASES"][name]
    rng, layer = np.random.default_rng(0), make(keras.layers)
    layer = keras.Sequential(layer) if isinstance(layer, list) else layer
    leaves, structure = nest.take_apart(TABLE["fill"]([list(args), kwargs], rng))

    def call(*tensors):
        given = iter(tensors)
        args, kwargs = nest.assemble(structure, [next(given) if isinstance(x, np.ndarray) else x for x in leaves])
        return nest.flatten(layer(*args, **kwargs))

    arrays = [x for x in leaves if isinstance(x, np.ndarray)]
    call(*map(ops.convert, arrays))
    TABLE["randomize"](layer, rng)
    return layer, call, arrays


def with_free_batch(function, arrays):
    return trace(function, *(Spec((None, *x.shape[1:]), x.dtype) for x in arrays))


def assert_as_eager(results, function, arrays):
    for got, want in zip(results, function(*map(ops.convert, arrays)), strict=True):
        np.testing.assert_allclose(got, want.numpy(), 1e-4, 5e-5, strict=True)


@pytest.mark.parametrize("name", TABLE["CASES"])
def test_on_onnxruntime(name):
    runtime = pytest.importorskip("onnxruntime")
    from toolkit.export.lowering import to_onnx

    _, call, arrays = build(name)
    traced, names = with_free_batch(call, arrays), [f"x{i}" for i in range(len(arrays))]
    outputs = [f"y{i}" for i in range(len(traced.graph.outputs))]
    if any(isinstance(node.op, Assign) for node in traced.graph.nodes):  # The case asks for training mode.
        with pytest.raises(ValueError, match="changes the variable"):
            to_onnx(traced, name, names, outputs, 18)
    else:
        session = runtime.InferenceSession(to_onnx(traced, name, names, outputs, 18))
        assert_as_eager(session.run(None, dict(zip(names, arrays))), call, arrays)


# Resizing takes the floor of a position that is exactly whole, on which two copies of one computation once disagreed.
QUICK = {"resizing", "einsum_dense"}


@pytest.mark.parametrize("name", [n if n in QUICK else pytest.param(n, marks=pytest.mark.slow) for n in TABLE["CASES"]])
def test_outputs_and_gradients_in_one_xla_program(name):
    pytest.importorskip("jax")
    layer, call, arrays = build(name)

    def with_gradients(*tensors):
        inputs = [x for x in tensors if x.dtype.is_floating]
        with GradientTape() as tape:
            tape.watch(inputs)
            outputs = call(*tensors)
            waves = [ops.sin(y) for y in outputs]
        return [*outputs, *map(ops.convert, tape.gradient(waves, inputs + layer.trainable_weights))]

    traced = with_free_batch(with_gradients, arrays)
    inputs, executable = [*arrays, *(x.peek() for x in traced.captured)], xla.prepare(traced.graph)
    assert all(segment.compiled or not segment.graph.inputs for segment in executable.segments(inputs))
    assert_as_eager(executable(inputs, 1), with_gradients, arrays)
