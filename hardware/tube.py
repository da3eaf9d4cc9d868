"""The surface of a round-ended tube about a polyline: the shape of a rope that has no twist."""

import numpy as np
from jaxtyping import Float

from hardware.settings import Points
from hardware.transforms import unit

# Place along the tube from tip to tip (0 to 1), and angle about it from straight up (radians).
Coordinates = Float[np.ndarray, "points 2"]
Polyline = Float[np.ndarray, "vertices d"]


def arc_lengths(line: Polyline) -> Float[np.ndarray, " vertices"]:
    return np.concatenate([[0.0], np.cumsum(np.linalg.norm(np.diff(line, axis=0), axis=1))])


def interpolate(
    at: Float[np.ndarray, " n"], knots: Float[np.ndarray, " vertices"], line: Polyline
) -> Polyline:
    return np.column_stack([np.interp(at, knots, column) for column in line.T])


def resample(line: Polyline, count: int, trim_m: float = 0.0) -> Polyline:
    """Evenly spaced points along a line, less `trim_m` at each end. A negative trim extends it."""
    arc = arc_lengths(line)
    at = np.linspace(trim_m, arc[-1] - trim_m, count)
    before, after = np.minimum(at, 0)[:, None], np.maximum(at - arc[-1], 0)[:, None]
    return interpolate(at, arc, line) + before * unit(line[1] - line[0]) + after * unit(line[-1] - line[-2])


def even_coordinates(count: int) -> Coordinates:
    """A golden-angle lattice. Equal steps along a capsule cover equal areas, on its caps too."""
    index = np.arange(count)
    return np.column_stack([(index + 0.5) / count, index * np.pi * (3 - np.sqrt(5))])


def tube_surface(axis_m: Points, radius_m: float, coordinates: Coordinates) -> Points:
    """Points on the tube. Each keeps its place between two vertices and its side relative to up."""
    length_m = arc_lengths(axis_m)[-1]
    along_m = coordinates[:, 0] * (length_m + 2 * radius_m) - radius_m
    knots = np.linspace(0, length_m, len(axis_m))
    tangent = unit(interpolate(along_m, knots, unit(np.gradient(axis_m, axis=0))))
    side = unit(np.cross(tangent, [0.0, 0.0, 1.0]))
    overhang_m = (along_m - np.clip(along_m, 0, length_m))[:, None]
    ring_m = np.sqrt(np.maximum(radius_m**2 - overhang_m**2, 0))
    outward = np.cos(coordinates[:, 1:]) * np.cross(side, tangent) + np.sin(coordinates[:, 1:]) * side
    return interpolate(along_m, knots, axis_m) + overhang_m * tangent + ring_m * outward
