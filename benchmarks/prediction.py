"""The bundled models on whole moves that they never saw, from tracked input; and those moves' track error."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import ConvexHull

from benchmarks.learning import each_once
from benchmarks.trials import moves_of
from benchmarks.truth import ScoredMove, mean_errors, scored_moves, track_errors
from dyg2t_robot.dynamics.store import Model, load_model
from dyg2t_robot.episodes.tracks import load_tracks
from dyg2t_robot.track import track

_MOVED_MM = 5.0
_FOLDED = 0.8  # A fold leaves at most this share of the area within the cloth's outline.
_ROPES = {"length_m": [0.35, 0.7], "thickness_m": [0.01, 0.035], "stiffness_pa": [6e4, 1.6e5]}
_TOYS = {"length_m": [0.17, 0.24], "stiffness_pa": [1e3, 1e4], "head_stiffness_ratio": [0.4, 5.0]}
_FRICTION = {"friction": [0.45, 0.75]}
# The object, its properties, the number of episodes, and the moves in each.
CASES: dict[str, tuple[str, dict[str, Any], int, int]] = {
    "default_rope": ("rope", {}, 8, 10),
    "rope_family": ("rope", _ROPES | _FRICTION, 8, 10),
    "known_toys": ("toy", _TOYS | _FRICTION | {"shape": ["bear", "fish", "duck"]}, 9, 10),
    "new_toys": ("toy", _TOYS | _FRICTION | {"shape": ["dog", "whale"]}, 6, 10),
    "stiff_cloth": ("cloth", {"stiffness_pa": 3e4}, 12, 5),
    "limp_cloth": ("cloth", {"stiffness_pa": 3e3}, 12, 5),
}


def _folds(move: ScoredMove) -> bool:
    before_m2, after_m2 = (ConvexHull(points_m[:, :2]).volume for points_m in move.true_m)
    return bool(after_m2 < _FOLDED * before_m2)


def _scores(model: Model, data: Path) -> dict[str, Any]:
    moves, tracking = list[ScoredMove](), []
    for tracks in load_tracks(data):
        moves += scored_moves(model, data, tracks)
        tracking.append(track_errors((data / tracks.name).parent, tracks.times, tracks.points))
    errors_mm = np.array([move.errors_mm for move in moves])
    bounds_m = np.array([model.bound_m(move.prediction.doubt_m) or np.nan for move in moves])
    return mean_errors(moves) | {
        "error_of_moved_points_mm": errors_mm[np.array([move.still_mm for move in moves]) > _MOVED_MM].mean(),
        "worst_move_mm": errors_mm.mean(1).max(),
        "bound_mm": 1000 * bounds_m.mean(),
        "within_bound": np.mean(bounds_m >= [move.prediction.error_m for move in moves]),
        "track_error_mm": np.mean([row["error_mm"] for row in tracking]),
        "worst_track_error_mm": max(row["error_mm"] for row in tracking),
        "last_frame_mm": np.mean([row["last_frame_mm"] for row in tracking]),
        **({"folds": mean_errors([*filter(_folds, moves)])} if model.manifest["object"] == "cloth" else {}),
    }


def trial(name: str, folder: Path) -> dict[str, Any]:
    object, properties, episodes, moves = CASES[name]
    seed = 9100 + list(CASES).index(name)
    # Only a rope's tracks gain from the images, which its Gaussians are fitted to.
    track(data := moves_of(folder, object, episodes, moves, seed, object == "rope", **{object: properties}))
    return _scores(load_model(f"bundled:{object}"), data)


def on(scratch: Path, name: str) -> dict[str, Any]:
    return each_once(scratch, "prediction", {name: partial(trial, name)})[name]


def measure(scratch: Path) -> dict[str, Any]:
    return each_once(scratch, "prediction", {name: partial(trial, name) for name in CASES})
