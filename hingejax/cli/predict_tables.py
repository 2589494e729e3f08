"""`predict` for a model of a table: the input comes back in its own format, with columns added."""

from collections.abc import Iterator

from hingejax.cli.answers import Answers
from hingejax.formats.finding import UNKNOWN, find_files
from hingejax.formats.source import FormatError, read_source
from hingejax.tables import TableClassifier, delimited, lines, reading
from hingejax.tables.featurizer import Featurizer
from hingejax.tables.numbers import decimal_mark
from hingejax.tables.table import column_key


def labelled_tables(answers: Answers, paths: str, format: str | None) -> Iterator[str]:
    classifier, featurizer = TableClassifier(answers.model), Featurizer.of_model(answers.model)
    wanted = reading.Wanted([featurizer.label, *featurizer.columns], None, featurizer.sole_text)
    first_layout = None
    for file in find_files(paths, format, bare=UNKNOWN):
        source = read_source(file.path)
        kind = reading.format_of(source, file.format, wanted)
        table = reading.read(source, kind, wanted)
        if not table.rows:
            raise FormatError(f"{source.name}: no examples found")
        scores, headings = classifier.scores(table), answers.headings(table.columns)
        layout = kind, [] if kind == "jsonl" else [*map(column_key, table.columns), table.delimiter]
        if first_layout not in (None, layout):
            raise FormatError(
                f"{source.name}: its format or columns differ from the first file's, "
                "so the output could not be one table; label it on its own"
            )
        if kind == "jsonl":
            added = (dict(zip(headings, row, strict=True)) for row in answers.rows(scores))
            yield lines.extend_json(source, added)
        elif kind in ("fasttext", "text") and answers.are_plain:
            prefix = lines.FASTTEXT_PREFIX * (kind == "fasttext")
            for (_, line), (label,) in zip(source.lines(), answers.rows(scores), strict=True):
                yield f"{prefix}{label}\n" if line else "\n"
        else:
            if not first_layout:
                # Without its mark, Excel would not take the file for UTF-8.
                yield delimited.BYTE_ORDER_MARK * source.text.startswith(delimited.BYTE_ORDER_MARK)
                yield delimited.write([table.columns + headings], table.delimiter)
            rows = answers.beside(table.rows, scores, decimal_mark(table) or ".")
            yield delimited.write(rows, table.delimiter)
        first_layout = layout
