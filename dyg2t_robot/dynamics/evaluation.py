"""Open-loop predictions along recorded tool motion, and their scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from dyg2t_robot.dynamics.cleaning import fill_gaps
from dyg2t_robot.dynamics.clips import Clip, cut
from dyg2t_robot.dynamics.keypoints import KeyPoints
from dyg2t_robot.dynamics.predictor import skin_for
from dyg2t_robot.dynamics.store import Model
from dyg2t_robot.dynamics.windows import KeyTracks, Window, collate
from dyg2t_robot.episodes.tracks import Tracks
from dyg2t_robot.perception.clouds import chamfer_m
from hardware.settings import Points

_EMD_POINTS = 256
_BATCH = 64


@dataclass(frozen=True)
class Prediction:
    """The points that are valid in both frames: as they were, as predicted, and as recorded."""

    first_frame: int
    last_frame: int
    before_m: Points
    predicted_m: Points
    recorded_m: Points
    doubt_m: float = 0.0  # the mean error that the model expects, before calibration

    @property
    def still_error_m(self) -> float:
        return float(np.linalg.norm(self.before_m - self.recorded_m, axis=1).mean())

    @property
    def error_m(self) -> float:
        return float(np.linalg.norm(self.predicted_m - self.recorded_m, axis=1).mean())


def predictions(
    model: Model, tracks: Tracks, horizon: int | None = None, starts: Sequence[int] | None = None
) -> Iterator[Prediction]:
    """One for each whole move, or for each stretch of `horizon` frames. `starts` are first frames."""
    model.require_steps_in(tracks)
    tracks = fill_gaps(tracks)
    keys = KeyPoints.choose(tracks.rest, model.settings)
    key_tracks = KeyTracks.of(keys, tracks.points)
    stretches = [
        found
        for clip in cut(tracks, model.settings.step_s)
        if not clip.fumbled
        for found in _stretches(model, tracks, key_tracks, clip, horizon, starts)
    ]
    for begin in range(0, len(stretches), _BATCH):
        batch = stretches[begin : begin + _BATCH]
        with torch.inference_mode():
            keys_m, doubts_m = model.network.rollout(collate([found[0] for found in batch], model.device)[0])
        for (window, first, last), stepped_m, doubt_m in zip(
            batch, keys_m.cpu().numpy(), doubts_m[:, -1].mean(1).tolist(), strict=True
        ):
            if (valid := tracks.valid[first] & tracks.valid[last]).any():
                before_m, end_m = tracks.points[first], window.keys_at(tracks.times[[last]], stepped_m)
                predicted_m = (
                    skin_for(model, keys, before_m, valid)(keys_m.new_tensor(end_m))[0].cpu().numpy()
                )
                yield Prediction(
                    first, last, before_m[valid], predicted_m, tracks.points[last, valid], doubt_m
                )


def _stretches(
    model: Model,
    tracks: Tracks,
    key_tracks: KeyTracks,
    clip: Clip,
    horizon: int | None,
    starts: Sequence[int] | None,
) -> Iterator[tuple[Window, int, int]]:
    """Each window, with its first frame and the one that it predicts."""
    if (begin := clip.first_known(model.settings)) is None:
        return
    span = horizon or max(len(clip.frames) - 1 - begin, 1)
    for row in range(begin, len(clip.frames) - span, span if starts is None else 1):
        if starts is None or clip.frames[row] in starts:
            so_far = clip.part(slice(row + span + 1))
            touching = so_far.from_contact(tracks.points[clip.frames[0]]) if row == 0 else so_far
            yield (
                Window.to_end(key_tracks, touching, row, model.settings),
                clip.frames[row],
                so_far.frames[-1],
            )


def emd_m(first_m: Points, second_m: Points) -> float:
    """The mean distance under the best one-to-one matching, on an even subset of at most 256 points."""
    subset = slice(None, None, -(-len(first_m) // _EMD_POINTS))
    distances_m = cdist(first_m[subset], second_m[subset])
    return float(distances_m[linear_sum_assignment(distances_m)].mean())


def score_mm(prediction: Prediction) -> dict[str, float]:
    predicted_m, recorded_m = prediction.predicted_m, prediction.recorded_m
    scores_m = {
        "error_mm": prediction.error_m,
        "still_error_mm": prediction.still_error_m,
        "chamfer_mm": chamfer_m(predicted_m, recorded_m),
        "emd_mm": emd_m(predicted_m, recorded_m),
    }
    return {name: 1000 * float(value_m) for name, value_m in scores_m.items()}


def means_of(rows: list[dict[str, float]]) -> dict[str, float]:
    """The mean of each score over the rows that have it."""
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: float(np.mean([row[name] for row in rows if name in row])) for name in names}
