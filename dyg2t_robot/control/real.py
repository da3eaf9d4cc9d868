"""Opens the xArm and the RealSense cameras of a rig file. Nothing here enables the arm."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from calibration.record import Calibration
from dyg2t_robot.console import say
from dyg2t_robot.control.capture import naming
from dyg2t_robot.rig_settings import RigSettings
from hardware.errors import BadInput, RigFault
from hardware.guard import Guard
from hardware.kinematics import Kinematics
from hardware.protocols import Clock, WallClock
from hardware.realsense.camera import RealSense
from hardware.realsense.devices import Usb
from hardware.xarm.arm import XArm
from hardware.xarm.controller import clear_errors, identify
from hardware.xarm.link import Link


@dataclass(frozen=True)
class Host:
    """This computer's clock and USB ports."""

    clock: Clock
    usb: Usb


def host() -> Host:
    return Host(WallClock(), Usb())


@contextmanager
def open_link(rig: RigSettings) -> Iterator[tuple[str, Link]]:
    """The rig's name, and the connection to its arm."""
    with closing(Link(str(rig.arm.address), rig.arm.reply_s)) as link:
        yield identify(link), link


@contextmanager
def open_arm(link: Link, clock: Clock, kinematics: Kinematics, rig: RigSettings) -> Iterator[XArm]:
    """Leaving stops the arm, then restores the controller's settings."""
    arm = XArm(link, clock, kinematics, rig.arm)
    with ExitStack() as stack:
        stack.callback(_restore_settings, arm)
        stack.callback(arm.stop)
        yield arm


def _restore_settings(arm: XArm) -> None:
    """A failure is printed, so that it does not replace the fault that ended the command."""
    try:
        arm.restore_settings()
    except RigFault as error:
        say(f"Warning: {error}. Restart the controller to return to its saved settings.")


@contextmanager
def open_cameras(rig: RigSettings, here: Host) -> Iterator[dict[str, RealSense]]:
    with ExitStack() as stack:
        cameras = {
            name: stack.enter_context(closing(RealSense(source, rig.realsense, here.clock, here.usb)))
            for name, source in rig.cameras.items()
        }
        for step in (RealSense.start, RealSense.warm_up):
            for name, camera in cameras.items():
                with naming(name):
                    step(camera)
        yield cameras


def recover(rig: RigSettings, clear_fault: bool, open_gripper: bool) -> None:
    """What only the operator may ask for."""
    if open_gripper and rig.tool.kind != "gripper":
        raise BadInput(f"the tool is a {rig.tool.kind}; give the --object whose tool is the gripper")
    if not (clear_fault or open_gripper):
        return
    with open_link(rig) as (_, link):
        if clear_fault:
            clear_errors(link, rig.tool.kind == "gripper")
        if open_gripper:
            clock, kinematics = host().clock, unplaced(rig, link)
            with open_arm(link, clock, kinematics, rig) as arm:
                Guard(arm, clock, kinematics, rig).grip(False)


def unplaced(rig: RigSettings, link: Link) -> Kinematics:
    """For work that needs no calibration, in which any mount will do."""
    return Kinematics(rig.mount.model_copy(update={"joints": link.api.axis}), rig.tool)


def with_hand(calibration: Calibration, rig: RigSettings) -> Calibration:
    """A real gripper is far wider than its fingers, which the guard and the masks must know."""
    shape = rig.arm.gripper.model_dump(exclude={"model"}) if rig.tool.kind == "gripper" else None
    return Calibration.model_validate(calibration.model_dump() | {"hand": shape})
