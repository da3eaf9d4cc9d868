import shutil

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.spatial import KDTree

from benchmarks.truth import track_errors
from dyg2t_robot.episodes.dataset import Dataset
from dyg2t_robot.episodes.tracks import load_tracks
from dyg2t_robot.errors import BadInput
from dyg2t_robot.track import track
from dyg2t_robot.tracking.chain import find_chain
from dyg2t_robot.tracking.rope.silhouettes import extract_silhouettes, fuse_silhouettes
from dyg2t_robot.tracking.tracker import Tracker


def seen(chain, seed=0):
    """The upper side, with sensor noise."""
    points = chain.surface(3000)
    return np.random.default_rng(seed).normal(points[points[:, 2] > 0.7 * chain.radius_m], 0.0008)


def test_tracks_follow_the_truth(dataset):
    errors = [track_errors((dataset / t.name).parent, t.times, t.points) for t in load_tracks(dataset)]
    assert len(errors) == 3
    assert max(error["error_mm"] for error in errors) < 2
    assert max(error["last_frame_mm"] for error in errors) < 4


def test_masks_keep_the_rope_and_drop_table_and_arm(dataset, settings):
    episode = Dataset(dataset).episodes()[0]
    tracker = Tracker(episode.calibration, settings.without_gaussians())
    for snapshot, truth in zip(
        episode.snapshots(), np.load(episode.folder / "truth.npz")["points"], strict=True
    ):
        silhouettes = extract_silhouettes(tracker.update(snapshot).foreground, episode.calibration.cameras)
        cloud = fuse_silhouettes(silhouettes, settings.sim.rope.thickness_m / 2, settings.masks.voxel_m)
        assert np.mean(KDTree(truth).query(cloud)[0] < 0.008) > 0.97
        centerline = truth.reshape(100, -1, 3).mean(1)
        assert np.mean(KDTree(cloud).query(centerline)[0] < 0.005) > 0.85


def test_a_damaged_episode_is_named_and_the_others_are_tracked(untracked):
    damaged = shutil.copytree(untracked / "episode_0000", untracked / "episode_0001")
    (damaged / "move_0001" / "0002_camera_1_depth.png").write_bytes(b"half")
    with pytest.raises(BadInput, match=r"0002_camera_1_depth\.png.*damaged"):
        track(untracked)
    assert [path.parent.name for path in untracked.glob("*/[!.]*s.npz")] == ["episode_0000"] * 2


def test_tracking_resumes_and_needs_no_truth(dataset, untracked):
    shutil.copytree(dataset / "episode_0001", untracked / "episode_0001")
    (untracked / "episode_0000" / "truth.npz").unlink()
    assert track(untracked) == 1
    again, first = (np.load(data / "episode_0000" / "tracks.npz")["points"] for data in (untracked, dataset))
    assert np.array_equal(again, first[: len(again)])
    assert track(untracked) == 0


@given(st.floats(-4.5, 4.5), st.floats(0.35, 0.7), st.floats(0.005, 0.0175))
@example(5.0, 0.45, 0.016)
def test_a_rope_of_any_size_is_found_with_its_length_and_thickness(settings, arc, turn, length, radius):
    chain = find_chain(seen(arc(turn, length, radius)), settings.track)
    assert chain.length_m == pytest.approx(length, abs=0.004)
    assert chain.radius_m == pytest.approx(radius, abs=0.0005)


def test_a_slab_or_nothing_is_not_a_rope(settings):
    slab = np.random.default_rng(0).uniform([0, 0, 0.01], [0.2, 0.15, 0.012], (4000, 3))
    assert find_chain(slab, settings.track) is None
    assert find_chain(slab[:0], settings.track) is None
