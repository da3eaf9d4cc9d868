"""Planning problems for timing. They begin from a cloud, as `plan --start` does, and so need no MuJoCo."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import numpy as np

from dyg2t_robot.config import load_settings
from dyg2t_robot.control.loop import sweep_over
from dyg2t_robot.control.policy import MppiPolicy
from dyg2t_robot.control.tasks import goal_vertices
from dyg2t_robot.dynamics.store import Model
from dyg2t_robot.goals.cloud_files import read_object
from dyg2t_robot.goals.goal import Goal
from dyg2t_robot.goals.targets import goal_for
from dyg2t_robot.io.point_clouds import write_cloud
from dyg2t_robot.settings import Settings
from dyg2t_robot.tracking.shape import Shape
from planners.mppi import Problem

_POINTS = 5000


@dataclass(frozen=True)
class Scene:
    settings: Settings
    shape: Shape
    goal: Goal

    @classmethod
    def of(cls, object: str, seed: int) -> Self:
        """The start and the goal of that seed's planning task."""
        settings = load_settings(object)
        layout, goal_m, rng = goal_vertices(settings, seed)
        with TemporaryDirectory() as folder:
            write_cloud(
                path := Path(folder, "start.ply"), layout.specimen.surface(layout.vertices_m, _POINTS, rng)
            )
            shape = read_object(path, settings)
        return cls(settings, shape, goal_for(layout.specimen.surface(goal_m, _POINTS, rng), shape))

    def problem(self, model: Model) -> Problem:
        policy = MppiPolicy(model, self.settings, np.random.default_rng(0))
        return policy.problem(self.shape, self.goal, sweep_over(self.shape, self.settings))
