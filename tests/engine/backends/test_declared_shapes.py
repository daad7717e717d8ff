import pytest

from toolkit import tf

OPEN = tf.Variable([1.0, 2.0, 3.0], shape=[None])
SOURCES = {
    "py_function": lambda x: tf.py_function(lambda t: t, [x], tf.float32),
    "numpy_function": lambda x: tf.numpy_function(lambda t: t, [x], tf.float32),
    "open_variable": lambda x: OPEN.read_value(),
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
