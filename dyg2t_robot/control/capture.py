"""Takes one moment from all cameras: frames that are fresh, new and close in time."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from hardware.errors import RigFault
from hardware.optics import Exposure, StreamingCamera
from hardware.protocols import Camera, Clock, Frame

MAX_FRAME_AGE_S = 0.3
_FRAME_TIMEOUT_S = 1.0
_STALLED_S = 0.5
_MAX_AHEAD_S = 0.05
_MIN_DEPTH_SHARE = 0.1


@contextmanager
def naming(camera: str) -> Iterator[None]:
    try:
        yield
    except RigFault as error:
        raise RigFault(f"camera {camera}: {error}") from error


class Cameras:
    def __init__(self, cameras: Mapping[str, Camera], clock: Clock) -> None:
        self._cameras, self._clock = cameras, clock
        self._times_s = dict.fromkeys(cameras, -np.inf)
        self.streaming = {name: c for name, c in cameras.items() if isinstance(c, StreamingCamera)}

    def frames(self, after_s: float = -np.inf) -> dict[str, Frame]:
        """Frames that were not handed out before. Those of streaming cameras were taken after `after_s`."""
        recent: dict[str, list[Exposure]] = {}
        for name, camera in self.streaming.items():
            with naming(name):
                recent[name] = list(camera.recent(max(after_s, self._times_s[name]), _FRAME_TIMEOUT_S))
                self._require_fresh(recent[name][-1].time_s)
        # Cameras run freely, so the nearest frames are those around the newest of the one that is last.
        moment_s = min((exposures[-1].time_s for exposures in recent.values()), default=0.0)
        frames = {}
        for name, each in self._cameras.items():
            with naming(name):
                if name in recent:
                    nearest = min(recent[name], key=lambda exposure: abs(exposure.time_s - moment_s))
                    frames[name] = self.streaming[name].developer(nearest)
                else:
                    frames[name] = each.read(_FRAME_TIMEOUT_S)
                    self._require_fresh(frames[name].time_s)
                if frames[name].time_s <= self._times_s[name]:
                    raise RigFault("it repeated a frame")
                if np.count_nonzero(frames[name].depth) < _MIN_DEPTH_SHARE * frames[name].depth.size:
                    raise RigFault("it gives almost no depth; is it covered?")
            self._times_s[name] = frames[name].time_s
        return frames

    def ready(self) -> bool:
        """Whether `frames` would return without waiting. Raises if a camera has stalled."""
        newest_s = {}
        for name, camera in self.streaming.items():
            with naming(name):
                newest_s[name] = camera.recent(-np.inf, 0)[-1].time_s
                self._require_fresh(newest_s[name], _STALLED_S)
        return all(time_s > self._times_s[name] for name, time_s in newest_s.items())

    def _require_fresh(self, time_s: float, max_age_s: float = MAX_FRAME_AGE_S) -> None:
        if not (age_s := self._clock.now() - time_s) <= max_age_s:
            raise RigFault(
                f"its newest frame is {age_s:.1f} s old; it is stalled or unplugged, or its clock is off"
            )
        if age_s < -_MAX_AHEAD_S:
            raise RigFault(
                f"its clock is {-age_s:.2f} s ahead; plug it in again, and let no program set the time"
            )
