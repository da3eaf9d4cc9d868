"""A z-buffer for triangles."""

import math

import numpy as np
from jaxtyping import Float, Int, Num

from hardware.jit import compile_kernel

NEAR_M = 0.05
ON_EDGE = 1e-9


@compile_kernel(nogil=True, fastmath=True, error_model="numpy")
def draw(
    projected: Float[np.ndarray, "points 3"],
    attributes: Float[np.ndarray, "points channels"],
    faces: Int[np.ndarray, "faces 3"],
    image: Num[np.ndarray, "height width channels"],
    depth_m: Float[np.ndarray, "height width"],
) -> None:
    """Interpolate vertex `attributes`, such as color, into `image` where a face is nearer than `depth_m`.

    `projected` holds each vertex's column, row and depth.
    """
    height, width = depth_m.shape
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        ax, ay, az = projected[a, 0], projected[a, 1], projected[a, 2]
        bx, by, bz = projected[b, 0], projected[b, 1], projected[b, 2]
        cx, cy, cz = projected[c, 0], projected[c, 1], projected[c, 2]
        area = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax)
        if min(az, bz, cz) < NEAR_M or abs(area) < 1e-9:
            continue
        left, right = max(math.ceil(min(ax, bx, cx)), 0), min(math.floor(max(ax, bx, cx)), width - 1)
        top, bottom = max(math.ceil(min(ay, by, cy)), 0), min(math.floor(max(ay, by, cy)), height - 1)
        if left > right:
            continue
        # Along a row each corner's weight is linear, so the columns inside are known.
        slopes = (by - cy) / area, (cy - ay) / area, (ay - by) / area
        for row in range(top, bottom + 1):
            first_a = ((bx - left) * (cy - row) - (by - row) * (cx - left)) / area
            first_b = ((cx - left) * (ay - row) - (cy - row) * (ax - left)) / area
            firsts, low, high = (first_a, first_b, 1 - first_a - first_b), 0.0, float(right - left)
            for k in range(3):
                if slopes[k] > ON_EDGE:
                    low = max(low, (-ON_EDGE - firsts[k]) / slopes[k])
                elif slopes[k] < -ON_EDGE:
                    high = min(high, (-ON_EDGE - firsts[k]) / slopes[k])
            if low > high:
                continue
            for step in range(math.ceil(low), math.floor(high) + 1):
                wa, wb = first_a + step * slopes[0], first_b + step * slopes[1]
                wa, wb, wc = wa / az, wb / bz, (1 - wa - wb) / cz
                z, column = 1 / (wa + wb + wc), left + step
                if z < depth_m[row, column]:
                    depth_m[row, column] = z
                    for k in range(image.shape[2]):
                        mixed = wa * attributes[a, k] + wb * attributes[b, k] + wc * attributes[c, k]
                        image[row, column, k] = z * mixed
