"""Predicts a price from named columns, with preprocessing inside the model and early stopping."""

from typing import Any

import numpy as np

import toolkit as keras
from toolkit import layers

PREMIUMS = {"centre": 90.0, "harbour": 40.0, "suburb": 0.0}
NOISE = 10.0


def make_flats(count: int, seed: int) -> tuple[dict[str, Any], Any]:
    """Invented flats, and their prices in thousands."""
    rng = np.random.default_rng(seed)
    area, age = rng.uniform(30, 120, count), rng.uniform(0, 80, count)
    district = rng.choice(list(PREMIUMS), count)
    price = 2.5 * area - 0.6 * age + np.array([PREMIUMS[name] for name in district]) + rng.normal(0, NOISE, count)
    return {"numbers": np.stack([area, age], axis=1), "district": district[:, None]}, price


def build_model(columns: dict[str, Any], prices: Any) -> Any:
    scale, encode = layers.Normalization(), layers.StringLookup(output_mode="one_hot")
    scale.adapt(columns["numbers"])
    encode.adapt(columns["district"])

    inputs = {
        "numbers": keras.Input((2,), name="numbers"),
        "district": keras.Input((1,), dtype="string", name="district"),
    }
    x = layers.concatenate([scale(inputs["numbers"]), keras.ops.cast(encode(inputs["district"]), "float32")])
    x = layers.Dense(1)(layers.Dense(32, activation="relu")(x))
    model = keras.Model(inputs, layers.Rescaling(float(prices.std()), offset=float(prices.mean()))(x))
    model.compile(keras.optimizers.Adam(0.01), "mse", metrics=[keras.metrics.RootMeanSquaredError("error")])
    return model


def main() -> None:
    keras.utils.set_random_seed(0)
    columns, prices = make_flats(2000, seed=0)
    model = build_model(columns, prices)
    stop = keras.callbacks.EarlyStopping(patience=2, restore_best_weights=True)
    model.fit(columns, prices, batch_size=64, epochs=30, validation_split=0.2, callbacks=[stop])
    error = model.evaluate(*make_flats(500, seed=1), verbose=0, return_dict=True)["error"]
    print(f"Test error: {error:.1f}, of which {NOISE:.0f} is noise in the prices")


if __name__ == "__main__":
    main()
