"""`FeatureSpace`, from raw columns to a saved model."""

import numpy as np
import pytest

TABLE = {
    "weight": np.array([1.0, 2.0, 3.0, 5.0, 8.0, 9.0]),
    "age": np.array([20, 31, 45, 45, 62, 70]),
    "rooms": np.array([3, 3, 3, 1, 1, 7]),
    "town": np.array(["a", "b", "b", "b", "c", "c"]),
    "street": np.array(["u", "v", "w", "x", "y", "z"]),
    "code": np.array([10, 20, 30, 40, 50, 60]),
    "share": np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6]),
}
SAMPLE = {"weight": 4.0, "age": 40, "rooms": 2, "town": "c", "street": "q", "code": 5, "share": 0.5}


def adapted(keras, tf, output_mode="concat", town="one_hot", batch_size=None):
    kind = keras.utils.FeatureSpace
    features = {
        "weight": "float_normalized",
        "age": kind.float_discretized(2),
        "rooms": "integer_categorical",
        "town": kind.string_categorical(output_mode=town),
        "street": "string_hashed",
        "code": kind.integer_hashed(2),
        "share": kind.float_rescaled(2.0, -1.0),
    }
    space = kind(features, output_mode, [("town", "rooms"), kind.cross(("age", "code"), 3)], 4, 3)
    rows = tf.data.Dataset.from_tensor_slices(TABLE)
    space.adapt(rows.batch(batch_size) if batch_size else rows)
    return space


@pytest.mark.parametrize("options", [{}, {"output_mode": "dict", "town": "int", "batch_size": 4}])
def test_encoding_batches_samples_and_datasets(keras, tf, expect, options):
    space = adapted(keras, tf, **options)
    expect([space(TABLE), space(SAMPLE)])
    expect(list(tf.data.Dataset.from_tensor_slices(TABLE).batch(4).map(space))[1])


def test_training_on_encoded_features_and_predicting_from_raw_ones(keras, tf, expect, tmp_path):
    space = adapted(keras, tf)
    encoded = space.get_encoded_features()
    output = keras.layers.Dense(1, kernel_initializer="ones")(encoded)
    trained, deployed = keras.Model(encoded, output), keras.Model(space.get_inputs(), output)
    trained.compile("sgd", "mse")
    rows = tf.data.Dataset.from_tensor_slices((TABLE, np.arange(6.0))).batch(3)
    expect(trained.fit(rows.map(lambda x, y: (space(x), y)), epochs=2, verbose=0).history)
    deployed.save(tmp_path / "model.keras")
    batch = {name: tf.convert_to_tensor([value]) for name, value in SAMPLE.items()}
    expect([model.predict(batch, verbose=0) for model in (deployed, keras.saving.load_model(tmp_path / "model.keras"))])


def test_saving_the_space_itself(keras, tf, expect, tmp_path):
    adapted(keras, tf).save(tmp_path / "space.keras")
    expect(keras.saving.load_model(tmp_path / "space.keras")(TABLE))


def test_a_layer_of_ones_own_adapted_to_a_dict(keras, tf, expect):
    kind, words = keras.utils.FeatureSpace, keras.layers.TextVectorization(output_mode="count")
    features = {"town": kind.feature("string", words, "float"), "weight": "float_normalized", "code": "float"}
    space = kind(features, "dict")
    space.adapt({name: TABLE[name] for name in features})
    expect({name: np.ravel(part) for name, part in space({name: SAMPLE[name] for name in features}).items()})


def test_mistakes(keras, tf):
    kind = keras.utils.FeatureSpace
    with pytest.raises(ValueError, match="adapt"):
        kind({"age": "float_normalized"})({"age": 3.0})
    with pytest.raises(ValueError, match="decimal"):
        kind({"age": "decimal"})
    with pytest.raises(ValueError, match="height"):
        kind({"age": "integer_hashed"}, crosses=[("age", "height")])
