import os

import numpy as np
import pytest

import toolkit as keras
from toolkit import layers, tf


class Net(keras.Model):
    def __init__(self):
        super().__init__()
        self.hidden = [layers.Dense(3), layers.BatchNormalization(), layers.Dropout(0.3)]

    def build(self, input_shape):
        self.head = layers.Dense(1)

    def call(self, x):
        for layer in self.hidden:
            x = layer(x)
        return self.head(x)


class Run:
    """A custom loop in which nothing is built until the first step."""

    def __init__(self, folder, compiled):
        rows = np.random.default_rng(0).normal(size=(40, 2)).astype("float32")
        self.state = tf.train.Checkpoint(
            net=Net(),
            optimizer=keras.optimizers.Adam(0.1),
            loss=keras.metrics.Mean(),
            batches=iter(tf.data.Dataset.from_tensor_slices(rows).shuffle(40).batch(4)),
        )
        self.manager = tf.train.CheckpointManager(self.state, folder, max_to_keep=2)
        self.step = tf.function(self.step) if compiled else self.step

    def step(self, x):
        net = self.state.net
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((net(x, training=True) - 1) ** 2)
        self.state.optimizer.apply(tape.gradient(loss, net.trainable_weights), net.trainable_weights)
        self.state.loss.update_state(loss)
        return self.state.loss.result()

    def train(self, steps):
        return [float(self.step(next(self.state.batches))) for _ in range(steps)]


@pytest.mark.parametrize("compiled", [False, True])
def test_a_restored_loop_continues_on_the_same_bits(tmp_path, compiled):
    first = Run(tmp_path, compiled)
    first.train(3)
    first.manager.save()
    second = Run(tmp_path, compiled)
    status = second.state.restore(second.manager.latest_checkpoint)
    with pytest.raises(AssertionError, match="net/"):
        status.assert_consumed()
    assert second.train(3) == first.train(3)
    status.assert_consumed()


def test_the_manager_keeps_the_last_few_across_restarts(tmp_path):
    for _ in range(2):
        state = tf.train.Checkpoint(step=tf.Variable(0))
        manager = tf.train.CheckpointManager(state, tmp_path, max_to_keep=2)
        manager.restore_or_initialize()
        for _ in range(2):
            state.step.assign_add(10)
            manager.save()
    assert sorted(os.listdir(tmp_path)) == ["checkpoints.json", "ckpt-3.h5", "ckpt-4.h5"]
    assert (tf.train.latest_checkpoint(tmp_path), int(state.step)) == (str(tmp_path / "ckpt-4"), 40)


def test_the_interval_counts_steps(tmp_path):
    step = tf.Variable(0)
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(step=step), tmp_path, None, None, "c", step, 3)
    assert [int(step) for _ in map(step.assign, range(8)) if manager.save()] == [0, 3, 6]


def test_a_module_gets_its_value_when_it_creates_the_variable(tmp_path):
    class Lazy(tf.Module):
        def create(self, value):
            self.parts = {"a/b": tf.Variable(value)}
            return float(self.parts["a/b"])

    saved, fresh = Lazy(), Lazy()
    saved.create(5.0)
    tf.train.Checkpoint(module=fresh).restore(tf.train.Checkpoint(module=saved).save(tmp_path / "new" / "c"))
    assert fresh.create(0.0) == 5


def test_a_mismatch_changes_nothing(tmp_path):
    path = tf.train.Checkpoint(a=tf.Variable(1), b=tf.Variable([1, 1])).write(tmp_path / "c")
    state = tf.train.Checkpoint(a=tf.Variable(0), b=tf.Variable([0]))
    with pytest.raises(ValueError, match=r"shape \(2,\) at 'b'"):
        state.restore(path)
    assert int(state.a) == 0
    with pytest.raises(tf.errors.NotFoundError):
        state.restore(tmp_path / "absent")


def test_an_index_cannot_make_the_manager_delete_elsewhere(tmp_path):
    (tmp_path / "checkpoints.json").write_text('["../precious"]')
    with pytest.raises(ValueError, match="own folder"):
        tf.train.CheckpointManager(tf.train.Checkpoint(), tmp_path, 1)


def test_a_module_lists_variables_by_attribute_name():
    outer, inner = tf.Module("outer"), tf.Module()
    inner.w = tf.Variable(3.0)
    outer.child, outer.z, outer.a = inner, tf.Variable(2.0, trainable=False), [tf.Variable(1.0)]
    assert [float(v) for v in outer.variables] == [1, 2, 3]
    assert ([float(v) for v in outer.trainable_variables], outer.submodules) == ([1, 3], (inner,))


@pytest.mark.parametrize(("stored", "present"), [(1.5, 0), ("text", 0.0), (1.5, "text"), (2, False)])
def test_a_value_of_another_kind_is_refused_before_anything_changes(tmp_path, stored, present):
    path = tf.train.Checkpoint(first=tf.Variable(1.0), second=tf.Variable(stored)).save(tmp_path / "run")
    first = tf.Variable(0.0)
    with pytest.raises(ValueError, match="at 'second', for a variable of"):
        tf.train.Checkpoint(first=first, second=tf.Variable(present)).restore(path)
    assert float(first) == 0


def test_text_is_restored_whole_or_refused(tmp_path):
    words = tf.Variable(["", ""])
    tf.train.Checkpoint(words=words).restore(tf.train.Checkpoint(words=tf.Variable(["é\0a", ""])).save(tmp_path / "a"))
    assert words.numpy().tolist() == ["é\0a".encode(), b""]
    with pytest.raises(ValueError, match="zero byte"):
        tf.train.Checkpoint(words=tf.Variable("a\0")).save(tmp_path / "b")
