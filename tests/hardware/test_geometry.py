import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

from hardware.kinematics import LINK_RADII_M, SHOULDER_M, Kinematics, skeleton
from hardware.transforms import apply, rigid
from hardware.tube import arc_lengths, resample

vectors = st.tuples(*[st.floats(-2, 2)] * 3).map(np.array)


@pytest.fixture(scope="module")
def kinematics(settings):
    return Kinematics(settings.rig.mount, settings.rig.tool)


def test_zero_pose_is_the_published_one():
    assert skeleton(np.zeros(6), 0.0)[6] == pytest.approx([0.207, 0, 0.112], abs=1e-5)


@given(st.floats(-0.4, 0.4), st.floats(-0.3, 0.3), st.floats(0, 0.35))
def test_inverse_kinematics_puts_the_tool_there_facing_down(kinematics, x, y, z):
    if (joints := kinematics.joints_for(np.array([x, y, z]))) is not None:
        points = kinematics.skeleton(joints)
        assert points[-1] == pytest.approx([x, y, z], abs=1e-9)
        assert points[-2] == pytest.approx([x, y, z + 0.17], abs=1e-9)
        # The sweep relies on this to skip the links.
        assert points[1:7, 2].min() >= min(z + 0.17, SHOULDER_M) - 1e-9
        assert len(LINK_RADII_M) == len(points) - 2


def test_reach_ends_just_past_the_far_corners(kinematics):
    assert kinematics.joints_for(np.array([0.3, 0.225, 0.003])) is not None
    assert kinematics.joints_for(np.array([0.0, -0.4 + 0.716, 0.0])) is not None
    assert kinematics.joints_for(np.array([0.0, -0.4 + 0.718, 0.0])) is None
    assert kinematics.joints_for(np.array([0.0, -0.38, 0.003])) is None


@given(vectors, vectors, vectors, vectors, vectors)
def test_transforms_compose(turn_a, shift_a, turn_b, shift_b, point):
    a, b = rigid(turn_a, shift_a), rigid(turn_b, shift_b)
    assert apply(a @ b, point) == pytest.approx(apply(a, apply(b, point)), abs=1e-9)


def test_a_pixels_ray_projects_back_to_it(settings):
    camera = settings.sim.cameras.aimed_from((0.4, 0.3, 0.6))
    point = camera.pose[:3, 3] + 0.7 * camera.rays()[100, 250]
    assert camera.project(point[None])[0] == pytest.approx([250, 100, 0.7], abs=1e-4)


@given(st.floats(-4, 4), st.floats(0.005, 0.018))
def test_tube_points_lie_one_radius_from_the_axis(arc, turn, radius):
    chain = arc(turn, radius_m=radius)
    distances = KDTree(resample(chain.nodes_m, 4000)).query(chain.surface(500))[0]
    assert distances == pytest.approx(radius, rel=0.02)


def test_a_negative_trim_extends_a_line():
    assert arc_lengths(resample(np.array([[0.0, 0], [1, 0]]), 5, -0.25))[-1] == pytest.approx(1.5)
