"""Keeps the layers of a folded sheet in their order. Depth is too coarse to do that alone."""

import numpy as np

from hardware.jit import compile_kernel
from hardware.settings import Points
from hardware.triangles import Faces

_APART_M = 0.02  # Nearer than this on the flat sheet, two places are one layer.
_TOUCHING_M = 0.03
_PASSES = 4


@compile_kernel(nogil=True, fastmath=True)
def stacked(nodes_m: Points, before_m: Points, rest_m: Points, faces: Faces, thickness_m: float) -> Points:
    """The nodes, raised or lowered so that what lay above a face in the frame before still does."""
    pairs = []
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        ax, ay = nodes_m[a, 0], nodes_m[a, 1]
        bx, by, cx, cy = nodes_m[b, 0] - ax, nodes_m[b, 1] - ay, nodes_m[c, 0] - ax, nodes_m[c, 1] - ay
        area = bx * cy - by * cx
        if abs(area) < 5e-5:  # It stands on edge.
            continue
        for node in range(len(nodes_m)):
            x, y = nodes_m[node, 0] - ax, nodes_m[node, 1] - ay
            v, w = (x * cy - y * cx) / area, (bx * y - by * x) / area
            u = 1 - v - w
            if min(u, v, w) < 0:
                continue
            apart_m = rest_m[node] - u * rest_m[a] - v * rest_m[b] - w * rest_m[c]
            over_m = before_m[node, 2] - u * before_m[a, 2] - v * before_m[b, 2] - w * before_m[c, 2]
            now_m = nodes_m[node, 2] - u * nodes_m[a, 2] - v * nodes_m[b, 2] - w * nodes_m[c, 2]
            if np.hypot(apart_m[0], apart_m[1]) > _APART_M and abs(now_m) < _TOUCHING_M:
                pairs.append(
                    (node, face, u, v, w, np.sign(over_m if abs(over_m) > thickness_m / 4 else now_m))
                )
    moved_m = nodes_m.copy()
    z = moved_m[:, 2]
    for _ in range(_PASSES):
        for node, face, u, v, w, sign in pairs:
            a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
            lack_m = thickness_m - sign * (z[node] - u * z[a] - v * z[b] - w * z[c])
            if lack_m > 0:
                step_m = sign * lack_m / (1 + u * u + v * v + w * w)
                z[node], z[a], z[b], z[c] = (
                    z[node] + step_m,
                    z[a] - u * step_m,
                    z[b] - v * step_m,
                    z[c] - w * step_m,
                )
        z[:] = np.maximum(z, thickness_m / 2)
    return moved_m
