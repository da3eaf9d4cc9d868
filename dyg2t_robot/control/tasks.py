"""Goals for the simulated cell, made from the way its table was laid."""

from typing import Literal

import numpy as np

from dyg2t_robot.control.simulated import lay_table, open_cell
from dyg2t_robot.errors import BadInput
from dyg2t_robot.goals.folds import Crease
from dyg2t_robot.settings import Settings
from hardware.settings import Points
from hardware.sim.layout import Layout
from hardware.transforms import unit

Task = Literal["move", "fold", "diagonal-fold"]

_APART_M = 0.1
_GOAL_POINTS = 5000


def goal_vertices(
    settings: Settings, seed: int, task: Task = "move"
) -> tuple[Layout, Points, np.random.Generator]:
    """The table that this seed lays, and the object's vertices at a goal for it."""
    rng = np.random.default_rng(seed)
    layout = lay_table(settings, rng)
    return layout, (_elsewhere if task == "move" else _folded)(settings, layout, task, rng), rng


def make_target(settings: Settings, seed: int, task: Task = "move") -> Points:
    layout, goal_m, rng = goal_vertices(settings, seed, task)
    return layout.specimen.surface(goal_m, _GOAL_POINTS, rng)


def _elsewhere(settings: Settings, layout: Layout, task: Task, rng: np.random.Generator) -> Points:
    """At least 100 mm of pose error from where the object lies."""
    for _ in range(2000):
        goal_m = layout.specimen.random_pose(settings.rig.workspace, rng)
        ways_m = goal_m[layout.specimen.symmetries()]
        apart_m = np.linalg.norm(ways_m - layout.vertices_m, axis=-1).mean(1)
        # The straight way there is free of clutter too, so that the goal can be reached.
        on_the_way = np.linspace(layout.vertices_m, ways_m[apart_m.argmin()], 6)[1:]
        if apart_m.min() >= _APART_M and all(map(layout.has_room_for, on_the_way)):
            return goal_m
    raise BadInput(
        f"the workspace has no room for a goal {1000 * _APART_M:.0f} mm away from the {settings.object}"
    )


def _folded(settings: Settings, layout: Layout, task: Task, rng: np.random.Generator) -> Points:
    """Folded in half where it lies, and left to settle."""
    if settings.sim.cloth is None:
        raise BadInput(f"only cloth can be folded, not a {settings.object}")
    flat_m, centre_m = layout.vertices_m, layout.vertices_m[:, :2].mean(0)
    first, second = flat_m[np.roll(layout.specimen.symmetries()[:4, 0], rng.integers(4))[:2], :2] - centre_m
    crease = Crease(centre_m, unit(first + second if task == "fold" else first))
    laid = Layout(layout.specimen, crease.fold(flat_m, 2.5 * layout.specimen.radius_m), layout.clutter)
    return open_cell(settings, rng, laid)[1].vertices()
