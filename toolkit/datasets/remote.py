"""The files of the built-in datasets."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from toolkit.engine import config
from toolkit.engine.tensor import Array
from toolkit.utils.downloads import Checksum, download

KERAS_STORE = "https://storage.googleapis.com/tensorflow/tf-keras-datasets/"

# (x_train, y_train), (x_test, y_test)
Splits = tuple[tuple[Array, Array], tuple[Array, Array]]


@dataclass(frozen=True)
class RemoteFile:
    name: str  # Its path in the cache.
    url: str
    digest: str

    def fetch(self, name: str | os.PathLike[str] | None = None) -> Path:
        """A local copy that has the right checksum: ours, one that Keras downloaded, or a new download."""
        ours, checksum = config.cache_dir() / "datasets" / (name or self.name), Checksum(self.digest)
        keras_home = Path(os.path.expanduser(os.environ.get("KERAS_HOME") or "~/.keras"))
        for copy in (ours, keras_home / "datasets" / (name or self.name)):
            if checksum.matches(copy):
                return copy
        download(self.url, ours, checksum)
        return ours
