"""`doctor`, the rig file, and what `collect` and `plan` do before a real arm moves."""

import json
from functools import partial, reduce

import numpy as np
import pytest

from benchmarks.calibration import agreement
from dyg2t_robot.collect import collect
from dyg2t_robot.config import load_settings
from dyg2t_robot.control.tasks import make_target
from dyg2t_robot.doctor import doctor
from dyg2t_robot.episodes.dataset import Dataset
from dyg2t_robot.errors import BadInput
from dyg2t_robot.io.point_clouds import read_cloud, write_cloud
from dyg2t_robot.perception.clouds import chamfer_m
from dyg2t_robot.track import track
from hardware.loopback import controller as codes
from hardware.loopback.server import ADDRESS
from tests.rig.lab import SERIALS

REAL = "arm: {kind: xarm, address: 127.0.0.1}\n"


def never_enabled(lab):
    return codes.ENABLE not in lab.controller.opcodes and not lab.controller.motions


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("arm: {kind: xarm, adress: 127.0.0.1}", "arm.adress; did you mean address"),
        ("camras: {a: 1}", "did you mean cameras"),
        ("keep_out: [{low: [0, 0, 0], hihg: [1, 1, 1]}]", "keep_out.hihg; did you mean high"),
        ("arm: {kind: xarm}\ncameras: {a: 1}", "IPv4 address"),
        ("arm: {kind: xarm, address: robot}\ncameras: {a: 1}", "IPv4 address"),
        (REAL, "needs both"),
        (REAL + "cameras: {a: 1, b: 1}", "same serial"),
        (REAL + "cameras: {a: 1, a: 2}", "a stands twice"),
        (REAL + "cameras: {../a: 1}", "cameras"),
        ("arm: {collision_sensitivity: 0}", "collision_sensitivity"),
    ],
)
def test_a_bad_rig_file_is_named(config, text, cause):
    with pytest.raises(BadInput, match=cause):
        load_settings(rig=config(text))


def test_a_serial_number_keeps_its_leading_zero(config):
    rig = load_settings(rig=config(REAL + "cameras: {a: 037522250123, 2: 939622075130}")).rig
    assert rig.cameras == {"a": "037522250123", "2": "939622075130"}


def test_doctor_writes_a_starter_that_loads_and_says_what_comes_next(lab):
    lab.with_object(calibrated=False).rig_file.unlink()
    writing = "doctor", "--write", lab.rig_file, "--address", ADDRESS
    assert lab.run(*writing, rig=False) == 0
    assert all(serial in lab.said for serial in SERIALS.values())
    assert list(load_settings(rig=lab.rig_file).rig.cameras.values()) == list(SERIALS.values())
    assert lab.run(*writing, rig=False) == 2
    assert lab.collect(1, "--yes") == 2
    assert "dyg2t-robot calibrate" in lab.said


def test_doctor_goes_on_past_a_failure_and_gives_each_its_remedy(lab):
    lab.with_object().describe(workspace={"low": [-0.3, -0.225, 0], "high": [0.38, 0.3, 0.15]})
    lab.cell.arm.start_move(np.array([0.0, -0.1, 0.38]), 100.0)
    lab.stage.on_step = lambda: setattr(
        lab.cameras["left"], "plugged_in", int(5 * lab.stage.now() + 1e-6) % 3 > 0
    )
    lab.cameras["rear"].host_clock_error_s = -0.25
    failed = doctor(lab.rig_file).failed
    assert "camera left" in failed["frame rate"] and "USB controllers" in failed["frame rate"]
    assert "camera rear" in failed["clock skew"] and "Plug it in again" in failed["clock skew"]
    assert "jog it" in failed["arm's state"]
    assert "`workspace` smaller" in failed["reach"]
    assert never_enabled(lab)


def with_a_hand(draw):
    rgb, depth = draw()
    depth = depth.copy()
    depth[200:240, 420:480] = 600
    return rgb, depth


def test_the_question_comes_first_and_the_scene_is_seen_after_it(lab, monkeypatch):
    lab.with_object()
    monkeypatch.setattr("builtins.input", lambda question: "")
    assert lab.collect(1) == 2
    assert "will make 1 move" in lab.said
    assert never_enabled(lab)

    def leave_a_hand(question):
        lab.cameras["left"].draw = partial(with_a_hand, lab.cameras["left"].draw)
        return "y"

    monkeypatch.setattr("builtins.input", leave_a_hand)
    assert lab.collect(1) == 4
    assert "neither the object nor the arm" in lab.said
    assert (lab.controller.motions, lab.controller.state) == ([], 4)


def test_a_model_from_another_rig_runs_at_half_speed_and_looking_enables_nothing(lab):
    write_cloud(target := lab.folder / "target.ply", make_target(lab.with_object().settings, 0))
    assert lab.run("goal", "--out", lab.folder / "now.ply", "--prompt", "none") == 0, lab.said
    assert chamfer_m(read_cloud(lab.folder / "now.ply"), lab.truth.surface(5000)) < 0.006
    planning = "plan", "--target", target, "--model", "bundled:rope", "--prompt", "none", "--max-moves", 1
    assert lab.run(*planning, "--dry-run", "--out", lab.folder / "dry") == 0, lab.said
    assert never_enabled(lab)
    lab.controller.on_motion = lambda: lab.controller.halt(31)
    assert lab.run(*planning, "--yes", "--out", lab.folder / "run") == 4
    assert [speed for _, speed in lab.controller.motions] == pytest.approx([0.075])
    assert json.loads((lab.folder / "run" / "result.json").read_text())["status"] == "fault"


def test_swapped_or_moved_cameras_are_named_and_refused(lab):
    lab.with_object().describe(cameras=SERIALS | {"left": SERIALS["rear"], "rear": SERIALS["left"]})
    assert lab.collect(1, "--yes") == 4
    assert [name for name in SERIALS if f"camera {name} " in lab.said] == ["left", "rear"]
    lab.describe()
    stored = json.loads((path := lab.folder / "calibrations/0001/calibration.json").read_text())
    stored["calibration"]["cameras"]["right"]["world_from_camera"][0][3] += 0.02
    path.write_text(json.dumps(stored))
    assert lab.collect(1, "--yes") == 4
    assert [name for name in SERIALS if f"camera {name} " in lab.said] == ["right"]
    assert never_enabled(lab)


@pytest.mark.parametrize("object", ["rope", "cloth", "toy"])
def test_every_moved_or_swapped_camera_is_among_those_named(object):
    for kind, count in agreement(load_settings(object), range(1)).items():
        assert count["refused"] == count["cases"] * (kind != "untouched")
        assert count["named"] == count["cases"]


def test_a_calibration_belongs_to_one_tool_and_real_data_to_its_rig(lab):
    assert lab.with_object().collect(1, "--yes", "--object", "cloth") == 2
    assert "is for the tool" in lab.said
    Dataset(lab.data).begin("xarm6-XI1303", lab.settings.rig.tool, lab.settings, None)
    assert lab.run("collect", "--moves", 1, "--out", lab.data, rig=False) == 2
    assert "collected with rig xarm6-XI1303" in lab.said
    assert never_enabled(lab)


def test_only_the_operator_opens_a_gripper_that_was_left_closed(lab):
    gripper = lab.with_object("cloth").controller.gripper
    gripper.position = 30
    assert lab.collect(1, "--yes", "--object", "cloth") == 4
    assert ("--open-gripper" in lab.said, gripper.targets) == (True, [])
    assert lab.run("doctor", "--open-gripper", "--object", "cloth") == 0, lab.said
    assert gripper.targets == [500]
    assert never_enabled(lab)


def test_a_gripper_grasps_cloth_through_the_real_drivers(lab):
    before_m = lab.with_object("cloth").truth.surface(500)
    assert lab.collect(1, "--yes", "--object", "cloth") == 0, lab.said
    assert lab.controller.gripper.targets == [500, 0, 500]
    assert np.linalg.norm(lab.truth.surface(500) - before_m, axis=1).max() > 0.02
    (episode,) = Dataset(lab.data).episodes()
    assert {snapshot.arm.grasping for snapshot in episode.snapshots()} == {False, True}


def test_an_episode_and_a_dataset_of_the_first_release_open_and_resume(tmp_path, config):
    data = collect(1, tmp_path / "data")
    before = Dataset(data).episodes()[0].calibration
    for name, part, keys in (
        ("episode_0000/episode.json", ["calibration"], ["cameras", "mount", "tool"]),
        ("episode_0000/episode.json", ["calibration", "mount"], ["position_m", "yaw_rad"]),
        ("dataset.json", ["settings", "rig"], ["fence", "keep_out", "arm", "mount", "tool", "workspace"]),
        ("dataset.json", ["settings", "rig", "arm"], ["kind"]),
        ("dataset.json", ["settings", "rig", "mount"], ["position_m", "yaw_rad"]),
    ):
        section = reduce(dict.get, part, stored := json.loads((data / name).read_text()))
        for key in set(section) - set(keys):
            del section[key]
        (data / name).write_text(json.dumps(stored))
    assert Dataset(data).episodes()[0].calibration == before
    assert track(collect(2, data), config=config("gaussians: {drive: none}")) == 2
