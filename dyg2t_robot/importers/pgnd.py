"""PGND: training clips, processed episodes and raw recordings."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path, PureWindowsPath

import numpy as np

from dyg2t_robot.errors import BadInput, reading
from dyg2t_robot.importers.parsing import (
    find_folders,
    numbered,
    read_array,
    read_arrays,
    read_json,
    read_table,
    shaped,
)
from dyg2t_robot.importers.pgnd_robot import clip_tools, interpolated_tools, sampled_tools
from dyg2t_robot.importers.source import (
    WORLD_FROM_BOARD,
    Footage,
    Found,
    Notes,
    Options,
    Recording,
    each,
    gather,
)
from hardware.transforms import rigid

EXPECTED = "clips with traj.npz, or an episode with timestamps.txt and camera_0/"

_CLIP_FILES = r"traj\.npz", r"eef_traj\.txt"


def find(source: Path, options: Options) -> Found:
    """Clips, if there are any. The episodes beside them are what they were cut from."""
    folders = find_folders(source, *_CLIP_FILES, r"timestamps\.txt", r"camera_\d+")
    clips = {folder for folder in folders if not numbered(folder, "camera_#")} - {
        folder for folder in folders if (folder / "timestamps.txt").exists()
    }
    if clips and not options.pictures:
        return {folder: partial(_read_clip, folder, options) for folder in sorted(clips)}
    return {folder: partial(_read_episode, folder) for folder in folders if folder not in clips}


def _read_clip(folder: Path, options: Options, notes: Notes) -> Recording:
    points_m = shaped("xyz of traj.npz", read_arrays(folder / "traj.npz", "xyz")[0], "T", "N", 3)
    number, first, _ = shaped("meta.txt", read_table(folder / "meta.txt").ravel(), 3).astype(int)
    episode = _cut_from(folder.absolute()) / f"episode_{number:04d}"
    numbers = range(first, first + len(points_m))
    return Recording(
        WORLD_FROM_BOARD,
        np.array(numbers) / options.fps,
        _footage(episode, episode / "calibration", numbers, notes),
        clip_tools(folder, len(points_m), options.tip_offset_m),
        points_m,
        as_tracks=True,
        # Neighbouring clips share half their frames.
        group=f"{episode.parent.name}/{episode.name}",
    )


def _cut_from(clip: Path) -> Path:
    """The folder of a clip's source episode, which need not exist. A merged set lists one for each clip."""
    index, beside = clip.parent / "metadata.json", clip.parent.parent
    if not (index.exists() and isinstance(sources := read_json(index), list)):
        return beside
    with reading(index):
        if (number := int(clip.name.rpartition("_")[2])) >= len(sources):
            raise ValueError(f"it lists {len(sources)} clips, and not {clip.name}")
        given = Path(PureWindowsPath(sources[number]["path"]).as_posix())
    given = given.parent if given.name == clip.parent.name else given
    return next(
        (root / given for root in clip.parents if (root / given).is_dir()), beside.parent / given.name
    )


def _read_episode(folder: Path, notes: Notes) -> Recording:
    """A raw recording keeps the calibration and the robot's samples one folder up."""
    is_processed = (folder / "calibration").is_dir()
    root, stamps_s = (
        folder if is_processed else folder.resolve().parent,
        read_table(folder / "timestamps.txt"),
    )
    count = len(read_array(root / "calibration" / "intrinsics.npy"))
    if stamps_s.shape[1] not in (count, 3 * count):
        raise BadInput(f"timestamps.txt has {stamps_s.shape[1]} columns, for {count} cameras")
    times_s = stamps_s[:, -count]
    numbers = np.flatnonzero(np.diff(np.maximum.accumulate(times_s), prepend=-np.inf) > 0).tolist()
    if repeated := len(times_s) - len(numbers):
        notes.append(f"skipped {repeated} frames whose time does not rise")
    if untimed := sum(number >= len(times_s) for number in numbered(folder / "camera_0" / "rgb", "#.jpg")):
        notes.append(f"skipped {untimed} frames that timestamps.txt does not reach")
    times_s, robot = times_s[numbers], root / "robot"
    tools = (
        sampled_tools(robot, numbers, notes) if is_processed else interpolated_tools(robot, times_s, notes)
    )
    footage = _footage(folder, root / "calibration", numbers, notes)
    return Recording(WORLD_FROM_BOARD, times_s - times_s[0], footage, tools)


def _footage(episode: Path, calibration: Path, numbers: Sequence[int], notes: Notes) -> dict[str, Footage]:
    cameras = numbered(episode, "camera_#")

    def footage(index: int) -> Footage:
        k, turn_rad, shift_m = (
            read_array(calibration / f"{n}.npy")[index] for n in ("intrinsics", "rvecs", "tvecs")
        )
        kinds = ("rgb", "#.jpg"), ("depth", "#.png"), ("mask", "#.png")
        colours, depths, masks = (
            each(numbered(cameras[index] / kind, name), numbers) for kind, name in kinds
        )
        return Footage.of(k, np.linalg.inv(rigid(turn_rad.ravel(), shift_m.ravel())), colours, depths, masks)

    return gather(cameras, footage, notes)
