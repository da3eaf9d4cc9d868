"""Infers a text table's delimiter, decimal mark, header and column types from its first lines."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import dropwhile, pairwise, takewhile
from statistics import median_high

Record = list[str]

_NUMBER = re.compile(r"(?i)\s*[-+−]?((\d+([.,]\d+|\.)?|[.,]\d+)(e[-+]?\d+)?|nan|inf|infinity)\s*")
# Spreadsheet errors such as #N/A and #DIV/0! are invalid values, not comments.
_COMMENT = re.compile(r"\s*(#(?!N/A|[A-Z/0]+[!?])|//|%)")
_TRAILING_COMMENT = re.compile(r"(?<=[\d.])(\s*#|\s*//|\s+%).*")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


@dataclass(frozen=True)
class Layout:
    delimiter: str  # " " stands for any run of spaces and tabs
    decimal_comma: bool
    columns: tuple[str, ...] | None
    first_line: int  # the 1-based line of the first data row
    sample_rows: list[Record]  # the first data rows, each with one cell for each column

    @property
    def column_count(self) -> int:
        return len(self.sample_rows[0])

    def is_numeric(self, column: int) -> bool:
        """Whether the column has values in the sample, and at least half of them are numbers."""
        cells = [row[column] for row in self.sample_rows if row[column]]
        return bool(cells) and 2 * count_numbers(cells) >= len(cells)

    def is_index(self, column: int) -> bool:
        """Whether the column holds strictly increasing non-negative integers in the sample."""
        return _is_index([row[column] for row in self.sample_rows])


def parse_records(lines: Iterable[str], delimiter: str) -> Iterator[tuple[int, Record]]:
    """Yield each CSV record with the 1-based line on which it starts."""
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader, line_number = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1
    try:
        for record in reader:
            yield line_number, record
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line_number}: {error}") from None


def is_comment(cell: str) -> bool:
    return _COMMENT.match(cell) is not None


def strip_comment(record: Record) -> Record:
    """Strip each cell, and remove a comment that follows the numbers of the record."""
    cells: Record = []
    for cell in map(str.strip, record):
        if is_comment(cell) and count_numbers(cells) >= 2:
            break
        if (value := _TRAILING_COMMENT.sub("", cell)) != cell and _NUMBER.fullmatch(value):
            return [*cells, value]
        cells.append(cell)
    return cells


def count_numbers(cells: Iterable[str]) -> int:
    return sum(_NUMBER.fullmatch(cell) is not None for cell in cells)


def parse_axis(name: str) -> str | None:
    """Return the axis that a column name such as `X (mm)`, `pos_y` or `pointZ` refers to."""
    axes = [word.lower() for word in _WORD.findall(name) if word.lower() in ("x", "y", "z")]
    return axes[0] if len(axes) == 1 else None


def infer_layout(lines: Sequence[str]) -> Layout:
    delimiter = _infer_delimiter(lines)
    records = {number: strip_comment(record) for number, record in parse_records(lines, delimiter)}
    numeric = {number: cells for number, cells in records.items() if count_numbers(cells)}
    # If every row starts with a comment marker, the marker is part of a label such as `#1`.
    rows = {number: cells for number, cells in numeric.items() if not is_comment(cells[0])} or numeric
    if not rows:
        raise ValueError("it has no rows of numbers; it must be text in UTF-8 or ASCII")
    width = median_high(map(len, rows.values()))
    number_count = median_high(map(count_numbers, rows.values()))
    if _is_default_header(list(rows.values())):
        del rows[next(iter(rows))]
    complete_lines = (number for number, cells in rows.items() if count_numbers(cells) >= number_count)
    complete_line = next(complete_lines, max(rows))
    first_cells = [cells[0] for number, cells in rows.items() if number >= complete_line]
    has_row_names = _is_index(first_cells) or not count_numbers(first_cells)
    preamble = dict(takewhile(lambda item: item[0] < complete_line, records.items()))
    header_line, columns = _find_header(preamble, width, delimiter, has_row_names)
    width = len(columns) if columns else width

    def is_data(cells: Record) -> bool:
        """A row with an invalid cell is data, to be reported. Titles and point counts are not."""
        is_size = len(cells) < width and all(cell.isdecimal() for cell in cells)
        return not is_size and len(cells) <= width and 2 * count_numbers(cells) >= number_count

    first_line = next(
        number
        for number, cells in rows.items()
        if number == complete_line or (number > header_line and is_data(cells))
    )
    sample_rows = [(cells + [""] * width)[:width] for number, cells in rows.items() if number >= first_line]
    numbers = "".join(cell for row in sample_rows for cell in row if _NUMBER.fullmatch(cell))
    # A preceding line that starts with a comment marker may be a row with a label such as `#1`.
    while first_line - 1 > header_line and is_comment(numeric.get(first_line - 1, [""])[0]):
        first_line -= 1
    return Layout(delimiter, numbers.count(",") > numbers.count("."), columns, first_line, sample_rows)


def _infer_delimiter(lines: Sequence[str]) -> str:
    """Semicolons and tabs take precedence, since labels and decimal marks may hold commas and spaces."""
    totals = {}
    for delimiter in ";\t ,":
        records = [strip_comment(record) for _, record in parse_records(lines, delimiter)]
        rows = [cells for cells in records if count_numbers(cells) >= 2]
        is_aligned_with_tabs = delimiter == "\t" and len(set(map(len, rows[1:]))) > 1
        if delimiter in ";\t" and 2 * len(rows) >= sum(map(any, records)) and not is_aligned_with_tabs:
            return delimiter
        totals[delimiter] = 0 if is_aligned_with_tabs else sum(map(count_numbers, records))
    # One named column with decimal commas would otherwise be read as two columns.
    name, *values = (line.strip() for line in lines)
    if name.isidentifier() and all(_NUMBER.fullmatch(value) for value in values if value):
        return ";"
    return max(totals, key=totals.__getitem__)


def _is_index(cells: Sequence[str]) -> bool:
    return all(map(str.isdecimal, cells)) and all(int(a) < int(b) for a, b in pairwise(cells))


def _is_range(cells: Record) -> bool:
    names = list(dropwhile(lambda cell: not count_numbers([cell]), cells))
    return len(names) > 1 and names == [str(index) for index in range(len(names))]


def _is_default_header(rows: list[Record]) -> bool:
    """Whether the first row is the `,0,1,2` or `0,1,2` that pandas writes for unnamed columns."""
    has_fractions = any(not cell.lstrip("-").isdecimal() for row in rows[1:] for cell in row[1:])
    return len(rows) > 1 and _is_range(rows[0]) and (has_fractions or not rows[0][0])


def _find_header(
    preamble: dict[int, Record], width: int, delimiter: str, has_row_names: bool
) -> tuple[int, tuple[str, ...] | None]:
    """Return the line and the names of the header among titles, comments and unit rows, or (0, None)."""
    candidates = []
    for line_number, cells in preamble.items():
        if not any(cells) or (count_numbers(cells) and not _is_range(cells)):
            continue
        commented = is_comment(cells[0]) and (cells[0] != "#" or len(cells) != width)
        names = [cells[0].lstrip("#/% "), *cells[1:]] if commented else cells
        if delimiter == " ":
            names = [name for name in names if name and name[0] not in "(["]
        # R and pandas omit the name of the index column.
        names = ["", *names] if len(names) == width - 1 and has_row_names else names
        has_axes = {"x", "y"} <= set(map(parse_axis, names))
        distinct_count = len(set(names) - {""})
        if len(names) == width or (has_axes and not commented and delimiter != " "):
            candidates.append(((has_axes, not commented, distinct_count), line_number, tuple(names)))
    return max(candidates)[1:] if candidates else (0, None)
