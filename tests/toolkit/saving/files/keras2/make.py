"""Rewrites the files in this folder with real Keras 2 (`tf_keras`).

recorded.npz has each model's input, its predictions, and its predictions after one more training step.
"""

import json
from pathlib import Path

import h5py
import numpy as np
import tensorflow as tf
import tf_keras as keras
from tf_keras import layers, optimizers

FOLDER = Path(__file__).parent
SHAPE = (4, 3)


def dense(optimizer, **compile_options):
    model = keras.Sequential([layers.Dense(2, "hard_sigmoid", input_shape=SHAPE), layers.Flatten(), layers.Dense(2)])
    model.compile(optimizer, **{"loss": "mse"} | compile_options)
    return model


def graph(body):
    x = keras.Input(SHAPE)
    model = keras.Model(x, layers.Dense(2)(layers.Flatten()(body(x))))
    model.compile(optimizers.SGD(0.1), "mse")
    return model


def functions(x):
    y = layers.Dense(3, name="block/dense")(x)
    y = tf.concat([tf.nn.relu6(y + 3) * (1 / 6) * x, 1 - y[:, :, ::2], tf.math.exp(y[..., :1])], axis=-1)
    return tf.reshape(tf.reduce_mean(y, axis=1, keepdims=True) / tf.cast(2, "float32"), (-1, 2, 3))


def old_arguments(x):
    x = layers.Reshape((4, 3, 1))(x)
    for layer in (
        layers.DepthwiseConv2D(2, depth_multiplier=2),
        layers.SeparableConv2D(2, 1),
        layers.Conv2DTranspose(2, 2),
        layers.LeakyReLU(0.1),
        layers.PReLU(),
        layers.ThresholdedReLU(0.01),
        layers.ReLU(6.0),
        layers.Rescaling(2.0),
        layers.ZeroPadding2D(((1, 0), (0, 1))),
        layers.Dense(2, layers.LeakyReLU(0.2), kernel_initializer="he_normal", kernel_constraint="unit_norm"),
    ):
        x = layer(x)
    return x


def encoder_decoder(x):
    memory, *state = layers.LSTM(2, return_sequences=True, return_state=True)(x)
    y = layers.LSTM(2, return_sequences=True)(x, initial_state=state)
    y = layers.Bidirectional(layers.GRU(1, return_sequences=True))(y)
    return layers.TimeDistributed(layers.Dense(2))(layers.Attention()([y, memory]))


def frozen_base(x):
    base = keras.Sequential([layers.Dense(3, input_shape=SHAPE), layers.BatchNormalization(), layers.Dense(3)])
    base.layers[0].trainable = False
    return base(x, training=False)


def doubled(x):
    return layers.Lambda(lambda x: x * 2, name="doubled")(x)


legacy = optimizers.legacy
MODELS = {
    "functions.h5": lambda: graph(functions),
    "functions.keras": lambda: graph(lambda x: layers.LSTM(2)(layers.Dense(2)(layers.Dense(2)(x)) * 2 + 1)),
    "old_arguments.h5": lambda: graph(old_arguments),
    "encoder_decoder.h5": lambda: graph(encoder_decoder),
    "frozen_base.h5": lambda: graph(frozen_base),
    "lambda.h5": lambda: graph(doubled),
    "adam.keras": lambda: dense(optimizers.Adam(0.05), metrics=["accuracy"]),
    "adam.h5": lambda: dense(
        optimizers.Adam(0.05, amsgrad=True), metrics=["accuracy", "mae", keras.metrics.RootMeanSquaredError("rmse")]
    ),
    "rmsprop.h5": lambda: dense(optimizers.RMSprop(0.05, momentum=0.5, centered=True)),
    "adadelta.h5": lambda: dense(optimizers.Adadelta(10.0)),
    "legacy_adam.h5": lambda: dense(legacy.Adam(0.05, amsgrad=True), loss=keras.losses.MeanAbsoluteError()),
    "legacy_sgd.h5": lambda: dense(legacy.SGD(0.1, 0.9, decay=0.1)),
    "legacy_rmsprop.h5": lambda: dense(legacy.RMSprop(0.05)),
}


def as_if_from_cudnn(source, target):
    """The file with its recurrent layer relabelled, so that Keras 2 reads its weights as cuDNN's."""
    target.write_bytes(source.read_bytes())
    with h5py.File(target, "r+") as file:
        config = json.loads(file.attrs["model_config"])
        for entry in config["config"]["layers"]:
            if entry["class_name"] in ("LSTM", "GRU"):
                entry["class_name"] = f"CuDNN{entry['class_name']}"
                entry["config"] = {key: entry["config"][key] for key in ("name", "units", "return_sequences")}
                group = file["model_weights"][entry["name"]]
                name = group.attrs["weight_names"][2]
                width = group[name].shape[-1]
                del group[name]
                group[name] = np.linspace(-1, 1, 2 * width, dtype="float32")
        file.attrs["model_config"] = json.dumps(config)


def main():
    x, y = np.random.default_rng(0).normal(size=(5, *SHAPE)).astype("float32"), np.ones((5, 2), "float32")
    recorded = {"x": x, "y": y}
    for name, build in MODELS.items():
        keras.backend.clear_session()
        keras.utils.set_random_seed(0)
        model = build()
        for _ in range(3):
            model.train_on_batch(x, y)
        model.save(str(FOLDER / name))
        before = model.predict_on_batch(x)
        model.train_on_batch(x, y)
        recorded[name] = [before, model.predict_on_batch(x)]
    model = graph(lambda x: layers.GRU(2)(layers.LSTM(2, return_sequences=True)(x)))
    model.save(str(FOLDER / "cudnn.h5"), include_optimizer=False)
    as_if_from_cudnn(FOLDER / "cudnn.h5", FOLDER / "cudnn.h5")
    model.load_weights(str(FOLDER / "cudnn.h5"))
    recorded["cudnn.h5"] = [model.predict_on_batch(x)]
    np.savez(FOLDER / "recorded.npz", **recorded)


if __name__ == "__main__":
    main()
