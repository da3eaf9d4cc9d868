"""Finds the recordings, cameras and frame files of a plain RGB-D source."""

import re
from collections.abc import Callable, Hashable
from contextlib import suppress
from itertools import combinations
from pathlib import Path

import numpy as np

from dyg2t_robot.errors import BadInput
from dyg2t_robot.importers.parsing import find_folders, list_entries, make_natural_key
from dyg2t_robot.importers.rgbd_camera import CameraFile, FrameFiles, read_camera_file
from dyg2t_robot.importers.source import Notes
from hardware.transforms import angle_between

TIMES_FILE, TOOL_TABLE_FILE = "times.csv", "tool.csv"

_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg")
# For each stream: its directory's accepted names, and its files' suffixes.
_STREAMS = {
    "color": (("color", "colour", "rgb"), _IMAGE_SUFFIXES),
    "depth": (("depth",), (".png", ".npy")),
    "mask": (("mask", "masks"), _IMAGE_SUFFIXES),
}
_JUNK_FILES = ("thumbs.db", "desktop.ini")
_MAX_CAMERA_COUNT = 16  # of a rig that only its poses identify
_SAME_VIEW_RAD, _SAME_VIEW_M = np.radians(5.0), 0.2


def find_recordings(source: Path) -> dict[Path, list[Path]]:
    """Map each recording at or below `source` to its camera directories, both in natural order."""
    groups: dict[Path, list[Path]] = {}
    for directory in find_folders(source, r"(?i:camera\.json|colou?r)"):
        is_lone_camera = directory == source or _has_tables(directory)
        groups.setdefault(directory if is_lone_camera else directory.parent, []).append(directory)
    recordings: dict[Path, list[Path]] = {}
    for parent, directories in groups.items():
        if directories == [parent] or _is_camera_rig(parent, directories):
            recordings[parent] = sorted(directories, key=_make_path_key)
        else:
            recordings |= {directory: [directory] for directory in directories}
    return {path: recordings[path] for path in sorted(recordings, key=_make_path_key)}


def _make_path_key(path: Path) -> list[tuple]:
    return [make_natural_key(part) for part in path.parts]


def _has_tables(directory: Path) -> bool:
    return not list_entries(directory).keys().isdisjoint((TIMES_FILE, TOOL_TABLE_FILE))


def _is_camera_rig(parent: Path, directories: list[Path]) -> bool:
    """Distinguish the cameras of one recording from lone-camera recordings, which have the same layout."""
    if _has_tables(parent) or all(re.match(r"(?i)cam(era)?(?![a-z])", path.name) for path in directories):
        return True
    if not 1 < len(directories) <= _MAX_CAMERA_COUNT:
        return False
    posed_cameras = []
    for directory in directories:
        with suppress(BadInput):  # Reading the recording reports it.
            if (camera_file := read_camera_file(directory, [])).world_from_camera is not None:
                posed_cameras.append(camera_file)
    return bool(posed_cameras) and not any(_is_same_camera(*pair) for pair in combinations(posed_cameras, 2))


def _is_same_camera(first: CameraFile, second: CameraFile) -> bool:
    return bool(
        np.array_equal(first.matrix, second.matrix)
        and np.linalg.norm(first.pose[:3, 3] - second.pose[:3, 3]) < _SAME_VIEW_M
        and angle_between(first.pose, second.pose) < _SAME_VIEW_RAD
    )


def match_frames(camera_directories: list[Path], notes: Notes) -> list[FrameFiles]:
    """Return each camera's files, with one entry per frame of the recording and None for a missing file.

    Cameras are matched by file name. If their names differ, as timestamps do, they are matched by order.
    """
    colors = [_list_stream(directory, "color") for directory in camera_directories]
    for directory, color in zip(camera_directories, colors, strict=True):
        if not color:
            raise BadInput(f"{directory / 'color'} is missing or has no PNG or JPEG files")
    frame_counts = [len(color) for color in colors]
    if 2 * len(set.intersection(*map(set, colors))) > min(frame_counts):
        frame_keys = [sorted(set().union(*colors))] * len(colors)
    elif len(set(frame_counts)) == 1:
        frame_keys = [list(color) for color in colors]
    else:
        counts = ", ".join(f"{d.name}: {n}" for d, n in zip(camera_directories, frame_counts, strict=True))
        raise BadInput(f"its cameras have different file names and frame counts ({counts})")
    frame_files = []
    for directory, color, keys in zip(camera_directories, colors, frame_keys, strict=True):
        depth, mask = (_match_stream(color, _list_stream(directory, s), notes) for s in ("depth", "mask"))
        frame_files.append(FrameFiles(*([files.get(key) for key in keys] for files in (color, depth, mask))))
    return frame_files


def _list_stream(camera_directory: Path, stream: str) -> dict[tuple, Path]:
    """Return a stream's files by the natural key of their stems, in that order."""
    (names, suffixes), entries = _STREAMS[stream], list_entries(camera_directory)
    directory = next((entries[name] for name in names if name in entries and entries[name].is_dir()), None)
    if directory is None:
        return {}
    paths = [path for name, path in list_entries(directory).items() if name not in _JUNK_FILES]
    files: dict[tuple, Path] = {}
    for path in paths:
        if path.suffix.lower() not in suffixes:
            continue
        if (duplicate := files.setdefault(make_natural_key(path.stem), path)) != path:
            raise BadInput(f"{duplicate} and {path.name} name the same frame; remove one")
    if paths and not files:
        raise BadInput(f"{directory} has no {' or '.join(suffixes)} files, only such as {paths[0].name}")
    return dict(sorted(files.items()))


def _match_stream(color: dict[tuple, Path], files: dict[tuple, Path], notes: Notes) -> dict[tuple, Path]:
    """Key depth or mask files as their color files are: by stem, or else by the numbers in the stem."""
    if not files:
        return {}
    example = next(iter(files.values()))
    projections: tuple[Callable[[tuple], Hashable], ...] = (lambda key: key, lambda key: key[1::2])
    for project in projections:
        color_keys = {project(key): key for key in color}
        matched = {color_keys[project(key)]: p for key, p in files.items() if project(key) in color_keys}
        if matched and len(color_keys) == len(color):
            if unmatched_count := len(files) - len(matched):
                notes.append(f"ignored {unmatched_count} files in {example.parent} that match no color image")
            return matched
    raise BadInput(
        f"no file in {example.parent} has the stem of a color image: "
        f"compare {example.name} with {next(iter(color.values())).name}"
    )
