"""The volume inside the masks, and the correction of one camera whose mask contradicts the others."""

from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
from jaxtyping import Float

from dyg2t_robot.perception.labels import BACKGROUND, OBJECT, UNKNOWN, Labels, Mask, inside_masks
from hardware.pinhole import Pinhole
from hardware.settings import Points

Corners = Float[np.ndarray, "2 3"]

_SAMPLE_COUNT = 200_000
# A camera contradicts the others if the hull covers this much more of their masks without it.
_MIN_COVERAGE_GAIN = 0.025
_SEARCH_STEPS_PX = (16, 8, 4, 2, 1)
_SEARCH_DIRECTIONS = np.argwhere(np.ones((3, 3))) - 1


@dataclass(frozen=True)
class Silhouettes:
    cameras: dict[str, Pinhole]
    labels: dict[str, Labels]

    def sample_hull(self, corners_m: Corners, rng: np.random.Generator) -> Points:
        """Random points of the visual hull (DyG²T B.1.2), sampled coarsely and then in its bounding box."""
        points_m = np.zeros((0, 3))
        for _ in range(2):
            points_m = self.carve_points(rng.uniform(corners_m[0], corners_m[1], (_SAMPLE_COUNT, 3)))
            if not len(points_m):
                break
            border_m = 0.05 * np.ptp(corners_m, axis=0)
            corners_m = np.clip([points_m.min(0) - border_m, points_m.max(0) + border_m], *corners_m)
        return self._limit_height(points_m) if len(self.labels) == 1 and len(points_m) else points_m

    def _limit_height(self, cone_m: Points) -> Points:
        """One view gives a cone. The body is assumed to lie on the table, no taller than it is thick."""
        ((name, labels),) = self.labels.items()
        camera = self.cameras[name]
        radius_px = cv2.distanceTransform((labels == OBJECT).view(np.uint8), cv2.DIST_L2, 5).max()
        diameters_m = 2 * radius_px * camera.project(cone_m)[:, 2] / camera.fx
        return cone_m[cone_m[:, 2] < diameters_m]

    def carve_points(self, points_m: Points) -> Points:
        return points_m[inside_masks(points_m, self.cameras, self.labels)]

    def measure_coverage(self, points_m: Points) -> float:
        """The fraction of a mask that the points project onto, averaged over the cameras."""
        masks = {name: image == OBJECT for name, image in self.labels.items()}
        fractions = [_splat_points(self.cameras[n], points_m)[m].mean() for n, m in masks.items() if m.any()]
        return float(np.mean(fractions)) if fractions else 0.0

    def select_views(self, names: set[str]) -> Self:
        return replace(self, labels={name: image for name, image in self.labels.items() if name in names})

    def shift_view(self, name: str, offset_px: Float[np.ndarray, "2"]) -> Self:
        return replace(self, cameras=self.cameras | {name: shift_camera(self.cameras[name], offset_px)})


def shift_camera(camera: Pinhole, offset_px: Float[np.ndarray, "2"]) -> Pinhole:
    """Moves the principal point, which approximates a small pose error near one object."""
    return camera.model_copy(
        update={"cx": float(camera.cx + offset_px[0]), "cy": float(camera.cy + offset_px[1])}
    )


def reconcile_silhouettes(views: Silhouettes, corners_m: Corners, rng: np.random.Generator) -> Silhouettes:
    """A consistent hull covers every mask. A camera that prevents that is miscalibrated or occluded.

    If an image offset restores the coverage, the camera gets that offset. Otherwise its background becomes
    unknown where the other cameras put the object. Two cameras cannot outvote each other.
    """
    names = set(views.labels)
    if len(names) < 3:
        return views
    coverage = views.measure_coverage(views.sample_hull(corners_m, rng))
    if coverage > 1 - _MIN_COVERAGE_GAIN:
        return views
    others = {name: views.select_views(names - {name}) for name in views.labels}
    hulls_m = {name: subset.sample_hull(corners_m, rng) for name, subset in others.items()}
    coverages = {name: others[name].measure_coverage(hull_m) for name, hull_m in hulls_m.items()}
    outlier = max(coverages, key=coverages.__getitem__)
    # Omitting any camera enlarges the hull a little, so the outlier must also exceed the other omissions.
    if coverages[outlier] < max(coverage, min(coverages.values())) + _MIN_COVERAGE_GAIN:
        return views
    shifted, shifted_coverage = _search_offset(views, outlier, hulls_m[outlier])
    if shifted_coverage > coverages[outlier] - _MIN_COVERAGE_GAIN:
        return shifted
    labels = views.labels[outlier].copy()
    labels[_splat_points(views.cameras[outlier], hulls_m[outlier]) & (labels == BACKGROUND)] = UNKNOWN
    return replace(views, labels=views.labels | {outlier: labels})


def _search_offset(views: Silhouettes, name: str, hull_m: Points) -> tuple[Silhouettes, float]:
    """Maximizes the coverage over the offset of camera `name`. `hull_m` is the other cameras' hull."""
    coverage = 0.0
    for step_px in _SEARCH_STEPS_PX:
        candidates = [views.shift_view(name, step_px * direction) for direction in _SEARCH_DIRECTIONS]
        coverages = [c.measure_coverage(c.select_views({name}).carve_points(hull_m)) for c in candidates]
        views, coverage = candidates[int(np.argmax(coverages))], max(coverages)
    return views, coverage


def _splat_points(camera: Pinhole, points_m: Points) -> Mask:
    """The pixels within one pixel of a projected point."""
    column, row, _ = camera.project(points_m).round().astype(int).T
    in_image = (column >= 0) & (column < camera.width) & (row >= 0) & (row < camera.height)
    image = np.zeros((camera.height, camera.width), np.uint8)
    image[row[in_image], column[in_image]] = 1
    return cv2.dilate(image, np.ones((3, 3), np.uint8)) > 0
