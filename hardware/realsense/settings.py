"""What can be set about the cameras. Reading this needs no SDK."""

from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt

from hardware.settings import Record


class RealSenseSettings(Record):
    colour_size: tuple[PositiveInt, PositiveInt]
    depth_size: tuple[PositiveInt, PositiveInt]
    fps: int = Field(ge=5, le=90)
    warm_up_frames: PositiveInt
    exposure: PositiveFloat | None
    white_balance_k: PositiveFloat
    mains_hz: Literal[50, 60] | None
    emitter: bool
    preset: Literal["default", "high_accuracy", "high_density", "medium_density"] | None
    start_s: PositiveFloat


def is_recording(source: str) -> bool:
    """Whether a camera's entry in the rig file is a file, and not a serial number."""
    return source.lower().endswith((".db3", ".bag"))
