"""Headers and fixed-size point records, which PCD and PLY share."""

import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import BinaryIO

import numpy as np
from jaxtyping import Float

from dyg2t_robot.io.limits import BLOCK_BYTES, check_complete

Rows = Float[np.ndarray, "rows columns"]

_MAX_HEADER_LINES, _MAX_LINE_BYTES = 2000, 1 << 16


def read_header(file: BinaryIO, last_keyword: str) -> list[list[str]]:
    """Return the words of each line, up to the line that starts with `last_keyword`."""
    lines = []
    for line in islice(iter(partial(file.readline, _MAX_LINE_BYTES), b""), _MAX_HEADER_LINES):
        if words := line.decode("utf-8-sig", "replace").split():
            lines.append(words)
            if words[0] == last_keyword:
                return lines
    raise ValueError(f"its header has no {last_keyword} line")


def find_xyz_fields(names: Sequence[str]) -> list[int]:
    lowercase_names = [name.lower() for name in names]
    if not {"x", "y", "z"} <= set(lowercase_names):
        raise ValueError(f"its points have no x, y and z, only: {' '.join(names)[:100]}")
    return [lowercase_names.index(axis) for axis in "xyz"]


def read_text_lines(file: BinaryIO, line_count: int) -> Iterator[bytes]:
    """Yield the next non-blank lines. Spaces delimit their values, so any comma is a decimal mark."""
    return (line.replace(b",", b".") for line in islice(filter(bytes.strip, file), line_count))


def read_text_records(file: BinaryIO, row_count: int, columns: Sequence[int]) -> Rows:
    with warnings.catch_warnings(action="ignore"):  # NumPy warns about empty input.
        rows = np.loadtxt(read_text_lines(file, row_count), usecols=columns, ndmin=2, encoding="latin-1")
    check_complete(len(rows), row_count)
    return rows


def read_binary_records(
    file: BinaryIO, row_count: int, dtypes: Sequence[np.dtype], columns: Sequence[int]
) -> Rows:
    """Read in blocks, since the unused fields of Gaussians take twenty times the memory of x, y and z."""
    row_dtype = np.dtype([(str(index), dtype) for index, dtype in enumerate(dtypes)])
    rows, block_rows = np.empty((row_count, len(columns))), max(1, BLOCK_BYTES // row_dtype.itemsize)
    for start in range(0, row_count, block_rows):
        block = rows[start : start + block_rows]
        data = file.read(len(block) * row_dtype.itemsize)
        if len(data) < len(block) * row_dtype.itemsize:
            check_complete(start + len(data) // row_dtype.itemsize, row_count)
        for index, column in enumerate(columns):
            block[:, index] = np.frombuffer(data, row_dtype)[str(column)]
    return rows
