"""Why a frame has no valid estimate."""

from dataclasses import dataclass
from typing import Literal

Cause = Literal["noise", "calibration", "color", "occlusion", "shape"]


@dataclass(frozen=True)
class Failure:
    """`message` gives the user the measured value behind `cause`, and its limit."""

    cause: Cause
    message: str
