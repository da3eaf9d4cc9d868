"""Registers a chain of control nodes to a depth cloud, by Gauss-Newton steps.

The energy is the robust distance of each point from the tube about the chain, plus rigidity: segments
keep their rest length, bends change slowly, and nodes lie on the table unless a grasp lifts them.
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.spatial.distance import cdist

from dyg2t_robot.geometry.segments import get_segment_ends, project_onto_segment, project_onto_segments
from dyg2t_robot.settings import TrackSettings
from dyg2t_robot.tracking.pulls import Pull, runs, stepped
from hardware.arrays import beside, cast, dots, lengths, library, on_host
from hardware.jit import compile_kernel
from hardware.settings import Points
from hardware.transforms import Vector, unit
from hardware.triangles import Sites
from hardware.tube import arc_lengths

PerPoint = Float[np.ndarray, " points"]

_DAMPING = 0.003
_BEND_KEPT = 0.8
_CORE = 0.5  # Points of a filled cloud pull only from beyond this share of the radius.
# Against the images' hold on a usual node.
_LENGTH_STIFFNESS, _BEND_STIFFNESS, _HEIGHT_STIFFNESS, _LEAST_HOLD = 1000.0, 1.0, 10.0, 0.02
_PIN_WEIGHT = 3.0
_HANGING_M = 0.06  # A lifted rope leaves the table for this far, and twice its height, on each side.


@dataclass(frozen=True)
class Pin:
    """A node that the fingers hold, and where they hold it."""

    node: int
    at_m: Vector

    def tow(self, nodes_m: Points, rest_m: Float[np.ndarray, " segments"]) -> Points:
        """The chain, with each node drawn after the one before it, outward from the pin."""
        towed_m = nodes_m.copy()
        towed_m[self.node] = self.at_m
        for node in (*range(self.node - 1, -1, -1), *range(self.node + 1, len(nodes_m))):
            leader = node + (1 if node < self.node else -1)
            away = unit(nodes_m[node] - towed_m[leader])
            towed_m[node] = towed_m[leader] + rest_m[min(node, leader)] * away
        return towed_m


@dataclass(frozen=True)
class Matches:
    """For each point: its nearest segment, the place on it, and the offset from there."""

    segment: Int[np.ndarray, " points"]
    along: PerPoint
    offset_m: Points
    distance_m: PerPoint


def match(cloud_m: Points, nodes_m: Points) -> Matches:
    if isinstance(cloud_m, np.ndarray):
        return Matches(*_nearest_segments(cloud_m, nodes_m))
    along, offsets_m = project_onto_segments(cloud_m, nodes_m)
    distance_m, segment = lengths(offsets_m).min(1)
    chosen = library(segment).arange(len(segment), device=segment.device), segment
    return Matches(segment, along[chosen], offsets_m[chosen], distance_m + 1e-12)


def robust_weights(error_m: PerPoint, scale_m: float) -> PerPoint:
    return 1 / (1 + 0.414 * (error_m / scale_m) ** 2) ** 2


def register(
    cloud_m: Points,
    start_m: Points,
    radius_m: float,
    rest_m: Float[np.ndarray, " segments"],
    settings: TrackSettings,
    filled: bool = False,
    pin: Pin | None = None,
) -> Points:
    """Nodes moved from `start_m` onto the cloud. A segment whose rest length is 0 is free to stretch.

    A `filled` cloud is a cut through the tube, not its surface. The steps are taken where the cloud is.
    """
    xp, nodes_m, rest_m = library(cloud_m), beside(cloud_m, start_m), beside(cloud_m, rest_m)
    nodes, spans, bends = _runs(nodes_m)
    grounded = beside(cloud_m, ~_aloft(start_m, radius_m, pin))
    fixed = [Pull.on(bends, _BEND_KEPT * bends.at(nodes_m), settings.bend_weight)]
    if pin is not None:
        held = nodes.take(beside(cloud_m, [pin.node]))
        fixed.append(Pull.on(held, beside(cloud_m, pin.at_m[None]), _PIN_WEIGHT))
    length_weights = settings.length_weight * cast(rest_m > 0, "float64")
    points_per_cm = max(len(cloud_m), 1) / (100 * settings.node_spacing_m * len(start_m))
    for scale_m in settings.match_scales_m:
        found = match(cloud_m, nodes_m)
        error_m = (found.distance_m - _CORE * radius_m).clip(min=0) if filled else found.distance_m - radius_m
        outward = found.offset_m / found.distance_m[:, None]
        nearest = Sites(
            xp.stack([found.segment, found.segment + 1], 1), xp.stack([1 - found.along, found.along], 1)
        )
        target_m = cloud_m - (found.distance_m - error_m)[:, None] * outward
        depth = Pull.on(nearest, target_m, 0, robust_weights(error_m, scale_m) / points_per_cm, outward)
        # While the matches are coarse, the chain must not climb on top of the points.
        height_weight = settings.height_weight * (scale_m / settings.match_scales_m[-1]) ** 2
        lying = height_weight * cast(grounded | (nodes_m[:, 2] < radius_m), "float64")
        level_m = 1 * nodes_m
        level_m[:, 2] += lying / (lying + _DAMPING) * (radius_m - nodes_m[:, 2])
        tangents = unit(nodes_m[1:] - nodes_m[:-1])
        rigid = Pull.on(spans, rest_m[:, None] * tangents, 0, length_weights, tangents)
        nodes_m = _stepped(
            nodes_m, [depth, rigid, Pull.on(nodes, level_m, _DAMPING, lying + _DAMPING), *fixed]
        )
    return on_host(nodes_m)


def _runs(nodes_m: Points) -> tuple[Sites, Sites, Sites]:
    """A chain's nodes, segments and bends."""
    return runs(nodes_m, 1.0), runs(nodes_m, -1.0, 1.0), runs(nodes_m, 1.0, -2.0, 1.0)


def _stepped(nodes_m: Points, pulls: list[Pull]) -> Points:
    return stepped(nodes_m, pulls, np.arange(len(nodes_m)), 2)


def _aloft(nodes_m: Points, radius_m: float, pin: Pin | None) -> Bool[np.ndarray, " nodes"]:
    """The nodes that need not lie on the table: those that a grasp lifts, and those around a crossing."""
    along_m = np.abs(np.subtract.outer(*2 * [arc_lengths(nodes_m)]))
    crosses = (cdist(nodes_m[:, :2], nodes_m[:, :2]) < radius_m) & (along_m > _HANGING_M)
    aloft = (along_m[crosses.any(1)] < _HANGING_M).any(0)
    return aloft if pin is None else aloft | (along_m[pin.node] < _HANGING_M + 2 * pin.at_m[2])


def given_way(nodes_m: Points, axes: Float[np.ndarray, "nodes 3 3"], slopes: Points, holds: Points) -> Points:
    """A Gauss-Newton step on a loss with these slopes, and with curvatures `holds` along each node's `axes`.

    The chain hardly gives in length or height, and bends smoothly, so that it slides as a whole.
    """
    (nodes, spans, bends), usual = _runs(nodes_m), holds[:, :2].mean() + 1e-30
    spans_m = spans.at(nodes_m)
    pulls = [
        Pull.on(spans, spans_m, 0, _LENGTH_STIFFNESS, unit(spans_m)),
        Pull.on(bends, bends.at(nodes_m), _BEND_STIFFNESS),
        Pull.on(nodes, nodes_m, 0, _HEIGHT_STIFFNESS),
    ]
    for index in range(3):
        axis, hold = 1 * axes[..., index], holds[:, index] / usual + _LEAST_HOLD
        pulls.append(
            Pull.on(nodes, nodes_m - (dots(slopes, axis) / usual / hold)[:, None] * axis, 0, hold, axis)
        )
    return _stepped(nodes_m, pulls)


@compile_kernel(nogil=True, fastmath=True, error_model="numpy")
def _nearest_segments(cloud_m: Points, nodes_m: Points) -> tuple[np.ndarray, PerPoint, Points, PerPoint]:
    count = len(cloud_m)
    segment, along = np.zeros(count, np.int64), np.zeros(count)
    offset_m, best_m2 = np.zeros((count, 3)), np.full(count, 1e30)
    x, y, z = cloud_m[:, 0].copy(), cloud_m[:, 1].copy(), cloud_m[:, 2].copy()
    # With the points innermost, the processor takes several at once.
    for j in range(len(nodes_m) - 1):
        ends_m = get_segment_ends(nodes_m, j)
        for i in range(count):
            _, dx, dy, dz = project_onto_segment(x[i], y[i], z[i], ends_m)
            apart_m2 = dx * dx + dy * dy + dz * dz
            segment[i] = j if apart_m2 < best_m2[i] else segment[i]
            best_m2[i] = min(best_m2[i], apart_m2)
    for i in range(count):
        along[i], offset_m[i, 0], offset_m[i, 1], offset_m[i, 2] = project_onto_segment(
            x[i], y[i], z[i], get_segment_ends(nodes_m, segment[i])
        )
    return segment, along, offset_m, np.sqrt(best_m2) + 1e-12
