"""Our model and planner beside GS-Dynamics' method: its GNN, 10,000 uniform moves, and Chamfer alone.

Both models are those of `comparison`, so they learnt from the same moves for the same time.
"""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks import comparison
from benchmarks.tasks import SEEDS, Case, Method, compare, ours, table
from dyg2t_robot.control.moves import seeded
from dyg2t_robot.control.policy import Decision, MppiPolicy, Stuck
from dyg2t_robot.dynamics.store import Model
from dyg2t_robot.episodes.tracks import Tracks
from dyg2t_robot.goals.goal import Goal
from dyg2t_robot.settings import Settings
from dyg2t_robot.tracking.shape import Shape
from hardware.sweep import Sweep
from planners.draws import uniform
from planners.grasps import GraspSpace
from planners.mppi import Problem
from planners.protocols import Moves
from planners.pushes import PushSpace

MOVES = {"rope": 10, "toy": 10, "cloth": 4}
_SAMPLES, _BATCH, _TASKS = 10_000, 100, 10


class UniformPolicy:
    """It has our camera input and limits, and takes the best of its samples."""

    def __init__(self, model: Model, settings: Settings, rng: np.random.Generator) -> None:
        self._problems, self._generator = MppiPolicy(model, settings, rng), seeded(rng)
        self._count = settings.track.points

    def learn(self, tracks: Tracks) -> None:
        """Its model stays as it was trained."""

    @torch.inference_mode()
    def decide(self, shape: Shape, goal: Goal, sweep: Sweep, moves_left: int) -> Decision:
        problem = self._problems.problem(shape, goal, sweep)
        chamfer_alone = replace(problem.cost, correspondence_weight=0.0, turn_weight=0.0)
        problem = replace(problem, cost=chamfer_alone, caution=None)
        points_m = problem.model.points(state := problem.model.start())
        moves = self._drawn(problem, points_m)
        costs_m = torch.cat([problem.advance(state, points_m, part, 0)[2] for part in moves.split(_BATCH)])
        if not costs_m.isfinite().any():
            raise Stuck("no move is feasible")
        best = problem.space.placed(points_m, moves[costs_m.argmin()][None]).double()
        move = problem.space.placed(torch.as_tensor(shape.surface(self._count))[None], best)[0]
        return Decision(move.numpy(), shape, _SAMPLES)

    def _drawn(self, problem: Problem, points_m: Tensor) -> Moves:
        """A push starts anywhere in the workspace. A grasp takes any point of the object."""
        space, rows = problem.space, points_m.new_empty(_SAMPLES)
        assert isinstance(space, PushSpace | GraspSpace)

        def within(low: float, high: float) -> Tensor:
            return uniform(rows, low, high, self._generator)

        angle = within(0, 2 * math.pi)
        heading = torch.stack([angle.cos(), angle.sin(), 0 * angle], -1)
        if isinstance(space, GraspSpace):
            grasp_m = points_m[0, within(0, points_m.shape[1] - 1).round().long()]
            release_m = grasp_m + within(0, space.max_length_m)[:, None] * heading
            return space.clip(space.between(grasp_m, release_m, within(*space.lift_m)))
        start_m = torch.stack([within(*ends) for ends in problem.cost.workspace_m.T.tolist()], -1)
        end_m = start_m + within(space.min_length_m, space.max_length_m)[:, None] * heading
        return space.clip(torch.stack([start_m, end_m], 1))


def on(scratch: Path, object: str) -> dict[str, Any]:
    methods = {
        "ours": ours(comparison.model(scratch, object, "ours")),
        "gs_dynamics": Method(UniformPolicy, comparison.model(scratch, object, "gnn")),
    }
    cases = [Case(object, seed) for seed in SEEDS[:_TASKS]]
    return table(compare(scratch, f"gs_dynamics_{object}", methods, cases, MOVES[object]))


def measure(scratch: Path) -> dict[str, Any]:
    return {object: on(scratch, object) for object in MOVES}
