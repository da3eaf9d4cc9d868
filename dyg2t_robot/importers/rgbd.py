"""Reads plain RGB-D recordings: camera.json, color/, depth/ and mask/ per camera, times.csv and tool.csv."""

from functools import partial
from pathlib import Path

import numpy as np

from dyg2t_robot.errors import BadInput
from dyg2t_robot.importers.parsing import list_entries
from dyg2t_robot.importers.rgbd_camera import CAMERA_FILE, CameraFile, read_camera_file, read_footage
from dyg2t_robot.importers.rgbd_layout import (
    TIMES_FILE,
    TOOL_TABLE_FILE,
    find_recordings,
    match_frames,
)
from dyg2t_robot.importers.rgbd_pose import PoseEstimator, check_pose
from dyg2t_robot.importers.rgbd_tables import read_frame_times, read_tool_path
from dyg2t_robot.importers.source import Found, Notes, Options, Recording, make_camera_name

EXPECTED = f"{CAMERA_FILE} and color/, in the directory itself or in one subdirectory per camera"


def find(source: Path, options: Options) -> Found:
    recordings = find_recordings(source)
    pose_estimator = PoseEstimator([cameras[0] for cameras in recordings.values() if len(cameras) == 1])
    return {
        directory: partial(_read_recording, directory, camera_directories, pose_estimator, options)
        for directory, camera_directories in recordings.items()
    }


def _read_recording(
    directory: Path,
    camera_directories: list[Path],
    pose_estimator: PoseEstimator,
    options: Options,
    notes: Notes,
) -> Recording:
    entries = list_entries(directory)
    times_path, tool_path = entries.get(TIMES_FILE), entries.get(TOOL_TABLE_FILE)
    camera_files = [read_camera_file(path, notes) for path in camera_directories]
    if len(camera_directories) > 1 and not (times_path or tool_path):
        names = ", ".join(path.name for path in camera_directories)
        notes.append(f"read {names} as the cameras of one recording; convert separate recordings one by one")
    _require_poses(camera_files, tool_path)
    footage = {}
    frame_files = match_frames(camera_directories, notes)
    for path, camera_file, files in zip(camera_directories, camera_files, frame_files, strict=True):
        sequence = read_footage(camera_file, files)
        if camera_file.world_from_camera is None:
            sequence = pose_estimator.set_pose(sequence, camera_file, notes)
        else:
            check_pose(sequence, camera_file, notes)
        if (name := make_camera_name(0 if path == directory else path.name)) in footage:
            raise BadInput(f"{path} and another directory both give the camera name {name}; rename one")
        footage[name] = sequence
    times_s = _get_frame_times(times_path, len(frame_files[0].color), options, notes)
    tools = read_tool_path(tool_path, times_s, options.grips, notes) if tool_path else None
    return Recording(np.eye(4), times_s, footage, tools, has_sparse_masks=True, cuts_moves=True)


def _require_poses(camera_files: list[CameraFile], tool_path: Path | None) -> None:
    """The table's plane leaves x, y and yaw free, so it cannot relate a camera to another or to a tool."""
    for camera_file in camera_files:
        if camera_file.world_from_camera is not None:
            continue
        if len(camera_files) > 1:
            raise BadInput(f"{camera_file.path} has no world_from_camera; only a lone camera may omit it")
        if tool_path:
            raise BadInput(
                f"{camera_file.path} has no world_from_camera, "
                f"so the positions in {tool_path.name} cannot be related to the images"
            )


def _get_frame_times(path: Path | None, frame_count: int, options: Options, notes: Notes) -> np.ndarray:
    if path:
        if options.is_fps_explicit:
            notes.append(f"{path.name} gives the frame times, so --fps does not apply")
        return read_frame_times(path, frame_count)
    if frame_count > 1 and not options.is_fps_explicit:
        notes.append(f"it has no {TIMES_FILE} and --fps is not given; assuming {options.fps:g} fps")
    return np.arange(frame_count) / options.fps
