"""The cost of a predicted shape, in metres (GS-Dynamics' supplement §1.3, plus correspondence)."""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Bool, Float
from numba import njit
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from planners.protocols import Clouds

PerCloud = Float[Tensor, " batch"]

_STRAY_SLACK_M = 0.001
_SHARES_OF_THE_WAY = (0.25, 0.5, 0.75, 1.0)


def chamfer(points_m: Clouds, goal_m: Float[Tensor, "goal 3"]) -> PerCloud:
    """The sum of the two mean nearest-neighbour distances."""
    if points_m.is_cpu:
        points, goal = points_m.detach().mT.contiguous(), goal_m.to(points_m).T.contiguous()
        return torch.from_numpy(_chamfer_kernel(points.numpy(), goal.numpy()))
    # |p - g|² as a single matrix product, about the goal's centre so that little cancels.
    points_m, goal_m = points_m - goal_m.mean(0), goal_m - goal_m.mean(0)
    left = torch.cat(
        [points_m, points_m.square().sum(-1, keepdim=True), torch.ones_like(points_m[..., :1])], -1
    )
    right = torch.cat(
        [-2 * goal_m, torch.ones_like(goal_m[:, :1]), goal_m.square().sum(-1, keepdim=True)], -1
    )
    squared_m2 = left @ right.T
    there_m, back_m = (squared_m2.amin(axis).clamp(min=0).sqrt().mean(1) for axis in (1, 2))
    return there_m + back_m


@njit(cache=True, nogil=True, fastmath={"contract", "reassoc", "nsz"})
def _chamfer_kernel(
    points_m: Float[np.ndarray, "batch 3 points"], goal_m: Float[np.ndarray, "3 goal"]
) -> Float[np.ndarray, " batch"]:
    sums_m = np.zeros(len(points_m), points_m.dtype)
    for row in range(len(points_m)):
        for own_m, other_m in ((points_m[row], goal_m), (goal_m, points_m[row])):
            # Padded to whole vectors, the loop over `i` has no slow remainder.
            count, others = own_m.shape[1], other_m.shape[1]
            padded_m = np.zeros((4, -(-count // 32) * 32), points_m.dtype)
            x_m, y_m, z_m, least_m2 = padded_m[0], padded_m[1], padded_m[2], padded_m[3]
            for i in range(count):
                x_m[i], y_m[i], z_m[i], least_m2[i] = own_m[0, i], own_m[1, i], own_m[2, i], np.inf
            for j in range(others):
                x, y, z = other_m[0, j], other_m[1, j], other_m[2, j]
                for i in range(len(x_m)):
                    squared_m2 = (x_m[i] - x) ** 2 + (y_m[i] - y) ** 2 + (z_m[i] - z) ** 2
                    least_m2[i] = squared_m2 if squared_m2 < least_m2[i] else least_m2[i]
            sums_m[row] += np.sqrt(least_m2).sum() / count
    return sums_m


def transport(
    points_m: Float[Tensor, "points 3"], goal_m: Float[Tensor, "points 3"]
) -> Float[Tensor, "points 3"]:
    """Each point's place in the goal, by optimal transport. It needs no knowledge of the object."""
    _, places = linear_sum_assignment(torch.cdist(points_m, goal_m).square().cpu().numpy())
    return goal_m[places]


def _no_worse(now_m: PerCloud, then_m: PerCloud) -> Bool[Tensor, " batch"]:
    return then_m <= now_m + _STRAY_SLACK_M * (now_m > 0)


@dataclass(frozen=True)
class ShapeCost:
    """`places_m` lists the ways in which the object can lie on the goal, such as a rope's two directions."""

    goal_m: Float[Tensor, "goal 3"]
    places_m: Float[Tensor, "ways points 3"]
    workspace_m: Float[Tensor, "2 3"]
    correspondence_weight: float
    # Boxes that the object stays out of, its clearance included.
    obstacles_m: Float[Tensor, "boxes 2 3"] | None = None
    turn_weight: float = 0.0

    def _misplacement(self, points_m: Clouds) -> Float[Tensor, "batch ways"]:
        return (points_m.mT[:, None] - self.places_m.mT.contiguous()).square_().sum(2).sqrt_().mean(-1)

    def misplacement(self, points_m: Clouds) -> PerCloud:
        """The points' mean distance from their places, in the nearest of the ways."""
        return self._misplacement(points_m).amin(1)

    def turn(self, points_m: Clouds) -> PerCloud:
        """The mean arc that the points would travel if the object spun on the table to face as its places do.

        Their straight distances hardly fall at the start of a half turn, and so would put that turn off.
        """
        own_m, wanted_m = (
            torch.view_as_complex(m[..., :2].contiguous()) for m in (points_m, self.wanted(points_m))
        )
        own_m = own_m - own_m.mean(1, keepdim=True)
        return own_m.abs().mean(1) * (own_m.conj() * wanted_m).sum(1).angle().abs()

    def wanted(self, points_m: Clouds) -> Clouds:
        """Where each point belongs, in the nearest of the ways."""
        return self.places_m[self._misplacement(points_m).argmin(1)]

    def overshoot(self, points_m: Clouds) -> PerCloud:
        """How far the object sticks out of the workspace, seen from above."""
        low_m, high_m = self.workspace_m[:, :2]
        beyond_m = torch.maximum(low_m - points_m[..., :2].amin(1), points_m[..., :2].amax(1) - high_m)
        return beyond_m.amax(1).clamp(min=0)

    def intrusion(self, points_m: Clouds) -> PerCloud:
        """How deep the object lies in an obstacle."""
        if self.obstacles_m is None or not len(self.obstacles_m):
            return points_m.new_zeros(len(points_m))
        low_m, high_m = self.obstacles_m[:, None, None].unbind(-2)
        return torch.minimum(points_m - low_m, high_m - points_m).amin(-1).amax((0, 2)).clamp(min=0)

    def allows(self, before_m: Clouds, after_m: Clouds) -> Bool[Tensor, " batch"]:
        """Whether the object stays in the workspace and, all the way, out of the obstacles.

        One that already breaks a limit may be moved, but no farther past it.
        """
        allowed = _no_worse(self.overshoot(before_m), self.overshoot(after_m))
        if self.obstacles_m is not None and len(self.obstacles_m):
            now_m = self.intrusion(before_m)
            for share in _SHARES_OF_THE_WAY:
                allowed &= _no_worse(now_m, self.intrusion(torch.lerp(before_m, after_m, share)))
        return allowed

    def __call__(self, points_m: Clouds) -> PerCloud:
        return (
            chamfer(points_m, self.goal_m)
            + self.correspondence_weight * self.misplacement(points_m)
            + (self.turn_weight and self.turn_weight * self.turn(points_m))
            + self.overshoot(points_m)
        )
