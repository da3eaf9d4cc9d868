"""Takes a calibration's photos: in poses that a person guides the arm to, or again in stored ones."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal

import cv2
import numpy as np

from calibration.board import MARGIN_M, BoardFinder, Corners, half_size_m, why_not_found
from calibration.first_guess import require_varied
from calibration.record import Calibration
from calibration.settings import Board
from calibration.views import Kind, sight
from dyg2t_robot.console import say
from dyg2t_robot.control.capture import Cameras
from dyg2t_robot.episodes.photos import Photos, Pose
from dyg2t_robot.errors import BadInput
from hardware.errors import MotionRefused
from hardware.guard import Guard
from hardware.protocols import Camera, Clock, Frame, PosingArm
from hardware.settings import Points
from hardware.transforms import apply

Step = Literal["lay", "clamp", "guide", "touch", "park"]
# Returns once the person has done the step.
Operator = Callable[[Step], None]

INSTRUCTIONS: dict[Step, str] = {
    "lay": "Lay the board flat at the centre of the workspace, its long side along the workspace's.",
    "clamp": "Fix the board rigidly to the tool, facing the cameras.",
    "guide": "Guide the arm to a new place and tilt, and let go.",
    "touch": "With the board off, rest the upright tool's tip on the bare table, at a new spot.",
    "park": "With the board off, leave the tool pointing down, about 15 cm above the workspace.",
}
_TOUCHES = 3
_SETTLE_S = 0.5
_STILL_RAD = 0.002
_TRIES = 10
_REPLAY_SPEED_M_S = 0.05


class Session:
    def __init__(
        self, arm: PosingArm, cameras: Mapping[str, Camera], clock: Clock, board: Board, photos: Photos
    ) -> None:
        self._arm, self._cameras, self._clock = arm, Cameras(cameras, clock), clock
        self._board, self._finder, self._photos = board, BoardFinder(board), photos

    def lay(self, operator: Operator) -> None:
        self._insist(operator, "lay", "table")

    def guide(self, operator: Operator, poses: int) -> None:
        """With the board on the tool, ask for `poses`; up to twice as many while they are too much alike."""
        for count in range(1, 2 * poses + 1):
            self._insist(operator, "guide", "held", f"Pose {count} of {max(count, poses)}: ")
            held = [
                pose.base_from_flange for pose in self._photos.index.views.values() if pose.kind == "held"
            ]
            try:
                if count >= poses:
                    return require_varied(list(np.array(held)))
            except BadInput as error:
                if count == 2 * poses:
                    raise
                say(f"So far, {error}.")

    def touch(self, operator: Operator) -> None:
        for _ in range(_TOUCHES):
            operator("touch")
            self._photos.add(self._pose("touch"), {})

    def replay(self, guard: Guard, poses: Sequence[Pose], old: Calibration, max_speed_m_s: float) -> None:
        """Visit the poses that the guard allows, and come back."""
        carried_m, speed_m_s = self._carried_m(old), min(_REPLAY_SPEED_M_S, max_speed_m_s)
        visited = [self._arm.state().joints_rad]
        for count, pose in enumerate(poses, 1):
            try:
                guard.turn(np.array(pose.joints_rad), speed_m_s, carried_m)
            except MotionRefused as error:
                say(f"Pose {count} of {len(poses)} is left out: {error}.")
                continue
            visited.append(np.array(pose.joints_rad))
            say(f"Pose {count} of {len(poses)}: {self._take('held')[1]}.")
        while len(visited) > 1:
            try:
                return guard.turn(visited[0], speed_m_s, carried_m)
            except MotionRefused:  # The way out was allowed, so the way back through it is.
                visited.pop()
                guard.turn(visited[-1], speed_m_s, carried_m)

    def _carried_m(self, old: Calibration) -> Points:
        """The board in the flange's frame, wherever any camera has it: some of them may have moved."""
        frames, found = self._look()
        if not found:
            raise BadInput(f"no camera sees the board on the tool: {self._why_not(frames)}")
        flange_from_world = np.linalg.inv(old.kinematics().world_from_base @ self._arm.flange())
        x, y = np.meshgrid(*(np.linspace(-h, h, 7) for h in half_size_m(self._board) + MARGIN_M))
        sheet_m, carried_m = np.column_stack([x.ravel(), y.ravel(), np.zeros(x.size)]), []
        for name in found.keys() & old.cameras.keys():
            seen = sight(self._board, self._photos.index.cameras[name], found[name], "held", None)
            carried_m.append(
                apply(flange_from_world @ old.cameras[name].pose @ seen.camera_from_board, sheet_m)
            )
        if not carried_m:
            raise BadInput("only new cameras see the board; calibrate by hand, without --repeat")
        return np.concatenate(carried_m)

    def _insist(self, operator: Operator, step: Step, kind: Kind, title: str = "") -> None:
        for _ in range(_TRIES):
            operator(step)
            taken, outcome = self._take(kind)
            say(f"{title}{outcome}.")
            if taken:
                return
        raise BadInput(f"{_TRIES} tries in a row failed: {outcome}")

    def _take(self, kind: Kind) -> tuple[bool, str]:
        self._clock.sleep(_SETTLE_S)
        pose, (frames, found) = self._pose(kind), self._look()
        if np.abs(self._arm.state().joints_rad - pose.joints_rad).max() > _STILL_RAD:
            return False, "the arm was not still; if it drifts, correct arm.payload_kg and arm.board_kg"
        if not found:
            return False, f"no camera sees the board: {self._why_not(frames)}"
        self._photos.add(pose, frames)
        return True, f"seen by {', '.join(found)}"

    def _pose(self, kind: Kind) -> Pose:
        flange, joints_rad = self._arm.flange(), self._arm.state().joints_rad
        return Pose(kind=kind, base_from_flange=flange.tolist(), joints_rad=joints_rad.tolist())

    def _look(self) -> tuple[dict[str, Frame], dict[str, Corners]]:
        self._clock.sleep(0.02)
        frames = self._cameras.frames(self._clock.now())
        found = {name: self._finder.find(_grey(frame)) for name, frame in frames.items()}
        return frames, {name: corners for name, corners in found.items() if corners}

    def _why_not(self, frames: Mapping[str, Frame]) -> str:
        return why_not_found(self._board, _grey(next(iter(frames.values()))))


def _grey(frame: Frame) -> np.ndarray:
    return cv2.cvtColor(frame.rgb, cv2.COLOR_RGB2GRAY)
