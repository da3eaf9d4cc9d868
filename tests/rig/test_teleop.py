import io
import json
import os
import pty
import sys

import numpy as np
import pytest

from dyg2t_robot.collect import collect
from dyg2t_robot.control.keys import keyboard
from dyg2t_robot.episodes.dataset import Dataset
from dyg2t_robot.episodes.tracks import load_tracks
from dyg2t_robot.track import track

LOW = {"parked_tip_m": [0.0, -0.2, 0.033]}


@pytest.fixture
def typing(monkeypatch):
    return lambda keys: monkeypatch.setattr(sys, "stdin", io.StringIO(keys))


def stored_moves(data):
    return [json.loads(path.read_text()) for path in sorted(data.glob("episode_*/move_*/move.json"))]


def test_each_key_is_one_step_and_a_push_is_recorded_and_tracks(typing, config, tmp_path):
    typing("ffwwwx\ndrq")
    settings = config(json.dumps({"sim": LOW, "gaussians": {"drive": "none"}}))
    (move,) = stored_moves(data := collect(4, tmp_path / "data", teleop=True, config=settings))
    path_m = np.array([move["start"], *move["via"], move["end"]])
    assert path_m == pytest.approx(np.array([[0, -0.2, 0.003], [0, -0.155, 0.003], [0.015, -0.155, 0.003]]))
    track(data, config=settings)
    (tracks,) = load_tracks(data)
    assert np.array_equal(tracks.times, np.load(data / "episode_0000" / "truth.npz")["times"])
    assert np.count_nonzero(tracks.move == 0) >= 5


def test_a_grasp_by_hand_carries_the_cloth(lab, typing):
    surface_m = lab.with_object("cloth").truth.surface(500)
    x_m, y_m, _ = surface_m.mean(0)
    lab.cell.arm.start_move(np.array([x_m, y_m, 0.063]), 10.0)
    lab.cell.clock.sleep(0.2)
    typing("fff rrd q")
    assert lab.collect(2, "--teleop", "--yes", "--object", "cloth") == 0, lab.said
    (move,) = stored_moves(lab.data)
    assert move["kind"] == "grasp"
    assert np.subtract(move["end"], move["start"]) == pytest.approx([0.02, 0, 0.04], abs=1e-3)
    assert np.linalg.norm(lab.truth.surface(500) - surface_m, axis=1).max() > 0.01


def test_no_key_takes_the_real_arm_out_of_the_fence_into_the_table_or_onto_the_rope(lab, typing):
    x_m, y_m, _ = lab.with_object().truth.surface(500)[250]
    fence = {"low": [x_m - 0.02, y_m - 0.02, 0.002], "high": [x_m + 0.02, y_m + 0.02, 0.055]}
    lab.describe(fence=json.loads(json.dumps(fence)), travel_height_m=0.05)
    lab.cell.arm.start_move(np.array([x_m, y_m, 0.048]), 10.0)
    lab.cell.clock.sleep(0.2)
    typing("rffff" + "".join(np.random.default_rng(0).choice(list("wasdrf "), 25)))
    assert lab.collect(2, "--teleop", "--yes") == 0, lab.said
    tips_m, speeds = map(np.array, zip(*lab.controller.motions, strict=True))
    assert 5 < len(tips_m) < 25
    assert ((tips_m > fence["low"]) & (tips_m < fence["high"])).all()
    assert speeds == pytest.approx(0.05)
    assert np.linalg.norm(np.diff(tips_m, axis=0), axis=1).max() < 0.016
    assert tips_m[:2, 2].min() > 0.016
    assert "leaves the fence" in lab.said
    assert "would hit something" in lab.said
    assert lab.controller.state == 4
    assert Dataset(lab.data).manifest()["rig"] == "xarm6-XI1303"


def test_a_held_key_buys_one_step_and_not_a_queue(monkeypatch):
    person, terminal = pty.openpty()
    with os.fdopen(terminal) as stdin, os.fdopen(person, "wb", buffering=0) as typed:
        monkeypatch.setattr(sys, "stdin", stdin)
        with keyboard() as keys:
            for burst, key in ((b"wwwwwwww", "w"), (b"\x1b[D", "a"), (b"ddQd", "q")):
                typed.write(burst)
                assert next(keys) == key
