"""Parameters of the simulated depth sensors. docs/simulated-cameras.md gives the source of each value."""

import math
from dataclasses import dataclass
from typing import Literal

ModelName = Literal["d455", "d435", "d415", "ideal"]

DEPTH_WIDTH, DEPTH_HEIGHT = 848, 480
_DISPARITY_RMS_PX = 0.11


@dataclass(frozen=True)
class StereoModule:
    """A rectified pair of imagers. Depth is computed in the left one."""

    field_of_view_rad: float  # Horizontal.
    baseline_m: float
    color_offset_m: float  # Position of the color camera on the left imager's x axis.

    @property
    def focal_px(self) -> float:
        return DEPTH_WIDTH / 2 / math.tan(self.field_of_view_rad / 2)


@dataclass(frozen=True)
class SensorModel:
    """With `stereo` None, depth is rendered from the color camera and has no stereo artifacts."""

    stereo: StereoModule | None
    depth_noise_m: float  # Standard deviation at 1 m.
    hole_share: float
    flying_share: float


def _create_stereo_model(field_of_view_deg: float, baseline_m: float, color_offset_m: float) -> SensorModel:
    stereo = StereoModule(math.radians(field_of_view_deg), baseline_m, color_offset_m)
    depth_noise_m = _DISPARITY_RMS_PX / (stereo.focal_px * baseline_m)
    return SensorModel(stereo, depth_noise_m, hole_share=0.003, flying_share=0.0)


SENSOR_MODELS: dict[ModelName, SensorModel] = {
    "d455": _create_stereo_model(87, 0.095, 0.059),
    "d435": _create_stereo_model(87, 0.050, -0.015),
    "d415": _create_stereo_model(65, 0.055, -0.015),
    "ideal": SensorModel(None, depth_noise_m=0.0, hole_share=0.0, flying_share=0.0),
}
