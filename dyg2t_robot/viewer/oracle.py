"""Asks a model what a move would do. Importing this loads torch, which takes seconds."""

from functools import lru_cache

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from dyg2t_robot.control.moves import grasp_space, push_space, require_stepping
from dyg2t_robot.dynamics.predictor import MoveModel
from dyg2t_robot.dynamics.store import Model
from dyg2t_robot.errors import BadInput
from dyg2t_robot.settings import Settings
from dyg2t_robot.viewer.graph import graph_of
from dyg2t_robot.viewer.moments import Tracked
from hardware.settings import Points
from hardware.sweep import Move
from hardware.transforms import Vector, unit

_BACK_STEP_M = 0.002
_LIFT_SHARE = 0.1  # of a carry's length: the middle of what the planner proposes


class Oracle:
    def __init__(self, model: Model, settings: Settings) -> None:
        model.require(object=settings.object, tool=settings.rig.tool.model_dump())
        require_stepping(model)
        self.model, self._settings = model, settings
        self._bound = lru_cache(2)(self._bind)

    def predict(self, tracked: Tracked, move: Move) -> tuple[Points, float | None]:
        """The points after the move, and the mean error that they stay below nine times in ten."""
        forward = self._bound(tracked)
        corners_m = move if self._settings.move_kind == "grasp" else move[[0, -1]]
        after = forward.step(forward.start(), torch.as_tensor(corners_m)[None].to(forward.start()))
        return forward.all_points(after)[0].cpu().numpy(), self.model.bound_m(float(forward.doubt(after)))

    def move_along(self, tracked: Tracked, start_m: Vector, end_m: Vector) -> Move:
        """The move nearest to a drag, among those that the planner may choose."""
        points_m = torch.as_tensor(tracked.points_m)[None]
        make = self._grasp if self._settings.move_kind == "grasp" else self._push
        return make(points_m, start_m, end_m).numpy()

    def _push(self, points_m: Tensor, start_m: Vector, end_m: Vector) -> Float[Tensor, "2 3"]:
        """The tool cannot come down on the object, so a drag that begins there begins further back."""
        space = push_space(self._settings)
        starts_m = start_m - np.outer(np.arange(0, space.max_length_m, _BACK_STEP_M), unit(end_m - start_m))
        moves = space.clip(torch.as_tensor(np.stack(np.broadcast_arrays(starts_m, end_m), 1)))
        if not (clear := space.may_start(points_m, moves)).any():
            raise BadInput("the tool has no room to come down there; begin beside the object")
        return moves[clear][0]

    def _grasp(self, points_m: Tensor, start_m: Vector, end_m: Vector) -> Float[Tensor, "4 3"]:
        space, ends_m = grasp_space(self._settings), torch.as_tensor(np.array([[start_m, end_m]]))
        grasp_m, release_m = space.placed(points_m, ends_m).unbind(1)
        lift_m = space.lift_m[0] + _LIFT_SHARE * (release_m - grasp_m).norm(dim=-1)
        return space.placed(points_m, space.clip(space.between(grasp_m, release_m, lift_m)))[0]

    def _bind(self, tracked: Tracked) -> MoveModel:
        keys, _ = graph_of(tracked, self.model.settings)
        return MoveModel(self.model, keys, tracked.points_m, np.arange(1), self._settings)
