import copy
import dataclasses
import inspect
import io
import math
import os
import threading

import numpy as np
import pytest

from toolkit import engine, tf
from toolkit.engine.tracing import cache

quietly = pytest.mark.filterwarnings("ignore::toolkit.engine.errors.RetracingWarning")


def test_many_lengths_share_one_trace():
    mean = tf.function(lambda x: tf.reduce_mean(x, 0) * x.shape[-1])
    for length in range(2, 102):
        x = np.arange(length * 2, dtype="float32").reshape(length, 2)
        np.testing.assert_allclose(mean(x), x.mean(0) * 2, rtol=1e-6)
    assert mean.experimental_get_tracing_count() == cache.EXACT_SHAPES + 1


@quietly
@pytest.mark.parametrize(
    "program",
    [
        lambda x: x.shape[0] or -1,
        lambda x: 1 if x.shape == (7,) else 0,
        lambda x: len(x),
        lambda x: sum(x.shape),
        lambda x: len(str(x.get_shape().as_list())),
        lambda x: sum(tf.unstack(x)),
        lambda x: tf.rank(tf.squeeze(x)),
    ],
)
def test_code_cannot_tell_that_sizes_were_relaxed(program):
    traced = tf.function(program)
    for length in [2, 3, 4, 5, 6, 7, 1]:
        assert float(traced(tf.ones([length]))) == float(program(tf.ones([length])))


@quietly
def test_the_cache_is_bounded_and_keeps_what_is_in_use(monkeypatch):
    monkeypatch.setattr(cache, "MOST_TRACES", 4)
    f = tf.function(lambda n: None)
    for n in range(1, 11):
        f(0), f(n)
    assert f.experimental_get_tracing_count() == 11
    f(1)
    assert f.experimental_get_tracing_count() == 12


def test_python_values_that_compare_equal_are_told_apart():
    f = tf.function(lambda value: repr(value))
    values = [1, True, 1.0, 0.0, -0.0, (1,), [1], {"a": 1, "b": 2}, {"b": 2, "a": 1}]
    with pytest.warns(UserWarning):
        assert [f(value).numpy().decode() for value in values] == list(map(repr, values))
    g = tf.function(lambda value: None)
    g(math.nan), g(float("nan"))
    assert g.experimental_get_tracing_count() == 1


def test_an_object_that_holds_tensors():
    @dataclasses.dataclass
    class Batch:
        x: object

    double, batch = tf.function(lambda batch: batch.x * 2), Batch(tf.constant(1))
    assert int(double(batch)) == 2
    batch.x = tf.constant(5)
    assert [int(double(batch)), int(double(Batch(tf.constant(7))))] == [10, 14]


def test_a_variable_made_on_every_call_is_local():
    @tf.function
    def accumulate(x):
        total = tf.Variable(x * 2)
        total.assign_add(x)
        return total

    assert [float(accumulate(tf.constant(x))) for x in (1.0, 10.0)] == [3, 30]


def test_a_kept_variable_starts_from_the_first_calls_values():
    kept = []

    @tf.function
    def since_first(x):
        if not kept:
            kept.extend([tf.Variable(x + 1), tf.Variable(tf.random.normal([4])), tf.Variable(tf.random.normal([4]))])
        return x - kept[0], tf.random.normal([4])

    results = [since_first(tf.constant(x)) for x in (5.0, 9.0)]
    assert [float(result[0]) for result in results] == [-1, 3]
    assert len({draw.numpy().tobytes() for draw in (*kept[1:], results[0][1], results[1][1])}) == 4


def test_a_returned_shape_is_never_relaxed():
    shape_of = tf.function(lambda x: x.shape, reduce_retracing=True)
    assert [shape_of(tf.ones([length])) for length in (2, 3, 4)] == [(2,), (3,), (4,)]


@pytest.mark.parametrize("lazy_variable", [False, True])
def test_what_only_the_first_call_does_happens_once(lazy_variable):
    class Centering:
        ready, mean = False, None if lazy_variable else tf.Variable(0.0)

        @tf.function
        def __call__(self, x):
            if not self.ready:
                self.mean = tf.Variable(0.0) if lazy_variable else self.mean
                self.mean.assign(x)
                self.ready = True
            return x - self.mean

    center = Centering()
    assert [float(center(tf.constant(x))) for x in (5.0, 7.0, 9.0)] == [0, 2, 4]
    with pytest.warns(UserWarning, match="first call only"):
        Centering().__call__.get_concrete_function(tf.TensorSpec([]))


def test_a_variable_built_lazily_inside_a_loop_is_started_once():
    kept = []

    @tf.function
    def count(steps):
        for _ in range(steps):
            if not kept:
                kept.append(tf.Variable(100))
            kept[0].assign_add(1)
        return kept[0]

    assert [int(count(tf.constant(3))), int(count(tf.constant(2)))] == [103, 105]


def test_a_kept_variable_cannot_start_from_a_spec():
    kept = []
    f = tf.function(lambda x: (kept or kept.append(tf.Variable(x)) or kept)[0] + 1)
    with pytest.raises(ValueError, match="outlives the call"):
        f.get_concrete_function(tf.TensorSpec([2]))


def test_signatures_on_methods_and_nests():
    class Scaler:
        @tf.function(input_signature=[{"x": tf.TensorSpec([None]), "n": tf.TensorSpec([], tf.int64)}])
        def apply(self, batch, offset=1.0):
            return batch["x"] * tf.cast(batch["n"], tf.float32) + offset

    scaler = Scaler()
    assert scaler.apply({"x": [1, 2], "n": 3}).numpy().tolist() == [4, 7]
    assert scaler.apply.get_concrete_function()({"n": 2, "x": [5.0]}).numpy().tolist() == [11]
    assert scaler.apply.experimental_get_tracing_count() == 1
    assert list(inspect.signature(scaler.apply).parameters) == ["batch", "offset"]
    with pytest.raises(TypeError, match=r"batch\['n'\]"):
        scaler.apply({"x": [1.0], "n": 2.5})


def test_a_concrete_function_rejects_other_arguments():
    concrete = tf.function(lambda x, power: x**power).get_concrete_function(tf.TensorSpec([2]), 2)
    assert concrete(x=[2.0, 3.0]).numpy().tolist() == [4, 9]
    for args, problem in [(([1.0], 2), "'x' must match"), (([1.0, 2.0], 3), "'power' must be 2"), ((), "missing")]:
        with pytest.raises(TypeError, match=problem):
            concrete(*args)


def test_a_copy_uses_its_own_variables():
    class Holder:
        def __init__(self):
            self.level, self.read = tf.Variable(1.0), tf.function(self.doubled)

        def doubled(self):
            return self.level * 2

    original = Holder()
    original.read()
    twin = copy.deepcopy(original)
    twin.level.assign(5.0)
    assert (float(original.read()), float(twin.read())) == (2, 10)


@pytest.mark.filterwarnings("ignore::toolkit.engine.errors.PythonStateWarning")
def test_a_leaked_tensor_names_its_line():
    leaked = []
    tf.function(lambda x: leaked.append(x + 1))(tf.constant(1))
    for use in (lambda x: x * 2, tf.function(lambda x: x), int):
        with pytest.raises(TypeError, match=r"made at .*test_function\.py"):
            use(leaked[0])


def test_a_failure_at_run_time_names_the_line_and_scope():
    @tf.function
    def look_up(index):
        with tf.name_scope("table"):
            return tf.gather([1.0, 2.0], index)

    with pytest.raises(IndexError) as caught:
        look_up(tf.constant(5))
    line = look_up.python_function.__code__.co_firstlineno + 3
    assert f"{__file__}:{line} in 'table'" in " ".join(caught.value.__notes__)


def test_print_runs_on_every_call_in_order():
    stream, level = io.StringIO(), tf.Variable(1.5)

    @tf.function
    def report():
        tf.print("level", level, {"n": tf.range(10)}, output_stream=stream)
        level.assign_add(1.0)
        tf.print(tf.constant([[0.1, 2.0], [3.0, 4.0]]), tf.constant(["a"]), output_stream=stream)

    report(), report()
    tail = "{'n': [0 1 2 ... 7 8 9]}\n[[0.1 2]\n [3 4]] [\"a\"]\n"
    assert stream.getvalue() == f"level 1.5 {tail}level 2.5 {tail}"


def test_py_function_sees_and_makes_writes_in_order():
    level = tf.Variable(1.0)

    @tf.function
    def step():
        level.assign_add(1.0)
        tf.py_function(lambda: level.assign(level * 10), [], [])
        return level + 1

    assert [float(step()), float(step())] == [21, 211]


def test_explain_leaves_variables_alone():
    level = tf.Variable(1.0)
    report = tf.function(lambda x: level.assign_add(tf.reduce_sum(tf.sort(x)))).explain(tf.ones([3]))
    assert "Sort" in str(report) or "sort" in str(report)
    assert float(level) == 1


def test_threads_trace_once_and_lose_no_updates():
    total, start, wrong = tf.Variable(0), threading.Barrier(4), []

    @tf.function
    def add(x):
        total.assign_add(1)
        scratch = tf.Variable(x)
        if x > 0:
            scratch.assign_add(x)
        return scratch

    def work(x):
        start.wait()
        wrong.extend(y for y in (int(add(tf.constant(x))) for _ in range(200)) if y != 2 * x)

    threads = [threading.Thread(target=work, args=(x,)) for x in range(4)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert (int(total), wrong, add.experimental_get_tracing_count()) == (800, [], 2)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_calls_and_traces_while_another_thread_was_tracing():
    parent, tracing, release = os.getpid(), threading.Event(), threading.Event()

    @tf.function
    def square(x, slowly=False):
        if slowly and os.getpid() == parent:
            tracing.set(), release.wait()
        return x @ x

    x = tf.ones([128, 128])
    square(x)
    thread = threading.Thread(target=square, args=(x, True))
    thread.start(), tracing.wait()
    if not (child := os.fork()):
        right = False
        try:
            threading.Timer(30, os._exit, [2]).start()
            right = all(float(square(x, slowly)[0, 0]) == 128 for slowly in (False, True))
        finally:
            os._exit(0 if right else 1)
    release.set(), thread.join()
    assert os.waitpid(child, 0)[1] == 0


def test_eager_ops_reject_mistakes_every_time():
    for _ in range(2):
        assert engine.ops.reshape(tf.ones([4]), [2, 2]).shape == (2, 2)
        with pytest.raises(tf.errors.InvalidArgumentError, match="Cannot reshape"):
            engine.ops.reshape(tf.ones([5]), [2, 2])
