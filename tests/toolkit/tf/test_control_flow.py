"""TensorFlow's spellings of branches, loops and assertions."""

import pytest

from toolkit import tf

modes = pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "traced"])


@modes
def test_folds_and_scans_run_in_the_right_direction(wrap):
    def digits(total, digit):
        return total * 10 + digit

    @wrap
    def run(x):
        return tf.foldl(digits, x), tf.foldr(digits, x, 9), tf.scan(digits, x, reverse=True), tf.scan(digits, x[:1])

    assert [y.numpy().tolist() for y in run(tf.constant([1, 2, 3]))] == [123, 9321, [321, 32, 3], [1]]


@modes
def test_map_fn_over_a_nest_to_another(wrap):
    @wrap
    def run(a, b):
        signature = {"sum": tf.int32, "big": tf.bool}
        return tf.map_fn(lambda row: {"sum": sum(row), "big": row[0] > 1}, (a, b), fn_output_signature=signature)

    result = run(tf.constant([1, 2]), tf.constant([10, 20]))
    assert {key: value.numpy().tolist() for key, value in result.items()} == {"sum": [11, 22], "big": [False, True]}


@modes
def test_case_takes_the_first_that_holds(wrap):
    size = wrap(lambda x: tf.case([(x > 10, lambda: 2.5), (x > 0, lambda: 1)], default=lambda: 0))
    assert [float(size(tf.constant(x))) for x in (50, 5, -5)] == [2.5, 1, 0]


@modes
@pytest.mark.parametrize(
    ("assertion", "problem"),
    [
        (lambda x: tf.debugging.assert_less(x, 3.0, "Too big."), r"Too big.*index \(1,\): x = 4.0, y = 3.0"),
        (lambda x: tf.debugging.assert_near(x, [1.0, 2.0]), "near"),
        (lambda x: tf.debugging.check_numerics(1 / (x - 4), "ratio"), "ratio : Tensor had Inf"),
        (lambda x: tf.Assert(x[1] < 3, ["second is", x[1]]), "second is 4.0"),
        (lambda x: tf.debugging.assert_shapes([(x, ["n"]), (x[x < 3], ["n"])]), "1 rather than 2"),
    ],
)
def test_assertions(wrap, assertion, problem):
    check = wrap(assertion)
    check(tf.constant([1.0, 2.0]))
    with pytest.raises(tf.errors.InvalidArgumentError, match=problem):
        check(tf.constant([1.0, 4.0]))
