"""Tests a rope's chain against its silhouettes, its length and its bending limit."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import binary_closing

from dyg2t_robot.tracking.chain import Chain
from dyg2t_robot.tracking.failure import Failure
from dyg2t_robot.tracking.registration import match
from dyg2t_robot.tracking.rope.measurement import combine_overhangs, measure_views
from dyg2t_robot.tracking.rope.silhouettes import Silhouette
from hardware.arrays import dots, lengths
from hardware.transforms import unit

_TOLERANCE_M, _NEIGHBORHOOD_M = 0.004, 0.04
# Each of these values halves the confidence.
_MAX_CONTRADICTED_M = 0.06
_MAX_OVERHANG_M = 0.018
_MAX_STRAIN = 0.06
_MAX_BEND_RAD = np.radians(150)
_MAX_CAMERA_OFFSET_M = 0.014


@dataclass(frozen=True)
class RopeEvidence:
    supported_fraction: float  # of the chain, that a silhouette shows
    hidden_fraction: float  # of the chain, that no camera can see
    explained_fraction: float  # of the silhouettes' points near the chain
    contradicted_m: float  # the length of chain where the cameras see no rope
    overhangs_m: np.ndarray  # of the silhouettes beyond each end; NaN for a hidden end
    surplus_m: float  # the length of rope that the silhouettes show beyond the chain's ends, in any direction
    strain: float
    max_bend_rad: float  # between two segments
    camera_offset_m: float  # the largest of any camera's silhouette from the chain

    @property
    def _overhang_m(self) -> float:
        return max(float(np.abs(np.nan_to_num(self.overhangs_m)).max()), self.surplus_m)

    @property
    def consistency(self) -> float:
        """From 0 to 1, how well the chain agrees with what is visible."""
        ratios = np.array(
            [
                self.contradicted_m / _MAX_CONTRADICTED_M,
                self._overhang_m / _MAX_OVERHANG_M,
                np.nansum(self.overhangs_m) / _MAX_OVERHANG_M,
                self.strain / _MAX_STRAIN,
                self.max_bend_rad / _MAX_BEND_RAD,
                self.camera_offset_m / _MAX_CAMERA_OFFSET_M,
            ]
        )
        return self.explained_fraction**2 / float(np.prod(1 + ratios**4))

    @property
    def confidence(self) -> float:
        return self.supported_fraction * self.consistency

    def describe_failure(self) -> Failure:
        """Name the evidence that lowers the confidence most."""
        if self.camera_offset_m > _MAX_CAMERA_OFFSET_M / 2:
            return Failure(
                "calibration",
                f"the cameras disagree by {1000 * self.camera_offset_m:.0f} mm about where the rope is; "
                "repeat the calibration",
            )
        if self.hidden_fraction > max(0.2, 1 - self.supported_fraction - self.hidden_fraction):
            return Failure("occlusion", f"{self.hidden_fraction:.0%} of the rope is hidden from every camera")
        return Failure(
            "shape",
            f"the rope's shape does not fit the images: they show {self.supported_fraction:.0%} of it, "
            f"it explains {self.explained_fraction:.0%} of their nearby points, an end is "
            f"{1000 * self._overhang_m:.0f} mm off, and it bends by {np.degrees(self.max_bend_rad):.0f}°",
        )


def assess_chain(chain: Chain, rest_length_m: float, silhouettes: list[Silhouette]) -> RopeEvidence:
    """`rest_length_m` is from tip to tip."""
    spans_m = np.diff(chain.nodes_m, axis=0)
    has_rays, is_visible = np.zeros((2, len(spans_m)), bool)
    inlier_count = near_count = 0
    surpluses_m = []
    for silhouette in silhouettes:
        is_visible |= silhouette.find_visible(chain.nodes_m[1:] - spans_m / 2)
        points_m, directions = silhouette.compute_interior_points(chain)
        matches = match(points_m, chain.nodes_m)
        # The distance by which a ray misses the tube. Its point may lie far along an oblique ray.
        axial_m = dots(matches.offset_m, directions)
        gaps_m = np.sqrt((matches.distance_m**2 - axial_m**2).clip(min=0)) - chain.radius_m
        is_inlier, is_near = gaps_m < _TOLERANCE_M, gaps_m < _NEIGHBORHOOD_M
        inlier_count, near_count = inlier_count + int(is_inlier.sum()), near_count + int(is_near.sum())
        is_shown = np.bincount(matches.segment[is_inlier], minlength=len(spans_m)) > 0
        has_rays |= is_shown
        if is_shown.any():
            is_past_end = np.isin(matches.segment + matches.along, (0, len(spans_m))) & is_near & ~is_inlier
            surpluses_m.append(is_past_end.sum() / is_inlier.sum() * lengths(spans_m)[is_shown].sum())
    # A stripe of the table's color leaves a segment without rays.
    is_supported = binary_closing(np.pad(has_rays, 2, constant_values=True), np.ones(3))[2:-2]
    measurements, tangents = measure_views(silhouettes, chain), unit(spans_m)
    offsets_m = [float(lengths(measurement.offset_xy_m)) for measurement in measurements]
    return RopeEvidence(
        supported_fraction=float(is_supported.mean()),
        hidden_fraction=float(np.mean(~is_supported & ~is_visible)),
        explained_fraction=inlier_count / max(near_count, 1),
        contradicted_m=float(lengths(spans_m)[~is_supported & is_visible].sum()),
        overhangs_m=combine_overhangs(measurements),
        surplus_m=float(np.median(surpluses_m or [0.0])),
        strain=abs(chain.length_m / rest_length_m - 1),
        max_bend_rad=float(np.arccos(dots(tangents[1:], tangents[:-1]).clip(-1, 1)).max()),
        camera_offset_m=max(offsets_m) if len(offsets_m) > 1 else 0.0,
    )
