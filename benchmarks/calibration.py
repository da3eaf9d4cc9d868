"""Calibration against the simulator's truth and on real photos, and the check that cameras still agree."""

import os
import shutil
import time
import tomllib
from dataclasses import replace
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.learning import each_once
from calibration.record import Calibration
from calibration.solve import Setup, solve
from calibration.views import View
from dyg2t_robot.calibrate import calibrate
from dyg2t_robot.calibrations import read_calibration
from dyg2t_robot.config import OBJECTS, load_settings
from dyg2t_robot.control.checks import cameras_agree
from dyg2t_robot.control.rig import Rig
from dyg2t_robot.control.simulated import open_cell
from dyg2t_robot.episodes.photos import Photos
from dyg2t_robot.settings import Settings
from hardware.errors import RigFault
from hardware.transforms import Transform, angle_between, rigid

_SEEDS = range(9000, 9020)


def errors(calibration: Calibration, settings: Settings) -> dict[str, float]:
    """The worst of the cameras and the arm's base, and the tool's length."""
    assert calibration.mount and calibration.tool_length_m
    truth = settings.sim.cameras
    pairs = [
        (c.pose, truth.aimed_from(p).pose)
        for c, p in zip(calibration.cameras.values(), truth.positions_m, strict=False)
    ]
    pairs.append((calibration.mount.world_from_base, settings.rig.mount.world_from_base))
    return {
        "position_mm": max(1000 * float(np.linalg.norm((a - b)[:3, 3])) for a, b in pairs),
        "angle_deg": max(float(np.degrees(angle_between(a, b))) for a, b in pairs),
        "tool_mm": 1000 * abs(calibration.tool_length_m - settings.rig.tool.length_m),
    }


def real_photos(folder: Path) -> dict[str, dict[str, list[float]]]:
    """How far apart each pair of cameras puts the board. `held_out` never saw the instant it is scored on."""
    rig, photos, reference = load_settings().rig, Photos.open(folder), {}
    views, lenses = photos.views(board := photos.board(rig.board)), photos.index.cameras
    for key, camera in tomllib.loads((folder / "camera_array.toml").read_text())["cameras"].items():
        reference[f"cam{key}"] = np.linalg.inv(
            np.vstack([np.c_[camera["rotation"], camera["translation"]], [0, 0, 0, 1]])
        )
    setup = Setup(lenses, dict.fromkeys(lenses, 0.001), board, rig.tool)

    def ours(fitted: list[View]) -> dict[str, Transform]:
        return {name: camera.pose for name, camera in solve(setup, fitted).calibration.cameras.items()}

    by_view = {
        "reference": [reference] * len(views),
        "ours": [ours(views)] * len(views),
        "held_out": [ours([other for other in views if other is not view]) for view in views],
    }
    return {
        f"{a}-{b}": {
            name: np.mean([_apart(*each, a, b) for each in zip(poses, views, strict=True)], 0).tolist()
            for name, poses in by_view.items()
        }
        for a, b in combinations(lenses, 2)
    }


def _apart(cameras: dict[str, Transform], view: View, first: str, second: str) -> tuple[float, float]:
    """Millimetres and degrees."""
    a, b = (cameras[name] @ view.sightings[name].camera_from_board for name in (first, second))
    return 1000 * float(np.linalg.norm((a - b)[:3, 3])), float(np.degrees(angle_between(a, b)))


def moved(rig: Rig, name: str, shift_m: np.ndarray) -> Rig:
    """A camera that moved one way looks just like one whose calibration moved the other."""
    camera = rig.calibration.cameras[name]
    cameras = rig.calibration.cameras | {name: camera.at(rigid(np.zeros(3), -shift_m) @ camera.pose)}
    return replace(rig, calibration=rig.calibration.model_copy(update={"cameras": cameras}))


def swapped(rig: Rig, first: str, second: str) -> Rig:
    return replace(rig, cameras={**rig.cameras, first: rig.cameras[second], second: rig.cameras[first]})


def accused(rig: Rig, settings: Settings) -> set[str]:
    try:
        cameras_agree(rig, settings)
    except RigFault as error:
        return {name for name in rig.cameras if f"camera {name} " in str(error)}
    return set()


def agreement(settings: Settings, seeds: range) -> dict[str, dict[str, int]]:
    counts = dict[str, dict[str, int]]()
    for seed in seeds:
        rig, _ = open_cell(settings, rng := np.random.default_rng(seed))
        if seed % 2:  # where a move would have left it
            tip_m = np.append(rng.uniform(-0.15, 0.15, 2), settings.rig.travel_height_m)
            rig.arm.start_move(tip_m, 1.0)
            rig.clock.sleep(0.5)
        cases = [("untouched", rig, set[str]())]
        for name in rig.cameras:
            way = rng.normal(size=3)
            for kind, axes in (("moved_any_way", way), ("moved_level", way * [1, 1, 0])):
                cases.append((kind, moved(rig, name, 0.02 * axes / np.linalg.norm(axes)), {name}))
        cases += [("swapped", swapped(rig, *pair), set(pair)) for pair in combinations(rig.cameras, 2)]
        for kind, changed, culprits in cases:
            count, named = (
                counts.setdefault(kind, {"cases": 0, "refused": 0, "named": 0, "named_alone": 0}),
                accused(changed, settings),
            )
            count["cases"] += 1
            count["refused"] += bool(named)
            count["named"] += named >= culprits
            count["named_alone"] += named == culprits
    return counts


def _calibrated(seed: int, folder: Path) -> dict[str, float]:
    shutil.rmtree(folder, ignore_errors=True)
    began_s = time.process_time()
    found = errors(read_calibration(calibrate(out=folder, seed=seed)), load_settings())
    return found | {"cpu_seconds": time.process_time() - began_s}


def _agreement_on(object: str, folder: Path) -> dict[str, dict[str, int]]:
    return agreement(load_settings(object), _SEEDS[:10])


def measure(scratch: Path) -> dict[str, Any]:
    runs = [*each_once(scratch, "calibration", {str(s): partial(_calibrated, s) for s in _SEEDS}).values()]
    result = {
        "cpu_seconds_each": np.mean([run.pop("cpu_seconds") for run in runs]),
        "simulated": {
            k: {"median": np.median(v := [run[k] for run in runs]), "worst": max(v)} for k in runs[0]
        },
        "agreement": each_once(scratch, "agreement", {o: partial(_agreement_on, o) for o in OBJECTS}),
    }
    return result | {
        "real_photos": real_photos(Path(os.environ["DYG2T_TEST_DATA"]) / "charuco"),
    }
