import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from dyg2t_robot.config import load_settings
from dyg2t_robot.dynamics.cleaning import clean
from dyg2t_robot.dynamics.clips import cut
from dyg2t_robot.dynamics.store import load_model
from dyg2t_robot.dynamics.trainer import Trainer
from dyg2t_robot.dynamics.training import split
from dyg2t_robot.episodes.tracks import load_tracks
from dyg2t_robot.errors import BadInput
from dyg2t_robot.evaluate import evaluate
from dyg2t_robot.plan import plan
from dyg2t_robot.predict import predict
from dyg2t_robot.track import track
from dyg2t_robot.train import train

TINY = "model: {width: 16, layers: 1}\ntrain: {steps: %d, batch: 8}"


def weights(folder):
    return torch.cat([value.flatten() for value in load_file(folder / "weights.safetensors").values()])


def test_an_interrupted_training_resumes_to_the_same_weights(dataset, tmp_path, config, monkeypatch):
    settings, step = config(TINY % 20), Trainer._step
    train(dataset, tmp_path / "whole", config=settings)

    def interrupted(self, *arguments):
        if self.history.steps == 11:
            raise KeyboardInterrupt
        return step(self, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "_step", interrupted)
        train(dataset, tmp_path / "broken", config=settings)
    train(dataset, tmp_path / "broken", config=settings)
    assert torch.equal(weights(tmp_path / "broken"), weights(tmp_path / "whole"))

    manifest = json.loads((tmp_path / "whole" / "model.json").read_text())
    assert manifest["history"]["best_error_mm"] == pytest.approx(
        min(e for _, e in manifest["history"]["curve"]), abs=1e-3
    )
    assert evaluate(dataset, str(tmp_path / "whole"))["files"] == list(manifest["data"]["held_out"])
    with pytest.raises(BadInput, match="differs in its seed"):
        train(dataset, tmp_path / "whole", config=settings, seed=1)


def test_a_training_that_an_earlier_release_began_goes_on_in_its_own_form(dataset, tmp_path, config):
    then = TINY.replace("layers: 1", "layers: 1, patches: first_frame, pos_diff: true, temporal: attention")
    path = train(dataset, tmp_path / "model", config=config(then % 2)) / "model.json"
    manifest = json.loads(path.read_text())
    for key in ("key_counts", "pos_diff", "position_aware", "temporal", "align_to", "transformer", "bounces"):
        del manifest["settings"]["model"][key]
    path.write_text(json.dumps(manifest))
    train(dataset, path.parent, config=config(TINY % 4))
    assert json.loads(path.read_text())["history"]["steps"] == 4
    assert hasattr(load_model(path.parent).network, "temporal")


def test_the_truth_changes_no_weight(dataset, tmp_path, config):
    blind = shutil.copytree(dataset, tmp_path / "blind", ignore=shutil.ignore_patterns("truth.npz", "move_*"))
    models = [
        train(data, tmp_path / name, config=config(TINY % 5)) for data, name in ((dataset, "a"), (blind, "b"))
    ]
    assert torch.equal(*map(weights, models))


def test_the_papers_form_trains_and_scores(dataset, tmp_path):
    model = train(dataset, tmp_path / "model", minutes=0.02, config="paper")
    assert np.isfinite(evaluate(dataset, str(model), horizon=2)["error_mm"])


def test_the_gnn_is_scored_planned_with_and_filmed_as_ours_is(dataset, untracked, target, tmp_path, config):
    model = train(dataset, tmp_path / "model", "gnn", config=config("train: {steps: 150, batch: 8}"))
    scores = evaluate(dataset, str(model))
    assert scores["error_mm"] < scores["still_error_mm"]
    assert plan(target, str(model), 1, out=tmp_path / "run", dry_run=True).status == "planned"
    track(untracked, config=config("gaussians: {fit_steps: 10, node_steps: 0}"))
    assert predict(untracked, str(model), tmp_path / "film")["j"] > 0.4

    curves = EventAccumulator(str(model / "curves")).Reload()
    assert np.array(json.loads((model / "model.json").read_text())["history"]["curve"]) == pytest.approx(
        np.array([(event.step, event.value) for event in curves.Scalars("held_out_error_mm")]), abs=1e-3
    )


def test_the_bundled_model_predicts_unseen_pushes(dataset, tmp_path):
    scores = evaluate(dataset, "bundled:rope", json=tmp_path / "scores.json")
    assert scores["predictions"] == 30
    assert scores["error_mm"] < min(5, scores["still_error_mm"] / 3)
    assert json.loads((tmp_path / "scores.json").read_text()).items() >= scores.items()
    with pytest.raises(BadInput, match="nothing is overwritten"):
        evaluate(dataset, "bundled:rope", json=tmp_path / "scores.json")


@pytest.mark.parametrize("tools", [0, 2])
def test_bare_files_with_gaps_and_any_number_of_tools_are_learned(tmp_path, config, tools):
    rng = np.random.default_rng(0)
    for index in range(12):
        times, heading = np.arange(14) / 10, rng.uniform(0, 2 * np.pi)
        rod = np.linspace([0, 0, 0.1], [0.3, 0, 0.1], 10)
        points = rod + np.outer(0.15 * times, [np.cos(heading), np.sin(heading), 0])[:, None]
        held = {"tools": points[:, [0, -1]].copy(), "grasped": np.ones((14, 2), bool)} if tools else {}
        points[5, 3] = np.nan
        np.savez(tmp_path / f"{index}.npz", points=points, times=times, **held)
    model = train(tmp_path, tmp_path / "model", config=config(TINY % 250))
    scores = evaluate(tmp_path, str(model), horizon=4)
    assert scores["still_error_mm"] == pytest.approx(60)
    assert scores["error_mm"] < 15


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"times": None}, "no `times`"),
        ({"times": np.zeros(5)}, "must rise"),
        ({"points": np.zeros((5, 10, 2))}, r"`points` has shape \(5, 10, 2\)"),
        ({"tools": np.zeros((4, 1, 3))}, "`tools` has shape"),
        ({"points": np.arange(150.0).reshape(5, 10, 3)}, "millimetres"),
        ({"points": np.array([print], object)}, "allow_pickle"),
    ],
)
def test_a_bad_track_file_is_named_with_its_fault(tmp_path, arrays, cause):
    arrays = {"points": np.zeros((5, 10, 3)), "times": np.arange(5)} | arrays
    np.savez(tmp_path / "mine.npz", **{key: value for key, value in arrays.items() if value is not None})
    with pytest.raises(BadInput, match=f"mine.npz.*{cause}"):
        load_tracks(tmp_path)


def test_a_group_stays_on_one_side(dataset):
    first = load_tracks(dataset)[0]
    files = [replace(first, name=str(index), group=str(index // 3)) for index in range(12)]
    for seed in range(5):
        training, held_out = split(files, 0.25, seed)
        assert len(held_out) == 3
        assert not {file.group for file in training} & {file.group for file in held_out}
    with pytest.raises(BadInput, match="at least two"):
        split(files[:3], 0.25, 0)


def test_the_neighbour_filter_drops_a_stray_track_and_nothing_else(dataset, settings):
    tracks = load_tracks(dataset)[0]
    tracks.points[20:, 17, 2] += 0.08
    assert np.array_equal(clean(tracks, settings.train).points, np.delete(tracks.points, 17, axis=1))


def test_the_papers_filter_drops_a_part_that_moves_alone_and_ours_keeps_it(dataset, settings):
    tracks = load_tracks(dataset)[0]
    tracks.points[:] = tracks.points[0]
    tracks.points[10:, :200, 1] += np.linspace(0.1, 0.001, 200)
    assert clean(tracks, settings.train).points.shape[1] == 1000
    assert clean(tracks, load_settings(config="paper").train).points.shape[1] == 800


def test_doubtful_frames_reach_no_clip(dataset):
    tracks = load_tracks(dataset)[0]
    doubtful = np.flatnonzero(tracks.move == 2)[1]
    tracks.valid[doubtful] = False
    clips = cut(tracks)
    assert doubtful not in np.concatenate([clip.frames for clip in clips])
    assert sum(clip.from_rest for clip in clips) == 9
