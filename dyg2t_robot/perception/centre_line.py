"""Finds the line that a long, thin cloud follows on the table."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from dyg2t_robot.perception.clouds import connected_graph, group_means, thin
from hardware.settings import Points
from hardware.tube import arc_lengths, resample

_CELL_M = 0.003
_MIN_BIN_M = 0.01
_MAX_HALF_WIDTH_M = 0.03
_FINE_M = 0.001


@dataclass(frozen=True)
class CentreLine:
    line_m: Float[np.ndarray, "vertices 2"]  # from tip to tip
    half_width_m: float

    @property
    def length_m(self) -> float:
        return float(arc_lengths(self.line_m)[-1])

    def axis(self, count: int, radius_m: float) -> Points:
        """The axis of a round-ended tube that lies on the table along this line."""
        return np.column_stack([resample(self.line_m, count, trim_m=radius_m), np.full(count, radius_m)])


def trace(points_m: Points) -> CentreLine | None:
    """None unless the cloud, seen from above, is one open strand that does not touch itself."""
    cells = thin(points_m[:, :2], _CELL_M)
    if len(cells) < 2:
        return None
    spacing_m = float(np.median(KDTree(cells).query(cells, 2)[0][:, 1]))
    graph = connected_graph(cells, max(2.5 * _CELL_M, 1.8 * spacing_m))
    # The farthest cell from any cell is one end, and the farthest from that is the other.
    from_first = dijkstra(graph, False, dijkstra(graph, False, 0).argmax())
    along_m = (from_first - dijkstra(graph, False, from_first.argmax())) / 2
    half_width_m = len(cells) * _CELL_M**2 / np.ptp(along_m) / 2
    for _ in range(4):
        bins = max(2, round(np.ptp(along_m) / max(_MIN_BIN_M, 1.2 * half_width_m)))
        labels = np.minimum((along_m - along_m.min()) / np.ptp(along_m) * bins, bins - 1).astype(int)
        centres = group_means(cells, labels)
        overhang_m = np.ptp(along_m) / bins
        fine = resample(centres, int(np.ptp(along_m) / _FINE_M) + 2, trim_m=-overhang_m)
        aside_m, nearest = KDTree(fine).query(cells)
        along_m, half_width_m = arc_lengths(fine)[nearest], 2 * float(aside_m.mean())
        if np.ptp(along_m) == 0:
            return None
    found = CentreLine(fine[nearest.min() : nearest.max() + 1], half_width_m)
    strays = np.mean(aside_m > 1.5 * half_width_m + _CELL_M)
    # The line through a ring or a fork runs over empty table, or zigzags between the branches.
    astray = np.mean(KDTree(cells).query(found.line_m)[0] > max(2 * _CELL_M, 3 * spacing_m))
    is_thin = half_width_m < min(_MAX_HALF_WIDTH_M, found.length_m / 10)
    is_direct = found.length_m < 1.6 * from_first.max()
    return found if is_thin and is_direct and strays < 0.05 and astray < 0.15 else None
