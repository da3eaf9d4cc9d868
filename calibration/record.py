"""The calibration of a rig. Every episode stores the one that it was made with."""

from pydantic import Field, PositiveFloat

from hardware.kinematics import Hand, Kinematics, Mount, Tool
from hardware.pinhole import Pinhole
from hardware.settings import Record


class Calibration(Record):
    cameras: dict[str, Pinhole] = Field(min_length=1)
    # A scene that was recorded with no arm has neither.
    mount: Mount | None
    tool: Tool | None
    # `tool` names the tool in datasets and models, so its measured length is kept apart.
    tool_length_m: PositiveFloat | None = None
    hand: Hand | None = None
    # The devices that were calibrated: the rig's name, and each camera's serial number.
    rig: str | None = None
    serials: dict[str, str] = Field(default_factory=dict)

    def kinematics(self) -> Kinematics:
        if self.mount is None or self.tool is None:
            raise ValueError("this calibration has no arm")
        measured = self.tool.model_copy(update={"length_m": self.tool_length_m or self.tool.length_m})
        return Kinematics(self.mount, measured, self.hand)
