import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock
from hypothesis import settings as hypothesis_settings

from dyg2t_robot.collect import collect
from dyg2t_robot.config import load_settings
from dyg2t_robot.control.tasks import make_target
from dyg2t_robot.io.point_clouds import write_cloud
from dyg2t_robot.track import track
from dyg2t_robot.tracking.chain import Chain

hypothesis_settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None
)
hypothesis_settings.load_profile("seeded")


@pytest.fixture(scope="session")
def settings():
    return load_settings()


@pytest.fixture(scope="session")
def public_data():
    if "DYG2T_TEST_DATA" not in os.environ:
        pytest.skip("set DYG2T_TEST_DATA to the folder of public data")
    return Path(os.environ["DYG2T_TEST_DATA"])


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    """Thirty tracked pushes. Tests must not change them."""
    base = tmp_path_factory.getbasetemp()
    shared = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "collected"
    # The second worker finds both commands' work done. Each takes a copy, as commands lock their folder.
    with FileLock(f"{shared}.lock"):
        track(collect(30, shared, seed=700))
        return shutil.copytree(shared, base / "data")


@pytest.fixture(scope="session")
def target(tmp_path_factory, settings):
    """A goal for the rope that seed 0 lays."""
    path = tmp_path_factory.mktemp("goal") / "target.ply"
    write_cloud(path, make_target(settings, 0))
    return path


@pytest.fixture(scope="session")
def arc():
    def make(turn_rad=2.0, length_m=0.45, radius_m=0.008, centre_m=(0.0, 0.0)):
        heading = np.linspace(-turn_rad / 2, turn_rad / 2, 44)
        steps = (length_m - 2 * radius_m) / 44 * np.column_stack([np.cos(heading), np.sin(heading)])
        line = np.cumsum(np.vstack([[0, 0], steps]), axis=0)
        return Chain(np.column_stack([line - line.mean(0) + centre_m, np.full(45, radius_m)]), radius_m)

    return make


@pytest.fixture
def config(tmp_path):
    def write(text):
        (path := tmp_path / "config.yaml").write_text(text)
        return path

    return write


@pytest.fixture
def untracked(dataset, tmp_path):
    """A dataset of one episode of two pushes, which a test may change."""
    late = [f"move_{index:04d}" for index in range(2, 10)]
    left_out = shutil.ignore_patterns(
        "episode_0001", "episode_0002", "tracks.npz", "gaussians.*", "masks.zip", *late
    )
    return shutil.copytree(dataset, tmp_path / "untracked", ignore=left_out)
