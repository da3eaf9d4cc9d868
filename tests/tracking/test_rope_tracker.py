"""The rope tracker on scenes that are posed directly, with no physics."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial import KDTree

from benchmarks import staged_failures as staged
from benchmarks.cable_metrics import score_cable
from benchmarks.perception import MODELS, measure_length_errors
from calibration.record import Calibration
from dyg2t_robot.config import load_settings
from dyg2t_robot.episodes.recording import Snapshot
from dyg2t_robot.perception.labels import OBJECT
from dyg2t_robot.tracking.chain import Chain
from dyg2t_robot.tracking.tracker import Tracker
from hardware.mock import ManualClock
from hardware.pinhole import Pinhole
from hardware.protocols import Frame
from hardware.sim.camera import SimCamera
from hardware.sim.meshes import merge, rope_mesh

TABLE_RGB, SKIN_RGB = (188, 170, 142), (215, 150, 120)


def create_tube(chain, rgb=None):
    """A braided rope, or a tube of one color."""
    return rope_mesh(chain.nodes_m, chain.radius_m, rgb)


class Scene:
    """Simulated cameras with no arm, and a tracker."""

    def __init__(self, camera_count=2, **camera_settings):
        self.settings = load_settings(flags={"sim": {"cameras": camera_settings}}).without_gaussians()
        cameras, rng = self.settings.sim.cameras, np.random.default_rng(0)
        self.cameras = {
            f"camera_{index}": SimCamera(cameras, position_m, ManualClock(), lambda: self.mesh, rng)
            for index, position_m in enumerate(cameras.positions_m[::2][:camera_count])
        }
        self.pinholes = {name: camera.calibrated for name, camera in self.cameras.items()}
        self.tracker = Tracker(Calibration(cameras=self.pinholes, mount=None, tool=None), self.settings)

    def render(self, *meshes):
        self.mesh = merge(list(meshes))
        return Snapshot(None, {name: camera.read(0) for name, camera in self.cameras.items()}, -1)

    def track(self, *meshes, edit=staged.keep_snapshot):
        context = staged.Context(self.pinholes, np.array([-0.05, 0, 0]), 0)
        return self.tracker.update(edit(self.render(*meshes), 0, context))


def measure_end_error_m(actual, expected):
    ends_m = actual.nodes_m[[0, -1]]
    return min(np.linalg.norm(ends_m - expected.nodes_m[order], axis=1).max() for order in ([0, -1], [-1, 0]))


@pytest.mark.parametrize("thickness_m", [0.005, 0.016, 0.035])
@pytest.mark.parametrize("model", MODELS)
def test_first_frame_on_each_camera_model_measures_length_within_two_percent(model, thickness_m):
    assert measure_length_errors(model, thickness_m, 1) == pytest.approx({1: 0, 4: 0}, abs=2)


def test_first_frame_with_triple_noise_finds_rope(arc):
    estimate = Scene(depth_noise_m=0.006).track(create_tube(arc())).estimate
    assert estimate.shape.length_m == pytest.approx(0.45, rel=0.02)


def test_first_frame_with_end_without_depth_keeps_length(arc):
    scene = Scene()
    snapshot = scene.render(create_tube(chain := arc()))
    for name, frame in snapshot.frames.items():
        for column, row, _ in scene.pinholes[name].project(chain.nodes_m[:8]):
            cv2.circle(frame.depth, (round(column), round(row)), 10, 0, -1)
    assert scene.tracker.update(snapshot).estimate.shape.length_m == pytest.approx(0.45, rel=0.02)


def test_first_frame_with_longer_line_on_table_selects_raised_rope(arc):
    scene = Scene()
    snapshot = scene.render(create_tube(arc(length_m=0.3)))
    for name, frame in snapshot.frames.items():
        ends_px = scene.pinholes[name].project(np.array([[-0.3, 0.15, 0], [0.3, 0.15, 0]]))[:, :2]
        cv2.line(frame.rgb, *ends_px.round().astype(int).tolist(), (20, 40, 200), 5)
    assert scene.tracker.update(snapshot).estimate.shape.length_m == pytest.approx(0.3, rel=0.02)


def test_update_with_hidden_middle_carries_it_along(arc):
    scene = Scene()
    scene.track(create_tube(arc(1.0)))
    bar = Chain(np.linspace([0, -0.6, 0.06], [0, 0.6, 0.06], 20), 0.02)
    for step in range(1, 8):
        expected = arc(1.0 + 0.1 * step, centre_m=(0.004 * step, 0.01 * step))
        estimate = scene.track(create_tube(expected), create_tube(bar, (90, 100, 110))).estimate
        assert estimate.confidence > 0.7
    assert KDTree(expected.surface(20000)).query(estimate.points_m)[0].max() < 0.004
    assert measure_end_error_m(estimate.shape, expected) < 0.003


def test_update_after_loss_finds_moved_rope_in_same_direction(arc):
    scene = Scene()
    before = scene.track(create_tube(arc())).estimate.shape
    lost = scene.track(create_tube(arc()), edit=staged.cover_cameras)
    assert lost.estimate.confidence == 0
    assert lost.estimate.shape is before
    estimate = scene.track(create_tube(moved := arc(-1.0, centre_m=(0.03, 0.15)))).estimate
    assert estimate.confidence > 0.9
    assert measure_end_error_m(estimate.shape, moved) < 0.003
    assert np.sign(estimate.shape.nodes_m[0, 0]) == np.sign(before.nodes_m[0, 0])


def test_update_with_changed_light_keeps_tracking(arc):
    scene = Scene()
    scene.track(create_tube(arc(radius_m=0.003)))
    moved = arc(radius_m=0.003, centre_m=(0, 0.01))
    observation = scene.track(create_tube(moved), edit=staged.change_light)
    assert observation.found
    assert measure_end_error_m(observation.estimate.shape, moved) < 0.005


@pytest.mark.parametrize(
    ("edit", "rgb", "length_m", "expected_cause"),
    [
        (staged.cover_cameras, None, 0.45, "occlusion"),
        (staged.hide_half, None, 0.45, "occlusion"),
        (staged.rotate_camera, None, 0.45, "calibration"),
        (staged.add_depth_noise, TABLE_RGB, 0.45, "noise"),
        (staged.keep_snapshot, None, 0.52, "shape"),
        (staged.keep_snapshot, None, 0.38, "shape"),
    ],
)
def test_update_with_staged_failure_names_cause(arc, edit, rgb, length_m, expected_cause):
    scene = Scene(1)
    assert scene.track(create_tube(arc(radius_m=0.01), rgb)).found
    observation = scene.track(create_tube(arc(length_m=length_m, radius_m=0.01), rgb), edit=edit)
    assert not observation.found
    assert observation.failure.cause == expected_cause
    assert observation.failure.message in scene.tracker.missing()


@pytest.mark.parametrize(
    ("turn_rad", "rgb", "camera_settings", "expected_cause"),
    [
        (2.0, TABLE_RGB, {}, "color"),
        (2.0, TABLE_RGB, {"depth_noise_m": 0.01}, "noise"),
        (2.0, None, {"calibration_error_m": 0.0}, "calibration"),
        (7.0, None, {}, "shape"),
    ],
)
def test_first_frame_without_rope_names_cause(arc, turn_rad, rgb, camera_settings, expected_cause):
    scene = Scene(**camera_settings)
    snapshot = scene.render(create_tube(arc(turn_rad, radius_m=0.0025), rgb))
    if expected_cause == "calibration":
        # A horizontal shift of a camera leaves the table where it is, and displaces the rope.
        shifted = scene.render(create_tube(arc(turn_rad, radius_m=0.0025, centre_m=(0.02, 0.03))))
        snapshot = replace(snapshot, frames=snapshot.frames | {"camera_1": shifted.frames["camera_1"]})
    observation = scene.tracker.update(snapshot)
    assert observation.estimate is None
    assert observation.failure.cause == expected_cause


def test_update_with_camera_shifted_along_table_names_calibration(arc):
    scene = Scene()
    for _ in range(2):
        assert scene.track(create_tube(arc())).failure is None
    position_m = np.array(scene.settings.sim.cameras.positions_m[0])
    # Turning the camera's position about the vertical leaves its depth image of the table as it was.
    x, y = position_m[:2] @ np.array([[np.cos(0.1), np.sin(0.1)], [-np.sin(0.1), np.cos(0.1)]])
    cameras, rng = scene.settings.sim.cameras, np.random.default_rng(0)
    scene.cameras["camera_0"] = SimCamera(
        cameras, (x, y, position_m[2]), ManualClock(), lambda: scene.mesh, rng
    )
    observation = scene.track(create_tube(arc()))
    assert observation.foreground.moved_cameras == ("camera_0",)
    assert observation.failure.cause == "calibration"


def test_first_frame_without_joint_angles_rejects_forearm():
    forearm = Chain(np.linspace([0.0, 0.0, 0.02], [0.7, 0.1, 0.06], 30), 0.02)
    observation = Scene().track(create_tube(forearm, SKIN_RGB))
    assert observation.estimate is None
    assert len(observation.foreground.cloud_m) == 0


def test_update_without_joint_angles_excludes_touching_hand(arc):
    scene, chain = Scene(), arc()
    scene.track(create_tube(chain))
    grip_m = chain.nodes_m[22] + np.array([0, 0.02, 0.012])
    forearm = Chain(np.linspace(grip_m, [0.1, 0.6, 0.25], 30), 0.02)
    observation = scene.track(create_tube(chain), create_tube(forearm, SKIN_RGB))
    assert observation.found
    assert measure_end_error_m(observation.estimate.shape, chain) < 0.003
    for name, labels in observation.foreground.labels.items():
        columns, rows = scene.pinholes[name].project(forearm.nodes_m[1:8])[:, :2].round().astype(int).T
        assert not (labels[rows, columns] == OBJECT).any()


def test_compute_obstacles_keeps_thing_beside_rope(arc):
    scene, chain = Scene(), arc()
    scene.track(create_tube(chain))
    start_m = chain.nodes_m[22] * [1, 1, 0] + np.array([0, -0.035, 0.01])
    pen = Chain(np.linspace(start_m, start_m + np.array([0, -0.08, 0]), 10), 0.01)
    observation = scene.track(create_tube(chain), create_tube(pen, (30, 60, 200)))
    obstacles_m = scene.tracker.compute_obstacles(observation.foreground, observation.estimate.points_m)
    assert KDTree(obstacles_m[:, :2]).query(pen.nodes_m[:, :2])[0].max() < 0.005


def test_real_cables_with_masks_match_expected_center_lines(public_data, settings):
    directory = public_data / "d405-cable"
    for name, expected in json.loads((directory / "expected.json").read_text()).items():
        camera = Pinhole(**json.loads((directory / name / "camera.json").read_text()))
        rgb = cv2.imread(directory / name / "color/0000.jpg", cv2.IMREAD_COLOR_RGB)
        depth, mask = (
            cv2.imread(directory / name / kind / "0000.png", cv2.IMREAD_ANYDEPTH)
            for kind in ("depth", "mask")
        )
        tracker = Tracker(
            Calibration(cameras={"a": camera}, mount=None, tool=None), settings.without_gaussians()
        )
        frames = {"a": Frame(0.0, rgb, depth)}
        score = score_cable(
            tracker.update(Snapshot(None, frames, -1, {"a": mask > 0})).estimate.shape, expected
        )
        assert abs(score["length_error_percent"]) < 5, name
        assert score["mean_distance_mm"] < 3, name
        # With no mask, the colors that the first frame taught must carry it.
        assert tracker.update(Snapshot(None, frames, -1)).found, name
