import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from benchmarks.real_scene import fit_scores
from benchmarks.replays import Replay
from benchmarks.tracker_terms import SHORT_SCHEDULE
from benchmarks.trials import scored, trial, with_masks
from benchmarks.truth import track_errors
from dyg2t_robot.config import load_settings
from dyg2t_robot.control.simulated import open_cell
from dyg2t_robot.convert import convert
from dyg2t_robot.episodes.appearance import Appearance
from dyg2t_robot.episodes.dataset import Dataset
from dyg2t_robot.episodes.recording import Snapshot, read_mask
from dyg2t_robot.episodes.tracks import load_tracks
from dyg2t_robot.errors import BadInput
from dyg2t_robot.gaussians.model import rotation_matrices
from dyg2t_robot.importers.gs_demo import read_gs_dynamics
from dyg2t_robot.io.point_clouds import read_cloud
from dyg2t_robot.perception.clouds import chamfer_m
from dyg2t_robot.perception.labels import UNKNOWN
from dyg2t_robot.settings import TermWeights
from dyg2t_robot.track import track
from dyg2t_robot.tracking.fitting import densify
from dyg2t_robot.tracking.followers import NodeFollower
from dyg2t_robot.tracking.priors import Priors
from dyg2t_robot.tracking.targets import cut_targets, image_loss
from dyg2t_robot.tracking.tracker import Tracker
from hardware.tube import resample

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def episode(dataset):
    return Dataset(dataset).episodes()[0]


@pytest.fixture(scope="module")
def first(episode, settings):
    return Tracker(episode.calibration, settings).update(next(episode.snapshots()))


@pytest.fixture(scope="module")
def exact_view():
    """A rig with exact depth, and its first observation. Sensor noise would add a floor to the depth term."""
    settings = load_settings(flags={"sim": {"cameras": {"model": "ideal"}}})
    rig, _ = open_cell(settings, np.random.default_rng(700))
    frames = {name: camera.read(0) for name, camera in rig.cameras.items()}
    return rig, Tracker(rig.calibration, settings).update(Snapshot(rig.arm.state(), frames, -1))


def targets_of(episode, seen, labels=None):
    near_m = seen.estimate.gaussians.means_m.numpy()
    return cut_targets(
        episode.calibration.cameras, seen.snapshot, labels or seen.foreground.labels, near_m, True, CPU
    )


def only(term):
    return TermWeights(**dict.fromkeys(TermWeights.model_fields, 0.0) | {term: 1.0})


@pytest.mark.parametrize("term", ["image", "mask", "depth", "background"])
def test_each_image_term_is_least_where_the_object_is(exact_view, settings, term):
    rig, first = exact_view
    fitted, targets = first.estimate.gaussians, targets_of(rig, first)
    alone = settings.gaussians.model_copy(update={"weights": only(term)})
    there, *aside = (
        image_loss(
            replace(fitted, means_m=fitted.means_m + torch.tensor(shift)),
            targets,
            first.estimate.gains,
            alone,
        )
        for shift in ([0, 0, 0], [0.006, 0, 0], [0, -0.006, 0], [0, 0, 0.006])
    )
    assert min(aside) > 1.5 * there


def test_hidden_pixels_pull_at_nothing(episode, first, settings):
    hidden = {name: np.full_like(image, UNKNOWN) for name, image in first.foreground.labels.items()}
    loss = image_loss(
        first.estimate.gaussians, targets_of(episode, first, hidden), first.estimate.gains, settings.gaussians
    )
    assert loss == 0


@pytest.mark.parametrize("term", ["rigidity", "rotation", "isometry"])
def test_each_prior_allows_rigid_motion_and_nothing_else(term):
    generator = torch.Generator().manual_seed(0)
    points, wxyz = 0.03 * torch.rand(40, 3, generator=generator), torch.randn(41, 4, generator=generator)
    frames, turn = rotation_matrices(wxyz[1:]), rotation_matrices(wxyz[:1])[0]
    priors = Priors(points, frames, 5, only(term))
    assert priors(points @ turn.T + 0.2, turn @ frames) < 1e-6
    assert priors(1.3 * points, frames.flip(0)) > 1e-3


def test_the_images_undo_a_slide_that_depth_hardly_shows(episode, first, settings):
    nodes_m = first.estimate.shape.nodes_m
    slid_m = resample(nodes_m, len(nodes_m)) + 0.25 * np.gradient(nodes_m, axis=0)
    follower = NodeFollower(first.estimate.gaussians, first.estimate.gains, nodes_m, settings.gaussians)
    refined_m = follower.refine(slid_m, targets_of(episode, first))
    assert (
        np.linalg.norm(refined_m - nodes_m, axis=1).mean()
        < 0.001
        < 0.002
        < np.linalg.norm(slid_m - nodes_m, axis=1).mean()
    )


def test_densifying_splits_the_gaussians_that_are_pulled_hardest(first, settings):
    few = replace(first.estimate.gaussians[torch.arange(20)], scales_m=torch.full((20, 3), 0.004))
    grown = densify(few, torch.arange(20.0), settings.gaussians, np.random.default_rng(0))
    assert len(grown) == 23
    assert (grown.scales_m[:, 0] < 0.003).nonzero()[:, 0].tolist() == [17, 18, 19, 20, 21, 22]


@pytest.mark.parametrize("cameras", [(0,), (1, 3)])
def test_fewer_cameras_suffice(episode, settings, cameras):
    assert trial(episode, settings, 25, cameras)["last_frame_mm"] < 5


def test_a_hidden_object_is_reported_lost_and_found_again(episode, settings):
    scores = trial(episode, settings, 22, hidden=range(5, 15))
    assert scores["lost_frames"] == 10
    assert scores["last_frame_mm"] < 4


@pytest.mark.parametrize("preset", ["tracking-supplement", "tracking-paper"])
def test_the_papers_trackers_follow_on_a_short_schedule(tmp_path, preset):
    # A recorded push across the rope. So short a schedule cannot follow one along it.
    (replay := Replay("rope", 640)).save_truth(tmp_path)
    first, *later = replay.snapshots(slice(0, 24, 4))
    settings = load_settings(config=preset, flags={"gaussians": SHORT_SCHEDULE | {"fit_steps": 100}})
    scores = scored(tmp_path, replay.calibration, settings, [with_masks(replay, first), *later])
    truth = np.load(tmp_path / "truth.npz")["points"][::4]
    assert scores["last_frame_mm"] < min(5, 1000 * np.linalg.norm(truth[5] - truth[0], axis=1).mean() / 2)


def test_with_no_depth_a_users_first_masks_are_carried_forward(untracked):
    (episode,) = Dataset(untracked).episodes()
    for name, mask in with_masks(episode, next(episode.snapshots())).masks.items():
        cv2.imwrite(episode.moves()[0] / f"0000_{name}_mask.png", mask.astype(np.uint8))
    for path in untracked.rglob("*_depth.png"):
        path.unlink()
    track(untracked)
    (tracks,) = load_tracks(untracked)
    assert tracks.valid.all()
    assert track_errors(episode.folder, tracks.times, tracks.points)["last_frame_mm"] < 4


def test_masks_read_as_editors_save_them(tmp_path, settings):
    camera, mask = settings.sim.cameras.aimed_from((1, 1, 1)), np.zeros((360, 640), np.uint8)
    mask[100:120, 50:300] = 1
    red, cut_out = (
        np.dstack([0 * mask, 0 * mask, 128 * mask]),
        np.dstack([np.full_like(mask, 200)] * 3 + [255 * mask]),
    )
    for image in (
        mask,
        255 * mask,
        mask.astype(np.uint16) * 65535,
        red,
        cut_out,
        np.dstack([255 * mask] * 3 + [0 * mask + 255]),
    ):
        cv2.imwrite(tmp_path / "mask.png", image)
        assert np.array_equal(read_mask(tmp_path / "mask.png", camera), mask > 0)
    cv2.imwrite(tmp_path / "mask.png", mask[::2, ::2])
    with pytest.raises(BadInput, match="320×180"):
        read_mask(tmp_path / "mask.png", camera)


def test_stored_gaussians_ride_on_the_tracks(episode, dataset):
    tracks, appearance = load_tracks(dataset)[0], Appearance(episode.folder)
    for frame in (0, len(tracks.times) - 1):
        assert chamfer_m(appearance.gaussians(frame).means_m.numpy(), tracks.points[frame]) < 0.005
    assert np.allclose(read_cloud(episode.folder / "gaussians.ply"), appearance.gaussians(0).means_m)


def test_inverted_poses_are_refused_and_leave_no_tracks(untracked):
    path = untracked / "episode_0000" / "episode.json"
    manifest = json.loads(path.read_text())
    for camera in manifest["calibration"]["cameras"].values():
        camera["world_from_camera"] = np.linalg.inv(camera["world_from_camera"]).tolist()
    path.write_text(json.dumps(manifest))
    with pytest.raises(BadInput, match="inverted"):
        track(untracked)
    assert not list(untracked.rglob("tracks.npz"))


def test_the_real_scene_converts_and_tracks(public_data, tmp_path):
    track(data := convert(public_data / "real-rope", "gs-dynamics", tmp_path))
    (tracks,) = load_tracks(data)
    assert chamfer_m(tracks.points[0], read_cloud(public_data / "real-rope" / "start.ply")) < 0.015


def test_the_real_scene_is_fitted_and_holds_in_a_view_left_out(public_data, settings):
    scene = read_gs_dynamics(public_data / "real-rope")
    fit = fit_scores(*scene, settings)
    assert (fit["psnr_db"] > 24, fit["iou"] > 0.97) == (True, True)
    assert fit_scores(*scene, settings, "camera_0")["iou"] > 0.8


def test_the_real_scene_with_inverted_poses_is_refused(public_data, tmp_path):
    scene = shutil.copytree(public_data / "real-rope", tmp_path / "scene", copy_function=shutil.copyfile)
    rotations, positions = np.load(scene / "R_list.npy"), np.load(scene / "t_list.npy")
    np.save(scene / "R_list.npy", rotations.mT)
    np.save(scene / "t_list.npy", -np.einsum("cij,ci->cj", rotations, positions))
    with pytest.raises(BadInput, match="poses are inverted"):
        convert(scene, "gs-dynamics", tmp_path / "data")
    assert not (tmp_path / "data").exists()
