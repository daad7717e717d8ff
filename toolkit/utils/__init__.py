"""Utilities, under the names of `keras.utils`. Each loads on first use."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from toolkit.backend import clear_session as clear_session
    from toolkit.backend import is_keras_tensor as is_keras_tensor
    from toolkit.backend import standardize_dtype as standardize_dtype
    from toolkit.callbacks.progbar import Progbar as Progbar
    from toolkit.engine.registry import custom_object_scope as custom_object_scope
    from toolkit.engine.registry import get_custom_objects as get_custom_objects
    from toolkit.engine.registry import get_registered_name as get_registered_name
    from toolkit.engine.registry import get_registered_object as get_registered_object
    from toolkit.engine.registry import register_keras_serializable as register_keras_serializable
    from toolkit.models.plotting import plot_model as plot_model
    from toolkit.saving import deserialize_keras_object as deserialize_keras_object
    from toolkit.saving import serialize_keras_object as serialize_keras_object
    from toolkit.training.batches import pack_x_y_sample_weight as pack_x_y_sample_weight
    from toolkit.training.batches import unpack_x_y_sample_weight as unpack_x_y_sample_weight
    from toolkit.utils.arrays import normalize as normalize
    from toolkit.utils.arrays import pad_sequences as pad_sequences
    from toolkit.utils.arrays import to_categorical as to_categorical
    from toolkit.utils.directories import image_dataset_from_directory as image_dataset_from_directory
    from toolkit.utils.directories import text_dataset_from_directory as text_dataset_from_directory
    from toolkit.utils.downloads import get_file as get_file
    from toolkit.utils.images import array_to_img as array_to_img
    from toolkit.utils.images import img_to_array as img_to_array
    from toolkit.utils.images import load_img as load_img
    from toolkit.utils.images import save_img as save_img
    from toolkit.utils.py_dataset import PyDataset as PyDataset
    from toolkit.utils.py_dataset import Sequence as Sequence
    from toolkit.utils.seeding import set_random_seed as set_random_seed
    from toolkit.utils.splitting import split_dataset as split_dataset
    from toolkit.utils.timeseries import timeseries_dataset_from_array as timeseries_dataset_from_array

    CustomObjectScope = custom_object_scope

_HOMES = {
    "CustomObjectScope": "engine.registry.custom_object_scope",
    "Progbar": "callbacks.progbar.Progbar",
    "PyDataset": "utils.py_dataset.PyDataset",
    "Sequence": "utils.py_dataset.Sequence",
    "array_to_img": "utils.images.array_to_img",
    "clear_session": "backend.clear_session",
    "custom_object_scope": "engine.registry.custom_object_scope",
    "deserialize_keras_object": "saving.deserialize_keras_object",
    "get_custom_objects": "engine.registry.get_custom_objects",
    "get_file": "utils.downloads.get_file",
    "get_registered_name": "engine.registry.get_registered_name",
    "get_registered_object": "engine.registry.get_registered_object",
    "image_dataset_from_directory": "utils.directories.image_dataset_from_directory",
    "img_to_array": "utils.images.img_to_array",
    "is_keras_tensor": "backend.is_keras_tensor",
    "load_img": "utils.images.load_img",
    "normalize": "utils.arrays.normalize",
    "pack_x_y_sample_weight": "training.batches.pack_x_y_sample_weight",
    "pad_sequences": "utils.arrays.pad_sequences",
    "plot_model": "models.plotting.plot_model",
    "register_keras_serializable": "engine.registry.register_keras_serializable",
    "save_img": "utils.images.save_img",
    "serialize_keras_object": "saving.serialize_keras_object",
    "set_random_seed": "utils.seeding.set_random_seed",
    "split_dataset": "utils.splitting.split_dataset",
    "standardize_dtype": "backend.standardize_dtype",
    "text_dataset_from_directory": "utils.directories.text_dataset_from_directory",
    "timeseries_dataset_from_array": "utils.timeseries.timeseries_dataset_from_array",
    "to_categorical": "utils.arrays.to_categorical",
    "unpack_x_y_sample_weight": "training.batches.unpack_x_y_sample_weight",
}
__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, _, member = _HOMES[name].rpartition(".")
    globals()[name] = getattr(importlib.import_module(f"toolkit.{module}"), member)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
