"""From raw tracks to ones that a model can learn from (DyG²T B.2.1)."""

from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Float
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from dyg2t_robot.episodes.tracks import Tracks, bridged
from dyg2t_robot.errors import BadInput
from dyg2t_robot.settings import TrainSettings

Paths = Float[np.ndarray, "frames points 3"]

_NEIGHBOURS, _GUIDES = 4, 16
_STRAY_M = 0.02


def fill_gaps(tracks: Tracks) -> Tracks:
    """Drop tracks that are never valid. In a gap, still marked invalid, a point follows its neighbours."""
    if tracks.valid.all():
        return tracks
    if tracks.valid.any(0).sum() <= _NEIGHBOURS:
        raise BadInput(f"{tracks.name} has almost no valid points; move it out of the folder")
    tracks = _keep(tracks, np.any(tracks.valid, axis=0))
    guide_m = _carried_along(bridged(tracks.points, tracks.valid, tracks.times), tracks.valid)
    filled_m = guide_m + bridged(tracks.points - guide_m, tracks.valid, tracks.times)
    return replace(tracks, points=np.where(tracks.valid[..., None], tracks.points, filled_m))


def _carried_along(points_m: Paths, valid: Bool[np.ndarray, "frames points"]) -> Paths:
    """How far each point's neighbours have moved since the first frame, by the steps that were seen."""
    count, fullest_m = points_m.shape[1], points_m[valid.sum(1).argmax()]
    apart_m, index = KDTree(fullest_m).query(fullest_m, range(2, min(_GUIDES + 1, count) + 1))
    weights = (1 / (apart_m + 1e-4) ** 2).astype(np.float32)
    blend = csr_array((weights.ravel(), index.ravel(), index.shape[1] * np.arange(count + 1)), (count, count))
    # Where no neighbour is seen, their interpolated steps still count.
    trust = np.maximum(valid[1:] & valid[:-1], np.float32(1e-4))[..., None]
    sums = np.stack([blend @ step for step in np.concatenate([np.diff(points_m, axis=0) * trust, trust], -1)])
    return np.pad(np.cumsum(sums[..., :3] / sums[..., 3:], 0), ((1, 0), (0, 0), (0, 0)))


def clean(tracks: Tracks, settings: TrainSettings) -> Tracks:
    tracks = fill_gaps(tracks)
    if settings.outliers != "keep":
        by_neighbours = settings.outliers == "neighbours"
        tracks = _keep(
            tracks,
            _follows_neighbours(tracks.points, tracks.rest)
            if by_neighbours
            else _moves_like_the_median(tracks.points),
        )
    points_m = tracks.points.copy()
    for _ in range(settings.smoothing_passes):
        points_m[1:-1] = (points_m[:-2] + points_m[1:-1] + points_m[2:]) / 3
    return replace(tracks, points=points_m)


def _keep(tracks: Tracks, kept: Bool[np.ndarray, " points"]) -> Tracks:
    given = None if tracks.given_rest is None else tracks.given_rest[kept]
    return replace(tracks, points=tracks.points[:, kept], valid=tracks.valid[:, kept], given_rest=given)


def _follows_neighbours(
    points_m: Paths, began_m: Float[np.ndarray, "points 3"]
) -> Bool[np.ndarray, " points"]:
    """A good track keeps its distance from those that began beside it, however far they all go."""
    rest_m, neighbours = KDTree(began_m).query(began_m, range(2, min(_NEIGHBOURS, points_m.shape[1] - 1) + 2))
    axes_m = np.ascontiguousarray(points_m.T)
    apart_m2 = np.add.reduce([np.square(axis_m[neighbours] - axis_m[:, None]) for axis_m in axes_m])
    stretch_m = np.maximum(np.sqrt(apart_m2.max(-1)) - rest_m, rest_m - np.sqrt(apart_m2.min(-1)))
    worst_m = np.median(stretch_m, axis=1)
    return worst_m < _STRAY_M + 5 * np.median(worst_m)


def _moves_like_the_median(points_m: Paths) -> Bool[np.ndarray, " points"]:
    """Eq. 20-22."""
    travel_m = np.linalg.norm(np.diff(points_m, axis=0), axis=-1).sum(0)
    deviation_m = np.abs(travel_m - np.median(travel_m))
    return deviation_m <= 3 * np.median(deviation_m)
