"""A RealSense as a `Camera`. librealsense calls back on threads of its own, so cameras run side by side."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from hardware.errors import BadInput, RigFault
from hardware.extras import library
from hardware.optics import Developer, Exposure, Lens
from hardware.protocols import Clock, Frame
from hardware.realsense.devices import Usb, info, optics_of
from hardware.realsense.options import fix_exposure, set_initial_options
from hardware.realsense.settings import RealSenseSettings, is_recording

_KEPT = 4
_PAIR_FRAMES = 0.75
_OFFSET_FRAMES = 150
_POLL_S = 0.005
_EXPOSURE_LAG_FRAMES = 3
_INTRINSICS_INTERVAL_S = 2.0
_MAX_CLOCK_LEAD_S = 1.0


class RealSense:
    developer: Developer

    def __init__(self, source: str, settings: RealSenseSettings, clock: Clock, usb: Usb) -> None:
        """`source` is a serial number, or a recording, which plays once at its own pace."""
        self.source, self._settings, self._clock, self._usb = source, settings, clock, usb
        self._rs, self._pipeline, self._device = library("pyrealsense2"), None, None
        self._exposures: deque[Exposure] = deque(maxlen=_KEPT)
        self._offsets_s: deque[float] = deque(maxlen=_OFFSET_FRAMES)
        self._listener: Callable[[Exposure], None] | None = None
        self._numbers, self._read_s = (-1, -1), -np.inf
        self._profile: Any = None
        self._intrinsics_read_s = np.inf  # Warm-up starts the updates.

    def start(self) -> None:
        """Begin to stream. `warm_up` follows, once all cameras have begun."""
        rs, settings, played = self._rs, self._settings, is_recording(self.source)
        self._device = self._usb.load(self.source) if played else self._usb.find(self.source)
        config, pipeline = rs.config(), rs.pipeline(self._usb.context)
        if played:
            # Without its keyword, the SDK takes a format for a stream's index.
            config.enable_stream(rs.stream.color, format=rs.format.rgb8, framerate=0)
            config.enable_stream(rs.stream.depth, format=rs.format.z16, framerate=0)
        else:
            config.enable_stream(rs.stream.color, *settings.colour_size, rs.format.rgb8, settings.fps)
            config.enable_stream(rs.stream.depth, *settings.depth_size, rs.format.z16, settings.fps)
        self._numbers = (-1, -1)
        self._offsets_s.clear()
        try:
            config.enable_device(info(self._device, "serial_number"))
            pipeline.set_device(self._device)
            self._profile = pipeline.start(config, self._arrive)
            self._pipeline = pipeline
            if not played:  # Only now, when no other program can be using the camera.
                set_initial_options(self._device, settings)
            self.developer = Developer(optics_of(self._profile))
        except RuntimeError as error:
            if played:
                raise BadInput(
                    f"cannot play {self.source} ({error}); it needs RGB8 colour and depth"
                ) from None
            raise RigFault(
                f"it does not start ({error}); close other programs that use it, such as realsense-viewer, "
                "and check that it has the sizes and the rate under `realsense`"
            ) from None

    def warm_up(self) -> None:
        """Skip the dark first frames, and fix the exposure. A silent camera is restarted, then reset."""
        if is_recording(self.source):
            return
        for remedy in (self._restart, self._reset, None):
            try:
                first = self.recent(-np.inf, self._settings.start_s)[-1]
                break
            except RigFault:
                if remedy is None:
                    raise RigFault(
                        "it sends no frames, even after a reset; try another port or cable"
                    ) from None
                remedy()
        # The cameras warm up side by side, so those after the first have little left to wait.
        last = self._skip(first, self._settings.warm_up_frames - len(self._offsets_s))

        def measure_deficit() -> float:
            current = self._skip(self.recent(-np.inf, 0)[-1], _EXPOSURE_LAG_FRAMES)
            return (last.rgb[::8, ::8].mean() + 1) / (current.rgb[::8, ::8].mean() + 1)

        try:
            fix_exposure(self._device, self._settings, measure_deficit)
        except RuntimeError as error:
            raise RigFault(f"its exposure cannot be fixed ({error})") from None
        self._update_intrinsics(None)

    def set_output_lens(self, lens: Lens) -> None:
        """Resample all later frames to this pinhole grid, whatever the colour intrinsics become."""
        self.developer = Developer(self.developer.optics.model_copy(update={"output": lens}))

    def close(self) -> None:
        pipeline, self._pipeline = self._pipeline, None
        if pipeline:
            with suppress(RuntimeError):  # It may be unplugged.
                pipeline.stop()

    def listen(self, listener: Callable[[Exposure], None] | None) -> None:
        self._listener = listener

    def recent(self, after_s: float, timeout_s: float) -> Sequence[Exposure]:
        if self._clock.now() - self._intrinsics_read_s > _INTRINSICS_INTERVAL_S:
            self._update_intrinsics(self.developer.optics.output_lens)
        deadline_s = self._clock.now() + timeout_s
        while not (newer := [exposure for exposure in tuple(self._exposures) if exposure.time_s > after_s]):
            if self._clock.now() > deadline_s:
                cause = "has ended" if is_recording(self.source) else "is stalled or unplugged"
                raise RigFault(f"no new frame within {timeout_s:g} s; {self.source} {cause}")
            self._clock.sleep(_POLL_S)
        return newer

    def read(self, timeout_s: float) -> Frame:
        exposure = self.recent(self._read_s, timeout_s)[-1]
        self._read_s = exposure.time_s
        return self.developer(exposure)

    def _update_intrinsics(self, output: Lens | None) -> None:
        """A D455's firmware adjusts the colour focal length to its temperature. None starts a new grid."""
        self._intrinsics_read_s = self._clock.now()
        with suppress(RuntimeError):  # An unplugged camera is reported by its missing frames.
            optics = optics_of(self._profile)
            optics = optics.model_copy(update={"output": output or optics.output_lens})
            if optics != self.developer.optics:
                self.developer = Developer(optics)

    def _arrive(self, frame: Any) -> None:
        frames = frame.as_frameset()
        if not (frames and (colour := frames.get_color_frame()) and (depth := frames.get_depth_frame())):
            return
        numbers = colour.frame_number, depth.frame_number
        # While one stream stalls, the SDK pairs the other with its last frame.
        if numbers[0] == self._numbers[0] or numbers[1] == self._numbers[1]:
            return
        apart_frames = abs(colour.timestamp - depth.timestamp) / 1000 * depth.profile.fps()
        if apart_frames > _PAIR_FRAMES and colour.frame_timestamp_domain == depth.frame_timestamp_domain:
            return
        self._numbers = numbers
        # Copies, because the SDK stops once 16 of its frames are held.
        exposure = Exposure(self._stamp(depth), numbers[1], np.array(colour.data), np.array(depth.data))
        self._exposures.append(exposure)
        if listener := self._listener:
            listener(exposure)

    def _stamp(self, frame: Any) -> float:
        """When the frame was taken, on the rig's clock."""
        own_s, now_s = frame.timestamp / 1000, self._clock.now()
        self._offsets_s.append(now_s - own_s)
        own_clock = frame.frame_timestamp_domain == self._rs.timestamp_domain.hardware_clock
        if not (own_clock or is_recording(self.source)):
            # The SDK's clock regression can overshoot, but no frame is taken after it arrives.
            lead_s = own_s - time.time()
            return now_s if 0 < lead_s <= _MAX_CLOCK_LEAD_S else now_s + lead_s
        # The camera's own clock: of late frames, the one that came quickest says most about its offset.
        return own_s + min(self._offsets_s)

    def _skip(self, exposure: Exposure, frames: int) -> Exposure:
        for _ in range(frames):
            exposure = self.recent(exposure.time_s, self._settings.start_s)[0]
        return exposure

    def _restart(self) -> None:
        self.close()
        self.start()

    def _reset(self) -> None:
        self.close()
        with suppress(RuntimeError):  # The next wait tells whether it helped.
            self._usb.reset(self._device)
        self._clock.sleep(self._settings.start_s)  # It leaves the bus, and comes back.
        self.start()
