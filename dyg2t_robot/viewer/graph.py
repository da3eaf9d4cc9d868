"""The key points of an object, and the links between them."""

from functools import lru_cache

import numpy as np
from jaxtyping import Int

from dyg2t_robot.dynamics.keypoints import KeyPoints
from dyg2t_robot.settings import ModelSettings
from dyg2t_robot.viewer.moments import Tracked
from hardware.settings import Points

Links = Int[np.ndarray, "links 2"]

_CLEAR_M = 0.004


def graph_of(tracked: Tracked, settings: ModelSettings) -> tuple[KeyPoints, Links]:
    """Chosen once for each rest shape, so that they stay the same from frame to frame."""
    return _graph(tracked.rest_m.astype(float).tobytes(), settings)


def on_top(keys: KeyPoints, points_m: Points) -> Points:
    """Key points lie inside the object, where nobody would see them, so each is drawn above its part."""
    members = keys.averaging
    tops_m = np.maximum.reduceat(points_m[members.indices, 2], members.indptr[:-1])
    return np.column_stack([(members @ points_m)[:, :2], tops_m + _CLEAR_M])


@lru_cache(8)
def _graph(rest: bytes, settings: ModelSettings) -> tuple[KeyPoints, Links]:
    keys = KeyPoints.choose(np.frombuffer(rest).reshape(-1, 3).copy(), settings)
    # Gabriel's graph, by distance through the object. All of a cloth's links would paint it black.
    apart_m2 = keys.geodesic_m**2 + np.diag(np.full(len(keys.geodesic_m), np.inf))
    around_m2 = np.array([(row_m2[:, None] + apart_m2).min(0) for row_m2 in apart_m2])
    return keys, np.argwhere(np.triu(apart_m2 < around_m2, 1))
