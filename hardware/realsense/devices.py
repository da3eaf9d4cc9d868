"""Finds RealSense devices, and reads what they know of themselves."""

from typing import Any, cast

import numpy as np

from hardware.errors import BadInput, RigFault
from hardware.extras import library
from hardware.optics import Lens, Optics


class Usb:
    """The cameras on this computer's USB ports."""

    def __init__(self) -> None:
        self.context = library("pyrealsense2").context({"dds": {"enabled": False}})

    def devices(self) -> list[Any]:
        try:
            return list(self.context.query_devices())
        except RuntimeError as error:
            raise RigFault(
                f"the cameras cannot be listed ({error}); install librealsense's udev rules"
            ) from None

    def find(self, serial: str) -> Any:
        """Starting a pipeline on an absent serial number would block for 15 s."""
        present = {info(device, "serial_number"): device for device in self.devices()}
        if serial not in present:
            raise RigFault(f"it is not plugged in; those that are: {', '.join(present) or 'none'}")
        if (usb := info(present[serial], "usb_type_descriptor")).startswith(("1", "2")):
            raise RigFault(f"it is on USB {usb}; use a USB 3 port and cable, and push the plug in briskly")
        return present[serial]

    def load(self, path: str) -> Any:
        try:
            return self.context.load_device(path)
        except RuntimeError as error:
            raise BadInput(f"cannot play {path}: {error}") from None

    def reset(self, device: Any) -> None:
        device.hardware_reset()


def info(device: Any, name: str) -> str:
    key = getattr(library("pyrealsense2").camera_info, name)
    return device.get_info(key) if device.supports(key) else ""


def sensor_of(device: Any, stream: Any) -> Any:
    return next(s for s in device.query_sensors() if any(p.stream_type() == stream for p in s.profiles))


def optics_of(profile: Any) -> Optics:
    rs = library("pyrealsense2")
    colour, depth = profile.get_stream(rs.stream.color), profile.get_stream(rs.stream.depth)
    extrinsics, colour_from_depth = depth.get_extrinsics_to(colour), np.eye(4)
    colour_from_depth[:3] = np.column_stack(
        [np.reshape(extrinsics.rotation, (3, 3)).T, extrinsics.translation]
    )
    return Optics(
        colour=_lens(colour),
        depth=_lens(depth),
        colour_from_depth=cast(Any, colour_from_depth.tolist()),
        depth_unit_m=sensor_of(profile.get_device(), rs.stream.depth).get_option(rs.option.depth_units),
    )


def _lens(stream: Any) -> Lens:
    """Despite its name, the SDK projects `inverse_brown_conrady` as OpenCV does."""
    i = stream.as_video_stream_profile().get_intrinsics()
    if any(i.coeffs) and "brown_conrady" not in i.model.name:
        raise RigFault(f"its lens model, {i.model.name}, is not supported")
    return Lens(width=i.width, height=i.height, fx=i.fx, fy=i.fy, cx=i.ppx, cy=i.ppy, distortion=i.coeffs)
