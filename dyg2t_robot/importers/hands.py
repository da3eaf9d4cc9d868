"""Reduces points that were tracked on human hands to one tool a hand."""

import numpy as np
from jaxtyping import Float, Int
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist, squareform

from dyg2t_robot.errors import BadInput
from dyg2t_robot.importers.source import ToolPaths
from hardware.settings import Points

Paths = Float[np.ndarray, "frames points 3"]

_MIN_GAP_M, _GAP_SPACINGS = 0.05, 3.0
_MIN_POINTS = 3
_MIN_SHARE = 0.15  # of the points, for a second hand
_FINGERS_M = 0.03


def hand_tools(points_m: Paths, object_m: Points, count: int | None) -> ToolPaths:
    """A tool is the middle of a hand's points nearest to the object as it begins, and holds throughout."""
    points_m = points_m[:, np.isfinite(points_m).all((0, 2))]
    if points_m.shape[1] < _MIN_POINTS * (count or 1):
        raise BadInput(f"it has only {points_m.shape[1]} hand points that are seen throughout")
    gaps_m, tips_m = KDTree(object_m).query(points_m[0])[0], []
    for hand in _hands(points_m, count):
        reach_m = max(gaps_m[hand].min() + _FINGERS_M, np.sort(gaps_m[hand])[:_MIN_POINTS].max())
        tips_m.append(points_m[:, hand[gaps_m[hand] <= reach_m]].mean(1))
    return ToolPaths(np.stack(tips_m, 1), np.ones((len(points_m), len(tips_m)), bool))


def _hands(points_m: Paths, count: int | None) -> list[Int[np.ndarray, " points"]]:
    """Two hands may touch at first, but only the points of one stay together all the time."""
    apart_m = np.quantile([pdist(frame_m) for frame_m in points_m], 0.9, axis=0)
    if count:
        labels = fcluster(linkage(apart_m, "ward"), count, "maxclust")
    else:
        spacing_m = np.median(np.sort(squareform(apart_m))[:, 1])
        labels = fcluster(linkage(apart_m, "single"), max(_MIN_GAP_M, _GAP_SPACINGS * spacing_m), "distance")
    largest, *others = sorted((np.flatnonzero(labels == one) for one in set(labels)), key=len, reverse=True)
    if not others or (not count and len(others[0]) < _MIN_SHARE * len(labels)):
        return [np.arange(len(labels))]
    # A stray point, such as a fingertip, joins the nearer hand.
    nearer = np.argmin([squareform(apart_m)[hand].min(0) for hand in (largest, others[0])], axis=0)
    return [np.flatnonzero(nearer == nearer[0]), np.flatnonzero(nearer != nearer[0])]
