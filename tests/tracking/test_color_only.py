"""Segmentation and tracking with no depth and no joint angles, on an L-shaped block."""

import copy
from dataclasses import replace
from itertools import product

import cv2
import numpy as np
import pytest

from calibration.record import Calibration
from dyg2t_robot.config import load_settings
from dyg2t_robot.episodes.recording import Snapshot
from dyg2t_robot.perception.color_segmentation import ColorSegmenter
from dyg2t_robot.perception.labels import BACKGROUND, OBJECT, UNKNOWN
from dyg2t_robot.perception.scene import watched_region
from dyg2t_robot.tracking.gaussian.visual_hull import Silhouettes, reconcile_silhouettes, shift_camera
from dyg2t_robot.tracking.tracker import Tracker
from hardware.pinhole import Pinhole
from hardware.protocols import Frame
from hardware.transforms import look_at

SIZE_PX = 160
ORANGE, WHITE, SKIN = (230, 90, 40), (240, 240, 235), (215, 160, 130)
BOXES_M = [((-0.08, 0.08), (-0.05, -0.01), (0, 0.04)), ((-0.08, -0.04), (-0.01, 0.08), (0, 0.04))]
LENS = {"width": SIZE_PX, "height": SIZE_PX, "fx": 220, "fy": 220, "cx": 80, "cy": 80, "depth_unit_m": 0.001}
CAMERAS = {
    name: Pinhole(**LENS, world_from_camera=look_at(np.array(position_m), np.zeros(3)).tolist())
    for name, position_m in {"a": (0.5, 0, 0.4), "b": (-0.2, 0.4, 0.5), "c": (-0.15, -0.3, 0.6)}.items()
}
TABLE = cv2.blur(np.random.default_rng(0).integers(20, 140, (16, 16, 1), np.uint8), (2, 2))
SETTINGS = load_settings("toy", flags={"gaussians": {"max_count": 500, "fit_steps": 30, "field_steps": 30}})
REGION = watched_region(SETTINGS.rig)


def move_points(points_m, shift_m=0.0, yaw_rad=0.0, stretch=1.0):
    xy_m = (points_m[:, :2] @ [stretch, 1j]) * np.exp(1j * yaw_rad) + shift_m
    return np.column_stack([xy_m.real, xy_m.imag, points_m[:, 2]])


def render_snapshot(cameras=CAMERAS, **motion):
    """The snapshot includes the true masks."""
    frames, masks = {}, {}
    for name, camera in cameras.items():
        mask = np.zeros((SIZE_PX, SIZE_PX), np.uint8)
        for box_m in BOXES_M:
            pixels = camera.project(move_points(np.array(list(product(*box_m))), **motion))[:, :2]
            cv2.fillConvexPoly(mask, cv2.convexHull(pixels.round().astype(np.int32)), 1)
        rgb = np.dstack(3 * [cv2.resize(TABLE, (SIZE_PX, SIZE_PX))])
        rgb[mask > 0] = ORANGE
        frames[name], masks[name] = Frame(0.0, rgb, np.zeros(mask.shape, np.uint16)), mask > 0
    return Snapshot(None, frames, 0, masks)


def remove_masks(snapshot):
    return replace(snapshot, masks={})


def paint_arm(snapshot, color, columns=slice(70, 90), rows=slice(0, 110), names=CAMERAS):
    for name in names:
        snapshot.frames[name].rgb[rows, columns] = color
        snapshot.masks[name][rows, columns] = False
    return snapshot


def map_images(snapshot, function):
    frames = {
        name: replace(frame, rgb=function(frame.rgb).clip(0, 255).astype(np.uint8))
        for name, frame in snapshot.frames.items()
    }
    return Snapshot(None, frames, 0)


def segment_sequence(first, *later):
    """Returns the last labels of camera a."""
    segmenter = ColorSegmenter(Calibration(cameras=CAMERAS, mount=None, tool=None))
    segmenter.segment_snapshot(first, first.masks)
    return [segmenter.segment_snapshot(snapshot, {}) for snapshot in later][-1].labels["a"]


def reconcile_snapshot(snapshot):
    views = Silhouettes(
        CAMERAS, {name: OBJECT * mask.view(np.uint8) for name, mask in snapshot.masks.items()}
    )
    return views, reconcile_silhouettes(views, REGION.corners, np.random.default_rng(0))


def start_tracker(cameras=CAMERAS, snapshot=None):
    tracker = Tracker(Calibration(cameras=cameras, mount=None, tool=None), SETTINGS, has_depth=False)
    return tracker, tracker.update(snapshot or render_snapshot(cameras))


def measure_error_m(observation, first, **motion):
    expected_m = move_points(first.estimate.points_m, **motion)
    return np.linalg.norm(observation.estimate.points_m - expected_m, axis=1).mean()


@pytest.fixture(scope="module")
def shared_tracker():
    return start_tracker()


@pytest.fixture
def tracker(shared_tracker):
    return copy.deepcopy(shared_tracker[0])


@pytest.fixture
def first(shared_tracker):
    return shared_tracker[1]


@pytest.mark.parametrize("color", [WHITE, SKIN])
def test_segmenter_arm_over_object_is_unknown(color):
    occluded = paint_arm(render_snapshot(), color)
    labels = segment_sequence(render_snapshot(), occluded)
    assert (labels[:110, 70:90] == UNKNOWN).mean() > 0.99
    assert (labels[occluded.masks["a"]] == OBJECT).mean() > 0.85
    assert (labels[130:] == BACKGROUND).all()


def test_segmenter_arm_of_object_color_is_not_object():
    labels = segment_sequence(render_snapshot(), paint_arm(render_snapshot(), ORANGE, slice(50, 110)))
    assert (labels[:110, 50:110] == UNKNOWN).all()


def test_segmenter_arm_back_at_first_position_is_unknown():
    def render_arm(left):
        return paint_arm(render_snapshot(), WHITE, slice(left, left + 20))

    labels = segment_sequence(render_arm(5), render_arm(135), render_arm(135), render_arm(5))
    assert (labels[:108, 6:24] == UNKNOWN).all()


def test_segmenter_exposure_change_keeps_background():
    snapshot = render_snapshot()
    labels = segment_sequence(snapshot, map_images(snapshot, lambda rgb: 1.5 * rgb))
    assert (labels[:30] == BACKGROUND).all()


def test_reconcile_silhouettes_consistent_views_changes_nothing():
    views, reconciled = reconcile_snapshot(render_snapshot())
    assert reconciled is views


def test_reconcile_silhouettes_shifted_camera_recovers_offset():
    true_cameras = CAMERAS | {"a": shift_camera(CAMERAS["a"], (0, 9))}
    _, reconciled = reconcile_snapshot(render_snapshot(true_cameras))
    for name, camera in reconciled.cameras.items():
        assert (camera.cx, camera.cy) == pytest.approx((true_cameras[name].cx, true_cameras[name].cy), abs=2)


def test_reconcile_silhouettes_ambiguous_outlier_restores_coverage():
    # The offset runs along the epipolar lines of cameras a and c, so b explains it as well as c does.
    pair = reconcile_snapshot(render_snapshot(CAMERAS | {"c": shift_camera(CAMERAS["c"], (9, -7))}))
    before, after = (
        v.measure_coverage(v.sample_hull(REGION.corners, np.random.default_rng(0))) for v in pair
    )
    assert before < 0.9 < 0.98 < after


def test_reconcile_silhouettes_occluded_view_marks_hidden_part_unknown():
    occluded = paint_arm(render_snapshot(), WHITE, slice(0, 80), names="c")
    _, reconciled = reconcile_snapshot(occluded)
    assert reconciled.cameras == CAMERAS
    assert (
        reconciled.labels["c"][render_snapshot().masks["c"] & ~occluded.masks["c"]] == UNKNOWN
    ).mean() > 0.9


def test_tracker_partial_occlusion_keeps_pose(tracker, first):
    motion = {"shift_m": 0.015, "yaw_rad": 0.2}
    observation = tracker.update(remove_masks(paint_arm(render_snapshot(**motion), WHITE)))
    assert observation.found
    assert measure_error_m(observation, first, **motion) < 0.005


def test_tracker_motion_during_full_occlusion_is_recovered(tracker, first):
    covered = tracker.update(map_images(render_snapshot(), lambda rgb: np.full_like(rgb, 200)))
    assert not covered.found
    assert covered.failure.cause == "occlusion"
    motion = {"shift_m": 0.05j, "yaw_rad": 2.0}
    observation = tracker.update(remove_masks(render_snapshot(**motion)))
    assert observation.found
    assert measure_error_m(observation, first, **motion) < 0.008


def test_tracker_one_camera_moved_keeps_pose(tracker, first):
    snapshot = remove_masks(render_snapshot(CAMERAS | {"c": shift_camera(CAMERAS["c"], (12, 0))}))
    observation = [tracker.update(snapshot) for _ in range(4)][-1]
    assert observation.found
    assert measure_error_m(observation, first) < 0.004


def test_tracker_one_camera_follows_planar_motion():
    cameras, motion = {"c": CAMERAS["c"]}, {"shift_m": 0.02, "yaw_rad": 0.2}
    tracker, first = start_tracker(cameras)
    observation = tracker.update(remove_masks(render_snapshot(cameras, **motion)))
    assert measure_error_m(observation, first, **motion) < 0.005


def test_tracker_two_cameras_disagree_in_first_frame_reports_calibration():
    cameras = {name: CAMERAS[name] for name in "ab"}
    # The offset crosses the epipolar lines. Along them, two cameras cannot detect one.
    _, first = start_tracker(cameras, render_snapshot(cameras | {"b": shift_camera(CAMERAS["b"], (14, -14))}))
    assert not first.found
    assert first.failure.cause == "calibration"


FAULTS = {
    "shape": lambda: render_snapshot(stretch=2.0),
    "color": lambda: map_images(render_snapshot(), lambda rgb: rgb * [0.5, 1.0, 1.6]),
    "noise": lambda: map_images(render_snapshot(), lambda rgb: np.random.default_rng(0).normal(rgb, 70)),
    "calibration": lambda: render_snapshot({n: shift_camera(c, (12, 0)) for n, c in CAMERAS.items()}),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_tracker_staged_fault_is_invalid_with_its_cause(tracker, first, cause):
    observation = tracker.update(FAULTS[cause]())
    assert not observation.found
    assert observation.failure.cause == cause
    assert np.array_equal(observation.estimate.points_m, first.estimate.points_m)
