"""The record of one run of `plan`."""

from dataclasses import dataclass, field
from typing import Any, Literal

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from dyg2t_robot.control.policy import Decision
from dyg2t_robot.control.progress import MoveProgress
from dyg2t_robot.episodes.recording import describe_move
from dyg2t_robot.goals.goal import Goal
from dyg2t_robot.tracking.shape import Shape
from dyg2t_robot.tracking.tracker import Observation
from hardware.kinematics import Tool
from hardware.pinhole import Pinhole
from hardware.transforms import Vector

Status = Literal["reached", "planned", "stuck", "lost", "out_of_moves", "interrupted", "fault"]
Grasp = Literal["held", "missed", "slipped"]

_LIFTED_M = 0.08  # A miss shows only once the tool has gone some way.
_ERROR_POINTS = 500
_EXIT_STATUS = {"reached": 0, "planned": 0, "fault": 4, "interrupted": 130}


def how_it_held(observations: list[Observation]) -> Grasp | None:
    """None for a push."""
    closed = [
        (arm.tip_m, bool(seen.estimate and seen.estimate.held))
        for seen in observations
        if (arm := seen.snapshot.arm) and arm.grasping
    ]
    if not closed or closed[-1][1]:
        return "held" if closed else None
    carried_m = max((np.linalg.norm(tip_m - closed[0][0]) for tip_m, held in closed if held), default=0.0)
    return "slipped" if carried_m > _LIFTED_M else "missed"


@dataclass(frozen=True)
class Shot:
    """One moment, for the video. Runs that only predict have no picture."""

    shape: Shape
    tip_m: Vector
    moves_done: int
    jpeg: bytes | None = None  # A long run's raw frames would take gigabytes.

    @property
    def rgb(self) -> UInt8[np.ndarray, "height width 3"] | None:
        return cv2.imdecode(np.frombuffer(self.jpeg, np.uint8), cv2.IMREAD_COLOR_RGB) if self.jpeg else None


@dataclass(frozen=True)
class PartialMove:
    """A move that ended early. `shape` is the object after the stop, if the cameras found it."""

    decision: Decision
    decision_seconds: float
    progress: MoveProgress
    shape: Shape | None = None


@dataclass
class Run:
    """`shapes` and `chamfer_mm` have an entry before each complete move and one after the last."""

    predicted_only: bool = False
    tool: Tool | None = None
    # What a kill leaves on disk.
    status: Status = "interrupted"
    reason: str = "the run did not finish"
    goal: Goal | None = None
    camera: Pinhole | None = None
    obstacles_m: Float[np.ndarray, "boxes 2 3"] = field(default_factory=lambda: np.zeros((0, 2, 3)))
    shapes: list[Shape] = field(default_factory=list)
    chamfer_mm: list[float] = field(default_factory=list)
    misplacement_mm: list[float] = field(default_factory=list)
    predicted_chamfer_mm: list[float] = field(default_factory=list)
    grasps: list[Grasp | None] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)
    decision_seconds: list[float] = field(default_factory=list)
    shots: list[Shot] = field(default_factory=list, repr=False)
    partial: PartialMove | None = None

    @property
    def exit_status(self) -> int:
        return _EXIT_STATUS.get(self.status, 3)

    @property
    def moves(self) -> list[dict[str, Any]]:
        return [self._describe(index, decision) for index, decision in enumerate(self.decisions)]

    @property
    def partial_move(self) -> dict[str, Any] | None:
        """The move that ended early. It has no `error_mm`, because the prediction is of the complete move."""
        if (partial := self.partial) is None:
            return None
        assert self.goal is not None
        predicted_mm = 1000 * self.goal.distance_m(partial.decision.predicted)
        return self._describe_decision(partial.decision, partial.decision_seconds, predicted_mm) | {
            "progress": partial.progress.describe(),
            "chamfer_mm": 1000 * self.goal.distance_m(partial.shape) if partial.shape else None,
        }

    def _describe_decision(self, decision: Decision, seconds: float, predicted_mm: float) -> dict[str, Any]:
        return describe_move(decision.move, self.tool) | {
            "decision_seconds": seconds,
            "rollouts": decision.rollouts,
            "horizon": decision.horizon,
            "predicted_chamfer_mm": predicted_mm,
            "error_bound_mm": decision.bound_m and 1000 * decision.bound_m,
            "adapted": decision.adapted,
        }

    def _describe(self, index: int, decision: Decision) -> dict[str, Any]:
        entry = self._describe_decision(
            decision, self.decision_seconds[index], self.predicted_chamfer_mm[index]
        )
        if not self.predicted_only and index + 1 < len(self.shapes):
            apart_m = decision.predicted.surface(_ERROR_POINTS) - self.shapes[index + 1].surface(
                _ERROR_POINTS
            )
            entry["error_mm"] = 1000 * float(np.linalg.norm(apart_m, axis=1).mean())
        if index < len(self.grasps) and self.grasps[index]:
            entry["grasp"] = self.grasps[index]
        return entry
