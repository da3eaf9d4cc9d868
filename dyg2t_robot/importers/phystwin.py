"""PhysTwin: a case's final_data.pkl, or its pictures."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from dyg2t_robot.errors import BadInput, reading
from dyg2t_robot.importers.hands import hand_tools
from dyg2t_robot.importers.parsing import entry, find_folders, numbered, read_json, shaped, span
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

EXPECTED = "a case with final_data.pkl, or with calibrate.pkl and color/"

_FINAL = "final_data.pkl"
# For each frame, the number in each camera's file names; -1 where it has no picture.
Steps = dict[int, Sequence[int]]


def find(source: Path, options: Options) -> Found:
    cases = [source.parent] if source.name == _FINAL else find_folders(source, r"(final_data|calibrate)\.pkl")
    return {case: partial(_read, case, options) for case in cases}


def _read(case: Path, options: Options, notes: Notes) -> Recording:
    has_final, cameras = (
        (case / _FINAL).exists(),
        numbered(case / "color", "#") | numbered(case / "mask", "#"),
    )
    as_tracks, path = has_final and not options.pictures, case / "metadata.json"
    meta = {} if as_tracks and not path.exists() else read_json(path)
    fps, points_m, tools = float(meta.get("fps", options.fps)), None, None
    if has_final:
        points_m, tools = _final_data(case / _FINAL, options.hands)
        numbers = range(len(points_m))
        notes.append(f"its hand points make {'two tools' if tools.tips_m.shape[1] > 1 else 'one tool'}")
    else:
        numbers = span(
            number for index in cameras for number in numbered(case / "color" / str(index), "#.png")
        )
        notes.append(f"it has no {_FINAL}, so the hands are not imported")
    if "recording" in meta and "frame_num" not in meta and not has_final:
        with reading(path):
            times_s, steps = _aligned(meta["recording"], fps)
    else:
        times_s, steps = np.array(numbers) / fps, dict.fromkeys(cameras, numbers)
    has_poses = not as_tracks or (case / "calibrate.pkl").exists()
    poses = read_pickle(case / "calibrate.pkl") if has_poses else []

    def footage(index: int) -> Footage:
        kinds = (f"color/{index}", "#.png"), (f"depth/{index}", "#.npy"), (_mask_folder(case, index), "#.png")
        colours, depths, masks = (each(numbered(case / kind, name), steps[index]) for kind, name in kinds)
        return Footage.of(
            entry(meta, "intrinsics")[index], poses[index], colours, depths, masks, meta.get("WH")
        )

    found = gather(sorted(cameras) if has_poses else (), footage, notes)
    return Recording(WORLD_FROM_BOARD, times_s, found, tools, points_m, as_tracks)


def _final_data(path: Path, hands: int | None) -> tuple[np.ndarray, ToolPaths]:
    """The object's points, NaN where they are unseen or no trusted step leads to or from them."""
    with reading(path):
        content = read_pickle(path)

        def array(key: str, *shape: int | str) -> np.ndarray:
            return shaped(f"`{key}` of {path}", entry(content, key), *shape)

        points_m = array("object_points", "T", "N", 3).astype(np.float32)
        seen, trusted = (
            array(f"object_{key}", *points_m.shape[:2]) > 0 for key in ("visibilities", "motions_valid")
        )
        valid = seen & (trusted | np.vstack([trusted[:1], trusted[:-1]])) & np.isfinite(points_m).all(-1)
        if not valid.any():
            raise ValueError("no point of the object is ever seen")
        points_m[~valid], first = np.nan, valid.any(1).argmax()
        return points_m, hand_tools(
            array("controller_points", len(points_m), "K", 3), points_m[first, valid[first]], hands
        )


def _mask_folder(case: Path, index: int) -> str:
    """Each camera numbers the object and the hands in its own way."""
    if not (path := case / "mask" / f"mask_info_{index}.json").exists():
        return f"mask/{index}"
    labels = read_json(path)
    if len(objects := [key for key, label in labels.items() if label.strip().lower() != "hand"]) != 1:
        raise BadInput(f"{path} must name one object beside the hands, and names {len(objects)}")
    return f"mask/{index}/{objects[0]}"


def _aligned(stamps: dict[str, dict[str, Any]], fps: float) -> tuple[np.ndarray, Steps]:
    """The first camera's times, and each camera's step that is nearest to them and under a frame away."""
    clocks = {
        int(camera): np.array(sorted((float(time_s), int(step)) for step, time_s in steps.items())).T
        for camera, steps in stamps.items()
        if steps
    }
    times_s, steps = np.unique(clocks[min(clocks)][0]), {}
    for camera, (at_s, numbers) in clocks.items():
        nearest = np.searchsorted((at_s[1:] + at_s[:-1]) / 2, times_s)
        steps[camera] = (
            np.where(np.abs(at_s[nearest] - times_s) < 0.75 / fps, numbers[nearest], -1).astype(int).tolist()
        )
    return times_s - times_s[0], steps
