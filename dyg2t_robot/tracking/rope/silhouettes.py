"""A rope's masks as rays, and as points inside the rope."""

from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Bool, Float

from dyg2t_robot.perception.clouds import thin
from dyg2t_robot.perception.depth_view import DepthView
from dyg2t_robot.perception.foreground import Foreground
from dyg2t_robot.perception.labels import OBJECT, UNKNOWN, Labels, Mask, pixels_under
from dyg2t_robot.perception.morphology import compute_local_max, dilate_mask, find_window
from dyg2t_robot.perception.pixel_classes import EDGE
from dyg2t_robot.tracking.chain import Chain
from hardware.pinhole import Pinhole
from hardware.settings import Points
from hardware.transforms import unit

# Registration takes only the pixels near the medial axis: a chain would zigzag to cover a wide band.
AXIS_CENTRALITY = 0.5
_LIFT_SIGMAS, _MIN_CHAIN_LIFT_M = 4.0, 0.004
# How much a hanging rope falls within the width of a ramp.
_MAX_DROP_M = 0.02
_MIN_DESCENT = 0.05


@dataclass(frozen=True)
class Silhouette:
    """One camera's object pixels. Heights are 0 where depth does not show the pixel above its noise."""

    camera: Pinhole
    hidden: Mask
    directions: Float[np.ndarray, "pixels 3"]
    insets_m: Float[np.ndarray, " pixels"]  # distances from the outline
    local_max_insets_m: Float[np.ndarray, " pixels"]
    half_widths_m: Float[np.ndarray, " axis_pixels"]
    heights_m: Float[np.ndarray, " pixels"]
    local_max_heights_m: Float[np.ndarray, " pixels"]
    noise_m: float

    @classmethod
    def from_labels(cls, camera: Pinhole, labels: Labels, view: DepthView | None) -> "Silhouette":
        mask = labels == OBJECT
        window = find_window(mask, 1)
        rows, columns = np.nonzero(crop := mask[window])
        pixels = np.column_stack([columns + window[1].start, rows + window[0].start])
        heights_m = tops_m = np.zeros(len(rows))
        if view is not None and len(rows):
            is_reliable = view.raised[window] & ~view.near_arm[window] & (view.classes[window] != EDGE)
            image_m = view.heights_m[window] * (crop & is_reliable)
            heights_m, tops_m = image_m[crop], compute_local_max(image_m, view.ramp_px)[crop]
        hidden = labels == UNKNOWN
        if view is not None:
            is_clutter = hidden & view.raised
            margin = find_window(mask, view.ramp_px)
            is_clutter[margin] &= ~dilate_mask(mask[margin], view.ramp_px)
            hidden = (view.hidden | view.foreign | view.near_arm | is_clutter) & ~mask
        noise_m = 0.0 if view is None else view.noise.height_sigma_m
        rays = camera.rays_through(pixels)
        distances_px = cv2.distanceTransform(crop.astype(np.uint8), cv2.DIST_L2, 5)
        on_axis = distances_px[crop] == compute_local_max(distances_px, 1)[crop]
        half_widths_px = distances_px[crop][on_axis] - 0.5
        search_radius_px = round(float(np.median(half_widths_px))) + 1 if len(rows) else 1
        pixel_sizes_m = camera.pose[2, 3] / (-rays[:, 2]).clip(min=_MIN_DESCENT) / camera.fx
        return cls(
            camera=camera,
            hidden=hidden,
            directions=unit(rays),
            insets_m=distances_px[crop] * pixel_sizes_m,
            local_max_insets_m=compute_local_max(distances_px, search_radius_px)[crop] * pixel_sizes_m,
            half_widths_m=half_widths_px * pixel_sizes_m[on_axis],
            heights_m=heights_m,
            local_max_heights_m=tops_m,
            noise_m=noise_m,
        )

    def compute_interior_points(
        self, chain: Chain | float, min_centrality: float = 0.0
    ) -> tuple[Points, Points]:
        """Return a point inside the rope for each usable pixel, and the direction of its ray.

        `chain` is the expected rope, or only its radius in metres. A ray's point lies at the measured
        height where depth shows the rope lifted, and elsewhere at the height of the expected axis.
        """
        radius_m = chain.radius_m if isinstance(chain, Chain) else chain
        descents, heights_m = -self.directions[:, 2], np.full(len(self.directions), radius_m)
        lying_top_m = 2 * radius_m + _LIFT_SIGMAS * self.noise_m
        is_lifted = self.local_max_heights_m > lying_top_m
        min_heights_m = (self.local_max_heights_m - max(2 * radius_m, _MAX_DROP_M)).clip(min=lying_top_m / 2)
        is_measured = is_lifted & (self.heights_m > min_heights_m)
        is_usable = is_measured | ~is_lifted
        if isinstance(chain, Chain) and chain.nodes_m[:, 2].max() > radius_m + _MIN_CHAIN_LIFT_M:
            offsets_m = chain.nodes_m - self.camera.pose[:3, 3]
            misses_m2 = np.sum(offsets_m**2, axis=1) - (self.directions @ offsets_m.T) ** 2
            is_expected = misses_m2.min(1) < (radius_m + _MAX_DROP_M) ** 2
            heights_m[is_expected] = chain.nodes_m[misses_m2.argmin(1)[is_expected], 2]
            is_usable |= is_expected
        # A ray passes a tube's axis about this far behind the surface that it hits.
        heights_m[is_measured] = (self.heights_m - np.pi / 4 * radius_m * descents)[is_measured]
        # Two strands that touch form one wide silhouette, whose medial axis is that of neither.
        is_usable &= self.insets_m >= min_centrality * self.local_max_insets_m.clip(max=radius_m)
        is_usable &= descents > _MIN_DESCENT
        eye_m, directions = self.camera.pose[:3, 3], self.directions[is_usable]
        ranges_m = (heights_m[is_usable].clip(min=radius_m) - eye_m[2]) / directions[:, 2]
        return eye_m + ranges_m[:, None] * directions, directions

    def find_visible(self, points_m: Points) -> Bool[np.ndarray, " points"]:
        """Return which points project into the image, at a pixel that nothing occludes."""
        is_hidden, in_view = pixels_under(self.camera, self.hidden, points_m)
        return in_view & ~is_hidden


def extract_silhouettes(foreground: Foreground, cameras: dict[str, Pinhole]) -> list[Silhouette]:
    """Return a silhouette for each camera that has labels. With depth, the camera is the leveled one."""
    views = foreground.views
    return [
        Silhouette.from_labels(views[name].camera if views else cameras[name], labels, views.get(name))
        for name, labels in foreground.labels.items()
        if (labels != UNKNOWN).any()
    ]


def fuse_silhouettes(
    silhouettes: list[Silhouette], chain: Chain | float, voxel_m: float, min_centrality: float = 0.0
) -> Points:
    """Return the interior points of all cameras, at an even density."""
    clouds_m = [silhouette.compute_interior_points(chain, min_centrality)[0] for silhouette in silhouettes]
    return thin(np.concatenate([np.zeros((0, 3)), *clouds_m]), voxel_m)
