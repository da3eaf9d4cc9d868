"""Chooses moves to learn from: at random, or those that a model is unsure of."""

import numpy as np
import torch

from dyg2t_robot.control.grasping import GraspIdeas
from dyg2t_robot.control.moves import Forecaster
from dyg2t_robot.control.pushing import PushIdeas
from dyg2t_robot.dynamics.store import Model, load_model
from dyg2t_robot.errors import BadInput
from dyg2t_robot.settings import Settings
from dyg2t_robot.tracking.shape import Shape
from hardware.errors import MotionRefused
from hardware.sweep import Move, Sweep

_DRAWS = 10
_SHORTLIST = 6


class Explorer:
    """Explores with the mounted tool. A `guide` picks among the moves that would have done as well."""

    def __init__(self, settings: Settings, rng: np.random.Generator, guide: Model | None = None) -> None:
        self._kind = settings.move_kind
        self._ideas = (GraspIdeas if self._kind == "grasp" else PushIdeas)(settings, rng)
        self._guide, self._forecaster = guide, Forecaster(settings)

    def choose(self, shape: Shape, sweep: Sweep) -> Move:
        for _ in range(_DRAWS):
            if len(moves := self._ideas.ranked(shape, sweep)[:_SHORTLIST]):
                choice = 0
                if self._guide:
                    forward = self._forecaster.bind(self._guide, shape)
                    after = forward.step(forward.start(), torch.as_tensor(moves).to(forward.start()))
                    choice = int(forward.doubt(after).argmax())
                self._ideas.took(choice)
                return moves[choice]
        raise MotionRefused(
            f"the arm can reach no {self._kind} that keeps the object in the workspace; move it to the middle"
        )


def load_guide(name: str, settings: Settings, device: str | None) -> Model:
    model = load_model(name, device)
    model.require(object=settings.object, tool=settings.rig.tool.model_dump())
    if not model.settings.uncertainty:
        raise BadInput(f"the model {name} does not estimate its uncertainty; train one of the kind dyg2t")
    return model
