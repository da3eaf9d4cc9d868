"""The simulated cell during calibration: a printed board, and a person who places it and guides the arm."""

from dataclasses import replace

import cv2
import numpy as np
from jaxtyping import UInt8

from hardware.kinematics import Joints, Kinematics, base_from_flange
from hardware.protocols import Clock, Frame
from hardware.settings import Xyz
from hardware.sim.camera import SimCamera
from hardware.sim.meshes import Mesh, arm_mesh, merge
from hardware.sim.posed_arm import PosedArm
from hardware.sim.settings import CameraSettings
from hardware.transforms import Transform, apply, rigid

_KEY = np.array([255.0, 0.0, 255.0])  # The board is drawn in this colour, and its print painted over that.
_SAMPLES = 4
_INK, _PAPER = 0.12, 0.9
_SAG_RAD = 3e-4  # Each true joint angle is this far from the reported one: about 0.3 mm at the tool.
_TOUCH_ERROR_M = 0.0002
_REACH_M = np.array([[-0.16, -0.1, 0.13], [0.16, 0.04, 0.22]])
_PARKED_M = np.array([0.0, -0.2, 0.25])
_TILT_RAD, _TWIST_RAD = 0.3, 0.6


class BoardScene:
    """`print_` is the board's face, `width_m` wide. Its frame is at its centre, with y up the picture."""

    def __init__(
        self,
        settings: CameraSettings,
        kinematics: Kinematics,
        clock: Clock,
        print_: UInt8[np.ndarray, "height width"],
        width_m: float,
        thickness_m: float,
        rng: np.random.Generator,
    ) -> None:
        self._kinematics, self._rng, self._thickness_m = kinematics, rng, thickness_m
        self._print = (_INK + (_PAPER - _INK) * print_ / 255).astype(np.float32)
        self._half_m = width_m / 2 * np.array([1, len(print_) / print_.shape[1], 0])
        self._where, self._sag_rad = "away", np.zeros(kinematics.joints)
        self._flange_from_board = np.eye(4)
        self.arm = PosedArm(kinematics, clock, self._tool_down(_PARKED_M))
        self.cameras = {
            f"camera_{index}": _BoardCamera(self, settings, position_m, clock, rng.spawn(1)[0])
            for index, position_m in enumerate(settings.positions_m)
        }

    def lay(self) -> None:
        self._where = "table"

    def clamp(self) -> None:
        """Fix the board to the tool's end like a paddle, face up, never twice in quite the same way."""
        facing_up = rigid(np.array([np.pi, 0, 0]), np.array([0.12, 0, self._kinematics.tool.length_m - 0.01]))
        askew = rigid(
            np.array([0, 0, np.pi / 2]) + self._rng.normal(0, 0.03, 3), self._rng.normal(0, 0.003, 3)
        )
        self._where, self._flange_from_board = "arm", facing_up @ askew

    def guide(self) -> None:
        """Take the arm to some pose over the workspace."""
        joints_rad = self._tool_down(self._rng.uniform(*_REACH_M))
        tilting = [-2] if len(joints_rad) == 5 else [-3, -2]
        joints_rad[tilting] += self._rng.uniform(-_TILT_RAD, _TILT_RAD, len(tilting))
        joints_rad[-1] += self._rng.uniform(-_TWIST_RAD, _TWIST_RAD)
        self._place(joints_rad)

    def touch(self) -> None:
        tip_m = np.append(self._rng.uniform(-1, 1, 2) * [0.25, 0.15], self._rng.normal(0, _TOUCH_ERROR_M))
        self._where = "away"
        self._place(self._tool_down(tip_m))

    def park(self) -> None:
        self._where = "away"
        self._place(self._tool_down(_PARKED_M))

    def _place(self, joints_rad: Joints) -> None:
        self._sag_rad = self._rng.normal(0, _SAG_RAD, len(joints_rad))
        self.arm.place(joints_rad)

    def _tool_down(self, tip_m: np.ndarray) -> Joints:
        while (joints_rad := self._kinematics.joints_for(tip_m)) is None:
            tip_m = tip_m + self._rng.normal(0, 0.02, 3) * [1, 1, 0]
        return joints_rad

    def sheet_m(self) -> np.ndarray | None:
        """The print's corners in the world, clockwise from its top left."""
        if self._where == "away":
            return None
        pose: Transform = rigid(np.zeros(3), np.array([0, 0, max(self._thickness_m, 3e-4)]))
        if self._where == "arm":
            flange = base_from_flange(self.arm.state().joints_rad + self._sag_rad)
            pose = self._kinematics.world_from_base @ flange @ self._flange_from_board
        return apply(pose, self._half_m * np.array([[-1, 1, 0], [1, 1, 0], [1, -1, 0], [-1, -1, 0]]))

    def mesh(self) -> Mesh:
        arm = arm_mesh(self._kinematics.skeleton(self.arm.state().joints_rad), self._kinematics.tool.radius_m)
        if (sheet_m := self.sheet_m()) is None:
            return arm
        return merge([arm, Mesh(sheet_m, np.tile(_KEY, (4, 1)), np.array([[0, 1, 2], [0, 2, 3]]))])

    def painted(self, rgb: np.ndarray, sheet: np.ndarray) -> np.ndarray:
        """`sheet` holds the print's corners in the picture. Each pixel averages the print over its area."""
        rows, columns = np.nonzero((rgb[..., 1] < 20) & (rgb[..., 0] > 100) & (rgb[..., 2] > 100))
        if not len(rows):
            return rgb
        low, (height, width) = np.array([columns.min(), rows.min()]), self._print.shape
        size = np.array([columns.max(), rows.max()]) - low + 1
        edges = np.array([[0, 0], [width, 0], [width, height], [0, height]]) - 0.5
        fine = (sheet - low + 0.5) * _SAMPLES - 0.5
        warp = cv2.getPerspectiveTransform(edges.astype(np.float32), fine.astype(np.float32))
        shade = cv2.warpPerspective(self._print, warp, (_SAMPLES * size).tolist(), borderValue=(_PAPER,))
        shade = cv2.resize(shade, size.tolist(), interpolation=cv2.INTER_AREA)
        lit = rgb[rows, columns, 0] * shade[rows - low[1], columns - low[0]]
        rgb[rows, columns] = np.clip(lit[:, None] + self._rng.normal(0, 2, (len(rows), 3)), 0, 255)
        return rgb


class _BoardCamera:
    def __init__(
        self,
        scene: BoardScene,
        settings: CameraSettings,
        position_m: Xyz,
        clock: Clock,
        rng: np.random.Generator,
    ) -> None:
        self._scene, self._camera = scene, SimCamera(settings, position_m, clock, scene.mesh, rng)
        self.true = settings.aimed_from(position_m)

    def read(self, timeout_s: float) -> Frame:
        frame = self._camera.read(timeout_s)
        if (sheet_m := self._scene.sheet_m()) is None:
            return frame
        return replace(frame, rgb=self._scene.painted(frame.rgb, self.true.project(sheet_m)[:, :2]))
