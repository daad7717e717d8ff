"""The older home of the image helpers in `utils`."""

from typing import NoReturn

from toolkit.utils.images import array_to_img, img_to_array, load_img, save_img

__all__ = ["array_to_img", "img_to_array", "load_img", "save_img"]


def __getattr__(name: str) -> NoReturn:
    if name == "ImageDataGenerator":  # `from ... import` would drop the message of an AttributeError.
        raise ImportError(
            "Keras 2's `ImageDataGenerator` is not provided. Read files with `utils.image_dataset_from_directory`, "
            "and start the model with layers such as `Rescaling`, `RandomFlip`, `RandomRotation` and `RandomZoom`."
        )
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
