"""The pictures of a run, as RGB arrays."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from dyg2t_robot.tracking.body import Body
from dyg2t_robot.tracking.chain import Chain
from dyg2t_robot.tracking.shape import Shape
from hardware.pinhole import Pinhole
from hardware.settings import Box, Points
from hardware.sweep import Move
from hardware.triangles import rim_edges

if TYPE_CHECKING:  # The viewer shares the colours, and opens before torch is loaded.
    from dyg2t_robot.goals.goal import Goal

Picture = UInt8[np.ndarray, "height width 3"]
Colour = tuple[int, int, int]
Pixels = Float[np.ndarray, "points 2"]

WIDTH, HEIGHT = 520, 400
GOAL, BEFORE, PREDICTED, OBSERVED = (150, 215, 180), (200, 200, 200), (0, 114, 178), (213, 94, 0)
_INK, _GRID, _OUTLINE = (40, 40, 40), (225, 225, 225), (0, 130, 80)
_OBSTACLE = (120, 120, 120)
_SHIFT = 4  # Bits of sub-pixel precision.


def _fixed(pixels: Pixels) -> np.ndarray:
    return np.round(np.asarray(pixels) * 2**_SHIFT).astype(np.int32)


def _line(picture: Picture, pixels: Pixels, colour: Colour, width: float, closed: bool = False) -> None:
    cv2.polylines(picture, [_fixed(pixels)], closed, colour, max(1, round(width)), cv2.LINE_AA, _SHIFT)


def _dots(picture: Picture, pixels: Pixels, colour: Colour, radius: float) -> None:
    for centre in _fixed(pixels).tolist():
        cv2.circle(picture, centre, round(radius * 2**_SHIFT), colour, -1, cv2.LINE_AA, _SHIFT)


def _outline(picture: Picture, body: Body, pixels: Pixels, colour: Colour, width: int) -> None:
    """The silhouette, and a sheet's hem, which shows its folds."""
    covered = np.zeros(picture.shape[:2], np.uint8)
    for corners in _fixed(pixels[body.form.faces]):
        cv2.fillConvexPoly(covered, corners, 1, cv2.LINE_8, _SHIFT)
    silhouette = cv2.findContours(covered, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    cv2.drawContours(picture, silhouette, -1, colour, width, cv2.LINE_AA)
    cv2.polylines(
        picture, list(_fixed(pixels[rim_edges(body.form.faces)])), False, colour, width, cv2.LINE_AA, _SHIFT
    )


def label(picture: Picture, text: str, x: float = 12, y: float = 26, size: int = 17) -> Picture:
    cv2.putText(picture, text, (round(x), round(y)), _INK, cv2.FontFace("sans"), size)
    return picture


def _blank() -> Picture:
    return np.full((HEIGHT, WIDTH, 3), 255, np.uint8)


class TopView:
    """The table from above, with the workspace and the goal drawn in."""

    def __init__(self, workspace: Box, goal: "Goal", obstacles_m: Float[np.ndarray, "boxes 2 3"]) -> None:
        low, high = workspace.corners[:, :2]
        self._centre_m = (low + high) / 2
        self._per_m = float(min(np.array([WIDTH, HEIGHT - 30]) / (high - low + 0.06)))
        self._base = _blank()
        _line(
            self._base,
            self._pixels(np.array([low, [low[0], high[1]], high, [high[0], low[1]]])),
            BEFORE,
            1,
            True,
        )
        for box_m in obstacles_m:
            corner, opposite = self._pixels(box_m).round().astype(int).tolist()
            cv2.rectangle(self._base, corner, opposite, _OBSTACLE, -1)
        _dots(self._base, self._pixels(goal.surface_m), GOAL, 1)

    def _pixels(self, points_m: np.ndarray) -> Pixels:
        return (points_m[:, :2] - self._centre_m) * [self._per_m, -self._per_m] + [WIDTH / 2, HEIGHT / 2 + 15]

    def draw(self, title: str, shapes: Sequence[tuple[Shape, Colour]], move: Move | None = None) -> Picture:
        """Each shape is drawn thinner than the one before, so that all stay visible."""
        picture = self._base.copy()
        for index, (shape, colour) in enumerate(shapes):
            pixels = self._pixels(shape.nodes_m)
            if isinstance(shape, Chain):
                _line(picture, pixels, colour, 1.5 * shape.radius_m * self._per_m * 0.6**index)
            elif isinstance(shape, Body):
                _outline(picture, shape, pixels, colour, 4 - index)
        if move is not None:
            path = self._pixels(move)
            start, end = path[-2:]
            _dots(picture, path[:1], _INK, 5)
            _line(picture, path[:-1], _INK, 2)
            cv2.arrowedLine(
                picture, _fixed(start).tolist(), _fixed(end).tolist(), _INK, 2, cv2.LINE_AA, _SHIFT, 0.15
            )
        return label(picture, title)


class CameraView:
    """A camera's picture, cropped to the workspace, with the goal's outline on it."""

    def __init__(self, camera: Pinhole, workspace: Box, goal_m: Points) -> None:
        (x0, y0, _), (x1, y1, _) = workspace.corners
        corners = camera.project(np.array([[x, y, 0.0] for x in (x0, x1) for y in (y0, y1)]))[:, :2]
        self._zoom = max(WIDTH / np.ptp(corners[:, 0]), WIDTH / camera.width, HEIGHT / camera.height)
        half = np.array([WIDTH, HEIGHT]) / 2 / self._zoom
        self._corner = np.clip(corners.mean(0), half, [camera.width, camera.height] - half) - half
        covered = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
        _dots(covered, (camera.project(goal_m)[:, :2] - self._corner) * self._zoom, (255, 255, 255), 2)
        closed = cv2.morphologyEx(covered, cv2.MORPH_CLOSE, np.ones((9, 9)))
        self._outline = cv2.findContours(
            (closed[..., 0] > 127).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE
        )[0]

    def draw(self, title: str, rgb: Picture) -> Picture:
        crop = self._zoom * np.column_stack([np.eye(2), -self._corner])
        picture = cv2.warpAffine(
            rgb, crop, (WIDTH, HEIGHT), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
        )
        cv2.drawContours(picture, self._outline, -1, _OUTLINE, 2, cv2.LINE_AA)
        picture[:38] = 255
        return label(picture, title)


def error_curve(title: str, errors_mm: Sequence[float], tolerance_mm: float) -> Picture:
    picture = _blank()
    tick_mm = next((t for t in (2, 5, 10, 20, 50, 100) if 6 * t > max(errors_mm)), 200)
    top_mm, moves = tick_mm * (max(*errors_mm, tolerance_mm) // tick_mm + 1), max(len(errors_mm) - 1, 1)

    def pixels(points: Sequence[tuple[float, float]]) -> Pixels:
        return np.array(points) / [moves, top_mm] * [WIDTH - 80, 110 - HEIGHT] + [55, HEIGHT - 55]

    for value_mm in np.arange(0, top_mm + 1, tick_mm):
        _line(picture, ends := pixels([(0, value_mm), (moves, value_mm)]), _GRID, 1)
        label(picture, f"{value_mm:.0f}", 14, ends[0, 1] + 5, 14)
    for move in range(0, moves + 1, -(-moves // 10)):
        label(picture, str(move), pixels([(move, 0)])[0, 0] - 5, HEIGHT - 34, 14)
    label(picture, "moves", WIDTH / 2 - 10, HEIGHT - 10, 15)
    _line(picture, pixels([(0, tolerance_mm), (moves, tolerance_mm)]), _OUTLINE, 1)
    _line(picture, curve := pixels(list(enumerate(errors_mm))), OBSERVED, 2)
    _dots(picture, curve, OBSERVED, 4)
    return label(picture, title)
