"""The driver and the loopback controller share one model, so it is checked against another description."""

import numpy as np
import pytest

from hardware.kinematics import Kinematics, base_from_flange
from hardware.transforms import rigid

# Each joint's origin in UFACTORY's xarm_description: x, y and z in millimetres, and quarter turns about x.
SHOULDER, WRIST = [(0, 0, 267, 0), (0, 0, 0, -1)], (76, 97, 0, -1)
ORIGINS = {
    5: [*SHOULDER, (53.5, -284.5, 0, 0), (77.5, 342.5, 0, 0), WRIST],
    6: [*SHOULDER, (53.5, -284.5, 0, 0), (77.5, 342.5, 0, -1), (0, 0, 0, 1), WRIST],
    7: [*SHOULDER, (0, -293, 0, 1), (52.5, 0, 0, 1), (77.5, -342.5, 0, 1), (0, 0, 0, 1), WRIST],
}


@pytest.mark.parametrize("joints", ORIGINS)
def test_the_flange_is_where_the_makers_joint_frames_put_it(joints):
    for angles_rad in np.random.default_rng(0).uniform(-2, 2, (30, joints)):
        pose = np.eye(4)
        for (*origin_mm, quarters), angle_rad in zip(ORIGINS[joints], angles_rad, strict=True):
            pose = pose @ rigid(np.array([quarters * np.pi / 2, 0, 0]), np.array(origin_mm) / 1000)
            pose = pose @ rigid(np.array([0, 0, angle_rad]), np.zeros(3))
        assert base_from_flange(angles_rad) == pytest.approx(pose, abs=1e-4)


@pytest.mark.parametrize("joints", ORIGINS)
def test_each_arm_reaches_the_workspace_with_its_tool_down(settings, joints):
    kinematics = Kinematics(settings.rig.mount.model_copy(update={"joints": joints}), settings.rig.tool)
    for tip_m in np.random.default_rng(0).uniform([-0.28, -0.18, 0], [0.28, 0.2, 0.1], (50, 3)):
        line_m = kinematics.skeleton(kinematics.joints_for(tip_m))
        assert line_m[-2:] == pytest.approx(tip_m + np.array([[0, 0, 0.17], [0, 0, 0]]), abs=1e-9)
