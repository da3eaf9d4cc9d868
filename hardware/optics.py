"""Turns what an RGB-D camera's two imagers deliver into colour and depth on one undistorted grid."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self, runtime_checkable

import cv2
import numpy as np
from jaxtyping import Float, UInt8, UInt16
from pydantic import PositiveFloat, PositiveInt

from hardware.jit import compile_kernel
from hardware.pinhole import Pinhole, Row
from hardware.protocols import Frame
from hardware.settings import Record
from hardware.transforms import Transform, Vector


class Lens(Record):
    """`distortion` is OpenCV's: k1, k2, p1, p2, k3."""

    width: PositiveInt
    height: PositiveInt
    fx: PositiveFloat
    fy: PositiveFloat
    cx: float
    cy: float
    distortion: tuple[float, float, float, float, float] = (0.0, 0.0, 0.0, 0.0, 0.0)

    @classmethod
    def of(cls, camera: Pinhole) -> Self:
        return cls(**camera.model_dump(exclude={"depth_unit_m", "world_from_camera"}))

    @property
    def matrix(self) -> Float[np.ndarray, "3 3"]:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    def slopes(self, pixels: Float[np.ndarray, "n 2"]) -> Float[np.ndarray, "n 2"]:
        """x/z and y/z of the rays through these pixels."""
        if not any(self.distortion):
            return (pixels - [self.cx, self.cy]) / [self.fx, self.fy]
        steps = (cv2.TERM_CRITERIA_COUNT, 20, 0.0)
        points = pixels.reshape(-1, 1, 2).astype(float)
        return cv2.undistortPoints(points, self.matrix, np.array(self.distortion), criteria=steps)[:, 0]

    def pinhole(self, depth_unit_m: float, world_from_camera: Transform) -> Pinhole:
        """The camera of the undistorted image."""
        placed = {"depth_unit_m": depth_unit_m, "world_from_camera": world_from_camera.tolist()}
        return Pinhole(**self.model_dump(include=set(Pinhole.model_fields)) | placed)


@dataclass(frozen=True)
class Exposure:
    """Both images as the camera sent them. `number` counts its frames, so a gap is a dropped frame."""

    time_s: float
    number: int
    rgb: UInt8[np.ndarray, "height width 3"]
    depth: UInt16[np.ndarray, "depth_height depth_width"]


class Optics(Record):
    """`output` is the pinhole grid of the developed frames, if it is not that of `colour`."""

    colour: Lens
    depth: Lens
    colour_from_depth: tuple[Row, Row, Row, Row]
    depth_unit_m: PositiveFloat
    output: Lens | None = None

    @property
    def output_lens(self) -> Lens:
        return self.output or self.colour.model_copy(update={"distortion": (0.0,) * 5})


@runtime_checkable
class StreamingCamera(Protocol):
    """A `Camera` that runs by itself."""

    developer: "Developer"

    def recent(self, after_s: float, timeout_s: float) -> Sequence[Exposure]:
        """The last few exposures that are newer than `after_s`, oldest first; waits for one."""

    def listen(self, listener: Callable[[Exposure], None] | None) -> None:
        """Hand each new exposure to a function that returns at once."""


class Developer:
    """Stands in for librealsense's `align`, which heeds the colour lens's distortion in some builds only."""

    def __init__(self, optics: Optics) -> None:
        self.optics = optics

    def __call__(self, exposure: Exposure) -> Frame:
        output, depth = self.optics.output_lens, self.optics.depth
        rgb, aligned = exposure.rgb, np.zeros((output.height, output.width), np.uint16)
        if output != self.optics.colour:
            rgb = cv2.remap(rgb, *self._maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        shift = output.matrix @ np.array(self.optics.colour_from_depth)[:3, 3] / self.optics.depth_unit_m
        _project(exposure.depth, self._rays, shift, output.fx / depth.fx / 2, aligned)
        return Frame(exposure.time_s, rgb, aligned)

    @cached_property
    def _maps(self) -> tuple[np.ndarray, np.ndarray]:
        lens, output = self.optics.colour, self.optics.output_lens
        return cv2.initUndistortRectifyMap(
            lens.matrix,
            np.array(lens.distortion),
            None,
            output.matrix,
            (output.width, output.height),
            cv2.CV_16SC2,
        )

    @cached_property
    def _rays(self) -> Float[np.ndarray, "depth_height depth_width 3"]:
        """Each depth pixel's ray, as homogeneous pixels of the output image."""
        lens = self.optics.depth
        pixels = np.stack(np.meshgrid(np.arange(lens.width), np.arange(lens.height), [1.0]), -1)[:, :, 0]
        # RealSense depth is rectified, so its lens has no distortion.
        turn = self.optics.output_lens.matrix @ np.array(self.optics.colour_from_depth)[:3, :3]
        return (pixels @ (turn @ np.linalg.inv(lens.matrix)).T).astype(np.float32)


@compile_kernel(nogil=True, fastmath=True)
def _project(
    depth: UInt16[np.ndarray, "depth_height depth_width"],
    rays: Float[np.ndarray, "depth_height depth_width 3"],
    shift: Vector,
    half_pixels: float,
    aligned: UInt16[np.ndarray, "height width"],
) -> None:
    """Each depth pixel covers its footprint in the colour image, and the nearest surface wins."""
    height, width = aligned.shape
    reach = half_pixels + 0.05  # Neighbours overlap a little, so that a slope leaves no cracks.
    for row in range(depth.shape[0]):
        for column in range(depth.shape[1]):
            d = depth[row, column]
            z = d * rays[row, column, 2] + shift[2]
            if d == 0 or not 1 <= z < 65535:
                continue
            u, v = (d * rays[row, column, 0] + shift[0]) / z, (d * rays[row, column, 1] + shift[1]) / z
            value = np.uint16(z + 0.5)
            for i in range(max(int(v - reach + 1), 0), min(int(v + reach + 1), height)):
                for j in range(max(int(u - reach + 1), 0), min(int(u + reach + 1), width)):
                    if aligned[i, j] == 0 or value < aligned[i, j]:
                        aligned[i, j] = value
