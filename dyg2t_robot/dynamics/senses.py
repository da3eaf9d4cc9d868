"""What a key point senses of the tools: where they are, how they meet its surface, and how they pull it."""

from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from dyg2t_robot.dynamics.rollouts import Step
from dyg2t_robot.dynamics.skinning import Keys
from dyg2t_robot.dynamics.tools import LEVER_M, TOOL_FEATURES, Frame, Tools, tool_features
from dyg2t_robot.settings import ModelSettings

PerTool = Float[Tensor, "batch keys tools features"]
Carried = Float[Tensor, "batch keys tools carries 3"]

CARRIES = 3
_CONTACT_FEATURES, _GRASP_FEATURES, _TURN_FEATURES = 7, 11, 9
_NEAR_M, _FAR_M = 0.02, 0.15


class Sensed(NamedTuple):
    """Features, and motions that a network may follow in part. All are in the frame's axes."""

    features: PerTool
    towed_m: Keys | None
    carried_m: Carried | None


def sensed_width(settings: ModelSettings) -> int:
    return (
        TOOL_FEATURES
        + _CONTACT_FEATURES * settings.senses_contact
        + _GRASP_FEATURES * settings.senses_grasp
        + _TURN_FEATURES * settings.senses_turns
    )


def sense(step: Step, frame: Frame, settings: ModelSettings) -> Sensed:
    start, towed_m, carried_m = step.start, None, None
    keys_m, tools_m = frame.points(step.keys_m), frame.points(step.tools_m)
    strides_m = frame.vectors(step.strides_m)
    touch_m = start.patches_m.norm(dim=-1).mean(-1, keepdim=True) + start.tool_radius_m[:, None]
    held_after = start.held[:, step.index + 1]
    parts = [tool_features(keys_m, tools_m, strides_m, held_after, touch_m, start.geodesic_m)]
    if settings.senses_contact:
        surface_m = keys_m[:, :, None] + frame.vectors(step.patches_m())
        parts.append(contact_features(surface_m, tools_m, strides_m, start.tool_radius_m))
    if settings.senses_grasp:
        rest_m = torch.zeros_like(touch_m) if start.from_grasp_m is None else start.from_grasp_m
        pulled, towed_m = grasp_features(keys_m, tools_m, strides_m, step.held, rest_m)
        parts.append(pulled)
    if settings.senses_turns:
        carried_m = frame.vectors(_carried(step))
        turns_m = frame.vectors(LEVER_M * step.turns_rad)[:, None, :, None].expand_as(carried_m[..., :1, :])
        parts.append((torch.cat([turns_m, carried_m[..., 1:, :]], -2) / _NEAR_M).tanh().flatten(-2))
    return Sensed(torch.cat(parts, -1), towed_m, carried_m)


def _carried(step: Step) -> Carried:
    """How a key point would move with each hand that holds: with its stride alone, fixed to it from here,
    or fixed to it from where the rollout or the grasp began, which undoes drift."""
    keys_m = step.keys_m[:, :, None].expand(-1, -1, step.tools_m.shape[1], -1)
    held, strides_m = step.held[:, None, :, None], step.strides_m[:, None]
    from_m = torch.stack([keys_m, step.memory.get("anchors_m", keys_m)], -2)
    # Rodrigues' formula.
    turn_rad = step.turns_rad[:, None, :, None].expand_as(from_m)
    angle = turn_rad.norm(dim=-1, keepdim=True) / torch.pi
    once_m = torch.linalg.cross(turn_rad, from_m - step.tools_m[:, None, :, None])
    turned_m = angle.sinc() * once_m + (angle / 2).sinc() ** 2 / 2 * torch.linalg.cross(turn_rad, once_m)
    to_m = from_m + turned_m + strides_m[..., None, :]
    step.memory["anchors_m"] = torch.lerp(keys_m, to_m[..., 1, :], held)
    return held[..., None] * torch.cat(
        [strides_m.expand_as(keys_m)[..., None, :], to_m - keys_m[..., None, :]], -2
    )


@torch.no_grad()
def contact_features(
    surface_m: Float[Tensor, "batch keys patch 3"],
    tools_m: Tools,
    strides_m: Tools,
    radius_m: Float[Tensor, "batch tools"],
) -> PerTool:
    """A thick object's key points lie deep inside it, so the gaps are measured to its patches."""
    offsets_m = surface_m[:, :, None, :, :2] - tools_m[:, None, :, None, :2]
    stride_m, radius_m = strides_m[:, None, :, None, :2], radius_m[:, None, :, None]
    parts = []
    for apart_m in (offsets_m, offsets_m - stride_m):
        distances_m = apart_m.norm(dim=-1)
        nearest = torch.softmax(-distances_m / 0.002, -1)
        near = 1 - ((distances_m.amin(-1, keepdim=True) - radius_m) / _NEAR_M).tanh()
        parts += [near, near * (nearest[..., None] * apart_m / (distances_m[..., None] + 1e-6)).sum(-2)]
    length_m = stride_m.norm(dim=-1) + 1e-9
    ahead_m = (offsets_m * stride_m).sum(-1) / length_m
    slack_m2 = radius_m**2 - offsets_m.square().sum(-1) + ahead_m**2
    shove_m = (length_m - ahead_m + slack_m2.clamp(min=0).sqrt()) * (slack_m2 > 0) * (ahead_m > 0)
    return torch.cat([*parts, shove_m.clamp(min=0).amax(-1, keepdim=True) / _NEAR_M], -1)


def grasp_features(
    keys_m: Keys,
    tools_m: Tools,
    strides_m: Tools,
    held: Float[Tensor, "batch tools"],
    from_grasp_m: Float[Tensor, "batch keys tools"],
) -> tuple[PerTool, Keys]:
    """Also how far the key points must move, if none gets farther from a grasp than the material allows."""
    held, rest_m = held[:, None, :, None], from_grasp_m[..., None]
    now_m = tools_m[:, None] - keys_m[:, :, None]
    then_m = now_m + strides_m[:, None]
    slack_m = torch.cat([rest_m - apart_m.norm(dim=-1, keepdim=True) for apart_m in (now_m, then_m)], -1)
    towed_m = torch.nn.functional.normalize(then_m, dim=-1) * (-slack_m[..., 1:]).clamp(min=0) * held
    scalars = [rest_m / _FAR_M, 2 * (-rest_m / (2 * _NEAR_M)).exp(), torch.ones_like(rest_m)]
    heights = (keys_m[:, :, None, 2:] / _NEAR_M).tanh().expand_as(rest_m)
    parts = [*scalars, (slack_m / _NEAR_M).tanh(), slack_m / _FAR_M, towed_m / _NEAR_M]
    return torch.cat([held * torch.cat(parts, -1), 2 * heights], -1), towed_m.sum(2)
