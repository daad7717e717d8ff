"""HDF5 images to and from trees of arrays. HDF5 only ever sees memory, so it never meets a full disk."""

from __future__ import annotations

import io
import json
import math
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from toolkit.engine.tensor import Array
from toolkit.saving import limits

SIGNATURE = b"\x89HDF\r\n\x1a\n"
_LARGEST_COMPACT = 4096
_LARGEST_CHUNK = 64 * limits.MIB


class Group(dict[str, Any]):
    """Arrays and other groups by name, and attributes."""

    def __init__(self, **attrs: Any) -> None:
        self.attrs = attrs

    def find(self, path: str) -> Any:
        """What is at a path such as `a/b`, or None."""
        found: Any = self
        for name in filter(None, path.split("/")):
            found = found.get(name) if isinstance(found, Group) else None
        return found

    def put(self, path: str, value: Any) -> None:
        *parents, name = filter(None, path.split("/"))
        group = self
        for parent in parents:
            group = group.setdefault(parent, Group())
        group[name] = value

    def arrays(self) -> Iterator[Array]:
        for item in self.values():
            yield from item.arrays() if isinstance(item, Group) else [item]


def encode(root: Group) -> memoryview:
    """An image in which HDF5's own checksums cover every name, attribute and number."""
    import h5py

    def fill(target: Any, group: Group) -> None:
        for name, value in group.attrs.items():
            target.attrs[name] = _attribute(value)
        for name, item in group.items():
            if isinstance(item, Group):
                fill(target.create_group(name), item)
            else:
                array = _fixed_text(name, item) if item.dtype.kind in "OU" else item
                target.create_dataset(name, data=array, **layout(array))

    def layout(array: Array) -> dict[str, Any]:
        if array.nbytes > _LARGEST_COMPACT or (array.ndim and not array.size):
            return {"chunks": array.shape if 0 < array.nbytes <= _LARGEST_CHUNK else True, "fletcher32": True}
        in_header = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        in_header.set_layout(h5py.h5d.COMPACT)
        return {"dcpl": in_header}

    image = io.BytesIO()
    with h5py.File(image, "w", libver=("v110", "v110")) as file:
        fill(file, root)
    return image.getbuffer()


def _fixed_text(name: str, array: Array) -> Array:
    items = [item.encode() if isinstance(item, str) else item for item in array.ravel().tolist()]
    for item in items:
        if not isinstance(item, bytes) or item.endswith(b"\0"):  # HDF5 pads text with zero bytes.
            raise ValueError(
                f"Cannot save {item!r:.80} in {name!r}. A file holds numbers, and text with no final zero byte."
            )
    return np.array(items, "S").reshape(array.shape)


def _attribute(value: Any) -> Any:
    """Text gets a fixed length, because HDF5 keeps other strings in a heap that has no checksum."""
    if isinstance(value, list):
        return np.array([item.encode() for item in value], "S")
    return np.bytes_(value.encode() or b"\0") if isinstance(value, str) else value


def decode(image: bytes) -> Group:
    """The tree in an image. Raises ValueError if it is damaged, reaches outside itself or is past a limit."""
    byte_limit = limits.unpacked_limit(len(image))
    # HDF5 can crash or spin on damaged metadata. From superblock version 3 on it verifies checksums first.
    checksummed = image.startswith(SIGNATURE) and image[8:9] == b"\x03"
    can_start_python = sys.executable and not getattr(sys, "frozen", False)
    entries = _read_here(image, byte_limit) if checksummed or not can_start_python else _read_apart(image, byte_limit)
    items: list[Any] = []
    for parent, name, content in entries:
        items.append(Group() if isinstance(content, dict) else content)
        if isinstance(content, dict):
            items[-1].attrs = content
        if parent >= 0:
            items[parent][name] = items[-1]
    root: Group = items[0]
    return root


def _damaged(reason: object) -> ValueError:
    return ValueError(f"Its HDF5 data is truncated or corrupt: {reason}.")


def _read_here(image: bytes, byte_limit: int) -> list[Any]:
    from toolkit.saving.hdf5_reader import Refused, read_entries

    try:
        return read_entries(image, byte_limit)
    except Refused:
        raise
    except Exception as error:
        raise _damaged(error) from None


def _read_apart(image: bytes, byte_limit: int) -> list[Any]:
    seconds = 10 + len(image) // (4 * limits.MIB)
    command = [sys.executable, "-P", str(Path(__file__).with_name("hdf5_reader.py")), str(byte_limit), str(seconds)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
    try:
        child = subprocess.run(command, input=image, capture_output=True, env=environment, timeout=20 * seconds)
    except subprocess.TimeoutExpired:
        raise _damaged("HDF5 did not finish reading it") from None
    if child.returncode:
        raise _damaged(f"HDF5 stopped with status {child.returncode} {child.stderr[-300:].decode(errors='replace')}")
    start = child.stdout.index(b"\n") + 1
    reply = json.loads(child.stdout[:start])
    if "error" in reply:
        raise ValueError(reply["error"]) if reply["refused"] else _damaged(reply["error"])
    for entry in reply["entries"]:
        if isinstance(entry[2], list):
            dtype, shape = entry[2]
            array = np.frombuffer(child.stdout, dtype, math.prod(shape), start)
            entry[2], start = array.reshape(shape), start + array.nbytes
    return list(reply["entries"])
