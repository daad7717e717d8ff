"""Python state that a trace read, and Python state that a trace changes."""

import collections
import gc
import types
import warnings
import weakref

import pytest

import toolkit
from toolkit import tf
from toolkit.engine.errors import PythonStateWarning, RetracingWarning
from toolkit.engine.tracing.guarded import guarded_trace

pytestmark = pytest.mark.filterwarnings("error")
ONE = tf.constant(1.0)
SCALE = 2.0


def scale():
    return SCALE


def test_a_global_that_a_helper_reads(monkeypatch):
    f = tf.function(lambda x: x * scale())
    assert float(f(ONE)) == 2
    monkeypatch.setitem(globals(), "SCALE", 5.0)
    assert [float(f(ONE)), float(f(ONE)), f.experimental_get_tracing_count()] == [5, 5, 2]


def test_a_closure_cell():
    offset = tf.constant(1.0)
    f = tf.function(lambda x: x + offset)
    assert float(f(ONE)) == 2
    offset = tf.constant(10.0)
    assert float(f(ONE)) == 11


def test_attributes_items_properties_and_lists():
    class Model:
        gain = 1.0

        def __init__(self):
            self.options, self.steps, self._bias = types.SimpleNamespace(table={"rate": 2.0}), [tf.negative], 0.0

        @property
        def bias(self):
            return self._bias

        @tf.function
        def __call__(self, x):
            for step in self.steps:
                x = step(x)
            return x * self.options.table["rate"] * self.gain + self.bias

    model = Model()
    assert float(model(ONE)) == -2
    model.options.table["rate"] = 3.0
    assert float(model(ONE)) == -3
    Model.gain = 2.0
    assert float(model(ONE)) == -6
    model._bias = 1.0
    assert float(model(ONE)) == -5
    model.steps.append(tf.abs)
    assert float(model(ONE)) == 7
    model.options.table["unread"], model._bias = 1, float("1")
    assert [float(model(ONE)), model.__call__.experimental_get_tracing_count()] == [7, 5]


def test_attributes_of_arguments_and_of_list_elements():
    class Block:
        factor = 2.0

        def run(self, x):
            return x * self.factor

    blocks, settings = [Block()], types.SimpleNamespace(shift=0.0)
    f = tf.function(lambda x, settings: sum(block.run(x) for block in blocks) + settings.shift)
    assert float(f(ONE, settings)) == 2
    blocks[0].factor = 4.0
    assert float(f(ONE, settings)) == 4
    settings.shift = 0.5
    assert float(f(ONE, settings)) == 4.5


def test_replaced_methods_and_fields_of_named_tuples():
    class Shifter:
        def shift(self, x):
            return x + 1

    shifter, options = Shifter(), collections.namedtuple("Options", "gains")([1.0])
    f = tf.function(lambda x: shifter.shift(x) * options.gains[0])
    assert float(f(ONE)) == 2
    Shifter.shift = lambda self, x: x + 2
    assert float(f(ONE)) == 3
    shifter.shift = lambda x: x + 3
    assert float(f(ONE)) == 4
    options.gains[0] = 10.0
    assert float(f(ONE)) == 40


def test_state_that_a_function_inside_a_layer_reads():
    factor = 2.0
    layer = toolkit.layers.Lambda(lambda x: x * factor)
    traced = guarded_trace(layer, tf.TensorSpec([None]))
    assert not traced.is_stale
    factor = 3.0
    assert traced.is_stale


def test_the_librarys_own_layers_need_no_guards():
    model = toolkit.Sequential([toolkit.Input([3]), toolkit.layers.Dense(2), toolkit.layers.Dropout(0.5)])
    assert guarded_trace(model, tf.TensorSpec([None, 3]), training=True).guards == []


def test_a_counter_warns_once_at_its_line_and_does_not_retrace():
    class Counting:
        calls = 0

        @tf.function
        def __call__(self, x):
            self.calls += 1
            return x + 1

    counting = Counting()
    with pytest.warns(PythonStateWarning, match=r"`self\.calls`") as caught:
        for _ in range(3):
            counting(ONE), counting(tf.ones([2]))
    line = Counting.__call__.python_function.__code__.co_firstlineno + 2
    assert [(each.filename, each.lineno) for each in caught] == [(__file__, line)]
    assert counting.calls == 2


def test_lazy_building_and_local_state_do_not_warn():
    class Lazy:
        table, weights = None, []

        @tf.function
        def __call__(self, x):
            if self.table is None:
                self.table = {"gain": 2.0}
                self.weights.append(tf.Variable(3.0))
            box = types.SimpleNamespace(count=0, parts=[])
            box.parts.append(x * self.table["gain"])
            box.count += 1
            box.parts.append(x * self.weights[0])
            return sum(box.parts)

    assert float(Lazy()(ONE)) == 5


def test_state_of_a_py_function_is_not_guarded():
    runs = 0

    def count():
        nonlocal runs
        runs += 1

    f = tf.function(lambda: tf.py_function(count, [], []))
    for _ in range(3):
        f()
    assert (runs, f.experimental_get_tracing_count()) == (3, 1)


def test_a_method_does_not_keep_its_instance_alive():
    class Owner:
        def __init__(self):
            self.weight, self.child = tf.Variable(2.0), types.SimpleNamespace(gain=1.0)

        @tf.function
        def apply(self, x):
            if x > 0:
                x = (lambda: x * self.weight * self.child.gain)()
            return x

    owner = Owner()
    assert float(owner.apply(ONE)) == 2 and float(Owner().apply(ONE)) == 2
    references = weakref.ref(owner), weakref.ref(owner.weight)
    del owner
    gc.collect(), gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_retracing_names_the_argument():
    f = tf.function(lambda x, step: x + step)
    with pytest.warns(RetracingWarning, match="argument 'step' changed from 4 to 5") as caught:
        for step in range(9):
            f(ONE, step)
    assert [each.filename for each in caught] == [__file__]


def test_retracing_names_the_state():
    f = tf.function(lambda x: x * rate)
    with pytest.warns(RetracingWarning, match="`rate` changed"):
        for rate in range(9):  # noqa: B007
            f(ONE)


def test_occasional_traces_do_not_warn():
    f = tf.function(lambda x, step: x + step)
    with warnings.catch_warnings(record=True) as caught:
        for step in range(80):
            f(ONE, step // 10)
    assert not caught
