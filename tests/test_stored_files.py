"""Files that release 0.5.0 stored open in the current code, with the same values."""

import json
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from dyg2t_robot.calibrations import read_calibration
from dyg2t_robot.collect import collect
from dyg2t_robot.dynamics.evaluation import predictions
from dyg2t_robot.dynamics.store import load_model
from dyg2t_robot.episodes.appearance import Appearance
from dyg2t_robot.episodes.dataset import Dataset
from dyg2t_robot.episodes.recording import Episode
from dyg2t_robot.episodes.tracks import Tracks
from dyg2t_robot.evaluate import evaluate
from dyg2t_robot.perception.clouds import chamfer_m
from dyg2t_robot.track import track
from dyg2t_robot.train import train
from dyg2t_robot.viewer.sources import Source

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures" / "v0_5_0"
EPISODES = {"rope": Path("rope/episode_0000"), "cloth": Path("cloth/episode_0001")}


@pytest.fixture(autouse=True)
def working_copy(tmp_path):
    """Commands write into their inputs, and the stored paths are relative."""
    with chdir(shutil.copytree(FIXTURE_DIRECTORY, tmp_path / "v0_5_0")):
        yield


@pytest.fixture(scope="module")
def expected():
    return read_arrays(FIXTURE_DIRECTORY / "expected.npz")


def read_arrays(path):
    with np.load(path) as file:
        return dict(file)


def read_json(path):
    return json.loads(Path(path).read_text())


def retrack_episode(object_name):
    """Return the stored and the new tracks."""
    path = EPISODES[object_name] / "tracks.npz"
    stored = Tracks.load(path, "stored")
    path.unlink()
    assert track(Path(object_name), config=Path(f"{object_name}.yaml")) == 1
    retracked = Tracks.load(path, "retracked")
    np.testing.assert_array_equal(retracked.times, stored.times)
    assert retracked.valid.all()
    return stored, retracked


@pytest.mark.parametrize("object_name", EPISODES)
def test_episode_stored_images_and_arm_states_are_unchanged(object_name, expected):
    snapshots = list(Episode(EPISODES[object_name]).snapshots())
    frames = [list(snapshot.frames.values()) for snapshot in snapshots]
    mean_rgb = [[frame.rgb.mean((0, 1)) for frame in row] for row in frames]
    # JPEG decoders may differ by rounding.
    np.testing.assert_allclose(mean_rgb, expected[f"{object_name}_mean_rgb"], atol=0.5)
    depth_sum = [[frame.depth.sum() for frame in row] for row in frames]
    np.testing.assert_array_equal(depth_sum, expected[f"{object_name}_depth_sum"])
    stored = read_arrays(EPISODES[object_name] / "tracks.npz")
    assert [snapshot.time_s for snapshot in snapshots] == stored["times"].tolist()
    assert [snapshot.move for snapshot in snapshots] == stored["move"].tolist()
    np.testing.assert_allclose(
        [snapshot.arm.tip_m for snapshot in snapshots], stored["tools"][:, 0], atol=1e-6
    )


@pytest.mark.parametrize("object_name", EPISODES)
def test_tracks_stored_arrays_are_unchanged(object_name):
    path = EPISODES[object_name] / "tracks.npz"
    tracks, stored = Tracks.load(path, object_name), read_arrays(path)
    for key in ("points", "valid", "times", "tools", "grasped", "tool_radius", "move", "rest"):
        np.testing.assert_allclose(getattr(tracks, key), stored[key], rtol=1e-7, err_msg=key)  # float32


@pytest.mark.parametrize("object_name", EPISODES)
def test_appearance_stored_gaussians_and_masks_match_the_tracks(object_name):
    directory = EPISODES[object_name]
    appearance, stored = Appearance(directory), read_arrays(directory / "gaussians.npz")
    points_m = read_arrays(directory / "tracks.npz")["points"]
    last_index = len(points_m) - 1
    gaussians = appearance.gaussians(last_index)
    np.testing.assert_array_equal(gaussians.means_m, stored["means_m"][-1])
    for key in ("scales_m", "opacities", "colours"):
        np.testing.assert_array_equal(getattr(gaussians, key), stored[key], err_msg=key)
    np.testing.assert_allclose(abs((gaussians.wxyz() * stored["wxyz"][-1]).sum(1)), 1, atol=2e-3)
    pixels = Episode(directory).calibration.cameras["camera_0"].project(points_m[-1]).round().astype(int)
    labels = appearance.labels(last_index, "camera_0")
    assert (labels[pixels[:, 1], pixels[:, 0]] == 255).mean() > 0.5 > (labels == 255).mean()


def test_track_stored_rope_images_give_the_stored_shape():
    stored, retracked = retrack_episode("rope")
    # Both point sets are sparse samples of a tube, so compare with the simulator's dense surface.
    true_points_m = read_arrays(EPISODES["rope"] / "truth.npz")["points"]
    for stored_m, retracked_m, true_m in zip(stored.points, retracked.points, true_points_m, strict=True):
        assert chamfer_m(retracked_m, true_m) < chamfer_m(stored_m, true_m) + 0.001
        assert np.linalg.norm(retracked_m.mean(0) - stored_m.mean(0)) < 0.003


def test_track_stored_cloth_start_keeps_the_point_identities():
    assert (EPISODES["cloth"] / "start.npz").is_file()
    stored, retracked = retrack_episode("cloth")
    np.testing.assert_allclose(retracked.rest, stored.rest, atol=1e-6)
    assert np.linalg.norm(retracked.points - stored.points, axis=-1).mean() < 0.003


def test_collect_stored_dataset_gets_a_new_episode():
    stored_tracks = (EPISODES["rope"] / "tracks.npz").read_bytes()
    dataset = Dataset(collect(3, Path("rope"), config=Path("rope.yaml")))
    assert [len(episode.moves()) for episode in dataset.episodes()] == [1, 1, 1]
    assert (EPISODES["rope"] / "tracks.npz").read_bytes() == stored_tracks


def test_calibration_stored_cameras_and_arm_are_unchanged(expected):
    calibration = read_calibration(Path("calibration"))
    projections = [camera.projection for camera in calibration.cameras.values()]
    np.testing.assert_allclose(projections, expected["projections"], atol=1e-9)
    stored = read_json("calibration/calibration.json")["calibration"]
    assert calibration.tool_length_m == stored["tool_length_m"]
    assert list(calibration.mount.position_m) == stored["mount"]["position_m"]


def test_model_stored_weights_give_the_stored_prediction(expected):
    (prediction,) = predictions(load_model("model"), Tracks.load(Path("run/episode_0000/tracks.npz"), "run"))
    assert abs(prediction.predicted_m - prediction.before_m).max() > 0.001
    np.testing.assert_allclose(prediction.predicted_m, expected["predicted_m"], atol=1e-5)


def test_train_stored_checkpoint_resumes():
    stored_curve = read_json("model/model.json")["history"]["curve"]
    stored_tensors = load_file("model/checkpoint.safetensors")
    train(Path("rope"), Path("model"), config=Path("rope.yaml"), steps=42)
    history, tensors = read_json("model/model.json")["history"], load_file("model/checkpoint.safetensors")
    assert history["steps"] == 42
    assert history["curve"][: len(stored_curve)] == stored_curve
    assert tensors["0/0/step"] == 42
    # Two steps at the end of the schedule change the weights far less than a new initialization would.
    weight_keys = [key for key in stored_tensors if key.startswith("network/")]
    assert 0 < max(abs(tensors[key] - stored_tensors[key]).max() for key in weight_keys) < 0.01


def test_evaluate_stored_run_gives_the_stored_error(expected):
    assert evaluate(Path("run"), "model")["error_mm"] == pytest.approx(expected["run_error_mm"], abs=0.01)


def test_viewer_stored_run_shows_its_goal_and_move():
    (load_timeline,) = Source(Path("run")).timelines().values()
    timeline = load_timeline()
    moments = [load_moment() for load_moment in timeline.moments]
    first_step, last_step = read_arrays("run/steps/000.npz"), read_arrays("run/steps/001.npz")
    np.testing.assert_array_equal(timeline.goal_m, first_step["goal"])
    np.testing.assert_array_equal(moments[-1].tracked.points_m, last_step["points"])
    np.testing.assert_array_equal(moments[0].choice.predicted_m, last_step["predicted"])
    assert moments[0].choice.move[0].tolist() == read_json("run/result.json")["moves"][0]["start"]
    assert list(moments[0].sight.pictures) == ["camera_0", "camera_1"]
