"""Matches the object's print, drawn where the object is thought to be, with what a camera shows.

Depth cannot tell one part of a sheet from another. The print can, and it does not drift.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from dyg2t_robot.perception.labels import BACKGROUND, OBJECT, UNKNOWN, Labels
from dyg2t_robot.tracking.pictures import FLOW_WINDOW_PX, Flow, drawn, flows, pasted, sampled, shrunk
from hardware.arrays import beside, cast, dots, indices, lengths, library, rows_of
from hardware.pinhole import Pinhole
from hardware.protocols import Frame
from hardware.settings import Points
from hardware.transforms import Vector, unit
from hardware.triangles import Faces

Picture = UInt8[np.ndarray, "height width 3"]
Pixels = Int[np.ndarray, " points"]  # flat indices

_PIXEL_M = 0.0019
_BORDER_M = 0.06
_BACKDROP = 110
_SEEN_WITHIN_M = 0.004
_SQUARE_ON = 0.25  # The least cosine between a surface's normal and the line of sight.
_MATCHES = 220
_UNLIKE = 14.0  # A window whose pixels differ by this much counts half.
_LEARNT = 3.0
_BACK_KEPT = 0.85


@dataclass(frozen=True)
class Window:
    """The part of a camera's frame around the object, at a fixed size of pixel."""

    camera: Pinhole
    rgb: Picture
    depth_m: Float[np.ndarray, "height width"]
    labels: Labels

    @classmethod
    def around(cls, camera: Pinhole, frame: Frame, labels: Labels, points_m: Points) -> Self | None:
        projected = camera.project(points_m)
        if (distance_m := np.median(projected[:, 2])) <= 0:
            return None
        border, zoom = _BORDER_M * camera.fx / distance_m, min(1.0, distance_m / camera.fx / _PIXEL_M)
        left, top = np.maximum(projected[:, :2].min(0) - border, 0).astype(int)
        right, bottom = np.minimum(projected[:, :2].max(0) + border, [camera.width, camera.height]).astype(
            int
        )
        size = int(zoom * (right - left)), int(zoom * (bottom - top))
        if min(size) < 2 * max(FLOW_WINDOW_PX):
            return None
        across, down = size[0] / (right - left), size[1] / (bottom - top)
        lens = {"fx": across * camera.fx, "cx": across * (camera.cx - left + 0.5) - 0.5, "width": size[0]}
        lens |= {"fy": down * camera.fy, "cy": down * (camera.cy - top + 0.5) - 0.5, "height": size[1]}
        depth, labels = (sampled(image[top:bottom, left:right], size) for image in (frame.depth, labels))
        rgb = shrunk(frame.rgb[top:bottom, left:right], size)
        return cls(camera.model_copy(update=lens), rgb, cast(depth, "float64") * camera.depth_unit_m, labels)

    @cached_property
    def eye_m(self) -> Vector:
        return beside(self.rgb, self.camera.pose[:3, 3])

    @cached_property
    def backdrop(self) -> Picture:
        return library(self.rgb).full_like(self.rgb, _BACKDROP)

    def under(self, pixels: Float[np.ndarray, "n 2"]) -> tuple[Pixels, Bool[np.ndarray, " n"]]:
        """The nearest pixels that the window has, and whether they are near."""
        column, row = (
            pixels[:, 0].round().clip(0, self.camera.width - 1),
            pixels[:, 1].round().clip(0, self.camera.height - 1),
        )
        inside = (abs(pixels[:, 0] - column) < 1) & (abs(pixels[:, 1] - row) < 1)
        return cast(row * self.camera.width + column, "int64"), inside

    def colours(self, under: Pixels) -> Float[np.ndarray, "n 3"]:
        return cast(rows_of(self.rgb.reshape(-1, 3), under), "float64")


@dataclass(frozen=True)
class Sight:
    """How one camera sees the vertices of the fine mesh. `side` is 0 for the front and 1 for the back."""

    window: Window
    drawn: Picture
    projected: Float[np.ndarray, "points 3"]
    under: Pixels
    side: Int[np.ndarray, " points"]
    facing: Float[np.ndarray, " points"]
    unoccluded: Bool[np.ndarray, " points"]  # by the mesh itself
    visible: Bool[np.ndarray, " points"]
    known: Bool[np.ndarray, " points"]  # the colour of that side


@dataclass(frozen=True)
class Matches:
    """Vertices, where on the surface the camera finds them, its lines of sight, and the trust in each."""

    index: Int[np.ndarray, " matches"]
    found_m: Points
    rays: Points
    trust: Float[np.ndarray, " matches"]
    is_back: Bool[np.ndarray, " matches"]


class Print:
    """The colours of both sides. Each is learnt when it is first seen, and then kept."""

    def __init__(self, faces: Faces, learnt: Float[np.ndarray, "2 points 4"]) -> None:
        """`learnt` holds sums of red, green and blue, and of their weights."""
        self._faces, self.learnt = faces, learnt
        self._vertices = beside(learnt, np.arange(learnt.shape[1]))

    def _of_side(self, side: Int[np.ndarray, " points"]) -> Float[np.ndarray, "points 4"]:
        return rows_of(self.learnt.reshape(-1, 4), side * len(side) + self._vertices)

    def sight(self, window: Window, points_m: Points, normals: Points) -> Sight:
        projected, toward_m = window.camera.project(points_m), window.eye_m - points_m
        facing = dots(normals, toward_m) / lengths(toward_m)
        side, facing, (under, inside) = cast(facing < 0, "int64"), abs(facing), window.under(projected)
        learnt = self._of_side(side)
        # What has not been learnt yet is drawn as the camera shows it, and so pulls nowhere.
        rgb = library(side).where(
            learnt[:, 3:] > 0, learnt[:, :3] / (learnt[:, 3:] + 1e-9), window.colours(under)
        )
        picture, depth_m = drawn(projected, rgb, self._faces, window.backdrop)
        unoccluded = (projected[:, 2] < depth_m.ravel()[under] + _SEEN_WITHIN_M) & (facing > _SQUARE_ON / 2)
        visible = unoccluded & inside & (window.labels.ravel()[under] != UNKNOWN)
        return Sight(window, picture, projected, under, side, facing, unoccluded, visible, learnt[:, 3] > 0)

    def learn(self, sight: Sight, tolerance_m: float) -> None:
        """Accumulate the colors of the vertices that are within `tolerance_m` of the measured depth."""
        xp, window, under = library(self.learnt), sight.window, sight.under
        good = sight.visible & (sight.facing > _SQUARE_ON) & (window.labels.ravel()[under] == OBJECT)
        good &= abs(window.depth_m.ravel()[under] - sight.projected[:, 2]) < tolerance_m
        full = self._of_side(sight.side)[:, 3] > _LEARNT
        # The back was first seen in motion and may have been misplaced, so it is slowly forgotten.
        self.learnt[1, indices(good & full & (sight.side == 1))] *= _BACK_KEPT
        rows = indices(good & (~full | (sight.side == 1)))
        weights = sight.facing[rows][:, None] ** 2
        self.learnt[sight.side[rows], rows] += xp.concatenate(
            [weights * window.colours(under[rows]), weights], 1
        )


def some(rows: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    return rows_of(rows, beside(rows, rng.choice(len(rows), min(most, len(rows)), replace=False)))


def find_print(sights: list[Sight], levels: int, rng: np.random.Generator) -> list[Matches]:
    """Optical flow from the drawings to the frames, lifted into the world by depth."""
    usable = ((s, indices(s.visible & s.known & (s.facing > _SQUARE_ON))) for s in sights)
    chosen = [(sight, some(index, _MATCHES, rng)) for sight, index in usable if len(index)]
    found = flows(
        [sight.drawn for sight, _ in chosen],
        [_shown(sight) for sight, _ in chosen],
        [sight.projected[index, :2] for sight, index in chosen],
        levels,
    )
    return [_lifted(sight, index, flow) for (sight, index), flow in zip(chosen, found, strict=True)]


def _shown(sight: Sight) -> Picture:
    """The frame, with the drawing in place of what is hidden."""
    window = sight.window
    return pasted(
        pasted(sight.drawn, window.backdrop, window.labels == BACKGROUND), window.rgb, window.labels == OBJECT
    )


def _lifted(sight: Sight, index: Int[np.ndarray, " matches"], flow: Flow) -> Matches:
    window, (pixels, ok, unlike) = sight.window, flow
    under, inside = window.under(pixels)
    depth_m = window.depth_m.ravel()[under]
    kept = indices(ok & inside & (depth_m > 0) & (window.labels.ravel()[under] == OBJECT))
    rays = window.camera.rays_through(pixels[kept])
    found_m = window.eye_m + depth_m[kept][:, None] * rays
    weights = 1 / (1 + (unlike[kept] / _UNLIKE) ** 4)
    return Matches(index[kept], found_m, unit(rays), weights, sight.side[index[kept]] == 1)
