"""Reads numeric tables from delimited text, as scripts and spreadsheets save them."""

import math
import re
from array import array
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from io import StringIO
from itertools import dropwhile
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int

from dyg2t_robot.errors import reading
from dyg2t_robot.io.limits import check_file_size, check_row_count, count_occurrences
from dyg2t_robot.io.table_layout import (
    Layout,
    Record,
    count_numbers,
    infer_layout,
    is_comment,
    parse_records,
    strip_comment,
)

_SAMPLE_LINES, _SAMPLE_CHARACTERS = 400, 1 << 16
_MAX_LINE_CHARACTERS = 1 << 20
_SUMMARY_LABEL = re.compile(r"(?i)((grand |sub)?totals?|sum|mean|average|avg)\W*")
_BOOLEANS = {"true": 1.0, "false": 0.0}
_MISSING_VALUES = ("", "NA")
# The marks are swapped, so that a thousands separator is an error and never a decimal mark.
_FROM_DECIMAL_COMMA = str.maketrans(",.", ".,")


@dataclass(frozen=True)
class Table:
    columns: tuple[str, ...] | None  # None if the file has no header
    values: Float[np.ndarray, "rows columns"]
    line_numbers: Int[np.ndarray, " rows"]  # 1-based, for error messages


def read_table(path: Path, select_columns: Callable[[Layout], Sequence[int]] | None = None) -> Table:
    """Read a table that is delimited by commas, semicolons, tabs or spaces.

    Titles, comments and blank rows are skipped. Empty cells are NaN. In a text column, `true` and `false`
    are 1 and 0, and any other text is NaN. `select_columns` restricts the result to the columns that it
    returns, which must all be numeric.

    Raises:
        BadInput: The file is unreadable, or the named line holds an invalid number or totals.
    """
    path = Path(path)
    with reading(path):
        check_file_size(path)
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            layout = infer_layout(StringIO(file.read(_SAMPLE_CHARACTERS)).readlines()[:_SAMPLE_LINES] or [""])
            check_row_count(max(count_occurrences(path, b"\n") + 1 - layout.first_line, 0), "lines")
            file.seek(0)
            lines = iter(partial(file.readline, _MAX_LINE_CHARACTERS), "")
            records = dropwhile(
                lambda item: item[0] < layout.first_line, parse_records(lines, layout.delimiter)
            )
            return _convert_records(records, layout, select_columns(layout) if select_columns else None)


def _convert_records(
    records: Iterable[tuple[int, Record]], layout: Layout, selection: Sequence[int] | None
) -> Table:
    width = layout.column_count
    columns = range(width) if selection is None else selection
    text_columns = {c for c in range(width) if not layout.is_numeric(c)} - set(selection or ())
    label_columns = text_columns | ({0} - set(columns))
    to_float = _parse_decimal_comma if layout.decimal_comma else float
    parse_text = partial(_parse_text, to_float=to_float)
    converters = [(column, parse_text if column in text_columns else to_float) for column in columns]
    values, line_numbers = array("d"), array("i")
    for line_number, record in records:
        try:
            row = None
            for column in label_columns:
                if column < len(record) and _SUMMARY_LABEL.fullmatch(record[column]):
                    raise ValueError(f"{record[column]!r} marks a summary row; delete that row")
            try:
                if len(record) == width and not (0 in label_columns and is_comment(record[0])):
                    row = [convert(record[column]) for column, convert in converters]
            except ValueError:
                pass
            if row is None:
                row = _convert_irregular_record(record, layout, converters, text_columns)
        except ValueError as error:
            raise ValueError(f"line {line_number}: {error}") from None
        if row:
            values.fromlist(row)
            line_numbers.append(line_number)
    check_row_count(len(line_numbers), "rows")
    names = layout.columns and tuple(layout.columns[column] for column in columns)
    return Table(names, np.asarray(values).reshape(-1, len(columns)), np.asarray(line_numbers))


def _convert_irregular_record(
    record: Record,
    layout: Layout,
    converters: Sequence[tuple[int, Callable[[str], float]]],
    text_columns: set[int],
) -> list[float]:
    """Convert a record with comments, empty cells or another length. A blank or a comment gives []."""
    cells, width = strip_comment(record), layout.column_count
    if not any(cells):
        return []
    if is_comment(cells[0]):
        if any("\n" in cell for cell in record):
            raise ValueError("a quotation mark in the comment is not closed")
        numeric_cells = [cell for column, cell in enumerate(cells) if column not in text_columns]
        is_labeled_row = (
            0 in text_columns
            and len(cells) == width
            and count_numbers(numeric_cells) >= min(2, len(numeric_cells))
        )
        if not is_labeled_row:
            return []
    if count_numbers(cells[width:]):
        raise ValueError(
            f"it has {len(cells)} cells, but the table has {width} columns; "
            "quote any label or decimal comma that contains the delimiter"
        )
    row = []
    for column, convert in converters:
        if column >= len(cells) and column not in text_columns:
            raise ValueError(f"it has {len(cells)} cells, but the table has {width} columns")
        cell = cells[column] if column < len(cells) else ""
        try:
            row.append(math.nan if cell in _MISSING_VALUES else convert(cell.replace("−", "-")))
        except ValueError:
            mark = "comma" if layout.decimal_comma else "point"
            raise ValueError(
                f"{cell[:40]!r} in column {column + 1} is not a number with a decimal {mark}"
            ) from None
    return row


def _parse_decimal_comma(cell: str) -> float:
    return float(cell.translate(_FROM_DECIMAL_COMMA))


def _parse_text(cell: str, to_float: Callable[[str], float]) -> float:
    try:
        return to_float(cell)
    except ValueError:
        return _BOOLEANS.get(cell.strip().lower(), math.nan)
