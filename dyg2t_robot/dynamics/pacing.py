"""Settles the settings that depend on the recordings: how to step, what to sense, how many key points."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.constants import g as gravity_m_s2
from scipy.ndimage import minimum_filter1d
from scipy.signal import savgol_filter

from dyg2t_robot.dynamics.cleaning import fill_gaps
from dyg2t_robot.dynamics.keypoints import KeyPoints
from dyg2t_robot.episodes.tracks import Tracks
from dyg2t_robot.settings import ModelSettings

_FILES, _POINTS, _STARTS = 8, 64, 200
_LAGS = np.unique(np.geomspace(1, 2000, 60).round().astype(int))
_OF_STEP = 0.125  # The last velocity says much of the next, but only over a short step.
_OF_RANGE = 0.3  # A swing then takes about ten steps.
_MIN_STEPS = 14  # in a file
_FALL_FRAMES, _FLOOR_M = 5, 0.02
_SPRUNG_KEYS = 24  # With fewer, a long body is a mere line of springs.
_ALL_LINKED = 1000.0  # Springs rest at the straight distances.


def suited_to(files: Sequence[Tracks], settings: ModelSettings) -> dict[str, Any]:
    """The model's settings that the data decides."""
    sample = [fill_gaps(file) for file in files[:: -(-len(files) // _FILES)]]
    tools, marks_moves, holds, turns = np.array(
        [
            (file.tools.shape[1] > 0, file.move is not None, file.grasped.any(), file.tool_wxyz is not None)
            for file in files
        ]
    ).T
    by_moves = settings.step_by == "auto" and all(marks_moves)
    by_travel = all(tools) and (by_moves or settings.step_by == "travel")
    bounces = not any(tools) and (all(map(_falls, sample)) if settings.bounces is None else settings.bounces)
    return (_time_steps(sample, settings) if not (by_travel or settings.step_s) else {}) | {
        "bounces": bounces,
        "link_spacings": _ALL_LINKED if bounces else settings.link_spacings,
        "step_by": "travel" if by_travel else "time",
        "inertia": not by_travel if settings.inertia is None else settings.inertia,
        "senses_contact": settings.senses_contact and any(tools),
        "senses_grasp": settings.senses_grasp or any(holds),
        "senses_turns": settings.senses_turns or any(holds & turns),
        "key_spacing_m": _spacing_m(sample, settings, _SPRUNG_KEYS * bounces),
    }


def _falls(file: Tracks) -> bool:
    """Whether the object keeps above the floor, and mostly falls freely when it is clear of it."""
    lowest_m = np.quantile(file.points[..., 2], 0.01, axis=1)
    if len(lowest_m) < _FALL_FRAMES or lowest_m.min() < -_FLOOR_M:
        return False
    frame_s = np.median(np.diff(file.times))
    rises_m_s2 = savgol_filter(file.points[..., 2].mean(1), _FALL_FRAMES, 2, deriv=2, delta=frame_s)
    clear = minimum_filter1d(lowest_m, _FALL_FRAMES) > _FLOOR_M
    return bool(clear.any() and np.isclose(np.median(rises_m_s2[clear]), -gravity_m_s2, rtol=0.3))


def _time_steps(files: list[Tracks], settings: ModelSettings) -> dict[str, float]:
    """The longest time in which the object moves little, also beside how far it ever goes.

    Where the frames allow such fine steps, `step_m` shrinks too, since it scales the network's output.
    """
    found, motion_m = [], _OF_STEP * settings.step_m
    for file in (file for file in files if len(file.times) > 1):
        points_m = file.points[:, :: -(-file.points.shape[1] // _POINTS)]
        lags, every = _LAGS[max(len(points_m) // 2, 1) >= _LAGS], len(points_m) // _STARTS + 1
        apart_m = (np.linalg.norm(points_m[lag::every] - points_m[:-lag:every], axis=-1) for lag in lags)
        moved_m = np.maximum.accumulate([np.quantile(np.quantile(m, 0.9, axis=1), 0.75) for m in apart_m])
        fine = (moved_m <= min(motion_m, _OF_RANGE * moved_m[-1])) & (lags * _MIN_STEPS <= len(points_m))
        chosen = max(fine.sum() - 1, 0)
        found.append((lags[chosen] * np.median(np.diff(file.times)), moved_m[chosen]))
    step_s, stride_m = sorted(found)[len(found) // 2] if found else (1.0, np.inf)
    step_m = settings.step_m if stride_m > 2 * motion_m else max(2 * stride_m, motion_m)
    return {"step_s": float(f"{step_s:.6g}"), "step_m": float(f"{step_m:.3g}")}


def _spacing_m(files: list[Tracks], settings: ModelSettings, wanted: int) -> float:
    """The given spacing, or the nearest that gives an allowed number of key points."""
    fewest, most = (min(count, *(file.points.shape[1] for file in files)) for count in settings.key_counts)
    fewest = min(max(fewest, wanted), most)

    def excess(spacing_m: float) -> float:
        spaced = settings.model_copy(update={"key_spacing_m": spacing_m})
        count = np.mean([KeyPoints.count(file.rest, spaced) for file in files])
        return float(count - np.clip(count, fewest, most))

    spacing_m, factor = settings.key_spacing_m, 2.0
    tried = {spacing_m: (first := excess(spacing_m))}
    while tried[spacing_m] and factor > 1.01 and len(tried) < 20:
        spacing_m = float(f"{spacing_m * factor ** np.sign(tried[spacing_m]):.4g}")
        tried[spacing_m] = excess(spacing_m)
        # Once past the allowed counts, close in on them.
        if any(found * first <= 0 for found in tried.values()):
            factor = factor**0.5
    return min(tried, key=lambda key: abs(tried[key]))
