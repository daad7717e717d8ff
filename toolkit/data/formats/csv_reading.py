"""Datasets of CSV files, and `decode_csv` for single lines."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from toolkit.data import arguments
from toolkit.data.dataset import Dataset
from toolkit.data.elements import Columns, Element, folded
from toolkit.data.formats import csv_cells, streams
from toolkit.data.formats.csv_cells import Column
from toolkit.data.formats.csv_layout import CsvFile, find_table
from toolkit.data.plan import UNKNOWN, Run, Stage
from toolkit.data.stages.batching import Batch
from toolkit.engine import Spec, dtypes
from toolkit.engine.errors import InvalidArgumentError

_SAMPLED_ROWS = 100
# Where the decimal mark is in doubt, this many rows are searched for a number that settles it.
_ROWS_TO_SETTLE_DOUBT = 100_000
_DOUBTFUL = re.compile(r"\s*[-+]?[1-9][0-9]{0,2}([.,])[0-9]{3}\s*")


@dataclass(frozen=True)
class Table:
    """A file, and which of its cells hold the chosen columns."""

    file: CsvFile
    places: Sequence[int]

    def sample(self, count: int | None) -> list[list[tuple[str, str]]]:
        """For each column, its cells in the first rows, with where they are. Faults are left for iteration."""
        columns: list[list[tuple[str, str]]] = [[] for _ in self.places]
        for row in itertools.islice(self.file.rows(), count):
            if row.filled <= self.file.width <= len(row.cells):
                for column, place in zip(columns, self.places):
                    column.append((f"{self.file.path}, line {row.line}", row.cells[place]))
        return columns

    def decimals(self, numeric: Sequence[bool], rows: int = _SAMPLED_ROWS) -> list[str]:
        """Each column's decimal mark: what its own numbers show, or else what the file's do."""
        columns = [cells if wanted else [] for cells, wanted in zip(self.sample(rows), numeric)]
        columns = [
            cells if all(not cell.strip() or _is_numeric(cell) for _, cell in cells) else [] for cells in columns
        ]
        own = [csv_cells.decimal_marks(cell for _, cell in cells) for cells in columns]
        shown, delimiter = set().union(*own), self.file.delimiter
        if delimiter == "," and "." in shown:
            return ["."] * len(columns)
        marks = []
        for cells, evidence in zip(columns, own):
            if len(evidence := evidence or shown) == 1:
                marks.append(min(evidence))
                continue
            usual = "," if delimiter == ";" else "."
            doubts = [(place, cell, match[1]) for place, cell in cells if (match := _DOUBTFUL.fullmatch(cell))]
            if unusual := [doubt for doubt in doubts if doubt[2] != usual]:
                if rows < _ROWS_TO_SETTLE_DOUBT:
                    return self.decimals(numeric, _ROWS_TO_SETTLE_DOUBT)
                place, cell, mark = unusual[0]
                raise InvalidArgumentError(
                    f"{place}: in {cell!r}, the {mark!r} could mark decimals or thousands. "
                    'Pass `decimal="."` or `decimal=","` to say which is the decimal mark.'
                )
            marks.append(usual)
        return marks


def _is_numeric(cell: str) -> bool:
    return csv_cells.is_number(cell) or not any(map(str.isdigit, cell))


@dataclass(frozen=True, eq=False)
class CsvRows(Stage):
    """Each row as a list of Python values, for `CsvBatch` or `CsvRecords` to make arrays of."""

    tables: Sequence[tuple[Table, Sequence[Column]]]

    def cardinality(self) -> int:
        return UNKNOWN

    def elements(self, run: Run) -> Iterator[list[Any]]:
        for table, columns in self.tables:
            readers = [(column.parse, place) for column, place in zip(columns, table.places)]
            for row in table.file.rows():
                try:
                    table.file.check(row)
                    values = [parse(row.cells[place]) for parse, place in readers]
                except ValueError as cause:
                    error = cause if isinstance(cause, InvalidArgumentError) else table.file.error(row.line, str(cause))
                    error.__suppress_context__ = True
                    run.report(error)
                else:
                    yield values


@dataclass(frozen=True, eq=False)
class CsvRecords(Stage):
    types: Sequence[dtypes.DType]

    def infer_spec(self) -> Any:
        return tuple(Spec((), dtype) for dtype in self.types)

    def elements(self, run: Run) -> Iterator[Element]:
        storage = [dtype.numpy for dtype in self.types]
        return (tuple(map(np.array, values, storage)) for values in self.source.open(run))


@dataclass(frozen=True, eq=False)
class CsvBatch(Batch):
    types: dict[str, dtypes.DType]
    label: str | None

    def _arrange(self, values: Iterator[Any]) -> Element:
        features = Columns(zip(self.types, values))
        return features if self.label is None else (features, features.pop(self.label))

    def infer_spec(self) -> Any:
        return self._arrange(Spec((self._known_size(),), dtype) for dtype in self.types.values())

    def combine(self, rows: Sequence[Element]) -> Element:
        return self._arrange(np.array(values, dtype.numpy) for values, dtype in zip(zip(*rows), self.types.values()))


def _decimals(table: Table, numeric: Sequence[bool], decimal: str | None) -> list[str]:
    if decimal not in (None, ".", ","):
        raise ValueError(f'`decimal` must be "." or ",", but is {decimal!r}.')
    return table.decimals(numeric) if decimal is None else [decimal] * len(numeric)


def _place_of(wanted: str | int, names: Sequence[str], file: CsvFile) -> int:
    if not isinstance(wanted, str):
        found = [int(wanted)] if 0 <= wanted < len(names) else []
    else:
        found = [place for place, name in enumerate(names) if name == wanted]
        found = found or [place for place, name in enumerate(names) if folded(name) == folded(wanted)]
    if len(found) != 1:
        line = file.header.line if file.header else 1
        raise file.error(line, f"{'several columns match' if found else 'there is no column'} {wanted!r} among {names}")
    return found[0]


def _names_in(file: CsvFile, given: Sequence[str] | None) -> list[str]:
    if given is not None:
        if len(given) != file.width:
            raise file.error(1, f"the rows have {file.width} fields, but `column_names` has {len(given)}")
        return list(given)
    if file.header is None:
        raise file.error(1, "there is no header. Add one, or pass `column_names`")
    return [cell.strip() for cell in file.header.cells[: file.width]]


def make_csv_dataset(
    file_pattern: Any,
    batch_size: int,
    column_names: Sequence[str] | None = None,
    column_defaults: Sequence[Any] | None = None,
    label_name: str | None = None,
    select_columns: Sequence[str | int] | None = None,
    field_delim: str | None = None,
    use_quote_delim: bool = True,
    na_value: str = "",
    header: bool = True,
    num_epochs: int | None = None,
    shuffle: bool = True,
    shuffle_buffer_size: int = 10000,
    shuffle_seed: int | None = None,
    prefetch_buffer_size: int | None = None,
    num_parallel_reads: int | None = None,
    sloppy: bool = False,
    num_rows_for_inference: int | None = 100,
    compression_type: str | None = None,
    ignore_errors: bool = False,
    encoding: str = "utf-8",
    *,
    decimal: str | None = None,
) -> Dataset:
    """Batches of `{column: values}`, or with a `label_name`, of `(features, labels)`. It repeats for `num_epochs`.

    The delimiter, the header's line, the decimal mark and the types are found from the file unless they are given.
    """
    paths = arguments.matching_paths(file_pattern)
    named = [name for name in (*(select_columns or ()), label_name) if isinstance(name, str)]
    hints = (len(column_names), ()) if column_names is not None else (None, named)
    compression = streams.compression_name(compression_type)
    files = [find_table(CsvFile(p, compression, encoding, use_quote_delim), field_delim, header, *hints) for p in paths]

    names = _names_in(files[0], column_names)
    spelled = {_place_of(name, names, files[0]): name for name in named}
    places = sorted({_place_of(one, names, files[0]) for one in select_columns or range(len(names))})
    keys = [spelled.get(place, names[place]) for place in places]
    if label_name is not None and label_name not in keys:
        raise ValueError(f"The label {label_name!r} must be among `select_columns`, {select_columns}.")
    if repeated := [key for key, count in Counter(keys).items() if count > 1]:
        raise files[0].error(1, f"several columns are named {repeated[0]!r}. Rename them, or pass `column_names`")
    if column_defaults is not None and len(column_defaults) != len(keys):
        raise ValueError(f"`column_defaults` has {len(column_defaults)} entries, for the {len(keys)} columns {keys}.")
    tables = [Table(files[0], places)]
    for file in files[1:]:
        own = _names_in(file, column_names)
        if select_columns is None and len(own) != len(names):
            raise file.error(1, f"the columns are {own}, but those of {files[0].path} are {names}")
        tables.append(Table(file, [_place_of(key, own, file) for key in keys]))

    if column_defaults is None:
        marks = [_decimals(table, [True] * len(keys), decimal) for table in tables]
        types = _inferred_types(keys, tables, marks, na_value, num_rows_for_inference)
    else:
        types = [csv_cells.declared_type(default) for default in column_defaults]
        marks = [_decimals(table, [dtype.is_numeric for dtype, _ in types], decimal) for table in tables]
    columns = [[Column(repr(k), *t, mark, na_value) for k, t, mark in zip(keys, types, own)] for own in marks]

    rows = Dataset(CsvRows((), list(zip(tables, columns))))
    rows = rows.ignore_errors() if ignore_errors else rows
    rows = (rows.shuffle(shuffle_buffer_size, shuffle_seed) if shuffle else rows).repeat(num_epochs)
    size, by_key = arguments.whole("batch_size", batch_size, 1), {k: dtype for k, (dtype, _) in zip(keys, types)}
    return rows._then(CsvBatch, size, num_epochs is None, by_key, label_name).prefetch(prefetch_buffer_size or 0)


def _inferred_types(
    keys: Sequence[str], tables: Sequence[Table], marks: Sequence[Sequence[str]], missing: str, rows: int | None
) -> list[tuple[dtypes.DType, Any]]:
    values: list[list[tuple[str, str, str]]] = [[] for _ in keys]
    for table, own_marks in zip(tables, marks):
        for found, cells, mark in zip(values, table.sample(rows), own_marks):
            found += [(place, cell, mark) for place, cell in cells if cell.strip() not in ("", missing)]
    return [csv_cells.inferred_type(repr(key), found) for key, found in zip(keys, values)]


class CsvDataset(Dataset):
    """Each row of CSV files as a tuple of scalars, of the types that `record_defaults` declares."""

    def __init__(
        self,
        filenames: Any,
        record_defaults: Sequence[Any],
        compression_type: str | None = None,
        buffer_size: int | None = None,
        header: bool = False,
        field_delim: str | None = None,
        use_quote_delim: bool = True,
        na_value: str = "",
        select_cols: Sequence[int] | None = None,
        exclude_cols: Sequence[int] | None = None,
        *,
        encoding: str = "utf-8",
        decimal: str | None = None,
    ) -> None:
        types, tables = [csv_cells.declared_type(default) for default in record_defaults], []
        width = None if select_cols is not None else len(types) + len(exclude_cols or ())
        for path in arguments.paths(filenames):
            unread = CsvFile(path, streams.compression_name(compression_type), encoding, use_quote_delim)
            file = find_table(unread, field_delim, header, width)
            places = [place for place in select_cols or range(file.width) if place not in (exclude_cols or ())]
            if file.width and (len(places) != len(types) or not all(0 <= place < file.width for place in places)):
                raise file.error(1, f"of {file.width} fields, those numbered {places} do not fit {len(types)} defaults")
            marks = _decimals(table := Table(file, places), [dtype.is_numeric for dtype, _ in types], decimal)
            tables.append((table, [Column(str(p), *t, mark, na_value) for p, t, mark in zip(places, types, marks)]))
        super().__init__(CsvRecords((CsvRows((), tables),), [dtype for dtype, _ in types]))
