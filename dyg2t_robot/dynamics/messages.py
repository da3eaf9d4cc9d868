"""Plain message passing between near particles, as in GS-Dynamics' propagation network."""

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from dyg2t_robot.dynamics.geometric import MessagePassing
from dyg2t_robot.dynamics.graph import Pairs, describe_edges, edge_width, near_pairs, pair_geometry
from dyg2t_robot.dynamics.skinning import Keys
from dyg2t_robot.dynamics.spatial import Features, mlp
from dyg2t_robot.settings import ModelSettings

Particles = Float[Tensor, "particles width"]
Relations = Float[Tensor, "edges features"]


class Propagation(MessagePassing):
    """Rounds that share their weights: each relation's effect, then each particle's sum of them."""

    def __init__(self, relation_features: int, width: int, rounds: int) -> None:
        super().__init__(aggr="sum")
        self._rounds = rounds
        self.relation_encoder = nn.Sequential(mlp(relation_features, width, width, width), nn.ReLU())
        # One layer on [relation, receiver, sender], in parts, so that each is computed once.
        self.of_relation, self.of_ends = nn.Linear(width, width), nn.Linear(width, 2 * width, bias=False)
        self.particle_propagator = nn.Linear(2 * width, width)

    def forward(
        self, encoded: Particles, edge_index: Int[Tensor, "2 edges"], relations: Relations
    ) -> Particles:
        effects, fixed = encoded, self.of_relation(self.relation_encoder(relations))
        for _ in range(self._rounds):
            receiver, sender = self.of_ends(effects).chunk(2, -1)
            received = self.propagate(edge_index, receiver=receiver, sender=sender, fixed=fixed)
            effects = (effects + self.particle_propagator(torch.cat([encoded, received], -1))).relu()
        return effects

    def message(self, receiver_i: Tensor, sender_j: Tensor, fixed: Tensor) -> Tensor:
        return (fixed + receiver_i + sender_j).relu()


class ParticleMessages(nn.Module):
    """Takes the Particle Graph Transformer's place, for the ablation without it."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.settings = settings
        self.propagation = Propagation(edge_width(settings), settings.width, settings.layers)

    def forward(self, nodes: Features, keys_m: Keys, geodesic_m: Pairs) -> Features:
        offsets_m, distances_m = pair_geometry(keys_m)
        pairs, edge_index = near_pairs(distances_m, self.settings)
        edges = describe_edges(offsets_m[pairs], distances_m[pairs], geodesic_m[pairs], self.settings)
        return self.propagation(nodes.flatten(0, 1), edge_index, edges).view_as(nodes)
