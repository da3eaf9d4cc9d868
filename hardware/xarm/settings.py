"""What can be set about the arm. Reading this needs no SDK."""

from ipaddress import IPv4Address
from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from hardware.errors import BadInput
from hardware.kinematics import Hand
from hardware.settings import Record


class GripperSettings(Hand):
    model: Literal["xarm", "g2"]
    opening_m: float = Field(ge=0.01, le=0.084)


class ArmSettings(Record):
    kind: Literal["sim", "xarm"]
    address: str | None
    payload_kg: dict[str, NonNegativeFloat | None]
    board_kg: NonNegativeFloat | None
    payload_centre_m: NonNegativeFloat
    collision_sensitivity: int = Field(ge=1, le=5)
    step_m: float = Field(ge=0.05, le=0.3)
    reply_s: PositiveFloat
    gripper: GripperSettings

    def require_measured_payload(self, tool_kind: str) -> None:
        """In manual mode, a wrong payload makes the arm sink or rise."""
        masses_kg = {f"arm.payload_kg.{tool_kind}": self.payload_kg[tool_kind], "arm.board_kg": self.board_kg}
        if missing := [key for key, mass_kg in masses_kg.items() if mass_kg is None]:
            raise BadInput(
                f"hand-guiding needs the measured payload: weigh all that the flange carries, and the board "
                f"with its clamp, and set {' and '.join(missing)} in the rig file"
            )

    @model_validator(mode="after")
    def _has_address(self) -> Self:
        if self.kind == "xarm":
            try:
                IPv4Address(self.address)
            except ValueError:  # The SDK would take a host name for a serial port.
                raise ValueError(
                    f"address must be the IPv4 address on the control box's label, not {self.address}"
                ) from None
        return self
