"""PGND's tools. It stores a tool's axes as rows, which is the transpose of its rotation."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float

from dyg2t_robot.errors import BadInput
from dyg2t_robot.importers.parsing import numbered, read_table, shaped
from dyg2t_robot.importers.source import Files, Notes, ToolPaths, each

_OPEN_COUNTS = 800
_CLOSED_BELOW = 0.5  # of the full opening
_MAX_GAP_S = 0.5


def clip_tools(folder: Path, frames: int, tip_offset_m: float) -> ToolPaths:
    def table(name: str, columns: int | str) -> np.ndarray:
        return shaped(name, read_table(folder / name), frames, columns)

    tips_m = table("eef_traj.txt", "3G").reshape(frames, -1, 3) + np.array([0, 0, tip_offset_m])
    count, closed, turns = tips_m.shape[1], np.ones(tips_m.shape[:2], bool), None
    if (folder / "eef_gripper.txt").exists():
        closed = table("eef_gripper.txt", count) < _CLOSED_BELOW
    if (folder / "eef_rot.txt").exists():
        turns = table("eef_rot.txt", 9 * count).reshape(frames, count, 3, 3).mT
    return ToolPaths(tips_m, closed, turns)


def sampled_tools(robot: Path, numbers: Sequence[int], notes: Notes) -> ToolPaths:
    """A processed episode has a file for each frame."""
    return _read(robot, each(numbered(robot, "#.txt"), numbers), notes)


def interpolated_tools(robot: Path, times_s: Float[np.ndarray, " frames"], notes: Notes) -> ToolPaths:
    """A raw recording names each sample by its time. Orientation and fingers are the nearer sample's."""
    named = sorted((float(p.stem), p) for p in robot.glob("*.txt") if re.fullmatch(r"\d+(\.\d+)?", p.stem))
    if len(named) < 2:
        raise BadInput(f"{robot} holds no samples of the robot")
    at_s = np.array([time_s for time_s, _ in named])
    after = np.searchsorted(at_s, times_s).clip(1, len(at_s) - 1)
    gap_s = at_s[after] - at_s[after - 1]
    share = (times_s - at_s[after - 1]) / gap_s
    # Only the samples around each frame are read: one folder serves all of a day's episodes.
    around = _read(robot, [named[index][1] for index in np.r_[after - 1, after]], notes)
    (before_m, after_m), nearer = (
        np.split(around.tips_m, 2),
        np.arange(len(share)) + len(share) * (share > 0.5),
    )
    is_covered = ((np.abs(share - 0.5) <= 1) & (gap_s <= _MAX_GAP_S)) | (
        np.abs(share - share.round().clip(0, 1)) < 1e-3
    )
    tips_m = before_m + np.where(is_covered, share.clip(0, 1), np.nan)[:, None, None] * (after_m - before_m)
    turns = None if around.source_from_tool is None else around.source_from_tool[nearer]
    return ToolPaths(tips_m, around.grasped[nearer], turns)


def _rows(path: Path) -> Float[np.ndarray, "rows 3"]:
    """NumPy saves a lone tip as a column."""
    table = read_table(path)
    return shaped(path, table.T if table.shape == (3, 1) else table, "rows", 3)


def _read(robot: Path, files: Files, notes: Notes) -> ToolPaths:
    """A file has one row, a tip; or for each arm a tip and three axes, and then a row of openings."""
    tables, errors = {}, []
    for path in filter(None, dict.fromkeys(files)):
        try:
            tables[path] = _rows(path)
        except BadInput as error:
            errors.append(error)
    if (rows := max(map(len, tables.values()), default=0)) not in (1, 5, 9):
        raise BadInput(f"{robot} holds no samples of the robot with 1, 5 or 9 rows")
    whole = {path: table for path, table in tables.items() if len(table) == rows}
    if damaged := len(errors) + len(tables) - len(whole):
        notes.append(f"{damaged} of the robot's files are damaged")
    samples = np.array([whole[path] if path in whole else np.full((rows, 3), np.nan) for path in files])
    if rows == 1:
        return ToolPaths(samples, np.ones((len(files), 1), bool))
    arms = samples[:, :-1].reshape(len(files), -1, 4, 3)
    closed = samples[:, -1, : arms.shape[1]] < _CLOSED_BELOW * _OPEN_COUNTS
    return ToolPaths(arms[:, :, 0], closed, arms[:, :, 1:].mT)
