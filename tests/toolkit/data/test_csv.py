"""CSV files as people save them."""

import csv
import gzip
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolkit.data.experimental import CsvDataset, make_csv_dataset
from toolkit.engine.errors import DataLossError, InvalidArgumentError

CLEAN = 'city,heat,visits\n"Köln, Nord",1234.5,12\nOslo,-2.25,3400\n"two\nlines",0.5,7\n'
EXPECTED = {
    "city": ["Köln, Nord".encode(), b"Oslo", b"two\nlines"],
    "heat": [1234.5, -2.25, 0.5],
    "visits": [12, 3400, 7],
}
GERMAN = 'city;heat;visits\nKöln, Nord;1234,5;12\nOslo;-2,25;3400\n"two\nlines";0,5;7\n'

SAVED = {
    "clean": CLEAN,
    "byte_order_mark": CLEAN.encode("utf-8-sig"),
    "utf16_tabs": GERMAN.replace(";", "\t").encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "gzip": gzip.compress(CLEAN.encode()),
    "semicolons_and_decimal_commas": GERMAN,
    "grouped_thousands": GERMAN.replace("1234", "1.234").replace("3400", "3.400"),
    "quoted_thousands": CLEAN.replace("1234.5", '"1,234.5"').replace("3400", '"3,400"'),
    "declared_separator": "sep=;\n" + GERMAN,
    "title": "Weather, as of May\n\n" + CLEAN,
    "title_padded_by_a_spreadsheet": "Weather;;\nExported:;1.5.2024;\n;;\n" + GERMAN,
    "blank_rows": "\n" + CLEAN.replace("Oslo", "\n,,\n  \nOslo") + "\n\n",
    "header_case_and_spaces": CLEAN.replace("city,heat,visits", " City ,HEAT,Visits "),
    "spaces_after_commas": 'city, heat, visits\n"Köln, Nord", 1234.5, 12\nOslo, -2.25, 3400\n"two\nlines", 0.5, 7',
    "trailing_delimiters": 'city,heat,visits,\n"Köln, Nord",1234.5,12,\nOslo,-2.25,3400,\n"two\nlines",0.5,7,\n',
    "repeated_header": CLEAN.replace("Oslo", "city,heat,visits\nOslo"),
    "accounting_negative": CLEAN.replace("-2.25", "(2.25)"),
    "trailing_minus": CLEAN.replace("-2.25", "2.25-"),
    "full_width_digits": CLEAN.replace("12\n", "\uff11\uff12\n"),
}


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")

    def saved(content, name="table.csv"):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return folder / name

    return saved


def load(path, **settings):
    (batch,) = make_csv_dataset(path, 1000, num_epochs=1, shuffle=False, **settings).as_numpy_iterator()
    return batch


def plain(columns):
    return {name.lower(): values.tolist() for name, values in columns.items()}


@pytest.mark.parametrize("form", SAVED)
def test_every_form_gives_the_same_tensors(save, form):
    path = save(SAVED[form])
    assert plain(columns := load(path)) == EXPECTED
    assert [columns[name].dtype for name in EXPECTED] == [object, np.float32, np.int32]
    assert load(path, label_name="visits")[1].tolist() == EXPECTED["visits"]
    records = CsvDataset(path, ["", 0.0, 0], header=True).as_numpy_iterator()
    assert list(records) == list(zip(*EXPECTED.values()))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('a,b\n1,2\n3,"1,234"\n', "line 3: in '1,234', the ',' could mark decimals or thousands"),
        ("a;b\nx;1.234\ny;5.678\n", "line 2: in '1.234', the '.' could mark"),
        ("a,b\n1,2\n3,4\n5\n6,7\n", "line 4: expected 2 fields, but found 1"),
        ('a,b\n"x\ny",2\n3,4,5\n6,7\n', "line 4: expected 2 fields, but found 3"),
        ("a,b\n1,2,3\n4,5,6\n", "line 2: expected 2 fields, but found 3"),
        ('a,b\n1,2\n"open,3\n4,5\n', "line 3: a quote is not closed"),
        ("a,b\n1,2\nN/A,3\n", "line 3: the column 'a' holds 'N/A' among numbers.*na_value"),
        ("a,b\n" + "1,2\n" * 100 + "1.5,2\n", "line 102: the column 'a' holds '1.5', which is not a valid int32"),
        ("a,b\n" + "1,2\n" * 100 + "3000000000,2\n", "line 102: .*not a valid int32"),
        ("a,b\nx,1\ncafé,2\n".encode("cp1252"), "line 3: the byte 0xe9 is not utf-8.*cp1252"),
        ("a,a\n1,2\n", "several columns are named 'a'"),
        (b"PK\x03\x04\x14\x00", "Excel workbook"),
        ("", "there is no header"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named_with_its_line(save, content, message):
    with pytest.raises(InvalidArgumentError, match=message):
        load(save(content))


@pytest.mark.parametrize(
    ("content", "settings", "expected"),
    [
        ('a,b\n1,"1,250"\n', {"decimal": ","}, {"a": [1], "b": [1.25]}),
        ('a,b\n1,"1,250"\n', {"decimal": "."}, {"a": [1], "b": [1250]}),
        ("a;b\n1;1,250\n", {}, {"a": [1], "b": [1.25]}),
        ("price\n1,5\n2,5\n", {}, {"price": [1.5, 2.5]}),
        ("name\na|b\nc\nd\n", {}, {"name": [b"a|b", b"c", b"d"]}),
        ("a,b\n1,x;y\n2,z;w\n", {}, {"a": [1, 2], "b": [b"x;y", b"z;w"]}),
        (",a\n0,5\n1,6\n", {}, {"": [0, 1], "a": [5, 6]}),
        ("country,2020,2021\nx,1,2\n", {}, {"country": [b"x"], "2020": [1], "2021": [2]}),
        ("a,b\n1,2\nN/A,3\n", {"na_value": "N/A", "column_defaults": [-1, 0.0]}, {"a": [1, -1], "b": [2, 3]}),
        ("a\ncafé\n".encode("cp1252"), {"encoding": "cp1252"}, {"a": ["café".encode()]}),
        ("1,2,3\n", {"header": False, "column_names": list("abc"), "select_columns": ["c", 0]}, {"a": [1], "c": [3]}),
        ("id,n\n123456789012345678901,5000000000\n", {}, {"id": [b"123456789012345678901"], "n": [5 * 10**9]}),
        ("a,b\n1,2\n3\n5,6\n", {"ignore_errors": True}, {"a": [1, 5], "b": [2, 6]}),
        ("firm,n\nShell,1\nBP,2\nTotal,7\n", {}, {"firm": [b"Shell", b"BP", b"Total"], "n": [1, 2, 7]}),
    ],
)
def test_tables_that_could_be_misread(save, content, settings, expected):
    assert plain(load(save(content), **settings)) == expected


def test_a_row_of_totals_and_a_stray_word_get_a_notice(save):
    with pytest.warns(UserWarning, match="line 6: skipped, because it sums"):
        assert plain(load(save(CLEAN + "Total,1232.75,3419\n"))) == EXPECTED
    with pytest.warns(UserWarning, match="line 4: the column 'a' is mostly numbers"):
        assert load(save("a\n1\n2\nabout 3\n"))["a"].tolist() == [b"1", b"2", b"about 3"]


def test_files_are_matched_by_the_names_of_their_columns(save):
    paths = [save("a,b\n1,2.5\n", "1.csv"), save("B;A\n4,5;3\n", "2.csv")]
    assert plain(load(paths)) == {"a": [1, 3], "b": [2.5, 4.5]}
    with pytest.raises(InvalidArgumentError, match=r"2\.csv, line 1: there is no column 'b'"):
        load([paths[0], save("a,c\n1,2\n", "2.csv")])


def test_endless_shuffled_batches_keep_their_rows_together(save):
    path = save("x,y\n" + "".join(f"{n},{-n}\n" for n in range(20)))
    dataset = make_csv_dataset(path, 20, label_name="y", shuffle_seed=1)
    (first, labels), (second, _) = dataset.take(2).as_numpy_iterator()
    assert (first["x"] == -labels).all() and sorted(second["x"]) == list(range(20)) != list(second["x"])
    assert dataset.element_spec[1].shape == (20,)


texts = st.text(',;"\n\t| aé', max_size=6).map(lambda tail: "t" + tail)
tables = st.lists(st.tuples(texts, st.integers(-(10**6), 10**6), st.integers(-9999, 9999)), min_size=1, max_size=6)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(tables, st.sampled_from(",;\t|"), st.sampled_from(["\n", "\r\n"]), st.sampled_from(["", "A title\n\n"]))
def test_what_pythons_writer_wrote_is_read_back(save, rows, delimiter, ending, title):
    mark, text = "," if delimiter == ";" else ".", io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=ending)
    writer.writerows([("t", "i", "f"), *((t, i, f"{f / 4:.2f}".replace(".", mark)) for t, i, f in rows)])
    found = plain(load(save(title + text.getvalue())))
    assert list(zip(*found.values())) == [(t.encode(), i, f / 4) for t, i, f in rows]


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.text(',;"\n\r 1.-ae\0', max_size=25))
def test_noise_is_read_or_refused_with_a_line(save, content):
    try:
        batches = list(make_csv_dataset(save(content), 99, num_epochs=1).as_numpy_iterator())
    except (InvalidArgumentError, DataLossError) as error:
        assert "line" in str(error)
    else:
        assert all(len({len(column) for column in batch.values()}) == 1 for batch in batches)
