"""Moves the first frame's Gaussians with the control nodes of a rope."""

from dataclasses import replace

import numpy as np
import torch

from dyg2t_robot.gaussians.model import Gaussians, Rotations, upright_frames
from dyg2t_robot.settings import GaussianSettings
from dyg2t_robot.tracking.priors import Positions, Priors
from dyg2t_robot.tracking.registration import given_way, match
from dyg2t_robot.tracking.targets import Gains, Target, curvatures, drawn_tiles, loss_of
from hardware.arrays import Array, beside, lengths, on_host
from hardware.settings import Points

_LONGEST_STEP_M = 0.003
# The drawing's own speckle counts as contrast, most of all along the rope. Line searches gave these shares.
_TRUE_CURVATURE = (0.25, 0.5, 0.5)
# Registration errs in much the same way in the next frame, so most of a correction is a good start there.
_CORRECTION_KEPT = 0.8
_USUAL_VIEWS = 4


class NodeFollower:
    """Each Gaussian rides at a fixed place in the frame of its point on the chain of control nodes."""

    def __init__(
        self,
        gaussians: Gaussians,
        gains: Gains,
        nodes_m: Points,
        settings: GaussianSettings,
        model: Array = None,
    ) -> None:
        """The steps are solved with arrays of `model`'s kind: numpy's, unless it is a tensor."""
        self._model = model
        self._gains, self._settings, self._count = gains, settings, len(gaussians)
        found, identity = match(gaussians.means_m.double().cpu().numpy(), nodes_m), np.eye(len(nodes_m))
        along = found.along[:, None]
        # The last rows are the nodes themselves, whose frames the priors need.
        blend = np.vstack(
            [(1 - along) * identity[found.segment] + along * identity[found.segment + 1], identity]
        )
        self._blend = gaussians.means_m.new_tensor(np.vstack([blend, blend @ np.gradient(identity, axis=0)]))
        anchors_m, frames = self._anchors(gaussians.means_m.new_tensor(nodes_m))
        own = frames[: self._count].mT
        offsets_m = (gaussians.means_m - anchors_m[: self._count])[..., None]
        self._local = own @ torch.cat([gaussians.rotations, offsets_m], -1)
        self._priors = Priors(
            anchors_m[self._count :], frames[self._count :], settings.neighbours, settings.weights
        )
        self.gaussians, self._correction_m = gaussians, np.zeros_like(nodes_m)

    def _anchors(self, nodes_m: Positions) -> tuple[Positions, Rotations]:
        anchors_m, tangents = (self._blend @ nodes_m).chunk(2)
        return anchors_m, upright_frames(tangents)

    def _pose(self, nodes_m: Positions) -> tuple[Gaussians, Rotations]:
        anchors_m, frames = self._anchors(nodes_m)
        placed = frames[: self._count] @ self._local
        posed = replace(
            self.gaussians, means_m=anchors_m[: self._count] + placed[..., 3], rotations=placed[..., :3]
        )
        return posed, frames[self._count :]

    def place(self, nodes_m: Points) -> Gaussians:
        self.gaussians = self._pose(self._blend.new_tensor(nodes_m))[0]
        return self.gaussians

    def refine(self, nodes_m: Points, targets: list[Target], step_multiplier: int = 1) -> Points:
        """Gauss-Newton steps: the whole loss gives the slope, and the images' contrast the curvature."""
        registered_m, nodes_m = nodes_m, nodes_m + _CORRECTION_KEPT * self._correction_m
        # Fewer cameras say less, but each step costs less too.
        for _ in range(
            step_multiplier * self._settings.node_steps * max(_USUAL_VIEWS // len(targets), 1)
            if targets
            else 0
        ):
            step_m = self._step_m(nodes_m, targets)
            # The images say little beyond a pixel or two.
            nodes_m = nodes_m + step_m / max(lengths(step_m).max() / _LONGEST_STEP_M, 1)
        self._correction_m = nodes_m - registered_m
        self.gaussians, frames = self._pose(final := self._blend.new_tensor(nodes_m))
        self._priors.remember(final, frames)
        return nodes_m

    def _step_m(self, nodes_m: Points, targets: list[Target]) -> Points:
        trial_m = self._blend.new_tensor(nodes_m).requires_grad_()
        gaussians, frames = self._pose(trial_m)
        drawn = drawn_tiles(gaussians, targets, self._gains)
        loss = loss_of(drawn, gaussians.means_m, targets, self._settings) + self._priors(trial_m, frames)
        holds = curvatures(drawn, trial_m, frames, targets, self._settings) * loss.new_tensor(_TRUE_CURVATURE)
        parts = trial_m, frames, torch.autograd.grad(loss, trial_m)[0], holds
        now_m, *others = (beside(self._model, part.detach().double()) for part in parts)
        return on_host(given_way(now_m, *others) - now_m)
