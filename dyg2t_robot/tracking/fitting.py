"""Gaussians that move freely, by Adam: the first frame's fit, and the papers' per-Gaussian tracking."""

from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor

from dyg2t_robot.gaussians.model import Gaussians, rotation_matrices
from dyg2t_robot.settings import GaussianSettings
from dyg2t_robot.tracking.targets import Gains, Target, image_loss

POSE = ("means_m", "wxyz")
APPEARANCE = ("log_scales", "logit_opacities", "colours")

# Adam's rates at `rate: 1`.
_RATES = {
    "means_m": 2e-4,
    "wxyz": 0.02,
    "log_scales": 0.04,
    "logit_opacities": 0.1,
    "colours": 0.02,
    "gains": 0.01,
}
LARGEST = 1.5  # A Gaussian's standard deviation, in seed spacings.
_GROWTH = 0.15
_SPLIT_ABOVE, _SPLIT_SHRINK = 0.5, 1.6


class FreeGaussians:
    """Gaussians as unconstrained parameters, of which those named in `free` are optimised."""

    def __init__(
        self,
        start: Gaussians,
        gains: Gains,
        free: Collection[str],
        rate: float,
        position_rate_scale: float = 1.0,
    ) -> None:
        self._values = {
            "means_m": start.means_m,
            "wxyz": start.means_m.new_tensor(start.wxyz()),
            "log_scales": start.scales_m.log(),
            "logit_opacities": start.opacities.logit(1e-4),
            "colours": start.colours,
            "gains": gains,
        }
        for name in free:
            self._values[name] = self._values[name].detach().clone().requires_grad_()
        rates = _RATES | {"means_m": position_rate_scale * _RATES["means_m"]}
        groups = [{"params": [self._values[name]], "lr": rate * rates[name]} for name in free]
        self._adam = torch.optim.Adam(groups, betas=(0.8, 0.99), eps=1e-15, fused=True)

    def gaussians(self) -> Gaussians:
        values = self._values
        appearance = (
            values["log_scales"].exp(),
            values["logit_opacities"].sigmoid(),
            values["colours"].clamp(0, 1),
        )
        return Gaussians(values["means_m"], rotation_matrices(values["wxyz"]), *appearance)

    def gains(self) -> Gains:
        return self._values["gains"] - self._values["gains"].mean(0)

    def step(self, loss: Tensor, largest_m: float) -> Tensor:
        """Returns how hard the loss pulled at each centre."""
        self._adam.zero_grad()
        loss.backward()
        self._adam.step()
        self._values["log_scales"].data.clamp_(max=np.log(largest_m))
        pull = self._values["means_m"].grad
        assert pull is not None
        return pull.norm(dim=1)


def views_for_step(
    targets: list[Target], settings: GaussianSettings, rng: np.random.Generator
) -> list[Target]:
    return targets if settings.views == "all" else [targets[rng.integers(len(targets))]]


def fit(
    gaussians: Gaussians,
    gains: Gains,
    targets: list[Target],
    settings: GaussianSettings,
    rng: np.random.Generator,
    position_rate_scale: float = 1.0,
) -> tuple[Gaussians, Gains]:
    """Fit everything to the first frame. The first half densifies and prunes; the second slows down."""
    rounds = max(2, settings.fit_steps // settings.densify_every)
    for done in range(rounds):
        rate = settings.rate * min(1, 2 * (1 - done / rounds))
        free, pull = (
            FreeGaussians(gaussians, gains, (*POSE, *APPEARANCE, "gains"), rate, position_rate_scale),
            torch.zeros_like(gaussians.opacities),
        )
        for _ in range(settings.fit_steps // rounds):
            loss = image_loss(
                free.gaussians(), views_for_step(targets, settings, rng), free.gains(), settings
            )
            pull += free.step(loss, LARGEST * settings.spacing_m)
        gaussians, gains = free.gaussians().detach(), free.gains().detach()
        kept = gaussians.opacities >= min(settings.min_opacity, float(gaussians.opacities.median()))
        if done < rounds // 2:
            gaussians = densify(gaussians[kept], pull[kept], settings, rng)
        elif done == rounds - 1:
            gaussians = gaussians[kept]
    return gaussians, gains


def densify(
    gaussians: Gaussians, pull: Tensor, settings: GaussianSettings, rng: np.random.Generator
) -> Gaussians:
    """Of the Gaussians that the loss pulls at hardest, clone the small and split the large."""
    count = min(int(_GROWTH * len(gaussians)), max(settings.max_count - len(gaussians), 0))
    parents = pull.topk(count).indices
    grown = gaussians[torch.cat([torch.arange(len(gaussians), device=pull.device), parents])]
    scales_m, children = (
        gaussians.scales_m[parents],
        torch.arange(len(gaussians), len(grown), device=pull.device),
    )
    step_m = (
        gaussians.rotations[parents]
        @ (scales_m * scales_m.new_tensor(rng.normal(size=(count, 3))))[..., None]
    )[..., 0]
    large = scales_m.amax(1, keepdim=True) > _SPLIT_ABOVE * settings.spacing_m
    for rows, sign in ((parents, -0.5), (children, 0.5)):
        grown.means_m[rows] += sign * step_m
        grown.scales_m[rows] = torch.where(large, scales_m / _SPLIT_SHRINK, scales_m)
    return grown
