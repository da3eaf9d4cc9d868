"""Scans that include a table or a room, and one-sided scans."""

import re

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

from dyg2t_robot.errors import BadInput
from dyg2t_robot.goals.placement import Mends, Region
from dyg2t_robot.perception.clouds import chamfer_m
from hardware.transforms import apply, look_at
from hardware.tube import resample

PIXEL_M = 0.0025
CAMERA_POSE = look_at(np.array([0.1, -0.6, 0.7]), np.zeros(3))


@pytest.fixture
def lay(settings):
    return lambda points, **flags: Region(settings.rig.workspace).lay(points, "scan", Mends(**flags))


def create_grid(size_m):
    x_m, y_m = (np.arange(-side_m / 2, side_m / 2, PIXEL_M) for side_m in size_m)
    return np.stack(np.meshgrid(x_m, y_m), -1)


def scan_height_field(xy_m, z_m, noise_m=0.0, seed=0):
    """Add noise that is correlated over about 18 mm, as a stereo camera's is."""
    noise = gaussian_filter(np.random.default_rng(seed).normal(size=z_m.shape), 0.009 / PIXEL_M, mode="wrap")
    return np.dstack([xy_m, z_m + noise_m * noise / noise.std()]).reshape(-1, 3)


def compute_rope_heights(xy_m, chain):
    distances_m = KDTree(resample(chain.nodes_m, 500)[:, :2]).query(xy_m, distance_upper_bound=0.02)[0]
    squares_m2 = chain.radius_m**2 - distances_m**2
    return np.where(squares_m2 > 0, chain.radius_m + np.sqrt(squares_m2.clip(0)), 0)


def compute_toy_heights(xy_m, center_m=(0, 0), radii_m=(0.09, 0.06, 0.05)):
    squares = 1 - (((xy_m - center_m) / radii_m[:2]) ** 2).sum(-1)
    return np.where(squares > 0, radii_m[2] * (1 + np.sqrt(squares.clip(0))), 0)


def create_room():
    """A floor, two walls and a table, with z = 0 on the table."""
    rng = np.random.default_rng(0)
    bounds_m = [
        ([-2, -1.5, -0.7], [2, 1.5, -0.7]),
        ([-2, 1.5, -0.7], [2, 1.5, 1.8]),
        ([2, -1.5, -0.7], [2, 1.5, 1.8]),
        ([-0.6, -0.4, 0], [0.6, 0.4, 0]),
    ]
    points_m = np.vstack([rng.uniform(low_m, high_m, (1500, 3)) for low_m, high_m in bounds_m])
    return points_m + rng.normal(0, 0.004, points_m.shape)


def create_frustum():
    rng = np.random.default_rng(1)
    rays = np.column_stack([rng.uniform([-0.7, -0.5], [0.7, 0.5], (2000, 2)), np.ones(2000)])
    return rays * rng.uniform(0.8, 4.5, (2000, 1))


@pytest.mark.parametrize("noise_mm", [0, 1, 2, 3])
@pytest.mark.parametrize("size_m", [(0.9, 0.7), (0.5, 0.3)])
@pytest.mark.parametrize("kind", ["rope", "toy"])
def test_lay_object_with_table_returns_object(lay, arc, kind, size_m, noise_mm):
    xy_m = create_grid(size_m)
    z_m = compute_rope_heights(xy_m, arc()) if kind == "rope" else compute_toy_heights(xy_m)
    scan_m = scan_height_field(xy_m, z_m, noise_mm / 1000, seed=noise_mm)
    cropped_m, expected_m = lay(scan_m), scan_m[z_m.ravel() > 0]
    assert chamfer_m(cropped_m, expected_m) < 0.002
    assert KDTree(expected_m).query(cropped_m)[0].max() < 0.03


@pytest.mark.parametrize(
    ("flags", "convert"),
    [
        ({"units": "mm"}, lambda points_m: 1000 * points_m),
        ({"frame": "z-down"}, lambda points_m: points_m * [1, -1, -1]),
        ({"centre": True}, lambda points_m: points_m + np.array([0, 0, 0.75])),
        ({"frame": "any-camera"}, lambda points_m: apply(np.linalg.inv(CAMERA_POSE), points_m)),
    ],
)
def test_lay_table_scan_in_other_frame_advises_working_flags(lay, flags, convert):
    xy_m = create_grid((0.8, 0.6))
    scan_m = scan_height_field(xy_m, z_m := compute_toy_heights(xy_m, radii_m=(0.06, 0.06, 0.05)), 0.001)
    with pytest.raises(BadInput, match=f"plan with {Mends(**flags).flags}$"):
        lay(convert(scan_m))
    assert chamfer_m(lay(convert(scan_m), **flags), scan_m[z_m.ravel() > 0]) < 0.004


@pytest.mark.parametrize(
    ("centers_m", "message"), [([], "nothing that stands"), ([-0.15, 0.15], "2 objects")]
)
def test_lay_table_without_single_object_raises(lay, centers_m, message):
    xy_m = create_grid((0.9, 0.7))
    z_m = sum((compute_toy_heights(xy_m, (x_m, 0)) for x_m in centers_m), np.zeros(xy_m.shape[:2]))
    with pytest.raises(BadInput, match=f"{message}.* crop the scan to the object$"):
        lay(scan_height_field(xy_m, z_m, 0.002))


@pytest.mark.parametrize("noise_mm", [0, 1])
@pytest.mark.parametrize(
    "compute_heights",
    [
        lambda x_m, y_m: 0.006 * (x_m + y_m > 0.12),
        lambda x_m, y_m: 0.02 * np.exp(-((x_m / 0.05) ** 2) - (y_m / 0.02) ** 2),
    ],
    ids=["flap", "wrinkle"],
)
def test_lay_cloth_with_raised_part_is_not_cropped(lay, compute_heights, noise_mm):
    xy_m = create_grid((0.3, 0.3))
    cloth_m = scan_height_field(xy_m, 0.002 + compute_heights(*xy_m.transpose(2, 0, 1)), noise_mm / 1000)
    assert chamfer_m(lay(cloth_m), cloth_m) < 0.002


@pytest.mark.parametrize("scale", [1, 1000, [1, -1, -1]])
@pytest.mark.parametrize("create_scene", [create_room, create_frustum])
def test_lay_room_scan_names_scene_without_flags(lay, create_scene, scale):
    with pytest.raises(BadInput, match=r"holds a whole scene.*Crop it") as error:
        lay(create_scene() * scale)
    assert "--target" not in str(error.value)


def test_lay_rope_in_inches_gives_size_for_each_unit(lay, arc):
    rope_m = arc().surface(3000)
    with pytest.raises(BadInput, match="unit is ambiguous") as error:
        lay(rope_m / 0.0254)
    spans_mm = {
        units: int(mm) for units, mm in re.findall(r"units (\w+) if it spans (\d+)", str(error.value))
    }
    span_mm = 1000 * np.ptp(rope_m[:, 0])
    assert spans_mm == pytest.approx({"in": span_mm, "cm": span_mm / 2.54}, abs=3)


def sample_ellipsoid(radii_m=(0.09, 0.06, 0.05)):
    """A closed surface that rests on the table."""
    directions = np.random.default_rng(0).normal(size=(8000, 3))
    return (directions / np.linalg.norm(directions, axis=1, keepdims=True) + [0, 0, 1]) * radii_m


def test_lay_toy_in_inches_advises_inches(lay):
    with pytest.raises(BadInput, match="--target-units in"):
        lay(sample_ellipsoid() / 0.0254)


@pytest.mark.parametrize("lowest_m", [0.043, 0.06])
def test_lay_one_sided_tall_object_keeps_height(lay, lowest_m):
    surface_m = sample_ellipsoid()
    visible_m = surface_m[surface_m[:, 2] > lowest_m]
    assert chamfer_m(lay(visible_m), visible_m) < 0.002


@pytest.mark.parametrize(
    "kind", ["cloth", "tilted cloth", "thick rope", "rope's top", "closed toy", "high shell"]
)
def test_lay_floating_shape_raises(lay, arc, kind):
    xy_m, rope_m, toy_m = create_grid((0.2, 0.2)), arc(radius_m=0.0175).surface(8000), sample_ellipsoid()
    points_m = {
        "cloth": scan_height_field(xy_m, 0 * xy_m[..., 0] + 0.005, 0.002),
        "tilted cloth": scan_height_field(xy_m, 0.3 * (xy_m[..., 0] + 0.1)),
        "thick rope": rope_m,
        "rope's top": rope_m[rope_m[:, 2] > 0.008],
        "closed toy": toy_m,
        "high shell": toy_m[toy_m[:, 2] > 0.07],
    }[kind]
    with pytest.raises(BadInput, match="floats"):
        lay(points_m + np.array([0, 0, 0.045]))
