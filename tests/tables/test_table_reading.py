"""Tables as people save them give the same cells, or a message that names the cause."""

import csv
import json

import numpy as np
import pytest

from hingejax.formats import FormatError
from hingejax.formats.finding import UNKNOWN
from hingejax.formats.source import Source
from hingejax.tables import delimited, lines, reading
from hingejax.tables.labels import labelled
from hingejax.tables.numbers import Spelling
from tests.table_cases import as_csv, rows_of, table_of

ROWS = [
    {"text": 'He said "no", twice', "size": "1.5", "label": "a"},
    {"text": "two\nlines; or\tso", "size": "", "label": "b"},
    {"text": "plain", "size": "-2", "label": "a"},
]
CLEAN = as_csv(ROWS)
HEADER, BODY = CLEAN.split("\n", 1)


def records(table):
    [table] = labelled([table], "label")
    columns = {name: [cell.lstrip(" ") for cell in table.cells(name)] for name in ROWS[0]}
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


SAVED = {
    "clean": CLEAN,
    "semicolons": as_csv(ROWS, delimiter=";"),
    "tabs": as_csv(ROWS, delimiter="\t"),
    "bars": as_csv(ROWS, delimiter="|"),
    "all quoted, after a byte-order mark": "\ufeff" + as_csv(ROWS, quoting=csv.QUOTE_ALL),
    "Windows": as_csv(ROWS, lineterminator="\r\n"),
    "empty rows": f"\n{HEADER}\n,,\n  \n{BODY},,\n\n",
    "trailing commas": as_csv(ROWS, lineterminator="\r\n").replace("\r\n", ",\n"),
    "a trailing comma in the header only": f"{HEADER},\n{BODY}",
    "other case and spacing": f"TEXT , Size, LABEL\n{BODY}",
    "a repeated header": f"{CLEAN}\ufeff{HEADER}\n",
    "other order": as_csv([dict(reversed(row.items())) for row in ROWS]),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(name):
    assert records(table_of(SAVED[name], "label")) == ROWS


@pytest.mark.parametrize("above", ["Survey\n\n", "Label,,\n,,\n", "sep=,\n\n", "By:,me,\nOn:,1,\n"])
def test_what_is_above_the_header_is_passed_over_with_a_warning(above):
    with pytest.warns(UserWarning, match="above the header on line 3"):
        assert records(table_of(above + CLEAN, "label")) == ROWS


def test_quotes_in_unquoted_tab_separated_text_are_characters():
    table = table_of('text\tlabel\n"Hi" she said\ta\n5" nail\tb\n', "label", format="tsv")
    assert table.texts("text") == ['"Hi" she said', '5" nail']


def test_one_column_may_hold_commas_and_its_own_name():
    assert table_of("text\nwell, no\ntext\n", "text").texts("text") == ["well, no", "text"]


@pytest.mark.parametrize("text", [CLEAN, SAVED["semicolons"], "Survey,,\n" + CLEAN])
def test_a_misspelt_column_lists_the_real_ones(text):
    with pytest.raises(FormatError, match=r"no column 'lable'; .* 'text', 'size', 'label'$"):
        table_of(text, "lable").cells("lable")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "well, no,1,a\n", "line 6: has 4 cells, and the header 3; put quotes"),
        (CLEAN + "short,1\n", "line 6: has 2 cells, and the header 3$"),
        (CLEAN + '"open,1,a\nmore,2,b\n', "line 6: a quote is not closed"),
        ("label,Label\na,b\n", "two columns are named 'label'"),
        ("\n\n", "is empty"),
    ],
)
def test_a_malformed_table_is_refused(text, message):
    with pytest.raises(FormatError, match=message):
        table_of(text, "label").cells("label")


def test_json_lines_and_fasttext_are_known_by_their_first_line():
    objects = '{"text": "a b", "Label": 1}\n\n{"label": "x", "size": null}\n'
    table = table_of(objects, "label", format=UNKNOWN)
    assert rows_of(table) == [["a b", 1, ""], ["", "x", ""]]
    table = table_of("__label__x a b\n\nc __label__y\nd\n", "label", format=UNKNOWN)
    assert rows_of(table) == [["a b", "x"], ["c", "y"], ["d", ""]]


@pytest.mark.parametrize(
    ("text", "format", "message"),
    [
        ('{"a": 1}\n{"a": \n', "jsonl", "line 2: expected one JSON object a line"),
        ("[1]\n", "jsonl", "line 1: expected one JSON object a line"),
        ("[" * 100_000, "jsonl", "line 1: expected one JSON object a line"),
        ('{"a": 1, "A": 2}\n', "jsonl", "line 1: 'a' and 'A' name one column"),
        ('[\n{"a": 1},\n{"a": }]', "json", "line 3: expected a JSON array of objects"),
        ("\n", "jsonl", "is empty"),
    ],
    ids=range(6),
)
def test_a_malformed_line_is_refused(text, format, message):
    with pytest.raises(FormatError, match=message):
        table_of(text, "label", format=format)


def numbers(text):
    table = table_of(text, "x")
    return Spelling.of(table, "x").read(table, "x")


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n1.25,a\n-1000,a\n,a\n",
        "x,y\n 125E-2 ,a\n\u2212\uff11000.0,a\nN/A,a\n",
        "x;y\n1,25;a\n-1000;a\nnan;a\n",
        "x;y\n1.25;a\n-1000;a\n?;a\n",
        "x;y\n1,250;0,5\n-1000;1\nNA;1\n",
    ],
)
def test_numbers_read_the_same_however_they_are_spelt(text):
    np.testing.assert_array_equal(numbers(text), [1.25, -1000, np.nan])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x;y\n1.234;a\n", "'1.234' may have a thousands separator"),
        ("x;y\n1.234;0,5\n", "'1.234' may have a thousands separator"),
        ('x,y\n"1,234",a\n', "'1,234' may have a thousands separator"),
        ("x,y\n70 kg,a\n", "'70 kg' is not one"),
        ("x,y\n1_000,a\n", "'1_000' is not one"),
        ("x,y\ninf,a\n", "'inf' is not one"),
        ("x,y\n1e999,a\n", "'1e999' is over the limit"),
    ],
)
def test_a_doubtful_number_is_refused_with_its_line(text, message):
    with pytest.raises(FormatError, match=f"line 2: the column 'x' holds numbers, but {message}"):
        numbers(text)


def test_written_text_is_no_formula_and_reads_back_the_same():
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "'=1"]
    others = ["-1.5", "-1,5", "+3", "-1e-05", "a=b", "'tis", "a\rb"]
    rows = [["x", "y"], *([cell, "k"] for cell in formulas + others)]
    text = delimited.write(rows, ";")
    written = [row[0] for row in csv.reader(Source("", text).raw_lines(), delimiter=";")]
    assert written[1:] == ["'" + cell for cell in formulas] + others
    assert rows_of(table_of(text, "x")) == rows[1:]


def test_json_objects_come_back_as_written_with_more_keys():
    text = lines.with_keys('{"x":1.10 }', {"p": "é"}) + lines.with_keys("{ }", {"p": 2})
    assert text == '{"x":1.10, "p": "é"}\n{"p": 2}\n'
    assert [json.loads(line)["p"] for line in text.splitlines()] == ["é", 2]


@pytest.mark.parametrize("name", SAVED)
def test_a_table_that_comes_a_line_at_a_time_reads_the_same(name):
    lines = Source("t", SAVED[name]).raw_lines()
    pieces = [Source("t", line, number) for number, line in enumerate(lines, 1)]
    wanted = reading.Wanted(["label", "text"], "label", None, ["label", "text"])
    assert records(reading.whole(reading.read(pieces, "csv", wanted, "t"))) == ROWS


def test_a_stray_quote_among_tabs_swallows_no_row():
    texts = ['"never again', "lovely food", "kind staff", 'barely 6"', '"view', "cold soup"]
    table = table_of("label\ttext\n" + "".join(f"a\t{t}\n" for t in texts), "label", format="tsv")
    assert table.texts("text") == texts


def test_an_array_of_objects_is_a_table():
    for format in "json", UNKNOWN:
        assert records(table_of(json.dumps(ROWS, indent=1), "label", format=format)) == ROWS


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("5,120,31.5,1\n2,95,24.0,0\n4,140,35.2,1\n1,88,22.1,0\n", "4"),
        ("3,a,yes\n5,b,yes\n", "yes"),
    ],
)
def test_a_row_of_data_is_not_taken_for_the_header(text, label):
    with pytest.raises(FormatError, match=r"no header; pass --noheader"):
        table_of(text, label)


def test_names_that_are_numbers_in_order_make_a_header():
    assert table_of("0,1,2\n5,7,1\n3,2,0\n", "2").texts("2") == ["1", "0"]


def test_only_a_quoted_na_is_a_label():
    table = table_of('"","x","label"\n"1",1,"yes"\n"NA",9,NA\n"3",NA,"NA"\n', "label")
    assert table.texts("label") == ["yes", "", "NA"]


@pytest.mark.parametrize(
    "text",
    [
        'x,y\n"1,234.5",a\n"12,000",a\n',
        "x;y\n1.234,5;a\n12.000;a\n",
        "x;y\n1 234,5;a\n12\xa0000;a\n",
        "x;y\n1'234.5;a\n12'000;a\n",
    ],
)
def test_thousands_are_read_where_the_column_shows_its_decimal_mark(text):
    assert numbers(text).tolist() == [1234.5, 12000]
