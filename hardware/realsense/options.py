"""Sets a RealSense's sensor options, which otherwise stay as the last program left them."""

import math
from collections.abc import Callable
from typing import Any

from hardware.errors import RigFault
from hardware.extras import library
from hardware.realsense.devices import sensor_of
from hardware.realsense.settings import RealSenseSettings

_SEARCH_ITERATIONS = 8
_BRIGHTNESS_TOLERANCE = 0.08
_RGB_EXPOSURE_UNIT_S, _STEREO_EXPOSURE_UNIT_S = 1e-4, 1e-6
_MAX_FRAME_FRACTION = 0.9  # A longer exposure would lower the frame rate.
_ROUND_UP_FRACTION = 0.1


def set_initial_options(device: Any, settings: RealSenseSettings) -> None:
    """The preset comes first, because it overwrites the other options."""
    rs = library("pyrealsense2")
    depth_sensor = sensor_of(device, rs.stream.depth)
    if settings.preset:
        try:
            _set_options(depth_sensor, visual_preset=int(getattr(rs.rs400_visual_preset, settings.preset)))
        except RuntimeError as error:
            raise RigFault(
                f"it rejects realsense.preset {settings.preset} ({error}); set it to null"
            ) from None
    _set_options(depth_sensor, emitter_on_off=0, emitter_enabled=settings.emitter, enable_auto_exposure=1)
    if settings.emitter:
        _reset_option(depth_sensor, rs.option.laser_power)
    color_sensor = sensor_of(device, rs.stream.color)
    _reset_option(color_sensor, rs.option.gain)  # before auto exposure, which a write of the gain ends
    # Auto exposure may otherwise lower the frame rate.
    _set_options(color_sensor, enable_auto_exposure=1, auto_exposure_priority=0)


def fix_exposure(device: Any, settings: RealSenseSettings, measure_deficit: Callable[[], float]) -> None:
    """The SDK does not report what auto exposure chose, so it is found again by the brightness.

    `measure_deficit` returns the brightness under auto exposure over that under the current options.
    """
    rs = library("pyrealsense2")
    sensor = sensor_of(device, rs.stream.color)
    _set_options(sensor, enable_auto_exposure=0, enable_auto_white_balance=0)
    _set_options(sensor, white_balance=settings.white_balance_k)
    if not sensor.supports(rs.option.exposure):
        return
    if settings.exposure:
        _set_options(sensor, exposure=settings.exposure)
        measure_deficit()  # waits until it takes effect
        return
    # A D405's colour comes from its stereo sensor.
    is_stereo = any(profile.stream_type() == rs.stream.depth for profile in sensor.profiles)
    unit_s = _STEREO_EXPOSURE_UNIT_S if is_stereo else _RGB_EXPOSURE_UNIT_S
    max_exposure_s = _MAX_FRAME_FRACTION / settings.fps
    exposure_s = unit_s * _match_brightness(sensor, "exposure", max_exposure_s / unit_s, measure_deficit)
    if settings.mains_hz:
        # Lamps flicker at twice the mains frequency. Rounding up much would clip, so gain fills the gap.
        period_s = 0.5 / settings.mains_hz
        period_count = math.floor(min(exposure_s * (1 + _ROUND_UP_FRACTION), max_exposure_s) / period_s)
        if period_count:
            _set_options(sensor, exposure=period_count * period_s / unit_s)
    if sensor.supports(rs.option.gain):
        _match_brightness(sensor, "gain", math.inf, measure_deficit)


def _match_brightness(sensor: Any, name: str, maximum: float, measure_deficit: Callable[[], float]) -> float:
    """Adjust the option `name` until the deficit is about 1, and return the estimate of its ideal value."""
    option = getattr(library("pyrealsense2").option, name)
    value = sensor.get_option(option)
    for _ in range(_SEARCH_ITERATIONS):
        _set_options(sensor, **{name: min(value, maximum)})
        deficit = measure_deficit()
        value = sensor.get_option(option) * deficit**1.5
        if abs(deficit - 1) < _BRIGHTNESS_TOLERANCE:
            break
    return value


def _set_options(sensor: Any, **values: float) -> None:
    """Set those options that the sensor has, each to the nearest value of its range."""
    for name, value in values.items():
        if sensor.supports(option := getattr(library("pyrealsense2").option, name)):
            span = sensor.get_option_range(option)
            step_count = round((min(max(value, span.min), span.max) - span.min) / span.step)
            sensor.set_option(option, span.min + step_count * span.step)


def _reset_option(sensor: Any, option: Any) -> None:
    if sensor.supports(option):
        sensor.set_option(option, sensor.get_option_range(option).default)
