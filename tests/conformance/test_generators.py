"""Keras 2's `ImageDataGenerator` and `TimeseriesGenerator`, wherever no random draw decides the result."""

import numpy as np
import pytest
from PIL import Image

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 4, 6, 3)).astype("float32")


@pytest.fixture
def generator(tf):
    return tf.keras.preprocessing.image.ImageDataGenerator


@pytest.fixture
def folder(tmp_path):
    for name, pixels in zip(["b/1.png", "b/0.bmp", "b/deep/2.png", "a/4.PNG", "a/3.png", "c/5.png"], IMAGES):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.astype("uint8")).save(tmp_path / name)
    return tmp_path


@pytest.mark.parametrize("fill_mode", ["nearest", "constant", "reflect", "wrap"])
@pytest.mark.parametrize("data_format", ["channels_last", "channels_first"])
def test_moving_an_image(generator, expect, fill_mode, data_format):
    moves = {"theta": 20, "tx": 1.5, "ty": -0.7, "shear": 10, "zx": 1.2, "zy": 0.9, "flip_vertical": True}
    image = IMAGES[0] if data_format == "channels_last" else IMAGES[0].transpose(2, 0, 1)
    expect(generator(fill_mode=fill_mode, cval=7, data_format=data_format).apply_transform(image, moves))


def test_recolouring_an_image(generator, expect):
    for change in ({"brightness": 1.3}, {"channel_shift_intensity": 40.0, "flip_horizontal": True}):
        expect([generator().apply_transform(image, change) for image in (IMAGES[0], IMAGES[1] - 100)])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("option", ["featurewise_std_normalization", "samplewise_std_normalization", "zca_whitening"])
def test_standardizing(generator, expect, option):
    images = IMAGES.reshape(36, 2, 2, 3)
    standard = generator(rescale=1 / 255, preprocessing_function=lambda x: x + 1, **{option: True})
    standard.fit(images)
    expect(standard.flow(images, batch_size=2, shuffle=False)[1], atol=1e-4)


def test_flow_from_arrays(generator, expect):
    split, images = generator(validation_split=0.34), IMAGES[:, :1, :1]
    for subset in ("training", "validation"):
        batches = split.flow((images, np.arange(6)), np.arange(6) % 2, 3, False, subset=subset)
        expect([len(batches), batches.n, next(batches), next(batches), next(batches), batches.batch_index])
    expect(split.flow(images, np.arange(6), 4, False, np.arange(6) / 2)[1])


@pytest.mark.parametrize("class_mode", ["categorical", "binary", "sparse", "input", None])
def test_flow_from_directory(generator, expect, folder, class_mode):
    batches = generator(rescale=0.5).flow_from_directory(folder, (2, 2), "grayscale", None, class_mode, 4, False)
    expect(
        [batches[1], batches.filenames, batches.classes, batches.class_indices, batches.samples, batches.image_shape]
    )


def test_subsets_of_a_directory(generator, expect, folder):
    for subset in ("training", "validation"):
        batches = generator(validation_split=0.5).flow_from_directory(folder, classes=["b", "a"], subset=subset)
        expect([batches.filenames, batches.labels, batches.num_classes])
    expect(generator().flow_from_directory(folder / "a", classes=["."], class_mode=None).samples)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"class_mode": "sparse", "weight_col": "age", "subset": "training"},
        {"class_mode": "binary", "classes": ["y", "x"]},
        {"y_col": "tags"},
        {"class_mode": "raw", "y_col": ["age", "age"]},
        {"class_mode": "multi_output", "y_col": ["age", "age"]},
        {"class_mode": None, "y_col": None},
    ],
)
def test_flow_from_dataframe(generator, expect, folder, options):
    import pandas as pd

    names, tags = ["b/1.png", "gone.png", "a/3.png", "c/5.png", "b/0.bmp"], [["p"], ["q"], ["r", "p"], ["r"], ["p"]]
    frame = pd.DataFrame({"filename": names, "class": list("zwxyx"), "tags": tags, "age": [1.0, 2, 3, 4, 5]})
    batches = generator(validation_split=0.3).flow_from_dataframe(
        frame, folder, target_size=(1, 2), shuffle=False, **options
    )
    expect([batches[0], batches.filenames, getattr(batches, "class_indices", None)])
    expect(batches.labels if options.get("class_mode", True) else None)


def test_training_on_a_flow(keras, generator, expect, folder):
    batches = generator(rescale=1 / 255).flow_from_directory(folder, (4, 6), batch_size=4, shuffle=False)
    last = keras.layers.Dense(3, "softmax", kernel_initializer="zeros")
    model = keras.Sequential([keras.Input((4, 6, 3)), keras.layers.Flatten(), last])
    model.compile("sgd", "categorical_crossentropy")
    expect(model.fit(batches, validation_data=batches, epochs=3, shuffle=False, verbose=0).history)
    expect(model.predict(batches, verbose=0))


@pytest.mark.parametrize("size", [(2, 2), (3, 8)])
def test_smart_resize(tf, expect, size):
    expect(tf.keras.preprocessing.image.smart_resize(IMAGES[0], size))


@pytest.mark.parametrize(
    "options", [{}, {"sampling_rate": 2, "stride": 2}, {"start_index": 1, "end_index": 9, "reverse": True}]
)
def test_timeseries_generator(tf, expect, options):
    series = np.arange(12.0)[:, None]
    windows = tf.keras.preprocessing.sequence.TimeseriesGenerator(series, series * 10, 3, batch_size=4, **options)
    expect([windows[index] for index in range(len(windows))])


def test_hashing_words(tf, expect):
    text = tf.keras.preprocessing.text
    expect(text.hashing_trick("The cat, the HAT; naïve", 50, "md5"))
    expect(text.hashing_trick("a-b c", 5, len, filters="", lower=False))
    ids = text.one_hot("The cat, the hat", 1000)
    expect([len(ids), ids[0] == ids[2], min(ids) > 0])
