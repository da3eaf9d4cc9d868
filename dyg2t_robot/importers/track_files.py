"""Writes a recording's points and tools as a track file, in our frame."""

from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial.transform import Rotation

from dyg2t_robot.episodes.tracks import Tracks
from dyg2t_robot.errors import BadInput
from dyg2t_robot.files import FORMAT_VERSION, write_arrays
from dyg2t_robot.importers.source import Notes, Options, Recording, require_rotations
from dyg2t_robot.perception.clouds import farthest_points
from hardware.transforms import apply

_CANDIDATES = 10  # for each track that is kept
_WELL_SEEN = 0.5  # of the frames that the median track is seen in


def tool_arrays(recording: Recording, frames: Int[np.ndarray, " frames"]) -> dict[str, Any]:
    """The keys of a track file that do not describe the object."""
    arrays = {"times": recording.times_s[frames]}
    if (tools := recording.tools) is None:
        return arrays | {"tools": np.zeros((len(frames), 0, 3)), "grasped": np.zeros((len(frames), 0), bool)}
    arrays["tools"] = apply(recording.world_from_source, tools.tips_m[frames])
    arrays["grasped"] = tools.grasped[frames]
    if tools.source_from_tool is not None:
        turns = recording.world_from_source[:3, :3] @ tools.source_from_tool[frames]
        known, wxyz = np.isfinite(turns).all((2, 3)), np.full((*turns.shape[:2], 4), np.nan)
        require_rotations("the tool's orientation", turns[known])
        wxyz[known] = Rotation.from_matrix(turns[known]).as_quat(scalar_first=True)
        arrays["tool_wxyz"] = wxyz
    return arrays


def write_track_file(path: Path, recording: Recording, options: Options, notes: Notes) -> int:
    """Returns the number of frames."""
    assert recording.points_m is not None
    frames = np.arange(0, len(recording.times_s), options.every)
    if len(frames) < 2:
        raise BadInput("its tracks have only one frame")
    points_m = recording.points_m[:: options.every]
    points_m = apply(recording.world_from_source, points_m[:, _spread(points_m, options.points)])
    valid = np.isfinite(points_m).all(-1)
    if poor := int((valid.mean(1) < 0.5).sum()):
        notes.append(f"under half the points are seen in {poor} of {len(frames)} frames")
    arrays = tool_arrays(recording, frames) | {"points": points_m.astype(np.float32), "valid": valid}
    arrays |= {"format_version": FORMAT_VERSION} | ({"group": recording.group} if recording.group else {})
    write_arrays(path, **arrays)
    try:
        Tracks.load(path, path.name)
    except BadInput as error:
        path.unlink()
        raise BadInput(f"its tracks cannot be used: {error.__cause__}") from error
    return len(frames)


def _spread(points_m: Float[np.ndarray, "frames points 3"], most: int) -> Int[np.ndarray, " kept"]:
    """At most `most` tracks that are often seen, evenly over the object."""
    seen = np.isfinite(points_m).all(-1)
    counts = seen.sum(0)
    if not counts.any():
        raise BadInput("it has no point that is ever seen")
    if len(kept := np.flatnonzero(counts)) <= most:
        return kept
    kept = np.flatnonzero(counts >= _WELL_SEEN * np.median(counts[kept]))
    kept = np.random.default_rng(0).permutation(kept)[: _CANDIDATES * most]
    first_m = points_m[seen[:, kept].argmax(0), kept]
    return np.sort(kept[farthest_points(first_m, 1e-6, 0, most)])
