"""What word2vec scripts use. The literal numbers were recorded from TensorFlow."""

import numpy as np
import pytest

from toolkit import tf
from toolkit.preprocessing.sequence import make_sampling_table, skipgrams

WEIGHTS, BIASES = np.arange(12, dtype="f").reshape(6, 2) / 10 - 0.5, np.arange(6, dtype="f") / 5
INPUTS, LABELS = np.float32([[1, -2], [0.5, 3]]), np.array([[1, 4], [2, 0]])


@pytest.mark.parametrize(
    ("loss", "remove_hits", "expected"),
    [
        (tf.nn.nce_loss, False, [7.591536, 10.446423]),
        (tf.nn.nce_loss, True, [6.283279, 10.446423]),
        (tf.nn.sampled_softmax_loss, False, [1.954788, 5.467423]),
        (tf.nn.sampled_softmax_loss, True, [1.860969, 5.467423]),
    ],
)
def test_sampled_losses(loss, remove_hits, expected):
    sample = np.array([1, 3, 5]), np.float32([[0.5, 0.2], [0.4, 0.9]]), np.float32([0.5, 0.3, 0.1])
    np.testing.assert_allclose(loss(WEIGHTS, BIASES, LABELS, INPUTS, 3, 6, 2, sample, remove_hits), expected, 1e-5)


def test_a_traced_sampled_loss_trains():
    weights, optimizer = tf.Variable(WEIGHTS), tf.optimizers.SGD(0.1)

    @tf.function(input_signature=[tf.TensorSpec((None, 2)), tf.TensorSpec((None, 1), tf.int64)])
    def step(x, y):
        with tf.GradientTape() as tape:
            loss = tf.nn.sampled_softmax_loss(weights, BIASES, y, x, 3, 6)
        optimizer.apply_gradients([(tape.gradient(loss, weights), weights)])

    tf.random.set_seed(0)
    for _ in range(30):
        step(INPUTS, LABELS[:, :1])
    assert (INPUTS @ weights.numpy().T + BIASES).argmax(1).tolist() == [1, 2]


def test_samplers_follow_their_distributions():
    zipf = tf.random.log_uniform_candidate_sampler
    np.testing.assert_allclose(zipf([[0, 5]], 2, 3, False, 8).true_expected_count, [[0.9463947, 0.210471]], 1e-5)
    laws = {zipf: np.diff(np.log(np.arange(1, 10))) / np.log(9), tf.random.uniform_candidate_sampler: [1 / 8] * 8}
    for sampler, chances in laws.items():
        drawn = sampler([[0]], 1, 20000, False, 8, seed=1).sampled_candidates
        np.testing.assert_allclose(np.bincount(drawn) / 20000, chances, atol=0.015)
        drawn, _, counts = sampler([[0]], 1, 8, True, 8, seed=1)
        assert sorted(drawn.numpy()) == list(range(8)) and 0 < counts.numpy().min() <= counts.numpy().max() <= 1


def test_skipgrams():
    assert skipgrams([1, 0, 2, 3], 5, 2, 0, shuffle=False) == ([[1, 2], [2, 1], [2, 3], [3, 2]], [1] * 4)
    assert skipgrams([1, 2, 3], 9, 1, 1.5, shuffle=False, categorical=True)[1] == [[0, 1]] * 4 + [[1, 0]] * 6
    assert skipgrams([1, 2], 3, 1, 0, sampling_table=[0, 0, 1]) == ([[2, 1]], [1])
    np.testing.assert_allclose(make_sampling_table(3, 1e-2), [0.09968283, 0.09968283, 0.17316546], 1e-6)


def test_tables():
    contents = tf.lookup.KeyValueTensorInitializer
    words = tf.lookup.StaticVocabularyTable(contents(["a", "b"], [0, 1], value_dtype=tf.int64), 5)
    assert words[tf.constant(["b", "x", "yy", "zebra"])].numpy().tolist() == [1, 2, 4, 4] and words.size() == 7
    ids = tf.lookup.StaticVocabularyTable(contents([7, 9], [0, 1], tf.int64, tf.int64), 5)
    assert ids[tf.constant([9, 1, 22, -3], tf.int64)].numpy().tolist() == [1, 6, 2, 6]
    names = tf.lookup.StaticHashTable(contents([7, 9], ["seven", "nine"]), "?")
    assert tf.function(names.lookup)(tf.constant([[9, 1]])).numpy().tolist() == [[b"nine", b"?"]]
    assert [part.numpy().tolist() for part in names.export()] == [[7, 9], [b"seven", b"nine"]]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: tf.random.uniform_candidate_sampler([[0]], 1, 9, True, 8), "9 different classes out of 8"),
        (lambda: tf.random.uniform_candidate_sampler([[8]], 1, 2, True, 8), "below 8"),
        (lambda: tf.nn.nce_loss(WEIGHTS, BIASES, [1, 2], INPUTS, 3, 6), r"shape \(batch, 1\)"),
        (lambda: tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1, 1], [2, 3]), 0), "two values"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
