import json
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from dyg2t_robot.collect import collect
from dyg2t_robot.control.simulated import open_cell
from dyg2t_robot.episodes.dataset import Dataset
from dyg2t_robot.episodes.recording import Episode, Snapshot
from dyg2t_robot.episodes.tracks import load_tracks
from dyg2t_robot.errors import BadInput
from dyg2t_robot.files import claim
from dyg2t_robot.track import track


def pushes(data):
    moves = [json.loads(path.read_text()) for path in sorted(data.glob("episode_*/move_*/move.json"))]
    return np.array([[move["start"], move["end"]] for move in moves])


def test_pushes_touch_the_rope_cover_it_and_keep_it_in(dataset, settings):
    lengths = np.linalg.norm(np.diff(pushes(dataset), axis=1), axis=-1)
    assert (lengths > 0.03 - 1e-6).all()
    assert (lengths < 0.15 + 1e-6).all()
    touched = []
    for tracks in load_tracks(dataset):
        truth = np.load((dataset / tracks.name).with_name("truth.npz"))
        assert np.array_equal(truth["times"], tracks.times)
        points = truth["points"]
        assert settings.rig.workspace.contains(points, 0.02).all()
        for move in range(10):
            first, *_, last = np.flatnonzero(tracks.move == move)
            assert np.linalg.norm(points[last] - points[first], axis=1).max() > 0.001
            touched.append(
                np.linalg.norm(points[last] - tracks.tools[last], axis=1).argmin() / points.shape[1]
            )
    assert np.histogram(touched, 5, (0, 1))[0].min() >= 2


def test_an_episode_gives_back_depth_and_arm_state_exactly(settings, tmp_path):
    rig, _ = open_cell(settings, np.random.default_rng(0))
    stored = Snapshot(rig.arm.state(), {name: camera.read(1) for name, camera in rig.cameras.items()}, 0)
    Episode.create(tmp_path / "é p", rig.calibration, {}).add_move(np.zeros((2, 3)), [stored])
    episode = Episode(tmp_path / "é p")
    (loaded,) = episode.snapshots()
    assert episode.calibration == rig.calibration
    assert np.array_equal(loaded.arm.joints_rad, stored.arm.joints_rad)
    for name, frame in stored.frames.items():
        assert np.array_equal(loaded.frames[name].depth, frame.depth)
        assert np.abs(loaded.frames[name].rgb.astype(int) - frame.rgb).mean() < 2.5


def test_a_seed_repeats_a_collection(dataset, tmp_path):
    assert np.array_equal(pushes(collect(2, tmp_path, seed=700)), pushes(dataset)[[0, 10]])


def test_a_stopped_collection_keeps_its_moves_and_resumes(tmp_path_factory, config):
    """tests/rig/test_kills.py does the same with SIGKILL."""
    tmp_path = tmp_path_factory.mktemp("killed")
    command = [sys.executable, "-m", "dyg2t_robot.collect", "--moves", "30", "--out", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        while Dataset(tmp_path).count_moves() < 2 and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGTERM)
        assert b"Traceback" not in process.communicate()[1]
    assert process.returncode == 130
    kept = pushes(tmp_path)
    track(collect(len(kept) + 2, tmp_path), config=config("gaussians: {drive: none}"))
    assert np.array_equal(pushes(tmp_path)[:-2], kept)
    assert sum(tracks.move.max() + 1 for tracks in load_tracks(tmp_path)) == len(kept) + 2


def test_other_data_is_never_mixed_in_or_overwritten(dataset, tmp_path, config):
    with pytest.raises(BadInput, match="collected with tool"):
        collect(31, dataset, config=config("rig: {tool: {radius_m: 0.012}}"))
    with pytest.raises(BadInput, match="collected with rope"):
        collect(31, dataset, config="rope-family")
    with pytest.raises(BadInput, match="in use"):
        collect(1, tmp_path)
    with claim(dataset), pytest.raises(BadInput, match="another command"):
        collect(31, dataset)
