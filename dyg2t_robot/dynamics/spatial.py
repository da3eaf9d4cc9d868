"""Particle-level spatial semantic completion (DyG²T §3.2.1)."""

from itertools import pairwise

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from dyg2t_robot.dynamics.skinning import Keys, gather
from dyg2t_robot.settings import ModelSettings

Features = Float[Tensor, "batch keys width"]

OBJECT_M, _NEIGHBOUR_M, _PATCH_M = 0.1, 0.03, 0.01


def mlp(*widths: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers[:-1])


def silenced(layers: nn.Sequential) -> nn.Sequential:
    """Until it is trained, it puts out zeros."""
    for parameter in layers[-1].parameters():
        nn.init.zeros_(parameter)
    return layers


class PosDiffEncoder(nn.Module):
    """A two-layer MLP on the offsets to neighbours, averaged. The mean commutes with the last layer."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(3, width), nn.Linear(width, width)

    def forward(self, keys_m: Keys, neighbours: Int[Tensor, "batch keys n"]) -> Features:
        offsets_m = gather(keys_m, neighbours) - keys_m[:, :, None]
        return self.second(self.first(offsets_m / _NEIGHBOUR_M).relu().mean(2))


class PatchNet(nn.Module):
    """PointNet on each key point's nearest raw points, without the input transform (B.2.2)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.shared, self.transform = mlp(3, width // 4, width // 2), nn.Linear(width // 2, width)

    def forward(self, patches_m: Float[Tensor, "batch keys patch 3"]) -> Features:
        return self.transform(self.shared(patches_m / _PATCH_M).amax(2))


class PositionAwareAttention(nn.Module):
    """Eq. 2-3: softmax(QKᵀ/√H + log ω)V, with ω = exp(-d²/2ρ²) and ρ half the least distance."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query_key, self.value = (
            nn.Linear(width, 2 * width, bias=False),
            nn.Linear(width, width, bias=False),
        )

    def forward(self, coordinates: Features, patches: Features, log_omega: Tensor | None) -> Features:
        query, key, value = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for part in (*self.query_key(coordinates).chunk(2, -1), self.value(patches))
        )
        fused = nn.functional.scaled_dot_product_attention(query, key, value, log_omega)
        return fused.transpose(1, 2).flatten(2)


class SpatialCompletion(nn.Module):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.settings, width = settings, settings.width
        self.coord_net = mlp(3, width, width)
        if settings.pos_diff:
            self.pos_diff = PosDiffEncoder(width)
        if settings.patches != "none":
            self.patch_net = PatchNet(width)
            self.attention = PositionAwareAttention(width, settings.heads)

    def forward(self, keys_m: Keys, patches: Features | None, neighbours: Tensor, rho_m: Tensor) -> Features:
        """`patches` come from `patch_net`, so that a rollout can encode them once."""
        coordinates, log_omega = self.coord_net(keys_m / OBJECT_M), None
        if self.settings.pos_diff:
            coordinates = coordinates + self.pos_diff(keys_m, neighbours)
        if patches is None:
            return coordinates
        if self.settings.position_aware:
            apart = torch.cdist(keys_m.detach(), keys_m.detach()) / rho_m[:, None, None]
            # The floor keeps the softmax out of denormal numbers, which are very slow.
            log_omega = (-0.5 * apart**2).clamp(min=-20)[:, None]
        return coordinates + self.attention(coordinates, patches, log_omega)
