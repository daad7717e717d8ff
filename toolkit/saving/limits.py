"""What a model file may ask for. Each limit is checked before the memory in question is allocated."""

from __future__ import annotations

import json
from typing import Any

MIB = 2**20
MAX_CONFIG_BYTES = 256 * MIB
MAX_CONFIG_DEPTH = 128
MAX_ZIP_MEMBERS = 10_000
MAX_THRESHOLDS = 1_000_000
# Packed data may unpack to an allowance plus a multiple of its size.
ALLOWANCE = 256 * MIB
MAX_EXPANSION = 100
# Variables may exceed the stored arrays, because optimizer slots need not be stored, nor weights in full precision.
MAX_VARIABLES_PER_STORED_BYTE = 16


def unpacked_limit(packed_bytes: int) -> int:
    return ALLOWANCE + MAX_EXPANSION * packed_bytes


def parse_json(text: str | bytes, what: str) -> Any:
    if not isinstance(text, (str, bytes)):
        raise ValueError(f"{what} is not text.")
    if len(text) > MAX_CONFIG_BYTES:
        raise ValueError(f"{what} has {len(text):,} bytes, and the limit is {MAX_CONFIG_BYTES:,}.")
    too_deep = ValueError(f"{what} is nested more deeply than the limit of {MAX_CONFIG_DEPTH} levels.")
    try:
        parsed = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise ValueError(f"{what} is not valid JSON: {error}") from None
    level = [parsed]
    for _ in range(MAX_CONFIG_DEPTH):
        containers = (value.values() if isinstance(value, dict) else value for value in level if _is_container(value))
        level = [item for items in containers for item in items if _is_container(item)]
    if level:
        raise too_deep
    return parsed


def _is_container(value: Any) -> bool:
    return isinstance(value, (dict, list))
