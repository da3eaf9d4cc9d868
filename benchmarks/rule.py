"""The model-free baselines: push or carry the part that is farthest from its place straight toward it."""

import numpy as np
import torch
from torch import Tensor

from dyg2t_robot.control.moves import feasible_in, grasp_space, push_space, seeded
from dyg2t_robot.control.policy import Decision, Stuck
from dyg2t_robot.episodes.tracks import Tracks
from dyg2t_robot.goals.goal import Goal
from dyg2t_robot.perception.clouds import farthest_points
from dyg2t_robot.settings import Settings
from dyg2t_robot.tracking.chain import Chain
from dyg2t_robot.tracking.shape import Shape
from hardware.settings import Points
from hardware.sweep import Sweep

_ROPE_PARTS = 8  # The best of 8, 10 and 20 on tuning seeds.
_TOY_PARTS = 12
_FOLDING_LIFT = 0.25  # of the length


class RulePolicy:
    """It gets the planner's camera input, correspondences and limits. A refused move yields to the next."""

    def __init__(self, settings: Settings, rng: np.random.Generator) -> None:
        self._count, self._generator = settings.track.points, seeded(rng)
        self._pushes, self._grasps = push_space(settings), grasp_space(settings)
        self._grasping = settings.move_kind == "grasp"

    def learn(self, tracks: Tracks) -> None:
        """A rule learns nothing."""

    def decide(self, shape: Shape, goal: Goal, sweep: Sweep, moves_left: int) -> Decision:
        points_m = shape.surface(self._count)
        places_m = goal.places(shape, self._count, np.arange(self._count))
        places_m = places_m[np.linalg.norm(places_m - points_m, axis=-1).mean(1).argmin()]
        moves = (self._carries if self._grasping else self._shoves)(shape, points_m, places_m)
        moves = moves[feasible_in(sweep, self._grasps if self._grasping else self._pushes, points_m)(moves)]
        if not len(moves):
            raise Stuck("no move is feasible")
        return Decision(moves[0].numpy(), shape, 0)

    def _shoves(self, shape: Shape, points_m: Points, places_m: Points) -> Tensor:
        if isinstance(shape, Chain):
            # Aiming at the middle of a short stretch keeps the pusher from glancing off a tip.
            parts = np.arange(self._count).reshape(_ROPE_PARTS, -1)
        else:
            centres_m = points_m[farthest_points(points_m * [1, 1, 0], 0, 0, _TOY_PARTS), None]
            parts = np.linalg.norm((points_m - centres_m)[..., :2], axis=-1).argsort(1)[
                :, : self._count // _TOY_PARTS
            ]
        here_m, there_m = (torch.as_tensor(m[parts].mean(1)[:, :2]) for m in (points_m, places_m))
        order = (there_m - here_m).norm(dim=1).argsort(descending=True)
        footprint_m = torch.as_tensor(points_m[:, :2]).expand(len(parts), -1, -1)
        return self._pushes.through(footprint_m, here_m[order], (there_m - here_m)[order], self._generator)

    def _carries(self, shape: Shape, points_m: Points, places_m: Points) -> Tensor:
        """A corner that goes outward is dragged, and leads; one that goes inward is lifted over."""
        rest_m = shape.at_rest.surface(self._count)
        corners = farthest_points(rest_m, 0, int(np.linalg.norm(rest_m - rest_m.mean(0), axis=1).argmax()), 4)
        here_m, shifts_m = points_m[corners], (places_m - points_m)[corners]
        lengths_m = np.linalg.norm(shifts_m, axis=1)
        leading_m = ((here_m - points_m.mean(0)) * shifts_m).sum(1) / np.linalg.norm(
            here_m - points_m.mean(0), axis=1
        )
        folds = np.ptp(places_m[:, 2]) > 1.5 * np.ptp(rest_m[:, 2])
        lifts_m = self._grasps.lift_m[0] + _FOLDING_LIFT * lengths_m * (leading_m < 0)
        moves = self._grasps.between(*map(torch.as_tensor, (here_m, here_m + shifts_m, lifts_m)))
        moves = self._grasps.placed(torch.as_tensor(points_m)[None], self._grasps.clip(moves))
        return moves[np.argsort(-(lengths_m if folds else lengths_m + 2 * leading_m))]
