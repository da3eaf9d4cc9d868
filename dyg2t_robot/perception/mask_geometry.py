"""Rates whether a mask has the geometry of a rope, a cloth or a toy on the table at z = 0."""

from dataclasses import dataclass
from enum import IntEnum

import cv2
import numpy as np
from jaxtyping import Float, Int
from scipy.spatial import KDTree

from dyg2t_robot.perception.centre_line import trace
from dyg2t_robot.perception.labels import Mask
from hardware.pinhole import Pinhole
from hardware.protocols import Frame
from hardware.settings import Points
from hardware.tube import arc_lengths, resample

# Columns and rows.
Pixels = Int[np.ndarray, "pixels 2"] | Float[np.ndarray, "pixels 2"]

_MIN_PIXEL_COUNT = 30
_MIN_DEPTH_FRACTION = 0.25
_MAX_RANGE_M = 4.0
_BORDER_PX = 2
# Allows for calibration error and depth bias; noise averages out in a median over a mask.
_TOLERANCE_M = 0.025

_MIN_STRAND_LENGTH_M, _MAX_STRAND_WIDTH_M = 0.1, 0.07
_MIN_DISTINCTIVE_ASPECT_RATIO = 10.0
# Of the 80th percentile of a strand's width to the 20th.
_MAX_DISTINCTIVE_WIDTH_RATIO, _MAX_WIDTH_RATIO = 1.7, 2.5
# Of the area, in parts over twice the median width: a knot or a plug, but not a second object.
_MAX_BULGE_FRACTION = 0.25
_SHEET_EXTENT_M, _MIN_SHEET_SOLIDITY = (0.05, 1.5), 0.5
_SOLID_EXTENT_M = (0.02, 0.8)
_MAX_HEIGHT_M = {"chain": 0.04, "sheet": 0.06, "solid": np.inf}

_RAY_COUNT, _RAY_STEP_M = 200, 0.01


class ShapeRating(IntEnum):
    REJECTED = 0
    PLAUSIBLE = 1  # The object may look like this, and so may other things.
    DISTINCTIVE = 2  # Little else on a table looks like this.


@dataclass(frozen=True, eq=False)
class MaskedView:
    mask: Mask
    frame: Frame
    camera: Pinhole

    @property
    def has_depth(self) -> bool:
        return self.measure_heights_m(_list_pixels(self.mask)) is not None

    def measure_heights_m(self, pixels: Pixels) -> Float[np.ndarray, " readings"] | None:
        """Return world z at the integer `pixels` that have depth, or None if too few have."""
        depths_m = self.camera.depth_unit_m * self.frame.depth[pixels[:, 1], pixels[:, 0]]
        if np.count_nonzero(depths_m) <= _MIN_DEPTH_FRACTION * len(pixels):
            return None
        return (self.camera.pose[2, 3] + depths_m * self.camera.rays_through(pixels)[:, 2])[depths_m > 0]


def rate_shape(view: MaskedView, body: str) -> ShapeRating:
    """`body` is chain, sheet or solid. Depth is used where the frame has it."""
    pixels = _list_pixels(view.mask)
    # A table, a rail or a table's edge crosses the image.
    if len(pixels) < _MIN_PIXEL_COUNT or _count_borders(pixels, view.camera) > (1 if body == "chain" else 2):
        return ShapeRating.REJECTED
    if body == "chain":
        return _rate_chain(view, pixels)
    is_plausible = _is_sheet(view, pixels) if body == "sheet" else _is_solid(view, pixels)
    return ShapeRating.PLAUSIBLE if is_plausible else ShapeRating.REJECTED


def measure_view_overlap(source: MaskedView, target: MaskedView, body: str) -> float:
    """Return the fraction of `source`'s rays that project into `target`'s mask at a height of `body`.

    It needs no depth, and is low for two different objects, or for a tripod leg that stands above the table.
    """
    pixels, camera = _list_pixels(source.mask), target.camera
    if not len(pixels):
        return 0.0
    rays = source.camera.rays_through(pixels[np.linspace(0, len(pixels) - 1, _RAY_COUNT).astype(int)])
    points_m = source.camera.pose[:3, 3] + np.arange(0.1, _MAX_RANGE_M, _RAY_STEP_M)[:, None, None] * rays
    in_range = (points_m[..., 2] > -_TOLERANCE_M) & (points_m[..., 2] < _MAX_HEIGHT_M[body])
    columns, rows, depths_m = camera.project(points_m[in_range]).T
    visible = (
        (depths_m > 0) & (columns >= 0) & (columns < camera.width) & (rows >= 0) & (rows < camera.height)
    )
    distances_px = cv2.distanceTransform((~target.mask).view(np.uint8), cv2.DIST_L2, 3)
    gaps_px = distances_px[rows[visible].astype(int), columns[visible].astype(int)]
    hits = gaps_px < _TOLERANCE_M / 2 * camera.fx / depths_m[visible]
    return len(np.unique(in_range.nonzero()[1][visible][hits])) / _RAY_COUNT


def _list_pixels(mask: Mask) -> Pixels:
    return np.argwhere(mask)[:, ::-1]


def _count_borders(pixels: Pixels, camera: Pinhole) -> int:
    margins_px = np.r_[pixels.min(0), [camera.width - 1, camera.height - 1] - pixels.max(0)]
    return int((margins_px < _BORDER_PX).sum())


def _intersect_table(pixels: Pixels, camera: Pinhole) -> tuple[Points, Float[np.ndarray, " pixels"]] | None:
    """Return the points at z = 0 and their depths, or None if a ray misses the plane within range."""
    eye_m, rays = camera.pose[:3, 3], camera.rays_through(pixels)
    if eye_m[2] <= 0 or rays[:, 2].max() > -eye_m[2] / _MAX_RANGE_M:
        return None
    depths_m = -eye_m[2] / rays[:, 2]
    return eye_m + depths_m[:, None] * rays, depths_m


def _lies_on_table(heights_m: Float[np.ndarray, " readings"] | None, max_height_m: float) -> bool:
    return heights_m is None or bool(-_TOLERANCE_M < np.median(heights_m) < max_height_m + _TOLERANCE_M)


@dataclass(frozen=True, eq=False)
class _Strand:
    line_px: Float[np.ndarray, "vertices 2"]
    line_m: Points  # on the table
    width_px: float
    widths_m: Float[np.ndarray, " sections"]


def _trace_strand(view: MaskedView, pixels: Pixels) -> _Strand | None:
    """Return None unless the mask is one thin, open strand.

    It is traced in the image, where a tube's width does not depend on the camera's elevation.
    """
    if (on_table := _intersect_table(pixels, view.camera)) is None:
        return None
    pixel_sizes_m = on_table[1] / view.camera.fx
    pixel_size_m = float(np.median(pixel_sizes_m))
    max_radius_px = cv2.distanceTransform(view.mask.view(np.uint8), cv2.DIST_L2, 3).max()
    if 2 * max_radius_px * pixel_size_m > _MAX_STRAND_WIDTH_M:
        return None
    if (line := trace(np.pad(pixels * pixel_size_m, ((0, 0), (0, 1))))) is None:
        return None
    length_px = line.length_m / pixel_size_m
    section_count = max(round(length_px / (2 * len(pixels) / length_px + 4)), 3)
    # Odd vertices are the centers of sections of equal length.
    line_px = resample(line.line_m / pixel_size_m, 2 * section_count + 1)
    section_indices = KDTree(line_px[1::2]).query(pixels)[1]
    widths_m = np.bincount(section_indices, pixel_sizes_m) * section_count / length_px
    widths_m = widths_m[widths_m > 0]
    width_px = float(np.median(widths_m)) / pixel_size_m
    line_on_table = _intersect_table(line_px, view.camera)
    return line_on_table and _Strand(line_px, line_on_table[0], width_px, widths_m)


def sample_strand_pixels(view: MaskedView, count: int) -> Pixels:
    """Return evenly spaced pixels inside a mask that `rate_shape` has accepted as a chain."""
    pixels = _list_pixels(view.mask)
    strand = _trace_strand(view, pixels)
    assert strand is not None
    # The center line may cross an occluded gap.
    return pixels[KDTree(pixels).query(resample(strand.line_px, 2 * count + 1)[1::2])[1]]


def _measure_bulge_fraction(mask: Mask, radius_px: float) -> float:
    """Return the fraction of `mask` that a morphological opening by a disk of `radius_px` keeps."""
    is_thin = cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3) <= radius_px
    return float((cv2.distanceTransform(is_thin.view(np.uint8), cv2.DIST_L2, 3)[mask] <= radius_px).mean())


def _measure_side_heights_m(view: MaskedView, strand: _Strand) -> list[float]:
    """Return the median height beside the strand, for each of its two sides that has depth."""
    line_px = resample(strand.line_px, 200)
    normals = np.gradient(line_px, axis=0)[:, ::-1] * [-1, 1]
    offsets_px = (1.5 * strand.width_px + 3) * normals / np.linalg.norm(normals, axis=1, keepdims=True)
    last_pixel = [view.camera.width - 1, view.camera.height - 1]
    sides_px = ((line_px + sign * offsets_px).round().clip(0, last_pixel).astype(int) for sign in (-1, 1))
    return [
        float(np.median(side_m)) for side_m in map(view.measure_heights_m, sides_px) if side_m is not None
    ]


def _rate_chain(view: MaskedView, pixels: Pixels) -> ShapeRating:
    if (strand := _trace_strand(view, pixels)) is None:
        return ShapeRating.REJECTED
    narrow_m, width_m, wide_m = np.percentile(strand.widths_m, [20, 50, 80])
    length_m, heights_m = arc_lengths(strand.line_m)[-1], view.measure_heights_m(pixels)
    if (
        length_m < _MIN_STRAND_LENGTH_M
        or wide_m > _MAX_WIDTH_RATIO * narrow_m
        or _measure_bulge_fraction(view.mask, strand.width_px) > _MAX_BULGE_FRACTION
        or not _lies_on_table(heights_m, width_m)
    ):
        return ShapeRating.REJECTED
    side_heights_m = _measure_side_heights_m(view, strand)
    # Seams and edges are straight, and do not rise above both of their sides.
    is_raised = (
        heights_m is not None
        and len(side_heights_m) == 2
        and np.median(heights_m) - max(side_heights_m) > width_m / 4
    )
    is_curved = min(cv2.minAreaRect(strand.line_m[:, :2].astype(np.float32))[1]) > width_m
    is_distinctive = (
        _count_borders(pixels, view.camera) == 0
        and length_m > _MIN_DISTINCTIVE_ASPECT_RATIO * width_m
        and wide_m < _MAX_DISTINCTIVE_WIDTH_RATIO * narrow_m
        and all(abs(height_m) < _TOLERANCE_M for height_m in side_heights_m)
        and (is_raised or is_curved)
    )
    return ShapeRating.DISTINCTIVE if is_distinctive else ShapeRating.PLAUSIBLE


def _has_extents(points_xy_m: Float[np.ndarray, "points 2"], limits_m: tuple[float, float]) -> bool:
    extents_m = cv2.minAreaRect(points_xy_m.astype(np.float32))[1]
    return limits_m[0] <= min(extents_m) and max(extents_m) <= limits_m[1]


def _is_sheet(view: MaskedView, pixels: Pixels) -> bool:
    on_table = _intersect_table(pixels, view.camera)
    hull_area_px = cv2.contourArea(cv2.convexHull(pixels.astype(np.int32)))
    return (
        on_table is not None
        and _has_extents(on_table[0][:, :2], _SHEET_EXTENT_M)
        and len(pixels) > _MIN_SHEET_SOLIDITY * hull_area_px
        and _lies_on_table(view.measure_heights_m(pixels), _MAX_HEIGHT_M["sheet"] / 2)
    )


def _is_solid(view: MaskedView, pixels: Pixels) -> bool:
    """Without depth one view gives no size, since a solid may be in the air."""
    if (heights_m := view.measure_heights_m(pixels)) is None:
        return True
    depths = view.frame.depth[view.mask]
    pixel_size_m = np.median(depths[depths > 0]) * view.camera.depth_unit_m / view.camera.fx
    low_m, high_m = np.percentile(heights_m, [20, 80])
    return (
        _has_extents(pixels * pixel_size_m, _SOLID_EXTENT_M)
        and low_m > -_TOLERANCE_M
        # A print or a shadow has no height.
        and high_m > _SOLID_EXTENT_M[0] / 2
    )
