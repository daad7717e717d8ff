"""Loss regression tests as a user writes them. They pin bits, and `tests/conformance` vouches for the values."""

import pytest

import toolkit as keras
from toolkit import layers, optimizers

pytestmark = pytest.mark.usefixtures("native_backend")

ROWS = 40  # In batches of 16, so the last is short.


def numbers(*shape):
    return keras.random.normal((ROWS, *shape)).numpy()


def labels(count, *shape):
    return keras.random.randint((ROWS, *shape), 0, count).numpy()


def train(model, x, y, **options):
    return model.fit(x, y, batch_size=16, epochs=3, verbose=0, **options)


@pytest.mark.parametrize(
    "name", ["adadelta", "adafactor", "adagrad", "adamax", "adamw", "ftrl", "lamb", "lion", "nadam", "rmsprop"]
)
def test_optimizer(loss_regression, name):
    model = keras.Sequential([keras.Input((5,)), layers.Dense(4, "tanh"), layers.Dense(1)])
    model.compile(name, "mse")
    loss_regression.check(train(model, numbers(5), numbers(1)))


def test_schedule_clipping_and_averaging(loss_regression):
    rate = optimizers.schedules.ExponentialDecay(0.1, 4, 0.5)
    model = keras.Sequential([keras.Input((5,)), layers.Dense(4, "gelu", kernel_regularizer="l2"), layers.Dense(1)])
    model.compile(optimizers.SGD(rate, 0.9, nesterov=True, global_clipnorm=0.5, use_ema=True), "huber")
    x, y, steps = numbers(5), numbers(1), keras.testing.StepLosses()
    train(model, x, y, callbacks=[steps])
    loss_regression.check(steps)
    loss_regression.check(model.evaluate(x, y, verbose=0, return_dict=True), name="averaged")


def test_convolutions(loss_regression):
    features = [layers.SeparableConv2D(4, 3), layers.BatchNormalization(), layers.ReLU(), layers.AveragePooling2D(2)]
    model = keras.Sequential([keras.Input((6, 6, 2)), *features, layers.Flatten(), layers.Dense(3, "softmax")])
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    loss_regression.check(train(model, numbers(6, 6, 2), labels(3), validation_split=0.2))


def test_recurrence_with_padding(loss_regression):
    reader = [layers.Embedding(6, 4, mask_zero=True), layers.Bidirectional(layers.GRU(3, dropout=0.2))]
    model = keras.Sequential([keras.Input((5,), dtype="int32"), *reader, layers.Dense(1, "sigmoid")])
    model.compile("rmsprop", "binary_crossentropy")
    loss_regression.check(train(model, labels(6, 5), labels(2), class_weight={0: 1.0, 1: 2.0}))


def test_causal_attention_from_a_dataset(loss_regression):
    tokens = keras.Input((5,), dtype="int32")
    x = layers.Embedding(6, 4)(tokens)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 2)(x, x, use_causal_mask=True))
    model = keras.Model(tokens, layers.Dense(6)(x))
    model.compile("adamw", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    text = labels(6, 6)
    batches = keras.data.Dataset.from_tensor_slices((text[:, :-1], text[:, 1:])).shuffle(ROWS).batch(16)
    loss_regression.check(model.fit(batches, epochs=3, verbose=0))


def test_custom_step(loss_regression):
    class Denoiser(keras.Sequential):
        def train_step(self, x):
            with keras.GradientTape() as tape:
                loss = keras.ops.mean((self(x, training=True) - x) ** 2)
            self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
            return {"loss": self.metrics[0](loss)}

    model = Denoiser([keras.Input((5,)), layers.GaussianNoise(0.1), layers.Dense(2, "sigmoid"), layers.Dense(5)])
    model.compile("adam")
    loss_regression.check(train(model, numbers(5), None))
