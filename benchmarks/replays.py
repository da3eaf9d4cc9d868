"""Recorded motions of each object at 15 Hz, drawn afresh by simulated cameras. Drawing needs no MuJoCo.

`python -m benchmarks.replays` records them again, which does.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from calibration.record import Calibration
from dyg2t_robot.config import OBJECTS, load_settings
from dyg2t_robot.episodes.recording import Snapshot
from dyg2t_robot.files import write_arrays
from dyg2t_robot.settings import Settings
from hardware.kinematics import Kinematics
from hardware.protocols import ArmState, WallClock
from hardware.settings import Points
from hardware.sim.camera import SimCamera
from hardware.sim.meshes import arm_mesh, merge
from hardware.transforms import Vector, unit

_FOLDER = Path(__file__).parent / "motions"
_SEED = 9270
_FRAME_S = 1 / 15


class Replay:
    """Four cameras of a given width, with the simulated cell's noise, lag and errors of calibration."""

    def __init__(self, object: str, width: int) -> None:
        size = {"width": width, "height": width * 9 // 16}
        self.settings = settings = load_settings(object, flags={"sim": {"cameras": size}})
        self._motion, rng = dict(np.load(_FOLDER / f"{object}.npz")), np.random.default_rng(_SEED)
        self._specimen, cameras = settings.sim.draw(rng), settings.sim.cameras
        self._cameras = {
            f"camera_{index}": SimCamera(cameras, position_m, WallClock(), lambda: self._mesh, rng)
            for index, position_m in enumerate(cameras.positions_m)
        }
        calibrated = {name: camera.calibrated for name, camera in self._cameras.items()}
        self.calibration = Calibration(cameras=calibrated, mount=settings.rig.mount, tool=settings.rig.tool)

    def snapshots(self, frames: slice = slice(None)) -> Iterator[Snapshot]:
        tool, kinematics = self.settings.rig.tool, self.calibration.kinematics()
        for index in range(len(self._motion["time_s"]))[frames]:
            row = {
                name: rows[index] if rows.ndim > 1 else rows.item(index)
                for name, rows in self._motion.items()
            }
            opening = float(not row["grasping"]) if tool.kind == "gripper" else None
            arm = arm_mesh(kinematics.skeleton(row.pop("shown_joints_rad")), tool.radius_m, opening)
            self._mesh = merge([self._specimen.mesh(row.pop("shown_m").astype(float)), arm])
            del row["vertices_m"]
            yield Snapshot(ArmState(**row), {name: each.read(0) for name, each in self._cameras.items()}, 0)

    def save_truth(self, folder: Path) -> None:
        """As an episode has it."""
        points_m = [
            self._specimen.surface(each_m.astype(float), 2000) for each_m in self._motion["vertices_m"]
        ]
        write_arrays(folder / "truth.npz", times=self._motion["time_s"], points=points_m)


def _path(settings: Settings, vertices_m: Points) -> list[Vector]:
    """A fold from a corner; or a push toward the workspace's centre, off the object's middle."""
    middle_m, up = vertices_m.mean(0), np.array([0.0, 0.0, 1.0])
    if settings.move_kind == "grasp":
        corner_m, across_m = 0.95 * vertices_m[0] + 0.05 * middle_m, middle_m - vertices_m[0]
        return [corner_m, corner_m + 0.7 * across_m + 0.09 * up, corner_m + 1.4 * across_m + 0.02 * up]
    aim_m = vertices_m[len(vertices_m) // 3] if settings.object == "rope" else (middle_m + vertices_m[0]) / 2
    aim_m = aim_m * [1, 1, 0] + settings.push.height_m * up
    way = unit(np.cross(vertices_m[0] - middle_m, up))
    way *= -np.sign(way @ aim_m)
    while np.linalg.norm((vertices_m - aim_m)[:, :2], axis=1).min() < 0.03:
        aim_m = aim_m - 0.005 * way
    return [aim_m, aim_m + settings.push.max_length_m * way]


def record(object: str) -> None:
    from dyg2t_robot.control.simulated import lay_table
    from hardware.sim.cell import Cell

    settings = load_settings(object, flags={"sim": {"gripper": {"miss_share": 0, "slip_share": 0}}})
    kinematics, rng = Kinematics(settings.rig.mount, settings.rig.tool), np.random.default_rng(_SEED)
    cell, rows = Cell(settings.sim, kinematics, lay_table(settings, rng), rng), list[dict]()

    def take() -> None:
        shown_m, tip_m = cell.clock.earlier(settings.sim.cameras.lag_s)
        shapes = {"vertices_m": cell.truth.vertices(), "shown_m": shown_m}
        rows.append(vars(cell.arm.state()) | {"shown_joints_rad": kinematics.joints_for(tip_m)})
        rows[-1] |= {name: shape_m.astype(np.float32) for name, shape_m in shapes.items()}

    def finish(filming: bool) -> None:
        while cell.arm.state().moving:
            # The simulation's clock ticks coarsely, so frames are due on a grid of their own.
            cell.clock.sleep(_FRAME_S * (round(cell.clock.now() / _FRAME_S) + 1) - cell.clock.now())
            if filming:
                take()

    take()
    start_m, *others_m = _path(settings, cell.truth.vertices())
    for height_m in (0.15, 0.0):
        cell.arm.start_move(start_m + np.array([0, 0, height_m]), 0.25)
        finish(False)
    cell.arm.start_grip(settings.move_kind == "grasp")
    finish(True)
    for point_m in others_m:
        cell.arm.start_move(point_m, settings.stroke.speed_m_s)
        finish(True)
    cell.arm.start_grip(False)
    finish(True)
    np.savez_compressed(_FOLDER / f"{object}.npz", **{name: [row[name] for row in rows] for name in rows[0]})  # type: ignore[arg-type]


if __name__ == "__main__":
    for name in OBJECTS:
        record(name)
