"""The top-down picture that people draw on: where its pixels lie, and how their ink is told from it."""

import zlib
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Float, UInt8
from PIL import Image, ImageOps, UnidentifiedImageError

from dyg2t_robot.errors import BadInput, reading
from dyg2t_robot.perception.clouds import clusters, thin
from hardware.settings import Box
from hardware.triangles import Flat

Picture = UInt8[np.ndarray, "height width 3"]
Affine = Float[np.ndarray, "2 3"]

# All that the picture shows is this colour, made darker or lighter within these bounds. The rest is ink.
TINT, TONES = np.array([165, 210, 190]), (-50, 20)
MARGIN_PX = 100
MAX_BYTES, MAX_PIXELS = 200_000_000, 50_000_000
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP")
_LONG_SIDE_PX, _READ_PX = 960, 2400
_MARK_PX, _MARK_INSET_PX = 66, 14
_MARKS = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_1000)
_INK_CONTRAST = (18, 45)  # Half the strongest ink's, within these. Below that lies JPEG's ringing.
_CELL_M, _GAP_M, _SPECK_SHARE = 0.002, 0.015, 0.08
_HOW = "draw on the picture that `dyg2t-robot goal --picture FILE.png` writes"


@dataclass(frozen=True)
class Canvas:
    """The workspace with x to the right and y up, in a margin whose corner marks survive any resizing."""

    workspace: Box

    @property
    def pixels_per_m(self) -> float:
        return float(_LONG_SIDE_PX / np.ptp(self.workspace.corners[:, :2], axis=0).max())

    @property
    def size(self) -> tuple[int, int]:
        width, height = np.ptp(self.workspace.corners[:, :2], axis=0) * self.pixels_per_m + 2 * MARGIN_PX
        return round(width), round(height)

    @property
    def world_from_pixel(self) -> Affine:
        return self._centred(self.size, 1 / self.pixels_per_m)

    def pixels(self, points_m: np.ndarray) -> Flat:
        return _mapped(cv2.invertAffineTransform(self.world_from_pixel), points_m[:, :2])

    def stamp(self, picture: Picture) -> Picture:
        for number, (x, y) in self._marks().items():
            mark = cv2.aruco.generateImageMarker(_MARKS, number, _MARK_PX)
            picture[y : y + _MARK_PX, x : x + _MARK_PX] = mark[..., None]
        return picture

    def ink_m(self, path: Path) -> Flat:
        """Where on the table a pen has been, without specks."""
        rgb, is_layer = _read(path)
        world_from_pixel = self._located(rgb, is_layer, path)
        pixels = np.indices(rgb.shape[1::-1], np.float32).T.reshape(-1, 2)
        points_m, (low, high) = _mapped(world_from_pixel, pixels), self.workspace.corners[:, :2]
        inside = ((points_m > low) & (points_m < high)).all(1)
        ink_m = thin(points_m[inside][_is_ink(rgb.reshape(-1, 3)[inside])], _CELL_M)
        parts_m = clusters(ink_m, _GAP_M)
        if not parts_m or np.ptp(parts_m[0], axis=0).max() < _GAP_M:
            raise BadInput(f"{path} shows no drawing within the workspace; use a pen that stands out")
        ink_m = np.vstack([part_m for part_m in parts_m if len(part_m) > _SPECK_SHARE * len(parts_m[0])])
        if np.minimum(ink_m - low, high - ink_m).min() < _CELL_M:
            raise BadInput(f"the drawing in {path} runs over the workspace's edge; {_HOW}, inside its frame")
        return ink_m

    def _marks(self) -> dict[int, tuple[int, int]]:
        """Each mark's first pixel. Their numbers tell one workspace's pictures from another's."""
        first = 4 * (zlib.crc32(np.round(1000 * self.workspace.corners[:, :2]).astype("<i4").tobytes()) % 250)
        xs, ys = ((_MARK_INSET_PX, side - _MARK_INSET_PX - _MARK_PX) for side in self.size)
        return dict(enumerate([(x, y) for x in xs for y in ys], first))

    def _centred(self, size: tuple[int, ...], pixel_m: float) -> Affine:
        scale = np.diag([pixel_m, -pixel_m])
        return np.column_stack([scale, self.workspace.corners.mean(0)[:2] - scale @ np.subtract(size, 1) / 2])

    def _located(self, rgb: Picture, is_layer: bool, path: Path) -> Affine:
        """By the marks. A layer of the picture has none, and any other drawing is fitted to the workspace."""
        corners, numbers, _ = cv2.aruco.ArucoDetector(_MARKS).detectMarkers(rgb)
        marks, seen = self._marks(), dict(zip(np.ravel(numbers).tolist(), corners, strict=False))
        if len(found := [number for number in marks if number in seen]) >= 2:
            square = _MARK_PX * np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) - 0.5
            marks_m = _mapped(self.world_from_pixel, np.vstack([marks[number] + square for number in found]))
            pixels = np.vstack([seen[number][0] for number in found])
            return np.linalg.lstsq(np.column_stack([pixels, np.ones(len(pixels))]), marks_m)[0].T
        if not is_layer and np.abs(np.median(rgb[::4, ::4], axis=(0, 1)) - TINT).max() < _INK_CONTRAST[0]:
            if len(seen) >= 3:
                raise BadInput(f"{path} shows another workspace; give the --rig that it was made with")
            raise BadInput(f"{path} has lost its corner marks; save it whole, and at least 400 pixels wide")
        size = rgb.shape[1::-1]
        across, down = np.divide(self.size, size) / self.pixels_per_m
        if abs(across / down - 1) < 0.005:
            return self._centred(size, across)
        return self._centred(size, (np.ptp(self.workspace.corners[:, :2], axis=0) / size).min())


def _mapped(affine: Affine, points: Flat) -> Flat:
    return points @ affine[:, :2].T + affine[:, 2]


def _read(path: Path) -> tuple[Picture, bool]:
    """The picture over the tint, and whether most of it is transparent."""
    with reading(path):
        if not path.is_file() or not 0 < path.stat().st_size <= MAX_BYTES:
            path.stat()
            raise BadInput(f"{path} must be a picture of at most {MAX_BYTES / 1e6:.0f} MB, and not empty")
        try:
            opened = Image.open(path, formats=_FORMATS)
        except UnidentifiedImageError:
            raise BadInput(f"{path} is no picture; save it as one of {', '.join(_FORMATS)}") from None
        with opened:
            if opened.width * opened.height > MAX_PIXELS:
                raise BadInput(
                    f"{path} has {opened.width}×{opened.height} pixels; the limit is {MAX_PIXELS:,}"
                )
            image = ImageOps.exif_transpose(opened)
    # Pillow would clip 16-bit grey.
    image = (image.point(lambda value: value / 257) if image.mode == "I;16" else image).convert("RGBA")
    image.thumbnail((_READ_PX, _READ_PX), Image.Resampling.BOX)
    flat = Image.alpha_composite(Image.new("RGBA", image.size, tuple(TINT.tolist())), image)
    return np.array(flat.convert("RGB")), bool(np.median(np.asarray(image.getchannel("A"))) < 128)


def _is_ink(colours: UInt8[np.ndarray, "pixels 3"]) -> np.ndarray:
    if not len(colours):
        return np.zeros(0, bool)
    offsets = colours - np.median(colours[::7], axis=0).astype(np.float32)
    contrast = np.linalg.norm(offsets - np.clip(offsets.mean(1, keepdims=True), *TONES), axis=1)
    return contrast > np.clip(contrast.max() / 2, *_INK_CONTRAST)
