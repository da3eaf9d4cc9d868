"""Writes a recording's pictures as an episode, in our frame."""

import shutil
from collections.abc import Generator
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Bool, Int

from calibration.record import Calibration
from dyg2t_robot.episodes.recording import (
    TOOL_FILE,
    Encoded,
    Episode,
    describe_move,
    encode_colour,
    encode_depth,
    encode_mask,
)
from dyg2t_robot.errors import BadInput, reading
from dyg2t_robot.files import write_arrays
from dyg2t_robot.importers.move_segmentation import MoveSegment, segment_moves
from dyg2t_robot.importers.source import Files, Footage, Notes, Recording
from dyg2t_robot.importers.track_files import tool_arrays
from hardware.settings import Points
from hardware.transforms import apply

_ENOUGH = 0.8  # of the frames that the best camera has
_MARGIN_M = 0.3
_FLOOR_M = 0.002
_LEVEL = 0.3


def calibration_of(recording: Recording) -> Calibration:
    cameras = {name: footage.camera for name, footage in recording.footage.items()}
    posed = {name: camera.at(recording.world_from_source @ camera.pose) for name, camera in cameras.items()}
    return Calibration(cameras=posed, mount=None, tool=None)


def write_episode(
    folder: Path, recording: Recording, object_m: Points, every: int, origin: str, notes: Notes
) -> Generator[float, None, int]:
    """Yields shares of the work, and returns the number of frames."""
    recording, frames = _whole_frames(recording, notes)
    calibration, frames, kept, damage = calibration_of(recording), frames[::every], [], []
    own = {"source": origin, "own_settings": _own_settings(recording, calibration, object_m)}
    try:
        tools = tool_arrays(recording, frames)
        segments = []
        if recording.cuts_moves and recording.tools:
            segments = segment_moves(tools["times"], tools["tools"][:, 0], tools["grasped"][:, 0])
            notes.append(f"cut {len(segments)} moves from the tool's motion")
        move_indices = np.full(len(frames), -1)
        for move_index, segment in enumerate(segments):
            move_indices[segment.frames] = move_index
        # A move's directory also holds the frames before it, and the last one holds those after it.
        row_groups = np.split(np.arange(len(frames)), [segment.frames.stop for segment in segments[:-1]])
        episode = Episode.create(folder, calibration, own)
        for rows, move in zip_longest(row_groups, segments):
            with episode.new_move(_describe_segment(move, tools["tools"])) as add:
                for row in rows:
                    yield 1 / len(frames)
                    try:
                        images = {name: _encoded(f, frames[row]) for name, f in recording.footage.items()}
                    except BadInput as error:
                        damage.append(error)
                        continue
                    add(
                        dict.fromkeys(images, float(tools["times"][row])),
                        images,
                        None,
                        int(move_indices[row]),
                    )
                    kept.append(row)
        if damage:
            notes.append(f"skipped {len(damage)} damaged frames; the first: {damage[0]}")
        if not kept:
            raise BadInput("every frame is damaged")
        write_arrays(folder / TOOL_FILE, **{key: values[kept] for key, values in tools.items()})
    except BadInput:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    if episode.find_first_masked_frame() is None:
        notes.append("it has no masks, so `track` will look for the object by its name")
    return len(kept)


def _describe_segment(segment: MoveSegment | None, tips_m: np.ndarray) -> dict[str, Any]:
    if segment is None:
        return describe_move(None, None)
    path_m = tips_m[segment.frames, 0]
    return describe_move(path_m if segment.kind == "grasp" else path_m[[0, -1]], None) | {
        "kind": segment.kind
    }


def _encoded(footage: Footage, frame: int) -> Encoded:
    """Every file is decoded, to find damage now. One that is already in our format is then copied."""
    rgb, depth = footage.read_color(frame), footage.read_depth(frame)
    jpeg = png = None
    if not footage.distortion:
        jpeg = _read_if_suffix(footage.colours[frame], ".jpg", ".jpeg")
        png = _read_if_suffix(footage.depths[frame], ".png") if footage.depth_scale == 1 else None
    if png is None and depth is not None:
        png = encode_depth(depth)
    return jpeg or encode_colour(rgb), png, encode_mask(footage.mask(frame))


def _read_if_suffix(path: Path | None, *suffixes: str) -> bytes | None:
    if path is None or path.suffix.lower() not in suffixes:
        return None
    with reading(path):
        return path.read_bytes()


def _whole_frames(recording: Recording, notes: Notes) -> tuple[Recording, Int[np.ndarray, " frames"]]:
    """Leaves out the cameras that lack much, and then the frames that lack anything."""
    if not (footage := recording.footage):
        raise BadInput("it has no camera with pictures")
    colours, depths, masks = (
        np.array([_present(getattr(one, kind)) for one in footage.values()])
        for kind in ("colours", "depths", "masks")
    )
    whole = colours.copy()
    if recording.has_sparse_masks:
        whole &= depths | (2 * depths.sum(1) < colours.sum(1))[:, None]
    else:
        for has in (depths, masks):
            # A few masks are mere hints. Where most frames have them, one without would let the arm in.
            whole &= has | (2 * has.sum() < colours.sum())
    counts, kept = whole.sum(1), {}
    for (name, one), count, used in zip(
        footage.items(), counts, enough := counts >= _ENOUGH * counts.max(), strict=True
    ):
        if used:
            kept[name] = one
        else:
            notes.append(f"left out {name}: only {count} of its {whole.shape[1]} frames have all their files")
    if not len(frames := np.flatnonzero(whole[enough].all(0))):
        raise BadInput("no frame has a picture from every camera")
    if lacking := whole.shape[1] - len(frames):
        notes.append(
            f"skipped {lacking} of {whole.shape[1]} frames, which lack a picture, its depth or its mask"
        )
    return replace(recording, footage=kept), frames


def _present(files: Files) -> Bool[np.ndarray, " frames"]:
    return np.array([path is not None for path in files])


def _own_settings(recording: Recording, calibration: Calibration, object_m: Points) -> dict[str, Any]:
    """The tracker looks inside the fence. That must hold this scene, whatever its size and origin."""
    places_m = [object_m if len(object_m) else _looked_at_m(calibration)]
    if recording.tools:
        places_m.append(apply(recording.world_from_source, recording.tools.tips_m).reshape(-1, 3))
    bounds_m = np.concatenate([np.nanpercentile(some_m, [1, 99], axis=0) for some_m in places_m])
    margin_m = _MARGIN_M * (1 if len(object_m) else 2)
    low_m, high_m = bounds_m.min(0) - margin_m, bounds_m.max(0) + margin_m
    low_m[2], high_m[2] = _FLOOR_M, max(high_m[2], _MARGIN_M)
    fence = {"rig": {"fence": {"low": low_m.tolist(), "high": high_m.tolist()}}}
    return fence | ({} if recording.on_table else {"gaussians": {"drive": "free"}})


def _looked_at_m(calibration: Calibration) -> Points:
    """Where each camera's axis meets the ground, or its far end if it is nearly level."""
    poses = np.array([camera.pose for camera in calibration.cameras.values()])
    eyes_m, axes = poses[:, :3, 3], poses[:, :3, 2]
    return eyes_m + axes * eyes_m[:, 2:] / np.maximum(-axes[:, 2:], _LEVEL)
