"""`predict` for a model of a table: each row comes back as it came, with cells added."""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from hingejax.cli.answers import Answers, as_text
from hingejax.cli.data import read_tables
from hingejax.formats.source import STANDARD_INPUT, FormatError
from hingejax.tables import TableClassifier, delimited, lines
from hingejax.tables.featurizer import Featurizer
from hingejax.tables.table import Table, column_key


def labelled_tables(answers: Answers, options: SimpleNamespace) -> Iterator[str]:
    classifier, featurizer = TableClassifier(answers.model), Featurizer.of_model(answers.model)
    first_layout, count = None, 0
    for table in read_tables(options.input, options, featurizer, labels=False):
        columns = (
            [] if table.format == "jsonl" else [*map(column_key, table.columns), table.delimiter]
        )
        if first_layout not in (None, layout := (table.format, columns)):
            raise FormatError(
                f"{table.name}: its format or columns differ from the first file's, "
                "so the output could not be one table; label it on its own"
            )
        if not len(table) and options.input != STANDARD_INPUT:
            continue
        reasons = classifier.explain(table, answers.explain) if answers.explain else ()
        rows = list(answers.rows(classifier.scores(table), reasons))
        if table.format == "jsonl":
            yield _objects(table, rows, answers)
        elif table.format in ("fasttext", "text") and answers.are_plain:
            yield _lines(table, rows)
        else:
            yield _delimited(table, rows, answers.headings(table.columns), first_layout is None)
        first_layout, count = layout, count + len(table)
    if not count:
        raise FormatError(f"{table.name}: no examples found")


def _objects(table: Table, rows: list[list[Any]], answers: Answers) -> str:
    """Each object's own keys decide the names of those added to it."""
    usual = answers.headings()
    clashes = answers.headings(table.columns) != usual
    return "".join(
        lines.with_keys(
            text,
            dict(
                zip(answers.headings(lines.keys_of(text)) if clashes else usual, row, strict=True)
            ),
        )
        for text, row in zip(table.written[1:], rows, strict=True)
    )


def _lines(table: Table, rows: list[list[Any]]) -> str:
    def label(answer: Any) -> str:
        if table.format == "text":
            return as_text(answer)
        names = answer if isinstance(answer, list) else [as_text(answer)]
        return " ".join(lines.FASTTEXT_PREFIX + name for name in names)

    pairs = zip(table.written[1:], rows, strict=True)
    return "".join(f"{label(answer)}\n" if text else "\n" for text, (answer,) in pairs)


def _delimited(table: Table, rows: list[list[Any]], headings: list[str], is_first: bool) -> str:
    delimiter, written = table.delimiter, table.written
    if table.format != "csv":
        cells = (
            [as_text(list(c)) if isinstance(c, tuple) else str(c) for c in row]
            for row in zip(*table.data, strict=True)
        )
        written = [delimited.write([row], delimiter)[:-1] for row in (table.columns, *cells)]
    mark = "," if delimiter == ";" else "."
    added = (
        delimited.write([["", *(as_text(value, mark) for value in row)]], delimiter) for row in rows
    )
    has_heading = is_first and written[0].removeprefix(delimited.BYTE_ORDER_MARK)
    start = written[0] + delimited.write([["", *headings]], delimiter) if has_heading else ""
    return start + "".join(map(str.__add__, written[1:], added))
