"""Named shapes and letters as single strokes, and how a rope is laid along a stroke."""

import numpy as np
from scipy.spatial.distance import cdist

from dyg2t_robot.errors import BadInput
from dyg2t_robot.geometry.polylines import smooth_polyline
from dyg2t_robot.tracking.chain import Chain
from hardware.triangles import Flat
from hardware.tube import arc_lengths, resample

_SAMPLES = 300
_BEND_RADII = 1.75  # The tightest bend of a rope's axis.
_ROUNDINGS = 200
_GAP_M = 0.016  # Between an end and the rest, so that a target still shows which way the rope runs.


def _arc(x: float, y: float, radius: float | np.ndarray, from_deg: float, to_deg: float) -> Flat:
    angles = np.radians(np.linspace(from_deg, to_deg, 60))
    return np.column_stack([x + radius * np.cos(angles), y + radius * np.sin(angles)])


_PHASE = np.linspace(0, 3 * np.pi, 60)
# Corners and arcs in the order of drawing, at any scale, with x to the right and y up.
_PARTS: dict[str, list[tuple[float, float] | Flat]] = {
    "line": [(0, 0), (1, 0)],
    "arc": [_arc(0, 0, 1, 150, 30)],
    "circle": [_arc(0, 0, 1, -90, 270)],
    "wave": [np.column_stack([_PHASE, np.sin(_PHASE)])],
    "zigzag": [(0, 0), (1, 1), (2, 0), (3, 1), (4, 0)],
    "hairpin": [(6, 1), _arc(0, 0, 1, 90, 270), (6, -1)],
    "spiral": [_arc(0, 0, np.linspace(1, 3, 60), 0, 450)],
    "square": [(0, 0), (1, 0), (1, 2), (-1, 2), (-1, 0), (0, 0)],
    "triangle": [(0, 0), (1, 0), (0, 1.73), (-1, 0), (0, 0)],
    "heart": [(0, -2.4), _arc(1, 0, 1, -45, 160), _arc(-1, 0, 1, 20, 225), (0, -2.4)],
    "C": [_arc(0, 0, 1, 45, 315)],
    "D": [(0, -1), (0, 1), _arc(0.5, 0, 1, 90, -90), (0, -1)],
    "G": [_arc(0, 0, 1, 55, 350), (0.1, -0.17)],
    "I": [(0, 0), (0, 1)],
    "J": [(1, 4), _arc(0, 0, 1, 0, -180)],
    "L": [(0, 3), (0, 0), (2, 0)],
    "M": [(-0.2, 0), (0.2, 2), (1.2, 0.6), (2.2, 2), (2.6, 0)],
    "N": [(0, 0), (0, 2), (1.7, 0), (1.7, 2)],
    "O": [_arc(0, 0, 1, -90, 270) * [0.8, 1]],
    "P": [(0, -3), (0, 1), _arc(1.2, 0, 1, 90, -90), (0, -1)],
    "S": [_arc(0, 1, 1, 30, 270), _arc(0, -1, 1, 90, -150)],
    "U": [(-1, 2), _arc(0, 0, 1, 180, 360), (1, 2)],
    "V": [(-1, 2.2), (0, 0), (1, 2.2)],
    "W": [(0, 2), (0.8, 0), (1.6, 1.5), (2.4, 0), (3.2, 2)],
    "Z": [(0, 2), (1.8, 2), (0, 0), (1.8, 0)],
}
STROKES = {name: np.vstack(parts) for name, parts in _PARTS.items()}


def laid_along(stroke: Flat, chain: Chain, name: str) -> Chain:
    """The rope in a stroke's shape: at its own length, about the stroke's middle, with rounded corners."""
    axis_m = chain.length_m - 2 * chain.radius_m
    eased_m = _eased(_at_length(stroke, axis_m), _BEND_RADII * chain.radius_m)
    line_m = _at_length(_opened(eased_m, 2 * chain.radius_m + _GAP_M), axis_m)
    if _crowded(line_m, 2 * chain.radius_m).any():
        raise BadInput(f"a rope of {chain.size} is too short or too thick for {name}: it would lie on itself")
    nodes_m = resample(line_m - middle(line_m) + middle(stroke), len(chain.nodes_m))
    return Chain(np.column_stack([nodes_m, np.full(len(nodes_m), chain.radius_m)]), chain.radius_m)


def middle(points: np.ndarray) -> np.ndarray:
    """Of the bounding box, which the density of the points does not move."""
    return (points.min(0) + points.max(0)) / 2


def _at_length(line: Flat, length_m: float) -> Flat:
    return resample(line, _SAMPLES) * length_m / arc_lengths(line)[-1]


def _eased(line_m: Flat, radius_m: float) -> Flat:
    """Rounded at its own length, again and again, until no bend is tighter than `radius_m`."""
    length_m = arc_lengths(line_m)[-1]
    for _ in range(_ROUNDINGS):
        line_m = _at_length(smooth_polyline(line_m, radius_m / 3), length_m)
        turns_rad = np.diff(np.unwrap(np.arctan2(*np.diff(line_m, axis=0).T)))
        if np.abs(turns_rad).max() < length_m / _SAMPLES / radius_m:
            break
    return line_m


def _crowded(line_m: Flat, gap_m: float) -> np.ndarray:
    """Which pairs of points are far apart along the line, and near on the table."""
    along_m = arc_lengths(line_m)
    return (cdist(line_m, line_m) < gap_m) & (np.abs(along_m[:, None] - along_m) > 4 * gap_m)


def _opened(line_m: Flat, gap_m: float) -> Flat:
    """With each end cut back until it is clear of the rest."""
    crowded, first, last = _crowded(line_m, gap_m), 0, len(line_m) - 1
    for _ in range(_SAMPLES // 8):
        kept = slice(first, last + 1)
        first, last = first + int(crowded[first, kept].any()), last - int(crowded[last, kept].any())
    return line_m[first : last + 1]
