"""Projects 3D Gaussians to 2D splats on the CPU, and carries gradients back, by gsplat's conventions."""

import numpy as np
from jaxtyping import Float

from hardware.jit import compile_kernel

# Column, row, the inverse covariance's a, b and c, and depth. A depth of 0 marks one behind the camera.
Splats = Float[np.ndarray, "gaussians 6"]
# fx, fy, cx, cy, width and height, with pixel centres at +0.5.
Lens = Float[np.ndarray, "6"]

NEAR_M = 0.01
BLUR_PX2 = 0.3
BEYOND_IMAGE = 0.15


@compile_kernel(inline="always")
def _linearise(
    mean_m: np.ndarray, camera_from_world: np.ndarray, lens: Lens, point: np.ndarray, jacobian: np.ndarray
) -> tuple[float, float]:
    """Fill in the point in the camera and the pixel's derivative by the world. Returns the clamped slopes."""
    for i in range(3):
        point[i] = camera_from_world[i, 3]
        for j in range(3):
            point[i] += camera_from_world[i, j] * mean_m[j]
    z = max(point[2], NEAR_M)
    slope_x = _clamped(point[0] / z, lens[0], lens[2], lens[4])
    slope_y = _clamped(point[1] / z, lens[1], lens[3], lens[5])
    for j in range(3):
        jacobian[0, j] = lens[0] / z * (camera_from_world[0, j] - slope_x * camera_from_world[2, j])
        jacobian[1, j] = lens[1] / z * (camera_from_world[1, j] - slope_y * camera_from_world[2, j])
    return slope_x, slope_y


@compile_kernel(inline="always")
def _clamped(slope: float, focal: float, centre: float, size: float) -> float:
    return min(
        max(slope, -(centre + BEYOND_IMAGE * size) / focal), (size - centre + BEYOND_IMAGE * size) / focal
    )


@compile_kernel(nogil=True, fastmath=True)
def project(
    means_m: Float[np.ndarray, "gaussians 3"],
    covariances_m2: Float[np.ndarray, "gaussians 3 3"],
    camera_from_world: Float[np.ndarray, "4 4"],
    lens: Lens,
) -> Splats:
    splats, point, jacobian = np.zeros((len(means_m), 6)), np.empty(3), np.empty((2, 3))
    for g in range(len(means_m)):
        _linearise(means_m[g], camera_from_world, lens, point, jacobian)
        if not point[2] >= NEAR_M:
            continue
        xx, xy, yy = BLUR_PX2, 0.0, BLUR_PX2
        for i in range(3):
            for j in range(3):
                xx += jacobian[0, i] * covariances_m2[g, i, j] * jacobian[0, j]
                xy += jacobian[0, i] * covariances_m2[g, i, j] * jacobian[1, j]
                yy += jacobian[1, i] * covariances_m2[g, i, j] * jacobian[1, j]
        determinant = xx * yy - xy * xy
        splats[g, 0], splats[g, 1] = (
            lens[0] * point[0] / point[2] + lens[2],
            lens[1] * point[1] / point[2] + lens[3],
        )
        splats[g, 2], splats[g, 3], splats[g, 4] = yy / determinant, -xy / determinant, xx / determinant
        splats[g, 5] = point[2]
    return splats


@compile_kernel(nogil=True, fastmath=True)
def project_backward(
    means_m: Float[np.ndarray, "gaussians 3"],
    covariances_m2: Float[np.ndarray, "gaussians 3 3"],
    camera_from_world: Float[np.ndarray, "4 4"],
    lens: Lens,
    splats: Splats,
    d_splats: Splats,
) -> tuple[np.ndarray, np.ndarray]:
    d_means, d_covariances = np.zeros_like(means_m), np.zeros_like(covariances_m2)
    point, jacobian, pulled, d_point = np.empty(3), np.empty((2, 3)), np.empty((2, 3)), np.empty(3)
    for g in range(len(means_m)):
        if splats[g, 5] == 0:
            continue
        slopes = _linearise(means_m[g], camera_from_world, lens, point, jacobian)
        # The gradient by the 2D covariance is -Q G Q, for its inverse Q and the gradient G by that.
        a, b, c = splats[g, 2], splats[g, 3], splats[g, 4]
        da, db, dc = d_splats[g, 2], d_splats[g, 3] / 2, d_splats[g, 4]
        d_xx = -(a * a * da + 2 * a * b * db + b * b * dc)
        d_xy = -(a * b * da + (a * c + b * b) * db + b * c * dc)
        d_yy = -(b * b * da + 2 * b * c * db + c * c * dc)
        for j in range(3):
            pulled[0, j] = d_xx * jacobian[0, j] + d_xy * jacobian[1, j]
            pulled[1, j] = d_xy * jacobian[0, j] + d_yy * jacobian[1, j]
        for i in range(3):
            for j in range(3):
                d_covariances[g, i, j] = jacobian[0, i] * pulled[0, j] + jacobian[1, i] * pulled[1, j]
        z = point[2]
        d_point[2] = d_splats[g, 5]
        for axis in range(2):
            by_scale, by_slope = 0.0, 0.0
            for j in range(3):
                d_jacobian = 0.0
                for i in range(3):
                    d_jacobian += 2 * pulled[axis, i] * covariances_m2[g, i, j]
                by_scale += d_jacobian * jacobian[axis, j]
                by_slope -= d_jacobian * lens[axis] / z * camera_from_world[2, j]
            free = abs(slopes[axis] - point[axis] / z) < 1e-12
            d_slope = d_splats[g, axis] * lens[axis] + by_slope * free
            d_point[axis] = d_slope / z
            d_point[2] -= (d_slope * point[axis] / z + by_scale) / z
        for j in range(3):
            for i in range(3):
                d_means[g, j] += camera_from_world[i, j] * d_point[i]
    return d_means, d_covariances
