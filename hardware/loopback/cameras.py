"""librealsense software devices, which feed its real pipelines."""

import time
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from hardware.extras import library
from hardware.optics import Lens, Optics
from hardware.realsense.devices import Usb

Images = tuple[np.ndarray, np.ndarray]

# Minimum, maximum and default.
_COLOR_OPTIONS = {
    "enable_auto_exposure": (0, 1, 1),
    "auto_exposure_priority": (0, 1, 1),
    "enable_auto_white_balance": (0, 1, 1),
    "white_balance": (2800, 6500, 3000),
    "exposure": (1, 10000, 156),
    "gain": (0, 128, 64),
}
_DEPTH_OPTIONS = {
    "visual_preset": (0, 5, 0),
    "emitter_enabled": (0, 2, 1),
    "emitter_on_off": (0, 1, 0),
    "laser_power": (0, 360, 150),
}
_D405_OPTIONS = _COLOR_OPTIONS | {"exposure": (1, 165000, 33000), "gain": (16, 248, 16)}
_READOUT_S, _FLICKER_AMPLITUDE = 0.03, 0.5


class SoftwareCamera:
    """Sends what `draw` returns, colour and depth, whenever `tick` finds a frame due.

    With `d405`, one sensor has both streams and no projector, and its exposure is in microseconds.
    The attributes that the constructor sets last stage faults.
    """

    def __init__(
        self,
        serial: str,
        optics: Optics,
        fps: int,
        draw: Callable[[], Images],
        usb: str = "3.2",
        d405: bool = False,
    ) -> None:
        self._rs = rs = library("pyrealsense2")
        self.draw, self._fps, self._unit_m, self._number = draw, fps, optics.depth_unit_m, 0
        self.device = rs.software_device()
        self.device.register_info(rs.camera_info.name, "Software camera")
        self.device.register_info(rs.camera_info.serial_number, serial)
        self.device.register_info(rs.camera_info.usb_type_descriptor, usb)
        stereo = self.device.add_sensor("Stereo Module")
        color = stereo if d405 else self.device.add_sensor("RGB Camera")
        self._depth = self._stream(stereo, optics.depth, rs.stream.depth, rs.format.z16, 2)
        self._colour = self._stream(color, optics.colour, rs.stream.color, rs.format.rgb8, 3)
        stereo.add_read_only_option(rs.option.depth_units, optics.depth_unit_m)
        color_options = _D405_OPTIONS if d405 else _COLOR_OPTIONS
        for sensor, options in ((color, color_options), (stereo, {} if d405 else _DEPTH_OPTIONS)):
            for name, (minimum, maximum, default) in options.items():
                span = rs.option_range()
                span.min, span.max, span.default, span.step = minimum, maximum, default, 1
                sensor.add_option(getattr(rs.option, name), span, True)
        self.depth_sensor = stereo
        self._exposure_unit_s, self._default_gain = 1e-6 if d405 else 1e-4, color_options["gain"][2]
        extrinsics, colour_from_depth = rs.extrinsics(), np.array(optics.colour_from_depth)
        extrinsics.rotation, extrinsics.translation = (
            colour_from_depth[:3, :3].T.ravel(),
            colour_from_depth[:3, 3],
        )
        self._depth[1].register_extrinsics_to(self._colour[1], extrinsics)
        self.device.create_matcher(rs.matchers.default)

        self.plugged_in, self.stalled = True, set[str]()
        self.right_exposure = 200.0  # what auto exposure chooses
        self.mains_hz: float | None = None  # None: the light does not flicker
        self.host_clock_error_s: float | None = None  # None: frames carry the camera's own clock

    @property
    def streaming(self) -> bool:
        return bool(self._depth[0].get_active_streams())

    def option(self, name: str) -> float:
        return self._colour[0].get_option(getattr(self._rs.option, name))

    def tick(self, time_s: float) -> None:
        number = int(time_s * self._fps + 1e-6)
        if number > self._number and self.plugged_in and self.streaming and len(self.stalled) < 2:
            self._number, (rgb, depth) = number, self.draw()
            if not self.option("enable_auto_exposure"):
                rgb = self._apply_exposure(rgb)
            for name, stream, image in (("depth", self._depth, depth), ("colour", self._colour, rgb)):
                if name not in self.stalled:
                    self._send(*stream, image, time_s)

    def _apply_exposure(self, rgb: np.ndarray) -> np.ndarray:
        exposure = self.option("exposure")
        if (ratio := exposure / self.right_exposure * self.option("gain") / self._default_gain) != 1:
            rgb = cv2.convertScaleAbs(rgb, alpha=ratio**0.6)
        if self.mains_hz:
            # A rolling shutter integrates another phase of the flicker in each row.
            amplitude = _FLICKER_AMPLITUDE * np.sinc(2 * self.mains_hz * exposure * self._exposure_unit_s)
            phases_rad = 4 * np.pi * self.mains_hz * np.linspace(0, _READOUT_S, len(rgb))
            rgb = np.clip(rgb * (1 + amplitude * np.sin(phases_rad))[:, None, None], 0, 255).astype(np.uint8)
        return rgb

    def _stream(self, sensor: Any, lens: Lens, kind: Any, encoding: Any, pixel_bytes: int) -> tuple[Any, Any]:
        intrinsics, stream = self._rs.intrinsics(), self._rs.video_stream()
        intrinsics.width, intrinsics.height = stream.width, stream.height = lens.width, lens.height
        intrinsics.fx, intrinsics.fy, intrinsics.ppx, intrinsics.ppy = lens.fx, lens.fy, lens.cx, lens.cy
        intrinsics.model, intrinsics.coeffs = self._rs.distortion.inverse_brown_conrady, lens.distortion
        stream.type, stream.fmt, stream.bpp, stream.fps = kind, encoding, pixel_bytes, self._fps
        stream.intrinsics, stream.uid, stream.index = intrinsics, pixel_bytes, 0
        return sensor, sensor.add_video_stream(stream, True).as_video_stream_profile()

    def _send(self, sensor: Any, profile: Any, image: np.ndarray, time_s: float) -> None:
        frame, domains = self._rs.software_video_frame(), self._rs.timestamp_domain
        frame.pixels, frame.bpp, frame.stride = image, image.strides[1], image.strides[0]
        frame.profile, frame.frame_number, frame.depth_units = profile, self._number, self._unit_m
        if self.host_clock_error_s is None:
            frame.domain, frame.timestamp = domains.hardware_clock, 1000 * (time_s + 1234.5)
        else:
            frame.domain, frame.timestamp = (
                domains.global_time,
                1000 * (time.time() + self.host_clock_error_s),
            )
        sensor.on_video_frame(frame)


class SoftwareUsb(Usb):
    """A context cannot list software devices, so this does."""

    def __init__(self, cameras: list[SoftwareCamera]) -> None:
        super().__init__()
        self.cameras, self.resets = cameras, 0

    def devices(self) -> list[Any]:
        return [camera.device for camera in self.cameras if camera.plugged_in]

    def reset(self, device: Any) -> None:
        self.resets += 1
