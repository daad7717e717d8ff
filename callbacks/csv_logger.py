"""Writing each epoch's logs as a row of a CSV file."""

from __future__ import annotations

import csv
import os
from typing import Any

import numpy as np

from toolkit.callbacks.callback import Callback, Logs


class CSVLogger(Callback):
    """Writes a row per epoch to `filename`, after the rows already there if `append`. A missing value is "NA"."""

    _chief_only = True

    def __init__(self, filename: str | os.PathLike[str], separator: str = ",", append: bool = False) -> None:
        if len(separator) != 1:
            raise ValueError(f"`separator` must be one character, but is {separator!r}.")
        self.filename, self.sep, self.append = os.fspath(filename), separator, append
        self.keys: list[str] | None = None
        self._length = 0  # Of the rows that count. A resumed run cuts off those written after its backup.

    def on_train_begin(self, logs: Logs | None = None) -> None:
        os.makedirs(os.path.dirname(self.filename) or ".", exist_ok=True)
        with open(self.filename, "a+b") as file:
            if self.append and file.tell():
                file.seek(-1, os.SEEK_END)
                file.write(b"" if file.read(1) == b"\n" else b"\r\n")  # An editor may have dropped the last line end.
            self._length = file.tell() if self.append else 0
        self.keys = None

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        cells = {_cell(name): _cell(value) for name, value in (logs or {}).items()} | {"epoch": epoch}
        with open(self.filename, "a+", newline="", encoding="utf-8") as file:
            file.truncate(min(self._length, file.tell()))
            file.seek(0)
            header = next(csv.reader([file.readline().lstrip("\ufeff")], delimiter=self.sep))
            columns = header or ["epoch", *_columns(cells)]
            if not cells.keys() & set(columns) - {"epoch"} and len(cells) > 1:
                raise ValueError(f"Cannot append {sorted(cells)} to {self.filename!r}, which has the columns {header}.")
            self.keys = columns[1:]
            row = [cells.get(name, "NA") for name in columns]
            csv.writer(file, delimiter=self.sep).writerows([row] if header else [columns, row])
        self._length = os.path.getsize(self.filename)

    def get_state(self) -> dict[str, Any]:
        return {"length": self._length}

    def set_state(self, state: dict[str, Any]) -> None:
        self._length = state["length"]


def _columns(cells: Logs) -> list[str]:
    """Leaves room for validation, which may not have run yet."""
    names = sorted(cells.keys() - {"epoch"})
    return names if any(name.startswith("val_") for name in names) else [*names, *(f"val_{name}" for name in names)]


def _cell(value: Any) -> Any:
    if isinstance(value, str):  # A spreadsheet would run text that starts like a formula.
        return f"'{value}" if value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
    return np.asarray(value).tolist() if hasattr(value, "__array__") else value
