"""A target in another unit or frame is refused with flags, and those flags mend it."""

import re

import numpy as np
import pytest

from dyg2t_robot.errors import BadInput
from dyg2t_robot.goals.cloud_files import read_shape
from dyg2t_robot.goals.frames import camera_poses
from dyg2t_robot.goals.placement import Mends
from dyg2t_robot.io.point_clouds import write_cloud
from dyg2t_robot.perception.clouds import chamfer_m
from hardware.transforms import apply, look_at


def seen_from(pose, points):
    return apply(np.linalg.inv(pose), points)


SAVED_AS = {
    "--target-units mm": lambda p, _: 1000 * p,
    "--target-units cm": lambda p, _: 100 * p,
    "--target-frame z-down": lambda p, _: p * [1, -1, -1],
    "--target-frame y-up": lambda p, _: p[:, [0, 2, 1]] * [1, 1, -1],
    "--target-units mm --target-frame z-down": lambda p, _: p * [1000, -1000, -1000],
    "--target-frame camera_2": lambda p, cameras: seen_from(cameras["camera_2"], p),
    "--target-frame camera_0:opengl": lambda p, cameras: seen_from(cameras["camera_0"], p) * [1, -1, -1],
    "--target-centre": lambda p, _: p + np.array([0.5, 0.1, 0]),
    "--target-frame any-camera": lambda p, _: seen_from(look_at(np.array([0, -1, 0.9]), np.zeros(3)), p),
}


@pytest.mark.parametrize("flags", SAVED_AS)
def test_the_refusal_names_flags_that_work(settings, arc, tmp_path, flags):
    cameras, workspace = camera_poses(settings), settings.rig.workspace
    wanted = arc(3.0, centre_m=(0.05, 0.08)).surface(1500)
    write_cloud(path := tmp_path / "goal.ply", SAVED_AS[flags](wanted, cameras))
    # Cameras that stand alike round the table cannot be told apart, so each is named.
    named = f"{flags}([ ;)]|$)" if "camera_" in flags else f"plan with {flags}( \\(|$)"
    with pytest.raises(BadInput, match=named):
        read_shape(path, workspace, mends=Mends(cameras=cameras))
    given = {name: value or True for name, value in re.findall(r"--target-(\w+) ?(\w\S*)?", flags)}
    mended = read_shape(path, workspace, mends=Mends(**given, cameras=cameras))
    if "centre" in flags or "any" in flags:
        wanted[:, :2] -= (wanted.min(0) + wanted.max(0))[:2] / 2
    assert chamfer_m(mended, wanted) < 0.002


def test_the_real_rope_is_z_down_and_its_flags_lay_it_on_the_table(settings, public_data):
    folder, fence = public_data / "real-rope", settings.rig.fence
    with pytest.raises(BadInput, match="--target-frame z-down --target-centre"):
        read_shape(folder / "pcd.ply", fence)
    mended = read_shape(folder / "pcd.ply", fence, mends=Mends(frame="z-down", centre=True))
    assert chamfer_m(mended, read_shape(folder / "start.ply", fence)) < 0.004


@pytest.mark.parametrize("given", [{"units": "feet"}, {"frame": "camera_9"}])
def test_an_unknown_unit_or_frame_gets_the_choices(given):
    with pytest.raises(BadInput, match="must be one of"):
        Mends(**given)
