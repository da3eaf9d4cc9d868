import base64
import io
import json
import re
import shutil
from dataclasses import replace

import av
import numpy as np
import pytest

from dyg2t_robot.cli import run
from dyg2t_robot.control.simulated import open_cell
from dyg2t_robot.demo import demo
from dyg2t_robot.errors import BadInput
from dyg2t_robot.io.point_clouds import read_cloud
from dyg2t_robot.perception.clouds import chamfer_m
from dyg2t_robot.plan import plan
from dyg2t_robot.train import train
from hardware.mock import ScriptedArm, ScriptedCamera

NO_GAUSSIANS = "gaussians: {drive: none}"  # They take half of a run's time.


def result_of(folder):
    return json.loads((folder / "result.json").read_text())


def true_mm(folder, target):
    return [
        1000 * chamfer_m(read_cloud(path), read_cloud(target)) for path in sorted(folder.glob("truth/*.ply"))
    ]


def watched_rig(settings, fault=None, at_motion=0):
    rig, _ = open_cell(settings, np.random.default_rng(0))
    return replace(rig, arm=ScriptedArm(rig.arm, fault, at_motion))


def exit_status(**options):
    return run(lambda: plan(**options), [])


class HandInView:
    """Puts a patch 6 cm above the table into a camera's depth, clear of the rope."""

    def __init__(self, camera, model):
        self._camera, eye, rays = camera, model.pose[:3, 3], model.rays()
        self._depth = (0.06 - eye[2]) / rays[..., 2]
        self._covered = (np.abs((eye + self._depth[..., None] * rays)[..., :2] - [0.3, 0.2]) < 0.04).all(-1)

    def read(self, timeout_s):
        frame = self._camera.read(timeout_s)
        return replace(
            frame, depth=np.where(self._covered, 1000 * self._depth, frame.depth).astype(np.uint16)
        )


def test_collect_track_train_plan_brings_the_rope_closer(dataset, target, tmp_path, config):
    model = train(dataset, tmp_path / "model", config=config("train: {steps: 250}"))
    quick = config("adapt: {steps: 0}\n" + NO_GAUSSIANS)
    outcome = plan(target, str(model), max_moves=6, out=tmp_path / "run", config=quick)
    errors = true_mm(tmp_path / "run", target)
    assert len(errors) == len(outcome.moves) + 1
    assert errors[-1] < errors[0] / 4


def test_the_demo_from_scratch_plans_with_a_model_trained_in_step_with_its_moves(tmp_path, config):
    quick = config("plan: {max_moves: 1, max_horizon: 1}\nadapt: {steps: 0}\n" + NO_GAUSSIANS)
    demo(tmp_path / "demo", from_scratch=True, moves=2, config=quick)
    assert json.loads((tmp_path / "demo/model/model.json").read_text())["history"]["steps"] == 14
    assert result_of(tmp_path / "demo/run")["model"] == str(tmp_path / "demo/model")
    with pytest.raises(BadInput, match="not both"):
        train(tmp_path / "demo/data", tmp_path / "other", minutes=1, steps=5)


def test_the_demo_reaches_its_goal_and_reports_it(tmp_path):
    outcome = demo(tmp_path, seed=3)
    result, errors = result_of(tmp_path / "run"), true_mm(tmp_path / "run", tmp_path / "target.ply")
    assert (result["status"], outcome.exit_status) == ("reached", 0)
    assert errors[-1] < 7
    assert result["chamfer_mm"] == pytest.approx(errors, abs=2.5)
    assert all(
        move.keys() >= {"kind", "start", "end", "decision_seconds", "rollouts"} for move in result["moves"]
    )
    for move, path in zip(result["moves"], sorted((tmp_path / "run").glob("truth/*.ply")), strict=False):
        assert np.linalg.norm(read_cloud(path)[:, :2] - move["start"][:2], axis=1).min() >= 0.02
    page = (tmp_path / "run" / "report.html").read_text()
    sources = re.findall(r'(?:src|href)="([^,"]*)', page)
    assert sorted(sources) == ["data:image/png;base64"] * (len(result["moves"]) + 1) + [
        "data:video/mp4;base64"
    ]
    video = av.open(io.BytesIO(base64.b64decode(re.search('mp4;base64,([^"]*)', page)[1])))
    assert len(list(video.decode(video=0))) > 4 * len(result["moves"])
    with pytest.raises(BadInput, match="nothing is overwritten"):
        demo(tmp_path, seed=3)


def test_taking_the_truth_away_changes_no_move(settings, target, tmp_path, config):
    quick = config("gaussians: {fit_steps: 10}")
    with_truth = plan(target, max_moves=2, out=tmp_path / "a", config=quick)
    without = plan(target, max_moves=2, out=tmp_path / "b", config=quick, devices=watched_rig(settings))
    assert not (tmp_path / "b" / "truth").exists()
    assert np.array_equal(*([d.move for d in outcome.decisions] for outcome in (with_truth, without)))
    assert (without.status, without.exit_status) == ("out_of_moves", 3)


def test_a_dry_run_moves_nothing_and_shows_names_as_text(settings, target, tmp_path):
    rig, named = watched_rig(settings), shutil.copy(target, tmp_path / "<script>[red].ply")
    outcome = plan(named, dry_run=True, max_moves=3, out=tmp_path / "run", devices=rig)
    assert (outcome.status, len(outcome.moves), rig.arm.motions) == ("planned", 3, [])
    assert outcome.chamfer_mm[-1] < outcome.chamfer_mm[0] / 2
    assert "&lt;script&gt;[red].ply" in (tmp_path / "run" / "report.html").read_text()


def test_a_real_rope_is_planned_for(public_data, tmp_path):
    folder = public_data / "real-rope"
    outcome = plan(folder / "target.ply", start=folder / "start.ply", max_moves=6, out=tmp_path)
    assert outcome.status == "planned"
    assert outcome.chamfer_mm[-1] < outcome.chamfer_mm[0] / 4
    first = outcome.decisions[0].move[0]
    assert np.linalg.norm(read_cloud(folder / "start.ply")[:, :2] - first[:2], axis=1).min() >= 0.02


@pytest.mark.parametrize(
    ("fault", "status", "code"),
    [("collision", "fault", 4), ("stall", "fault", 4), ("interrupt", "interrupted", 130)],
)
def test_an_arm_fault_stops_the_arm_and_keeps_the_run(
    settings, target, tmp_path, config, fault, status, code
):
    rig = watched_rig(settings, fault, at_motion=8)
    quick, tmp_path = config(NO_GAUSSIANS), tmp_path / "run"
    assert exit_status(target=target, out=tmp_path, devices=rig, config=quick) == code
    assert (rig.arm.stopped, len(rig.arm.motions)) == (True, 9)
    assert (result_of(tmp_path)["status"], len(result_of(tmp_path)["moves"])) == (status, 1)
    assert (tmp_path / "report.html").exists()


@pytest.mark.parametrize("fault", ["unplugged", "frozen", "blind"])
def test_a_camera_fault_in_a_stroke_stops_the_arm_and_names_the_camera(
    settings, target, tmp_path, config, fault
):
    rig, quick, tmp_path = watched_rig(settings), config(NO_GAUSSIANS), tmp_path / "run"
    rig.cameras["camera_2"] = ScriptedCamera(rig.cameras["camera_2"], fault, good_reads=3)
    assert exit_status(target=target, out=tmp_path, devices=rig, config=quick) == 4
    assert (rig.arm.stopped, len(rig.arm.motions)) == (True, 4)
    assert "camera_2" in result_of(tmp_path)["reason"]


def test_a_hand_in_the_cell_keeps_the_arm_still(settings, target, tmp_path):
    rig = watched_rig(settings)
    rig.cameras["camera_1"] = HandInView(rig.cameras["camera_1"], rig.calibration.cameras["camera_1"])
    assert exit_status(target=target, out=tmp_path, devices=rig) == 4
    assert rig.arm.motions == []
    assert "neither the object nor the arm" in result_of(tmp_path)["reason"]


def test_an_unseen_object_is_lost_and_an_unreachable_one_is_stuck(target, tmp_path, config):
    lost = plan(target, out=tmp_path / "a", config=config("masks: {min_height_m: 0.05, by_colour: false}"))
    stuck = plan(target, out=tmp_path / "b", config=config("push: {start_clearance_m: 0.9}"))
    assert [(outcome.status, outcome.exit_status, outcome.moves) for outcome in (lost, stuck)] == [
        ("lost", 3, []),
        ("stuck", 3, []),
    ]


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "does not exist"), (b"", "is empty"), (b"\x00junk", "cannot read")]
)
def test_a_bad_target_file_moves_and_writes_nothing(settings, tmp_path, capsys, content, cause):
    rig = watched_rig(settings)
    if content is not None:
        (tmp_path / "goal.ply").write_bytes(content)
    assert exit_status(target=tmp_path / "goal.ply", out=tmp_path / "run", devices=rig) == 2
    assert cause in capsys.readouterr().err
    assert (rig.arm.motions, (tmp_path / "run").exists()) == ([], False)


def test_mismatches_are_bad_input(settings, target, tmp_path, config):
    with pytest.raises(BadInput, match="mm of rope"):
        plan(target, out=tmp_path / "run", config=config("sim: {rope: {length_m: 0.65}}"))
    with pytest.raises(BadInput, match="trained with the tool"):
        plan(target, out=tmp_path / "run", config=config("rig: {tool: {radius_m: 0.02}}"))
    with pytest.raises(BadInput, match="name the model"):
        plan(target, out=tmp_path / "run", devices=replace(watched_rig(settings), name="lab"))
    assert not (tmp_path / "run").exists()
