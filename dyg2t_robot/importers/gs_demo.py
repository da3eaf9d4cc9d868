"""The demo scene of GS-Dynamics: one instant, with masks and no depth."""

from pathlib import Path

import cv2
import numpy as np

from calibration.record import Calibration
from dyg2t_robot.episodes.recording import Snapshot, read_image, read_mask
from dyg2t_robot.importers.parsing import read_array
from dyg2t_robot.importers.pictures import calibration_of
from dyg2t_robot.importers.source import WORLD_FROM_BOARD, Footage, Notes, Recording, gather
from dyg2t_robot.io.point_clouds import read_cloud
from hardware.protocols import Frame
from hardware.transforms import apply


def read_demo(folder: Path, notes: Notes) -> Recording:
    rotations, positions_m, ks = (read_array(folder / f"{name}_list.npy") for name in ("R", "t", "intr"))
    cloud_m, world_from_source = read_cloud(folder / "pcd.ply"), WORLD_FROM_BOARD.copy()
    turned_m = apply(world_from_source, cloud_m)
    world_from_source[:2, 3] = -(turned_m.min(0) + turned_m.max(0))[:2] / 2

    def footage(index: int) -> Footage:
        pose = np.eye(4)
        pose[:3, :3], pose[:3, 3] = rotations[index], positions_m[index]
        return Footage.of(
            ks[index], pose, [folder / f"img_{index}.png"], masks=[folder / f"mask_{index}.png"]
        )

    return Recording(
        world_from_source, np.zeros(1), gather(range(len(ks)), footage, notes), None, cloud_m[None]
    )


def read_gs_dynamics(folder: Path) -> tuple[Calibration, Snapshot]:
    """The scene in memory, with no JPEG in between."""
    calibration, frames, masks = calibration_of(read_demo(folder, [])), {}, {}
    for name, camera in calibration.cameras.items():
        index = name.removeprefix("camera_")
        rgb = read_image(folder / f"img_{index}.png", cv2.IMREAD_COLOR_RGB)
        frames[name] = Frame(0.0, rgb, np.zeros(rgb.shape[:2], np.uint16))
        masks[name] = read_mask(folder / f"mask_{index}.png", camera)
    return calibration, Snapshot(None, frames, -1, masks)
