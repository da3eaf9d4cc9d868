"""Chooses the next move: MPPI over the learned model."""

from dataclasses import dataclass, field, replace
from typing import Protocol, cast

import numpy as np
import torch
from jaxtyping import Float
from scipy.spatial import KDTree

from dyg2t_robot.control.moves import (
    Forecaster,
    allowed_by,
    feasible_in,
    grasp_space,
    obstacles_in,
    push_space,
    require_stepping,
    seeded,
)
from dyg2t_robot.dynamics.adaptation import Adapter
from dyg2t_robot.dynamics.predictor import MoveModel
from dyg2t_robot.dynamics.store import Model
from dyg2t_robot.episodes.tracks import Tracks
from dyg2t_robot.goals.goal import Goal
from dyg2t_robot.settings import Settings
from dyg2t_robot.tracking.body import Body
from dyg2t_robot.tracking.chain import Chain
from dyg2t_robot.tracking.registration import register
from dyg2t_robot.tracking.shape import Shape
from hardware.settings import Points
from hardware.sweep import Move, Moves, Sweep
from hardware.tube import arc_lengths
from planners.costs import ShapeCost
from planners.grasps import GraspSpace
from planners.lookahead import Lookahead
from planners.mppi import Mppi, Problem
from planners.pushes import PushSpace

_TRACK_ERROR_M = 0.003
_STRANDS = 0.4  # of a rope's radius: how far they stand out from the fitted tube


class Stuck(Exception):
    """No move helps."""


@dataclass(frozen=True)
class Decision:
    move: Move
    predicted: Shape
    rollouts: int
    horizon: int = 1
    # The mean error of `predicted` stays below this nine times in ten. None if the model cannot tell.
    bound_m: float | None = None
    adapted: bool = False
    # The moves that the search weighed, for people to see.
    candidates: Moves = field(default_factory=lambda: np.zeros((0, 2, 3)), repr=False)
    costs_m: Float[np.ndarray, " moves"] = field(default_factory=lambda: np.zeros(0), repr=False)


class Policy(Protocol):
    def decide(self, shape: Shape, goal: Goal, sweep: Sweep, moves_left: int) -> Decision: ...

    def learn(self, tracks: Tracks) -> None:
        """Take in what the last move did."""


def mppi_for(settings: Settings) -> Mppi:
    return Mppi(**settings.plan.model_dump(include=set(Mppi.__dataclass_fields__)))


class MppiPolicy:
    def __init__(self, model: Model, settings: Settings, rng: np.random.Generator) -> None:
        self._settings, self._generator = settings, seeded(rng)
        require_stepping(model)
        self._search = Lookahead(mppi_for(settings), settings.plan.max_horizon, settings.plan.enough_gain)
        self._forecaster = Forecaster(settings)
        self.adapter = Adapter(model, settings, rng)

    def learn(self, tracks: Tracks) -> None:
        self.adapter.learn(tracks)

    def decide(self, shape: Shape, goal: Goal, sweep: Sweep, moves_left: int) -> Decision:
        model, points_m = self.adapter.model, shape.surface(self._settings.track.points)
        problem = self.problem(shape, goal, sweep)
        forward = cast(MoveModel, problem.model)
        plan = self._search.plan(problem, self._generator, moves_left)
        if plan is None:
            raise Stuck("every move would leave the arm's limits or take the object where it may not go")
        if plan.cost_m >= plan.cost_now_m:
            raise Stuck("the model predicts that no move brings the object closer")
        after = forward.step(forward.start(), plan.moves[:1])
        # The search saw few points. A grasp takes its height from all of them.
        move = problem.space.placed(torch.as_tensor(points_m)[None], plan.moves[:1].double().cpu())[0].numpy()
        predicted = self._carry(shape, points_m, forward.all_points(after)[0].double().cpu().numpy())
        bound_m = model.bound_m(float(forward.doubt(after)))
        weighed = plan.candidates.cpu().numpy(), plan.candidate_costs_m.cpu().numpy()
        return Decision(
            move, predicted, plan.rollouts, len(plan.moves), bound_m, self.adapter.adapted, *weighed
        )

    def _space(self, shape: Shape) -> PushSpace | GraspSpace:
        if self._settings.move_kind == "grasp":
            return grasp_space(self._settings)
        # The best push often starts right at the clearance, and the tracks are not exact.
        margin_m = max(_TRACK_ERROR_M, _STRANDS * shape.radius_m if isinstance(shape, Chain) else 0)
        pushes = push_space(self._settings)
        return replace(pushes, start_clearance_m=pushes.start_clearance_m + margin_m)

    def problem(self, shape: Shape, goal: Goal, sweep: Sweep) -> Problem:
        forward = self._forecaster.bind(self.adapter.model, shape)
        settings, plan, count = self._settings, self._settings.plan, self._settings.track.points
        goal_m, places_m, workspace_m, obstacles_m = (
            torch.as_tensor(array).to(forward.start())
            for array in (
                goal.sample_m,
                goal.places(shape, count, self._forecaster.shown),
                settings.rig.workspace.corners,
                obstacles_in(sweep, settings),
            )
        )
        return Problem(
            forward,
            space := self._space(shape),
            ShapeCost(
                goal_m, places_m, workspace_m, plan.correspondence_weight, obstacles_m, plan.turn_weight
            ),
            feasible_in(sweep, space, shape.surface(count)),
            allowed_by(sweep.over_empty_table()),
            lambda state: plan.caution * forward.doubt(state),
        )

    def _carry(self, shape: Shape, before_m: Points, after_m: Points) -> Shape:
        """The object inside the predicted points. A rope keeps its true length."""
        if isinstance(shape, Body):
            return shape.carried(after_m - before_m)
        assert isinstance(shape, Chain)
        around = KDTree(before_m).query(shape.nodes_m, min(10, len(before_m)))[1]
        start_m = shape.nodes_m + (after_m - before_m)[around].mean(1)
        rest_m = np.diff(arc_lengths(shape.nodes_m))
        return Chain(register(after_m, start_m, shape.radius_m, rest_m, self._settings.track), shape.radius_m)
