"""Cuts a continuous tool path into pushes and grasps."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from jaxtyping import Bool, Float
from scipy.ndimage import find_objects, label, maximum_filter1d, minimum_filter1d, uniform_filter1d

from hardware.settings import Points

# The tool is at rest if it stays within this range on each axis for this duration.
_REST_RANGE_M, _REST_DURATION_S = 0.002, 0.3
_MAX_PUSH_HEIGHT_M = 0.04  # above the tool's lowest position; any higher motion is travel between moves
_MIN_TRAVEL_M = 0.01
_SMOOTHING_DURATION_S = 0.1  # At a high frame rate, noise decides the direction of a single step.


@dataclass(frozen=True)
class MoveSegment:
    kind: Literal["push", "grasp"]
    frames: slice


def segment_moves(
    times_s: Float[np.ndarray, " frames"], tips_m: Points, closed: Bool[np.ndarray, " frames"]
) -> list[MoveSegment]:
    """Return the moves in time order. `tips_m` is NaN where it is unknown.

    A grasp lasts from closing to opening; a gripper that never opens is cut at its rests.
    A push is a stretch of low, mainly horizontal motion between rests.
    """
    is_known = np.isfinite(tips_m).all(1)
    if is_known.sum() < 2:
        return []
    is_moving = _find_moving_steps(times_s, tips_m) & is_known[:-1] & is_known[1:]
    is_closed = closed[:-1] & closed[1:]
    grasp_steps = is_closed & is_moving if closed[is_known].all() else is_closed
    segments = [MoveSegment("grasp", frames) for frames in _find_runs(grasp_steps)]
    is_pushing = ~closed & (tips_m[:, 2] < np.nanmin(tips_m[:, 2]) + _MAX_PUSH_HEIGHT_M)
    smoothed_step_count = max(int(_SMOOTHING_DURATION_S / np.median(np.diff(times_s))), 1)
    for frames in _find_runs(is_moving & is_pushing[:-1] & is_pushing[1:]):
        # Trim the descent before the stroke and the ascent after it.
        steps_m = uniform_filter1d(np.diff(tips_m[frames], axis=0), smoothed_step_count, axis=0)
        horizontal = np.flatnonzero(np.linalg.norm(steps_m[:, :2], axis=1) > np.abs(steps_m[:, 2]))
        if len(horizontal):
            first, last = (frames.start + horizontal[[0, -1]]).tolist()
            segments.append(MoveSegment("push", slice(first, last + 2)))
    moves = [
        item for item in segments if np.linalg.norm(np.ptp(tips_m[item.frames], axis=0)) >= _MIN_TRAVEL_M
    ]
    return sorted(moves, key=lambda item: item.frames.start)


def _find_moving_steps(times_s: Float[np.ndarray, " frames"], tips_m: Points) -> Bool[np.ndarray, " steps"]:
    """A range over a window, unlike a speed between frames, tolerates noise at any frame rate."""
    step_count = min(math.ceil(_REST_DURATION_S / np.median(np.diff(times_s)) - 1e-6), len(times_s) - 1)
    step_count, tips_m = max(step_count, 1), np.nan_to_num(tips_m)
    forward = {"size": step_count + 1, "axis": 0, "origin": -((step_count + 1) // 2), "mode": "nearest"}
    ranges_m = maximum_filter1d(tips_m, **forward) - minimum_filter1d(tips_m, **forward)
    starts_rest = (ranges_m.max(1) < _REST_RANGE_M)[:-1]
    return np.convolve(starts_rest, np.ones(step_count))[: len(starts_rest)] == 0


def _find_runs(steps: Bool[np.ndarray, " steps"]) -> list[slice]:
    """Return the frames of each run of true steps. Step i leads from frame i to frame i + 1."""
    return [slice(run.start, run.stop + 1) for (run,) in find_objects(label(steps)[0])]
