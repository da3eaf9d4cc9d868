"""Key points: the few nodes that stand for the dense tracks."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
from jaxtyping import Float, Int
from scipy.sparse import csr_array
from scipy.sparse.csgraph import shortest_path
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from dyg2t_robot.perception.clouds import connected_graph, farthest_points, group_means
from dyg2t_robot.settings import ModelSettings
from hardware.settings import Points

_MAX_CANDIDATES = 1000
_MAX_KEYS = 256
_CROWDED = 8


@dataclass(frozen=True)
class KeyPoints:
    """Chosen once, on the rest shape: a key point keeps its identity and never spans two touching parts."""

    rest_m: Points
    averaging: csr_array  # (keys, points)
    patch_index: Int[np.ndarray, "keys patch"]
    geodesic_m: Float[np.ndarray, "keys keys"]
    from_points_m: Float[np.ndarray, "points keys"]  # also through the object

    @classmethod
    def choose(cls, rest_m: Points, settings: ModelSettings, scale: float = 1.0, first: int = 0) -> Self:
        """`scale` multiplies the spacing, and `first` seeds the sampling."""
        spacing_m, count = scale * settings.key_spacing_m, len(rest_m)
        members, labels = _members(rest_m, settings, spacing_m, first)
        weights = (1 / np.bincount(labels)[labels]).astype(np.float32)
        averaging = csr_array((weights, (labels, members)), shape=(labels.max() + 1, count))
        keys_m = averaging @ rest_m
        ranks = np.minimum(np.arange(settings.patch_points), count - 1) + 1
        patch_index = KDTree(rest_m).query(keys_m, ranks)[1]
        if settings.senses_contact:
            owner = KDTree(keys_m).query(rest_m)[1]
            patch_index = np.stack(
                [_covering(rest_m, owner == key, near) for key, near in enumerate(patch_index)]
            )
        link_m = settings.link_spacings * spacing_m
        geodesic_m = shortest_path(connected_graph(keys_m, link_m), directed=False).astype(np.float32)
        direct_m = cdist(rest_m, keys_m).astype(np.float32)
        by_nearest_m = direct_m.min(1, keepdims=True) + geodesic_m[direct_m.argmin(1)]
        return cls(
            rest_m, averaging, patch_index, geodesic_m, np.where(direct_m < link_m, direct_m, by_nearest_m)
        )

    @staticmethod
    def count(rest_m: Points, settings: ModelSettings) -> int:
        return int(_members(rest_m, settings, settings.key_spacing_m, 0)[1].max()) + 1

    def locate(self, points_m: Float[np.ndarray, "frames points 3"]) -> Float[np.ndarray, "frames keys 3"]:
        by_point_m = np.swapaxes(points_m, 0, 1).reshape(self.averaging.shape[1], -1)
        keys_m = (self.averaging @ by_point_m).reshape(-1, len(points_m), 3)
        return keys_m.swapaxes(0, 1).astype(np.float32, order="C")

    def patches(
        self, points_m: Float[np.ndarray, "frames points 3"], keys_m: np.ndarray | None = None
    ) -> Float[np.ndarray, "frames keys patch 3"]:
        """Each key point's nearest raw points, as offsets from it. `keys_m` saves locating them again."""
        keys_m = self.locate(points_m) if keys_m is None else keys_m
        return (points_m[:, self.patch_index] - keys_m[:, :, None]).astype(np.float32)


def _members(
    rest_m: Points, settings: ModelSettings, spacing_m: float, first: int
) -> tuple[Int[np.ndarray, " members"], Int[np.ndarray, " members"]]:
    """The points that make up key points, and the one that each belongs to."""
    if settings.key_points == "farthest":
        members = farthest_points(rest_m, 0.7 * spacing_m, first)
        return members, np.arange(len(members))
    return np.arange(len(rest_m)), _cluster(rest_m, spacing_m, 1.5 * settings.key_spacing_m, first)


def _covering(
    rest_m: Points, own: np.ndarray, nearest: Int[np.ndarray, " patch"]
) -> Int[np.ndarray, " patch"]:
    """A patch that spans a key point's whole part, as seen from above."""
    members = np.union1d(np.flatnonzero(own), nearest[:1])
    return np.resize(members[farthest_points(rest_m[members] * [1, 1, 0], 0, 0, len(nearest))], len(nearest))


@lru_cache(16)
def _blurred(candidates: bytes, blur_m: float) -> Points:
    """Draws a thick tube onto its axis, so that thickness adds no key points. Samplings share it."""
    candidates_m = np.frombuffer(candidates, np.float32).reshape(-1, 3)
    near = (cdist(candidates_m, candidates_m, "sqeuclidean") < blur_m**2).astype(np.float32)
    crowd = near.sum(1, keepdims=True)
    return np.where(crowd > _CROWDED, near @ candidates_m / crowd, candidates_m)


def _cluster(rest_m: Points, spacing_m: float, blur_m: float, first: int) -> Int[np.ndarray, " points"]:
    """Labels of clusters that are about `spacing_m` long."""
    drawn_m = _blurred(rest_m[:: -(-len(rest_m) // _MAX_CANDIDATES)].astype(np.float32).tobytes(), blur_m)
    # Farthest point sampling halves its gaps, so the count would jump; packing outward follows the size.
    chosen, distance_m = [first % len(drawn_m)], np.full(len(drawn_m), np.inf)
    while True:
        distance_m = np.minimum(distance_m, np.linalg.norm(drawn_m - drawn_m[chosen[-1]], axis=1))
        if distance_m.max() < 0.6 * spacing_m:
            break
        # Across a gap, a point that is already covered would be nearer to one spacing than any other.
        chosen.append(
            int(np.where(distance_m < 0.6 * spacing_m, np.inf, np.abs(distance_m - spacing_m)).argmin())
        )
    centres_m = (
        drawn_m[chosen]
        if 3 <= len(chosen) <= _MAX_KEYS
        else rest_m[farthest_points(rest_m, 0.7 * spacing_m, first)]
    )
    for _ in range(4):
        labels = KDTree(centres_m).query(rest_m)[1]
        centres_m = group_means(rest_m, labels)
    return np.unique(labels, return_inverse=True)[1]
