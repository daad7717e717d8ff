"""Replacing a file so that a kill or a full disk leaves either the old one or the new one, whole."""

from __future__ import annotations

import contextlib
import glob
import os
import platform
import shutil
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def replacing(target: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file to write, which takes the place of `target` once the block has ended and the bytes are on disk."""
    path = Path(os.path.realpath(target))
    prefix = f".{path.name[:50]}.{zlib.crc32(platform.node().encode()):08x}."
    _remove_abandoned(path.parent, prefix)
    draft = path.with_name(f"{prefix}{os.getpid()}.{os.urandom(4).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            with contextlib.suppress(OSError):
                shutil.copymode(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    except BaseException as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        if isinstance(error, OSError) and error.errno:
            reason = f"Could not save, and any earlier file is untouched. {error.strerror}"
            raise OSError(error.errno, reason, os.fspath(target)) from None
        raise
    _sync_folder(path.parent)


def write_atomically(target: str | os.PathLike[str], content: bytes | memoryview) -> None:
    with replacing(target) as file:
        file.write(content)


def _sync_folder(folder: Path) -> None:
    with contextlib.suppress(OSError):  # Not every system can open or sync a folder.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _remove_abandoned(folder: Path, prefix: str) -> None:
    """Deletes the drafts of this machine's processes that were killed while they wrote."""
    for draft in folder.glob(f"{glob.escape(prefix)}*.*.tmp") if os.name == "posix" else ():
        try:
            os.kill(int(draft.name.split(".")[-3]), 0)
        except ProcessLookupError:
            with contextlib.suppress(OSError):
                draft.unlink()
        except (OSError, ValueError, OverflowError):
            pass
