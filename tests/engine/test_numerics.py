import inspect

import pytest

import toolkit
from toolkit import tf
from toolkit.debugging import NumericsError, checking_numerics, disable_check_numerics, enable_check_numerics

modes = pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "traced"])


def norm(x):
    return tf.sqrt(tf.reduce_sum(x * x))


NORM_LINE = f"{__file__}:{inspect.getsourcelines(norm)[1] + 1}"


@modes
def test_the_first_forward_op_is_named(wrap):
    f = wrap(lambda x: tf.exp(tf.while_loop(lambda x: x > -2, lambda x: [tf.math.log(x)], [x])[0]))
    assert tf.math.is_nan(f(tf.constant(2.0)))
    enable_check_numerics()
    try:
        with pytest.raises(NumericsError, match=r"`log` produced NaN at .*test_numerics\.py"):
            f(tf.constant(2.0))
    finally:
        disable_check_numerics()
    assert tf.math.is_nan(f(tf.constant(2.0)))


@pytest.mark.parametrize("traced", ["nothing", "forward", "both"])
def test_a_backward_op_is_traced_to_its_forward_line(traced):
    forward = tf.function(norm) if traced == "forward" else norm

    def slope(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = forward(x)
        return tape.gradient(y, x)

    with checking_numerics(), pytest.raises(NumericsError) as caught:
        (tf.function(slope) if traced == "both" else slope)(tf.zeros([2]))
    assert f"the gradient of `sqrt` at {NORM_LINE}" in str(caught.value)


@modes
def test_the_layer_is_named(wrap):
    model = toolkit.Sequential([toolkit.Input([1]), toolkit.layers.Lambda(tf.sqrt, name="root")])
    with checking_numerics(), pytest.raises(NumericsError, match="root"):
        wrap(model)(-tf.ones([1, 1]))


@modes
def test_an_infinity_that_was_given_is_no_error(wrap):
    masked = wrap(lambda x: tf.nn.softmax(tf.where(x > 0, x, float("-inf"))))
    with checking_numerics():
        assert masked(tf.constant([1.0, -1.0])).numpy().tolist() == [1, 0]
