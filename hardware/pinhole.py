"""A calibrated camera. Pixel centres have whole coordinates, as in OpenCV."""

from functools import lru_cache

import numpy as np
from jaxtyping import Float
from pydantic import PositiveFloat, PositiveInt

from hardware.arrays import beside, library
from hardware.settings import Record
from hardware.transforms import Transform

Row = tuple[float, float, float, float]


class Pinhole(Record):
    width: PositiveInt
    height: PositiveInt
    fx: PositiveFloat
    fy: PositiveFloat
    cx: float
    cy: float
    depth_unit_m: PositiveFloat
    world_from_camera: tuple[Row, Row, Row, Row]

    @property
    def pose(self) -> Transform:
        """`world_from_camera` as an array."""
        return np.array(self.world_from_camera)

    def at(self, world_from_camera: Transform) -> "Pinhole":
        return Pinhole(**self.model_dump() | {"world_from_camera": world_from_camera.tolist()})

    @property
    def projection(self) -> Float[np.ndarray, "3 4"]:
        """Takes a world point to its column and row, both times its depth, and its depth."""
        return _projection(self).copy()

    def project(self, points_m: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, "n 3"]:
        """Column, row and depth in metres of world points."""
        projection = beside(points_m, self.projection)
        x, y, z = projection[:, :3] @ points_m.T + projection[:, 3:]
        return library(z).stack([x / z, y / z, z], 1)

    def rays_through(self, pixels: Float[np.ndarray, "*n 2"]) -> Float[np.ndarray, "*n 3"]:
        """World directions for columns and rows, scaled so that a pixel's point is `eye + depth_m * ray`."""
        rays = beside(pixels, np.linalg.inv(self.projection[:, :3]).T)
        return pixels @ rays[:2] + rays[2]

    def rays(self) -> Float[np.ndarray, "height width 3"]:
        right, down, ahead = self.pose[:3, :3].T
        across = np.outer((np.arange(self.width) - self.cx) / self.fx, right)
        along = np.outer((np.arange(self.height) - self.cy) / self.fy, down) + ahead
        # Rows as a whole, since NumPy is slow over an axis of three.
        rays = np.tile(along, self.width) + across.ravel()
        return rays.astype(np.float32).reshape(self.height, self.width, 3)


@lru_cache(maxsize=64)
def _projection(camera: Pinhole) -> Float[np.ndarray, "3 4"]:
    lens = np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])
    return lens @ np.linalg.inv(camera.pose)[:3]
