"""The tracker stage for Gaussians that no chain or mesh drives."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from dyg2t_robot.episodes.recording import Snapshot
from dyg2t_robot.gaussians.model import Gaussians
from dyg2t_robot.perception.clouds import clusters
from dyg2t_robot.perception.foreground import Foreground
from dyg2t_robot.perception.scene import watched_region
from dyg2t_robot.tracking.gaussian.confidence import MIN_VISIBLE_FRACTION, FitValidator, compute_view_weights
from dyg2t_robot.tracking.gaussian.deformation_field import DeformationFieldTracker
from dyg2t_robot.tracking.gaussian.per_gaussian import PerGaussianTracker
from dyg2t_robot.tracking.gaussian.view_comparison import ViewComparison, compare_views
from dyg2t_robot.tracking.gaussian.visual_hull import Silhouettes, reconcile_silhouettes, shift_camera
from dyg2t_robot.tracking.stages import Estimate, Stage
from dyg2t_robot.tracking.targets import Target, image_loss
from hardware.settings import Points

_CLUSTER_GAP_M = 0.03
_MIN_SEED_COUNT = 10
_YAW_HYPOTHESIS_COUNT = 12
# A camera with less weight gets an image offset, if that restores this agreement.
_OUTLIER_WEIGHT, _RESTORED_AGREEMENT = 0.5, 0.85


class FreeStage(Stage):
    """Tracks any object that the masks show. Its most opaque Gaussians are the tracks."""

    _tracker: PerGaussianTracker | None = None
    _rejected_fit: Gaussians | None = None  # the preceding frame's, if its confidence was too low

    def update(self, snapshot: Snapshot, seen: Foreground) -> Estimate | None:
        if self._tracker is None:
            return self._initialize_tracker(snapshot, seen)
        tracker, was_valid = self._tracker, self._rejected_fit is None
        fitted = self._choose_initial_pose(tracker, snapshot, seen)
        targets = self._targets(snapshot, seen, fitted, True)
        if any(target.wanted.any() for target in targets):
            weighted = [target.scale_weight(self._view_weights.get(target.index, 1.0)) for target in targets]
            fitted = tracker.fit_frame(fitted, weighted)
        views = self._compare_views(fitted, targets, snapshot, seen)
        estimate = self._validate_fit(fitted, views, snapshot)
        self._rejected_fit = fitted if estimate.failure else None
        if estimate.failure:
            return replace(
                estimate, points_m=self._get_tracks(tracker.gaussians), gaussians=tracker.gaussians
            )
        tracker.accept_fit(fitted, was_valid)
        self._update_cameras(targets, views)
        return estimate

    def locate(self, seen: Foreground) -> Points | None:
        if self._has_depth:
            points_m = next(iter(clusters(seen.on_host.cloud_m, _CLUSTER_GAP_M)), seen.on_host.cloud_m)
        else:
            corners_m = watched_region(self._settings.rig).corners
            points_m = Silhouettes(self._cameras, seen.labels).sample_hull(corners_m, self._rng)
        return points_m if len(points_m) >= _MIN_SEED_COUNT else None

    def _initialize_tracker(self, snapshot: Snapshot, seen: Foreground) -> Estimate | None:
        if not self._has_depth:
            corners_m = watched_region(self._settings.rig).corners
            reconciled = reconcile_silhouettes(Silhouettes(self._cameras, seen.labels), corners_m, self._rng)
            self._cameras, seen = reconciled.cameras, replace(seen, labels=reconciled.labels)
        if (seeds_m := self.locate(seen)) is None:
            return None
        gaussians, gains = self._fit(seeds_m, snapshot, seen)
        settings = self._settings.gaussians
        if settings.drive == "free":
            self._tracker = PerGaussianTracker(gaussians, gains, settings, self._rng)
        else:
            # One camera hardly observes motion along its rays.
            is_planar = len(seen.labels) == 1
            self._tracker = DeformationFieldTracker(gaussians, gains, settings, self._rng, is_planar)
        self._track_indices = gaussians.opacities.argsort(descending=True)[: self._settings.track.points]
        self._view_weights: dict[int, float] = {}
        views = self._compare_views(gaussians, self._targets(snapshot, seen, gaussians, True), snapshot, seen)
        self._validator = FitValidator(gaussians, views, snapshot)
        return self._validate_fit(gaussians, views, snapshot)

    def _choose_initial_pose(
        self, tracker: PerGaussianTracker, snapshot: Snapshot, seen: Foreground
    ) -> Gaussians:
        """The hypothesis with the least image loss. A lost object may have moved and turned arbitrarily."""
        hypotheses = [tracker.gaussians]
        if self._rejected_fit is not None:
            hypotheses.append(self._rejected_fit)
            if (points_m := self.locate(seen)) is not None:
                yaws_rad = np.linspace(0, 2 * np.pi, _YAW_HYPOTHESIS_COUNT, endpoint=False)
                hypotheses += [_move_gaussians(tracker.gaussians, points_m.mean(0), yaw) for yaw in yaws_rad]
        elif snapshot.moving:
            hypotheses.append(tracker.extrapolate_motion())
        if len(hypotheses) == 1 or not (targets := self._targets(snapshot, seen, hypotheses[-1], True)):
            return hypotheses[0]
        gains = self._gains
        assert gains is not None
        return min(hypotheses, key=lambda h: float(image_loss(h, targets, gains, self._settings.gaussians)))

    def _compare_views(
        self, gaussians: Gaussians, targets: list[Target], snapshot: Snapshot, seen: Foreground
    ) -> list[ViewComparison]:
        assert self._gains is not None
        return compare_views(
            gaussians, self._gains, targets, list(self._cameras), snapshot, seen.on_host.labels
        )

    def _validate_fit(
        self, gaussians: Gaussians, views: list[ViewComparison], snapshot: Snapshot
    ) -> Estimate:
        quality = self._validator.measure_quality(gaussians, views)
        is_valid = quality.confidence >= self._settings.track.min_confidence
        failure = None if is_valid else self._validator.diagnose_failure(quality, views, snapshot)
        points_m = self._get_tracks(gaussians)
        return Estimate(points_m, quality.confidence, None, gaussians, self._gains, failure=failure)

    def _update_cameras(self, targets: list[Target], views: list[ViewComparison]) -> None:
        """Sets the next frame's view weights, and realigns a camera that the others outvote."""
        for target, view, weight in zip(targets, views, compute_view_weights(views), strict=True):
            self._view_weights[target.index] = float(weight)
            if weight < _OUTLIER_WEIGHT and view.visible_fraction > MIN_VISIBLE_FRACTION:
                offset_px, agreement = view.estimate_offset()
                if agreement > _RESTORED_AGREEMENT:
                    self._cameras = self._cameras | {
                        view.name: shift_camera(self._cameras[view.name], offset_px)
                    }

    def _get_tracks(self, gaussians: Gaussians) -> Points:
        return gaussians.means_m[self._track_indices].double().cpu().numpy()


def _move_gaussians(gaussians: Gaussians, centroid_m: np.ndarray, yaw_rad: float) -> Gaussians:
    means_m = gaussians.means_m
    rotation = means_m.new_tensor(Rotation.from_euler("z", yaw_rad).as_matrix())
    moved_m = (means_m - means_m.mean(0)) @ rotation.T + means_m.new_tensor(centroid_m)
    return replace(gaussians, means_m=moved_m, rotations=rotation @ gaussians.rotations)
