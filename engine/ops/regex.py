"""Regular expressions in RE2's syntax, which TensorFlow uses, translated for Python's `re`."""

from __future__ import annotations

import functools
import itertools
import re
import sys
import unicodedata
import warnings

from toolkit.engine.errors import InvalidArgumentError
from toolkit.engine.ops.strings import decoded, encoded

_POSIX_CLASSES = {
    "alnum": "0-9A-Za-z", "alpha": "A-Za-z", "ascii": r"\x00-\x7f", "blank": r"\t ", "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9", "graph": "!-~", "lower": "a-z", "print": " -~", "punct": r"!-/:-@\[-`{-~", "space": r"\s",
    "upper": "A-Z", "word": r"\w", "xdigit": "0-9A-Fa-f",
}  # fmt: skip
# A bracketed set, in which a first `]` stands for itself, or an escape outside one.
_SET_OR_ESCAPE = re.compile(r"\[\^?\]?(?:\[:\w+:\]|\\.|[^]\\])*\]|\\[pPx]\{\w+\}|\\[pP]\w|\\.", re.DOTALL)
_CLASS = re.compile(r"\[:(?P<posix>\w+):\]|\\(?P<sense>[pP])(?P<category>\{\w+\}|\w)|\\x\{(?P<code>\w+)\}|\\.")


@functools.cache
def _ranges(category: str, wanted: bool) -> str:
    """The characters that are, or are not, in a general category of Unicode, as the inside of a set."""
    codes = range(sys.maxunicode + 1)
    groups = itertools.groupby(codes, lambda code: unicodedata.category(chr(code)).startswith(category))
    runs = [(inside, list(group)) for inside, group in groups]
    if len(runs) == 1:
        raise re.error(f"{category!r} is not a general category of Unicode, such as L, Lu or P")
    return "".join(rf"\U{run[0]:08x}-\U{run[-1]:08x}" for inside, run in runs if inside == wanted)


def _spelled_class(found: re.Match[str]) -> str:
    if found["category"]:
        return _ranges(found["category"].strip("{}"), found["sense"] == "p")
    return rf"\U{found['code']:0>8}" if found["code"] else _POSIX_CLASSES.get(found["posix"], found[0])


def _spelled(found: re.Match[str]) -> str:
    part = found[0]
    if part.startswith("["):
        return "[" + _CLASS.sub(_spelled_class, part[1:])
    spelled = _CLASS.sub(_spelled_class, part)
    return part if spelled == part else f"[{spelled}]"


@functools.lru_cache(256)
def _compiled(pattern: bytes) -> re.Pattern[str]:
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            return re.compile(_SET_OR_ESCAPE.sub(_spelled, decoded(pattern)), re.ASCII)  # RE2's `\w` is ASCII.
    except re.error as error:
        raise InvalidArgumentError(f"Cannot use the pattern {decoded(pattern)!r}: {error}.") from None


def matches(text: bytes, pattern: bytes) -> bool:
    return bool(_compiled(pattern).fullmatch(decoded(text)))


def replace(text: bytes, pattern: bytes, rewrite: bytes, everywhere: bool) -> bytes:
    """In `rewrite`, a backslash and a digit stand for that group."""
    template = re.sub(r"\\(.)", lambda found: rf"\g<{found[1]}>" if found[1].isdigit() else found[0], decoded(rewrite))
    return encoded(_compiled(pattern).sub(template, decoded(text), count=int(not everywhere)))
