"""What can be set in the simulated cell. Reading this needs no MuJoCo."""

from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from hardware.pinhole import Pinhole
from hardware.settings import Record, Xyz
from hardware.sim.cloth import Cloth
from hardware.sim.meshes import ROPE_RED
from hardware.sim.rope import Rope
from hardware.sim.sensor_models import SENSOR_MODELS, ModelName, SensorModel
from hardware.sim.specimen import Specimen
from hardware.sim.toy import Toy
from hardware.transforms import look_at

type OrRange[T] = T | tuple[T, T]
type Friction = OrRange[Annotated[float, Field(ge=0.1, le=2.0)]]
ColorLevel = Annotated[int, Field(ge=0, le=255)]
Outline = Literal["bear", "fish", "duck", "dog", "whale"]


class Properties(Record):
    """Each number is a value, or a range from which every new object is drawn."""

    def drawn(self, rng: np.random.Generator, by_ratio: bool = True) -> dict[str, Any]:
        """With `by_ratio`, each factor of a range is as likely as the next."""
        ranges = {name: np.array([np.min(value), np.max(value)]) for name, value in self if name != "shape"}
        if by_ratio:
            return {name: float(low * (high / low) ** rng.random()) for name, (low, high) in ranges.items()}
        return {name: float(rng.uniform(*ends)) for name, ends in ranges.items()}


class RopeSettings(Properties):
    length_m: OrRange[Annotated[float, Field(ge=0.2, le=1.0)]]
    thickness_m: OrRange[Annotated[float, Field(ge=0.004, le=0.04)]]
    stiffness_pa: OrRange[Annotated[float, Field(ge=1e3, le=1e7)]]
    friction: Friction


class ClothSettings(Properties):
    side_m: OrRange[Annotated[float, Field(ge=0.15, le=0.4)]]
    stiffness_pa: OrRange[Annotated[float, Field(ge=100, le=1e7)]]
    friction: Friction


class ToySettings(Properties):
    shape: Outline | Annotated[tuple[Outline, ...], Field(min_length=1)]
    length_m: OrRange[Annotated[float, Field(ge=0.12, le=0.3)]]
    stiffness_pa: OrRange[Annotated[float, Field(ge=100, le=1e6)]]
    head_stiffness_ratio: OrRange[Annotated[float, Field(ge=0.01, le=100)]]
    friction: Friction


class GripperSettings(Record):
    miss_share: float = Field(ge=0, le=1)
    slip_share: float = Field(ge=0, le=1)


class CameraSettings(Record):
    positions_m: tuple[tuple[float, float, PositiveFloat], ...] = Field(min_length=1)
    width: int = Field(ge=160, le=1920)
    height: int = Field(ge=90, le=1080)
    field_of_view_rad: float = Field(gt=0.3, lt=2.5)
    model: ModelName = "d455"
    depth_noise_m: NonNegativeFloat | None = None
    hole_share: float | None = Field(default=None, ge=0, le=0.5)
    flying_share: float | None = Field(default=None, ge=0, le=1)
    exposure_spread: float = Field(ge=0, lt=1)
    lag_s: float = Field(ge=0, le=0.5)
    calibration_error_m: NonNegativeFloat

    def resolve_sensor_model(self) -> SensorModel:
        """Return the parameters of `model`, overridden by the settings that are not None."""
        overrides = self.model_dump(
            include={"depth_noise_m", "hole_share", "flying_share"}, exclude_none=True
        )
        return replace(SENSOR_MODELS[self.model], **overrides)

    def aimed_from(self, position_m: Xyz) -> Pinhole:
        focal = self.width / 2 / np.tan(self.field_of_view_rad / 2)
        return Pinhole(
            width=self.width,
            height=self.height,
            fx=focal,
            fy=focal,
            cx=(self.width - 1) / 2,
            cy=(self.height - 1) / 2,
            depth_unit_m=0.001,
            world_from_camera=look_at(np.array(position_m), np.zeros(3)).tolist(),
        )


class CellSettings(Record):
    """An object's preset has the section for that object alone."""

    rope: RopeSettings | None = None
    cloth: ClothSettings | None = None
    toy: ToySettings | None = None
    plain_rope: bool = False
    rope_rgb: tuple[ColorLevel, ColorLevel, ColorLevel] | None = None
    gripper: GripperSettings
    cameras: CameraSettings
    clutter: int = Field(ge=0, le=10)
    parked_tip_m: Xyz

    def draw(self, rng: np.random.Generator) -> Specimen:
        if self.cloth:
            return Cloth(**self.cloth.drawn(rng))
        if self.toy:
            return Toy(str(rng.choice(np.atleast_1d(self.toy.shape))), **self.toy.drawn(rng))
        assert self.rope is not None
        plain_rgb = self.rope_rgb or (ROPE_RED if self.plain_rope else None)
        return Rope(**self.rope.drawn(rng, by_ratio=False), plain_rgb=plain_rgb)
