"""What a rig and its recording may be set to. The values are in `configs/default-rig.yaml`."""

from typing import Annotated, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from calibration.settings import Board
from hardware.kinematics import Mount, Tool
from hardware.realsense.settings import RealSenseSettings
from hardware.settings import Box, Record
from hardware.sweep import Limits
from hardware.xarm.settings import ArmSettings

CameraName = Annotated[str, Field(pattern=r"^[\w-]{1,40}$", coerce_numbers_to_str=True)]
Source = Annotated[str, Field(coerce_numbers_to_str=True)]


class RigSettings(Limits):
    arm: ArmSettings
    cameras: dict[CameraName, Source]
    realsense: RealSenseSettings
    board: Board
    calibration: str
    mount: Mount
    tool: Tool
    workspace: Box
    foreign_speed_share: float = Field(gt=0, le=1)

    @property
    def real(self) -> bool:
        return self.arm.kind != "sim"

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.real != bool(self.cameras):
            raise ValueError("a real rig needs both `arm: {kind: xarm, address: ...}` and `cameras`")
        if len(set(self.cameras.values())) < len(self.cameras):
            raise ValueError("two cameras have the same serial number")
        if self.real and self.tool.kind not in self.arm.payload_kg:
            raise ValueError(f"tool.kind must be {' or '.join(self.arm.payload_kg)}, not {self.tool.kind}")
        return self


class RecordSettings(Record):
    frame_spacing_m: PositiveFloat
    settle_s: float = Field(ge=0.1)
    moves_per_episode: PositiveInt
    images: bool
    film: bool


class RigSections(Record):
    rig: RigSettings
    record: RecordSettings
