"""The papers' motion model, which optimizes the pose of every Gaussian."""

from dataclasses import replace

import numpy as np

from dyg2t_robot.gaussians.model import Gaussians
from dyg2t_robot.settings import GaussianSettings
from dyg2t_robot.tracking.fitting import APPEARANCE, LARGEST, POSE, FreeGaussians, views_for_step
from dyg2t_robot.tracking.priors import Priors
from dyg2t_robot.tracking.targets import Gains, Target, image_loss


class PerGaussianTracker:
    """Every Gaussian has its own position and rotation, under the rigidity, rotation and isometry terms."""

    def __init__(
        self, gaussians: Gaussians, gains: Gains, settings: GaussianSettings, rng: np.random.Generator
    ) -> None:
        self.gaussians = self._previous = gaussians
        self._gains, self._settings, self._rng = gains, settings, rng
        self._priors = Priors(gaussians.means_m, gaussians.rotations, settings.neighbours, settings.weights)

    def extrapolate_motion(self) -> Gaussians:
        """Each Gaussian repeats its last motion."""
        current, previous = self.gaussians, self._previous
        return replace(
            current,
            means_m=2 * current.means_m - previous.means_m,
            rotations=current.rotations @ previous.rotations.mT @ current.rotations,
        )

    def fit_frame(self, initial: Gaussians, targets: list[Target]) -> Gaussians:
        settings = self._settings
        parameters = FreeGaussians(
            initial, self._gains, POSE if settings.freeze_appearance else (*POSE, *APPEARANCE), settings.rate
        )
        for _ in range(settings.follow_steps):
            current = parameters.gaussians()
            loss = image_loss(current, views_for_step(targets, settings, self._rng), self._gains, settings)
            loss = loss + self._priors(current.means_m, current.rotations)
            parameters.step(loss, LARGEST * settings.spacing_m)
        return parameters.gaussians().detach()

    def accept_fit(self, gaussians: Gaussians, is_continuous: bool) -> None:
        """With `is_continuous` false the preceding frame had no fit, so the velocity is reset."""
        self._previous, self.gaussians = self.gaussians if is_continuous else gaussians, gaussians
        self._priors.remember(gaussians.means_m, gaussians.rotations)
