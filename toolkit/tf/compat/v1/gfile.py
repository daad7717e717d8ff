"""TensorFlow 1's spelling of `tf.io.gfile`."""

from toolkit.data import gfile

__all__ = [
    "Copy", "DeleteRecursively", "Exists", "GFile", "Glob", "IsDirectory", "ListDirectory", "MakeDirs", "MkDir", "Open",
    "Remove", "Rename",
]  # fmt: skip

GFile = Open = gfile.GFile
Exists, IsDirectory, Glob, ListDirectory = gfile.exists, gfile.isdir, gfile.glob, gfile.listdir
MakeDirs, MkDir, Remove, DeleteRecursively = gfile.makedirs, gfile.mkdir, gfile.remove, gfile.rmtree
Copy, Rename = gfile.copy, gfile.rename
