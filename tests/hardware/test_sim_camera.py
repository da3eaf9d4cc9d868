import numpy as np
import pytest

from benchmarks.sensor_noise import SCENE_GROUPS, compare_rope, compare_tables
from dyg2t_robot.config import load_settings
from hardware.mock import ManualClock
from hardware.sim.camera import SimCamera
from hardware.sim.meshes import Mesh, merge, rope_mesh
from hardware.sim.settings import CameraSettings

DEFAULTS = load_settings().sim.cameras.model_dump()
NOISELESS = {"depth_noise_m": 0, "hole_share": 0, "flying_share": 0}
CENTER = np.s_[60:300, 170:470]
GRAY = (150, 150, 150)


def create_plate(half_width_m, height_m, rgb=GRAY):
    corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * half_width_m
    vertices_m = np.column_stack([corners, np.full(4, height_m)])
    return Mesh(vertices_m, np.tile(np.array(rgb, float), (4, 1)), np.array([[0, 1, 2], [0, 2, 3]]))


def create_rope(thickness_m):
    axis_m = np.linspace([-0.2, 0, thickness_m / 2], [0.2, 0, thickness_m / 2], 20)
    return rope_mesh(axis_m, thickness_m / 2, GRAY)


EMPTY = create_plate(0.0, 0.0)


def create_camera(mesh=EMPTY, position_m=(0, -0.001, 0.8), seed=0, **overrides):
    settings = CameraSettings(**DEFAULTS | {"calibration_error_m": 0} | overrides)
    return SimCamera(settings, position_m, ManualClock(), lambda: mesh, np.random.default_rng(seed))


def read_heights_m(camera):
    """Return each pixel's height above the table, NaN where it has no depth."""
    depth, pinhole = camera.read(0).depth, camera.calibrated
    return np.where(depth > 0, pinhole.pose[2, 3] + depth / 1000 * pinhole.rays()[..., 2], np.nan)


def test_ideal_model_dark_plate_returns_exact_depth():
    heights_m = read_heights_m(create_camera(create_plate(0.1, 0.05, (5, 5, 5)), model="ideal"))
    is_plate = np.abs(heights_m - 0.05) < 0.0006
    assert (is_plate | (np.abs(heights_m) < 0.0006)).all()
    assert is_plate.sum() == pytest.approx((0.2 / 0.75 * 443.5) ** 2, rel=0.02)


@pytest.mark.parametrize("model", ["d455", "d435", "d415", "ideal"])
@pytest.mark.parametrize("range_m", [0.7, 1.4])
def test_depth_noise_override_grows_with_range_squared(model, range_m):
    cameras = [
        create_camera(position_m=(0, -0.001, range_m), seed=seed, model=model, depth_noise_m=0.006)
        for seed in range(4)
    ]
    heights_m = [read_heights_m(camera)[CENTER] for camera in cameras]
    assert np.nanstd(heights_m) == pytest.approx(0.006 * range_m**2, rel=0.1)


def test_depth_noise_two_frames_share_half_of_variance():
    cameras = [create_camera(seed=seed, hole_share=0) for seed in range(6)]
    first, second = (np.ravel([read_heights_m(camera)[CENTER] for camera in cameras]) for _ in range(2))
    assert np.corrcoef(first, second)[0, 1] == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("model", ["d455", "d415", "ideal"])
def test_hole_share_override_sets_fraction_without_depth(model):
    heights_m = read_heights_m(create_camera(model=model, hole_share=0.2))
    assert np.isnan(heights_m[CENTER]).mean() == pytest.approx(0.2, abs=0.03)


def test_flying_share_override_puts_edge_pixels_between_surfaces():
    heights_m = read_heights_m(create_camera(create_plate(0.1, 0.2), model="ideal", flying_share=0.5))
    edge_pixel_count = 2 * 4 * 0.2 / 0.6 * 443.5
    assert ((heights_m > 0.001) & (heights_m < 0.199)).sum() == pytest.approx(edge_pixel_count / 2, rel=0.1)


@pytest.mark.parametrize(("model", "left_m", "right_m"), [("d455", 0.036, 0.059), ("d435", 0.065, 0.0)])
def test_occlusion_raised_plate_shadow_width_follows_imager_offsets(model, left_m, right_m):
    row_m = read_heights_m(create_camera(create_plate(0.1, 0.3), model=model, **NOISELESS))[180]
    parallax_px_per_m = 443.5 * (1 / 0.5 - 1 / 0.8)
    assert np.isnan(row_m[100:320]).sum() == pytest.approx(left_m * parallax_px_per_m, abs=3)
    assert np.isnan(row_m[320:540]).sum() == pytest.approx(right_m * parallax_px_per_m, abs=3)


@pytest.mark.parametrize("model", ["d455", "d435", "d415"])
def test_alignment_raised_plate_matches_color_outline(model):
    camera = create_camera(create_plate(0.1, 0.3, (0, 0, 255)), model=model, **NOISELESS)
    depth_pixels = np.argwhere(read_heights_m(camera) > 0.15)
    color_pixels = np.argwhere(camera.read(0).rgb[..., 0] < 20)
    assert depth_pixels.mean(0) == pytest.approx(color_pixels.mean(0), abs=0.75)


def test_d415_narrow_field_of_view_leaves_border_without_depth():
    heights_m = read_heights_m(create_camera(model="d415", **NOISELESS))
    assert np.isnan(heights_m[:, :60]).all()
    assert not np.isnan(heights_m[CENTER]).any()


def test_matching_window_thin_rope_loses_more_height_than_thick_rope():
    thin, thick = (
        np.nanmax(read_heights_m(create_camera(create_rope(thickness_m), **NOISELESS))) / thickness_m
        for thickness_m in (0.005, 0.035)
    )
    assert thin < 0.6
    assert thick > 0.85


@pytest.mark.parametrize(("model", "has_ramp"), [("d455", True), ("ideal", False)])
def test_matching_window_oblique_rope_leaves_ramp_behind(model, has_ramp):
    camera = create_camera(create_rope(0.027), (0, -0.55, 0.45), model=model, **NOISELESS)
    pinhole, depth_m = camera.calibrated, camera.read(0).depth[:, 300:340, None] / 1000
    points_m = pinhole.pose[:3, 3] + depth_m * pinhole.rays()[:, 300:340]
    assert ((points_m[..., 1] > 0.02) & (points_m[..., 2] > 0.004)).any() == has_ramp


def test_depth_loss_black_surface_has_mostly_holes():
    heights_m = read_heights_m(create_camera(create_plate(0.4, 0.01, (10, 10, 10))))
    assert np.isnan(heights_m[CENTER]).mean() > 0.8


@pytest.mark.parametrize("depth_fraction", [0.0, 0.3, 1.0])
def test_mesh_depth_fraction_merged_sets_fraction_with_depth(depth_fraction):
    mesh = merge([EMPTY, create_plate(0.4, 0.01)._replace(depth_fraction=depth_fraction)])
    heights_m = read_heights_m(create_camera(mesh))
    assert np.isfinite(heights_m[CENTER]).mean() == pytest.approx(depth_fraction, abs=0.04)


def test_color_shadow_darkens_table_texture():
    lit, shadowed = (create_camera(mesh).read(0).rgb[..., 0] for mesh in (EMPTY, create_plate(0.1, 0.3)))
    is_shadow = np.abs(shadowed / lit - 0.72) < 0.05
    is_shadow[85:275, 225:415] = False  # The plate itself.
    assert is_shadow.sum() > 1000
    assert np.corrcoef(lit[is_shadow], shadowed[is_shadow])[0, 1] > 0.7


def test_camera_settings_without_model_key_load_as_d455_with_overrides():
    stored = {key: value for key, value in DEFAULTS.items() if key != "model"} | {"depth_noise_m": 0.002}
    model = CameraSettings(**stored).resolve_sensor_model()
    assert (model.stereo.baseline_m, model.depth_noise_m) == (0.095, 0.002)


def test_rope_rgb_setting_colors_whole_rope():
    rope = load_settings(flags={"sim": {"rope_rgb": [20, 40, 80]}}).sim.draw(np.random.default_rng(0))
    rgb = rope.mesh(np.linspace([0, 0, 0.01], [0.4, 0, 0.01], rope.vertices)).rgb
    assert rgb / rgb[:, :1] == pytest.approx(np.tile([1, 2, 4], (len(rgb), 1)))


@pytest.mark.parametrize(("group", "model"), [("narrow", "d415"), ("wide", "d435")])
def test_table_noise_at_real_poses_matches_real_sensor(public_data, group, model):
    result = compare_tables(public_data / "realsense-tables", SCENE_GROUPS[group], [model])
    for key in ("rms_mm", "p99_mm", "row_correlation_mm", "column_correlation_mm", "blurred_rms_mm"):
        assert result[model][key] == pytest.approx(result["real"][key], rel=0.3), key


def test_rope_ramp_at_real_poses_matches_real_cloud(public_data):
    result = compare_rope(public_data / "real-rope")
    assert result["d455"] == pytest.approx(result["real"], rel=0.15)
    assert result["ideal"] != pytest.approx(result["real"], rel=0.15)
