"""A rig: all that the loops know of the devices, simulated or not."""

from collections.abc import Mapping
from dataclasses import dataclass

from calibration.record import Calibration
from hardware.protocols import Arm, Camera, Clock


@dataclass(frozen=True)
class Rig:
    """`name` is stored in datasets, so that two rigs' moves are not mixed. The simulator's is `sim`."""

    name: str
    arm: Arm
    cameras: Mapping[str, Camera]
    clock: Clock
    calibration: Calibration

    @property
    def simulated(self) -> bool:
        return self.name == "sim"
