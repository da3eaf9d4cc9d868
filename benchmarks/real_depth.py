"""Perception on real depth: twelve cables through `convert` and `track`, and seven bare tables."""

import json
import os
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import cv2
import numpy as np

from benchmarks.cable_metrics import score_cable
from calibration.record import Calibration
from dyg2t_robot.config import OBJECTS, load_settings
from dyg2t_robot.convert import convert
from dyg2t_robot.episodes.dataset import Dataset
from dyg2t_robot.episodes.recording import Snapshot
from dyg2t_robot.perception.labels import OBJECT, Mask, pixels_under
from dyg2t_robot.perception.scene import picture
from dyg2t_robot.pipelines.episode_state import read_last_state
from dyg2t_robot.track import track
from dyg2t_robot.tracking.chain import Chain
from dyg2t_robot.tracking.tracker import Tracker
from hardware.pinhole import Pinhole
from hardware.protocols import Frame


def load_table(directory: Path, name: str) -> tuple[Pinhole, Frame, Mask]:
    """Return a scene's camera, its frame, and the pixels that show only table."""
    camera = Pinhole(**json.loads((directory / "cameras.json").read_text())[name]["camera"])
    rgb, depth, bare = (
        cv2.imread(directory / f"{name}{suffix}", flags)
        for suffix, flags in (
            (".jpg", cv2.IMREAD_COLOR_RGB),
            ("_depth.png", cv2.IMREAD_ANYDEPTH),
            ("_bare.png", cv2.IMREAD_GRAYSCALE),
        )
    )
    assert rgb is not None and depth is not None and bare is not None
    return camera, Frame(0.0, rgb, depth), bare > 0


def score_table(directory: Path, name: str, object_name: str) -> dict[str, Any]:
    """Search for the object with no mask and no prompt, and count what is claimed on the bare table."""
    camera, frame, bare = load_table(directory, name)
    # The scenes' origins are arbitrary, so the fence is laid around the bare part.
    rays = camera.rays()[bare]
    table_m = camera.pose[:3, 3] - camera.pose[2, 3] / rays[:, 2:] * rays
    fence = {"low": [*table_m.min(0)[:2], 0.002], "high": [*table_m.max(0)[:2], 0.35]}
    settings = load_settings(object_name, flags={"rig": {"fence": fence}}).without_gaussians()
    calibration, snapshot = (
        Calibration(cameras={name: camera}, mount=None, tool=None),
        Snapshot(None, {name: frame}, -1),
    )
    tracker = Tracker(calibration, settings)
    observation, far_m = tracker.update(snapshot), np.full((1, 3), -10.0)
    obstacles_m = tracker.compute_obstacles(observation.foreground, far_m)
    unexplained_m = picture(0.0, obstacles_m, far_m, (), settings.rig).unexplained_m
    estimate_m = observation.estimate.points_m if observation.estimate else far_m
    return {
        "noise_mm": 1000 * observation.foreground.noise_m,
        "object_percent": 100 * np.mean(observation.foreground.labels[name][bare] == OBJECT),
        "raised_percent": 100 * np.mean(observation.foreground.views[name].raised[bare]),
        "false_object": bool(np.mean(np.logical_and(*pixels_under(camera, bare, estimate_m))) > 0.5),
        "unexplained_point_count": int(np.logical_and(*pixels_under(camera, bare, unexplained_m)).sum()),
    }


def measure(scratch: Path) -> dict[str, Any]:
    data = Path(os.environ["DYG2T_TEST_DATA"])
    expected = json.loads((data / "d405-cable" / "expected.json").read_text())
    track(dataset := convert(data / "d405-cable", "rgbd", Path(mkdtemp(dir=scratch))))
    cables = {}
    for name, episode in zip(sorted(expected), Dataset(dataset).episodes(), strict=True):
        chain = read_last_state(episode, load_settings())
        assert isinstance(chain, Chain)
        cables[name] = score_cable(chain, expected[name])
    names = json.loads((data / "realsense-tables" / "cameras.json").read_text())
    tables = {
        name: {
            object_name: score_table(data / "realsense-tables", name, object_name) for object_name in OBJECTS
        }
        for name in names
    }
    return {"cables": cables, "tables": tables}
