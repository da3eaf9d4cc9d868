"""Tests a mesh against the cloud, the silhouettes, its texture and its rest lengths."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from dyg2t_robot.perception.labels import BACKGROUND
from dyg2t_robot.tracking.failure import Failure
from dyg2t_robot.tracking.prints import Matches, Sight
from hardware.arrays import on_host
from hardware.settings import Points

_MATCH_TOLERANCE_M = 0.004
_SILHOUETTE_OFFSETS_PX = np.array([[0.0, 0], [3, 0], [-3, 0], [0, 3], [0, -3]])
_MIN_MATCH_COUNT = 20
_SHEET_COMPRESSION_WEIGHT = 0.3  # A sheet's compression may be wrinkles that are finer than the mesh.
# Each of these values halves the confidence. A solid's visible part determines its hidden part; a sheet's
# does not.
_MAX_SHEET_HIDDEN_FRACTION, _MAX_SOLID_HIDDEN_FRACTION = 0.55, 0.85
_MAX_SHEET_STRAIN, _MAX_SOLID_STRAIN = 0.05, 0.1
_MAX_OUTSIDE_FRACTION = 0.1
_MAX_DISSIMILAR_FRACTION, _MAX_DISPLACED_FRACTION = 0.3, 0.22
_BACK_ALLOWANCE = 0.25  # The back's colors are learned in motion, and a fold's edges cross many windows.
_MAX_CAMERA_OFFSET_M = 0.01
_EXPONENT = 8
_MIN_FOLDED_FRACTION, _MIN_FOLDED_CORRESPONDENCE = 0.05, 0.65
_MAX_USUAL_NOISE_M = 0.005


@dataclass(frozen=True)
class MeshEvidence:
    is_sheet: bool
    is_folded: bool  # a sheet that hides a part of itself, or shows its back
    depth_agreement: float  # the fraction of the cloud on the mesh, times that of the mesh on the cloud
    hidden_fraction: float  # of the surface that faces a camera
    outside_fraction: float  # of the vertices, clearly outside a silhouette
    dissimilar_fraction: float  # of the texture matches, whose windows differ in color
    displaced_fraction: float  # of the texture matches, that the mesh does not follow
    back_fraction: float  # of the texture matches, on the back of a sheet
    strain: float  # RMS over the links
    camera_offset_m: float  # the largest displacement that all matches of one camera share
    noise_m: float

    @property
    def _hidden_ratio(self) -> float:
        limit = _MAX_SHEET_HIDDEN_FRACTION if self.is_sheet else _MAX_SOLID_HIDDEN_FRACTION
        return self.hidden_fraction / limit

    @property
    def _surface_agreement(self) -> float:
        return self.depth_agreement * _combine_ratios(
            self.outside_fraction / _MAX_OUTSIDE_FRACTION, self.camera_offset_m / _MAX_CAMERA_OFFSET_M
        )

    @property
    def _correspondence_agreement(self) -> float:
        # Lighting changes the colors alone, and on a plain surface the flow alone is arbitrary.
        texture_ratio = min(
            self.dissimilar_fraction / (_MAX_DISSIMILAR_FRACTION + _BACK_ALLOWANCE * self.back_fraction),
            self.displaced_fraction / _MAX_DISPLACED_FRACTION,
        )
        strain_limit = _MAX_SHEET_STRAIN if self.is_sheet else _MAX_SOLID_STRAIN
        return _combine_ratios(texture_ratio, self.strain / strain_limit)

    @property
    def consistency(self) -> float:
        """From 0 to 1, how well the mesh agrees with what is visible."""
        return self._surface_agreement * self._correspondence_agreement

    def compute_confidence(self, is_at_rest: bool) -> float:
        """Return the consistency, reduced for occlusion.

        A folded sheet at rest is not lost for its correspondence alone. Only unfolding it can restore that,
        and the arm makes no move on a lost object.
        """
        correspondence = self._correspondence_agreement
        if is_at_rest and self.is_folded:
            correspondence = max(correspondence, _MIN_FOLDED_CORRESPONDENCE)
        return self._surface_agreement * correspondence * _combine_ratios(self._hidden_ratio)

    def describe_failure(self) -> Failure:
        """Name the likeliest cause of a low confidence."""
        if self._hidden_ratio > 0.8:
            return Failure(
                "occlusion", f"{self.hidden_fraction:.0%} of its surface is hidden from every camera"
            )
        if self.camera_offset_m > _MAX_CAMERA_OFFSET_M / 2:
            return Failure(
                "calibration",
                f"one camera sees it {1000 * self.camera_offset_m:.0f} mm from where the others do; "
                "repeat the calibration",
            )
        if self.noise_m > _MAX_USUAL_NOISE_M:
            return Failure(
                "noise",
                f"the height noise is {1000 * self.noise_m:.1f} mm (usual: up to "
                f"{1000 * _MAX_USUAL_NOISE_M:.0f}); move the cameras closer, or shade the table",
            )
        return Failure(
            "shape",
            f"its mesh does not fit the images: depth agrees with {self.depth_agreement:.0%} of it, "
            f"{self.outside_fraction:.0%} is outside the silhouettes, {self.displaced_fraction:.0%} of its "
            f"texture is displaced, and the strain is {self.strain:.0%}",
        )


def _combine_ratios(*ratios: float) -> float:
    """Return nearly 1 while each value is well below its limit, and a half for each one at its limit."""
    return 1 / float(np.prod(1 + np.power(ratios, _EXPONENT)))


def assess_mesh(
    vertices_m: Points,
    strains: Float[np.ndarray, " links"],
    is_sheet: bool,
    sights: list[Sight],
    matches: list[Matches],
    depth_agreement: float,
    noise_m: float,
) -> MeshEvidence:
    """`vertices_m` are those of the fine mesh. They and `strains` are on the host."""
    visible_count = int(np.any([on_host(sight.visible) for sight in sights], axis=0).sum())
    unoccluded_count = int(np.any([on_host(sight.unoccluded) for sight in sights], axis=0).sum())
    weights = np.concatenate([np.zeros(0), *(on_host(view.trust) for view in matches)])
    residuals_m = [on_host(view.found_m) - vertices_m[on_host(view.index)] for view in matches]
    # Depth noise lies along the rays, so only the part across them counts.
    lateral_m = [np.cross(m, on_host(view.rays)) for m, view in zip(residuals_m, matches, strict=True)]
    distances_m = np.linalg.norm(np.vstack([np.zeros((0, 3)), *lateral_m]), axis=1)
    match_count = max(len(weights), _MIN_MATCH_COUNT)
    back_fraction = sum(int(view.is_back.sum()) for view in matches) / match_count
    folded_fraction = max(back_fraction, float(1 - unoccluded_count / len(vertices_m)))
    if is_sheet:
        strains = np.where(strains < 0, _SHEET_COMPRESSION_WEIGHT * strains, strains)
    return MeshEvidence(
        is_sheet=is_sheet,
        is_folded=is_sheet and folded_fraction > _MIN_FOLDED_FRACTION,
        depth_agreement=depth_agreement,
        hidden_fraction=float(1 - visible_count / max(unoccluded_count, 1)),
        outside_fraction=max(map(_measure_outside_fraction, sights), default=0.0),
        dissimilar_fraction=float(np.sum(1 - weights)) / match_count,
        displaced_fraction=int(np.sum(distances_m > _MATCH_TOLERANCE_M)) / match_count,
        back_fraction=back_fraction,
        strain=float(np.sqrt(np.mean(strains**2))),
        camera_offset_m=_measure_camera_offset(lateral_m),
        noise_m=noise_m,
    )


def _measure_outside_fraction(sight: Sight) -> float:
    labels = on_host(sight.window.labels)
    pixels = np.round(on_host(sight.projected)[:, None, :2] + _SILHOUETTE_OFFSETS_PX).astype(int)
    columns, rows = np.moveaxis(pixels, -1, 0)
    is_in_window = (columns >= 0) & (columns < labels.shape[1]) & (rows >= 0) & (rows < len(labels))
    is_background = labels[rows * is_in_window, columns * is_in_window] == BACKGROUND
    return float((is_background & is_in_window).all(1).mean())


def _measure_camera_offset(residuals_m: list[Points]) -> float:
    """The largest median residual of any camera, among those whose residuals agree with their median."""
    views = [each_m for each_m in residuals_m if len(each_m) >= _MIN_MATCH_COUNT]
    offsets_m = [0.0]
    for each_m in views if len(views) > 1 else []:
        median_m = np.median(each_m, axis=0)
        if np.median(np.linalg.norm(each_m - median_m, axis=1)) < _MATCH_TOLERANCE_M:
            offsets_m.append(float(np.linalg.norm(median_m)))
    return max(offsets_m)
