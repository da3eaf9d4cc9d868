import numpy as np
import pytest
from scipy.spatial import KDTree

from dyg2t_robot.control.simulated import open_cell
from hardware.raster import draw
from hardware.sim.layout import Layout
from hardware.sim.rope import Rope
from hardware.tube import arc_lengths


def cell_with(settings, rope):
    """The rope lies along x, bent a little so that it cannot roll away."""
    along = np.linspace(-0.5, 0.5, rope.vertices) * (rope.length_m - rope.thickness_m)
    axis = np.column_stack([np.sin(along), 1 - np.cos(along), np.full_like(along, rope.radius_m)])
    return open_cell(settings, np.random.default_rng(0), Layout(rope, axis))


def drive(rig, *tips):
    for tip in tips:
        rig.arm.start_move(np.array(tip), 0.1)
        while rig.arm.state().moving:
            rig.clock.sleep(0.02)


def pushed(settings, rope):
    rig, truth = cell_with(settings, rope)
    before = truth.surface(1000)
    drive(rig, [0, -0.05, 0.1], [0, -0.05, 0.003], [0, 0.04, 0.003], [0, 0.04, 0.1])
    return truth.surface(1000) - before, rig


@pytest.mark.parametrize("rope", [Rope(0.35, 0.01, 1e5, 0.6), Rope(0.7, 0.035, 1e5, 0.6)])
def test_a_push_carries_the_rope_without_stretching_it(settings, rope):
    shift, rig = pushed(settings, rope)
    assert shift[490:510, 1].mean() == pytest.approx(0.05 + rope.radius_m, abs=0.006)
    assert arc_lengths(rig.clock.earlier(0)[0])[-1] + rope.thickness_m == pytest.approx(
        rope.length_m, rel=0.002
    )


@pytest.mark.parametrize("stiffness_pa", [1e3, 1e5, 1e6])
def test_rope_4_mm_thick_pushed_follows_tool_and_keeps_length(settings, stiffness_pa):
    rope = Rope(0.45, 0.004, stiffness_pa, 0.6)
    rig, truth = cell_with(settings, rope)
    # A tip above the rope's axis would ride over it.
    drive(rig, [0, -0.05, 0.1], [0, -0.05, 0.001], [0, 0.04, 0.001], [0, 0.04, 0.1])
    vertices_m = truth.vertices()
    assert vertices_m[len(vertices_m) // 2, 1] == pytest.approx(0.05 + rope.radius_m, abs=0.006)
    assert vertices_m[:, 2] == pytest.approx(rope.radius_m, abs=0.0005)
    assert arc_lengths(vertices_m)[-1] + rope.thickness_m == pytest.approx(rope.length_m, rel=0.002)


def test_stiffness_and_friction_change_how_much_follows(settings):
    usual, slippery, stiff = (
        pushed(settings, Rope(0.45, 0.016, *values))[0] for values in ((1e5, 0.6), (1e5, 0.15), (5e6, 0.6))
    )
    assert np.linalg.norm(slippery - usual, axis=1).mean() > 0.002
    assert stiff[:, 1].mean() > 1.2 * usual[:, 1].mean()


def test_cell_cameras_default_settings_have_noise_unequal_exposure_and_calibration_error(settings):
    rig, _ = cell_with(settings, Rope(0.45, 0.016, 1e5, 0.6))
    brightness = []
    for (name, camera), position in zip(rig.cameras.items(), settings.sim.cameras.positions_m, strict=True):
        frame, model = camera.read(1), rig.calibration.cameras[name]
        points = model.pose[:3, 3] + frame.depth[..., None] / 1000 * model.rays()
        table = points[
            (frame.depth > 0) & settings.rig.workspace.contains(points, 0.004) & (points[..., 2] < 0.004)
        ]
        assert 0.0005 < table[:, 2].std() < 0.002
        assert 0 < np.linalg.norm(model.pose[:3, 3] - position) < 0.003
        brightness.append(np.median(frame.rgb))
    assert np.ptp(brightness) > 10


def test_the_arm_hides_the_rope(settings):
    rig, truth = cell_with(settings, Rope(0.45, 0.016, 1e5, 0.6))
    model = rig.calibration.cameras["camera_0"]

    def hidden():
        column, row, depth = model.project(truth.surface(1000)).T
        seen = (
            rig.cameras["camera_0"].read(1).depth[row.round().astype(int), column.round().astype(int)] / 1000
        )
        return np.mean((seen > 0) & (seen < depth - 0.04))

    assert hidden() == 0
    drive(rig, [0.12, 0.13, 0.03])
    assert hidden() > 0.1


def test_pictures_lag_behind_their_time_stamp(settings):
    rig, _ = cell_with(settings, Rope(0.45, 0.016, 1e5, 0.6))
    rig.arm.start_move(np.array([0.2, -0.2, 0.25]), 0.1)
    rig.clock.sleep(0.5)
    assert rig.arm.state().tip_m[0] - rig.clock.earlier(settings.sim.cameras.lag_s)[1][0] == pytest.approx(
        0.004
    )


def test_truth_is_even_over_the_surface(settings):
    points = cell_with(settings, Rope(0.45, 0.016, 1e5, 0.6))[1].surface(5000)
    gaps = KDTree(points).query(points, 2)[0][:, 1]
    assert gaps.max() < 1.5 * np.median(gaps)


def test_the_z_buffer_keeps_the_nearer_triangle_with_true_depth():
    vertices = np.array([[0, 0, 1], [8, 0, 2], [0, 8, 1], [0, 0, 3], [8, 0, 3], [0, 8, 3]], float)
    rgb, depth = np.zeros((9, 9, 3), np.uint8), np.full((9, 9), 9.0)
    draw(
        vertices,
        np.repeat([[100.5] * 3, [200.5] * 3], 3, axis=0),
        np.array([[0, 1, 2], [3, 4, 5]]),
        rgb,
        depth,
    )
    assert depth[1, 4] == pytest.approx(4 / 3)
    assert (rgb[1, 4, 0], depth[8, 8]) == (100, 9)
