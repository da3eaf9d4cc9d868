"""A target shape, remade as the object's own surface so that like is compared with like."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from jaxtyping import Float

from dyg2t_robot.errors import BadInput
from dyg2t_robot.perception.clouds import chamfer_m, farthest_points
from dyg2t_robot.tracking.shape import Shape
from hardware.settings import Points
from planners.costs import transport

COMPARED_POINTS = 5000
TARGET_POINTS = COMPARED_POINTS + 37  # Another count, so that the two samples do not coincide.
_PLACED_POINTS = 100


@dataclass(frozen=True)
class Goal:
    """`ways` are the ways in which the object can lie on the target, such as a rope's two directions.

    There are none where the target does not show which part goes where.
    """

    surface_m: Points
    ways: tuple[Shape, ...]

    def require_clear_of(self, boxes_m: Float[np.ndarray, "boxes 2 3"]) -> None:
        for low, high in boxes_m:
            if ((self.surface_m > low) & (self.surface_m < high)).all(1).any():
                x_mm, y_mm, _ = 500 * (low + high)
                raise BadInput(
                    f"the target runs into the clutter or keep-out box at x = {x_mm:.0f}, y = {y_mm:.0f} mm"
                )

    def distance_m(self, shape: Shape) -> float:
        return chamfer_m(shape.surface(COMPARED_POINTS), self.surface_m)

    def misplacement_m(self, shape: Shape) -> float:
        """The mean distance of the object's points from their places. It falls where Chamfer may not."""
        places_m = self.places(shape, _PLACED_POINTS, np.arange(_PLACED_POINTS))
        return float(np.linalg.norm(places_m - shape.surface(_PLACED_POINTS), axis=-1).mean(1).min())

    @cached_property
    def sample_m(self) -> Points:
        """256 evenly spread points. Any first few of them are evenly spread too."""
        return self.surface_m[farthest_points(self.surface_m, 0, 0)]

    def places(self, shape: Shape, count: int, shown: np.ndarray) -> Float[np.ndarray, "ways shown 3"]:
        """Where `shape.surface(count)[shown]` belongs: in each way, or else by optimal transport."""
        if self.ways:
            return np.stack([way.surface(count)[shown] for way in self.ways])
        points_m = torch.as_tensor(shape.surface(count)[shown])
        return transport(points_m, torch.as_tensor(self.sample_m[: len(shown)]))[None].numpy()
