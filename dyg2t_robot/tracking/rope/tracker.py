"""The tracker stage for ropes."""

from dataclasses import replace

import numpy as np
import torch

from dyg2t_robot.episodes.recording import Snapshot
from dyg2t_robot.perception.foreground import Foreground
from dyg2t_robot.perception.labels import OBJECT, inside_masks
from dyg2t_robot.settings import Settings
from dyg2t_robot.tracking.chain import Chain
from dyg2t_robot.tracking.failure import Failure
from dyg2t_robot.tracking.followers import NodeFollower
from dyg2t_robot.tracking.registration import match
from dyg2t_robot.tracking.rope.confidence import assess_chain
from dyg2t_robot.tracking.rope.node_tracker import NodeTracker
from dyg2t_robot.tracking.rope.silhouette_fit import fit_rope
from dyg2t_robot.tracking.rope.silhouettes import Silhouette, extract_silhouettes
from dyg2t_robot.tracking.rope.tube_depth import render_tube_depth
from dyg2t_robot.tracking.stages import Estimate, Stage
from hardware.arrays import Array, beside
from hardware.pinhole import Pinhole
from hardware.settings import Points

# Gaussians that start on the fitted tube are already in place, and Adam would only scatter them.
_ON_SURFACE_RATE_SCALE = 0.2
# A carried rope slides along itself, which only its texture shows.
_GRASP_STEP_MULTIPLIER = 3


class NodeStage(Stage):
    """Registration moves the control nodes; then the images refine them through the Gaussians they carry."""

    def __init__(
        self,
        cameras: dict[str, Pinhole],
        settings: Settings,
        has_depth: bool,
        device: torch.device,
        model: Array,
    ) -> None:
        super().__init__(cameras, settings, has_depth, device, model)
        self._nodes: NodeTracker | None = None
        self._follower: NodeFollower | None = None

    def update(self, snapshot: Snapshot, seen: Foreground) -> Estimate | None:
        settings, silhouettes = self._settings, extract_silhouettes(seen.on_host, self._cameras)
        if self._nodes is None:
            if (detected := self._detect_rope(silhouettes)) is None:
                return None
            self._nodes = NodeTracker(detected, settings.track, settings.masks.voxel_m, self._model)
        evidence = self._nodes.update(silhouettes, snapshot.moving, snapshot.arm)
        chain, is_valid = self._nodes.chain, evidence.confidence >= settings.track.min_confidence
        if self._follower:
            start = self._follower.place(chain.nodes_m)
            if is_valid:
                nodes_m = self._follower.refine(
                    chain.nodes_m,
                    self._targets(snapshot, seen, start, False),
                    _GRASP_STEP_MULTIPLIER if self._nodes.fingers.held else 1,
                )
                self._nodes.chain = chain = replace(chain, nodes_m=nodes_m)
        elif settings.gaussians.drive == "nodes":
            surface = self._replace_depth(snapshot, seen, chain)
            position_rate_scale = _ON_SURFACE_RATE_SCALE if self._has_depth else 1.0
            fitted = self._fit(self._seeds(chain, seen), surface, seen, position_rate_scale)
            self._follower = NodeFollower(*fitted, chain.nodes_m, settings.gaussians, self._model)
        return Estimate(
            points_m=chain.surface(settings.track.points),
            confidence=evidence.confidence,
            shape=chain,
            gaussians=self._follower.gaussians if self._follower else None,
            gains=self._gains,
            held=self._nodes.fingers.held,
            camera_offset_m=evidence.camera_offset_m,
            failure=None if is_valid else evidence.describe_failure(),
        )

    def locate(self, seen: Foreground) -> Points | None:
        chain = fit_rope(extract_silhouettes(seen.on_host, self._cameras), self._settings.track)
        return None if chain is None else chain.surface(self._settings.track.points)

    def set_reference(self, foreground: Foreground) -> None:
        assert self._nodes is not None
        self._nodes.set_reference(extract_silhouettes(foreground, self._cameras))

    def _replace_depth(self, snapshot: Snapshot, foreground: Foreground, chain: Chain) -> Snapshot:
        """Return the snapshot with the chain's own depth, which keeps the Gaussians on its surface."""
        if not self._has_depth:
            return snapshot
        frames = {}
        for name, labels in foreground.on_host.labels.items():
            depth = render_tube_depth(self._cameras[name], chain, labels == OBJECT).astype(np.int32)
            frames[name] = replace(snapshot.frames[name], depth=beside(self._model, depth))
        return replace(snapshot, frames=frames)

    def _detect_rope(self, silhouettes: list[Silhouette]) -> Chain | None:
        """The first chain fixes the length for good, so both of its ends must be visible."""
        self.detection_failure = None
        if (chain := fit_rope(silhouettes, self._settings.track)) is None:
            return None
        evidence = assess_chain(chain, chain.length_m, silhouettes)
        if evidence.confidence < self._settings.track.min_confidence:
            self.detection_failure = evidence.describe_failure()
        elif np.isnan(evidence.overhangs_m).any():
            self.detection_failure = Failure(
                "occlusion", "an end of the rope is hidden or outside the image in every camera"
            )
        return None if self.detection_failure else chain

    def _seeds(self, chain: Chain, seen: Foreground) -> Points:
        """The fitted tube, its unseen side included; or the volume inside the masks."""
        tube_m = chain.surface(
            int(4 * np.pi * chain.radius_m * chain.length_m / self._settings.gaussians.spacing_m**2)
        )
        if self._has_depth:
            return tube_m
        tube_m = tube_m[tube_m[:, 2] > 0.2 * chain.radius_m]
        around_m = self._rng.normal(np.repeat(tube_m, 2, axis=0), chain.radius_m / 3)
        around_m = around_m[match(around_m, chain.nodes_m).distance_m < 1.3 * chain.radius_m]
        inside_m = around_m[inside_masks(around_m, self._cameras, seen.labels)]
        return inside_m if len(inside_m) > len(tube_m) / 4 else tube_m
