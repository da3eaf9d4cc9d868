"""Tracking on CUDA, against the host's numpy, numba and OpenCV. The same torch code also runs on the CPU."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest
import torch

from benchmarks.replays import Replay
from benchmarks.trials import covered, scored
from dyg2t_robot.config import OBJECTS, load_settings
from dyg2t_robot.episodes.recording import Episode
from dyg2t_robot.episodes.tracks import TRACK_FILE
from dyg2t_robot.gaussians.render import render
from dyg2t_robot.perception import images
from dyg2t_robot.perception.clouds import chamfer_m
from dyg2t_robot.perception.labels import OBJECT
from dyg2t_robot.pipelines.track_episode import track_episode
from dyg2t_robot.tracking import pictures
from dyg2t_robot.tracking.tracker import Tracker
from hardware.arrays import on_host
from tests.dyg2t_robot.test_rasteriser import VIEW, gaussians, gradients, leaves

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
on_both = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
QUICK = {"gaussians": {"fit_steps": 2, "max_count": 800}}


def placed(device, *arrays):
    return [torch.as_tensor(array, device=device) for array in arrays]


def blotches(seed, shape=(90, 120, 3)):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=shape), (0, 0), 2.5)
    return (128 + 30 * noise / noise.std()).clip(0, 255).astype(np.uint8)


@cache
def clip(object, frames):
    replay = Replay(object, 640)
    return replay.calibration, list(replay.snapshots(slice(0, 4 * frames, 4)))


@on_both
def test_operations_on_masks_equal_opencvs(device):
    mask = np.pad(np.random.default_rng(0).random((70, 90)) < 0.35, 1)
    (tensor,) = placed(device, mask)
    assert np.array_equal(on_host(images.dilated(tensor, 3)), images.dilated(mask, 3))
    far = blotches(0)[..., 0] < 180
    assert on_host(images.distances_px(*placed(device, far))) == pytest.approx(
        images.distances_px(far), rel=0.05
    )


@on_both
def test_shrunk_and_drawn_pictures_equal_the_hosts(device):
    rgb, rng = blotches(0), np.random.default_rng(0)
    for resized, image in ((pictures.shrunk, rgb), (pictures.sampled, rgb[..., 0])):
        found = on_host(resized(*placed(device, image), (47, 37)))
        assert np.mean(np.abs(found.astype(int) - resized(image, (47, 37))) <= 1) > 0.97
    # Some triangles cross each other, the image's edge, or the camera's plane.
    mesh = (
        rng.uniform([-20, -20, -0.1], [140, 110, 1], (30, 3)),
        rng.uniform(0, 255, (30, 3)),
        rng.permutation(30).reshape(-1, 3),
    )
    (ours, ours_m), (hosts, hosts_m) = (
        map(on_host, pictures.drawn(*placed(device, *mesh, rgb))),
        pictures.drawn(*mesh, rgb),
    )
    assert 0.2 < np.mean(hosts_m < 1) < 0.9
    assert np.allclose(ours_m, hosts_m)
    assert np.abs(ours.astype(int) - hosts).max() <= 1


@on_both
def test_flow_equals_opencvs(device):
    before, rng = [blotches(0), blotches(1, (100, 80, 3))], np.random.default_rng(0)
    after = [
        cv2.warpAffine(
            rgb, np.array([[1, 0, 4.3], [0, 1, -2.6]]), rgb.shape[1::-1], borderMode=cv2.BORDER_REFLECT
        )
        for rgb in before
    ]
    pixels = [rng.uniform(25, 55, (count, 2)) for count in (40, 25)]
    ours = pictures.flows(*(placed(device, *arrays) for arrays in (before, after, pixels)), 2)
    for start, found, (hosts, ok, unlike) in zip(
        pixels, ours, pictures.flows(before, after, pixels, 2), strict=True
    ):
        assert np.abs(hosts - start - [4.3, -2.6]).max() < 0.3
        assert np.abs(on_host(found[0]) - hosts).max() < 0.1
        assert np.array_equal(on_host(found[1]), ok)
        assert np.abs(on_host(found[2]) - unlike).max() < 1


@on_both
@pytest.mark.parametrize("object", OBJECTS)
def test_masks_clouds_and_tracks_equal_the_hosts(device, object):
    (calibration, snapshots), settings = clip(object, 4), load_settings(object, flags=QUICK)
    host, other = (
        Tracker(calibration, settings),
        Tracker(calibration, settings, device=torch.device(device), tensors=True),
    )
    shown_m = None
    for snapshot in (*snapshots, covered(snapshots[-1])):
        expected, found = host.update(snapshot), other.update(snapshot)
        shown_m = found.estimate.points_m if found.found else shown_m
        for name, labels in expected.foreground.labels.items():
            assert np.count_nonzero(found.foreground.labels[name] != labels) < 10
        if expected.found:
            assert chamfer_m(found.foreground.cloud_m, expected.foreground.cloud_m) < 1e-5
        assert found.estimate.confidence == pytest.approx(expected.estimate.confidence, abs=0.03)
        assert found.estimate.held == expected.estimate.held
        assert np.linalg.norm(found.estimate.points_m - expected.estimate.points_m, axis=1).mean() < 0.0015
        assert found.estimate.gaussians.means_m.device.type == device
    assert not found.found
    assert np.allclose(found.estimate.points_m, shown_m)


@pytest.mark.parametrize("object", ["rope", "cloth"])
def test_cameras_in_several_threads_give_the_same_tracks(object, monkeypatch):
    (calibration, snapshots), found = clip(object, 4), []
    for threads in (1, 3):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        tracker = Tracker(calibration, load_settings(object, flags=QUICK))
        found.append([tracker.update(snapshot).estimate.points_m for snapshot in snapshots])
    assert np.array_equal(*found)


@needs_cuda
@pytest.mark.parametrize("seed", range(3))
def test_gsplat_equals_numba(seed):
    results = []
    for device in ("cpu", "cuda"):
        inputs = [tensor.detach().float().to(device).requires_grad_() for tensor in leaves(seed)]
        (image,) = render(gaussians(*inputs), [VIEW])
        results.append([tensor.cpu() for tensor in (image, *gradients(image, inputs))])
    for ours, theirs in zip(*results, strict=True):
        assert (ours - theirs).norm() < 0.01 * ours.norm()


@needs_cuda
def test_gsplat_draws_crops_of_several_sizes_at_once():
    small = gaussians(*(tensor.detach().float() for tensor in leaves(0)))
    small = replace(small, scales_m=small.scales_m / 10)
    views = [
        replace(VIEW, rows=slice(3, 11), columns=slice(7, 24)),
        replace(VIEW, rows=slice(5, 18), columns=slice(2, 15)),
    ]
    moved = replace(small, **{name: tensor.cuda() for name, tensor in vars(small).items()})
    for ours, theirs in zip(render(small, views), render(moved, views), strict=True):
        assert (ours - theirs.cpu()).norm() < 0.01 * ours.norm()


@needs_cuda
@pytest.mark.parametrize(
    ("object", "changes"),
    [
        ("rope", {"masks": {"use_depth": False}}),
        ("rope", {"gaussians": {"drive": "free", "follow_steps": 40, "neighbours": 20}}),
        ("toy", {"masks": {"use_depth": False}}),
        ("toy", {"masks": {"expect_clutter": True}}),
        ("cloth", {}),
    ],
)
def test_the_other_trackers_follow_from_a_users_masks(object, changes, tmp_path):
    Replay(object, 64).save_truth(tmp_path)
    calibration, (first, *later) = clip(object, 6)
    labels = Tracker(calibration, load_settings(object, flags=QUICK)).update(first).foreground.labels
    first = replace(first, masks={name: image == OBJECT for name, image in labels.items()})
    scores = scored(tmp_path, calibration, load_settings(object, flags=changes), [first, *later], "cuda")
    assert scores["lost_frames"] == 0
    assert scores["last_frame_mm"] < 4


@needs_cuda
@pytest.mark.parametrize("object", OBJECTS)
def test_an_episode_is_tracked_into_its_files(object, tmp_path):
    calibration, snapshots = clip(object, 6)
    (episode := Episode.create(tmp_path / "episode", calibration, {})).add_move(None, snapshots)
    sum(track_episode(episode, load_settings(object), None, torch.device("cuda"), episode.folder))
    assert np.load(episode.folder / TRACK_FILE)["valid"].all()
    assert len(np.load(episode.folder / "gaussians.npz")["means_m"]) == len(snapshots)
