"""Moves a body's Gaussians by a rigid motion and a smooth deformation field on a few control nodes."""

from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from dyg2t_robot.gaussians.model import Gaussians, nearest_rotation, rotation_matrices
from dyg2t_robot.perception.clouds import farthest_points
from dyg2t_robot.settings import GaussianSettings
from dyg2t_robot.tracking.gaussian.per_gaussian import PerGaussianTracker
from dyg2t_robot.tracking.targets import Gains, Target, image_loss

# The Gaussians' positions are `basis @ coefficients`.
Coefficients = Float[Tensor, "terms 3"]

_NODE_COUNT, _VIEWS_PER_STEP = 32, 4
# Adam's first and last learning rates, as fractions of the body's radius.
_LEARNING_RATES = (0.05, 0.003)
# Factors on the learning rate, for the translation, the linear part and the nodes.
_RATE_FACTORS = (1.0, 0.6, 0.5)
# The first part of the schedule is rigid, so that motion is not explained as deformation.
_RIGID_FRACTION, _RIGID_VIEWS_PER_STEP = 0.3, 3
# The whole schedule runs if the loss exceeds the last fit's by this fraction; otherwise only its end does.
_FULL_SCHEDULE_EXCESS, _MIN_SCHEDULE_FRACTION = 0.5, 0.2
_STRAIN_WEIGHT, _STRAIN_SOFTNESS = 0.3, 0.03
_STRAIN_STRIDE, _ROTATION_UPDATE_STEPS = 8, 10


class DeformationFieldTracker(PerGaussianTracker):
    """About a hundred parameters position all the Gaussians, so a few steps recover a large motion."""

    def __init__(
        self,
        gaussians: Gaussians,
        gains: Gains,
        settings: GaussianSettings,
        rng: np.random.Generator,
        is_planar: bool,
    ) -> None:
        """With `is_planar`, every Gaussian keeps its height."""
        super().__init__(gaussians, gains, settings, rng)
        self._rest, self._is_planar = gaussians, is_planar
        centered_m = gaussians.means_m - gaussians.means_m.mean(0)
        self._radius_m = float(centered_m.square().sum(1).mean().sqrt())
        self._basis, self._basis_gradients = _build_basis(centered_m / self._radius_m)
        self._basis_inverse = torch.linalg.pinv(self._basis.double(), rtol=1e-5).float()
        self._rest_coefficients_m = centered_m.new_zeros(self._basis.shape[1], 3)
        self._rest_coefficients_m[0] = gaussians.means_m.mean(0)
        self._rest_coefficients_m[1:4] = self._radius_m * torch.eye(3)
        factors = np.repeat(_RATE_FACTORS, [1, 3, self._basis.shape[1] - 4])
        self._rate_factors = centered_m.new_tensor(factors)[:, None]
        self._previous_loss = 0.0

    def fit_frame(self, initial: Gaussians, targets: list[Target]) -> Gaussians:
        initial_m = self._rest_coefficients_m + self._basis_inverse @ (initial.means_m - self._rest.means_m)
        centroid_m = initial.means_m.mean(0)
        change_m = torch.zeros_like(initial_m, requires_grad=True)
        rotation_m = torch.zeros_like(centroid_m, requires_grad=True)  # a rotation vector times the radius

        def compute_coefficients() -> Coefficients:
            wxyz = torch.cat([rotation_m.new_ones(1), rotation_m / (2 * self._radius_m)])
            rotation = rotation_matrices(wxyz[None])[0]
            rotated_m = (initial_m + self._rate_factors * change_m) @ rotation.T
            return torch.cat([rotated_m[:1] + centroid_m - rotation @ centroid_m, rotated_m[1:]])

        optimizer = torch.optim.Adam([change_m, rotation_m], betas=(0.7, 0.95), eps=1e-15)
        view_order = self._rng.permutation(len(targets))
        rates = np.geomspace(*_LEARNING_RATES, self._settings.field_steps)
        current = initial
        for step in range(self._choose_first_step(initial, targets), len(rates)):
            coefficients_m = compute_coefficients()
            if step % _ROTATION_UPDATE_STEPS == 0:
                current = self._deform_gaussians(coefficients_m.detach())
            current = replace(current, means_m=self._basis @ coefficients_m)
            is_rigid = step < _RIGID_FRACTION * len(rates)
            view_count = _RIGID_VIEWS_PER_STEP if is_rigid else _VIEWS_PER_STEP
            indices = set(view_order.take(view_count * step + np.arange(view_count), mode="wrap"))
            loss = image_loss(current, [targets[index] for index in indices], self._gains, self._settings)
            optimizer.zero_grad()
            (loss if is_rigid else loss + self._compute_strain_penalty(coefficients_m)).backward()
            assert change_m.grad is not None
            assert rotation_m.grad is not None
            if is_rigid:
                change_m.grad[1:] = 0
            if self._is_planar:
                change_m.grad[:, 2], rotation_m.grad[:2] = 0, 0
            optimizer.param_groups[0]["lr"] = rates[step] * self._radius_m
            optimizer.step()
        fitted = self._deform_gaussians(compute_coefficients().detach())
        self._previous_loss = float(image_loss(fitted, targets, self._gains, self._settings))
        return fitted

    def _choose_first_step(self, initial: Gaussians, targets: list[Target]) -> int:
        """Large steps cost time, and add drift to a body that is already in position."""
        loss = float(image_loss(initial, targets, self._gains, self._settings))
        excess = loss / max(self._previous_loss, 1e-9) - 1
        fraction = np.clip(excess / _FULL_SCHEDULE_EXCESS, _MIN_SCHEDULE_FRACTION, 1)
        return int((1 - fraction) * self._settings.field_steps)

    def _compute_jacobians(self, coefficients_m: Coefficients, stride: int = 1) -> Float[Tensor, "n 3 3"]:
        return (self._basis_gradients[::stride] @ coefficients_m).mT / self._radius_m

    def _compute_strain_penalty(self, coefficients_m: Coefficients) -> Tensor:
        """Constrains what no camera sees. It grows only linearly, so that an impact can compress the body."""
        jacobians = self._compute_jacobians(coefficients_m, _STRAIN_STRIDE)
        strains = (jacobians.mT @ jacobians - torch.eye(3).to(jacobians)) / 2
        return _STRAIN_WEIGHT * (strains.square().sum((1, 2)) + _STRAIN_SOFTNESS**2).sqrt().mean()

    def _deform_gaussians(self, coefficients_m: Coefficients) -> Gaussians:
        rotations = nearest_rotation(self._compute_jacobians(coefficients_m)) @ self._rest.rotations
        return replace(self._rest, means_m=self._basis @ coefficients_m, rotations=rotations)


def _build_basis(
    points: Float[Tensor, "gaussians 3"],
) -> tuple[Float[Tensor, "gaussians terms"], Float[Tensor, "gaussians 3 terms"]]:
    """A constant, the coordinates and a normalized radial basis function per node, with gradients."""
    nodes = points[farthest_points(points.cpu().numpy(), 0, 0, _NODE_COUNT)]
    offsets = points[:, None] - nodes
    width = 1.2 * offsets.norm(dim=-1).amin(1).max()
    weights = (-0.5 * offsets.square().sum(-1) / width**2).softmax(1)
    gradients = weights[:, None] * (nodes - (weights @ nodes)[:, None]).mT / width**2
    linear = torch.eye(4).to(points)[1:].expand(len(points), 3, 4)
    return torch.cat([torch.ones_like(points[:, :1]), points, weights], 1), torch.cat([linear, gradients], 2)
