"""DyG²T, conditioned on tools."""

from collections.abc import Callable, Sequence

import torch
from jaxtyping import Float
from torch import Tensor, nn

from dyg2t_robot.dynamics.bouncing import Bounce
from dyg2t_robot.dynamics.graph import Pairs, ParticleGraphTransformer
from dyg2t_robot.dynamics.rollouts import HISTORY, Network, Step
from dyg2t_robot.dynamics.senses import CARRIES, sense, sensed_width
from dyg2t_robot.dynamics.skinning import Keys, nearest_others
from dyg2t_robot.dynamics.spatial import OBJECT_M, Features, SpatialCompletion, mlp, silenced
from dyg2t_robot.dynamics.temporal import TemporalAggregation
from dyg2t_robot.dynamics.tools import Frame
from dyg2t_robot.fusing.running import Fused
from dyg2t_robot.fusing.tracing import Program
from dyg2t_robot.settings import ModelSettings

_DOUBT_M = 0.005

Part = Callable[..., Sequence[Tensor]]


class DyG2T(Network):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        width = settings.width
        self._programs: dict[object, Program] = {}
        # A checkpoint finds the optimiser's state by this order.
        self.spatial = SpatialCompletion(settings)
        if settings.temporal != "none":
            self.temporal = TemporalAggregation(settings)
        self.tool_encoder = mlp(sensed_width(settings), width, width)
        self.velocity_encoder = nn.Linear(3 * (HISTORY - 1), width)
        self.particle_encoder = mlp(width, width, width, width)
        if settings.transformer:
            self.graph: nn.Module = ParticleGraphTransformer(settings)
        else:
            from dyg2t_robot.dynamics.messages import ParticleMessages  # torch-geometric is slow to import.

            self.graph = ParticleMessages(settings)
        self.motion_predictor = silenced(mlp(width, width, 3))
        if settings.senses_grasp:
            self.tow_gate = nn.Linear(width, 1)
        if settings.uncertainty:
            self.doubt_predictor = nn.Sequential(nn.LayerNorm(width + 2), mlp(width + 2, width, 1))
        if settings.senses_turns:
            self.carry_gate = silenced(mlp(width, width // 2, CARRIES))
        if settings.bounces and settings.step_s:
            self.bounce = Bounce(settings.step_s)
        elif settings.inertia:
            self.drag_gate = silenced(mlp(width, 1))

    @property
    def capturable(self) -> bool:  # type: ignore[override]
        return self.settings.transformer and self.settings.graph == "all_pairs" and not self.settings.bounces

    @property
    def _sees_points_alone(self) -> bool:
        return self.settings.patches == self.settings.temporal == "none" and not self.settings.pos_diff

    def motion(self, step: Step) -> Keys:
        settings, frame = self.settings, self.frame(step)
        keys_m, sensed = frame.points(step.keys_m), sense(step, frame, settings)
        encoded = keys_m / OBJECT_M if self._sees_points_alone else self._encoded(step, frame, keys_m)
        given = encoded, self.velocities(step, frame), keys_m, step.start.geodesic_m
        nodes, motion, *of_tools = self._fast(step, self._trunk)(*given, *sensed.features.unbind(2))
        motion_m = motion * self.reach_m(step)
        if sensed.towed_m is not None:
            motion_m = motion_m + sensed.towed_m * (self.tow_gate(nodes) + 1).sigmoid()
        if sensed.carried_m is not None and of_tools:
            gates = self.carry_gate(nodes[:, :, None] + torch.stack(of_tools, 2))
            motion_m = motion_m + (gates[..., None] * sensed.carried_m).sum((2, 3))
        if settings.bounces:
            # A correction of the shape alone cannot spoil the momentum.
            motion_m = motion_m - motion_m.mean(1, keepdim=True) + frame.vectors(self.bounce(step))
        elif settings.inertia:
            motion_m = motion_m + (1 - self.drag_gate(nodes)) * frame.vectors(
                step.keys_m - step.history_m[-2]
            )
        if settings.uncertainty:
            step.memory["doubt_m"] = self._doubt(step, nodes, motion_m)
        return frame.to_world(motion_m)

    def _trunk(
        self, encoded: Tensor, velocities: Tensor, keys_m: Keys, geodesic_m: Pairs, *sensed: Tensor
    ) -> list[Tensor]:
        """Most of the work, in only those operations that `fusing` has kernels for."""
        of_tools = [self.tool_encoder(features) for features in sensed]
        encoded = self.spatial.coord_net(encoded) if self._sees_points_alone else encoded
        nodes = sum(of_tools, encoded + self.velocity_encoder(velocities))
        nodes = self.graph(nodes + self.particle_encoder(nodes), keys_m, geodesic_m)
        return [nodes, self.motion_predictor(nodes), *(of_tools if self.settings.senses_turns else ())]

    def _doubt_head(self, features: Tensor) -> list[Tensor]:
        return [self.doubt_predictor(features)]

    def _fast(self, step: Step, part: Part) -> Part:
        """The part itself, or its kernel where there is one."""
        settings, keys_m = self.settings, step.keys_m
        dense = settings.transformer and (settings.graph, settings.edges) == ("all_pairs", "geometry")
        if dense and keys_m.is_cpu and keys_m.dtype == torch.float32:
            return step.shared.setdefault(part.__name__, Fused(part, self._programs))
        return part

    def _encoded(self, step: Step, frame: Frame, keys_m: Keys) -> Features:
        """Each frame of the history is encoded once, and remembered for the next two steps."""
        settings, memory = self.settings, step.memory
        if step.index == 0:
            apart_m, memory["neighbours"] = nearest_others(step.start.geodesic_m, settings.neighbours)
            memory["rho_m"] = apart_m.amin((1, 2)) / 2
        if settings.patches == "every_frame" or (settings.patches == "first_frame" and step.index == 0):
            memory["patches"] = self.spatial.patch_net(frame.vectors(step.patches_m()))
        shared = memory.get("patches"), memory["neighbours"], memory["rho_m"]
        newest = self.spatial(keys_m, *shared)
        if settings.temporal == "none":
            return newest
        if step.index == 0:
            at_rest = keys_m.is_cpu and torch.equal(step.history_m[0], step.keys_m)
            memory["oldest"], memory["middle"] = (
                newest if at_rest else self.spatial(frame.points(past_m), *shared)
                for past_m in step.history_m[:-1]
            )
        frames = memory["oldest"], memory["middle"], newest
        memory["oldest"], memory["middle"] = frames[1:]
        return self.temporal(*frames)

    def _doubt(self, step: Step, nodes: Features, motion_m: Keys) -> Float[Tensor, "batch keys"]:
        """Each step adds an independent error. Learning its size leaves the motion alone."""
        before_m = step.memory["doubt_m"]
        sizes = torch.stack([motion_m.norm(dim=-1), before_m], -1) / _DOUBT_M
        (raw,) = self._fast(step, self._doubt_head)(torch.cat([nodes, sizes], -1).detach())
        added = nn.functional.softplus(raw[..., 0])
        return torch.hypot(before_m, _DOUBT_M * (added + 0.02))
