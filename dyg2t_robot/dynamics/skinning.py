"""From key points' positions to their rotations (eq. 29), and on to the dense points (eq. 30)."""

import torch
from jaxtyping import Float, Int
from torch import Tensor

from dyg2t_robot.gaussians.model import nearest_rotation, upright_frames

Keys = Float[Tensor, "batch keys 3"]
Rotations = Float[Tensor, "batch keys 3 3"]

_NEIGHBOURS = 5
_UPRIGHT = 0.02
_STRAND_RATIO = 1.7  # Along a line the third nearest is at least twice as far as the nearest.
_BLEND_WIDTH = 0.4  # of the key points' spacing


def gather(values: Float[Tensor, "batch keys d"], index: Int[Tensor, "batch keys n"]) -> Tensor:
    return values[torch.arange(len(values), device=values.device)[:, None, None], index]


def nearest_others(distances_m: Float[Tensor, "batch keys keys"], count: int) -> tuple[Tensor, Tensor]:
    """The distances to each key point's nearest others, and their indices."""
    found = distances_m.topk(min(count + 1, distances_m.shape[-1]), largest=False)
    return found.values[..., 1:], found.indices[..., 1:]


class Turning:
    """Finds the rotation that best carries each key point's neighbourhood from `before_m` to any later place.

    A batch of one serves a batch of any size.
    """

    @torch.no_grad()
    def __init__(self, before_m: Keys, geodesic_m: Float[Tensor, "batch keys keys"]) -> None:
        apart_m, index = nearest_others(geodesic_m, _NEIGHBOURS)
        weights = torch.exp(1 - (apart_m / apart_m[..., :1]) ** 2) / apart_m**2
        old_m = gather(before_m, index) - before_m[:, :, None]
        # On a strand, a bend that reverses is best fitted by half a roll, which no rope on a table makes.
        # There the rotation follows the tangent alone.
        self._is_strand = (apart_m[..., :3].amax(-1) / apart_m[..., 0]).median(1).values > _STRAND_RATIO
        to_nearest_m = gather(geodesic_m, index[..., :1])[:, :, 0].gather(2, index)
        signed = weights.where(to_nearest_m < apart_m, -weights)[..., None]
        self._old_frames = upright_frames((signed * old_m).sum(2))
        # The new tangent and the covariance are linear in the new key points.
        shares = torch.cat([signed, weights[..., None] * old_m], -1).mT
        mixing = shares.new_zeros(*shares.shape[:3], index.shape[1])
        mixing.scatter_(3, index[:, :, None].expand_as(shares), shares)
        mixing.diagonal(dim1=1, dim2=3).sub_(shares.sum(-1).mT)
        self._mixing = mixing.flatten(1, 2)

    @torch.no_grad()
    def __call__(self, after_m: Keys) -> Rotations:
        centred_m = after_m - after_m.mean(1, keepdim=True)
        mixed = torch.einsum("bmk,bkd->bmd", self._mixing, centred_m).unflatten(1, (-1, 4))
        # On CUDA, asking which kinds there are would wait for the device.
        kinds = {True, False} if after_m.is_cuda else set(self._is_strand.tolist())
        turns = []
        if True in kinds:
            turns.append(torch.einsum("bkij,bklj->bkil", upright_frames(mixed[:, :, 0]), self._old_frames))
        if False in kinds:
            covariance = mixed[:, :, 1:].mT
            # Where the neighbours happen to lie in a line, up stays up.
            covariance[..., 2, 2] += _UPRIGHT
            turns.append(nearest_rotation(covariance))
        return turns[0].where(self._is_strand[:, None, None, None], turns[1]) if len(turns) > 1 else turns[0]


class Skin:
    """Linear blend skinning of points that were at `points_m` when the key points were at `keys_m`."""

    def __init__(
        self,
        points_m: Float[Tensor, "points 3"],
        keys_m: Float[Tensor, "keys 3"],
        rest_distances_m: Float[Tensor, "points keys"],
        geodesic_m: Float[Tensor, "keys keys"],
        local: bool,
    ) -> None:
        self.rotations = Turning(keys_m[None], geodesic_m[None])
        if local:
            width_m = _BLEND_WIDTH * nearest_others(geodesic_m[None], 1)[0].median()
            weights = torch.softmax(-0.5 * (rest_distances_m / width_m) ** 2, -1)
        else:
            weights = torch.nn.functional.normalize(1 / (torch.cdist(points_m, keys_m) + 1e-9), p=1, dim=-1)
        # Skinning is linear in the key points' [rotation | position], so it is one matrix product.
        offsets_m = torch.nn.functional.pad(points_m[:, None] - keys_m, (0, 1), value=1.0)
        self._weights = weights
        self._blend = (weights[..., None] * offsets_m).flatten(1)

    def turns(self, keys_m: Keys) -> Float[Tensor, "batch points 3 3"]:
        """Each point's rotation: the blend of its key points'."""
        return nearest_rotation((self._weights @ self.rotations(keys_m).flatten(2)).unflatten(-1, (3, 3)))

    def __call__(self, keys_m: Keys) -> Float[Tensor, "batch points 3"]:
        transforms = torch.cat([self.rotations(keys_m).mT, keys_m[:, :, None]], 2).flatten(1, 2)
        return (transforms.mT.contiguous() @ self._blend.T).mT
