"""Registers a rope's control nodes to each frame's silhouettes, from a velocity-predicted start."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dyg2t_robot.settings import TrackSettings
from dyg2t_robot.tracking.chain import Chain
from dyg2t_robot.tracking.fingers import Fingers
from dyg2t_robot.tracking.registration import Pin, register
from dyg2t_robot.tracking.rope.confidence import RopeEvidence, assess_chain
from dyg2t_robot.tracking.rope.measurement import combine_overhangs, measure_views
from dyg2t_robot.tracking.rope.silhouette_fit import fit_rope
from dyg2t_robot.tracking.rope.silhouettes import AXIS_CENTRALITY, Silhouette, fuse_silhouettes
from hardware.arrays import Array, beside
from hardware.protocols import ArmState
from hardware.settings import Points
from hardware.tube import arc_lengths, resample

_MAX_LENGTH_CHANGE = 0.1
_GRASP_VELOCITY_SCALE = 0.6  # Towing from the pin predicts a part of the motion.
_SEARCH_BELOW_CONSISTENCY = 0.85
# By how much confidence another hypothesis must exceed the default one.
_CLEAR_MARGIN, _MISSED_GRASP_MARGIN = 0.1, 0.02
# A mostly hidden chain has low confidence, but is still the best estimate if it explains what is visible.
_MIN_SUPPORTED_FRACTION, _MIN_EXPLAINED_FRACTION = 0.2, 0.7


class _Hypothesis(NamedTuple):
    chain: Chain
    evidence: RopeEvidence


class NodeTracker:
    def __init__(self, chain: Chain, settings: TrackSettings, voxel_m: float, like: Array) -> None:
        """`chain` gives the rest lengths. Registration runs on arrays of `like`'s library and device."""
        self.chain, self.fingers = chain, Fingers()
        self._settings, self._voxel_m, self._like = settings, voxel_m, like
        self._rest_m, self._rest_length_m = np.diff(arc_lengths(chain.nodes_m)), chain.length_m
        self._velocity_m, self._ungrasped = np.zeros_like(chain.nodes_m), chain
        self._undetected_ends_m = np.zeros(2)
        self._silhouettes: list[Silhouette] = []

    def update(
        self, silhouettes: list[Silhouette], moving: bool, arm: ArmState | None = None
    ) -> RopeEvidence:
        """Move `chain` onto the silhouettes. A lost chain stays where it was last seen."""
        previous = self.chain
        self._silhouettes = silhouettes
        start_m = previous.nodes_m + self._velocity_m * moving
        chain, evidence = self._follow_grasp(start_m, arm) or self._register(start_m)
        self._velocity_m = self._settings.velocity_kept * (chain.nodes_m - previous.nodes_m) * moving
        if self.fingers.held:
            self.chain, self._velocity_m = chain, _GRASP_VELOCITY_SCALE * self._velocity_m
            return evidence
        redetected = self._redetect() if evidence.consistency < _SEARCH_BELOW_CONSISTENCY else None
        if redetected and redetected.evidence.confidence > evidence.confidence + _CLEAR_MARGIN:
            chain, evidence = redetected
            self._velocity_m[:] = 0
        if evidence.confidence >= self._settings.min_confidence or (
            evidence.supported_fraction > _MIN_SUPPORTED_FRACTION
            and evidence.explained_fraction > _MIN_EXPLAINED_FRACTION
        ):
            self.chain = chain
        else:
            self._velocity_m[:] = 0
        return evidence

    def set_reference(self, silhouettes: list[Silhouette]) -> None:
        """Record how much of each end is missing from these silhouettes of the rope as it lies."""
        overhangs_m = combine_overhangs(measure_views(silhouettes, self.chain))
        self._undetected_ends_m = -np.nan_to_num(overhangs_m).clip(max=0)

    def _assess(self, chain: Chain) -> _Hypothesis:
        evidence = assess_chain(chain, self._rest_length_m, self._silhouettes)
        excused_m = (-evidence.overhangs_m).clip(0, self._undetected_ends_m)
        return _Hypothesis(chain, replace(evidence, overhangs_m=evidence.overhangs_m + excused_m))

    def _register(self, start_m: Points, pin: Pin | None = None) -> _Hypothesis:
        chain = Chain(start_m, self.chain.radius_m)
        # The points of a lifted rope depend on its expected height, so they are computed again.
        for _ in range(1 if pin is None else 2):
            cloud_m = beside(self._like, self._compute_axis_cloud(chain))
            nodes_m = register(
                cloud_m, chain.nodes_m, chain.radius_m, self._rest_m, self._settings, True, pin
            )
            chain = Chain(nodes_m, chain.radius_m)
        return self._assess(chain)

    def _compute_axis_cloud(self, chain: Chain) -> Points:
        # The fingers hide a part of a grasped rope, so more of the rest is needed.
        min_centrality = AXIS_CENTRALITY / 2 if self.fingers.held else AXIS_CENTRALITY
        return fuse_silhouettes(self._silhouettes, chain, self._voxel_m, min_centrality)

    def _follow_grasp(self, start_m: Points, arm: ArmState | None) -> _Hypothesis | None:
        """Return the chain in the fingers, or where they have just lost it. None if they hold nothing."""
        if not self.fingers.held:
            self._ungrasped = self.chain
        if (pin_m := self.fingers.expect(arm, self.chain.nodes_m)) is None or self.fingers.point is None:
            return None
        pin = Pin(self.fingers.point, pin_m)
        grasped = self._register(pin.tow(start_m, self._rest_m), pin)
        best, _ = max(
            (grasped, 0.0),
            (self._assess(self._ungrasped), _MISSED_GRASP_MARGIN),
            (self._register(self.chain.nodes_m), _CLEAR_MARGIN),
            key=lambda candidate: candidate[0].evidence.confidence - candidate[1],
        )
        is_held = self.fingers.confirm(pin_m, best.chain.nodes_m, self._compute_axis_cloud(best.chain))
        return grasped if is_held else best

    def _redetect(self) -> _Hypothesis | None:
        """Fit the rope with no prior, and give it the direction that moves the nodes least."""
        detected = fit_rope(self._silhouettes, self._settings)
        if detected is None or abs(detected.length_m / self._rest_length_m - 1) > _MAX_LENGTH_CHANGE:
            return None
        nodes_m = resample(detected.nodes_m, len(self.chain.nodes_m))
        directions_m = nodes_m, nodes_m[::-1].copy()
        return self._register(
            min(directions_m, key=lambda start_m: float(np.linalg.norm(start_m - self.chain.nodes_m)))
        )
