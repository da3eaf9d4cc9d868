import json
import shutil

import numpy as np
import pytest
from scipy.spatial import ConvexHull, KDTree

from benchmarks.truth import true_tracks
from dyg2t_robot.collect import collect
from dyg2t_robot.config import load_settings
from dyg2t_robot.control.explorer import Explorer
from dyg2t_robot.control.run import how_it_held
from dyg2t_robot.control.simulated import lay_table, open_cell
from dyg2t_robot.control.workcell import Workcell
from dyg2t_robot.demo import demo
from dyg2t_robot.episodes.tracks import load_tracks
from dyg2t_robot.errors import BadInput
from dyg2t_robot.evaluate import evaluate
from dyg2t_robot.io.point_clouds import read_cloud
from dyg2t_robot.perception.clouds import chamfer_m
from dyg2t_robot.plan import plan
from dyg2t_robot.predict import predict
from dyg2t_robot.track import track
from dyg2t_robot.train import train
from hardware.sim.cloth import Cloth
from hardware.sim.layout import Layout

SURE = {"miss_share": 0, "slip_share": 0}
TINY = "model: {width: 16, layers: 1}\ntrain: {steps: 5, batch: 4}"


def true_mm(folder):
    target = read_cloud(folder / "target.ply")
    return [1000 * chamfer_m(read_cloud(path), target) for path in sorted(folder.glob("run/truth/*.ply"))]


def test_a_fold_hides_cloth_that_keeps_its_identity_and_exploring_unfolds_it():
    settings = load_settings("cloth", flags={"sim": {"gripper": SURE}}).without_gaussians()
    cloth, rng = Cloth(0.3, 1e4, 0.6), np.random.default_rng(0)
    rig, truth = open_cell(settings, rng, Layout(cloth, cloth.flat_m))
    fold = np.array([[0.145, 0.145, 0.003], [0.07, 0.07, 0.1], [-0.07, -0.07, 0.1], [-0.13, -0.13, 0.01]])
    with Workcell(rig, settings) as workcell:
        tracked, true = [workcell.look().surface(1000)], [truth.surface(20_000)]
        for choose in (lambda *_: fold, *[Explorer(settings, rng).choose] * 2):
            workcell.move_chosen(choose)
            tracked.append(workcell.look().surface(1000))
            true.append(truth.surface(20_000))
    followed = np.array(true)[:, KDTree(true[0]).query(tracked[0])[1]]
    errors = np.linalg.norm(np.array(tracked) - followed, axis=-1)
    hidden = tracked[0][:, :2].sum(1) < -0.05
    areas = [ConvexHull(points[:, :2]).volume / 0.09 for points in true]
    assert areas[1] < 0.65 < 0.85 < max(areas[2:])
    assert errors[1, hidden].mean() < 0.008
    assert errors[:3].mean(1).max() < 0.006
    # Rounding decides how the last grasp crumples the cloth, and its tracks end 4 to 10 mm off.
    assert errors[3].mean() < 0.015


@pytest.mark.parametrize("object", ["cloth", "rope"])
@pytest.mark.parametrize(
    ("chance", "verdict"), [(None, "held"), ("miss_share", "missed"), ("slip_share", "slipped")]
)
def test_the_cameras_notice_a_miss_and_a_slip(object, chance, verdict):
    flags = {"sim": {"gripper": SURE | ({chance: 1} if chance else {})}}
    settings = load_settings(object, "gripper", flags=flags).without_gaussians()
    laid = lay_table(settings, rng := np.random.default_rng(4))
    shift = (np.array([-0.13, 0, 0]) - laid.vertices_m.mean(0)) * [1, 1, 0]
    rig, truth = open_cell(settings, rng, Layout(laid.specimen, laid.vertices_m + shift))

    def across(shape, _):
        # A miss is hardest to see over the object; a slip that drops cloth onto itself may not show.
        ahead = shape.nodes_m[:, 0] * (1 if verdict == "slipped" else -1)
        path = shape.nodes_m[ahead.argmax()] * [1, 1, 0] + np.outer([0, 0.06, 0.18, 0.22], [1, 0, 0])
        return path + np.outer([0.003, 0.05, 0.05, 0.01], [0, 0, 1])

    with Workcell(rig, settings) as workcell:
        workcell.move_chosen(across)
        assert how_it_held(workcell.take_observations()) == verdict
        assert chamfer_m(workcell.look().surface(5000), truth.surface(5000)) < 0.01


def test_a_rope_is_grasped_tracked_learnt_and_planned_for(tmp_path, config, target):
    data = collect(2, tmp_path / "data", config="gripper", seed=3)
    track(data, config=config("gaussians: {fit_steps: 10}"))
    for tracks in load_tracks(data):
        true = true_tracks((data / tracks.name).parent, tracks.times, tracks.points[0])
        assert tracks.grasped.any()
        assert np.linalg.norm(tracks.points - true, axis=-1).mean() < 0.004
    with pytest.raises(BadInput, match="trained with the tool"):
        plan(target, config="gripper", out=tmp_path / "refused")
    model = train(data, tmp_path / "model", config=config(TINY))
    run = plan(target, str(model), config="gripper", max_moves=1, out=tmp_path / "run")
    assert [move["kind"] for move in run.moves] == ["grasp"]
    assert run.misplacement_mm[-1] < run.misplacement_mm[0]


def test_the_cloth_demo_folds_and_its_run_is_a_dataset(tmp_path, config):
    tmp_path /= "demo"
    run = demo(
        tmp_path,
        object="cloth",
        seed=2,
        config=config("plan: {max_moves: 2, tolerance_m: 0.001, caution: 0}"),
    )
    assert true_mm(tmp_path)[1] < 10
    assert {move["kind"] for move in json.loads((tmp_path / "run/result.json").read_text())["moves"]} == {
        "grasp"
    }
    assert "90% sure" in (tmp_path / "run/report.html").read_text()
    live = load_tracks(tmp_path / "run")
    assert len(live) == len(run.moves) > 1
    train(tmp_path / "run", tmp_path / "model", config=config(TINY))
    assert evaluate(tmp_path / "run", str(tmp_path / "model"))["predictions"] == 1

    # The last episode begins with the cloth folded, and is tracked again from what the run knew.
    again = shutil.copytree(tmp_path / "run", tmp_path / "again")
    (again / live[-1].name).unlink()
    track(again, config=config("gaussians: {fit_steps: 4}"))
    assert np.linalg.norm(load_tracks(again)[-1].points[-1] - live[-1].points[-1], axis=1).mean() < 0.004


def test_the_toy_demo_moves_and_turns_it(tmp_path):
    assert demo(tmp_path, object="toy", seed=3).status == "reached"
    assert true_mm(tmp_path)[-1] < 6


@pytest.mark.parametrize("object", ["cloth", "toy"])
def test_recordings_of_a_body_are_tracked_and_filmed(tmp_path, object, config):
    data = collect(1, tmp_path / "data", object=object, seed=5)
    track(data, config=config("gaussians: {fit_steps: 20}"))
    (tracks,) = load_tracks(data)
    true = true_tracks(data / "episode_0000", tracks.times, tracks.points[0])
    assert np.linalg.norm(tracks.points - true, axis=-1).mean() < 0.004
    predict(data, f"bundled:{object}", tmp_path / "video")
    assert json.loads((tmp_path / "video/predict.json").read_text())["j_and_f"] > 0.75
