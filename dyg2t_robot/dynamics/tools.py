"""How the tools enter the model: the frame that they define, what each key point senses, first contact."""

from dataclasses import dataclass
from typing import Self

import torch
from jaxtyping import Float, Int
from torch import Tensor

from dyg2t_robot.dynamics.skinning import Keys
from planners.gaps import flat_gaps_m2

Tools = Float[Tensor, "batch tools 3"]

TOOL_FEATURES = 18
LEVER_M = 0.05  # A tool's turn counts as the motion of a point this far from its tip.
_NEAR_M, _FAR_M = 0.02, 0.15
_BEFORE_CONTACT_M = 0.004
_UNDER_FINGERS_M = 0.006
_NEVER_M = 1000.0


@dataclass(frozen=True)
class Frame:
    """A frame on the table, turned about z only, so that height and gravity keep their meaning."""

    origin_m: Float[Tensor, "batch 1 3"]
    world_from_frame: Float[Tensor, "batch 3 3"]

    @classmethod
    def world(cls, keys_m: Keys) -> Self:
        identity = torch.eye(3, dtype=keys_m.dtype, device=keys_m.device)
        return cls(torch.zeros_like(keys_m[:, :1]), identity.expand(len(keys_m), 3, 3))

    @classmethod
    def of_tool(cls, keys_m: Keys, tools_m: Tools, strides_m: Tools) -> Self:
        """Under the tool that moves most, with x along its motion. With no tool, under the object."""
        on_table = torch.arange(3, device=keys_m.device) < 2
        if tools_m.shape[1] == 0:
            return cls(keys_m.detach().mean(1, keepdim=True) * on_table, cls.world(keys_m).world_from_frame)
        leading = strides_m.norm(dim=-1).argmax(1)[:, None, None].expand(-1, 1, 3)
        stride_m = strides_m.gather(1, leading)[:, 0]
        yaw = torch.atan2(stride_m[:, 1], stride_m[:, 0])
        cos, sin, zero = yaw.cos(), yaw.sin(), torch.zeros_like(yaw)
        rotation = torch.stack([cos, -sin, zero, sin, cos, zero, zero, zero, zero + 1], -1)
        return cls(tools_m.gather(1, leading) * on_table, rotation.view(-1, 3, 3))

    def vectors(self, world_m: Float[Tensor, "batch *n 3"]) -> Float[Tensor, "batch *n 3"]:
        return (world_m.flatten(1, -2) @ self.world_from_frame).view(world_m.shape)

    def points(self, world_m: Float[Tensor, "batch n 3"]) -> Float[Tensor, "batch n 3"]:
        return self.vectors(world_m - self.origin_m)

    def to_world(self, vectors_m: Keys) -> Keys:
        return vectors_m @ self.world_from_frame.mT


def tool_features(
    keys_m: Keys,
    tools_m: Tools,
    strides_m: Tools,
    held: Float[Tensor, "batch tools"],
    touch_m: Float[Tensor, "batch keys tools"],
    geodesic_m: Float[Tensor, "batch keys keys"],
) -> Float[Tensor, "batch keys tools features"]:
    """`touch_m` is how far from a tool's axis a key point is when the two touch."""
    offsets_m, strides_m = keys_m[:, :, None] - tools_m[:, None], strides_m[:, None]
    done = (offsets_m * strides_m).sum(-1, keepdim=True) / (strides_m.square().sum(-1, keepdim=True) + 1e-10)
    from_end_m, from_path_m = offsets_m - strides_m, offsets_m - done.clamp(0, 1) * strides_m
    gaps_m = torch.stack([offsets_m, from_end_m, from_path_m], -2).norm(dim=-1) - touch_m[..., None]
    nearest = gaps_m[..., 2].argmin(1)[:, None].expand(-1, keys_m.shape[1], -1)
    from_contact_m = geodesic_m.gather(2, nearest)
    scalars = [held[:, None], touch_m / _NEAR_M, from_contact_m / _FAR_M]
    parts = [
        offsets_m / _FAR_M,
        (offsets_m / (2 * _NEAR_M)).tanh(),
        (from_end_m / (2 * _NEAR_M)).tanh(),
        (strides_m / _NEAR_M).expand_as(offsets_m),
        2 * (1 - (gaps_m / _NEAR_M).tanh()),
        torch.stack(torch.broadcast_tensors(*scalars), -1),
    ]
    return torch.cat(parts, -1)


def taken_points(
    points_m: Float[Tensor, "batch points 3"], tips_m: Float[Tensor, "batch 3"]
) -> Int[Tensor, " batch"]:
    """The point that each grasp takes: a near one, and of the top layer."""
    aside_m = flat_gaps_m2(points_m, tips_m).sqrt_()
    near = aside_m < aside_m.amin(1, keepdim=True) + _UNDER_FINGERS_M
    return aside_m.mul_(0.3).sub_(points_m[..., 2].contiguous()).where(near, torch.inf).min(1).indices


def first_contact(
    points_m: Float[Tensor, "batch points 3"], strokes_m: Float[Tensor, "batch 2 3"], tool_radius_m: float
) -> Float[Tensor, " batch"]:
    """The share of each straight stroke that passes before the tool is about to touch; 1 if it never is.

    An object at rest stays so until then, and rollouts begin there.
    """
    start_m, stride_m = strokes_m[:, 0, :2], strokes_m[:, 1, :2] - strokes_m[:, 0, :2]
    length_m = stride_m.norm(dim=-1) + 1e-9
    heading = (stride_m + 1e-9) / (stride_m + 1e-9).norm(dim=-1, keepdim=True)
    axes = torch.stack([heading, torch.stack([-heading[:, 1], heading[:, 0]], -1)], 1)
    # There are many moves and many points, so the rest works in place.
    flat_m = points_m[..., :2].to(axes).mT.contiguous().squeeze(0)
    ahead_m, aside_m = (axes @ flat_m).sub_(axes @ start_m[..., None]).unbind(1)
    slack_m2 = aside_m.square_().neg_().add_((tool_radius_m + _BEFORE_CONTACT_M) ** 2)
    half_chord_m = slack_m2.clamp_(min=0).sqrt_()
    # Not above 0 beside or behind the stroke.
    missed = (ahead_m + half_chord_m).mul_(half_chord_m).clamp_(min=0).sign_().neg_().add_(1)
    met_m = ahead_m.sub_(half_chord_m).add_(missed, alpha=_NEVER_M).amin(1)
    return (met_m / length_m).clamp(0, 1)
