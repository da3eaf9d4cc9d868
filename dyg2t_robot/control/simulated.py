"""Opens the simulated cell as a rig."""

import numpy as np

from calibration.record import Calibration
from dyg2t_robot.control.rig import Rig
from dyg2t_robot.errors import BadInput
from dyg2t_robot.settings import Settings
from hardware.kinematics import Kinematics
from hardware.sim.layout import Layout
from hardware.sim.truth import Truth


def lay_table(settings: Settings, rng: np.random.Generator) -> Layout:
    try:
        return Layout.random(settings.sim.draw(rng), settings.sim.clutter, settings.rig.workspace, rng)
    except ValueError as error:
        raise BadInput(str(error)) from None


def open_cell(
    settings: Settings, rng: np.random.Generator, layout: Layout | None = None
) -> tuple[Rig, Truth]:
    """The rig, and apart from it the truth, which is for scoring alone."""
    from hardware.sim.cell import Cell  # Tables are laid without MuJoCo.

    mount, tool = settings.rig.mount, settings.rig.tool
    cell = Cell(settings.sim, Kinematics(mount, tool), layout or lay_table(settings, rng), rng)
    cameras = {name: camera.calibrated for name, camera in cell.cameras.items()}
    calibration = Calibration(cameras=cameras, mount=mount, tool=tool)
    return Rig("sim", cell.arm, cell.cameras, cell.clock, calibration), cell.truth
