"""Tests fitted Gaussians against the masks, the colors and the rest shape, and diagnoses a failed fit."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

from dyg2t_robot.episodes.recording import Snapshot
from dyg2t_robot.gaussians.model import Gaussians
from dyg2t_robot.perception.labels import OBJECT, UNKNOWN
from dyg2t_robot.tracking.failure import Failure
from dyg2t_robot.tracking.gaussian.view_comparison import ViewComparison
from hardware.arrays import on_host

# Each measure gives a confidence of 0.5 at its limit.
_MAX_MISMATCH = 0.12
_MAX_OCCLUDED_FRACTION = 0.65
_MAX_STRAIN = 0.15
_MAX_COLOR_ERROR_INCREASE = 0.15
# Limits for the diagnosis of a frame that has already failed. Colors range from 0 to 1.
_MAX_NOISE, _MAX_ILLUMINATION_RATIO, _MIN_SCENE_CORRELATION = 0.05, 1.3, 0.7
_MATCHING_COLOR_ERROR = 0.1
_MIN_OFFSET_PX = 3.0
# A view that shows less of the object says too little about its own calibration.
MIN_VISIBLE_FRACTION = 0.8
# Nearer neighbors would measure the jitter of single Gaussians rather than the body's deformation.
_STRAIN_NEIGHBOR_RANKS = [32, 64, 128]


@dataclass(frozen=True)
class FitQuality:
    mismatch: float  # 1 - agreement of silhouettes and masks
    occluded_fraction: float  # of the silhouette, in the two best views
    strain: float  # mean relative change of the distances between neighboring Gaussians
    color_error_increase: float  # over the first frame's mean absolute error

    @property
    def confidence(self) -> float:
        ratio = max(
            self.mismatch / _MAX_MISMATCH,
            self.occluded_fraction / _MAX_OCCLUDED_FRACTION,
            self.strain / _MAX_STRAIN,
            self.color_error_increase / _MAX_COLOR_ERROR_INCREASE,
        )
        return 1 / (1 + ratio**4)


class FitValidator:
    """Compares later fits with the first frame's, which defines the rest shape and the colors."""

    def __init__(self, gaussians: Gaussians, views: list[ViewComparison], snapshot: Snapshot) -> None:
        points_m = on_host(gaussians.means_m)
        ranks = np.minimum(_STRAIN_NEIGHBOR_RANKS, len(points_m)).tolist()
        self._rest_distances_m, self._neighbors = KDTree(points_m).query(points_m, ranks)
        self._required_view_count = 2 if len(views) > 1 else 1  # two triangulate
        self._initial_mismatch = _measure_mismatch(views)
        self._initial_color_error = _measure_color_error(views)
        self._thumbnails = {name: _create_thumbnail(frame.rgb) for name, frame in snapshot.frames.items()}

    def measure_quality(self, gaussians: Gaussians, views: list[ViewComparison]) -> FitQuality:
        points_m = on_host(gaussians.means_m)
        distances_m = np.linalg.norm(points_m[self._neighbors] - points_m[:, None], axis=-1)
        strain = np.abs(distances_m - self._rest_distances_m).sum() / self._rest_distances_m.sum()
        fractions = [view.visible_fraction for view in views]
        best_fractions = sorted([*fractions, 0.0, 0.0], reverse=True)[: self._required_view_count]
        return FitQuality(
            _measure_mismatch(views),
            float(1 - np.mean(best_fractions)),
            float(strain),
            _measure_color_error(views) - self._initial_color_error,
        )

    def diagnose_failure(
        self, quality: FitQuality, views: list[ViewComparison], snapshot: Snapshot
    ) -> Failure:
        """Image faults come first, because they also corrupt the labels that the other tests read."""
        return (
            _diagnose_noise(views)
            or self._diagnose_illumination(snapshot)
            or _diagnose_occlusion(quality, views)
            or _diagnose_calibration(views)
            or self._diagnose_first_frame()
            or _diagnose_fit(quality)
        )

    def _diagnose_first_frame(self) -> Failure | None:
        """The first frame's shape is free, so a mismatch there lies between the cameras."""
        if self._required_view_count < 2 or self._initial_mismatch < _MAX_MISMATCH:
            return None
        return Failure(
            "calibration",
            f"no single volume fits the first frame's masks: mismatch {self._initial_mismatch:.0%} (limit "
            f"{_MAX_MISMATCH:.0%}); check the cameras' poses, and that each mask covers the whole object",
        )

    def _diagnose_illumination(self, snapshot: Snapshot) -> Failure | None:
        for name, frame in snapshot.frames.items():
            current = _create_thumbnail(frame.rgb)
            initial = self._thumbnails.get(name, current)
            ratio = np.exp(np.abs(np.log(np.median((current + 1) / (initial + 1), axis=(0, 1)))).max())
            # A covered camera also changes in brightness, but it no longer shows the scene.
            correlation = cv2.matchTemplate(current, initial, cv2.TM_CCOEFF_NORMED).item()
            if ratio > _MAX_ILLUMINATION_RATIO and correlation > _MIN_SCENE_CORRELATION:
                return Failure(
                    "color",
                    f"the illumination in camera {name!r} differs from the first frame's by a factor of "
                    f"{ratio:.1f} (limit {_MAX_ILLUMINATION_RATIO}); fix the exposure and the white balance",
                )
        return None


def compute_view_weights(views: list[ViewComparison]) -> np.ndarray:
    """Down-weights the cameras that agree less with the fit than the median one. Two have no majority."""
    agreements = np.array([view.agreement for view in views])
    if len(views) < 3:
        return np.ones(len(views))
    return np.minimum((agreements + 0.01) / (np.median(agreements) + 0.01), 1) ** 4


def _diagnose_noise(views: list[ViewComparison]) -> Failure | None:
    for view in views:
        # Differences between adjacent pixels have a median of 0.95 standard deviations.
        noise = np.median(np.abs(np.diff(view.observed_rgb, axis=1))) / 0.95
        if noise > _MAX_NOISE:
            return Failure(
                "noise",
                f"camera {view.name!r} has a noise of {noise:.0%} of full scale (limit {_MAX_NOISE:.0%})",
            )
    return None


def _diagnose_occlusion(quality: FitQuality, views: list[ViewComparison]) -> Failure | None:
    if quality.occluded_fraction < _MAX_OCCLUDED_FRACTION:
        if any((view.labels == OBJECT).any() for view in views):
            return None
        return Failure("occlusion", f"none of the {len(views)} cameras shows a pixel of the object")
    errors = [view.color_errors[view.silhouette & (view.labels == UNKNOWN)] for view in views]
    if sum(map(len, errors)) and (error := np.median(np.concatenate(errors))) < _MATCHING_COLOR_ERROR:
        return Failure(
            "color",
            f"another moving body has the object's colors: they differ by {error:.0%} of full scale "
            f"(minimum {_MATCHING_COLOR_ERROR:.0%})",
        )
    return Failure(
        "occlusion",
        f"{quality.occluded_fraction:.0%} of the object is occluded in the best views "
        f"(limit {_MAX_OCCLUDED_FRACTION:.0%})",
    )


def _diagnose_calibration(views: list[ViewComparison]) -> Failure | None:
    """Tests whether each view fits after an image offset that no translation of the object explains."""
    visible = [view for view in views if view.visible_fraction > MIN_VISIBLE_FRACTION]
    if len(visible) < 2:
        return None
    offsets_px, agreements = zip(*(view.estimate_offset() for view in visible), strict=True)
    jacobian, stacked_px = np.vstack([view.jacobian_px_per_m for view in visible]), np.concatenate(offsets_px)
    residuals_px = stacked_px - jacobian @ np.linalg.lstsq(jacobian, stacked_px)[0]
    lengths_px = np.linalg.norm(residuals_px.reshape(-1, 2), axis=1)
    if lengths_px.max() < _MIN_OFFSET_PX or np.mean(agreements) < 1 - _MAX_MISMATCH:
        return None
    return Failure(
        "calibration",
        f"camera {visible[lengths_px.argmax()].name!r} shows the object {lengths_px.max():.0f} px from where "
        f"the cameras jointly put it (limit {_MIN_OFFSET_PX:.0f} px); check the cameras' poses",
    )


def _diagnose_fit(quality: FitQuality) -> Failure:
    if quality.color_error_increase > _MAX_COLOR_ERROR_INCREASE and quality.mismatch < _MAX_MISMATCH:
        return Failure(
            "color",
            f"the object's color error has grown by {quality.color_error_increase:.0%} of full scale "
            f"since the first frame (limit {_MAX_COLOR_ERROR_INCREASE:.0%})",
        )
    return Failure(
        "shape",
        f"the first frame's shape does not fit the masks: mismatch {quality.mismatch:.0%} "
        f"(limit {_MAX_MISMATCH:.0%}), strain {quality.strain:.0%} (limit {_MAX_STRAIN:.0%})",
    )


def _measure_mismatch(views: list[ViewComparison]) -> float:
    weights = compute_view_weights(views) * [view.visible_fraction for view in views]
    return float(1 - np.dot(weights, [view.agreement for view in views]) / max(weights.sum(), 1e-9))


def _measure_color_error(views: list[ViewComparison]) -> float:
    pixel_count = sum(view.matched.sum() for view in views)
    return float(sum(view.color_errors[view.matched].sum() for view in views) / max(pixel_count, 1))


def _create_thumbnail(rgb: np.ndarray) -> np.ndarray:
    return cv2.resize(on_host(rgb), (32, 32), interpolation=cv2.INTER_AREA).astype(np.float32)
