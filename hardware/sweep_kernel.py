"""The inner loops of `hardware.sweep`."""

import math

import numpy as np
from jaxtyping import Float, Int

from hardware.jit import compile_kernel
from hardware.kinematics import SHOULDER_M, skeleton, solve_tool_down
from hardware.scene import CELL_M
from hardware.transforms import Transform

NOT_FINITE, FENCE, _REACH, _KEEP_OUT, _APPROACH, _LINK = range(1, 7)
LINK_STEP_M = 0.02


@compile_kernel(nogil=True)
def sweep_paths(
    paths: Float[np.ndarray, "moves waypoints 3"],
    dips_m: Float[np.ndarray, " legs"],
    base_from_world: Transform,
    world_from_base: Transform,
    joint_count: int,
    link_radii_m: Float[np.ndarray, "6"],
    tool_length_m: float,
    tool_parts_m: Float[np.ndarray, "parts 2"],
    boxes: Float[np.ndarray, "boxes 2 3"],
    origin_m: Float[np.ndarray, "2"],
    under_tool_m: Float[np.ndarray, "parts x y"],
    under_links_m: Float[np.ndarray, "x y"],
) -> Int[np.ndarray, " moves"]:
    found = np.zeros(len(paths), np.int64)
    joints = np.empty(joint_count)
    top_m = under_links_m.max()
    for box in boxes:
        top_m = max(top_m, box[1, 2])
    for m in range(len(paths)):
        for leg in range(paths.shape[1] - 1):
            start, stride = paths[m, leg], paths[m, leg + 1] - paths[m, leg]
            steps = int(math.sqrt((stride**2).sum()) / CELL_M) + 1
            for step in range(steps + 1):
                if found[m]:
                    break
                t = step / steps
                x, y, z = start[0] + t * stride[0], start[1] + t * stride[1], start[2] + t * stride[2]
                base_x, base_y, base_z = _apply(base_from_world, x, y, z)
                boxed = touches = False
                for part in range(len(tool_parts_m)):
                    reach_m, bottom_m = tool_parts_m[part, 0], z + tool_parts_m[part, 1]
                    boxed |= _near_box(boxes, x, y, bottom_m, z + tool_length_m, reach_m)
                    under_m = _height(under_tool_m[part], origin_m, x, y)
                    # Only fingers may come down into the object, not the body above them.
                    dip_m = dips_m[leg] if part == 0 or dips_m[leg] == np.inf else min(dips_m[leg], 0.0)
                    touches |= under_m > 0 and bottom_m < under_m - dip_m
                # With the tool down, no moving link hangs below the flange or the shoulder.
                lowest_joint_m = min(z + tool_length_m, world_from_base[2, 3] + SHOULDER_M)
                if not solve_tool_down(base_x, base_y, base_z + tool_length_m, joints):
                    found[m] = _REACH
                elif boxed:
                    found[m] = _KEEP_OUT
                elif touches:
                    found[m] = _APPROACH
                elif (
                    (step % 4 == 0 or step == steps)
                    and lowest_joint_m - link_radii_m.max() - LINK_STEP_M < top_m
                    and _links_hit(
                        skeleton(joints, 0.0), link_radii_m, world_from_base, boxes, origin_m, under_links_m
                    )
                ):
                    found[m] = _LINK
    return found


@compile_kernel(nogil=True)
def _links_hit(
    points: Float[np.ndarray, "8 3"],
    link_radii_m: Float[np.ndarray, "6"],
    world_from_base: Transform,
    boxes: Float[np.ndarray, "boxes 2 3"],
    origin_m: Float[np.ndarray, "2"],
    under_links_m: Float[np.ndarray, "x y"],
) -> bool:
    for link in range(1, 6):  # Link 0 is bolted down.
        start, stride = points[link], points[link + 1] - points[link]
        # The extra step covers what lies between the sampled spheres and poses.
        reach_m = link_radii_m[link] + LINK_STEP_M
        steps = int(math.sqrt((stride**2).sum()) / LINK_STEP_M) + 1
        for step in range(steps + 1):
            t = step / steps
            x, y, z = _apply(
                world_from_base, start[0] + t * stride[0], start[1] + t * stride[1], start[2] + t * stride[2]
            )
            if z - reach_m < _height(under_links_m, origin_m, x, y) or _near_box(boxes, x, y, z, z, reach_m):
                return True
    return False


@compile_kernel(inline="always")
def _apply(a_from_b: Transform, x: float, y: float, z: float) -> tuple[float, float, float]:
    return (
        a_from_b[0, 0] * x + a_from_b[0, 1] * y + a_from_b[0, 2] * z + a_from_b[0, 3],
        a_from_b[1, 0] * x + a_from_b[1, 1] * y + a_from_b[1, 2] * z + a_from_b[1, 3],
        a_from_b[2, 0] * x + a_from_b[2, 1] * y + a_from_b[2, 2] * z + a_from_b[2, 3],
    )


@compile_kernel(inline="always")
def _height(
    heights_m: Float[np.ndarray, "x y"], origin_m: Float[np.ndarray, "2"], x: float, y: float
) -> float:
    i, j = math.floor((x - origin_m[0]) / CELL_M), math.floor((y - origin_m[1]) / CELL_M)
    return heights_m[i, j] if 0 <= i < heights_m.shape[0] and 0 <= j < heights_m.shape[1] else 0.0


@compile_kernel(inline="always")
def _near_box(
    boxes: Float[np.ndarray, "boxes 2 3"], x: float, y: float, bottom: float, top: float, reach_m: float
) -> bool:
    """Whether an upright segment comes within `reach_m` of a box."""
    for i in range(len(boxes)):
        dx = max(boxes[i, 0, 0] - x, x - boxes[i, 1, 0], 0.0)
        dy = max(boxes[i, 0, 1] - y, y - boxes[i, 1, 1], 0.0)
        dz = max(boxes[i, 0, 2] - top, bottom - boxes[i, 1, 2], 0.0)
        if dx * dx + dy * dy + dz * dz < reach_m * reach_m:
            return True
    return False
