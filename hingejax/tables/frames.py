"""Tables whose cells have types: data frames, Parquet files and workbooks. Libraries read them."""

import importlib
from collections.abc import Iterator
from typing import Any

from hingejax.formats.source import FormatError
from hingejax.tables.delimited import HEADER_WITHIN, NO_LABEL, Wanted
from hingejax.tables.table import Table, as_cell, column_key

_BATCH_ROWS = 2**13


def is_frame(rows: Any) -> bool:
    return hasattr(rows, "columns") and not isinstance(rows, Table)


def of_frame(frame: Any, name: str = "the data frame", first_row: int = 0) -> Table:
    """Of pandas, Polars, Arrow or any other library that narwhals knows."""
    import narwhals.stable.v2 as narwhals

    frame = narwhals.from_native(frame)
    frame = frame.collect() if isinstance(frame, narwhals.LazyFrame) else frame
    columns = list(frame.iter_columns())
    data: list[Any] = [list(map(as_cell, column.to_list())) for column in columns]
    names = [str(column.name) for column in columns]
    # Any reader would have made numbers of these digits, had someone not kept them as text.
    categorical = {
        name
        for name, column, cells in zip(names, columns, data, strict=True)
        if column.dtype in (narwhals.Categorical, narwhals.Enum)
        or (column.dtype == narwhals.String and _are_codes(cells))
    }
    places = [f"{name}, row {row}" for row in range(first_row, first_row + len(frame))]
    return Table(name, names, data, places, "frame", categorical=categorical)


def _are_codes(cells: list[Any]) -> bool:
    return all(str(cell).isdecimal() or cell == "" for cell in cells) and (
        len(set(cells)) <= 0.9 * len(cells)
    )


def read_parquet(path: str) -> Iterator[Table]:
    parquet, first_row = _module("pyarrow.parquet", "parquet"), 1
    import pyarrow

    try:
        for batch in parquet.ParquetFile(path).iter_batches(_BATCH_ROWS):
            table = pyarrow.Table.from_batches([batch])
            own = [name for name in table.column_names if not name.startswith("__index_level_")]
            yield of_frame(table.select(own), path, first_row)
            first_row += len(batch)
    except pyarrow.ArrowException as error:
        raise FormatError(f"{path}: not a Parquet file, or a damaged one ({error})") from None


def read_workbook(path: str, wanted: Wanted) -> Table:
    """The first sheet that has the wanted columns, from their row on."""
    calamine, keys = _module("python_calamine", "excel"), set(map(column_key, wanted.names))
    try:
        book = calamine.CalamineWorkbook.from_path(path)
        sheets = [book.get_sheet_by_name(name).to_python(False) for name in book.sheet_names]
    except calamine.CalamineError as error:
        raise FormatError(f"{path}: not a workbook, or a damaged one ({error})") from None
    guesses = [
        (len(keys.intersection(column_key(_heading(cell)) for cell in row)), -sheet, -index)
        for sheet, rows in enumerate(sheets)
        for index, row in enumerate(rows[:HEADER_WITHIN])
        if any(cell != "" for cell in row)
    ]
    if not guesses:
        raise FormatError(f"{path}: is empty")
    _, sheet, index = max(guesses, key=lambda guess: guess[wanted.header is False :])
    rows, first = sheets[-sheet], -index + (wanted.header is not False)
    columns = list(map(_heading, rows[-index]))
    if wanted.header is False:
        columns = [str(number) for number in range(1, len(columns) + 1)]
    data: list[Any] = [[row[at] for row in rows[first:]] for at in range(len(columns))]
    places = [f"{path}, row {row + 1}" for row in range(first, len(rows))]
    table = Table(path, columns, data, places, "frame")
    if wanted.label and wanted.label in table:
        labels = table.index(wanted.label)
        data[labels] = ["" if cell in NO_LABEL else cell for cell in data[labels]]
    return table


def _heading(cell: Any) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _module(name: str, extra: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise ValueError(f"reading this file needs hingejax's [{extra}] extra") from None
