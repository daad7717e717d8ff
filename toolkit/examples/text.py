"""Tells praise from complaint with an LSTM. "not" reverses the next word, so counting words would not do."""

import random
from typing import Any

import numpy as np

import toolkit as keras
from toolkit import layers

WORDS = [["bad", "dull", "slow", "rude"], ["good", "great", "fresh", "kind"]]
OPENINGS = ["The food was", "I thought the staff were", "Not surprisingly, it was", "Our room, which was not big, was"]


def make_reviews(count: int) -> tuple[Any, Any]:
    """Invented reviews, labelled 1 for praise."""
    texts, labels = [], []
    for _ in range(count):
        is_praise, is_negated = random.getrandbits(1), random.getrandbits(1)
        word = random.choice(WORDS[is_praise ^ is_negated])
        texts.append(f"{random.choice(OPENINGS)} {'not ' * is_negated}{word}.")
        labels.append(is_praise)
    return np.array(texts), np.array(labels)


def main() -> None:
    keras.utils.set_random_seed(0)
    texts, labels = make_reviews(1024)
    vectorize = layers.TextVectorization(output_sequence_length=12)
    vectorize.adapt(texts)

    embed = layers.Embedding(vectorize.vocabulary_size(), 16, mask_zero=True)
    model = keras.Sequential([embed, layers.LSTM(16), layers.Dense(1, activation="sigmoid")])
    model.compile(keras.optimizers.Adam(0.02), "binary_crossentropy", metrics=["accuracy"])
    model.fit(vectorize(texts), labels, epochs=8)

    unseen = ["It was great!", "It was not great.", "The room was dull", "The room was not dull"]
    for text, [score] in zip(unseen, model.predict(vectorize(unseen), verbose=0)):
        print(f"{'praise' if score > 0.5 else 'complaint'}: {text}")


if __name__ == "__main__":
    main()
