"""The rigidity, rotation and isometry terms (DyG²T eq. 15-19), on control nodes or on Gaussians."""

import torch
from jaxtyping import Float
from scipy.spatial import KDTree
from torch import Tensor

from dyg2t_robot.gaussians.model import Rotations
from dyg2t_robot.settings import TermWeights

Positions = Float[Tensor, "bodies 3"]

_FALLOFF_PER_M2 = 2000.0
# Each norm is rounded off below this, so that the terms have a gradient at zero.
_SOFT_M, _SOFT_RAD = 2e-4, 0.01


def _soft_norm(values: Tensor, soft: float) -> Tensor:
    return (values.square().sum(-1) + soft**2).sqrt() - soft


class Priors:
    """Neighbours and rest distances come from the first frame; `remember` sets the frame before."""

    def __init__(
        self, positions_m: Positions, rotations: Rotations, neighbours: int, weights: TermWeights
    ) -> None:
        points_m = positions_m.cpu().numpy()
        index = KDTree(points_m).query(points_m, range(2, min(neighbours, len(points_m) - 1) + 2))[1]
        self._index, self._weights = torch.as_tensor(index, device=positions_m.device), weights
        self._rest_m = (self._of_neighbours(positions_m) - positions_m[:, None]).norm(dim=-1)
        self._closeness = torch.exp(-_FALLOFF_PER_M2 * self._rest_m**2)
        self.remember(positions_m, rotations)

    def _of_neighbours(self, values: Tensor) -> Tensor:
        return values.index_select(0, self._index.flatten()).unflatten(0, self._index.shape)

    def remember(self, positions_m: Positions, rotations: Rotations) -> None:
        self._rotations = rotations
        self._local_m = (self._of_neighbours(positions_m) - positions_m[:, None]) @ rotations

    def __call__(self, positions_m: Positions, rotations: Rotations) -> Tensor:
        offsets_m, weights = self._of_neighbours(positions_m) - positions_m[:, None], self._weights
        turns = (rotations @ self._rotations.mT).flatten(1)
        rigidity = _soft_norm(offsets_m @ rotations - self._local_m, _SOFT_M)
        # For small angles, √8 turns the distance between matrices into that between quaternions.
        rotation = _soft_norm(self._of_neighbours(turns) - turns[:, None], _SOFT_RAD) / 8**0.5
        isometry = _soft_norm((offsets_m.norm(dim=-1) - self._rest_m)[..., None], _SOFT_M)
        total = weights.rigidity * rigidity + weights.rotation * rotation + weights.isometry * isometry
        return (self._closeness * total).mean()
