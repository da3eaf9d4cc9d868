"""Inputs that are ten times as large along one axis, made from those of the usual size."""

import json
import shutil
from pathlib import Path

import numpy as np
from scipy.interpolate import make_interp_spline

import dyg2t_robot
from dyg2t_robot.config import load_settings
from dyg2t_robot.control.tasks import make_target
from dyg2t_robot.files import atomically, write_arrays
from dyg2t_robot.io.point_clouds import write_cloud

Arrays = dict[str, np.ndarray]

_JITTER_M = 2e-4
_OF_EACH_FRAME = ("points", "tools", "times", "grasped", "move", "valid")


def _more_points(arrays: Arrays, rng: np.random.Generator) -> Arrays:
    more = {key: np.repeat(arrays[key], 10, axis=1) for key in ("points", "valid") if key in arrays}
    more["points"] += rng.normal(0, _JITTER_M, more["points"].shape[1:])
    return arrays | more


def _more_frames(arrays: Arrays) -> Arrays:
    frames = np.arange(len(arrays["times"]))
    at = np.arange(10 * frames[-1] + 1) / 10
    more = {key: arrays[key][at.astype(int)] for key in _OF_EACH_FRAME if key in arrays}
    # The tool's retreat is no part of the move before it.
    more["move"] = np.minimum(more["move"], arrays["move"][np.ceil(at).astype(int)])
    for key in ("points", "tools", "times"):
        more[key] = make_interp_spline(frames, arrays[key], 1)(at).astype(arrays[key].dtype)
    return arrays | more


def track_files(dataset: Path, axis: str, folder: Path) -> None:
    """The dataset's tracks as bare files. Copies are shifted a little, so that none equals another."""
    rng = np.random.default_rng(0)
    with atomically(folder) as partial:
        for index, path in enumerate(
            sorted(dataset.glob("*/tracks.npz")) * (10 if axis == "episodes" else 1)
        ):
            with np.load(path) as file:
                arrays = {key: file[key] for key in (*_OF_EACH_FRAME, "tool_radius") if key in file}
            arrays["points"] += rng.normal(0, _JITTER_M, 3)
            if axis == "points":
                arrays = _more_points(arrays, rng)
            elif axis == "frames":
                arrays = _more_frames(arrays)
            write_arrays(partial / f"{index:03d}.npz", **arrays)


def finer_model(object: str, folder: Path) -> None:
    """The bundled model with about ten times the key points: along a rope, or over a surface."""
    with atomically(folder) as partial:
        shutil.copytree(Path(dyg2t_robot.__file__).parent / "bundled" / object, partial)
        manifest = json.loads((partial / "model.json").read_text())
        manifest["settings"]["model"]["key_spacing_m"] /= 10 if object == "rope" else 10**0.5
        (partial / "model.json").write_text(json.dumps(manifest))


def target(object: str, seed: int, copies: int, path: Path) -> None:
    points_m = np.tile(make_target(load_settings(object), seed), (copies, 1))
    write_cloud(path, np.random.default_rng(0).normal(points_m, _JITTER_M))
