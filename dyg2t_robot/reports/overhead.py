"""The table from above, at the canvas's scale: the picture to sketch on, and the preview of a target."""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt16

from dyg2t_robot.goals.canvas import MARGIN_PX, TINT, TONES, Canvas
from dyg2t_robot.reports.drawing import GOAL, OBSERVED, Colour, Picture, label
from hardware.optics import Lens
from hardware.pinhole import Pinhole
from hardware.protocols import Frame
from hardware.settings import Points

_GRID_M, _BORDER_PX = 0.05, 12
_FILLED_M = 0.014  # The widest gap between the points of one shape.
_UNSEEN, _FAINT = 256, 160
_DARK_GOAL, _BOX = (0, 110, 70), (90, 90, 90)


def table_photo(canvas: Canvas, cameras: Mapping[str, Pinhole], frames: Mapping[str, Frame]) -> Picture:
    """The median of the cameras' views of the table's plane, which leaves out most of the arm."""
    ordered: list[np.ndarray] = []
    for name, frame in frames.items():
        view = _from_above(canvas, cameras[name], frame.rgb)
        # Sorts whole pictures by insertion, which is far quicker than a sort for each pixel.
        for rank, other in enumerate(ordered):
            ordered[rank], view = np.minimum(other, view), np.maximum(other, view)
        ordered.append(view)
    low = high = ordered[0]
    for rank, view in enumerate(ordered[1:], 1):
        seen = view < _UNSEEN
        if rank % 2:
            high = np.where(seen, ordered[(rank + 1) // 2], high)
        else:
            low = np.where(seen, ordered[rank // 2], low)
    return np.minimum((low + high) // 2, 255).astype(np.uint8)


def _from_above(canvas: Canvas, camera: Pinhole, rgb: Picture) -> UInt16[np.ndarray, "height width 3"]:
    table_from_pixel = np.vstack([canvas.world_from_pixel, [0, 0, 1]])
    homography = Lens.of(camera).matrix @ np.linalg.inv(camera.pose)[:3, [0, 1, 3]] @ table_from_pixel
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    view = cv2.warpPerspective(
        rgb.astype(np.uint16), homography, canvas.size, flags=flags, borderValue=(_UNSEEN,) * 3
    )
    (width, height), (per_column, per_row, depth_m) = canvas.size, homography[2]
    view[per_column * np.arange(width) <= -depth_m - per_row * np.arange(height)[:, None]] = _UNSEEN
    return view


@dataclass(frozen=True)
class Overhead:
    """One look at the table. `object_m` is empty if the cameras do not show the object."""

    canvas: Canvas
    photo: Picture
    object_m: Points
    obstacles_m: Float[np.ndarray, "boxes 2 3"]

    def to_draw_on(self, title: str) -> Picture:
        """In tones of one tint, so that any pen can be told from it."""
        darkest, lightest = TONES
        grey = self.photo.mean(-1)
        tones = np.clip(0.3 * (grey - np.median(grey[self._table()])), darkest / 2, lightest / 2)
        tones[self._grid()] = 0.3 * darkest
        tones[self._boxes()] = 0.5 * darkest
        tones[self._covered(self.object_m)] = 0.8 * darkest
        return self.canvas.stamp(self._framed((TINT + tones[..., None]).astype(np.uint8), title))

    def preview(self, title: str, target_m: Points) -> Picture:
        picture = (_FAINT + self.photo * (1 - _FAINT / 255)).astype(np.uint8)
        picture[self._grid()] -= 20
        picture[self._boxes()] = _BOX
        target = self._covered(target_m)
        picture[target] = GOAL
        _edge(picture, target, _DARK_GOAL)
        _edge(picture, self._covered(self.object_m), OBSERVED)
        picture = self._framed(picture, title)
        return label(picture, "Green: the target. Orange: the object now.", MARGIN_PX, 70, 19)

    def _table(self, border_px: int = 0) -> tuple[slice, slice]:
        return (slice(MARGIN_PX - border_px, border_px - MARGIN_PX),) * 2

    def _ticks(self, step_m: float) -> list[tuple[np.ndarray, np.ndarray]]:
        """For x and for y, the round values within the workspace, and their pixels."""
        ticks = []
        for axis, (low_m, high_m) in enumerate(self.canvas.workspace.corners.T[:2]):
            values_m = step_m * np.arange(np.ceil(low_m / step_m - 1e-6), high_m / step_m + 1e-6)
            pixels = self.canvas.pixels(np.column_stack([values_m, values_m]))[:, axis]
            ticks.append((values_m + 0.0, pixels.round().astype(int)))
        return ticks

    def _grid(self) -> Bool[np.ndarray, "height width"]:
        (_, columns), (_, rows) = self._ticks(_GRID_M)
        lines = np.zeros(self.photo.shape[:2], bool)
        lines[rows], lines[:, columns] = True, True
        return lines

    def _boxes(self) -> Bool[np.ndarray, "height width"]:
        covered = np.zeros(self.photo.shape[:2], np.uint8)
        for box_m in self.obstacles_m:
            corner, opposite = np.clip(self.canvas.pixels(box_m), -1, self.canvas.size).astype(int).tolist()
            cv2.rectangle(covered, corner, opposite, (1,), cv2.FILLED)
        return covered > 0

    def _covered(self, points_m: Points) -> Bool[np.ndarray, "height width"]:
        width, height = self.canvas.size
        columns, rows = self.canvas.pixels(points_m).T + 0.5
        dots = np.histogram2d(rows, columns, (height, width), [(0, height), (0, width)])[0].astype(np.float32)
        reach = round(_FILLED_M * self.canvas.pixels_per_m) | 1
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (reach, reach))
        return cv2.blur(np.sign(cv2.morphologyEx(dots, cv2.MORPH_CLOSE, disc)), (7, 7)) > 0.3

    def _framed(self, table: Picture, title: str) -> Picture:
        picture, (width, height) = np.full_like(table, 255), self.canvas.size
        picture[self._table(_BORDER_PX)] = TINT - 30
        picture[self._table()] = table[self._table()]
        (xs_m, columns), (ys_m, rows) = self._ticks(2 * _GRID_M)
        for x_m, column in zip(xs_m, columns, strict=True):
            label(picture, text := f"{1000 * x_m:.0f}", column - 5 * len(text), height - MARGIN_PX + 32, 15)
        for y_m, row in zip(ys_m, rows, strict=True):
            label(picture, f"{1000 * y_m:.0f}", MARGIN_PX - 54, row + 5, 15)
        label(picture, "The workspace from above, in mm: x to the right, y up", width / 2 - 200, height - 30)
        return label(picture, title, MARGIN_PX, 40, 19)


def _edge(picture: Picture, covered: Bool[np.ndarray, "height width"], colour: Colour) -> None:
    rims = cv2.findContours(covered.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    cv2.drawContours(picture, rims, -1, colour, 2, cv2.LINE_AA)
