"""Compares a rendering of the Gaussians with one camera's image and labels."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from jaxtyping import Float

from dyg2t_robot.episodes.recording import Snapshot
from dyg2t_robot.gaussians.model import Gaussians
from dyg2t_robot.gaussians.render import render
from dyg2t_robot.perception.labels import BACKGROUND, OBJECT, UNKNOWN, Labels, Mask
from dyg2t_robot.tracking.targets import Gains, Target
from hardware.arrays import on_host

Colors = Float[np.ndarray, "height width 3"]

_KERNEL = np.ones((3, 3), np.uint8)
_MAX_OFFSET_PX = 32


@dataclass(frozen=True)
class ViewComparison:
    """The arrays cover a window around the object. Colors range from 0 to 1."""

    name: str
    labels: Labels
    observed_rgb: Colors
    rendered_rgb: Colors
    silhouette: Mask
    jacobian_px_per_m: Float[np.ndarray, "2 3"]  # of the projection, at the Gaussians' centroid

    @cached_property
    def matched(self) -> Mask:
        return self.silhouette & (self.labels == OBJECT)

    @cached_property
    def agreement(self) -> float:
        """Intersection over union of silhouette and mask, on known pixels, with a tolerance of one pixel."""
        return self.measure_agreement(self.silhouette)

    @property
    def visible_fraction(self) -> float:
        return float((self.silhouette & (self.labels != UNKNOWN)).sum() / max(self.silhouette.sum(), 1))

    @property
    def color_errors(self) -> Float[np.ndarray, "height width"]:
        return np.abs(self.observed_rgb - self.rendered_rgb).mean(-1)

    def measure_agreement(self, silhouette: Mask) -> float:
        mask = self.labels == OBJECT
        excess = silhouette & (self.labels == BACKGROUND) & (cv2.dilate(mask.view(np.uint8), _KERNEL) == 0)
        missing = mask & (cv2.dilate(silhouette.view(np.uint8), _KERNEL) == 0)
        matched_count = (silhouette & mask).sum()
        return float(matched_count / max(matched_count + excess.sum() + missing.sum(), 1))

    def estimate_offset(self) -> tuple[Float[np.ndarray, "2"], float]:
        """The shift in columns and rows that best aligns the silhouette, and the agreement after it."""
        scores = (self.labels == OBJECT).astype(np.float32) - (self.labels == BACKGROUND)
        scores = np.pad(scores, _MAX_OFFSET_PX, constant_values=-1)
        correlation = cv2.matchTemplate(scores, self.silhouette.astype(np.float32), cv2.TM_CCORR)
        offset_px = np.array(cv2.minMaxLoc(correlation)[3], float) - _MAX_OFFSET_PX
        transform = np.column_stack([np.eye(2), offset_px])
        shifted = cv2.warpAffine(self.silhouette.view(np.uint8), transform, self.silhouette.shape[::-1])
        return offset_px, self.measure_agreement(shifted > 0)


def compare_views(
    gaussians: Gaussians,
    gains: Gains,
    targets: list[Target],
    names: list[str],
    snapshot: Snapshot,
    labels: dict[str, Labels],
) -> list[ViewComparison]:
    """One comparison for each target. `names` lists the cameras in the order of `Target.index`."""
    comparisons, centroid_m = [], np.append(on_host(gaussians.means_m.mean(0)), 1)
    for target, rendering in zip(targets, render(gaussians, [t.view for t in targets]), strict=True):
        name, window = names[target.index], (target.view.rows, target.view.columns)
        alpha = rendering[..., 4:]
        rendered_rgb = on_host(rendering[..., :3] * gains[target.index].exp() / alpha.clamp(min=0.5))
        observed_rgb = on_host(snapshot.frames[name].rgb[window]) / np.float32(255)
        silhouette = on_host(alpha[..., 0] > 0.5)
        projection = on_host(target.projection)
        projected = projection @ centroid_m
        jacobian = (
            projection[:2, :3] - np.outer(projected[:2] / projected[2], projection[2, :3])
        ) / projected[2]
        comparisons.append(
            ViewComparison(name, labels[name][window], observed_rgb, rendered_rgb, silhouette, jacobian)
        )
    return comparisons
