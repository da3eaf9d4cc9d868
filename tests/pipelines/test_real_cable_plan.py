"""The main job on real input: from RGB-D files to a plan, with the default settings."""

import json
from pathlib import Path

import numpy as np
import pytest

from dyg2t_robot.convert import convert
from dyg2t_robot.perception.clouds import chamfer_m
from dyg2t_robot.plan import plan
from dyg2t_robot.track import track
from hardware.tube import resample

MAX_CHAMFER_MM = 8.0


def test_plan_between_real_cable_frames_predicts_at_most_8_mm(public_data, tmp_path):
    source = public_data / "d405-cable"
    expected = json.loads((source / "expected.json").read_text())
    data = convert(source, "rgbd", tmp_path / "data")
    recordings = json.loads((data / "convert.json").read_text())["recordings"]
    episodes = {Path(item["source"]).name: data / item["written"] for item in recordings}
    assert episodes.keys() == expected.keys()
    for name in ("frame_11", "frame_24"):
        track(episodes[name])
        length_m = json.loads((episodes[name] / "object.json").read_text())["length_m"]
        assert length_m == pytest.approx(expected[name]["length_m"], rel=0.05)

    run = plan(episodes["frame_24"], start=episodes["frame_11"], out=tmp_path / "run")

    assert run.status == "planned"
    assert run.chamfer_mm[-1] <= MAX_CHAMFER_MM < run.chamfer_mm[0]
    # The labels check the ends of the plan independently of the tracker and of the goal.
    for name, state in (("frame_11", run.shapes[0]), ("frame_24", run.shapes[-1])):
        label_m = resample(np.array(expected[name]["centerline_xy_m"]), 200)
        assert 1000 * chamfer_m(resample(state.nodes_m[:, :2], 200), label_m) <= MAX_CHAMFER_MM
