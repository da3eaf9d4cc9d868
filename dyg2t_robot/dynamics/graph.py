"""The Particle Graph Transformer (DyG²T §3.3, B.3)."""

import math
from functools import cached_property

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.overrides import wrap_torch_function

from dyg2t_robot.dynamics.skinning import Keys, nearest_others
from dyg2t_robot.dynamics.spatial import Features, mlp
from dyg2t_robot.settings import ModelSettings

Pairs = Float[Tensor, "batch keys keys"]
# Entry (i, j) describes the edge that brings j's message to i.
Edges = Float[Tensor, "batch keys keys features"]


@wrap_torch_function(lambda query, *_: (query,))
def attend(
    query: Features, key: Features, value: Features, edges: Edges, on_edges: Tensor, heads: int
) -> Features:
    """Eq. 8-9 on the complete graph, without a full-width tensor for each edge."""
    query, key, value = (part.unflatten(-1, (heads, -1)) for part in (query, key, value))
    query = query / math.sqrt(query.shape[-1])
    # One block for each head, so that a single product serves them all.
    from_edge = torch.block_diag(*on_edges.chunk(heads))
    edge_query = (query.flatten(2) @ from_edge).unflatten(-1, (heads, -1))
    attention = (torch.einsum("bihc,bjhc->bihj", query, key) + edge_query @ edges.mT).softmax(-1)
    gathered = torch.einsum("bihj,bjhc->bihc", attention, value).flatten(2)
    return gathered + (attention @ edges).flatten(2) @ from_edge.T


@wrap_torch_function(lambda gathered, *_: (gathered,))
def gated(gathered: Features, skip: Features, weight: Tensor) -> Features:
    """The gated residual of eq. 26-28."""
    on_gathered, on_skip, on_difference = weight[0].chunk(3)
    gate = (gathered @ (on_gathered + on_difference) + skip @ (on_skip - on_difference)).sigmoid()
    return torch.lerp(gathered, skip, gate[..., None])


class GraphAttention(nn.Module):
    """The weights of torch-geometric's `TransformerConv(beta=True)`, over all pairs or a list of edges."""

    def __init__(self, width: int, heads: int, edge_features: int) -> None:
        super().__init__()
        self.heads = heads
        self.lin_key, self.lin_query, self.lin_value = (nn.Linear(width, width) for _ in range(3))
        self.lin_edge = nn.Linear(edge_features, width, bias=False)
        self.lin_skip, self.lin_beta = nn.Linear(width, width), nn.Linear(3 * width, 1, bias=False)

    def all_pairs(self, nodes: Features, edges: Edges) -> Features:
        parts = (layer(nodes) for layer in (self.lin_query, self.lin_key, self.lin_value))
        gathered = attend(*parts, edges, self.lin_edge.weight, self.heads)
        return gated(gathered, self.lin_skip(nodes), self.lin_beta.weight)

    def along(
        self, nodes: Features, edge_index: Int[Tensor, "2 edges"], edges: Float[Tensor, "edges features"]
    ) -> Features:
        return self._sparse(nodes.flatten(0, 1), edge_index, edges).view_as(nodes)

    @cached_property
    def _sparse(self) -> nn.Module:
        from dyg2t_robot.dynamics.geometric import TransformerConv

        width, edge_features = self.lin_edge.weight.shape
        layer = TransformerConv(width, width // self.heads, self.heads, beta=True, edge_dim=edge_features)
        for name, shared in self.named_children():
            setattr(layer, name, shared)
        return layer


class ParticleGraphTransformer(nn.Module):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.settings = settings
        width, heads, layers = settings.width, settings.heads, range(settings.layers)
        self.attention = nn.ModuleList(GraphAttention(width, heads, edge_width(settings)) for _ in layers)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in layers)
        self.feed_forward = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), mlp(width, 2 * width, width))
            for _ in layers
            if settings.feed_forward
        )

    def forward(self, nodes: Features, keys_m: Keys, geodesic_m: Pairs) -> Features:
        if self.settings.graph == "neighbours":
            offsets_m, distances_m = pair_geometry(keys_m)
            pairs, edge_index = near_pairs(distances_m, self.settings)
            edges = describe_edges(offsets_m[pairs], distances_m[pairs], geodesic_m[pairs], self.settings)
        else:
            edges, edge_index = describe_pairs(keys_m, geodesic_m, self.settings), None

        def attended(layer: nn.Module, x: Features) -> Features:
            assert isinstance(layer, GraphAttention)
            return layer.all_pairs(x, edges) if edge_index is None else layer.along(x, edge_index, edges)

        for index, (layer, norm) in enumerate(zip(self.attention, self.norms, strict=True)):
            if self.settings.feed_forward:
                nodes = nodes + attended(layer, norm(nodes))
                nodes = nodes + self.feed_forward[index](nodes)
            else:
                nodes = nn.functional.relu(norm(attended(layer, nodes)), inplace=True)
        return nodes


def pair_geometry(keys_m: Keys) -> tuple[Float[Tensor, "batch keys keys 3"], Pairs]:
    """Offsets and distances. Gradients through them would cost more time than they save."""
    offsets_m = keys_m.detach()[:, None] - keys_m.detach()[:, :, None]
    return offsets_m, offsets_m.norm(dim=-1)


def edge_width(settings: ModelSettings) -> int:
    return 12 if settings.edges == "geometry" else 1


@wrap_torch_function(lambda keys_m, *_: (keys_m,))
def describe_pairs(keys_m: Keys, geodesic_m: Pairs, settings: ModelSettings) -> Edges:
    return describe_edges(*pair_geometry(keys_m), geodesic_m, settings)


def describe_edges(
    offsets_m: Float[Tensor, "*edges 3"],
    distances_m: Float[Tensor, "*edges"],
    geodesic_m: Float[Tensor, "*edges"],
    settings: ModelSettings,
) -> Float[Tensor, "*edges features"]:
    if settings.edges == "binary":
        return torch.ones_like(distances_m[..., None])
    spacing_m = settings.key_spacing_m
    direction = offsets_m / (distances_m[..., None] + 1e-6)
    linked, near = (1 / (1 + (apart_m / (1.3 * spacing_m)) ** 4) for apart_m in (geodesic_m, distances_m))
    # Little slack means that pulling one key point drags the other.
    slack = ((geodesic_m - distances_m) / spacing_m).tanh()
    itself = (geodesic_m == 0).to(slack)
    scalars = torch.stack([2 * linked, 2 * near, slack, itself, geodesic_m / 0.15, distances_m / 0.15], -1)
    return torch.cat([direction, offsets_m * (near / (0.5 * spacing_m))[..., None], scalars], -1)


def near_pairs(
    distances_m: Pairs, settings: ModelSettings
) -> tuple[tuple[Tensor, ...], Int[Tensor, "2 edges"]]:
    """Undirected edges to the nearest few in a radius (B.3.1): as an index, and as one batched graph."""
    apart_m, index = nearest_others(distances_m, settings.neighbours)
    joined = torch.zeros_like(distances_m, dtype=torch.bool)
    joined.scatter_(2, index, apart_m < settings.edge_radius_m)
    row, target, source = pairs = (joined | joined.mT).nonzero(as_tuple=True)
    return pairs, torch.stack([source, target]) + row * distances_m.shape[1]
