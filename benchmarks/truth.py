"""Scores tracks and predictions against the simulator's truth."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.spatial import KDTree

from dyg2t_robot.dynamics.evaluation import Prediction, predictions
from dyg2t_robot.dynamics.store import Model
from dyg2t_robot.episodes.tracks import Tracks
from hardware.pinhole import Pinhole

Paths = Float[np.ndarray, "frames points 3"]

_THRESHOLDS = {"mm": (2, 4, 8, 16, 32), "px": (1, 2, 4, 8, 16)}


def true_tracks(episode: Path, times_s: np.ndarray, began_m: np.ndarray) -> Paths:
    """For each track, the material point that it began on, less their first offset."""
    truth = np.load(episode / "truth.npz")
    points_m = truth["points"][np.searchsorted(truth["times"], times_s)]
    followed_m = points_m[:, KDTree(points_m[0]).query(began_m)[1]]
    return followed_m - followed_m[0] + began_m


class ScoredMove(NamedTuple):
    """A predicted point is scored against where its true material point ends up."""

    prediction: Prediction
    true_m: Float[np.ndarray, "2 points 3"]  # before and after
    errors_mm: Float[np.ndarray, " points"]
    still_mm: Float[np.ndarray, " points"]


def scored_moves(model: Model, data: Path, tracks: Tracks) -> Iterator[ScoredMove]:
    true_m = true_tracks((data / tracks.name).parent, tracks.times, tracks.points[0])
    for found in predictions(model, tracks):
        ends_m = true_m[[found.first_frame, found.last_frame]]
        errors_m = (
            np.linalg.norm(guess_m - ends_m[1], axis=1) for guess_m in (found.predicted_m, found.before_m)
        )
        yield ScoredMove(found, ends_m, *(1000 * error_m for error_m in errors_m))


def mean_errors(moves: Sequence[ScoredMove]) -> dict[str, Any]:
    return {
        "error_mm": np.mean([move.errors_mm for move in moves]),
        "median_move_mm": np.median([move.errors_mm.mean() for move in moves]),
        "still_error_mm": np.mean([move.still_mm for move in moves]),
        "moves": len(moves),
    }


def track_errors(
    episode: Path, times_s: np.ndarray, points_m: Paths, cameras: Iterable[Pinhole] = ()
) -> dict[str, float]:
    """Errors are the mean over tracks of their median over frames; δ is the share within five thresholds."""
    true_m = true_tracks(episode, times_s, points_m[0])
    errors = {"mm": 1000 * np.linalg.norm(points_m - true_m, axis=-1)}
    apart_px = [
        (c.project(points_m.reshape(-1, 3)) - c.project(true_m.reshape(-1, 3)))[:, :2] for c in cameras
    ]
    if apart_px:
        errors["px"] = np.hstack([np.linalg.norm(px, axis=1).reshape(len(times_s), -1) for px in apart_px])
    scores = {"last_frame_mm": errors["mm"][-1].mean()}
    for unit, error in errors.items():
        scores[f"error_{unit}"] = np.median(error, axis=0).mean()
        scores[f"delta_{unit}"] = 100 * np.mean(error[..., None] < _THRESHOLDS[unit])
    return {name: float(score) for name, score in scores.items()}
