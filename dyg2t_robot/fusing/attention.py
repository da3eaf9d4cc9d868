"""The kernels of attention over all pairs of key points, whose edges add to the keys and to the values.

`kept` holds, for each key point and head, the attention and then two sums over the edges' features.
"""

from dyg2t_robot.fusing.lanes import Lanes, Pointer, ahead, at_least, filled, sqrt, where_positive
from dyg2t_robot.fusing.layers import exp, inner_kernel, product, sigmoid, strided

EDGE = 12
# Key points, width and heads.
Sizes = tuple[int, int, int]


@inner_kernel
def _closeness(ratio: Lanes) -> Lanes:
    return 1.0 / (1.0 + (ratio * ratio) * (ratio * ratio))


@inner_kernel
def describe(edges: Pointer, keys_m: Pointer, geodesic_m: Pointer, keys: int, spacing_m: float) -> None:
    """As `graph.describe_edges`."""
    for i in range(keys):
        for j in range(keys):
            edge, through_m, squared_m2 = (
                ahead(edges, (i * keys + j) * EDGE),
                geodesic_m[i * keys + j],
                filled(0.0),
            )
            for axis in range(3):
                edge[axis] = offset_m = keys_m[3 * j + axis] - keys_m[3 * i + axis]
                squared_m2 += offset_m * offset_m
            apart_m = sqrt(squared_m2)
            near, inverse = _closeness(apart_m * (1 / (1.3 * spacing_m))), 1.0 / (apart_m + 1e-6)
            for axis in range(3):
                edge[3 + axis] = edge[axis] * near * (2 / spacing_m)
                edge[axis] *= inverse
            edge[6], edge[7] = 2.0 * _closeness(through_m * (1 / (1.3 * spacing_m))), 2.0 * near
            edge[8] = 2.0 * sigmoid((through_m - apart_m) * (2 / spacing_m)) - 1.0
            edge[9] = 1.0 - where_positive(through_m, 1.0)
            edge[10], edge[11] = through_m * (1 / 0.15), apart_m * (1 / 0.15)


@inner_kernel
def _score(
    kept: Pointer, column: int, own: Pointer, others: Pointer, edges: Pointer, weights: Pointer, sizes: Sizes
) -> None:
    """own[i] · (others[j] + weights edges[i, j]) for each head. `kept` takes own · weights at `column`."""
    keys, wide, heads = sizes
    part, cell, adds = wide // heads, keys + 2 * EDGE, keys > 0
    for head in range(heads):
        scores, mine = ahead(kept, head * cell), strided(ahead(own, head * part), wide, 1)
        theirs, on_edges = strided(ahead(others, head * part), wide, 1), ahead(weights, head * part * EDGE)
        product(strided(scores, heads * cell, 1), mine, theirs, (keys, keys, part), not adds)
        projected = strided(ahead(scores, column), heads * cell, 1)
        product(projected, mine, strided(on_edges, 1, EDGE), (keys, EDGE, part), not adds)
    for i in range(keys):
        scores, row = ahead(kept, i * heads * cell), strided(ahead(edges, i * keys * EDGE), EDGE, 1)
        product(
            strided(scores, cell, 1), strided(ahead(scores, column), cell, 1), row, (heads, keys, EDGE), adds
        )


@inner_kernel
def _gather(
    y: Pointer, kept: Pointer, others: Pointer, edges: Pointer, weights: Pointer, sizes: Sizes, adds: bool
) -> None:
    """y[i] = Σⱼ kept[i, j] (others[j] + weights edges[i, j]) for each head."""
    keys, wide, heads = sizes
    part, cell = wide // heads, keys + 2 * EDGE
    for i in range(keys):
        shares, row = ahead(kept, i * heads * cell), strided(ahead(edges, i * keys * EDGE), 1, EDGE)
        product(
            strided(ahead(shares, keys), cell, 1),
            strided(shares, cell, 1),
            row,
            (heads, EDGE, keys),
            keys < 0,
        )
    for head in range(heads):
        shares, out = ahead(kept, head * cell), strided(ahead(y, head * part), wide, 1)
        theirs, on_edges = strided(ahead(others, head * part), 1, wide), ahead(weights, head * part * EDGE)
        product(out, strided(shares, heads * cell, 1), theirs, (keys, part, keys), adds)
        gathered = strided(ahead(shares, keys), heads * cell, 1)
        product(out, gathered, strided(on_edges, EDGE, 1), (keys, part, EDGE), keys > 0)


@inner_kernel
def _scatter(d_others: Pointer, d_weights: Pointer, kept: Pointer, own: Pointer, sizes: Sizes) -> None:
    """The gradients of own · `_gather`, by the others and by the weights."""
    keys, wide, heads = sizes
    part, cell, adds = wide // heads, keys + 2 * EDGE, keys > 0
    for head in range(heads):
        shares, mine = ahead(kept, head * cell), strided(ahead(own, head * part), 1, wide)
        d_theirs, d_on_edges = ahead(d_others, head * part), ahead(d_weights, head * part * EDGE)
        product(strided(d_theirs, wide, 1), strided(shares, 1, heads * cell), mine, (keys, part, keys), adds)
        gathered = strided(ahead(shares, keys), 1, heads * cell)
        product(strided(d_on_edges, EDGE, 1), mine, gathered, (part, EDGE, keys), adds)


@inner_kernel
def attend(
    y: Pointer,
    query: Pointer,
    key: Pointer,
    value: Pointer,
    edges: Pointer,
    kept: Pointer,
    weights: Pointer,
    sizes: Sizes,
) -> None:
    keys, wide, heads = sizes
    _score(kept, keys + EDGE, query, key, edges, weights, sizes)
    scale = filled((heads / wide) ** 0.5)
    for row in range(keys * heads):
        scores = ahead(kept, row * (keys + 2 * EDGE))
        best, summed = scores[0], filled(0.0)
        for j in range(keys):
            best = at_least(best, scores[j])
        for j in range(keys):
            scores[j] = share = exp((scores[j] - best) * scale)
            summed += share
        inverse = 1.0 / summed
        for j in range(keys):
            scores[j] *= inverse
    _gather(y, kept, value, edges, weights, sizes, keys < 0)


@inner_kernel
def attend_back(
    d_y: Pointer,
    inputs: tuple[Pointer, Pointer, Pointer, Pointer, Pointer],
    d_inputs: tuple[Pointer, Pointer, Pointer, Pointer, Pointer],
    weights: Pointer,
    d_weights: Pointer,
    sizes: Sizes,
) -> None:
    (query, key, value, edges, kept), (d_query, d_key, d_value, _, d_kept) = inputs, d_inputs
    keys, wide, heads = sizes
    _scatter(d_value, d_weights, kept, d_y, sizes)
    _score(d_kept, keys + EDGE, d_y, value, edges, weights, sizes)
    scale = filled((heads / wide) ** 0.5)
    for row in range(keys * heads):
        first, mean = row * (keys + 2 * EDGE), filled(0.0)
        for at in range(first, first + keys):
            mean += kept[at] * d_kept[at]
        for at in range(first, first + keys):
            d_kept[at] = scale * kept[at] * (d_kept[at] - mean)
    _gather(d_query, d_kept, key, edges, weights, sizes, keys > 0)
    _scatter(d_key, d_weights, d_kept, query, sizes)
