"""Checks a recording against itself: points must fall inside the masks, and the object above the ground."""

from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import median_high

import cv2
import numpy as np
from scipy.spatial import KDTree

from dyg2t_robot.errors import BadInput
from dyg2t_robot.importers.source import Notes, Recording
from dyg2t_robot.perception.labels import OBJECT, Labels, Mask, inside_masks, pixels_under
from hardware.pinhole import Pinhole
from hardware.settings import Points
from hardware.transforms import Vector, apply, rigid, unit

Cameras = dict[str, Pinhole]

_FRAMES, _POINTS, _HULL_POINTS = 4, 500, 20_000
_MIN_SHARE = 0.5
_SLACK = 0.01  # of the image's width, for the error of a real calibration
_MIN_IN_VIEW = 0.25
_UNDER_M, _FAR_TOOL_M = 0.03, 0.2


@dataclass(frozen=True)
class Checked:
    recording: Recording  # without the cameras that failed
    shares: dict[str, float]  # of the points, inside each camera's mask
    object_m: Points  # places where the object is at some time, in our world. Empty if nothing shows it


@dataclass(frozen=True)
class _Sample:
    """One frame. `pixels` are the object's columns and rows, with their depth in metres if it is known."""

    labels: dict[str, Labels]
    masks: dict[str, Mask]  # widened
    pixels: dict[str, np.ndarray]
    points_m: Points | None


def check(recording: Recording, notes: Notes) -> Checked:
    cameras = {name: footage.camera for name, footage in recording.footage.items()}
    samples = [_sample(recording, frame) for frame in _frames(recording)]
    shares = _shares(cameras, samples)
    if not shares:
        cause = (
            "it has only one camera" if len(cameras) == 1 and recording.points_m is None else "it has too few"
        )
        notes.append(f"not checked against masks: {cause}")
    elif _most_fail(shares):
        inverted = {name: camera.at(np.linalg.inv(camera.pose)) for name, camera in cameras.items()}
        all_fit = min(_shares(inverted, samples).values()) >= _MIN_SHARE
        cause = "are inverted" if all_fit else "do not fit the images"
        found = ", ".join(f"{share:.0%} in {name}" for name, share in shares.items())
        raise BadInput(f"too few of its points fall inside the masks ({found}): the poses {cause}")
    for name, share in shares.items():
        if share < _MIN_SHARE:
            notes.append(f"left out {name}: {share:.0%} of the points fall inside its mask")
            del cameras[name]
    recording = replace(recording, footage={name: recording.footage[name] for name in cameras})
    seen_m = np.concatenate([_object_m(cameras, sample) for sample in samples])
    recording, object_m = _grounded(recording, apply(recording.world_from_source, seen_m), notes)
    _check_tools(recording, object_m, notes)
    return Checked(recording, shares, object_m)


def _most_fail(shares: dict[str, float]) -> bool:
    return 2 * sum(share >= _MIN_SHARE for share in shares.values()) <= len(shares)


def _frames(recording: Recording) -> list[int]:
    """A few, spread over those with the most masks."""
    counts = np.zeros(len(recording.times_s), int)
    for footage in recording.footage.values():
        counts += [path is not None for path in footage.masks]
    best = np.flatnonzero(counts == counts.max())
    return np.unique(best[np.linspace(0, len(best) - 1, _FRAMES).astype(int)]).tolist()


def _sample(recording: Recording, frame: int) -> _Sample:
    labels, masks, pixels = {}, {}, {}
    points_m = None if recording.points_m is None else _some(recording.points_m[frame])
    for name, footage in recording.footage.items():
        with suppress(BadInput):  # Whatever copies a damaged picture reports it.
            if (mask := footage.mask(frame)) is None or not mask.any():
                continue
            labels[name], image = mask * np.uint8(OBJECT), mask.astype(np.uint8)
            if points_m is None:
                pixels[name] = found = _some(cv2.findNonZero(image).reshape(-1, 2))
                if (depth := footage.read_depth(frame)) is None:
                    # The middle of a ring, or of a bent rope, is not in its mask.
                    cv2.fillConvexPoly(image, cv2.convexHull(found), 1)
                else:
                    depth_m = depth[found[:, 1], found[:, 0]] * footage.camera.depth_unit_m
                    pixels[name] = np.column_stack([found, depth_m])[depth_m > 0]
            reach = 2 * round(_SLACK * mask.shape[1]) + 1
            masks[name] = cv2.dilate(image, np.ones((reach, reach), np.uint8)) > 0
    return _Sample(labels, masks, {name: found for name, found in pixels.items() if len(found)}, points_m)


def _some(rows: np.ndarray) -> np.ndarray:
    rows = rows[:: len(rows) // _POINTS + 1]
    return rows[np.isfinite(rows).all(1)]


def _shares(cameras: Cameras, samples: list[_Sample]) -> dict[str, float]:
    """Each camera's best frame: an arm or a drifting track spoils some frames, and a wrong pose all."""
    shares: dict[str, float] = {}
    for sample in samples:
        for name, mask in sample.masks.items():
            if clouds_m := _witnesses(cameras, sample, name):
                share = median_high(_share(cameras[name], mask, cloud_m) for cloud_m in clouds_m)
                shares[name] = max(share, shares.get(name, 0))
    return shares


def _witnesses(cameras: Cameras, sample: _Sample, name: str) -> list[Points]:
    """The source's own points; or what each other camera says of where the object is."""
    if sample.points_m is not None:
        return [sample.points_m] if len(sample.points_m) else []
    return [
        _lifted(cameras[other], pixels)
        if pixels.shape[1] == 3
        else _crossing(cameras, sample, name, other)[None]
        for other, pixels in sample.pixels.items()
        if other != name and name in sample.pixels
    ]


def _share(camera: Pinhole, mask: Mask, points_m: Points) -> float:
    with np.errstate(invalid="ignore", divide="ignore"):
        inside, in_view = pixels_under(camera, mask, points_m)
    return float((inside & in_view).sum() / max(in_view.sum(), _MIN_IN_VIEW * len(points_m)))


def _lifted(camera: Pinhole, pixels: np.ndarray) -> Points:
    return camera.pose[:3, 3] + pixels[:, 2:] * camera.rays_through(pixels[:, :2])


def _crossing(cameras: Cameras, sample: _Sample, *names: str) -> Vector:
    """The point nearest to the rays through the middles of these cameras' masks."""
    eyes_m = np.array([cameras[name].pose[:3, 3] for name in names])
    rays = unit(np.array([cameras[name].rays_through(sample.pixels[name][:, :2].mean(0)) for name in names]))
    # The small term settles cameras that face each other.
    across = (1 + 1e-5) * np.eye(3) - rays[:, :, None] * rays[:, None]
    return np.linalg.solve(across.sum(0), np.einsum("cij,cj->i", across, eyes_m))


def _object_m(cameras: Cameras, sample: _Sample) -> Points:
    if sample.points_m is not None:
        return sample.points_m
    pixels = {name: found for name, found in sample.pixels.items() if name in cameras}
    lifted_m = [_lifted(cameras[name], found) for name, found in pixels.items() if found.shape[1] == 3]
    if lifted_m or len(pixels) < 2:
        return np.concatenate([np.zeros((0, 3)), *lifted_m])
    # With no depth: what lies inside every mask, near where their middles meet.
    middle_m = _crossing(cameras, sample, *pixels)
    reach_m = max(
        np.ptp(found, axis=0).max() * cameras[name].project(middle_m[None])[0, 2] / cameras[name].fx
        for name, found in pixels.items()
    )
    tried_m = middle_m + 0.7 * reach_m * np.random.default_rng(0).uniform(-1, 1, (_HULL_POINTS, 3))
    inside = inside_masks(tried_m, cameras, {name: sample.labels[name] for name in pixels}, 3)
    return np.vstack([middle_m, tried_m[inside]])


def _grounded(recording: Recording, object_m: Points, notes: Notes) -> tuple[Recording, Points]:
    eyes_m = [apply(recording.world_from_source, f.camera.pose[:3, 3]) for f in recording.footage.values()]
    if recording.on_table and eyes_m and np.median(eyes_m, 0)[2] <= 0:
        raise BadInput("its cameras are under the table: the poses are inverted, or its z is not down")
    if not len(object_m):
        return recording, object_m
    low_m, middle_m, high_m = np.percentile(object_m[:, 2], [1, 50, 99])
    if recording.ground_known and middle_m < -_UNDER_M:
        raise BadInput(f"its object lies {-1000 * middle_m:.0f} mm under the ground; is another axis up?")
    if recording.ground_known or -low_m < max(_UNDER_M, (high_m - low_m) / 4):
        return recording, object_m
    notes.append(f"raised by {-1000 * low_m:.0f} mm, so that the object's lowest point is on the ground")
    lift = rigid(np.zeros(3), np.array([0, 0, -low_m]))
    return replace(recording, world_from_source=lift @ recording.world_from_source), apply(lift, object_m)


def _check_tools(recording: Recording, object_m: Points, notes: Notes) -> None:
    if recording.tools is None:
        return
    tips_m = apply(recording.world_from_source, recording.tools.tips_m)
    known = np.isfinite(tips_m).all((1, 2))
    if not known.any():
        raise BadInput("no frame has a pose of the tool")
    if not known.all():
        notes.append(f"the tool's pose is unknown in {(~known).sum()} of {len(known)} frames")
    if len(object_m) and (gap_m := KDTree(object_m).query(tips_m[known])[0].min()) > _FAR_TOOL_M:
        notes.append(f"the tool stays {1000 * gap_m:.0f} mm from the object; is the arm's calibration right?")
