"""The schemas of a dataset's JSON manifests. Validation names each missing or invalid key."""

import reprlib
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from calibration.record import Calibration
from dyg2t_robot.errors import BadInput
from hardware.kinematics import Tool
from hardware.settings import Xyz

_MAX_REPORTED_ERRORS = 5


def validate_manifest[T: BaseModel](schema: type[T], content: Any, path: Path) -> T:
    try:
        return schema.model_validate(content)
    except ValidationError as error:
        descriptions = [_describe_error(item) for item in error.errors()[:_MAX_REPORTED_ERRORS]]
        raise BadInput(f"{path}: {'; '.join(descriptions)}") from None


def _describe_error(error: Any) -> str:
    key = ".".join(map(str, error["loc"]))
    if error["type"] == "missing":
        return f"missing key `{key}`"
    if error["type"] == "extra_forbidden":
        return f"unknown key `{key}`"
    return f"invalid `{key}` {reprlib.repr(error['input'])}: {error['msg'].removeprefix('Value error, ')}"


class _Manifest(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class DatasetManifest(_Manifest):
    """dataset.json"""

    model_config = ConfigDict(extra="forbid")

    object: Literal["rope", "cloth", "toy"]
    rig: str | None = None
    tool: Tool | None = None
    prompt: str | None = None
    settings: dict[str, Any] = {}


class EpisodeManifest(_Manifest):
    """episode.json"""

    calibration: Calibration
    settings: dict[str, Any] = {}
    own_settings: dict[str, dict[str, Any]] = {}

    @field_validator("calibration", mode="before")
    @classmethod
    def _default_to_no_arm(cls, value: Any) -> Any:
        return {"mount": None, "tool": None} | value if isinstance(value, dict) else value


class ArmEntry(_Manifest):
    time_s: float
    joints_rad: list[float]
    tip_m: Xyz
    moving: bool
    grasping: bool = False


class FrameEntry(_Manifest):
    move: int = Field(ge=-1)
    arm: ArmEntry | None
    camera_times_s: dict[str, float]


class MoveManifest(_Manifest):
    """move.json"""

    kind: Literal["push", "grasp", "none"] = "none"
    start: Xyz | None = None
    via: list[Xyz] = []
    end: Xyz | None = None
    frames: list[FrameEntry]
