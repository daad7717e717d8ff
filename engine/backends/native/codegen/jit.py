"""Compiling a function's IR, or fetching it from the disk cache, and loading it into this process."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import os
import stat
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from toolkit.engine import config
from toolkit.engine.backends.native.codegen.builder import Builder
from toolkit.engine.backends.native.codegen.target import Target
from toolkit.engine.locks import fork_safe_lock

_lock = fork_safe_lock(delays_fork=True)  # A child must not inherit LLVM in the middle of something.
_addresses: dict[Hashable, int] = {}
compiled_count = 0  # Functions that LLVM has compiled in this process, as opposed to those found in a cache.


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


def address_of(key: Hashable, build: Callable[[], Builder], target: Target) -> int:
    """Where a function is in memory. Code stays loaded until the process ends.

    `key` is made of tuples, strings and numbers. With `target`, it must determine what `build` gives.
    """
    with _lock:
        if (address := _addresses.get((key, target))) is None:
            address = _addresses[key, target] = _load(_name(key, target), build, target)
        return address


def _name(key: Hashable, target: Target) -> str:
    identity = json.dumps([_GENERATORS, llvm.llvm_version_info, target, type(key).__name__, key], default=repr)
    return "k" + hashlib.sha256(identity.encode()).hexdigest()[:40]


def _load(name: str, build: Callable[[], Builder], target: Target) -> int:
    code = _read_cached(name)
    if code is None:
        code = compile_object(build().finish(name, target.vector_bits), target)
        _write_cached(name, code)
    loader = _loader()
    loader.add_object_file(llvm.ObjectFileRef.from_data(code))
    loader.finalize_object()
    return int(loader.get_function_address(name))


def _new_machine(triple: str, cpu: str = "", features: str = "") -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # The loader may place constants far from the code, which only the large code model allows for.
    return llvm.Target.from_triple(triple).create_target_machine(cpu, features, opt=2, codemodel="large", jit=True)


_machine = functools.cache(_new_machine)


@functools.cache
def _loader() -> Any:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_machine(llvm.get_process_triple()))


def compile_object(text: str, target: Target) -> bytes:
    """Generators vectorize and hoist by themselves, so all that is left is to put locals in registers."""
    global compiled_count
    compiled_count += 1
    machine = _machine(target.triple, target.cpu, target.features)
    with llvm.parse_assembly(text) as module, llvm.create_new_module_pass_manager() as passes:
        module.triple, module.data_layout = target.triple, str(machine.target_data)
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1)))
        code: bytes = machine.emit_object(module)
    return code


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


# The cache only ever saves time: whatever goes wrong with it, the kernel is compiled instead.


def _read_cached(name: str) -> bytes | None:
    try:
        content = (_folder() / name).read_bytes()
    except OSError:
        return None
    checksum, code = content[:32], content[32:]
    return code if checksum == _checksum(name, code) else None


def _write_cached(name: str, code: bytes) -> None:
    with contextlib.suppress(OSError):
        draft = _folder() / f"{name}.{os.urandom(8).hex()}"
        try:
            draft.write_bytes(_checksum(name, code) + code)
            draft.replace(draft.with_name(name))
        finally:
            draft.unlink(missing_ok=True)
