"""Pick and place as a move space: where to grasp, two corners of the carry, and where to release."""

from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float
from torch import Generator, Tensor

from planners.draws import normal, pick, uniform, unit
from planners.gaps import flat_gaps_m2
from planners.protocols import Clouds, Moves

_MIN_LENGTH_M = 0.008
_CORNER_SHARES = ((0.1, 0.6), (0.4, 0.9))  # How far along the way the two corners may be: least, greatest.
_MAX_SWERVE = 0.25  # of the length
_UNDER_FINGERS_M = 0.008
_LOOSE_SHARE = 0.57  # The tip goes at least this far down a pile, whose height is the least sure.


@dataclass(frozen=True)
class GraspSpace:
    height_m: float
    depth_m: float
    lift_m: tuple[float, float]
    release_m: tuple[float, float]
    max_length_m: float

    def propose(self, points_m: Clouds, wanted_m: Clouds | None, generator: Generator) -> Moves:
        """One move for each cloud. Most take a misplaced, outlying point about to where it should go."""
        rows = torch.arange(len(points_m))
        outlying = (points_m - points_m.mean(1, keepdim=True)).norm(dim=-1)
        weights = (outlying / outlying.amax(1, keepdim=True)) ** 3 + 0.01
        shift_m = 0.15 * normal(points_m[:, 0], generator) * uniform(points_m, 0.1, 1, generator)[:, None]
        if wanted_m is None:
            grasp_m = points_m[rows, pick(weights, generator)]
        else:
            errors_m = wanted_m - points_m
            # A corner that lies folded inward is outlying only where it should go.
            there = (wanted_m - wanted_m.mean(1, keepdim=True)).norm(dim=-1)
            reach = torch.maximum(
                outlying / outlying.amax(1, keepdim=True), there / there.amax(1, keepdim=True)
            )
            sharpness = uniform(points_m, 3, 20, generator)[:, None]
            aim = pick((errors_m.norm(dim=-1) + 0.002) * reach**sharpness, generator)
            grasp_m, error_m = points_m[rows, aim], errors_m[rows, aim]
            spread_m = (0.25 * error_m.norm(dim=-1) + 0.01) * uniform(error_m, 0, 1, generator) ** 2
            guided_m = error_m + spread_m[:, None] * normal(error_m, generator)
            shift_m = torch.where(uniform(error_m, 0, 1, generator)[:, None] < 0.9, guided_m, shift_m)
        length_m = shift_m[:, :2].norm(dim=-1)
        lift_m = self.lift_m[0] + length_m * uniform(length_m, -0.2, 0.4, generator).clamp(min=0)
        moves = self.between(grasp_m, grasp_m + shift_m, lift_m)
        moves[:, 1:3] += (
            0.06 * length_m[:, None, None] * normal(moves[:, 1:3], generator) * moves.new_tensor([1, 1, 0.3])
        )
        moves[:, 3, 2] += uniform(length_m, 0, 1, generator) ** 3 * (self.release_m[1] - self.release_m[0])
        return self.placed(points_m, self.clip(moves))

    def between(self, grasp_m: Tensor, release_m: Tensor, lift_m: Float[Tensor, " batch"]) -> Moves:
        """Straight carries at these heights, released low."""
        moves = torch.lerp(
            grasp_m[:, None], release_m[:, None], grasp_m.new_tensor([0, 0.25, 0.75, 1])[:, None]
        )
        moves[:, 1:3, 2], moves[:, 3, 2] = lift_m[:, None], self.release_m[0]
        return moves

    def clip(self, moves: Float[Tensor, "*batch 4 3"]) -> Float[Tensor, "*batch 4 3"]:
        """Limit the length and the heights, and keep the corners in order and near the straight way."""
        grasp_m, span_m = moves[..., :1, :2], moves[..., 3:, :2] - moves[..., :1, :2]
        length_m = span_m.norm(dim=-1, keepdim=True).clamp(_MIN_LENGTH_M, self.max_length_m)
        ahead = unit(span_m + 1e-9)
        aside, corners = (
            ahead.flip(-1) * ahead.new_tensor([-1, 1]),
            (moves[..., 1:3, :2] - grasp_m) / length_m,
        )
        along = (corners * ahead).sum(-1, keepdim=True).clamp(*moves.new_tensor(_CORNER_SHARES)[..., None])
        swerve = (corners * aside).sum(-1, keepdim=True).clamp(-_MAX_SWERVE, _MAX_SWERVE)
        flat_m = grasp_m + length_m * torch.cat([0 * ahead, along * ahead + swerve * aside, ahead], -2)
        limits_m = moves.new_tensor(
            [(self.height_m, self.lift_m[1]), self.lift_m, self.lift_m, self.release_m]
        )
        return torch.cat([flat_m, moves[..., 2].clamp(*limits_m.T)[..., None]], -1)

    def placed(self, points_m: Clouds, moves: Moves) -> Moves:
        """Each grasp moved onto the nearest point, at the height that takes the top layer there."""
        nearest = flat_gaps_m2(points_m, moves[:, 0]).argmin(1)
        at_m = points_m.expand(len(moves), -1, -1)[torch.arange(len(moves)), nearest, :2]
        under = flat_gaps_m2(points_m, at_m) < _UNDER_FINGERS_M**2
        top_m = (points_m[..., 2] * under).amax(1)
        height_m = torch.minimum(top_m - self.depth_m, _LOOSE_SHARE * top_m).clamp(min=self.height_m)
        return torch.cat([torch.cat([at_m, height_m[:, None]], -1)[:, None], moves[:, 1:]], 1)

    def may_start(self, points_m: Clouds, moves: Moves) -> Bool[Tensor, " batch"]:
        """Whether the fingers come down on the object."""
        return flat_gaps_m2(points_m, moves[:, 0]).amin(1) < _UNDER_FINGERS_M**2
