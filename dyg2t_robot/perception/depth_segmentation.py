"""Segments the object in RGB-D frames, with no learned weights."""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np

from calibration.record import Calibration
from dyg2t_robot.episodes.recording import Snapshot
from dyg2t_robot.perception.camera_motion import TextureMonitor
from dyg2t_robot.perception.clouds import thin
from dyg2t_robot.perception.depth_view import DepthAnalyzer, DepthView
from dyg2t_robot.perception.foreground import Foreground
from dyg2t_robot.perception.labels import BACKGROUND, OBJECT, UNKNOWN, Labels, Mask, as_labels
from dyg2t_robot.perception.mesh_cloud import compute_surface_points
from dyg2t_robot.perception.morphology import close_mask, dilate_mask
from dyg2t_robot.perception.pixel_classes import Capsules
from dyg2t_robot.perception.pixel_labeler import PixelLabeler
from dyg2t_robot.perception.projection import render_points
from dyg2t_robot.perception.proposals import propose_by_color, propose_by_depth, select_raised
from dyg2t_robot.perception.scene import outside, watched_region
from dyg2t_robot.settings import Settings
from dyg2t_robot.threads import each
from hardware.settings import Box, Points

Views = dict[str, DepthView]

_MAX_USUAL_RESIDUAL_M, _MISCALIBRATED_MARGIN_SCALE = 0.0035, 3.0
_MIN_SEED_PIXELS = 20
_SURFACE_SPACING_M = 0.008


class DepthSegmenter:
    def __init__(self, calibration: Calibration, settings: Settings) -> None:
        self._calibration, self._settings, self._body = calibration, settings.masks, settings.track.body
        region = watched_region(settings.rig)
        if calibration.mount is not None:
            # A tight fence limits the tool, and the object may still lie anywhere in the workspace.
            corners_m = np.vstack([region.corners, settings.rig.workspace.corners])
            region = Box(low=corners_m.min(0).tolist(), high=corners_m.max(0).tolist())
        self.analyzers = {
            name: DepthAnalyzer(name, camera, region, settings.masks)
            for name, camera in calibration.cameras.items()
        }
        self.labelers: dict[str, PixelLabeler] = {}
        self.camera_offset_m = 0.0  # how far the cameras disagreed about the object in the first frame
        self._monitors: dict[str, TextureMonitor] = {}

    def analyze_snapshot(self, snapshot: Snapshot) -> Views:
        arm = None
        if snapshot.arm:
            arm = Capsules(*self._calibration.kinematics().capsules(snapshot.arm.joints_rad, 0, 0))
        frames = snapshot.frames
        each(lambda name: self.analyzers[name].initialize_table(frames[name]), frames)
        # Each measure shows only a part of a camera's error, and the tool is nearer to it than the table.
        margin_m = _MISCALIBRATED_MARGIN_SCALE * self.measure_miscalibration_m()
        views = each(lambda name: self.analyzers[name].analyze_frame(frames[name], arm, margin_m), frames)
        return dict(zip(snapshot.frames, views, strict=True))

    def measure_miscalibration_m(self) -> float:
        """Return the largest error that any camera shows, or 0 if all are as small as depth's own bias."""
        tables = (analyzer.table for analyzer in self.analyzers.values())
        residual_m = max((table.noise.table_residual_m for table in tables if table), default=0.0)
        error_m = max(residual_m, self.camera_offset_m)
        return error_m if error_m > _MAX_USUAL_RESIDUAL_M else 0.0

    def propose_masks(self, views: Views) -> Iterator[dict[str, Mask]]:
        """Yield candidate masks for a first frame. Depth alone comes last, for a table of many colors."""
        if self._settings.by_colour:
            masks = {name: propose_by_color(view, self._body) for name, view in views.items()}
            raised = {name: select_raised(view, masks[name]) for name, view in views.items()}
            # A flat strand may be a line on the table, so one that depth confirms comes first.
            if self._body == "chain" and any((raised[name] != masks[name]).any() for name in views):
                yield raised
            yield masks
        yield {name: propose_by_depth(view) for name, view in views.items()}

    def learn_colors(self, views: Views, masks: dict[str, Mask], object_m: Points | None) -> None:
        """Learn each camera's colors from its mask, near the surface points `object_m` if they are given.

        A camera with no mask learns from the pixels that `object_m` covers.
        """
        for name, view in views.items():
            seed = masks.get(name)
            if object_m is not None:
                spacing_px = round(_SURFACE_SPACING_M * view.camera.fx / abs(view.camera.pose[2, 3]))
                silhouette = close_mask(render_points(view.camera, object_m), spacing_px) & ~view.hidden
                seed = silhouette if seed is None else seed & dilate_mask(silhouette, view.ramp_px)
            if seed is not None and seed.sum() >= _MIN_SEED_PIXELS:
                self.labelers[name] = PixelLabeler(view, seed, self._body, self._settings.by_colour)

    def segment_views(self, views: Views, masks: dict[str, Mask], obstacles: Sequence[Box]) -> Foreground:
        """Label every view. Where `masks` has one for a camera, it is the object's outline there."""

        def segment_view(name: str) -> tuple[Labels, Points, bool]:
            view, labels = views[name], self._label_view(name, views[name], masks.get(name))
            has_moved = view.is_table_displaced or self._detect_texture_motion(name, view, labels)
            if has_moved:
                labels[:] = UNKNOWN
            if obstacles:
                pixels = np.flatnonzero(labels == OBJECT)
                labels.ravel()[pixels[~outside(view.compute_points(pixels), obstacles)]] = UNKNOWN
            return labels, compute_surface_points(view, labels == OBJECT, self._body == "sheet"), has_moved

        labels, clouds_m, have_moved = zip(*each(segment_view, views), strict=True)
        cloud_m = thin(np.concatenate(clouds_m), self._settings.voxel_m)
        return Foreground(
            dict(zip(views, labels, strict=True)), cloud_m, views, tuple(compress(views, have_moved))
        )

    def _label_view(self, name: str, view: DepthView, mask: Mask | None) -> Labels:
        if mask is not None:
            return as_labels(mask, ~view.hidden & ~view.core)
        if name in self.labelers:
            return self.labelers[name].label_pixels(view)
        return np.full(view.classes.shape, UNKNOWN, np.uint8)

    def _detect_texture_motion(self, name: str, view: DepthView, labels: Labels) -> bool:
        if name not in self.labelers:
            return False
        background = (labels == BACKGROUND) & view.over_region
        if name not in self._monitors:
            self._monitors[name] = TextureMonitor(view.rgb, background)
        return self._monitors[name].detect_motion(view.rgb, background)
