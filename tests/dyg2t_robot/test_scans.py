"""One-sided clouds with correlated noise and ramps, as a start and as a target."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter, map_coordinates

from benchmarks import scans
from benchmarks.real_clouds import score_scan
from dyg2t_robot.config import load_settings
from dyg2t_robot.geometry.height_noise import estimate_sheet_noise
from dyg2t_robot.goals.targets import goal_for
from dyg2t_robot.io.point_clouds import write_cloud
from dyg2t_robot.plan import plan
from dyg2t_robot.tracking.chain import find_chain
from dyg2t_robot.tracking.forms import find_body
from dyg2t_robot.tracking.rope.tube_fit import has_kink

GRID_M = np.mgrid[-0.3:0.3:0.002, -0.3:0.3:0.002].reshape(2, -1).T


def add_noise(cloud_m, noise_m):
    field = gaussian_filter(np.random.default_rng(0).normal(size=(400, 400)), 4)
    heights = map_coordinates(field / field.std(), (cloud_m[:, :2].T + 0.4) / 0.002, order=1)
    return cloud_m + np.outer(noise_m * heights, [0, 0, 1])


def scan_with_ramps(surface_m, azimuth_rad, noise_m=0.0015):
    """The upper envelope of the surface and of its shadow from 45° of elevation, which the ramps follow."""
    ray = np.array([np.cos(azimuth_rad), np.sin(azimuth_rad), -1.0])
    points_m = np.vstack([surface_m + distance_m * ray for distance_m in np.arange(0, 0.08, 0.002)])
    heights_m = np.zeros((300, 300))
    np.maximum.at(heights_m, tuple(np.round((points_m[:, :2] + 0.3) / 0.002).astype(int).T), points_m[:, 2])
    cloud_m = np.column_stack([GRID_M, heights_m.ravel()])
    return add_noise(cloud_m[cloud_m[:, 2] > 0.003], noise_m)


def create_sheet(height_function):
    flat_m = GRID_M[np.abs(GRID_M).max(1) <= 0.15]
    return np.column_stack([flat_m, 0.003 + height_function(*flat_m.T)])


@pytest.mark.parametrize("azimuth_rad", [0.0, 1.0, 1.6, 4.7])
def test_find_chain_with_ramps_has_true_length_and_center_line(settings, arc, azimuth_rad):
    rope = arc(2.5, radius_m=0.0135)
    chain = find_chain(scan_with_ramps(rope.surface(20_000), azimuth_rad), settings.track)
    assert chain.length_m == pytest.approx(rope.length_m, rel=0.02)
    assert chain.radius_m == pytest.approx(rope.radius_m, rel=0.1)
    assert rope.agreement(chain.surface(2000))[1] > 0.99


def test_find_chain_on_ridge_in_sheet_returns_none(settings):
    assert find_chain(create_sheet(lambda x, _: 0.02 * np.exp(-((x / 0.01) ** 2))), settings.track) is None


def test_has_kink_for_reversal_but_not_for_tight_arc_is_true(arc):
    axis_m = arc(5.0, length_m=0.2).nodes_m
    assert not has_kink(axis_m, 0.008)
    assert has_kink(np.vstack([axis_m, axis_m[-2] + [0.001, 0.001, 0]]), 0.008)


def test_plan_from_rope_scan_to_scan_from_opposite_side_is_reached(arc, tmp_path):
    surface_m = arc(2.5, radius_m=0.0135).surface(20_000)
    write_cloud(tmp_path / "start.ply", scan_with_ramps(surface_m, 1.6, 0.001))
    write_cloud(tmp_path / "target.ply", scan_with_ramps(surface_m, 4.7, 0.001))
    run = plan(tmp_path / "target.ply", start=tmp_path / "start.ply", max_moves=1, out=tmp_path / "run")
    assert run.chamfer_mm[0] < 5
    assert not run.decisions


@pytest.mark.parametrize("noise_m", [0.001, 0.003])
def test_estimate_sheet_noise_on_folded_sheet_ignores_fold(noise_m):
    sheet_m = add_noise(create_sheet(lambda x, _: 0.01 * (x > 0)), noise_m)
    assert estimate_sheet_noise(sheet_m) == pytest.approx(noise_m, rel=0.25)


def test_find_body_on_noisy_sheet_accepts_flat_and_rejects_bulge():
    track = load_settings("cloth").track
    flat = find_body(add_noise(create_sheet(lambda x, _: 0 * x), 0.003), track)
    assert flat.form.area_m2 == pytest.approx(0.09, rel=0.03)
    bulge_m = create_sheet(lambda x, y: 0.012 * np.exp(-(x**2 + y**2) / 0.06**2))
    assert find_body(add_noise(bulge_m, 0.001), track) is None


def test_goal_for_toy_scan_reaches_moved_copy_but_not_other_toy():
    bear, dog = (next(scans.simulate_scans("toy", "d455", 1, shape=shape)) for shape in ("bear", "dog"))
    assert score_scan(bear)["reached"]
    goal = goal_for(dog.cloud_m, find_body(bear.cloud_m, load_settings("toy").track))
    assert goal.distance_m(goal.ways[0]) > 0.007


@pytest.mark.parametrize(
    ("read_scans", "name"), [(scans.read_rope_scans, "real-rope"), (scans.read_cable_scans, "d405-cable")]
)
def test_real_rope_scan_has_mask_length_and_reaches_moved_copy(public_data, read_scans, name):
    for score in map(score_scan, read_scans(public_data / name)):
        assert abs(score["size_error_percent"]) < 5
        assert score["reached"]


def test_real_noisy_sheet_is_flat_and_reaches_moved_copy(public_data):
    assert all(
        score_scan(scan)["reached"] for scan in scans.read_sheet_scans(public_data / "realsense-tables")
    )
