"""Reads times.csv and tool.csv of a plain RGB-D recording."""

import re
from pathlib import Path

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation, Slerp

from dyg2t_robot.errors import BadInput
from dyg2t_robot.importers.source import Notes, ToolPaths
from dyg2t_robot.io.tables import Table, read_table

Times = Float[np.ndarray, " frames"]

_POSITION, _QUATERNION = ("x", "y", "z"), ("qw", "qx", "qy", "qz")
_COLUMN_ALIASES = {"time": "time_s", "t": "time_s", "x_m": "x", "y_m": "y", "z_m": "z"}
_MAX_TIME_STEP_S = 1000.0
_MAX_TOOL_DISTANCE_M = 5.0


def read_frame_times(path: Path, frame_count: int) -> Times:
    table = read_table(path)
    columns = _get_columns(path, table, ("time_s",))
    times_s = columns["time_s"]
    if len(times_s) != frame_count:
        raise BadInput(f"{path} has {len(times_s)} rows, but the recording has {frame_count} frames")
    _check_times(path, times_s, table.line_numbers)
    return times_s


def read_tool_path(path: Path, frame_times_s: Times, default_closed: bool, notes: Notes) -> ToolPaths:
    """Interpolate the tool's pose to the frames. It is NaN at frames outside the table's time span."""
    table = read_table(path)
    columns = _get_columns(path, table, ("time_s", *_POSITION))
    has_orientation = not columns.keys().isdisjoint(_QUATERNION)
    if has_orientation:
        _get_columns(path, table, _QUATERNION)
    pose_names = ("time_s", *_POSITION, *(_QUATERNION if has_orientation else ()))
    if unknown_names := sorted(columns.keys() - {*pose_names, "closed", ""}):
        notes.append(f"ignored unknown columns in {path.name}: {', '.join(unknown_names)}")
    rows = np.flatnonzero(np.isfinite([columns[name] for name in pose_names]).all(0))
    # A logger that polls faster than the arm reports repeats time stamps.
    rows = rows[np.diff(columns["time_s"][rows], append=np.inf) != 0]
    if len(rows) < 2:
        raise BadInput(f"{path} needs at least two rows with numbers in all of {', '.join(pose_names)}")
    times_s, line_numbers = columns["time_s"][rows], table.line_numbers[rows]
    _check_times(path, times_s, line_numbers)
    tips_m = np.column_stack([columns[name][rows] for name in _POSITION])
    if (distance_m := np.abs(tips_m).max()) > _MAX_TOOL_DISTANCE_M:
        raise BadInput(f"{path} has coordinates of up to {distance_m:.0f}; x, y and z must be in metres")

    query_s = frame_times_s.clip(times_s[0], times_s[-1])
    is_covered = np.abs(query_s - frame_times_s) <= np.median(np.diff(times_s))
    if not is_covered.any():
        raise BadInput(
            f"{path} spans {times_s[0]:.3f} to {times_s[-1]:.3f} s, but the frames span "
            f"{frame_times_s[0]:.3f} to {frame_times_s[-1]:.3f} s; both must use one clock"
        )
    frame_tips_m = np.column_stack([np.interp(query_s, times_s, axis_m) for axis_m in tips_m.T])
    frame_tips_m[~is_covered] = np.nan
    closed = np.full(len(query_s), default_closed)
    if "closed" in columns:
        flags = columns["closed"][rows]
        _require_rows(path, np.isin(flags, (0, 1)), line_numbers, "`closed` must be 0, 1, true or false")
        closed = flags[np.searchsorted(times_s, query_s, side="right") - 1] == 1
    rotations = None
    if has_orientation:
        wxyz = np.column_stack([columns[name][rows] for name in _QUATERNION])
        is_unit = np.isclose(np.linalg.norm(wxyz, axis=1), 1, atol=0.1)
        _require_rows(path, is_unit, line_numbers, "qw, qx, qy, qz must be a unit quaternion")
        rotations = Slerp(times_s, Rotation.from_quat(wxyz, scalar_first=True))(query_s).as_matrix()[:, None]
        rotations[~is_covered] = np.nan
    return ToolPaths(frame_tips_m[:, None], (closed & is_covered)[:, None], rotations)


def _get_columns(path: Path, table: Table, required: tuple[str, ...]) -> dict[str, np.ndarray]:
    """Return the columns by normalized name. A table with no header must hold exactly `required`."""
    if table.columns is None:
        if table.values.shape[1] != len(required):
            raise BadInput(f"{path} needs a header row that names its columns: {', '.join(required)}")
        return dict(zip(required, table.values.T, strict=True))
    normalized = [re.sub(r"\W+", "_", name.lower()).strip("_") for name in table.columns]
    names = [_COLUMN_ALIASES.get(name, name) for name in normalized]
    for name in required:
        if names.count(name) != 1:
            problem = "more than one" if name in names else "no"
            raise BadInput(f"{path} has {problem} column `{name}`; its header is {', '.join(table.columns)}")
    return dict(zip(names, table.values.T, strict=True))


def _check_times(path: Path, times_s: Times, line_numbers: np.ndarray) -> None:
    _require_rows(path, np.isfinite(times_s), line_numbers, "time_s must be a number of seconds")
    steps_s = np.diff(times_s)
    _require_rows(path, steps_s > 0, line_numbers[1:], "time_s must be greater than in the previous row")
    if len(steps_s) and (step_s := np.median(steps_s)) >= _MAX_TIME_STEP_S:
        raise BadInput(f"{path}: time_s advances by {step_s:.0f} per row; it must be in seconds")


def _require_rows(path: Path, is_valid: np.ndarray, line_numbers: np.ndarray, requirement: str) -> None:
    if not is_valid.all():
        raise BadInput(f"{path}, line {line_numbers[is_valid.argmin()]}: {requirement}")
