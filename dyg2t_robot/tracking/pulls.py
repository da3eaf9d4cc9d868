"""One Gauss-Newton step on control nodes. Chains and meshes state all that acts on them as pulls."""

from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int
from scipy.linalg import solveh_banded
from torch import Tensor

from hardware.arrays import beside, dots, library
from hardware.jit import compile_kernel
from hardware.settings import Points
from hardware.triangles import Sites

Index = Int[np.ndarray, "rows corners"]
PerRow = Float[np.ndarray, " rows"]


class Pull(NamedTuple):
    """Each row draws a blend of nodes to a target: with `along` in its `direction`, and `across` otherwise.

    A row that is `scale_m` from its target counts half.
    """

    corners: Index
    weights: Float[np.ndarray, "rows corners"]
    target_m: Points
    direction: Points
    along: PerRow
    across: PerRow
    scale_m: float

    @classmethod
    def on(
        cls,
        sites: Sites,
        target_m: Points,
        across: float | PerRow,
        along: float | PerRow | None = None,
        direction: Points | None = None,
        scale_m: float = 1e3,
    ) -> "Pull":
        """The direction is up unless one is given."""
        xp = library(target_m)
        ones = xp.ones_like(target_m[:, 0])
        if direction is None:
            direction = xp.zeros_like(target_m)
            direction[:, 2] = 1
        return cls(
            *sites, target_m, direction, ones * (across if along is None else along), ones * across, scale_m
        )


def runs(nodes_m: Points, *weights: float) -> Sites:
    """The same blend of every run of consecutive nodes. With one weight of 1, the nodes themselves."""
    corners = np.arange(len(nodes_m) - len(weights) + 1)[:, None] + np.arange(len(weights))
    return Sites(beside(nodes_m, corners), beside(nodes_m, np.ones(corners.shape) * weights))


def stepped(nodes_m: Points, pulls: list[Pull], place: Int[np.ndarray, " nodes"], reach: int) -> Points:
    """`place` orders the nodes so that those which a pull joins are at most `reach` apart."""
    if isinstance(nodes_m, Tensor):
        return nodes_m - _dense_step(nodes_m, pulls)
    band, gradient = np.zeros((nodes_m.size, 3 * reach + 3)), np.zeros(nodes_m.size)
    for pull in pulls:
        _add(band, gradient, place, nodes_m, *pull)
    step_m = solveh_banded(band.T, gradient, True, True, lower=True, check_finite=False)
    return nodes_m - step_m.reshape(-1, 3)[place]


def _joined(pulls: list) -> list[Tensor]:
    """The fields of one long pull. Short blends get further corners that weigh nothing."""
    most, padded = max(pull.corners.shape[1] for pull in pulls), []
    for corners, weights, *others, scale_m in pulls:
        if spare := most - corners.shape[1]:
            corners = torch.cat([corners, corners[:, :1].expand(-1, spare)], 1)
            weights = torch.nn.functional.pad(weights, (0, spare))
        padded.append((corners, weights, *others, torch.full_like(others[-1], scale_m)))
    return [torch.cat(field) for field in zip(*padded, strict=True)]


def _dense_step(nodes_m: Tensor, pulls: list[Pull]) -> Tensor:
    """A GPU factors the whole matrix sooner than it could walk along the band."""
    corners, weights, target_m, direction, along, across, scale_m = _joined(pulls)
    count, error_m = len(nodes_m), (weights[..., None] * nodes_m[corners]).sum(1) - target_m
    metric = (along - across)[:, None, None] * direction[:, :, None] * direction[:, None]
    metric.diagonal(0, 1, 2).add_(across[:, None])
    force = dots(metric, error_m[:, None])
    trust = 1 / (1 + dots(force, error_m) / (along.maximum(across) + 1e-30) / scale_m**2)
    trusted = trust[:, None] * weights
    gradient = torch.zeros_like(nodes_m).index_add_(
        0, corners.ravel(), (trusted[..., None] * force[:, None]).flatten(0, 1)
    )
    blocks = nodes_m.new_zeros(count * count, 3, 3).index_add_(
        0,
        (count * corners[:, :, None] + corners[:, None]).ravel(),
        ((trusted[:, :, None] * weights[:, None]).flatten(1)[..., None, None] * metric[:, None]).flatten(
            0, 1
        ),
    )
    matrix = blocks.view(count, count, 3, 3).transpose(1, 2).reshape(3 * count, -1)
    return torch.cholesky_solve(gradient.view(-1, 1), torch.linalg.cholesky(matrix)).view(-1, 3)


@compile_kernel(nogil=True, fastmath=True)
def _add(
    band: Float[np.ndarray, "unknowns bands"],
    gradient: Float[np.ndarray, " unknowns"],
    place: Int[np.ndarray, " nodes"],
    nodes_m: Points,
    corners: Index,
    weights: Float[np.ndarray, "rows corners"],
    target_m: Points,
    direction: Points,
    along: PerRow,
    across: PerRow,
    scale_m: float,
) -> None:
    error_m, metric = np.empty(3), np.empty((3, 3))
    for row in range(len(corners)):
        ahead_m = whole_m2 = 0.0
        for k in range(3):
            error_m[k] = -target_m[row, k]
            for a in range(corners.shape[1]):
                error_m[k] += weights[row, a] * nodes_m[corners[row, a], k]
            ahead_m, whole_m2 = ahead_m + error_m[k] * direction[row, k], whole_m2 + error_m[k] ** 2
        extra = along[row] - across[row]
        error_m2 = (across[row] * whole_m2 + extra * ahead_m**2) / (max(along[row], across[row]) + 1e-30)
        trust = 1 / (1 + error_m2 / scale_m**2)
        for k in range(3):
            for n in range(3):
                metric[k, n] = trust * (
                    extra * direction[row, k] * direction[row, n] + across[row] * (k == n)
                )
        for a in range(corners.shape[1]):
            first = 3 * place[corners[row, a]]
            for k in range(3):
                force = trust * (across[row] * error_m[k] + extra * ahead_m * direction[row, k])
                gradient[first + k] += weights[row, a] * force
            for b in range(corners.shape[1]):
                apart, both = 3 * place[corners[row, b]] - first, weights[row, a] * weights[row, b]
                if apart >= 0:
                    for k in range(3):
                        for n in range(0 if apart else k, 3):
                            band[first + k, apart + n - k] += both * metric[k, n]
