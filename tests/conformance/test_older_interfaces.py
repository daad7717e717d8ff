"""What `tf.keras` keeps from Keras 2, and `tf.compat.v1`'s older argument names."""

import json

import numpy as np
import pytest

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(2, 3, 4)).astype("float32")
IMAGES = RANDOM.normal(size=(2, 4, 4, 3)).astype("float32")
P = (np.exp(X) / np.exp(X).sum(-1, keepdims=True)).astype("float32")
LABELS = np.array([[0, 2, 1], [1, 1, 0]], "int32")

UNARY = """abs argmax argmin batch_flatten cos count_params cumprod cumsum dtype elu eval exp expand_dims flatten
get_value hard_sigmoid int_shape l2_normalize max mean min ndim ones_like prod round shape sigmoid sign sin softmax
softplus softsign sqrt square std stop_gradient sum tanh transpose var zeros_like"""
BINARY = "equal greater greater_equal less less_equal maximum minimum not_equal"
CALLS = {
    **dict.fromkeys(UNARY.split(), (X,)),
    **dict.fromkeys(BINARY.split(), (X, P)),
    **dict.fromkeys(("ones", "zeros"), ((2, 3),)),
    **dict.fromkeys(("all", "any", "mean/flags", "std/flags"), (X > 0, 1)),
    "arange": (2, 9, 3),
    "batch_dot": (X, P.transpose(0, 2, 1)),
    "batch_dot/axes": (X, IMAGES, (2, 1)),
    "batch_dot/vectors": (X[0], P[0]),
    "map_fn": (lambda row: row * row, X),
    "resize_images": (IMAGES, 2, 1, "channels_last", "bilinear"),
    "spatial_2d_padding": (IMAGES, ((1, 0), (0, 2))),
    "temporal_padding": (X, (2, 0)),
    "bias_add": (X, P[0, :, 0], "channels_first"),
    "binary_crossentropy": (P[::-1], P),
    "cast": (X, "int32"),
    "cast_to_floatx": (LABELS,),
    "categorical_crossentropy": (P[::-1], X, True),
    "clip": (X, 0.1, None),
    "clip/crossed": (X, 0.5, 0.2),
    "concatenate": ([X, P],),
    "constant": (2, None, (2, 2)),
    "constant/integers": ([1, 2],),
    "conv1d": (X, IMAGES[0, :2], 1, "causal"),
    "conv2d": (IMAGES, IMAGES.reshape(2, 2, 3, 8), (2, 2), "same"),
    "ctc_batch_cost": (LABELS[:, :2], P, np.array([[3], [2]]), np.array([[2], [1]])),
    "ctc_decode": (P, np.array([3.0, 2.0])),
    "dot": (X, IMAGES[0]),
    "eye": (3,),
    "gather": (X[0], LABELS),
    "l2_normalize/axis": (X, 1),
    "log": (P,),
    "one_hot": (LABELS, 3),
    "permute_dimensions": (X, (1, 2, 0)),
    "pool2d": (IMAGES, (2, 2), (1, 1), "same", None, "avg"),
    "pow": (X, 2),
    "relu": (X, 0.1, 1.0, 0.2),
    "repeat": (X[0], 2),
    "repeat_elements": (X, 2, 1),
    "reshape": (X, (-1, 2)),
    "reverse": (X, [0, 2]),
    "sparse_categorical_crossentropy": (LABELS, P),
    "squeeze": (X[:1], 0),
    "stack": ([X, P],),
    "switch": (X[..., 0] > 0, X, P),
    "switch/scalar": (np.array(False), X, P),
    "tile": (X, [1, 2, 1]),
    "variable": ([1, 2],),
}


@pytest.mark.parametrize("case", CALLS)
def test_backend_function(tf, expect, case):
    arguments = tf.nest.map_structure(lambda x: tf.constant(x) if isinstance(x, np.ndarray) else x, CALLS[case])
    expect(getattr(tf.keras.backend, case.split("/")[0])(*arguments))


def test_backend_assignments(tf, expect):
    K = tf.keras.backend
    total = K.zeros((2,))
    K.set_value(total, [1, 2])
    K.update_add(total, [2.0, 2.0])
    K.update_sub(total, [0.5, 0.0])
    K.update(total, total * 2)
    expect(K.get_value(total))


@pytest.mark.parametrize("name", ["random_normal", "random_uniform", "truncated_normal"])
def test_backend_draws(tf, expect, name):
    values = getattr(tf.keras.backend, name)((20_000,), 1.0, 3.0, seed=1).numpy()
    expect([values.mean(), values.std()], atol=0.1)


TEXTS = ["The cat sat; the DOG sat.", "It's a dog's life\tin Zürich!", "", "cat  cat-flap"]
TOKENIZERS = {
    "plain": {},
    "limited": {"num_words": 4},
    "unknown": {"num_words": 5, "oov_token": "<unk>"},
    "characters": {"char_level": True, "lower": False},
    "commas": {"filters": "", "split": ";"},
}


@pytest.mark.parametrize("options", TOKENIZERS)
def test_tokenizer(tf, expect, options):
    preprocessing = tf.keras.preprocessing
    text = preprocessing.text
    tokenizer = text.Tokenizer(**TOKENIZERS[options])
    tokenizer.fit_on_texts(TEXTS[:2])
    tokenizer.fit_on_texts([*TEXTS[2:], ["Given", "words"]])
    config = json.loads(tokenizer.to_json())["config"]
    expect({key: json.loads(value) if str(value).startswith("{") else value for key, value in config.items()})
    tokenizer = text.tokenizer_from_json(tokenizer.to_json())
    sequences = tokenizer.texts_to_sequences([*TEXTS, "a new cat"])
    expect([sequences, preprocessing.sequence.pad_sequences(sequences, 4)])
    expect(tokenizer.sequences_to_texts([[0, 1, 2, 7, 99]]))
    expect([tokenizer.texts_to_matrix(TEXTS, mode) for mode in ("binary", "count", "freq", "tfidf")])


def test_version_1_argument_names(tf, expect):
    v1 = tf.compat.v1
    expect([v1.reduce_sum(X, reduction_indices=[1], keep_dims=True), v1.reduce_max(X, 1), v1.reduce_mean(X)])
    expect([v1.argmax(X, dimension=1), v1.expand_dims(X, dim=0), v1.squeeze(X[:1], squeeze_dims=[0])])
    expect([v1.nn.softmax(X, dim=1), v1.nn.l2_normalize(X, dim=1)])
    expect(v1.nn.conv2d(IMAGES, filter=IMAGES.reshape(2, 2, 3, 8), strides=[1, 1, 1, 1], padding="SAME"))
    expect(v1.nn.max_pool(value=IMAGES, ksize=[1, 2, 2, 1], strides=[1, 2, 2, 1], padding="SAME"))


def test_values_in_batches(tf, expect):
    K = tf.keras.backend
    with K.name_scope("pair"):
        variables = [K.variable([1.0, 2.0]), K.variable(3.0)]
    K.batch_set_value(zip(variables, [[4, 5], 6]))
    expect(K.batch_get_value(variables))


def test_short_names_of_metrics(tf, expect):
    names = "KLD MAE MAPE MSE MSLE kld kullback_leibler_divergence logcosh mae mape mse msle"
    expect([getattr(tf.keras.metrics, name)(P[0], P[1]) for name in names.split()])
    expect([tf.keras.losses.logcosh(P[0], P[1]), tf.keras.losses.kullback_leibler_divergence(P[0], P[1])])


def test_layers_that_only_tf_keras_has(tf, expect):
    layers = tf.keras.layers
    expect(layers.ThresholdedReLU(0.5)(X))
    expect([layers.RandomHeight((0.6, 0.6))(IMAGES[:1]), layers.RandomWidth((-0.4, -0.4))(IMAGES[:1])])
    expect(layers.RandomWidth(0.9)(IMAGES[:1], training=False))
