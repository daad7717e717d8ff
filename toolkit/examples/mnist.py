"""Trains a convolutional network to read handwritten digits, then saves it and loads it again."""

import argparse
import os
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

import toolkit as keras
from toolkit import layers

SAMPLE = Path(__file__).with_name("mnist_sample.npz")  # Its credit and licence are in mnist_sample.md.
BATCH_SIZE = 64
CLASSES = 10
STRATEGIES = {"mirrored": "MirroredStrategy", "multi_worker_mirrored": "MultiWorkerMirroredStrategy"}


def load_digits(source: str) -> Any:
    if source == "download":
        return keras.datasets.mnist.load_data()
    with np.load(source) as file:
        return (file["x_train"], file["y_train"]), (file["x_test"], file["y_test"])


def prepare(images: Any, labels: Any) -> tuple[Any, Any]:
    pixels = keras.ops.cast(images, "float32") / 255
    return keras.ops.expand_dims(pixels, -1), keras.ops.one_hot(labels, CLASSES)


def build_model() -> Any:
    model = keras.Sequential(
        [
            keras.Input((28, 28, 1)),
            layers.Conv2D(32, 3, activation="relu"),
            layers.Conv2D(64, 3, activation="relu"),
            layers.MaxPooling2D(2),
            layers.Dropout(0.25),
            layers.Flatten(),
            layers.Dense(128, activation="relu"),
            layers.Dropout(0.5),
            layers.Dense(CLASSES, activation="softmax"),
        ]
    )
    model.compile(keras.optimizers.RMSprop(), "categorical_crossentropy", metrics=["accuracy"])
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--steps-per-epoch", type=int, help="default: one pass over the training digits")
    parser.add_argument("--log-dir", default="logs/mnist", help="for TensorBoard's logs and the saved model")
    parser.add_argument("--data", default=str(SAMPLE), help="a full mnist.npz, or 'download' (default: 6,000 digits)")
    parser.add_argument("--run-eagerly", action="store_true", help="run op by op, without compiling")
    parser.add_argument("--strategy", choices=STRATEGIES, help="start multi_worker_mirrored with `mpiexec -n 2 ...`")
    args = parser.parse_args()
    try:
        train, test = load_digits(args.data)
    except (OSError, KeyError, TypeError, ValueError) as error:
        parser.error(f"cannot read MNIST (x_train, y_train, x_test, y_test) from {args.data!r}: {error}")

    strategy = getattr(keras.distribute, STRATEGIES[args.strategy])() if args.strategy else None
    keras.utils.set_random_seed(0)
    count = len(train[0])
    train_batches = keras.data.Dataset.from_tensor_slices(train).shuffle(count).repeat().batch(BATCH_SIZE).map(prepare)
    test_batches = keras.data.Dataset.from_tensor_slices(test).batch(BATCH_SIZE).map(prepare)

    with strategy.scope() if strategy else nullcontext():
        model = build_model()
    model.run_eagerly = args.run_eagerly
    model.summary()
    model.fit(
        train_batches,
        epochs=args.epochs,
        steps_per_epoch=args.steps_per_epoch or max(count // BATCH_SIZE, 1),
        validation_data=test_batches,
        callbacks=[keras.callbacks.TensorBoard(args.log_dir)],
    )
    loss, accuracy = model.evaluate(test_batches, verbose=0)
    path = os.path.join(args.log_dir, "mnist.keras")
    model.save(path)
    if strategy and not strategy.is_chief:
        return

    print(f"Test loss: {loss:.4f}")
    print(f"Test accuracy: {accuracy:.4f}")
    _, accuracy = keras.saving.load_model(path).evaluate(test_batches, verbose=0)
    print(f"Saved to {path} and loaded again, with accuracy {accuracy:.4f}")


if __name__ == "__main__":
    main()
