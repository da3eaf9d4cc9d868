"""The push as a move space: a level stroke, given by its two ends."""

import math
from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float
from torch import Generator, Tensor

from planners.draws import normal, pick, uniform, unit
from planners.gaps import flat_gaps_m2
from planners.protocols import Clouds, Moves


@dataclass(frozen=True)
class PushSpace:
    height_m: float
    min_length_m: float
    max_length_m: float
    start_clearance_m: float
    tool_radius_m: float
    breadth_m: float  # How much of the object may lie between the tool and the point that it aims at.

    def propose(self, points_m: Clouds, wanted_m: Clouds | None, generator: Generator) -> Moves:
        """One push for each cloud, aimed at one of its points.

        Where `wanted_m` says where the points should go, most pushes take a misplaced one about there.
        """
        rows = torch.arange(len(points_m))
        blind_m = uniform(points_m, 0.0, self.max_length_m - self.start_clearance_m, generator)
        angle = uniform(points_m, 0.0, 2 * math.pi, generator)
        shift_m = blind_m[:, None] * torch.stack([angle.cos(), angle.sin()], -1)
        aim = torch.randint(points_m.shape[1], (len(rows),), generator=generator)
        if wanted_m is not None:
            errors_m = (wanted_m - points_m)[..., :2]
            aim = pick(errors_m.norm(dim=-1) + 1e-4, generator)
            error_m = errors_m[rows, aim]
            guided_m = error_m * uniform(error_m, 0.7, 1.5, generator)[:, None]
            guided_m += 0.4 * error_m.norm(dim=-1, keepdim=True) * normal(error_m, generator)
            shift_m = torch.where(uniform(error_m, 0, 1, generator)[:, None] < 0.8, guided_m, shift_m)
        return self.through(points_m[..., :2], points_m[rows, aim, :2], shift_m, generator)

    def through(self, points_m: Tensor, aim_m: Tensor, shift_m: Tensor, generator: Generator) -> Moves:
        """Pushes that meet the object at `aim_m` and go on by `shift_m`, from just outside the clearance."""
        heading = unit(shift_m)
        x_m, y_m = (points_m[..., axis] - aim_m[:, axis, None] for axis in (0, 1))
        ahead_m = x_m * heading[:, :1] + y_m * heading[:, 1:]
        aside_m2 = x_m.square() + y_m.square() - ahead_m.square()

        def back_to_clear(radius_m: float) -> Tensor:
            back_m = (radius_m**2 - aside_m2).clamp(min=0).sqrt() - ahead_m
            in_the_way = (aside_m2 < radius_m**2) & (ahead_m > -self.breadth_m)
            return (back_m * in_the_way).amax(1)

        end_m = shift_m.norm(dim=-1) - back_to_clear(self.tool_radius_m)
        start_m = -back_to_clear(self.start_clearance_m) - uniform(end_m, 0.001, 0.008, generator)
        start_m = torch.minimum(start_m, end_m - self.min_length_m)
        return self.clip(aim_m[:, None] + torch.stack([start_m, end_m], 1)[..., None] * heading[:, None])

    def clip(self, moves: Float[Tensor, "*batch 2 d"]) -> Float[Tensor, "*batch 2 3"]:
        """Level each stroke, and move its end so that its length is allowed."""
        start_m, stroke_m = moves[..., 0, :2], moves[..., 1, :2] - moves[..., 0, :2]
        length_m = stroke_m.norm(dim=-1, keepdim=True).clamp(self.min_length_m, self.max_length_m)
        ends_m = torch.stack([start_m, start_m + length_m * unit(stroke_m)], -2)
        return torch.nn.functional.pad(ends_m, (0, 1), value=self.height_m)

    def placed(self, points_m: Clouds, moves: Moves) -> Moves:
        return moves

    def may_start(self, points_m: Clouds, moves: Moves) -> Bool[Tensor, " batch"]:
        """Whether the tool comes down at least the clearance away from every point."""
        return flat_gaps_m2(points_m, moves[:, 0]).amin(1) >= self.start_clearance_m**2
