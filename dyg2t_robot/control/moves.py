"""Joins the rig's settings and the guard's limits to the planners' tensors."""

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from dyg2t_robot.dynamics.keypoints import KeyPoints
from dyg2t_robot.dynamics.predictor import MoveModel
from dyg2t_robot.dynamics.store import Model
from dyg2t_robot.errors import BadInput
from dyg2t_robot.perception.clouds import farthest_points
from dyg2t_robot.settings import Settings
from dyg2t_robot.threads import in_parts
from dyg2t_robot.tracking.shape import Shape
from hardware.settings import Points
from hardware.sweep import Sweep
from planners.grasps import GraspSpace
from planners.protocols import Feasible, Moves, MoveSpace
from planners.pushes import PushSpace

_SHOWN_POINTS = 150


def push_space(settings: Settings) -> PushSpace:
    push = settings.push
    return PushSpace(
        push.height_m,
        push.min_length_m,
        push.max_length_m,
        push.start_clearance_m,
        settings.rig.tool.radius_m,
        push.breadth_m,
    )


def grasp_space(settings: Settings) -> GraspSpace:
    return GraspSpace(**settings.grasp.model_dump(exclude={"speed_m_s"}))


def require_stepping(model: Model) -> None:
    if model.settings.step_by == "time" and model.settings.step_s is None:
        raise BadInput(f"the model {model.name} steps by its recordings' frames, so it cannot follow a move")


class Forecaster:
    """Binds models to the object as it lies. Key points keep their identity from move to move."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._keys: KeyPoints | None = None
        self.shown = np.zeros(0, int)

    def bind(self, model: Model, shape: Shape) -> MoveModel:
        count = self._settings.track.points
        if self._keys is None:
            self._keys = KeyPoints.choose(rest_m := shape.at_rest.surface(count), model.settings)
            self.shown = farthest_points(rest_m, 0, 0)[:_SHOWN_POINTS]
        return MoveModel(model, self._keys, shape.surface(count), self.shown, self._settings)


def allowed_by(sweep: Sweep) -> Feasible:
    def allowed(moves: Moves) -> Bool[Tensor, " batch"]:
        on_host = moves.cpu().double().numpy()
        parts = in_parts(lambda first, end: sweep.feasible(on_host[first:end]), len(moves))
        return torch.as_tensor(np.concatenate(parts), device=moves.device)

    return allowed


def feasible_in(sweep: Sweep, space: MoveSpace, object_m: Points) -> Feasible:
    """What the guard would run, and may start with the tracked points where they are."""

    def feasible(moves: Moves) -> Bool[Tensor, " batch"]:
        return allowed_by(sweep)(moves) & space.may_start(torch.as_tensor(object_m).to(moves)[None], moves)

    return feasible


def seeded(rng: np.random.Generator) -> torch.Generator:
    return torch.Generator().manual_seed(int(rng.integers(2**62)))


def obstacles_in(sweep: Sweep, settings: Settings) -> Float[np.ndarray, "boxes 2 3"]:
    """The boxes that the object stays out of, grown by its clearance."""
    return sweep.boxes_m + settings.push.obstacle_clearance_m * np.array([[-1], [1]])
