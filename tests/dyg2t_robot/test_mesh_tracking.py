"""The first-frame fit and the confidence of the cloth and toy tracker, on simulated stereo depth."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest

from benchmarks.scans import measure_footprint
from dyg2t_robot.config import load_settings
from dyg2t_robot.control.simulated import open_cell
from dyg2t_robot.episodes.recording import Snapshot
from dyg2t_robot.perception.clouds import chamfer_m
from dyg2t_robot.tracking.tracker import Tracker
from hardware.transforms import rigid


@cache
def capture_scene(kind, model):
    settings = load_settings(kind, flags={"sim": {"cameras": {"model": model}}}).without_gaussians()
    rig, truth = open_cell(settings, np.random.default_rng(11))
    frames = {name: camera.read(1.0) for name, camera in rig.cameras.items()}
    return settings, rig.calibration, Snapshot(rig.arm.state(), frames, -1), truth


def start_tracker(kind, model="d455", camera_count=4):
    settings, calibration, snapshot, truth = capture_scene(kind, model)
    cameras = dict(list(calibration.cameras.items())[:camera_count])
    snapshot = replace(snapshot, frames={name: snapshot.frames[name] for name in cameras})
    tracker = Tracker(calibration.model_copy(update={"cameras": cameras}), settings)
    return tracker, tracker.update(snapshot), truth


def edit_object_pixels(observation, edit):
    """Return the snapshot after `edit(frame, mask, camera)` has changed a copy of each frame in place."""
    frames = {}
    for name, frame in observation.snapshot.frames.items():
        frames[name] = replace(frame, rgb=frame.rgb.copy(), depth=frame.depth.copy())
        foreground = observation.foreground
        edit(frames[name], foreground.labels[name] == 255, foreground.views[name].camera)
    return replace(observation.snapshot, frames=frames)


@pytest.mark.parametrize("camera_count", [1, 4])
@pytest.mark.parametrize("model", ["d455", "d435"])
@pytest.mark.parametrize(("kind", "area_tolerance"), [("cloth", 0.04), ("toy", 0.12)])
def test_tracker_first_frame_has_true_size(kind, area_tolerance, model, camera_count):
    _, observation, truth = start_tracker(kind, model, camera_count)
    body, mesh = observation.estimate.shape, truth.layout.specimen.mesh(truth.vertices())
    assert observation.estimate.confidence > 0.85
    assert measure_footprint(body.nodes_m, body.form.faces) == pytest.approx(
        measure_footprint(mesh.vertices_m, mesh.faces), rel=area_tolerance
    )
    assert chamfer_m(body.surface(5000), truth.surface(5000)) < 0.007


def test_tracker_with_mirrored_texture_in_same_outline_reports_shape():
    tracker, first, _ = start_tracker("cloth")

    def mirror_texture(frame, mask, _camera):
        frame.rgb[mask] = frame.rgb[mask][::-1]

    observation = tracker.update(edit_object_pixels(first, mirror_texture))
    assert not observation.found
    assert observation.estimate.failure.cause == "shape"
    assert tracker.update(first.snapshot).found


def test_tracker_with_most_of_cloth_covered_reports_occlusion():
    tracker, first, _ = start_tracker("cloth")
    points_m = first.estimate.points_m
    covered_m = points_m[points_m[:, 0] < np.percentile(points_m[:, 0], 70)]

    def cover_cloth(frame, _mask, camera):
        outline = cv2.convexHull(camera.project(covered_m)[:, :2].astype(np.int32))
        cv2.fillConvexPoly(frame.rgb, outline, (90, 90, 90))
        cv2.fillConvexPoly(frame.depth, outline, 150)

    observation = tracker.update(edit_object_pixels(first, cover_cloth))
    assert not observation.found
    assert observation.failure.cause == "occlusion"


def test_tracker_with_one_camera_shifted_along_table_reports_calibration():
    tracker, first, _ = start_tracker("cloth")
    settings, calibration, snapshot, _ = capture_scene("cloth", "d455")
    camera = calibration.cameras["camera_0"]
    shifted = camera.at(rigid(np.zeros(3), np.array([0.009, -0.009, 0])) @ camera.pose)
    other = Tracker(
        calibration.model_copy(update={"cameras": calibration.cameras | {"camera_0": shifted}}), settings
    )
    other.recall(tracker.memory())
    observation = other.update(snapshot)
    assert first.found
    assert not observation.found
    assert observation.failure.cause == "calibration"
