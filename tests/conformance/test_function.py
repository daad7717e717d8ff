"""`tf.function`: structures, captures, retracing, the order of side effects, and AutoGraph."""

from collections import namedtuple

import numpy as np
import pytest

Span = namedtuple("Span", ["low", "high"])


def static(tensor):
    """The shape known without running anything: a list with None for unknown sizes, or None for unknown rank."""
    return None if tensor.shape.rank is None else tensor.shape.as_list()


# Arguments and results


def test_library_function_with_keyword_arguments(tf, expect):
    matmul = tf.function(tf.matmul)
    a, b = tf.constant([[2.0, -1.0], [0.5, 3.0]]), tf.constant([[1.0, 4.0], [-2.0, 6.0]])
    expect([matmul(a, b), matmul(a, b, transpose_a=True), matmul(a=b, b=matmul(a, a), transpose_b=True)])


def test_library_function_on_a_list_of_tensors(tf, expect):
    clipped, norm = tf.function(tf.clip_by_global_norm)([tf.constant([3.0, 4.0]), tf.constant(12.0)], tf.constant(6.5))
    assert all(isinstance(item, tf.Tensor) for item in [*clipped, norm])
    expect([clipped, norm])


def test_nested_structures_keep_their_types(tf, expect):
    @tf.function
    def regroup(span, extras):
        first, (second, third) = extras["items"]
        return {"span": Span(span.high["at"] - first, [span.low * second]), "rest": (third + 1, [None, (first,)])}

    c = tf.constant
    result = regroup(Span(c(2), {"at": c(30)}), {"items": [c(5), (c(7), c(11))]})
    assert type(result["span"]) is Span and isinstance(result["span"].high, list)
    assert isinstance(result["rest"], tuple) and isinstance(result["rest"][1][1], tuple)
    expect(result)


def test_none_passes_in_and_out(tf, expect):
    @tf.function
    def shift(x, offset=None):
        return None if offset is None else (None, x + offset)

    assert shift(tf.constant(4.0)) is None
    expect(shift(tf.constant(4.0), tf.constant(0.5)))


def test_python_results_become_tensors(tf, expect):
    results = tf.function(lambda: [7, 0.25, True, "word", np.arange(3, dtype="int64")])()
    assert all(isinstance(item, tf.Tensor) for item in results)
    expect(results)


def test_numpy_arguments_are_tensors(tf, expect):
    @tf.function
    def halve(x):
        assert tf.is_tensor(x)
        return x / 2

    expect([halve(np.array([1.0, 3.0], "float32")), halve(np.array([5.0, 7.0], "float32")), halve(np.ones(2))])
    expect(halve.experimental_get_tracing_count())


def test_variadic_and_keyword_only_arguments(tf, expect):
    @tf.function
    def mix(first, *rest, gain=2.0, **named):
        return (first + tf.add_n(list(rest))) * gain - named["bias"]

    c = tf.constant
    expect([mix(c(1.0), c(2.0), bias=c(0.5)), mix(c(1.0), c(2.0), c(3.0), bias=c(1.0), gain=c(10.0))])


def test_one_tensor_as_two_arguments_does_not_tie_them(tf, expect):
    difference = tf.function(lambda a, b: a - 2 * b)
    x = tf.constant(5.0)
    expect([difference(x, x), difference(x, tf.constant(1.0))])


@pytest.mark.parametrize("dense_shape", [[5, 2], None], ids=["sized", "unsized"])
def test_indexed_slices_in_and_out(tf, expect, dense_shape):
    shape = None if dense_shape is None else tf.constant(dense_shape)
    rows = tf.IndexedSlices(tf.constant([[1.5, 2.5], [3.5, 4.5]]), tf.constant([4, 1]), shape)
    triple = tf.function(lambda s: tf.IndexedSlices(s.values * 3, s.indices, s.dense_shape))
    for result in [triple(rows), tf.function(lambda s: s)(rows), tf.function(lambda: rows)()]:
        assert isinstance(result, tf.IndexedSlices)
        expect([result.values, result.indices, result.dense_shape])


# Captures, nesting and methods


def test_captured_tensor_can_be_used_and_returned(tf, expect):
    table = tf.constant([10, 20, 30])
    expect(tf.function(lambda i: (table[i], table))(tf.constant(2)))


def test_captured_variable_is_read_on_every_call(tf, expect):
    gain = tf.Variable(2.0)
    amplify = tf.function(lambda x: x * gain)
    before = amplify(tf.constant(3.0))
    gain.assign(-4.0)
    expect([before, amplify(tf.constant(3.0)), amplify.experimental_get_tracing_count()])


def test_returned_variable_is_a_snapshot(tf, expect):
    level = tf.Variable([1, 2])
    result = tf.function(lambda: level)()
    level.assign([8, 9])
    assert not isinstance(result, tf.Variable)
    expect(result)


def test_variable_arguments_are_passed_by_reference(tf, expect):
    @tf.function
    def deposit(account, amount):
        account.assign_add(amount)

    first, second = tf.Variable(10.0), tf.Variable(100.0)
    for account in [first, second, first]:
        deposit(account, tf.constant(2.5))
    expect([first, second])


def test_nested_functions_share_captures(tf, expect):
    base = tf.Variable(4)
    inner = tf.function(lambda x: x * base)

    @tf.function
    def outer(x):
        local = x + 1
        closure = tf.function(lambda y: y - local)
        return closure(inner(inner(x)))

    expect([outer(tf.constant(3)), outer(tf.constant(-1))])


def test_methods_keep_instances_apart(tf, expect):
    class Tally:
        def __init__(self, start):
            self.total = tf.Variable(start)

        @tf.function
        def add(self, amount):
            self.total.assign_add(amount)
            return self.total * 1

        def doubled(self):
            return self.total * 2

    a, b = Tally(1), Tally(50)
    expect([a.add(tf.constant(2)), b.add(tf.constant(3)), a.add(tf.constant(4)), tf.function(b.doubled)()])


def test_module_creates_its_variables_on_the_first_call(tf, expect):
    class RunningSum(tf.Module):
        def __init__(self):
            super().__init__()
            self.total = None

        @tf.function
        def __call__(self, x):
            if self.total is None:
                self.total = tf.Variable(tf.ones(x.shape))
            self.total.assign_add(x)
            return self.total.read_value()

    running = RunningSum()
    expect([running(tf.constant([1.0, 2.0])), running(tf.constant([10.0, 20.0])), running.trainable_variables])


def test_variable_names_follow_name_scopes(tf, expect):
    kept = []

    @tf.function
    def build():
        if not kept:
            with tf.name_scope("encoder"), tf.name_scope("gate"):
                kept.append(tf.Variable([0.5], name="slope"))
        return kept[0] + 1

    with tf.name_scope("decoder"):
        outside = tf.Variable(1.0, name="offset")
    expect([build(), kept[0].name, outside.name])


def test_device_scope_does_not_change_results(tf, expect):
    with tf.device("/CPU:0"):
        placed = tf.function(tf.reshape)(tf.range(6) * 7, tf.constant([3, 2]))
    assert placed.device.endswith("CPU:0")
    expect(placed + tf.constant([1, 2]))


# Tracing

# Each entry gives the arguments of successive calls.
CALLS = {
    "values": lambda tf: [tf.constant([1.0, 2.0]), tf.constant([3.0, 4.0])],
    "shapes": lambda tf: [tf.zeros([2]), tf.zeros([3]), tf.zeros([2]), tf.zeros([2, 1])],
    "dtypes": lambda tf: [tf.zeros([2]), tf.zeros([2], tf.int32), tf.ones([2]), tf.zeros([2], tf.float64)],
    "python_values": lambda tf: [3, 4, 3, "a", "a", None, 0.5],
    "sequences": lambda tf: [[tf.ones(1)], [tf.zeros(1)], [tf.ones(1), tf.ones(1)], [tf.ones(1), 2]],
    "dicts": lambda tf: [{"p": tf.ones(1), "q": 1}, {"p": tf.zeros(1), "q": 1}, {"r": tf.ones(1), "q": 1}],
}


@pytest.mark.parametrize("name", CALLS)
def test_trace_count(tf, expect, name):
    function = tf.function(lambda argument: tf.constant(0))
    counts = []
    for argument in CALLS[name](tf):
        function(argument)
        counts.append(function.experimental_get_tracing_count())
    expect(counts)


def test_positional_keyword_and_default_arguments_share_a_trace(tf, expect):
    scale = tf.function(lambda x, factor=3: x * factor)
    x = tf.constant(2)
    expect([scale(x), scale(x, 3), scale(factor=3, x=x), scale.experimental_get_tracing_count()])


@pytest.mark.filterwarnings("ignore:`modes` was changed")
def test_python_side_effects_happen_only_while_tracing(tf, expect):
    modes = []

    @tf.function
    def probe(x):
        modes.append(tf.executing_eagerly())
        return -x

    expect([probe(tf.constant(value)) for value in [1, 2, 3]])
    assert modes == [False] and tf.executing_eagerly()


def test_functions_can_be_run_eagerly_for_debugging(tf, expect):
    peek = tf.function(lambda x: x + float(x.numpy().max()))
    tf.config.run_functions_eagerly(True)
    try:
        expect(peek(tf.constant([1.0, 6.0])))
    finally:
        tf.config.run_functions_eagerly(False)


def test_input_signature_traces_once(tf, expect):
    @tf.function(input_signature=[tf.TensorSpec([None, 2], tf.float32)])
    def column_means(x):
        assert static(x) == [None, 2]
        return tf.reduce_sum(x, 0) / tf.cast(tf.shape(x)[0], x.dtype)

    expect([column_means(tf.ones([3, 2])), column_means([[1.0, 2.0], [5.0, 8.0]])])
    expect(column_means.experimental_get_tracing_count())
    for wrong in [tf.ones([3, 3]), tf.ones([2])]:
        with pytest.raises((TypeError, ValueError)):
            column_means(wrong)


def test_concrete_function_describes_its_outputs(tf, expect):
    @tf.function
    def summarize(x):
        return Span(tf.reduce_min(x, 1), {"where": tf.argmax(x, 0), "nothing": None})

    concrete = summarize.get_concrete_function(tf.TensorSpec([None, 3], tf.float32))
    outputs = concrete.structured_outputs
    assert type(outputs) is Span and outputs.high["nothing"] is None
    expect([[static(item), item.dtype.name] for item in [outputs.low, outputs.high["where"]]])
    expect(concrete(tf.constant([[4.0, 1.0, 7.0], [2.0, 9.0, 3.0]])))


def test_concrete_function_is_traced_without_being_run(tf, expect):
    count = tf.Variable(0)

    @tf.function
    def advance(step, times):
        count.assign_add(step * times)

    concrete = advance.get_concrete_function(tf.constant(1), 5)
    assert concrete.structured_outputs is None and int(count) == 0
    assert concrete(tf.constant(3), 5) is None
    expect(count)


# Each entry maps `x` of shape (None, 4, 6) and a variable `w` of shape (6, 3) to some tensors.
SHAPE_RULES = {
    "products": lambda tf, x, w: [tf.matmul(x, w), tf.matmul(w, w, transpose_a=True), tf.einsum("bij,jk->kb", x, w)],
    "reductions": lambda tf, x, w: [tf.reduce_sum(x), tf.reduce_max(x, 1, keepdims=True), tf.argmax(x, 0)],
    "layout": lambda tf, x, w: [tf.reshape(x, [-1, 24]), tf.transpose(x), tf.concat([x, x], 2), tf.stack([x, x], 1)],
    "indexing": lambda tf, x, w: [x[0], x[:, 1:, ::4], x[..., None], tf.gather(x, [0, 0, 1], axis=2), tf.shape(x)],
    "broadcast": lambda tf, x, w: [x + tf.ones([5, 1, 1]), x * w[:, 0], tf.zeros_like(x)],
    "data_dependent": lambda tf, x, w: [tf.where(x > 0), tf.boolean_mask(w, w[:, 0] > 0), tf.range(tf.shape(x)[0])],
    "calls": lambda tf, x, w: [tf.function(lambda y: y[:, 0] @ w)(x), tf.cond(w[0, 0] > 0, lambda: w, lambda: -w)],
}


@pytest.mark.parametrize("name", SHAPE_RULES)
def test_shapes_are_known_while_tracing(tf, expect, name):
    w = tf.Variable(tf.ones([6, 3]))
    shapes = []

    @tf.function(autograph=False)
    def probe(x):
        shapes[:] = [static(item) for item in SHAPE_RULES[name](tf, x, w)]

    probe.get_concrete_function(tf.TensorSpec([None, 4, 6]))
    expect(shapes)


def test_traced_tensor_has_no_truth_value_without_autograph(tf):
    with pytest.raises(TypeError):
        tf.function(lambda x: x if x > 0 else -x, autograph=False)(tf.constant(1))


# The order of reads and writes


def test_unused_writes_run_in_program_order(tf, expect):
    level = tf.Variable(5.0)

    @tf.function
    def churn():
        level.assign_sub(2.0)
        level.assign(level * level)
        level.assign_add(0.5)

    for _ in range(2):
        churn()
        expect(level)


def test_read_before_a_write_keeps_the_old_value(tf, expect):
    level = tf.Variable([1.0, 2.0])

    @tf.function
    def history():
        first = level.read_value()
        level.assign_add([10.0, 10.0])
        second = tf.identity(level)
        level.assign(level * -1)
        return first, second, level + 0

    expect([history(), history()])


def test_swap_through_reads(tf, expect):
    left, right = tf.Variable([1, 2]), tf.Variable([3, 4])

    @tf.function
    def swap():
        held = left.read_value()
        left.assign(right)
        right.assign(held)
        left.assign_add([100, 100])

    swap()
    expect([left, right])


def test_assignment_does_not_share_storage(tf, expect):
    source = tf.constant([1.0, 2.0])
    first, second = tf.Variable(source), tf.Variable([0.0, 0.0])

    @tf.function
    def copy_then_change(x):
        second.assign(x)
        second.assign_add(first)
        first.scatter_nd_update([[0]], [-7.0])
        return x

    expect([copy_then_change(source), source, first, second])


def test_one_variable_under_several_names(tf, expect):
    """The values are eager TensorFlow's. Traced, it wrongly reads `other` for `shared` in the last call."""
    shared, other = tf.Variable(2), tf.Variable(2)

    @tf.function
    def interfere(a, b):
        a.assign(a * 10)
        b.assign_add(1)
        return a + 0, b + 0, shared + 0

    expect([interfere(shared, shared), interfere(shared, other), interfere(other, other)])


@pytest.mark.parametrize("writers", ["both", "true", "false"])
def test_branch_writes_are_ordered_with_their_neighbours(tf, expect, writers):
    level = tf.Variable(3)

    def branch(name, amount):
        def run():
            if writers in (name, "both"):
                level.assign_add(amount)
            return amount

        return run

    @tf.function
    def step(flag):
        level.assign(level * 3)
        tf.cond(flag, branch("true", 7), branch("false", -2))
        middle = level.read_value()
        level.assign(level - 1)
        return middle

    expect([[step(tf.constant(flag)), level.read_value()] for flag in [True, False, False, True]])


def test_writes_in_nested_conds(tf, expect):
    digits = tf.Variable(0)

    def push(digit):
        return lambda: digits.assign(digits * 10 + digit) + 0

    @tf.function
    def step(outer, inner):
        tf.cond(outer, lambda: tf.cond(inner, push(1), push(2)), push(3))
        return tf.constant("done")

    for outer, inner in [(True, False), (False, True), (True, True), (False, False)]:
        step(tf.constant(outer), tf.constant(inner))
    expect(digits)


def test_switch_case_runs_one_branch(tf, expect):
    hits = tf.Variable([0, 0, 0])

    @tf.function
    def choose(index):
        tf.switch_case(index, [lambda k=k: hits.assign_add(tf.one_hot(k, 3, dtype=tf.int32)) + 0 for k in range(3)])

    for index in [1, 0, 1, 9, -1, 1]:
        choose(tf.constant(index))
    expect(hits)


def test_writes_in_a_while_loop(tf, expect):
    total = tf.Variable(1)

    @tf.function
    def run(count):
        def body(i):
            total.assign(total * 2 + i)
            return [i + 1]

        before = total.read_value()
        tf.while_loop(lambda i: i < count, body, [0])
        return before, total.read_value()

    expect([run(tf.constant(count)) for count in [3, 0, 2]])


def test_loop_condition_sees_writes_of_the_body(tf, expect):
    fuel = tf.Variable(100.0)

    @tf.function
    def burn():
        def body(steps, used):
            fuel.assign(fuel / 3)
            return steps + 1, used + fuel

        return tf.while_loop(lambda steps, used: fuel > 2.0, body, (0, 0.0))

    expect([burn(), burn(), fuel])


def test_loop_with_growing_state_and_an_iteration_limit(tf, expect):
    @tf.function
    def grow(x):
        return tf.while_loop(
            lambda x: tf.size(x) < 100,
            lambda x: [tf.concat([x, x + 1], 0)],
            [x],
            shape_invariants=[tf.TensorShape([None])],
            maximum_iterations=3,
        )

    expect(grow(tf.constant([5])))


def test_writes_in_nested_calls(tf, expect):
    digits = tf.Variable(0)

    @tf.function
    def push(digit):
        digits.assign(digits * 10 + digit)

    peek = tf.function(lambda: digits + 0)

    @tf.function
    def spell():
        push(tf.constant(4))
        early = peek()
        digits.assign_add(1)
        push(tf.constant(8))
        return early, peek()

    expect([spell(), spell()])


def test_scatter_updates_are_ordered(tf, expect):
    table = tf.Variable([1.0, 2.0, 3.0, 4.0])

    @tf.function
    def edit():
        before = tf.gather(table, [0, 2])
        table.scatter_add(tf.IndexedSlices(tf.constant([10.0, 20.0, 30.0]), tf.constant([2, 0, 2])))
        between = table.read_value()
        table.scatter_update(tf.IndexedSlices(tf.constant([-1.0]), tf.constant([2])))
        table.scatter_sub(tf.IndexedSlices(tf.constant([0.5]), tf.constant([3])))
        table[:2].assign(table[2:])
        table.scatter_nd_add([[1]], [100.0])
        return before, between

    expect([edit(), table])


def test_unused_assertion_is_checked(tf, expect):
    @tf.function
    def root(x):
        tf.debugging.assert_non_negative(x)
        return tf.sqrt(x)

    expect(root(tf.constant(6.25)))
    with pytest.raises(tf.errors.InvalidArgumentError):
        root(tf.constant(-1.0))


def test_random_numbers_are_drawn_on_every_call(tf):
    draw = tf.function(lambda: (tf.random.uniform([8]), tf.random.uniform([8])))
    assert len({item.numpy().tobytes() for _ in range(2) for item in draw()}) == 4


# AutoGraph


def test_autograph_if_chain(tf, expect):
    @tf.function
    def grade(x):
        if x < 0 or x > 100:
            result = -1
        elif x >= 50 and not x > 70:
            result = x // 10
        else:
            result = 1 if x % 2 == 1 else 0
        return result

    expect([grade(tf.constant(x)) for x in [-3, 140, 64, 75, 8]])
    expect(grade.experimental_get_tracing_count())


def test_autograph_while(tf, expect):
    @tf.function
    def greatest_divisor(a, b):
        steps = 0
        while b > 0:
            a, b = b, a % b
            steps += 1
        return a, steps

    expect([greatest_divisor(tf.constant(a), tf.constant(b)) for a, b in [(252, 105), (9, 0)]])


def test_autograph_for_with_break_and_continue(tf, expect):
    @tf.function
    def spend(prices, budget):
        spent = 0
        for price in prices:
            if price < 0:
                continue
            if spent + price > budget:
                break
            spent += price
        return spent

    expect([spend(tf.constant([4, -9, 6, 20, 1]), tf.constant(budget)) for budget in [0, 12, 99]])


def test_autograph_early_return_skips_later_writes(tf, expect):
    accepted = tf.Variable(0)

    @tf.function
    def accept(x):
        if x < 0:
            return tf.zeros_like(x)
        accepted.assign_add(1)
        if x > 10:
            return x * 0 + 10
        return x

    expect([[accept(tf.constant(x)) for x in [-4.0, 25.0, 3.0]], accepted])


def test_autograph_converts_called_functions(tf, expect):
    def fold(x):
        while x > 1.0:
            x /= 2
        return x

    @tf.function
    def total(rows):
        result = 0.0
        for i in tf.range(len(rows)):
            for weight in [1.0, 10.0]:
                result += weight * fold(abs(rows[i]))
        return result

    expect(total(tf.constant([6.0, -0.25, -9.0])))


@pytest.mark.parametrize("dynamic", [False, True], ids=["fixed", "dynamic"])
def test_autograph_tensor_array(tf, expect, dynamic):
    @tf.function
    def smooth(rows):
        outputs = tf.TensorArray(tf.float32, size=0 if dynamic else 3, dynamic_size=dynamic, clear_after_read=False)
        state = tf.zeros([2])
        for i in tf.range(3):
            state = 0.5 * state + rows[i]
            outputs = outputs.write(i, state)
        return outputs.stack(), outputs.read(1), outputs.size()

    expect(smooth(tf.constant([[1.0, 2.0], [4.0, 0.0], [-2.0, 8.0]])))


def test_map_fn_and_scan(tf, expect):
    @tf.function
    def run(rows):
        return tf.map_fn(lambda row: row / tf.reduce_max(row), rows), tf.scan(lambda acc, row: acc * 2 + row, rows)

    expect(run(tf.constant([[1.0, 2.0], [4.0, 1.0], [-2.0, 8.0]])))


# Calling back into Python


def test_py_function_runs_eagerly_on_every_call(tf, expect):
    seen = []

    def record(x):
        seen.append([tf.executing_eagerly(), x.numpy().tolist()])

    @tf.function
    def run(x):
        tf.py_function(record, [x], [])
        tf.py_function(record, [x * 2], [])

    run(tf.constant([1, 2]))
    run(tf.constant([5, 6]))
    expect(seen)


def test_numpy_function(tf, expect):
    def order(x):
        assert isinstance(x, np.ndarray)
        return np.sort(x), np.argsort(x).astype("int64")

    @tf.function
    def run(x):
        values, positions = tf.numpy_function(order, [x], [tf.float32, tf.int64])
        values.set_shape([3])
        assert static(values) == [3]
        return values * 2, positions

    expect([run(tf.constant([3.0, -1.0, 2.0])), run(tf.constant([0.0, 9.0, 4.0]))])


# Optimizers inside a function

OPTIMIZERS = {
    "sgd": lambda tf, keras: keras.optimizers.SGD(0.1, momentum=0.5),
    "adam": lambda tf, keras: keras.optimizers.Adam(0.1),
    "v1_descent": lambda tf, keras: tf.compat.v1.train.GradientDescentOptimizer(0.1),
    "v1_momentum": lambda tf, keras: tf.compat.v1.train.MomentumOptimizer(0.1, 0.5),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimizer_step_in_a_function(tf, keras, expect, name):
    optimizer = OPTIMIZERS[name](tf, keras)
    point = tf.Variable([2.0, -3.0])

    @tf.function
    def step(target):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum((point - target) ** 2)
        optimizer.apply_gradients([(tape.gradient(loss, point), point)])
        return loss, point.read_value()

    expect([step(tf.constant([0.5, 1.0])) for _ in range(3)])
