"""Distances from a tool to an object's points."""

from jaxtyping import Float
from torch import Tensor

from planners.protocols import Clouds


def flat_gaps_m2(points_m: Clouds, tips_m: Float[Tensor, "batch 3"]) -> Float[Tensor, "batch points"]:
    """Squared, and as seen from above. Axis by axis, since torch is slow along a short last one."""
    x_m, y_m = (points_m[..., axis].contiguous() - tips_m[:, axis, None] for axis in (0, 1))
    return x_m.square_().addcmul_(y_m, y_m)
