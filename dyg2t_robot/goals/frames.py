"""The frames that a file's points may be in, and how each is brought into the world."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from calibration.record import Calibration
from dyg2t_robot import calibrations
from dyg2t_robot.errors import BadInput
from dyg2t_robot.settings import Settings
from hardware.settings import Points
from hardware.transforms import Transform, rigid, unit

Poses = Mapping[str, Transform]

ANY_CAMERA = "any-camera"
# A half turn about x. It also takes OpenGL's camera axes, which RealSense Viewer saves, into OpenCV's.
_FLIPPED = np.diag([1.0, -1.0, -1.0, 1.0])
UPRIGHT: Poses = {
    "world": np.eye(4),
    "z-down": _FLIPPED,
    "y-up": rigid(np.array([np.pi / 2, 0, 0]), np.zeros(3)),
}
_SLENDER = 0.15


def camera_poses(settings: Settings, calibration: Calibration | None = None) -> Poses:
    """`world_from_camera` by name, without opening a device. A rig that is not calibrated has none."""
    if calibration is None and not settings.rig.real:
        cameras = settings.sim.cameras
        return {f"camera_{i}": cameras.aimed_from(at_m).pose for i, at_m in enumerate(cameras.positions_m)}
    with suppress(BadInput):
        calibration = calibration or calibrations.current(settings.rig)[1]
    return {name: camera.pose for name, camera in calibration.cameras.items()} if calibration else {}


def list_frames(cameras: Poses) -> list[str]:
    return [*_get_fixed_poses(cameras), ANY_CAMERA]


def find_world_pose(frame: str, cameras: Poses, reference_m: Points) -> Transform:
    """Return `world_from_frame`. For `any-camera`, it levels the plane of the points `reference_m`."""
    return _fit_level_pose(reference_m) if frame == ANY_CAMERA else _get_fixed_poses(cameras)[frame]


def _get_fixed_poses(cameras: Poses) -> Poses:
    return {**cameras, **{f"{name}:opengl": pose @ _FLIPPED for name, pose in cameras.items()}, **UPRIGHT}


def _fit_level_pose(points_m: Points) -> Transform:
    """Level the plane of the points, with the camera above it and the image's right along x."""
    centroid_m = points_m.mean(0)
    variances, axes = np.linalg.eigh(np.cov(points_m.T))
    # A straight rope defines no plane: any plane that contains it serves.
    normals = axes[:, : 2 if variances[1] < _SLENDER**2 * variances[2] else 1]
    up = unit(normals @ (normals.T @ -centroid_m))
    forward = unit(np.cross(up, [1.0, 0, 0]))
    pose = np.eye(4)
    pose[:3, :3] = [np.cross(forward, up), forward, up]
    return pose
