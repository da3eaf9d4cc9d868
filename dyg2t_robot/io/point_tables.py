"""Reads points from NumPy arrays and from text tables, whose coordinate columns it identifies."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dyg2t_robot.io.geometry import Geometry
from dyg2t_robot.io.limits import check_row_count
from dyg2t_robot.io.records import Rows, find_xyz_fields
from dyg2t_robot.io.table_layout import Layout, parse_axis
from dyg2t_robot.io.tables import Table, read_table

_MAX_COLUMNS = 64
_INDEX_NAME = re.compile(r"(?i)|#|i|n|no\.?|nr\.?|id|idx|index|row|unnamed: ?\d+")
_POSITION_STEM = re.compile(r"(?i)(p|pos|position|points?|coord|coordinate)?(m|cm|mm|in)?")
_TOTALS_TOLERANCE = 0.002  # relative to the largest total, which a spreadsheet may have rounded


def read_npy(path: Path) -> Geometry:
    with path.open("rb") as file:
        np.lib.format.read_magic(file)
    array = np.load(path, mmap_mode="r", allow_pickle=False)
    if names := array.dtype.names:
        check_row_count(array.size)
        array = np.column_stack([array[names[column]].ravel() for column in find_xyz_fields(names)])
    if array.ndim == 2 and len(array) in (2, 3) and array.shape[1] > 4:
        array = array.T
    if array.ndim < 2 or not 2 <= array.shape[-1] <= _MAX_COLUMNS or array.dtype.kind not in "iuf":
        raise ValueError(f"it holds {array.dtype} of shape {array.shape}, not numbers of shape (points, 3)")
    check_row_count(array.size // array.shape[-1])
    coordinates = np.array(array[..., :3], float)
    return _pad_to_3d(coordinates.reshape(-1, coordinates.shape[-1]))


def read_xyz(path: Path) -> Geometry:
    table = read_table(path, _select_coordinate_columns)
    _reject_totals_row(table)
    return _pad_to_3d(table.values)


def _pad_to_3d(rows: Rows) -> Geometry:
    """Two columns are x and y, at z = 0."""
    return Geometry(rows if rows.shape[1] == 3 else np.pad(rows, [(0, 0), (0, 1)]))


def _select_coordinate_columns(layout: Layout) -> list[int]:
    if layout.columns and (named := _find_named_columns(layout.columns)):
        return named
    columns = [column for column in range(layout.column_count) if layout.is_numeric(column)]
    while len(columns) > 2 and _is_row_index(layout, columns):
        del columns[0]
    if len(columns) < 2:
        raise ValueError("it has no lines of x, y and z")
    return columns[:3]


def _find_named_columns(names: Sequence[str]) -> list[int]:
    """Return the columns of x, y and optionally z, or [] if the header does not name them."""
    axes = [parse_axis(name) for name in names]
    if axes.count("x") == axes.count("y") == 1 and axes.count("z") <= 1:
        return [axes.index(axis) for axis in "xyz" if axis in axes]
    # Several vectors, such as pos_x and normal_x, or names such as px: group them by the rest of the name.
    groups: dict[str, dict[str, int]] = defaultdict(dict)
    for column, name in enumerate(names):
        letters = re.sub(r"[(\[].*|[\W_]", "", name).lower()
        if (axis := axes[column] or letters[-1:]) in ("x", "y", "z"):
            groups["".join(letters.rsplit(axis, 1))].setdefault(axis, column)
    vectors = {stem: group for stem, group in groups.items() if {"x", "y"} <= group.keys()}
    positions = [group for stem, group in vectors.items() if _POSITION_STEM.fullmatch(stem)]
    if len(candidates := positions or list(vectors.values())) > 1:
        x_names = " and ".join(names[group["x"]] for group in candidates)
        raise ValueError(f"its header names both {x_names:.100}; name the columns to read x, y and z")
    return [group[axis] for group in candidates for axis in "xyz" if axis in group]


def _is_row_index(layout: Layout, columns: list[int]) -> bool:
    """Whether the first of the numeric `columns` numbers the rows."""
    first, *others = columns
    if layout.columns and _INDEX_NAME.fullmatch(layout.columns[first]):
        return True
    if not layout.is_index(first):
        return False
    indices = [int(row[first]) for row in layout.sample_rows]
    is_consecutive = indices[0] <= 1 and indices[-1] - indices[0] == len(indices) - 1
    if is_consecutive and len(others) == 2:
        raise ValueError(
            f"column {first + 1} counts {indices[0]}, {indices[0] + 1}, …, so it may be an index or x; "
            "add a header such as index,x,y or x,y,z"
        )
    has_fractions = any(not row[others[0]].lstrip("-").isdecimal() for row in layout.sample_rows)
    return len(others) > 2 and (is_consecutive or has_fractions)


def _reject_totals_row(table: Table) -> None:
    """An unlabeled totals row equals the sum of the rows above it, and lies outside their bounds."""
    if len(table.values) < 5:
        return
    rows, last = table.values[:-1], table.values[-1]
    totals = np.nansum(rows, axis=0)
    is_sum = np.abs(last - totals).max() < _TOTALS_TOLERANCE * np.abs(totals).max()
    if is_sum and ((last < np.nanmin(rows, axis=0)) | (last > np.nanmax(rows, axis=0))).any():
        raise ValueError(
            f"line {table.line_numbers[-1]}: it holds the totals of the columns; delete that row"
        )
