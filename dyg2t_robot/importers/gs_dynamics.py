"""GS-Dynamics: recorded episodes, and the tracks that it keeps beside them."""

import json
import os
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from dyg2t_robot.errors import BadInput, reading
from dyg2t_robot.importers.dynamic_gaussians import PARAMS, frame_numbers, read_foreground
from dyg2t_robot.importers.gs_demo import read_demo
from dyg2t_robot.importers.parsing import (
    entry,
    find_folders,
    numbered,
    read_array,
    read_json,
    read_text,
    shaped,
    span,
)
from dyg2t_robot.importers.pickles import read_pickle
from dyg2t_robot.importers.source import (
    WORLD_FROM_BOARD,
    Footage,
    Found,
    Notes,
    Options,
    Recording,
    ToolPaths,
    each,
    gather,
)

EXPECTED = "an episode with camera_0/ and actions.txt, or the demo scene with R_list.npy"

_THINNED = "param_downsampled.npy"
_MAX_MISCOUNT = 10


def find(source: Path, options: Options) -> Found:
    folders = find_folders(source, r"camera_\d+", r"actions\.txt", r"(R|t|intr)_list\.npy")
    # A checkout holds the demo too, whose one instant does not belong among its episodes.
    if episodes := [folder for folder in folders if not any(folder.glob("*_list.npy"))]:
        return {folder: partial(_read, folder, options) for folder in episodes}
    return {folder: partial(read_demo, folder) for folder in folders}


def _read(folder: Path, options: Options, notes: Notes) -> Recording:
    cameras = numbered(folder, "camera_#")
    colours = {index: numbered(camera, "#.jpg") for index, camera in cameras.items()}
    tracked, points_m = None if options.pictures else _track_folder(folder), None
    if tracked:
        points_m, numbers, highest = _tracks(tracked, folder, notes)
    else:
        numbers = list(span(number for files in colours.values() for number in files))
        highest = numbers[-1]

    def footage(index: int) -> Footage:
        camera = cameras[index]
        fx, fy, cx, cy = shaped("camera_params.npy", read_array(camera / "camera_params.npy"), 4)
        pose = np.linalg.inv(
            shaped("camera_extrinsics.npy", read_array(camera / "camera_extrinsics.npy"), 4, 4)
        )
        files = colours[index], numbered(camera, "#_depth.png"), numbered(camera / "seg", "seg_#.png")
        colour, depth, mask = (each(found, numbers) for found in files)
        return Footage.of([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], pose, colour, depth, mask, mask_above=0)

    tools = _tools(folder, _poses(folder / "actions.txt", highest + 1, notes)[numbers], options)
    times_s = np.array(numbers) / options.fps
    return Recording(
        WORLD_FROM_BOARD, times_s, gather(cameras, footage, notes), tools, points_m, bool(tracked)
    )


def _track_folder(episode: Path) -> Path | None:
    """Under ckpts/, which stands beside data/. Links are not resolved: data/ is often one."""
    episode = Path(os.path.normpath(episode.absolute()))
    name, number = episode.parent.name, episode.name
    places = (
        episode.parent.parent.parent / "ckpts" / f"exp_{name}" / number / name / number,
        episode.parent.parent / "ckpts" / f"exp_{number}" / number,
    )
    return next((place for place in places if (place / _THINNED).exists() or (place / PARAMS).exists()), None)


def _tracks(tracked: Path, episode: Path, notes: Notes) -> tuple[np.ndarray, list[int], int]:
    """The points, each frame's image number, and the highest number in the metadata."""
    path = tracked / _THINNED
    points_m = (
        shaped(path, read_array(path), "T", "N", 3) if path.exists() else read_foreground(tracked / PARAMS)
    )
    places = tracked / "metadata.json", tracked / "train_meta.json", episode / "train_meta.json"
    with reading(path := next((place for place in places if place.exists()), places[-1])):
        names = entry(read_json(path), "fn")
        return points_m, frame_numbers(names, len(points_m), notes), frame_numbers(names, len(names), [])[-1]


def _poses(path: Path, count: int, notes: Notes) -> Float[np.ndarray, "frames 6"]:
    """The flange's pose for each image number, lined up as GS-Dynamics does. NaN for an unreadable line."""
    lines = read_text(path).rstrip().splitlines()
    poses = np.full((len(lines), 6), np.nan)
    for pose, line in zip(poses, lines, strict=True):
        with suppress(ValueError, KeyError, TypeError, BadInput):
            pose[:] = shaped("pose", json.loads(line)["pose"], 6)
    if (unreadable := np.flatnonzero(~np.isfinite(poses).all(1))).size:
        notes.append(
            f"actions.txt has {len(unreadable)} unreadable lines, the first at line {unreadable[0] + 1}"
        )
    counts, short = f"actions.txt has {len(lines)} lines for {count} frames", count - len(lines)
    if short > _MAX_MISCOUNT or not lines:
        raise BadInput(f"{counts}, too few to line up")
    if short:
        notes.append(f"{counts}; " + ("the first is repeated" if short > 0 else "the last ones are not used"))
    return np.concatenate([np.repeat(poses[:1], max(short, 0), 0), poses])[:count]


def _tools(folder: Path, poses: Float[np.ndarray, "frames 6"], options: Options) -> ToolPaths:
    """`poses` are in the base's frame: millimetres, then roll, pitch and yaw in degrees."""
    with reading(path := folder / "calibration_handeye_result.pkl"):
        handeye = read_pickle(path)
        board_from_base = np.asarray(entry(handeye, "R_base2world"), float).reshape(3, 3)
        base_m = np.asarray(entry(handeye, "t_base2world"), float).reshape(3)
    known, turns = np.isfinite(poses).all(1), np.full((len(poses), 3, 3), np.nan)
    turns[known] = board_from_base @ Rotation.from_euler("xyz", poses[known, 3:], degrees=True).as_matrix()
    tips_m = base_m + poses[:, :3] / 1000 @ board_from_base.T + options.tool_length_m * turns[:, :, 2]
    return ToolPaths(tips_m[:, None], np.full((len(poses), 1), options.grips), turns[:, None])
