"""Preprocessing layers. Random ones are given intervals of one point, which leaves nothing to chance."""

import numpy as np
import pytest

RNG = np.random.default_rng(0)
IMAGES = RNG.uniform(0, 255, (2, 5, 6, 3)).astype("float32")
TABLE = (3 * RNG.standard_normal((40, 2, 3)) + 5).astype("float32")
IDS = np.array([[12, 7, 99, 0], [7, 7, -40, 2**40]])
WORDS = np.array([["fig", "", "plum", "é"], ["pear", "fig", "fig", "kiwi"]])
# One text of each length at which FarmHash or SipHash changes its method.
LENGTHS = [*range(20), 31, 32, 33, 63, 64, 65, 127, 128, 129, 300]
GIBBERISH = np.array(["".join(map(chr, RNG.integers(33, 127, length))) for length in LENGTHS])
TEXTS = ["The tide, the TIDE!", "", "Él  dijo:\tit's a-ok", "tide\u00a0high ok"]
FIRST = {"data_format": "channels_first"}

CALLS = {
    "rescaling_per_channel": (lambda nn: nn.Rescaling([1.0, 0.5, 2.0], offset=[0, 1, 2]), IMAGES),
    "normalization_given": (lambda nn: nn.Normalization(1, [1.0, 2.0], [4.0, 0.0]), TABLE[:2]),
    "normalization_inverted": (lambda nn: nn.Normalization(mean=2.0, variance=9.0, invert=True), TABLE[:2]),
    "resizing_cropped": (lambda nn: nn.Resizing(4, 2, "bicubic", crop_to_aspect_ratio=True), IMAGES),
    "resizing_padded": (lambda nn: nn.Resizing(6, 3, pad_to_aspect_ratio=True, fill_value=7.0), IMAGES),
    "resizing_lone_bytes": (lambda nn: nn.Resizing(3, 3, antialias=True), IMAGES[0].astype("uint8")),
    "resizing_channels_first": (lambda nn: nn.Resizing(4, 2, "nearest", **FIRST), IMAGES),
    "center_crop": (lambda nn: nn.CenterCrop(2, 3), IMAGES),
    "center_crop_enlarging": (lambda nn: nn.CenterCrop(8, 4), IMAGES),
    "rotation": (lambda nn: nn.RandomRotation((0.1, 0.1)), IMAGES),
    "rotation_constant": (lambda nn: nn.RandomRotation((-0.3, -0.3), "constant", fill_value=9.0), IMAGES[0]),
    "zoom": (lambda nn: nn.RandomZoom((0.4, 0.4), fill_mode="nearest"), IMAGES),
    "zoom_each_axis": (lambda nn: nn.RandomZoom((-0.3, -0.3), (0.55, 0.55), "wrap", "nearest"), IMAGES),
    "translation": (lambda nn: nn.RandomTranslation((0.3, 0.3), (-0.2, -0.2)), IMAGES),
    "translation_channels_first": (lambda nn: nn.RandomTranslation((0.3, 0.3), (0.5, 0.5), **FIRST), IMAGES),
    "brightness": (lambda nn: nn.RandomBrightness((-0.2, -0.2), (0, 1)), IMAGES / 255),
    "saturation": (lambda nn: nn.RandomSaturation((0.4, 0.4)), IMAGES),
    "degeneration": (lambda nn: nn.RandomColorDegeneration((0.7, 0.7)), IMAGES),
    "invert": (lambda nn: nn.RandomInvert((1.0, 1.0)), IMAGES),
    "sharpness": (lambda nn: nn.RandomSharpness((0.8, 0.8)), IMAGES),
    "posterization": (lambda nn: nn.RandomPosterization((3, 3)), IMAGES),
    "grayscale": (lambda nn: nn.RandomGrayscale(1.0), IMAGES),
    "jitter": (lambda nn: nn.RandomColorJitter(brightness_factor=(0.1, 0.1), saturation_factor=(0.3, 0.3)), IMAGES),
    "auto_contrast": (lambda nn: nn.AutoContrast(), IMAGES),
    "pipeline": (lambda nn: nn.Pipeline([nn.RandomInvert((1.0, 1.0)), nn.CenterCrop(2, 2)]), IMAGES),
    "counts": (lambda nn: nn.CategoryEncoding(5, "count"), IDS % 5),
    "one_hot_column": (lambda nn: nn.CategoryEncoding(5, "one_hot"), IDS[:, :1] % 5),
    "multi_hot_vector": (lambda nn: nn.CategoryEncoding(5), IDS[0] % 5),
    "bins_of_integers": (lambda nn: nn.Discretization([0.0, 7.0, 12.5]), IDS),
    "bins_counted": (lambda nn: nn.Discretization([2.0, 5.0], output_mode="count"), TABLE[:3, 0]),
    "farmhash": (lambda nn: nn.Hashing(2**61 - 1), GIBBERISH),
    "siphash": (lambda nn: nn.Hashing(2**61 - 1, salt=[133, 137]), GIBBERISH),
    "hashing_masked": (lambda nn: nn.Hashing(7, mask_value="", salt=5), WORDS),
    "hashing_integers": (lambda nn: nn.Hashing(7, mask_value=0, output_mode="count"), IDS),
    "crossing": (lambda nn: nn.HashedCrossing(1000), [WORDS[0], IDS[1]]),
    "crossing_one_hot": (lambda nn: nn.HashedCrossing(5, "one_hot"), [WORDS[:, :1], WORDS[:, 2:3]]),
    "unknown_ids_by_remainder": (lambda nn: nn.IntegerLookup(None, 3, 0, vocabulary=[12, 2**40, 5]), IDS),
    "unknown_ids_by_hash": (lambda nn: nn.IntegerLookup(None, 5, vocabulary=[12], oov_method="farmhash"), IDS),
    "ids_padded": (
        lambda nn: nn.IntegerLookup(6, 1, 0, vocabulary=[7], output_mode="multi_hot", pad_to_max_tokens=True),
        IDS,
    ),
    "ids_inverted": (lambda nn: nn.IntegerLookup(None, 2, 0, vocabulary=[5, 9], invert=True), np.arange(-1, 7)),
    "unknown_words": (lambda nn: nn.StringLookup(None, 4, "", vocabulary=["fig"]), WORDS),
    "words_listing_specials": (lambda nn: nn.StringLookup(None, 1, "", vocabulary=["", "[UNK]", "é", "fig"]), WORDS),
    "words_weighted": (
        lambda nn: nn.StringLookup(vocabulary=["fig", "é"], idf_weights=[0.5, 2.0], output_mode="tf_idf"),
        WORDS,
    ),
    "words_inverted": (lambda nn: nn.StringLookup(None, 1, "", "?", ["é", "b"], invert=True), np.arange(6)),
}


def tensors(tf, data):
    return [tf.constant(part) for part in data] if isinstance(data, list) else tf.constant(data)


@pytest.mark.parametrize("name", CALLS)
def test_call(keras, tf, expect, name):
    make, data = CALLS[name]
    layer = make(keras.layers)
    expect(type(layer).from_config(layer.get_config())(tensors(tf, data)), atol=1e-3)


ADAPTED = {
    "normalization_two_axes": (lambda nn: nn.Normalization((1, 2)), TABLE),
    "normalization_of_a_column": (lambda nn: nn.Normalization(), TABLE[:, 0, :1]),
    "quantiles": (lambda nn: nn.Discretization(num_bins=4), TABLE[:, 0, 0]),
    "ids": (lambda nn: nn.IntegerLookup(5, mask_token=0), IDS),
    "ids_weighted": (lambda nn: nn.IntegerLookup(output_mode="tf_idf"), IDS),
    "words": (lambda nn: nn.StringLookup(num_oov_indices=2), WORDS),
    "words_one_hot": (lambda nn: nn.StringLookup(mask_token="", output_mode="one_hot"), WORDS),
    "text": (lambda nn: nn.TextVectorization(), TEXTS),
    "text_column": (lambda nn: nn.TextVectorization(6, "lower", output_sequence_length=2), np.array(TEXTS)[:, None]),
    "characters": (lambda nn: nn.TextVectorization(standardize=None, split="character"), TEXTS),
    "trigrams": (lambda nn: nn.TextVectorization(standardize="strip_punctuation", ngrams=(1, 3)), TEXTS),
    "bag_padded": (lambda nn: nn.TextVectorization(12, output_mode="count", pad_to_max_tokens=True), TEXTS),
    "tf_idf_of_bigrams": (lambda nn: nn.TextVectorization(8, ngrams=2, output_mode="tf_idf"), TEXTS),
    "tokens_given": (lambda nn: nn.TextVectorization(split=None, output_sequence_length=5), WORDS),
}


@pytest.mark.parametrize("name", ADAPTED)
def test_adapt(keras, tf, expect, name):
    make, data = ADAPTED[name]
    layer, data = make(keras.layers), tf.constant(data)
    layer.adapt(tf.data.Dataset.from_tensor_slices(data).batch(3))
    expect(layer(data))
    if hasattr(layer, "get_vocabulary"):
        expect([layer.get_vocabulary(), layer.get_vocabulary(include_special_tokens=False), layer.vocabulary_size()])


def test_text_with_a_users_standardization(keras, tf, expect):
    def without_markup(text):
        return tf.strings.regex_replace(tf.strings.lower(text), "<br />", " ")

    layer = keras.layers.TextVectorization(standardize=without_markup, split=tf.strings.split)
    layer.adapt(["One<br />two two", "Three"])
    expect([layer.get_vocabulary(), layer(["two<br />THREE four", "one"]), layer("one two")])


def test_count_weights(keras, expect):
    expect(
        keras.layers.CategoryEncoding(5, "count")(IDS % 5, count_weights=TABLE[:2, 0, :1] * np.float32([1, 2, 3, 4]))
    )


def test_augmentations_rest_outside_training(keras, expect):
    nn = keras.layers
    expect(nn.Pipeline([nn.RandomFlip(), nn.RandomRotation(0.3), nn.RandomContrast(0.5)])(IMAGES, training=False))
