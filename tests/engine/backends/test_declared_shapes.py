import pytest

from toolkit import tf
from toolkit.engine import ops

OPEN = tf.Variable([1.0, 2.0, 3.0], shape=[None])
SOURCES = {
    "py_function": lambda x: tf.py_function(lambda t: t, [x], tf.float32),
    "numpy_function": lambda x: tf.numpy_function(lambda t: t, [x], tf.float32),
    "open_variable": lambda x: OPEN.read_value(),
    "branch": lambda x: tf.cond(x[0] > 0, lambda: x, lambda: x[1:]),
}


def doubled(source, declared):
    @tf.function
    def call(x):
        y = SOURCES[source](x)
        y.set_shape(declared)
        return y * 2

    return call(tf.constant([1.0, 2.0, 3.0]))


@pytest.mark.parametrize("source", SOURCES)
def test_a_wrong_declared_shape_is_refused(source):
    assert doubled(source, [3]).numpy().tolist() == [2, 4, 6]
    with pytest.raises(ValueError, match=r"declared to have shape \(8,\), but has shape \(3,\)"):
        doubled(source, [8])


@pytest.mark.parametrize(
    "slide",
    [lambda x, kernel: ops.conv(x, kernel), lambda x, kernel: ops.windows(x * kernel[0, 0], 2)],
    ids=["conv", "windows"],
)
def test_a_custom_gradient_of_the_wrong_shape_is_refused(slide):
    @tf.custom_gradient
    def enlarging(y):
        return tf.identity(y), lambda upstream: tf.concat([upstream, upstream], 1)

    @tf.function
    def gradient(x, kernel):
        with tf.GradientTape() as tape:
            tape.watch(kernel)
            y = enlarging(slide(x, kernel))
        return tape.gradient(y, kernel)

    with pytest.raises(ValueError, match="Expected a gradient of shape"):
        gradient(tf.ones((1, 4, 4, 1)), tf.ones((2, 2, 1, 1)))


@pytest.mark.parametrize("padding", [[(-1, 0), (0, 0)], [(1, 0)], [(1, 0)] * 3], ids=str)
def test_impossible_padding_is_refused(padding):
    with pytest.raises(ValueError, match="2 pairs of widths of 0 or more"):
        tf.function(lambda x: ops.conv(x, tf.ones((1, 1, 1, 1)), padding=padding))(tf.ones((1, 3, 3, 1)))


def test_a_wrong_shape_declared_within_a_loop_is_refused():
    def body(step, y):
        y.set_shape([8])
        return step + 1, y + tf.ones(8)

    loop = tf.function(lambda x: tf.while_loop(lambda step, y: step < 2, body, (0, x)), [tf.TensorSpec([None])])
    assert loop(tf.ones(8))[1].numpy().tolist() == [3] * 8
    with pytest.raises(ValueError, match=r"shape \(8,\)"):
        loop(tf.ones(3))
