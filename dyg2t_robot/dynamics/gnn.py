"""GS-Dynamics' model, the baseline: key points and tools are the particles of one graph."""

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import pad

from dyg2t_robot.dynamics.graph import near_pairs, pair_geometry
from dyg2t_robot.dynamics.rollouts import HISTORY, Network, Step
from dyg2t_robot.dynamics.senses import sense, sensed_width
from dyg2t_robot.dynamics.skinning import Keys
from dyg2t_robot.dynamics.spatial import mlp, silenced
from dyg2t_robot.dynamics.tools import LEVER_M, Frame
from dyg2t_robot.settings import ModelSettings

_PAST = 3 * (HISTORY - 1)
_ATTRIBUTES = 3  # is a key point, is a tool, holds
_HEIGHT_M = 0.05


class Gnn(Network):
    """With `frame: tool` it works in the tool's frame, and its key points sense what DyG²T's do."""

    def __init__(self, settings: ModelSettings) -> None:
        from dyg2t_robot.dynamics.messages import Propagation  # torch-geometric is slow to import.

        super().__init__(settings)
        width = settings.width
        self.particle_encoder = mlp(_ATTRIBUTES + _PAST + 7, width, width, width)
        self.propagation = Propagation(2 * _ATTRIBUTES + _PAST + 3, width, settings.layers)
        self.motion_predictor = silenced(mlp(width, width, width, 3))
        if settings.frame == "tool":
            self.tool_encoder = mlp(sensed_width(settings), width, width)

    def motion(self, step: Step) -> Keys:
        settings, frame, keys = self.settings, self.frame(step), step.keys_m.shape[1]
        at_m = frame.points(torch.cat([step.keys_m, step.tools_m], 1))
        attributes, past, actions = self._particles(step, frame)
        encoded = self.particle_encoder(torch.cat([attributes, past, actions, at_m[..., 2:] / _HEIGHT_M], -1))
        if settings.frame == "tool":
            sensed = self.tool_encoder(sense(step, frame, settings).features).sum(2)
            encoded = encoded + pad(sensed, (0, 0, 0, at_m.shape[1] - keys))

        edge_index = near_pairs(pair_geometry(at_m)[1], settings)[1]
        # Where two particles are and were, relative to each other.
        states = torch.cat([attributes, at_m * (2 / settings.edge_radius_m), past], -1).flatten(0, 1)
        sender, receiver = (states.index_select(0, ends) for ends in edge_index)
        relations = torch.cat([receiver[:, :_ATTRIBUTES] + sender[:, :_ATTRIBUTES], sender - receiver], -1)
        effects = self.propagation(nn.functional.relu(encoded).flatten(0, 1), edge_index, relations)
        return frame.to_world(self.motion_predictor(effects.view_as(encoded)[:, :keys]) * self.reach_m(step))

    def _particles(self, step: Step, frame: Frame) -> list[Float[Tensor, "batch particles features"]]:
        """Their attributes, past motion and actions. A tool is taken to have moved as it now does."""
        scale, keys = 2 / self.settings.step_m, step.keys_m
        strides, turns = (frame.vectors(part) * scale for part in (step.strides_m, LEVER_M * step.turns_rad))
        of_keys = (
            keys.new_tensor([1, 0, 0]).expand_as(keys),
            self.velocities(step, frame),
            keys.new_zeros(*keys.shape[:2], 6),
        )
        of_tools = (
            pad(pad(step.held[..., None], (1, 0), value=1), (1, 0)),
            strides.repeat(1, 1, HISTORY - 1),
            torch.cat([strides, turns], -1),
        )
        return [torch.cat(parts, 1) for parts in zip(of_keys, of_tools, strict=True)]
