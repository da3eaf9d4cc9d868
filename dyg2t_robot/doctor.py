"""The `doctor` command."""

import json
import sys
from ipaddress import IPv4Address
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dyg2t_robot.cli import run
from dyg2t_robot.errors import BadInput
from dyg2t_robot.options import Config, Object, RigFile, Seed, require_at_least

if TYPE_CHECKING:
    from dyg2t_robot.control.diagnosis import Diagnosis
else:
    Diagnosis = Any

_STARTER = """\
# Keys that this file leaves out keep their values from `rig` in configs/default-rig.yaml. Metres and seconds.

arm: {{kind: xarm, address: {address}}}  # the IPv4 address on the control box's label
# `calibrate` needs two measured masses inside those braces: all that the flange carries, and the board with
# its clamp. For example: payload_kg: {{pusher: 0.3}}, board_kg: 0.12
cameras:  # a name of your choice, and the serial number
{cameras}
# What is mounted. The length is from the flange, to within 2 cm: `calibrate` measures it.
# Without this line, the tool is the one in the object's preset.
# tool: {{kind: pusher, radius_m: 0.01, length_m: 0.17}}
# Whatever stands near the workspace, such as a camera's post: {{low: [x, y, z], high: [x, y, z]}}.
keep_out: []
"""


def doctor(
    rig: RigFile = None,
    write: Path | None = None,
    address: str | None = None,
    clear_fault: bool = False,
    open_gripper: bool = False,
    object: Object = "rope",
    config: Config = None,
    seed: Seed = 0,
) -> Diagnosis:
    """List the devices and check the rig, with a remedy for each failure. The arm does not move.

    Args:
        write: Write a starter rig file for the cameras that are plugged in.
        address: The arm's IPv4 address, for that file.
        clear_fault: First clear the arm's error, once you have removed its cause. The arm stays stopped.
        open_gripper: First open the fingers, dropping what they hold.

    Returns:
        The checks that `passed` and those that `failed`.
    """
    from dyg2t_robot.config import load_settings
    from dyg2t_robot.console import say
    from dyg2t_robot.control import real
    from dyg2t_robot.control.diagnosis import Diagnosis, examine_real, examine_simulated, survey
    from dyg2t_robot.files import require_new, write_bytes

    require_at_least(seed=(seed, 0))
    settings, diagnosis = load_settings(object, config, rig), Diagnosis()
    if (clear_fault or open_gripper) and not settings.rig.real:
        raise BadInput("--clear-fault and --open-gripper need the --rig file of a real arm")
    if address and not write:
        raise BadInput("--address goes with --write FILE; to check an arm, give that file as --rig")
    serials = survey(diagnosis)
    if write:
        write_bytes(require_new(write), _starter(address, serials).encode())
        blanks = [
            name for name, value in (("the arm's address", address), ("the cameras", serials)) if not value
        ]
        fill_in = ", ".join([*blanks, "arm.payload_kg and arm.board_kg"])
        say(f"Wrote {write}. Fill in {fill_in}. Next: dyg2t-robot calibrate --rig {write}")
    elif not settings.rig.real:
        examine_simulated(diagnosis, settings, seed)
    elif not diagnosis.failed:
        real.recover(settings.rig, clear_fault, open_gripper)
        examine_real(diagnosis, settings)
    return diagnosis


def _starter(address: str | None, serials: list[str]) -> str:
    try:
        address = str(IPv4Address(address)) if address else "null"
    except ValueError:
        raise BadInput(f"--address must be an IPv4 address, not {address}") from None
    lines = [f"  camera_{index}: {json.dumps(serial)}" for index, serial in enumerate(sorted(serials))]
    return _STARTER.format(address=address, cameras="\n".join(lines) or '  # camera_0: "SERIAL"')


if __name__ == "__main__":
    sys.exit(run(doctor))
