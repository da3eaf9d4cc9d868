"""Perception in simulation: lengths on each camera model, staged failures, and planning on worse cameras."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import staged_failures as staged
from benchmarks.learning import each_once
from benchmarks.tasks import SEEDS, Case, attempt, ours
from dyg2t_robot.config import load_settings
from dyg2t_robot.control.collecting import record_episode
from dyg2t_robot.control.explorer import Explorer
from dyg2t_robot.control.simulated import open_cell
from dyg2t_robot.control.workcell import Workcell
from dyg2t_robot.episodes.recording import Snapshot
from dyg2t_robot.episodes.truth import TruthLog
from dyg2t_robot.tracking.chain import Chain
from dyg2t_robot.tracking.tracker import Tracker
from hardware.tube import arc_lengths

MODELS = ("d455", "d435", "d415")
CAMERA_COUNTS = (4, 1)
THICKNESSES_MM = (5, 8, 16, 25, 35)
_SEED = 9400
_ROPES_PER_THICKNESS = 4
_TABLE_RGB = [188, 170, 142]
# For each stage: the recording before its onset, the recording after it, the edit, and the true cause.
_STAGES: dict[str, tuple[str, str, staged.Edit, str | None]] = {
    "none": ("usual", "usual", staged.keep_snapshot, None),
    "covered": ("usual", "usual", staged.cover_cameras, "occlusion"),
    "half_hidden": ("usual", "usual", staged.hide_half, "occlusion"),
    "camera_knocked": ("usual", "usual", staged.rotate_camera, "calibration"),
    "light_changed": ("usual", "usual", staged.change_light, "color"),
    "depth_noise": ("table_colored", "table_colored", staged.add_depth_noise, "noise"),
    "swapped": ("usual", "longer", staged.keep_snapshot, "shape"),
}
_PLANNING_CASES: dict[str, tuple[dict[str, Any], range]] = {
    "d435": ({"model": "d435"}, SEEDS),
    "miscalibrated": ({"calibration_error_m": 0.005}, SEEDS[10:20]),
}
_WRONG_MM, _RIGHT_MM = 10.0, 3.0


def measure_length_errors(model: str, thickness_m: float, seed: int) -> dict[int, float | None]:
    """Return the percent error of a first frame's length by camera count, or None if no rope is found."""
    sim = {"cameras": {"model": model}, "rope": {"thickness_m": thickness_m}}
    settings = load_settings(flags={"sim": sim}).without_gaussians()
    rig, truth = open_cell(settings, np.random.default_rng(seed))
    frames = {name: camera.read(0) for name, camera in rig.cameras.items()}
    true_length_m, errors = arc_lengths(truth.vertices())[-1] + thickness_m, dict[int, float | None]()
    for camera_count in CAMERA_COUNTS:
        names = staged.select_camera_names(camera_count, seed)
        cameras = {name: rig.calibration.cameras[name] for name in names}
        tracker = Tracker(rig.calibration.model_copy(update={"cameras": cameras}), settings)
        estimate = tracker.update(
            Snapshot(rig.arm.state(), {name: frames[name] for name in names}, -1)
        ).estimate
        chain = estimate.shape if estimate else None
        errors[camera_count] = (
            100 * (chain.length_m / true_length_m - 1) if isinstance(chain, Chain) else None
        )
    return errors


def _measure_lengths(model: str, _: Path) -> dict[str, Any]:
    thicknesses_mm = np.repeat(THICKNESSES_MM, _ROPES_PER_THICKNESS).tolist()
    rows = [
        measure_length_errors(model, size / 1000, _SEED + index) for index, size in enumerate(thicknesses_mm)
    ]
    return {str(count): [row[count] for row in rows] for count in CAMERA_COUNTS}


def _record_episode(
    directory: Path, object_name: str, sim: dict[str, Any], move_count: int, seed: int
) -> Path:
    """Record exploring moves. One seed gives the same cameras, whatever the object."""
    settings, rng = (
        load_settings(object_name, flags={"sim": sim}).without_gaussians(),
        np.random.default_rng(seed),
    )
    rig, truth = open_cell(settings, rng)
    log = TruthLog(truth)
    with Workcell(rig, settings, on_capture=log.sample) as workcell:
        sum(
            record_episode(
                workcell, rig, directory, move_count, settings, Explorer(settings, rng).choose, log
            )
        )
    return directory


def _stage_failures(object_name: str, model: str, seed: int, directory: Path) -> dict[str, Any]:
    variants: dict[str, dict[str, Any]] = {"usual": {}}
    if object_name == "rope":
        variants["longer"] = {"rope": {"length_m": 0.55}}
        variants["table_colored"] = {"rope_rgb": _TABLE_RGB, "rope": {"thickness_m": 0.025}}
    directory.mkdir(exist_ok=True)
    move_count = 2 if object_name == "cloth" else 3
    episodes = {
        name: _record_episode(
            directory / name, object_name, sim | {"cameras": {"model": model}}, move_count, seed
        )
        for name, sim in variants.items()
    }
    return {
        stage: [
            frame
            for camera_count in CAMERA_COUNTS
            for frame in staged.track_staged(
                object_name, (episodes[before], episodes[after]), edit, camera_count, seed
            )
        ]
        for stage, (before, after, edit, _) in _STAGES.items()
        if after in episodes
    }


def _count_frames(trials: list[dict[str, Any]], stage: str) -> dict[str, int]:
    counts = Counter(
        dict.fromkeys(("frames", "wrong", "wrong_invalid", "wrong_named", "right", "right_invalid"), 0)
    )
    for frame in (staged.FrameResult(*row) for trial in trials for row in trial[stage]):
        counts["frames"] += 1
        if frame.error_mm > _WRONG_MM:
            is_named = not frame.is_valid and frame.cause == (_STAGES[stage][3] or "occlusion")
            counts.update(wrong=1, wrong_invalid=int(not frame.is_valid), wrong_named=int(is_named))
        elif frame.error_mm <= _RIGHT_MM:
            counts.update(right=1, right_invalid=int(not frame.is_valid))
    return counts


def on(scratch: Path, row: str, seed: int = _SEED) -> dict[str, Any]:
    if row == "lengths":
        return each_once(scratch, row, {model: partial(_measure_lengths, model) for model in MODELS})
    if row in _PLANNING_CASES:
        cameras, seeds = _PLANNING_CASES[row]
        cases = [Case("rope", task_seed, sim={"cameras": cameras}) for task_seed in seeds]
        trials = {str(case.seed): partial(attempt, ours("bundled:rope"), case, 10) for case in cases}
        runs = each_once(scratch, f"planning_{row}", trials).values()
        return {
            "statuses": Counter(run["status"] for run in runs),
            "last_mm": [run["chamfer_mm"][-1] for run in runs],
        }
    models = 2 * MODELS if row == "rope" else MODELS[:1]
    trials = {
        str(seed + index): partial(_stage_failures, row, model, seed + index)
        for index, model in enumerate(models)
    }
    results = list(each_once(scratch, f"staged_{row}", trials).values())
    return {stage: _count_frames(results, stage) for stage in results[0]}


def measure(scratch: Path) -> dict[str, Any]:
    return {row: on(scratch, row) for row in ("lengths", *_PLANNING_CASES, "rope", "toy", "cloth")}
