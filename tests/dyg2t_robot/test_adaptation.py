import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from benchmarks.adaptation import single_moves
from dyg2t_robot.collect import collect
from dyg2t_robot.config import load_settings
from dyg2t_robot.control.explorer import Explorer
from dyg2t_robot.control.moves import Forecaster
from dyg2t_robot.control.simulated import open_cell
from dyg2t_robot.control.workcell import Workcell
from dyg2t_robot.dynamics import store
from dyg2t_robot.dynamics.adaptation import Adapter
from dyg2t_robot.dynamics.appraisal import advice, bound_ratio
from dyg2t_robot.dynamics.evaluation import Prediction, predictions
from dyg2t_robot.dynamics.store import load_model
from dyg2t_robot.episodes.tracks import load_tracks
from dyg2t_robot.errors import BadInput
from dyg2t_robot.evaluate import evaluate
from dyg2t_robot.plan import plan

# A budget of steps alone, so that a busy machine gives the same result.
STRANGE = "sim: {rope: {stiffness_pa: 2.0e+6, friction: 0.2}}\nadapt: {seconds: 600}\nrecord: {images: false}"


def adapted_to(moves, **budget):
    settings = load_settings(flags={"adapt": {"seconds": 600} | budget})
    adapter = Adapter(load_model("bundled:rope"), settings, np.random.default_rng(0))
    for move in moves:
        adapter.learn(move)
    return adapter


def test_a_run_mends_a_wrong_model_and_leaves_the_users_file_alone(tmp_path, config, target):
    mine = shutil.copytree(store._BUNDLED / "rope", tmp_path / "mine")
    before = {path.name: path.read_bytes() for path in mine.iterdir()}
    run = plan(
        target,
        str(mine),
        max_moves=12,
        tolerance_mm=1,
        out=tmp_path / "run",
        config=config(
            STRANGE + "\nplan: {patience: 13, max_horizon: 1, proposals: 150}\ngaussians: {drive: none}"
        ),
    )
    assert run.moves[-1]["adapted"]
    assert {path.name: path.read_bytes() for path in mine.iterdir()} == before
    others = collect(10, tmp_path / "others", config=config(STRANGE), seed=11)
    given, mended = (evaluate(others, str(model))["error_mm"] for model in (mine, tmp_path / "run/model"))
    assert mended < given


def test_a_change_that_predicts_no_better_is_not_kept(dataset):
    moves = list(single_moves(load_tracks(dataset)[0]))[:4]
    # A jump in the tracks surprises the model, and is no guide to the moves after it.
    points = moves[0].points.copy()
    points[1:] += [0.05, 0.05, 0]
    adapter = adapted_to([replace(moves[0], points=points), *moves[1:]], steps=10)
    assert adapter._pupil is not None
    assert not adapter.adapted


def test_adaptation_stops_at_its_time_budget(dataset):
    move = next(single_moves(load_tracks(dataset)[0]))
    points = move.points.copy()
    points[1:] += [0.05, 0.05, 0]
    adapter = adapted_to([replace(move, points=points)], steps=10**9, seconds=0.05)
    assert len(adapter.learnt_from) == 1


def test_a_calibrated_bound_holds_nine_times_in_ten():
    rng, held = np.random.default_rng(0), []
    for _ in range(400):
        doubts = rng.uniform(0.001, 0.01, 40)
        *known, new = (
            Prediction(0, 1, np.zeros((1, 3)), np.array([[error, 0, 0]]), np.zeros((1, 3)), doubt)
            for error, doubt in zip(doubts * rng.lognormal(1, 1, 40), doubts, strict=True)
        )
        held.append(new.error_m <= bound_ratio(known) * new.doubt_m)
    assert np.mean(held) == pytest.approx(0.9, abs=0.04)


def test_the_bundled_model_knows_which_pushes_it_gets_wrong(dataset):
    model = load_model("bundled:rope")
    found = [each for tracks in load_tracks(dataset) for each in predictions(model, tracks)]
    assert np.corrcoef([each.doubt_m for each in found], [each.error_m for each in found])[0, 1] > 0.4
    assert evaluate(dataset, "bundled:rope")["within_bound"] >= 0.8


def test_guided_exploring_takes_the_moves_in_doubt(settings):
    model, settings = load_model("bundled:rope"), settings.without_gaussians()
    with Workcell(open_cell(settings, np.random.default_rng(0))[0], settings) as workcell:
        shape, sweep = workcell.look(), workcell.sweep()
    forward, doubts = Forecaster(settings).bind(model, shape), []
    for guide in (None, model):
        moves = [
            Explorer(settings, np.random.default_rng(seed), guide).choose(shape, sweep) for seed in range(8)
        ]
        doubts.append(
            forward.doubt(forward.step(forward.start(), torch.tensor(np.array(moves)).float())).mean()
        )
    assert doubts[1] > 1.3 * doubts[0]


@pytest.mark.parametrize(("held_out", "verdict"), [(0.3, "More data would help"), (0.21, "help little")])
def test_a_gap_between_seen_and_unseen_moves_asks_for_data(held_out, verdict):
    assert verdict in advice(
        {"held_out_moves": 9, "training_error_share": 0.2, "held_out_error_share": held_out}
    )


def test_a_model_of_the_first_release_predicts_as_it_did_and_plans(dataset, target, tmp_path):
    old = shutil.copytree(store._BUNDLED / "rope", tmp_path / "old")
    manifest, weights = json.loads((old / "model.json").read_text()), load_file(old / "weights.safetensors")
    for key in ("link_spacings", "senses_contact", "senses_grasp", "uncertainty"):
        manifest["settings"]["model"].pop(key)
    del manifest["appraisal"]
    (old / "model.json").write_text(json.dumps(manifest))
    save_file(
        {name: value for name, value in weights.items() if "doubt" not in name}, old / "weights.safetensors"
    )
    scores = evaluate(dataset, str(old))
    assert scores["error_mm"] == evaluate(dataset, "bundled:rope")["error_mm"]
    assert "bound_mm" not in scores
    assert plan(target, str(old), max_moves=1, out=tmp_path / "run").moves[0]["error_bound_mm"] is None
    with pytest.raises(BadInput, match="does not estimate its uncertainty"):
        collect(1, tmp_path / "data", model=str(old))
