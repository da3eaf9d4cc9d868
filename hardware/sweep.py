"""Sweeps the tool and the links along whole moves. The guard and the planner both ask here."""

import math
from dataclasses import replace
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int
from pydantic import PositiveFloat, model_validator
from scipy.ndimage import maximum_filter

from hardware.kinematics import Kinematics, Tool
from hardware.scene import CELL_M, Scene
from hardware.settings import Box, Record
from hardware.sweep_kernel import FENCE, LINK_STEP_M, NOT_FINITE, sweep_paths
from hardware.transforms import Vector

# The path of the tool tip's stroke. A gripper closes at its first point and opens at its last.
Move = Float[np.ndarray, "corners 3"]
Moves = Float[np.ndarray, "moves corners 3"]

VIOLATIONS = (
    "",
    "has a number that is not finite",
    "leaves the fence",
    "is out of the arm's reach",
    "takes the tool into a keep-out box or into clutter",
    "would hit something on the way",
    "takes a link of the arm into something",
)
_LEVEL_M = 0.001
_FINGERS_M = 0.05  # How deep open fingers may come down into the object.


def legs_of(move: Move) -> tuple[str, ...]:
    return ("rise", "cross", "descend", *("carry",) * (len(move) - 2), "stroke", "retreat")


def kind_of(tool: Tool) -> str:
    """What a move with this tool is called in files."""
    return "grasp" if tool.kind == "gripper" else "push"


class Limits(Record):
    fence: Box
    keep_out: tuple[Box, ...]
    clearance_m: PositiveFloat
    travel_height_m: PositiveFloat
    max_speed_m_s: PositiveFloat
    travel_speed_m_s: PositiveFloat
    max_scene_age_s: PositiveFloat

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.fence.low[2] <= 0:
            raise ValueError(f"the fence's floor is {self.fence.low[2]} m; it must be above the table (0)")
        if not self.fence.low[2] < self.travel_height_m <= self.fence.high[2]:
            raise ValueError(f"travel_height_m {self.travel_height_m} is outside the fence")
        if self.travel_speed_m_s > self.max_speed_m_s:
            raise ValueError(f"travel_speed_m_s is above max_speed_m_s ({self.max_speed_m_s})")
        return self


class Sweep:
    """The limits, as they apply in one scene to a tool that is now at `tip_m`."""

    def __init__(self, limits: Limits, kinematics: Kinematics, scene: Scene, tip_m: Vector) -> None:
        self._limits, self._kinematics, self._scene, self._tip_m = limits, kinematics, scene, tip_m
        self.boxes_m = np.reshape([box.corners for box in limits.keep_out + scene.clutter], (-1, 2, 3))
        self.clutter = scene.clutter
        self._tool_parts_m = kinematics.tool_parts_m + np.array([limits.clearance_m, 0.0])
        self._under_tool_m = np.array([_highest_within(scene.heights_m, r) for r, _ in self._tool_parts_m])
        link_cells = math.ceil((kinematics.link_radii_m.max() + LINK_STEP_M) / CELL_M)
        self._under_links_m = maximum_filter(scene.heights_m, size=2 * link_cells + 1)

    def over_empty_table(self) -> "Sweep":
        """The limits that hold wherever the object may be."""
        empty = replace(self._scene, heights_m=np.zeros((1, 1)))
        return Sweep(self._limits, self._kinematics, empty, self._tip_m)

    def waypoints(self, moves: Moves) -> Float[np.ndarray, "moves corners+4 3"]:
        """The tip now, then the end of each leg."""
        here = np.broadcast_to(self._tip_m, (len(moves), 2, 3))
        path = np.concatenate([here, moves[:, :1], moves, moves[:, -1:]], 1).astype(float)
        path[:, [1, 2, -1], 2] = np.maximum(path[:, [1, 2, -1], 2], self._limits.travel_height_m)
        return path

    def violations(self, moves: Moves) -> Int[np.ndarray, " moves"]:
        """For each move, an index into `VIOLATIONS`; 0 means that it may run."""
        dips_m = np.full(moves.shape[1] + 3, np.inf)
        dips_m[1:3] = -self._limits.clearance_m, self._descent_dip_m()
        return self._check(self.waypoints(moves), dips_m)

    def step_violation(self, tip_m: Vector, in_stroke: bool, holding: bool) -> int:
        """For one straight step. It may rise out of the object, but never presses an empty tool into it."""
        aside_m, up_m = np.linalg.norm((tip_m - self._tip_m)[:2]), tip_m[2] - self._tip_m[2]
        upright, descends = aside_m < _LEVEL_M, up_m < -_LEVEL_M
        free = (in_stroke and (holding or not descends)) or (upright and not descends)
        dips_m = np.array(
            [np.inf if free else self._descent_dip_m() if upright else -self._limits.clearance_m]
        )
        return int(self._check(np.array([[self._tip_m, tip_m]], float), dips_m)[0])

    def _descent_dip_m(self) -> float:
        return _FINGERS_M if kind_of(self._kinematics.tool) == "grasp" else -self._limits.clearance_m

    def _check(
        self, paths: Float[np.ndarray, "moves waypoints 3"], dips_m: Float[np.ndarray, " legs"]
    ) -> Int[np.ndarray, " moves"]:
        """On each leg, the tip may be `dips_m` below the top of what is under it."""
        found = np.where(self._limits.fence.contains(paths[:, 1:]).all(1), 0, FENCE)
        found[~np.isfinite(paths).all((1, 2))] = NOT_FINITE
        found[found == 0] = sweep_paths(
            paths[found == 0],
            dips_m,
            self._kinematics.base_from_world,
            self._kinematics.world_from_base,
            self._kinematics.joints,
            self._kinematics.link_radii_m,
            self._kinematics.tool.length_m,
            self._tool_parts_m,
            self.boxes_m,
            self._scene.origin_m,
            self._under_tool_m,
            self._under_links_m,
        )
        return found

    def feasible(self, moves: Moves) -> Bool[np.ndarray, " moves"]:
        return self.violations(moves) == 0


def _highest_within(heights_m: Float[np.ndarray, "x y"], radius_m: float) -> Float[np.ndarray, "x y"]:
    cells = math.ceil(radius_m / CELL_M)
    disc = np.hypot(*np.ogrid[-cells : cells + 1, -cells : cells + 1]) <= cells + 0.5
    return maximum_filter(heights_m, footprint=disc)
