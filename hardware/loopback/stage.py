"""A simulated scene behind both real SDKs."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, cast

import numpy as np

from hardware.kinematics import Kinematics
from hardware.loopback.cameras import Images, SoftwareCamera, SoftwareUsb
from hardware.loopback.controller import Controller
from hardware.optics import Lens, Optics
from hardware.protocols import Camera, Clock


def coaxial(lens: Lens, depth_unit_m: float = 0.001) -> Optics:
    """A camera whose two imagers are one."""
    identity = cast(Any, np.eye(4).tolist())
    return Optics(colour=lens, depth=lens, colour_from_depth=identity, depth_unit_m=depth_unit_m)


class Stage:
    """Also the rig's `Clock`: the scene runs and the cameras send only while it sleeps.

    `cameras` are by serial number. `on_step` is called as time passes, to stage faults. While `unwatched`
    holds, the cameras repeat their last picture, which saves drawing it.
    """

    def __init__(
        self,
        clock: Clock,
        arm: Any,
        kinematics: Kinematics,
        cameras: Mapping[str, Camera],
        lens: Lens,
        fps: int,
    ) -> None:
        self._clock, self._sources, self._period_s = clock, cameras, 1 / fps
        self._last: dict[str, Images] = {}
        self._wakes_s = 0.0
        self.controller = Controller(arm, kinematics)
        self.cameras = {s: SoftwareCamera(s, coaxial(lens), fps, partial(self._draw, s)) for s in cameras}
        self.usb = SoftwareUsb(list(self.cameras.values()))
        self.on_step: Callable[[], None] = lambda: None
        self.unwatched: Callable[[], bool] = lambda: False
        self.step_s = 0.02

    def now(self) -> float:
        return self._clock.now()

    def sleep(self, seconds: float) -> None:
        self._wakes_s = self.now() + seconds
        for _ in range(max(round(seconds / self.step_s), 1)):
            self._clock.sleep(self.step_s)
            self.on_step()
            for camera in self.cameras.values():
                camera.tick(self.now())

    def _draw(self, serial: str) -> Images:
        """Drawing is slow, so frames that are outdated before the sleep ends repeat the last one."""
        outdated = self._wakes_s - self.now() > 1.5 * self._period_s
        if serial not in self._last or not (outdated or self.unwatched()):
            frame = self._sources[serial].read(0)
            self._last[serial] = frame.rgb, frame.depth
        return self._last[serial]
