"""Distances to line segments, for numba kernels and for tensors."""

from jaxtyping import Float
from torch import Tensor

from hardware.arrays import dots
from hardware.jit import compile_kernel
from hardware.settings import Points


def project_onto_segments(
    points_m: Float[Tensor, "points 3"], line_m: Float[Tensor, "vertices 3"]
) -> tuple[Float[Tensor, "points segments"], Float[Tensor, "points segments 3"]]:
    """Return `project_onto_segment` for every point and every segment of a polyline."""
    spans_m, offsets_m = line_m[1:] - line_m[:-1], points_m[:, None] - line_m[:-1]
    fractions = (dots(offsets_m, spans_m) / (dots(spans_m, spans_m) + 1e-18)).clamp(0, 1)
    return fractions, offsets_m - fractions[..., None] * spans_m


@compile_kernel(inline="always")
def get_segment_ends(line_m: Points, index: int) -> tuple[float, ...]:
    a, b = index, index + 1
    return line_m[a, 0], line_m[a, 1], line_m[a, 2], line_m[b, 0], line_m[b, 1], line_m[b, 2]


@compile_kernel(inline="always")
def project_onto_segment(
    x: float, y: float, z: float, ends_m: tuple[float, ...]
) -> tuple[float, float, float, float]:
    """Return the position of the segment's nearest point (0 to 1), and the offset from that point."""
    ax, ay, az, bx, by, bz = ends_m
    ux, uy, uz = bx - ax, by - ay, bz - az
    x, y, z = x - ax, y - ay, z - az
    t = min(max((x * ux + y * uy + z * uz) / (ux * ux + uy * uy + uz * uz + 1e-18), 0.0), 1.0)
    return t, x - t * ux, y - t * uy, z - t * uz
