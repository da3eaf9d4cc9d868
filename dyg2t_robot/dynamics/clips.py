"""Cuts tracks into clips, and clips into the model's steps."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from jaxtyping import Bool, Float, Int, Real
from scipy.ndimage import maximum_filter1d, median_filter

from dyg2t_robot.dynamics.rollouts import HISTORY
from dyg2t_robot.dynamics.tools import first_contact, taken_points
from dyg2t_robot.episodes.tracks import Tracks
from dyg2t_robot.settings import ModelSettings

Indices = Int[np.ndarray, " n"]
Rows = Real[np.ndarray, " n"]  # A step by time may end between two frames.

_MIN_VALID_SHARE = 0.5
_SLIPPED_M = 0.005
_JUMP_M, _JUMP_RATIO = 0.005, 5.0
_PAUSE_FRAMES = 3.5


@dataclass(frozen=True)
class Clip:
    """A run of trusted frames: one move, which begins at rest, or a stretch of a file that marks none."""

    frames: Indices
    times_s: Float[np.ndarray, " frames"]
    tools_m: Float[np.ndarray, "frames tools 3"]
    held: Bool[np.ndarray, "frames tools"]
    tool_radius_m: Float[np.ndarray, " tools"]
    from_rest: bool
    taken: Int[np.ndarray, "frames tools"] | None = None  # the point that each tool holds, or will hold next
    wxyz: Float[np.ndarray, "frames tools 4"] | None = None

    @property
    def fumbled(self) -> bool:
        """Whether a move's grasp slipped, so that the tool went on without the object."""
        if not (self.from_rest and self.held[0].any()):
            return False
        strides_m = np.linalg.norm(np.diff(self.tools_m, axis=0), axis=-1)
        return bool(strides_m[~self.held[1:] & self.held[0]].sum() > _SLIPPED_M)

    def part(self, rows: slice | Indices) -> Self:
        names = "frames", "times_s", "tools_m", "held", "taken", "wxyz"
        return replace(
            self, **{name: part[rows] for name in names if (part := getattr(self, name)) is not None}
        )

    def from_contact(self, points_m: Float[np.ndarray, "points 3"]) -> Self:
        """Skip the approach of a lone pusher to an object at rest. One frame is left if they never touch."""
        if not self.from_rest or len(self.tool_radius_m) != 1 or not self.tool_radius_m[0] or self.held.any():
            return self
        strokes_m = torch.as_tensor(np.stack([self.tools_m[:-1, 0], self.tools_m[1:, 0]], 1))
        shares = first_contact(
            torch.as_tensor(points_m)[None], strokes_m, float(self.tool_radius_m[0])
        ).numpy()
        if (shares == 1).all():
            return self.part(slice(1))
        met = int((shares < 1).argmax())
        clip = self.part(np.r_[0, met + 1 : len(self.frames)])
        for skipped, whole in ((clip.tools_m, self.tools_m), (clip.times_s, self.times_s)):
            skipped[0] = whole[met] + shares[met] * (whole[met + 1] - whole[met])
        return clip

    def first_known(self, settings: ModelSettings) -> int | None:
        """The first row with a whole history. None if the clip is too short to have one."""
        if self.from_rest:
            return 0
        marks = self.steps(settings)
        return int(np.ceil(marks[HISTORY - 1])) if len(marks) >= HISTORY else None

    def rows_at(self, times_s: Float[np.ndarray, " n"]) -> Rows:
        return np.interp(times_s, self.times_s, np.arange(len(self.times_s))).round(3)

    @cached_property
    def _travel_m(self) -> tuple[Float[np.ndarray, " frames-1"], float]:
        """How far the tools have come halfway between each two frames, and in all."""
        strides_m = np.linalg.norm(np.diff(self.tools_m, axis=0), axis=-1).max(1, initial=0)
        travel_m = np.concatenate([[0], np.cumsum(strides_m)])
        return (travel_m[1:] + travel_m[:-1]) / 2, float(travel_m[-1])

    def steps(self, settings: ModelSettings, scale: float = 1.0, phase: float = 0.0) -> Rows:
        """The rows at which steps begin and end.

        `scale` stretches steps that go by travel. Those that go by time begin up to `phase` of a step late.
        """
        if settings.step_by != "time":
            halfways_m, whole_m = self._travel_m
            count = max(math.ceil(whole_m / (scale * settings.step_m)), 1)
            inner = halfways_m.searchsorted(np.arange(1, count) * (whole_m / count))
            return np.array(sorted({0, *inner.tolist(), len(halfways_m)}))
        if settings.step_s is None:
            return np.arange(len(self.frames))
        first = int(self.rows_at(self.times_s[:1] + phase * settings.step_s)[0])
        return self.rows_at(
            np.arange(self.times_s[first], self.times_s[-1] + settings.step_s / 100, settings.step_s)
        )


def cut(tracks: Tracks, step_s: float | None = None) -> list[Clip]:
    """A filled file that marks no moves runs on through gaps of up to `step_s`, or of a few frames."""
    trusted, broken = tracks.valid.mean(1) >= _MIN_VALID_SHARE, np.zeros(len(tracks.times) - 1, bool)
    move = np.zeros(len(tracks.times), int) if tracks.move is None else tracks.move
    if tracks.move is None and trusted.sum() > 1:
        seen = np.flatnonzero(trusted)
        longest_s = max(step_s or 0, _PAUSE_FRAMES * np.median(np.diff(tracks.times)))
        bridged = np.diff(tracks.times[seen]) <= longest_s
        bridged &= ~_jumps(tracks.points[seen], tracks.times[seen])
        trusted[seen[0] : seen[-1]] |= np.repeat(bridged, np.diff(seen))
        broken[seen[:-1][~bridged]] = True
    labels, clips = np.where(trusted, move, -1), []
    for frames in np.split(np.arange(len(move)), np.flatnonzero((np.diff(labels) != 0) | broken) + 1):
        if labels[first := frames[0]] >= 0 and len(frames) > 1:
            from_rest = tracks.move is not None and (first == 0 or move[first - 1] != move[first])
            rest = tracks.times[frames], tracks.tools[frames], tracks.grasped[frames], tracks.tool_radius
            taken = grasped_points(tracks.points[frames], *rest[1:3])
            wxyz = None if tracks.tool_wxyz is None else tracks.tool_wxyz[frames]
            clips.append(Clip(frames, *rest, bool(from_rest), taken, wxyz))
    return clips


def _jumps(
    points_m: Float[np.ndarray, "frames points 3"], times_s: np.ndarray
) -> Bool[np.ndarray, " frames-1"]:
    """Where the scene was reset: the object goes far faster than just before and just after."""
    moved_m = np.linalg.norm(np.diff(points_m, axis=0), axis=-1).mean(1)
    speeds = moved_m / np.diff(times_s)
    around = maximum_filter1d(median_filter(speeds, 5, mode="mirror"), 3)
    return (moved_m > _JUMP_M) & (speeds > _JUMP_RATIO * around)


def grasped_points(
    points_m: Float[np.ndarray, "frames points 3"],
    tools_m: Float[np.ndarray, "frames tools 3"],
    held: Bool[np.ndarray, "frames tools"],
) -> Int[np.ndarray, "frames tools"] | None:
    if not held.any():
        return None
    taken = np.zeros(held.shape, int)
    closing = np.diff(held.astype(int), axis=0, prepend=0) > 0
    for frame, tool in zip(*np.nonzero(closing), strict=True):
        since = np.flatnonzero(held[:frame, tool]).max(initial=-1) + 1
        at_m = torch.as_tensor(points_m[frame][None]), torch.as_tensor(tools_m[frame, tool][None])
        taken[since:, tool] = int(taken_points(*at_m))
    return taken
