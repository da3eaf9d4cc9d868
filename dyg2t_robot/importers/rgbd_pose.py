"""Estimates a missing camera pose from the table's plane, and checks a given pose against that plane."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from dyg2t_robot.errors import BadInput
from dyg2t_robot.importers.rgbd_camera import CameraFile, read_camera_file, read_footage
from dyg2t_robot.importers.rgbd_layout import match_frames
from dyg2t_robot.importers.source import WORLD_FROM_BOARD, Footage, Notes
from dyg2t_robot.importers.table_plane import TablePlane, fit_table_plane
from hardware.settings import Points
from hardware.transforms import Transform, Vector, apply

_SAMPLED_PIXEL_COUNT, _MAX_TRIED_FRAME_COUNT = 20_000, 5
_MASK_MARGIN_FRACTION = 0.08  # of the image width: the surroundings of the object, which show the table
_MIN_RANGE_M, _MAX_RANGE_M = 0.1, 2.5
_MAX_CAMERA_DISTANCE_M = 20.0
_ACCURATE_RESIDUAL_M, _MAX_RESIDUAL_M = 0.005, 0.015
_MIN_TABLE_FRACTION = 0.2
_SAME_TABLE_M, _SAME_TABLE_RAD = 0.01, np.radians(2.0)
# Metres, centimetres, millimetres, the RealSense L515's unit, the TUM format's, and the RealSense D405's.
_COMMON_DEPTH_UNITS_M = (1.0, 0.01, 0.001, 0.00025, 0.0002, 0.0001)


@dataclass(frozen=True)
class _TableView:
    """One frame's depth in the camera's frame. `focus_m` is the object, or else the middle of the view."""

    points_m: Points
    plane: TablePlane | None
    focus_m: Vector


class PoseEstimator:
    """Gives the recordings of one fixed camera the same origin, so that positions in them are comparable."""

    def __init__(self, camera_directories: list[Path]) -> None:
        self._camera_directories = camera_directories

    def set_pose(self, footage: Footage, camera_file: CameraFile, notes: Notes) -> Footage:
        if (view := _observe_table(footage, camera_file)) is None or (plane := view.plane) is None:
            cause = "no plane fits its depth" if view else "there is no depth"
            raise BadInput(f"{camera_file.path} has no world_from_camera, and {cause} to estimate it from")
        _check_range(view, camera_file)
        shares_origin = self._reference is not None and _is_same_table(plane, self._reference.plane)
        origin_m = self._reference.focus_m if self._reference and shares_origin else view.focus_m
        notes.append(f"pose estimated from the table's plane, {plane.camera_height_m:.2f} m below the camera")
        return replace(footage, camera=footage.camera.at(plane.get_world_from_camera(origin_m)))

    @cached_property
    def _reference(self) -> _TableView | None:
        """The first recording that has no pose and shows a table."""
        for directory in self._camera_directories:
            with suppress(BadInput):  # Reading that recording reports it.
                if (camera_file := read_camera_file(directory, [])).world_from_camera is None:
                    footage = read_footage(camera_file, match_frames([directory], [])[0])
                    if (view := _observe_table(footage, camera_file)) and view.plane:
                        return view
        return None


def _is_same_table(plane: TablePlane, other: TablePlane | None) -> bool:
    return (
        other is not None
        and abs(plane.camera_height_m - other.camera_height_m) < _SAME_TABLE_M
        and plane.normal @ other.normal > np.cos(_SAME_TABLE_RAD)
    )


def _observe_table(footage: Footage, camera_file: CameraFile) -> _TableView | None:
    """Use the first readable frame with depth, preferring one with a mask. None if there is no depth."""
    indices = [index for index, path in enumerate(footage.depths) if path]
    errors = []
    for index in sorted(indices, key=lambda index: footage.masks[index] is None)[:_MAX_TRIED_FRAME_COUNT]:
        try:
            depth, mask = footage.read_source_depth(index), footage.mask(index)
        except BadInput as error:
            errors.append(error)
            continue
        if depth is not None and depth.any():
            return _fit_view(depth * (camera_file.depth_unit_m or 1.0), mask, footage)
        errors.append(BadInput(f"{footage.depths[index]} has no valid depth value"))
    if errors:
        raise errors[0]
    return None


def _fit_view(depth_m: np.ndarray, mask: np.ndarray | None, footage: Footage) -> _TableView:
    height, width = depth_m.shape
    if mask is not None and mask.any():
        distance_px = cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, 3)
        is_near_object = ~mask & (distance_px < _MASK_MARGIN_FRACTION * width)
        focus_px = cv2.findNonZero(mask.astype(np.uint8)).reshape(-1, 2).mean(0)
    else:
        mask, is_near_object = np.zeros((2, height, width), bool)
        is_near_object[height // 5 : -height // 5, width // 5 : -width // 5] = True
        focus_px = np.array([width - 1, height - 1]) / 2
    rows, columns = np.nonzero((depth_m > 0) & ~mask)
    stride = len(rows) // _SAMPLED_PIXEL_COUNT + 1
    rows, columns = rows[::stride], columns[::stride]
    camera = footage.camera.at(np.eye(4))
    points_m = depth_m[rows, columns, None] * camera.rays_through(np.column_stack([columns, rows]) * 1.0)
    plane, ray = fit_table_plane(points_m, is_near_object[rows, columns]), camera.rays_through(focus_px)
    if plane is None or plane.normal @ ray >= 0:
        return _TableView(points_m, None, ray * np.median(depth_m[depth_m > 0]))
    return _TableView(points_m, plane, ray * plane.camera_height_m / -(plane.normal @ ray))


def _check_range(view: _TableView, camera_file: CameraFile) -> None:
    range_m, unit_m = view.focus_m[2], camera_file.depth_unit_m or 1.0
    if _MIN_RANGE_M <= range_m <= _MAX_RANGE_M:
        return
    alternatives = [
        f"{candidate_m:g} gives {range_m * candidate_m / unit_m:.2f} m"
        for candidate_m in _COMMON_DEPTH_UNITS_M
        if _MIN_RANGE_M <= range_m * candidate_m / unit_m <= _MAX_RANGE_M
    ]
    raise BadInput(
        f"{camera_file.path}: depth_unit_m {unit_m:g} puts the table {range_m:.3g} m from the camera, "
        f"outside {_MIN_RANGE_M} to {_MAX_RANGE_M} m" + "".join(f"; {text}" for text in alternatives)
    )


def check_pose(footage: Footage, camera_file: CameraFile, notes: Notes) -> None:
    """Require that `world_from_camera` and `depth_unit_m` put the table at z = 0, or name the mistake."""
    pose, path = camera_file.pose, camera_file.path
    if (distance_m := np.linalg.norm(pose[:3, 3])) > _MAX_CAMERA_DISTANCE_M:
        raise BadInput(f"{path}: the translation of world_from_camera is {distance_m:.0f} long; give metres")
    view = _observe_table(footage, camera_file)
    if view is None or view.plane is None:
        if not _faces_table(pose):
            causes = [cause for cause, other in _list_pose_mistakes(pose) if _faces_table(other)]
            raise BadInput(
                f"{path}: world_from_camera does not look down at the table, z = 0"
                + (f"; possible causes: {'; '.join(causes)}" if causes else "")
            )
        return
    table_m = view.plane.inliers_m
    if (residual_m := _measure_residual(pose, table_m)) < _ACCURATE_RESIDUAL_M and _faces_table(pose):
        return
    if cause := _diagnose_pose(camera_file, table_m, residual_m if _faces_table(pose) else np.inf):
        raise BadInput(f"{path}: {cause}")
    heights_m = apply(pose, view.points_m)[:, 2]
    if residual_m < _MAX_RESIDUAL_M:
        notes.append(f"{path} puts the table {1000 * residual_m:.0f} mm RMS from z = 0")
    elif (np.abs(heights_m) < _MAX_RESIDUAL_M).mean() < _MIN_TABLE_FRACTION:
        _check_range(view, camera_file)
        tilt_deg = np.degrees(np.arccos(np.clip(pose[2, :3] @ view.plane.normal, -1, 1)))
        raise BadInput(
            f"{path}: world_from_camera and depth_unit_m put the table at "
            f"z = {apply(pose, view.focus_m)[2]:.3f} m with a tilt of {tilt_deg:.1f}°; it must be at z = 0"
        )


def _faces_table(pose: Transform) -> bool:
    """Whether the camera is above the table, and its axis points less than 15° above the horizon."""
    return bool(pose[2, 3] > 0 and pose[2, 2] < np.sin(np.radians(15)))


def _measure_residual(pose: Transform, table_m: Points) -> float:
    """The RMS height of the table's plane over its inliers, which excludes the depth noise."""
    heights_m = apply(pose, table_m)[:, 2]
    centered_m = table_m - table_m.mean(0)
    normal = np.linalg.eigh(centered_m.T @ centered_m)[1][:, 0]
    heights_m -= (centered_m @ normal) * (pose[2, :3] @ normal)
    return float(np.sqrt(np.mean(heights_m**2)))


def _list_pose_mistakes(pose: Transform) -> list[tuple[str, Transform]]:
    """Common mistakes, each with the pose that correcting it gives."""
    return [
        ("world_from_camera is inverted: it holds camera_from_world", np.linalg.inv(pose)),
        (
            "world_from_camera uses OpenGL's camera axes; negate its second and third columns",
            pose @ np.diag([1, -1, -1, 1]),
        ),
        (
            "the world's z axis points down; negate the second and third rows of world_from_camera",
            WORLD_FROM_BOARD @ pose,
        ),
    ]


def _diagnose_pose(camera_file: CameraFile, table_m: Points, residual_m: float) -> str | None:
    """Return the one correction that puts the table at z = 0, and far closer than `residual_m`."""
    pose, unit_m = camera_file.pose, camera_file.depth_unit_m or 1.0
    hypotheses = [(cause, other, 1.0) for cause, other in _list_pose_mistakes(pose)] + [
        (f"depth_unit_m is {unit_m:g}, but the table is at z = 0 with {other_m:g}", pose, other_m / unit_m)
        for other_m in _COMMON_DEPTH_UNITS_M
    ]
    residuals_m = {
        cause: _measure_residual(other, scale * table_m)
        for cause, other, scale in hypotheses
        if _faces_table(other)
    }
    limit_m = min(residual_m / 3, _MAX_RESIDUAL_M)
    return min(
        (c for c in residuals_m if residuals_m[c] < limit_m), key=residuals_m.__getitem__, default=None
    )
