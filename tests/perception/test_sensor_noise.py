import json

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from benchmarks.real_depth import load_table, score_table
from dyg2t_robot.config import OBJECTS
from dyg2t_robot.errors import BadInput
from dyg2t_robot.perception.scene import watched_region
from dyg2t_robot.perception.sensor_noise import fit_table
from hardware.settings import Box
from hardware.transforms import rigid

SCENES = ["0", "2", "3", "4", "5", "7", "8"]


@pytest.fixture(scope="module")
def camera(settings):
    return settings.sim.cameras.aimed_from((0.4, 0.3, 0.6))


def render_table(camera, sigma_at_1m_m, blur_px=5, heights_m=0.0):
    ranges_m = (heights_m - camera.pose[2, 3]) / camera.rays()[..., 2]
    noise = gaussian_filter(np.random.default_rng(0).normal(size=ranges_m.shape), blur_px)
    return np.round(1000 * (ranges_m + sigma_at_1m_m * ranges_m**2 * noise / noise.std())).astype(np.uint16)


@pytest.mark.parametrize(("sigma_m", "blur_px"), [(0.002, 3), (0.004, 5), (0.01, 5)])
def test_fit_table_with_correlated_noise_recovers_sigma_and_correlation(camera, settings, sigma_m, blur_px):
    table = fit_table("a", camera, render_table(camera, sigma_m, blur_px), watched_region(settings.rig))
    assert table.noise.sigma_at_1m_m == pytest.approx(sigma_m, rel=0.15)
    # The autocorrelation of blurred white noise is 1/e at twice the blur's standard deviation.
    assert table.correlation_px == pytest.approx(2 * blur_px, abs=2)


def test_fit_table_with_large_object_ignores_it(camera, settings):
    heights_m = np.zeros((camera.height, camera.width))
    heights_m[120:260, 220:420] = 0.02
    depth = render_table(camera, 0.002, heights_m=heights_m)
    noise = fit_table("a", camera, depth, watched_region(settings.rig)).noise
    assert noise.sigma_at_1m_m == pytest.approx(0.002, rel=0.15)
    assert noise.table_residual_m < 0.0004


def test_fit_table_with_miscalibrated_pose_levels_camera(camera, settings):
    miscalibrated = camera.at(rigid(np.array([0.01, 0, 0]), np.array([0, 0, 0.006])) @ camera.pose)
    table = fit_table("a", miscalibrated, render_table(camera, 0.002), watched_region(settings.rig))
    assert table.noise.table_residual_m == pytest.approx(0.0065, abs=0.001)
    assert table.camera.pose[2] == pytest.approx(camera.pose[2], abs=0.001)


def test_fit_table_with_table_far_from_zero_raises(camera, settings):
    with pytest.raises(BadInput, match="a sees no table within 25 mm"):
        fit_table("a", camera, render_table(camera, 0.002, heights_m=-0.1), watched_region(settings.rig))


def test_fit_table_with_covered_camera_returns_none(camera, settings):
    depth = np.full((camera.height, camera.width), 100, np.uint16)
    assert fit_table("a", camera, depth, watched_region(settings.rig)) is None


@pytest.mark.parametrize("name", SCENES)
def test_fit_table_on_real_table_matches_measured_rms(public_data, name):
    directory = public_data / "realsense-tables"
    camera, frame, bare = load_table(directory, name)
    table = fit_table(name, camera, frame.depth * bare, Box(low=(-3, -3, 0), high=(3, 3, 1)))
    expected_mm = json.loads((directory / "cameras.json").read_text())[name]["measured"]["rms"]
    assert 1000 * table.noise.height_sigma_m == pytest.approx(expected_mm, rel=0.25)


@pytest.mark.parametrize("object_name", OBJECTS)
@pytest.mark.parametrize("name", SCENES)
def test_tracker_on_real_bare_table_finds_nothing(public_data, name, object_name):
    score = score_table(public_data / "realsense-tables", name, object_name)
    assert score["object_percent"] < 0.1
    assert not score["false_object"]
    assert score["unexplained_point_count"] == 0
