"""What the simulated cameras see: the rope and the arm as lit triangles, and the table's pattern."""

from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from hardware.settings import Points
from hardware.sim.thing import Thing
from hardware.transforms import Vector, unit
from hardware.triangles import Faces
from hardware.tube import arc_lengths, tube_surface

Rgb = tuple[int, int, int]

ROPE_RED = (205, 50, 40)
TOWARD_LIGHT = unit(np.array([0.35, 0.25, 1.0]))
_METAL_DEPTH_FRACTION = 0.8
_SIDES = 12
_ANGLES = np.arange(_SIDES) * 2 * np.pi / _SIDES
_WHITE, _GREY, _BLACK, _BLUE = np.array(
    [[232, 232, 228], [150, 152, 158], [40, 40, 44], [50, 95, 190]], float
)


class Mesh(NamedTuple):
    """`depth_fraction` is the fraction of a surface's pixels that give depth: below 1 if shiny or clear."""

    vertices_m: Points
    rgb: Float[np.ndarray, "points 3"]
    faces: Int[np.ndarray, "faces 3"]
    depth_fraction: Float[np.ndarray, " points"] | float = 1.0


@cache
def _faces(rings: int) -> Int[np.ndarray, "faces 3"]:
    index = np.arange(rings * _SIDES).reshape(rings, _SIDES)
    turned = np.roll(index, -1, axis=1)
    triangles = [index[:-1], turned[:-1], index[1:], turned[:-1], turned[1:], index[1:]]
    return np.stack(triangles, -1).reshape(-1, 3)


def shaded(vertices_m: Points, normals: Points, rgb: Float[np.ndarray, "*points 3"], faces: Faces) -> Mesh:
    return Mesh(vertices_m, rgb * (0.7 + 0.3 * normals @ TOWARD_LIGHT)[:, None], faces)


def _lit(rings_m: Float[np.ndarray, "rings sides 3"], rgb: Float[np.ndarray, "*points 3"]) -> Mesh:
    normals = unit(rings_m - rings_m.mean(1, keepdims=True)).reshape(-1, 3)
    return shaded(rings_m.reshape(-1, 3), normals, rgb, _faces(len(rings_m)))


def merge(meshes: list[Mesh]) -> Mesh:
    starts = np.cumsum([0] + [len(mesh.vertices_m) for mesh in meshes[:-1]])
    return Mesh(
        np.concatenate([mesh.vertices_m for mesh in meshes]),
        np.concatenate([mesh.rgb for mesh in meshes]),
        np.concatenate([mesh.faces + start for mesh, start in zip(meshes, starts, strict=True)]),
        np.concatenate([np.full(len(mesh.vertices_m), mesh.depth_fraction) for mesh in meshes]),
    )


def rope_mesh(axis_m: Points, radius_m: float, plain_rgb: Rgb | None) -> Mesh:
    """A braid of red and cream strands, whose shade varies along the rope; or all `plain_rgb`."""
    along, around = (grid.ravel() for grid in np.meshgrid(np.linspace(0, 1, 200), _ANGLES, indexing="ij"))
    along_m = along * arc_lengths(axis_m)[-1]
    strand = np.clip(0.35 + 1.5 * np.sin(2 * np.pi * along_m / 0.035 + 2 * around), 0, 1)[:, None]
    shade = 0.88 + 0.06 * np.sin(47 * along_m) + 0.06 * np.sin(113 * along_m)
    rgb = ((1 - strand) * ROPE_RED + strand * [245, 225, 185]) * shade[:, None]
    surface_m = tube_surface(axis_m, radius_m, np.column_stack([along, around]))
    return _lit(surface_m.reshape(-1, _SIDES, 3), rgb if plain_rgb is None else np.array(plain_rgb))


def thing_mesh(thing: Thing) -> Mesh:
    circle = np.column_stack([np.cos(_ANGLES + np.pi / 4), np.sin(_ANGLES + np.pi / 4)])
    outline = circle / np.abs(circle).max(1, keepdims=True) / 2**0.5 if thing.square else circle
    flat_m = thing.position_m + thing.radius_m * np.array([outline, outline, 0 * outline])
    heights_m = np.broadcast_to(thing.height_m * np.array([0, 1, 1])[:, None, None], (3, _SIDES, 1))
    mesh = _lit(np.concatenate([flat_m, heights_m], -1), thing.rgb)
    return mesh if thing.square else _apply_metal_finish(mesh)


def _apply_metal_finish(mesh: Mesh) -> Mesh:
    return mesh._replace(depth_fraction=_METAL_DEPTH_FRACTION)


def _cone(start_m: Vector, end_m: Vector, start_radius_m: float, end_radius_m: float, rgb: Vector) -> Mesh:
    x, y, z = unit(end_m - start_m)
    first = unit(np.array([y, -x, 0.0] if abs(z) < 0.9 else [0.0, z, -y]))
    second = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]]) @ first
    circle = np.outer(np.cos(_ANGLES), first) + np.outer(np.sin(_ANGLES), second)
    radii_m = np.array([0, start_radius_m, end_radius_m, 0])[:, None, None]
    return _lit(np.array([start_m, start_m, end_m, end_m])[:, None] + radii_m * circle, rgb)


def arm_mesh(
    skeleton_m: Float[np.ndarray, "8 3"], tool_radius_m: float, opening: float | None = None
) -> Mesh:
    """Tapered links, offset joint housings and a cable: not the capsules that masking subtracts.

    With an `opening` from 0 to 1 the tool is a pair of fingers.
    """
    base, shoulder, elbow, forearm, wrist, hand, flange, tip = skeleton_m
    side, up = unit(np.cross(hand - wrist, flange - hand)), np.array([0.0, 0.0, 1.0])
    tool = [_cone(flange, tip, tool_radius_m, tool_radius_m, _BLUE)]
    if opening is not None:
        finger_m, palm = tool_radius_m / 3, flange - 0.05 * up
        apart_m = (1 + opening) * finger_m * np.array([1.0, 0.0, 0.0])
        tool = [
            _apply_metal_finish(_cone(palm + sign * apart_m, tip + sign * apart_m, finger_m, finger_m, _GREY))
            for sign in (-1, 1)
        ]
        tool.append(_cone(flange, palm, 0.035, 0.03, _BLACK))
    return merge(
        [
            _cone(base, shoulder, 0.063, 0.052, _WHITE),
            _cone(shoulder - 0.05 * side, shoulder + 0.065 * side, 0.052, 0.052, _GREY),
            _cone(shoulder + 0.03 * side, elbow + 0.025 * side, 0.048, 0.04, _WHITE),
            _cone(elbow - 0.045 * side, elbow + 0.06 * side, 0.046, 0.046, _GREY),
            _cone(elbow, forearm, 0.044, 0.044, _WHITE),
            _cone(forearm, wrist, 0.044, 0.032, _WHITE),
            _cone(forearm - 0.055 * side, wrist - 0.045 * side, 0.006, 0.006, _BLACK),
            _cone(wrist - 0.04 * side, wrist + 0.04 * side, 0.036, 0.036, _GREY),
            _cone(wrist, hand, 0.034, 0.034, _WHITE),
            _cone(hand + 0.035 * up, flange, 0.039, 0.037, _WHITE),
            _cone(flange, flange - 0.02 * up, 0.03, 0.018, _BLUE),
            *tool,
        ]
    )


def table_rgb(points_m: Float[np.ndarray, "*n 3"]) -> Float[np.ndarray, "*n 3"]:
    """Pale wood."""
    x, y = points_m[..., 0], points_m[..., 1]
    grain = np.sin(150 * y + 3 * np.sin(9 * x) + 2 * np.sin(23 * y)) + np.sin(410 * y + 4 * np.sin(5 * x))
    return (1 + 0.025 * grain)[..., None] * np.array([188, 170, 142], np.float32)
