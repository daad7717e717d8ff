"""Activations, initializers, regularizers and constraints."""

import numpy as np
import pytest

POINTS = np.float32([[-40, -3.5, -1.2, -0.7, -0.3, 0], [0.2, 0.6, 1.1, 2.5, 6.5, 40]])
MATRIX = np.float32([[0.3, -1.5, 2.0, 0.0], [0.1, 0.4, -0.2, 0.0], [-3.0, 0.2, 0.9, 0.0]])

NAMES = """celu elu exponential gelu glu hard_shrink hard_sigmoid hard_silu hard_swish hard_tanh leaky_relu linear
log_sigmoid log_softmax mish relu relu6 selu sigmoid silu soft_shrink softmax softplus softsign sparse_plus
sparse_sigmoid squareplus swish tanh tanh_shrink"""
ACTIVATIONS = [(name, {}) for name in NAMES.split()] + [
    ("celu", {"alpha": 0.5}),
    ("elu", {"alpha": 0.5}),
    ("gelu", {"approximate": True}),
    ("glu", {"axis": 0}),
    ("hard_shrink", {"threshold": 1.0}),
    ("leaky_relu", {"negative_slope": 0.05}),
    ("relu", {"threshold": -1.0}),
    ("relu", {"negative_slope": 0.1, "max_value": 2.0, "threshold": 0.4}),
    ("soft_shrink", {"threshold": 1.0}),
    ("softmax", {"axis": 0}),
    ("squareplus", {"b": 1}),
    ("threshold", {"threshold": 0.5, "default_value": -2.0}),
]


@pytest.mark.parametrize(("name", "options"), ACTIVATIONS, ids=["-".join([name, *rest]) for name, rest in ACTIVATIONS])
def test_activation(keras, tf, expect, name, options):
    activation = keras.activations.get(name)
    # At exactly zero, Keras counts both branches of celu toward its gradient.
    x = keras.ops.convert_to_tensor(POINTS + np.float32(0.01) if name == "celu" else POINTS)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = activation(x, **options)
        total = keras.ops.sum(y * np.arange(1, y.shape[-1] + 1, dtype="float32"))
    expect([y, keras.activations.serialize(activation)])
    expect(tape.gradient(total, x))


FIXED = {
    "constant": (lambda i: i.Constant(0.25), (2, 2)),
    "constant_row": (lambda i: i.Constant([1.0, 2.0]), (3, 2)),
    "ones": (lambda i: i.get("ones"), (3,)),
    "zeros": (lambda i: i.get("Zeros"), ()),
    "identity": (lambda i: i.Identity(2.0), (2, 3)),
    "stft": (lambda i: i.STFT(), (6, 1, 5)),
    "stft_imaginary": (lambda i: i.STFT("imag", "hamming", "spectrum", periodic=True), (7, 1, 5)),
    "stft_blackman": (lambda i: i.STFT(window="blackman", scaling=None), (8, 1, 5)),
    "stft_no_window": (lambda i: i.STFT(window=None), (4, 1, 3)),
}


@pytest.mark.parametrize("name", FIXED)
def test_initializer_without_randomness(keras, expect, name):
    make, shape = FIXED[name]
    expect(make(keras.initializers)(shape))


RANDOM = {
    **{
        name: lambda i, name=name: i.get({"class_name": name, "config": {"seed": 1}})
        for name in ("GlorotNormal", "GlorotUniform", "HeNormal", "HeUniform", "LecunNormal", "LecunUniform")
    },
    "normal": lambda i: i.RandomNormal(1.0, 2.0, seed=1),
    "uniform": lambda i: i.RandomUniform(-1.0, 3.0, seed=1),
    "truncated": lambda i: i.TruncatedNormal(0.5, 0.1, seed=1),
    "orthogonal": lambda i: i.Orthogonal(2.0, seed=1),
    "fan_out": lambda i: i.VarianceScaling(3.0, "fan_out", "untruncated_normal", seed=1),
    "two_output_axes": lambda i: i.HeUniform(1, input_axes=[0], output_axes=[1, 2]),
    "an_axis_left_over": lambda i: i.GlorotUniform(1, input_axes=[1], output_axes=[0]),
}


@pytest.mark.parametrize("name", RANDOM)
def test_initializer_distribution(keras, expect, name):
    initializer = RANDOM[name](keras.initializers)
    values = np.asarray(initializer((10, 40, 200)))
    expect(np.quantile(values, [0.02, 0.2, 0.8, 0.98]).tolist(), rtol=0.06, atol=0)
    expect(keras.initializers.serialize(initializer))


ON_WEIGHTS = {
    "l1": lambda k: k.regularizers.get("l1"),
    "l2": lambda k: k.regularizers.L2(0.3),
    "l1_l2": lambda k: k.regularizers.l1_l2(0.1, 0.2),
    "orthogonal_rows": lambda k: k.regularizers.OrthogonalRegularizer(0.5),
    "orthogonal_columns": lambda k: k.regularizers.OrthogonalRegularizer(0.5, "columns"),
    "max_norm": lambda k: k.constraints.get("max_norm"),
    "max_norm_rows": lambda k: k.constraints.MaxNorm(1.0, axis=1),
    "min_max_norm": lambda k: k.constraints.MinMaxNorm(1.6, 2.5, rate=0.5),
    "non_neg": lambda k: k.constraints.NonNeg(),
    "unit_norm": lambda k: k.constraints.UnitNorm(axis=[0, 1]),
}


@pytest.mark.parametrize("name", ON_WEIGHTS)
def test_regularizer_or_constraint(keras, expect, name):
    function = ON_WEIGHTS[name](keras)
    expect([function(keras.ops.convert_to_tensor(MATRIX)), function.get_config()])
