"""What `convert` writes goes on through `track`, `train` and `evaluate`, and out again."""

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree

from dyg2t_robot.convert import convert
from dyg2t_robot.dynamics.clips import cut
from dyg2t_robot.episodes.appearance import Appearance
from dyg2t_robot.episodes.tracks import load_tracks
from dyg2t_robot.evaluate import evaluate
from dyg2t_robot.gaussians.model import rotation_matrices
from dyg2t_robot.track import track
from dyg2t_robot.train import train
from tests.dyg2t_robot import test_convert_layouts as scene
from tests.dyg2t_robot.test_convert_layouts import POINTS_M, RADIUS_M, Y_DOWN, put


@pytest.fixture(scope="module")
def tracked(tmp_path_factory):
    scene.gs_dynamics(base := tmp_path_factory.mktemp("rope"))
    put(base / "short.yaml", "gaussians: {fit_steps: 4, follow_steps: 1, max_count: 300}")
    track(data := convert(base, "gs-dynamics", base / "out"), config=base / "short.yaml")
    return data


def assert_follows(tracks):
    assert tracks.valid.all()
    for found_m, true_m in zip(tracks.points, POINTS_M, strict=True):
        assert np.median(KDTree(true_m).query(found_m)[0]) < RADIUS_M + 0.002
    travel_m = (tracks.points[-1] - tracks.points[0]).mean(0)
    assert np.linalg.norm(travel_m - (POINTS_M[-1, 0] - POINTS_M[0, 0])) < 0.008
    assert [len(clip.frames) for clip in cut(tracks)] == [scene.FRAMES]


def test_pictures_with_depth_are_tracked_and_keep_their_tool(tracked):
    (tracks,) = load_tracks(tracked)
    assert_follows(tracks)
    scene.assert_tools(vars(tracks), range(scene.FRAMES), 1)


def test_pictures_with_no_depth_are_tracked_as_free_gaussians(tmp_path, config):
    data = convert(scene.spring_gaus_rendered(tmp_path), "spring-gaus", tmp_path / "out", "rope")
    track(data, config=config("gaussians: {fit_steps: 10, follow_steps: 10, rate: 3, max_count: 300}"))
    (tracks,) = load_tracks(data)
    assert_follows(tracks)
    assert tracks.tools.shape[1] == 0
    assert tracks.points.shape[1] <= 300


def test_clips_of_two_grippers_train_and_evaluate(tmp_path, config):
    for index in range(2):
        scene.pgnd_clip(tmp_path / f"in/sub_episodes_v/episode_{index:04d}", index, 2 * index)
    data = convert(tmp_path / "in", "pgnd", tmp_path / "out")
    model = train(data, tmp_path / "model", config=config("train: {steps: 2, batch: 2, samplings: 1}"))
    scores = evaluate(data, str(model), horizon=1)
    assert scores["still_error_mm"] == pytest.approx(np.hypot(2, 4), rel=1e-3)
    assert len(scores["files"]) == 1


def test_gaussians_export_with_y_down(tracked, tmp_path):
    params = dict(
        np.load(convert(tracked, out=tmp_path, to="dynamic-3d-gaussians") / "episode_0000/params.npz")
    )
    ours, turn = Appearance(tracked / "episode_0000").gaussians(-1), Y_DOWN[:3, :3]
    assert {array.dtype for array in params.values()} == {np.dtype(np.float32)}
    assert np.allclose(params["means3D"][-1], ours.means_m.numpy() @ turn.T, atol=1e-6)
    rotations = rotation_matrices(torch.tensor(params["unnorm_rotations"][-1]))
    assert np.allclose(rotations, turn @ ours.rotations.numpy(), atol=1e-5)
    assert np.allclose(np.exp(params["log_scales"]), ours.scales_m)
    assert np.allclose(1 / (1 + np.exp(-params["logit_opacities"][:, 0])), ours.opacities)
    assert np.allclose(params["rgb_colors"], ours.colours)
    assert params["cam_m"].shape == params["cam_c"].shape == (50, 3)


def test_bare_tracks_with_a_gap_export_and_come_back(tmp_path):
    points_m = POINTS_M.copy()
    points_m[2, 7] = np.nan
    put(tmp_path / "my run.npz", {"points": points_m, "times": np.arange(scene.FRAMES)})
    exported = convert(tmp_path / "my run.npz", out=tmp_path / "theirs", to="dynamic-3d-gaussians")
    (tracks,) = load_tracks(convert(exported, "dynamic-3d-gaussians", tmp_path / "ours"))
    assert np.allclose(tracks.points, POINTS_M, atol=1e-6)
