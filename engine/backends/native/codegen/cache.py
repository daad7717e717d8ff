"""Object code on disk. The cache only ever saves time: whatever goes wrong with it, the code is compiled instead."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import stat
from collections.abc import Hashable
from pathlib import Path

import llvmlite.binding as llvm

from toolkit.engine import config
from toolkit.engine.backends.native.codegen.target import Target


def _source_digest() -> str:
    """Stands for the generators in a cached function's name, so that a warm start need not run them."""
    digest, files = hashlib.sha256(), sorted(Path(config.__file__).parent.rglob("*.py"))
    try:
        for file in files:
            digest.update(file.read_bytes())
    except OSError:
        files = []
    return digest.hexdigest() if files else os.urandom(32).hex()  # Without the source, nothing cached can be trusted.


_GENERATORS = _source_digest()  # Taken as they are imported, since their files may be upgraded while they run.


def name_of(key: Hashable, target: Target) -> str:
    identity = json.dumps([_GENERATORS, llvm.llvm_version_info, target, type(key).__name__, key], default=repr)
    return "k" + hashlib.sha256(identity.encode()).hexdigest()[:40]


def _folder() -> Path:
    """The kernel cache. Its files get executed, so nobody else may be able to write there."""
    folder = config.cache_dir() / "kernels"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = folder.stat()
    if hasattr(os, "geteuid") and (status.st_uid != os.geteuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)):
        raise PermissionError(f"{folder} is not private to this user.")
    return folder


def _checksum(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


def read(name: str) -> bytes | None:
    try:
        content = (_folder() / name).read_bytes()
    except OSError:
        return None
    checksum, code = content[:32], content[32:]
    return code if checksum == _checksum(name, code) else None


def write(name: str, code: bytes) -> None:
    with contextlib.suppress(OSError):
        draft = _folder() / f"{name}.{os.urandom(8).hex()}"
        try:
            draft.write_bytes(_checksum(name, code) + code)
            draft.replace(draft.with_name(name))
        finally:
            draft.unlink(missing_ok=True)
