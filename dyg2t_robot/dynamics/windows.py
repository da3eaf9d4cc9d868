"""Stretches of clips as the rollouts that a network takes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from dyg2t_robot.dynamics.clips import Clip, Rows
from dyg2t_robot.dynamics.keypoints import KeyPoints
from dyg2t_robot.dynamics.rollouts import HISTORY, Rollouts
from dyg2t_robot.settings import ModelSettings
from hardware.tube import interpolate

KeyPaths = Float[np.ndarray, "frames keys 3"]


@dataclass(frozen=True)
class KeyTracks:
    """A file's key points in every frame."""

    keys_m: KeyPaths
    patches_m: Float[np.ndarray, "frames keys patch 3"]
    keys: KeyPoints

    @classmethod
    def of(cls, keys: KeyPoints, points_m: Float[np.ndarray, "frames points 3"]) -> Self:
        keys_m = keys.locate(points_m)
        return cls(keys_m, keys.patches(points_m, keys_m), keys)


@dataclass(frozen=True)
class Window:
    """One rollout: `rows` of the clip are the history, ending with the present, and then the future."""

    key_tracks: KeyTracks
    clip: Clip
    rows: Rows
    last_share: float = 1.0  # of a whole step. The tools are taken to go on for the rest of it.

    @classmethod
    def at(cls, key_tracks: KeyTracks, clip: Clip, steps: Rows, first: int, count: int) -> Self:
        """`count` steps on from step `first`. Before the clip begins, the object is taken to be still."""
        wanted = np.arange(first - HISTORY + 1, min(first + count + 1, len(steps)))
        return cls(key_tracks, clip, steps[np.maximum(wanted, 0)])

    @classmethod
    def to_end(cls, key_tracks: KeyTracks, clip: Clip, row: int, settings: ModelSettings) -> Self:
        """From `row` to the clip's last."""
        if settings.step_by == "time" and settings.step_s:
            steps = (clip.times_s[-1] - clip.times_s[row]) / settings.step_s
            count = int(np.ceil(steps - 1e-3))
            rows = clip.rows_at(clip.times_s[row] + settings.step_s * np.arange(1 - HISTORY, count + 1))
            return cls(key_tracks, clip, rows, min(steps - count + 1, 1.0))
        marks = clip.steps(settings)
        past = marks[marks < row]
        rows = np.concatenate([past, row + clip.part(slice(row, None)).steps(settings)])
        return cls.at(key_tracks, clip, rows, len(past), len(rows))

    def keys_at(self, times_s: Float[np.ndarray, " frames"], stepped_m: KeyPaths) -> KeyPaths:
        """The key points at any times, from those that were predicted for the end of each step."""
        rows = self.rows[HISTORY - 1 :]
        knots_s = _between(self.clip.times_s, rows)
        knots_s[-1:] += np.diff(knots_s[-2:]).sum() * (1 / self.last_share - 1)
        began_m = _between(self.key_tracks.keys_m, rows[:1], self.clip.frames)
        path_m = np.concatenate([began_m, stepped_m[: len(rows) - 1]]).reshape(len(rows), -1)
        return interpolate(times_s, knots_s, path_m).reshape(len(times_s), -1, 3)


def _between(values: np.ndarray, rows: Rows, frames: np.ndarray | None = None) -> np.ndarray:
    """`values[frames[rows]]`, for rows that may lie between two."""

    def take(whole: np.ndarray) -> np.ndarray:
        return values[whole if frames is None else frames[whole]]

    if rows.dtype.kind == "i":
        return take(rows)
    below, above = take(np.floor(rows).astype(int)), take(np.ceil(rows).astype(int))
    return below + ((above - below).T * (rows % 1)).T


def collate(
    windows: list[Window], device: torch.device
) -> tuple[Rollouts, Float[torch.Tensor, "batch steps keys 3"]]:
    """Windows with equal numbers of key points and tools as one batch, and the key points to predict."""
    longest = max(HISTORY + 1, *(len(window.rows) for window in windows))
    *columns, wxyz, shares = map(
        np.array, zip(*(_arrays(window, longest) for window in windows), strict=True)
    )
    turning = any(window.clip.wxyz is not None for window in windows)
    turns = _turns_rad(wxyz) / shares[..., None, None] if turning else np.zeros_like(wxyz[:, 1:, :, 1:])
    keys_m, patches_m, geodesic_m, tools_m, held, radius_m, from_grasp_m, turns_rad = (
        torch.as_tensor(column, dtype=torch.float32, device=device) for column in (*columns, turns)
    )
    steps = torch.tensor([len(window.rows) - HISTORY for window in windows], device=device)
    shape = keys_m[:, :HISTORY], patches_m, geodesic_m
    return Rollouts(*shape, tools_m, held, radius_m, steps, from_grasp_m, turns_rad), keys_m[:, HISTORY:]


def _arrays(window: Window, length: int) -> tuple[np.ndarray, ...]:
    tracks, clip, steps = window.key_tracks, window.clip, len(window.rows) - HISTORY
    rows = window.rows[np.minimum(np.arange(length), len(window.rows) - 1)]
    ahead = rows[HISTORY - 1 :]
    nearest = ahead if ahead.dtype.kind == "i" else np.rint(ahead).astype(int)
    tools_m, shares = _between(clip.tools_m, ahead), np.ones(len(ahead) - 1)
    if window.last_share < 1:
        tools_m[steps:] = tools_m[steps - 1] + (tools_m[steps] - tools_m[steps - 1]) / window.last_share
        shares[steps - 1] = window.last_share
    tools = len(clip.tool_radius_m)
    taken = np.zeros(tools, int) if clip.taken is None else clip.taken[nearest[0]]
    return (
        _between(tracks.keys_m, rows, clip.frames),
        tracks.patches_m[clip.frames[nearest[0]]],
        tracks.keys.geodesic_m,
        tools_m,
        clip.held[nearest],
        clip.tool_radius_m,
        tracks.keys.from_points_m[taken].T,
        # Any constant quaternion says that nothing turns.
        np.ones((len(ahead), tools, 4), np.float32) if clip.wxyz is None else _between(clip.wxyz, ahead),
        shares,
    )


def _turns_rad(wxyz: Float[np.ndarray, "batch steps+1 tools 4"]) -> Float[np.ndarray, "batch steps tools 3"]:
    before, after = (
        Rotation.from_quat(ends.reshape(-1, 4), scalar_first=True) for ends in (wxyz[:, :-1], wxyz[:, 1:])
    )
    return (after * before.inv()).as_rotvec().reshape(wxyz[:, 1:, :, 1:].shape)
