"""Small operations on point clouds."""

import numpy as np
from jaxtyping import Float, Int
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from scipy.spatial import Delaunay, KDTree

from hardware.arrays import cast, library
from hardware.settings import Points

Cloud = Float[np.ndarray, "points d"]

_MIN_SAMPLES, _MAX_SAMPLES = 3, 256


def voxel_labels(points: Cloud, size_m: float) -> Int[np.ndarray, " points"]:
    """Numbers the occupied voxels from 0, and gives each point its voxel's number."""
    xp, keys = library(points), 0
    for cells in cast(xp.floor(points / size_m), "int64").T:
        cells = cells - cells.min()
        keys = keys * (cells.max() + 1) + cells
    return xp.unique(keys, return_inverse=True)[1]


def group_means(points: Cloud, labels: Int[np.ndarray, " points"]) -> Cloud:
    """The mean of each label that occurs, in the labels' order."""
    xp = library(points)
    counts = xp.bincount(labels)
    occurs = counts > 0
    return (
        xp.column_stack([xp.bincount(labels, column)[occurs] for column in points.T]) / counts[occurs, None]
    )


class Neighbours:
    """Finds the nearest of these points: by a tree on the host, and by every distance on a GPU."""

    def __init__(self, points: Cloud) -> None:
        self.points = points
        # A tree that answers few queries is not worth balancing.
        self._tree = KDTree(points, 32, False, False, False) if isinstance(points, np.ndarray) else None

    def query(self, others: Cloud) -> tuple[Float[np.ndarray, " others"], Int[np.ndarray, " others"]]:
        return self._tree.query(others) if self._tree else library(others).cdist(others, self.points).min(1)


def thin(points: Cloud, size_m: float) -> Cloud:
    """One point for each occupied voxel, which evens out the density."""
    return group_means(points, voxel_labels(points, size_m)) if len(points) else points


def farthest_points(
    points_m: Points, gap_m: float, first: int, most: int = _MAX_SAMPLES
) -> Int[np.ndarray, " samples"]:
    """Farthest point sampling, until no point is more than `gap_m` from a sample."""
    chosen, distance_m = [first], np.full(len(points_m), np.inf)
    while len(chosen) < min(most, len(points_m)):
        distance_m = np.minimum(distance_m, np.linalg.norm(points_m - points_m[chosen[-1]], axis=1))
        if distance_m.max() < gap_m and len(chosen) >= _MIN_SAMPLES:
            break
        chosen.append(int(distance_m.argmax()))
    return np.array(chosen)


def _graph(points: Cloud, pairs: Int[np.ndarray, "pairs 2"]) -> coo_array:
    # The tiny term keeps an edge between coincident points.
    lengths_m = np.linalg.norm(points[pairs[:, 0]] - points[pairs[:, 1]], axis=1) + 1e-9
    return coo_array((lengths_m, tuple(pairs.T)), shape=(len(points), len(points)))


def radius_graph(points: Cloud, radius_m: float) -> coo_array:
    return _graph(points, KDTree(points).query_pairs(radius_m, output_type="ndarray"))


def connected_graph(points: Cloud, radius_m: float) -> coo_array:
    """The radius graph, with its parts joined by the shortest bridges. Edges are stored one way."""
    if len(points) < 200:
        pairs = np.column_stack(np.triu_indices(len(points), 1))
    else:
        starts, neighbours = Delaunay(points, qhull_options="QJ").vertex_neighbor_vertices
        pairs = np.column_stack([np.repeat(np.arange(len(points)), np.diff(starts)), neighbours])
    return radius_graph(points, radius_m).maximum(minimum_spanning_tree(_graph(points, pairs)))


def clusters(points_m: Points, gap_m: float) -> list[Points]:
    """The parts of a cloud that gaps of about `gap_m` separate, largest first."""
    if not len(points_m):
        return []
    voxels = voxel_labels(points_m, gap_m / 3)
    count, labels = connected_components(radius_graph(group_means(points_m, voxels), gap_m), directed=False)
    return sorted((points_m[labels[voxels] == label] for label in range(count)), key=len, reverse=True)


def measure_relative_density(points_m: Points, radius_m: float) -> Float[np.ndarray, " points"]:
    """Each point's neighbor count within `radius_m`, over the median count."""
    counts = KDTree(points_m).query_ball_point(points_m, radius_m, return_length=True)
    return counts / np.median(counts)


def without_haze(points_m: Points, reach_m: float, min_density: float = 0.5) -> Points:
    """Drops points whose relative density is below `min_density`, such as flying pixels."""
    return points_m[measure_relative_density(points_m, reach_m) >= min_density]


def chamfer_m(first: Cloud, second: Cloud) -> float:
    """The sum of the two mean nearest-neighbour distances."""
    return float(KDTree(second).query(first)[0].mean() + KDTree(first).query(second)[0].mean())
