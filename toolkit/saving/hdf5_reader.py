"""Reads a whole HDF5 image into plain values, refusing whatever would reach outside it.

It also runs as a script, in a process of its own, so it imports nothing from this package.
"""

from __future__ import annotations

import io
import json
import math
import sys
from typing import Any

import h5py
import numpy as np

MAX_DEPTH = 128
MAX_OBJECTS = 1_000_000
# Any other filter would make HDF5 search for a plug-in and load it.
_FILTERS = {getattr(h5py.h5z, f"FILTER_{name}") for name in ("DEFLATE", "SHUFFLE", "FLETCHER32", "LZF")}

# The index of the parent's entry, the name, and then a group's attributes or a dataset's values.
Entry = tuple[int, str, Any]


class Refused(ValueError):
    """The file is valid HDF5, but not one that a model needs."""


def read_entries(image: bytes, byte_limit: int) -> list[Entry]:
    with h5py.File(io.BytesIO(image), "r") as file:
        entries: list[Entry] = [(-1, "", _attributes(file))]
        datasets, seen = {}, {file["/"].id}
        pending = [(file, 0, 1)]
        while pending:
            group, parent, depth = pending.pop()
            for name in group:
                item = _follow(group, name)
                if depth > MAX_DEPTH or len(entries) > MAX_OBJECTS:
                    raise Refused(f"It is past the limit of {MAX_DEPTH} levels or {MAX_OBJECTS:,} objects.")
                if isinstance(item, h5py.Dataset):
                    byte_limit -= _checked_size(item)
                    if byte_limit < 0:
                        raise Refused(f"Its arrays, such as {item.name!r}, are past the limit for a file of its size.")
                    datasets[len(entries)] = item
                elif not isinstance(item, h5py.Group):
                    continue
                elif item.id in seen:
                    raise Refused(f"{item.name!r} is a second link to one group, and links are refused.")
                else:
                    seen.add(item.id)
                    pending.append((item, len(entries), depth + 1))
                entries.append((parent, name, _attributes(item) if isinstance(item, h5py.Group) else None))
        for index, dataset in datasets.items():
            entries[index] = (*entries[index][:2], _values(dataset))
    return entries


def _follow(group: Any, name: str) -> Any:
    if not isinstance(name, str) or "/" in name:
        raise Refused(f"{name!r} is not a valid name.")
    if not isinstance(group.get(name, getlink=True), h5py.HardLink):
        raise Refused(f"{name!r} in {group.name!r} is a soft or external link, and links are refused.")
    return group[name]


def _checked_size(dataset: Any) -> int:
    if dataset.external or dataset.is_virtual:
        raise Refused(f"{dataset.name!r} has external or virtual storage, which is refused.")
    properties = dataset.id.get_create_plist()
    if not {properties.get_filter(index)[0] for index in range(properties.get_nfilters())} <= _FILTERS:
        raise Refused(f"{dataset.name!r} needs an HDF5 plug-in, which is refused.")
    dtype = dataset.dtype
    if dataset.shape is None or not (dtype.kind in "biufcS" or dtype == "V2" or h5py.check_string_dtype(dtype)):
        raise Refused(f"{dataset.name!r} holds {dtype}, which is neither numbers nor text.")
    return int(max(math.prod(dataset.shape), math.prod(dataset.chunks or ())) * dtype.itemsize)


def _values(dataset: Any) -> Any:
    array = np.asarray(dataset[()])
    if array.dtype.kind == "V":  # How Keras stores bfloat16, which is the upper half of a float32.
        return np.asarray(array.view("<u2").astype(np.uint32) << 16).view(np.float32)
    return array.astype("S") if array.dtype.hasobject else array


def _attributes(group: Any) -> dict[str, Any]:
    """Those that are text, lists of text or whole numbers. No model file needs others."""
    found: dict[str, Any] = {}
    for name in group.attrs:
        dtype = group.attrs.get_id(name).dtype
        if isinstance(name, str) and (dtype.kind in "iuf" or h5py.check_string_dtype(dtype)):
            value = np.asarray(group.attrs[name])
            items = [_plain(item) for item in value.ravel().tolist()]
            found[name] = items if value.ndim else items[0]
    return found


def _plain(item: Any) -> Any:
    return item.decode(errors="replace") if isinstance(item, bytes) else item if np.isscalar(item) else None


def _serve(byte_limit: int, seconds: int) -> None:
    """Reads an image from standard input, and writes a line of JSON and then each array's bytes."""
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        for kind, most in (resource.RLIMIT_CPU, seconds), (resource.RLIMIT_DATA, 2**30 + 3 * byte_limit):
            if resource.getrlimit(kind)[0] == resource.RLIM_INFINITY:
                resource.setrlimit(kind, (most, most))
    try:
        entries = read_entries(sys.stdin.buffer.read(), byte_limit)
    except Exception as error:
        print(json.dumps({"refused": isinstance(error, Refused), "error": str(error)}))
        return
    index = [(parent, name, x if isinstance(x, dict) else (x.dtype.str, x.shape)) for parent, name, x in entries]
    sys.stdout.buffer.write(json.dumps({"entries": index}).encode() + b"\n")
    sys.stdout.buffer.writelines(x.tobytes() for _, _, x in entries if not isinstance(x, dict))


if __name__ == "__main__":
    _serve(*map(int, sys.argv[1:]))
