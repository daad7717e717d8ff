"""Vocabularies on disk: a user's own file, and the assets of a saved model."""

from __future__ import annotations

import codecs
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_LINES, _EXACT = "vocabulary.txt", "vocabulary.json"


def read_vocabulary(path: str | os.PathLike[str], encoding: str) -> list[str]:
    """One token per line, whatever the line ends and byte order mark. Blank lines at the end are not tokens."""
    if not os.path.isfile(path):
        raise ValueError(f"The vocabulary file {os.fspath(path)!r:.200} does not exist. Pass a list, or a file's path.")
    data = Path(path).read_bytes()
    encoding = next((name for mark, name in _MARKS.items() if data.startswith(mark)), encoding)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        raise ValueError(
            f"The vocabulary file {os.fspath(path)!r} is not {encoding} text ({error.reason} at byte {error.start}). "
            "Save it as UTF-8, or pass its `encoding`."
        ) from None
    # `splitlines` would also break tokens at form feeds and Unicode separators.
    return re.split(r"\r?\n" if "\n" in text else r"\r", text.rstrip("\r\n")) if text.strip("\r\n") else []


def save_asset(folder: str | os.PathLike[str], tokens: Sequence[str]) -> None:
    """Writes Keras's file of lines and, if a token would not survive as a line, an exact copy beside it."""
    Path(folder, _LINES).write_bytes("\n".join(tokens).encode(errors="surrogateescape"))
    if any("\n" in token or "\r" in token for token in tokens):
        Path(folder, _EXACT).write_text(json.dumps(list(tokens)), "ascii")


def load_asset(folder: str | os.PathLike[str] | None) -> list[str] | None:
    if folder is None or not Path(folder, _LINES).is_file():
        return None
    if Path(folder, _EXACT).is_file():
        return list(map(str, json.loads(Path(folder, _EXACT).read_bytes())))
    return re.split(r"\r?\n", Path(folder, _LINES).read_bytes().decode(errors="surrogateescape"))
