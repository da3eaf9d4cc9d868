"""What comes before a real arm moves: the quick checks, then the question."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import cast

from dyg2t_robot import calibrations
from dyg2t_robot.console import say
from dyg2t_robot.control import checks, real
from dyg2t_robot.control.operator import confirm
from dyg2t_robot.control.rig import Rig
from dyg2t_robot.errors import BadInput
from dyg2t_robot.settings import Settings
from hardware.realsense.camera import RealSense
from hardware.realsense.settings import is_recording
from hardware.xarm.arm import XArm


@contextmanager
def open_checked(settings: Settings, moves: bool) -> Iterator[Rig]:
    """The real rig, with its arm not yet enabled. Leaving stops the arm before anything else is closed."""
    if moves:
        _require_live_cameras(settings.rig.cameras.values())
    folder, stored = calibrations.current(settings.rig)
    calibration, here = real.with_hand(stored, settings.rig), real.host()
    with real.open_link(settings.rig) as (name, link):
        checks.require_same_arm(calibration, name)
        link.require_no_error()
        with (
            real.open_cameras(settings.rig, here) as cameras,
            real.open_arm(link, here.clock, calibration.kinematics(), settings.rig) as arm,
        ):
            rig = Rig(name, arm, cameras, here.clock, calibration)
            say(f"Using {name}, calibrated in {folder}. Cameras: {_check_rig(rig, settings, moves)}.")
            yield rig


def check_devices(rig: Rig, settings: Settings, moves: bool) -> Rig:
    """Apply the checks of `open_checked` to a rig that the caller opened, and return the rig to use."""
    if rig.simulated:
        return rig
    if moves:
        _require_live_cameras(camera.source for camera in _select_realsense(rig).values())
    checks.require_same_arm(rig.calibration, rig.name)
    if rig.calibration.hand is None:
        rig = replace(rig, calibration=real.with_hand(rig.calibration, settings.rig))
    say(f"Using {rig.name}. Cameras: {_check_rig(rig, settings, moves)}.")
    return rig


def _require_live_cameras(sources: Iterable[str]) -> None:
    if any(map(is_recording, sources)):
        raise BadInput("a recording does not show the table as it is now, so the arm will not move by one")


def _select_realsense(rig: Rig) -> dict[str, RealSense]:
    return {name: camera for name, camera in rig.cameras.items() if isinstance(camera, RealSense)}


def _check_rig(rig: Rig, settings: Settings, moves: bool) -> str:
    """Return how well the cameras agree. Only a RealSense reports its serial number and its intrinsics."""
    calibration, realsense = rig.calibration, _select_realsense(rig)
    if len(realsense) < len(rig.cameras):
        if rig.cameras.keys() != calibration.cameras.keys():
            raise BadInput(
                f"the rig has the cameras {list(rig.cameras)}, "
                f"but its calibration has {list(calibration.cameras)}"
            )
        calibration = calibration.model_copy(
            update={"cameras": {name: calibration.cameras[name] for name in realsense}}
        )
    checks.same_cameras(calibration, realsense)
    if moves:
        checks.arm_ready(rig, settings)
    return checks.cameras_agree(rig, settings)


def confirm_motion(rig: Rig, settings: Settings, intent: str, yes: bool, enable_arm: bool) -> None:
    """Say what will happen, and ask. A caller who opened the devices has enabled the arm already."""
    limits, (low, high) = settings.rig, (1000 * settings.rig.fence.corners).round().astype(int).tolist()
    say(
        f"The arm will {intent}, with its {limits.tool.kind} at {100 * settings.stroke.speed_m_s:g} cm/s and "
        f"travelling at {100 * limits.travel_speed_m_s:g} cm/s. Its tip stays between {low} and {high} mm."
    )
    confirm(yes)
    checks.arm_ready(rig, settings)  # Much can happen while a question waits.
    if enable_arm:
        cast(XArm, rig.arm).enable(limits)


def resolve_speeds(settings: Settings, rig: Rig, model_rig: str | None) -> Settings:
    """Return the settings that `rig` moves by with a model that was trained on `model_rig`."""
    if rig.simulated or model_rig == rig.name:
        return settings
    say("The model did not learn on this rig, so every speed is reduced.")
    share = settings.rig.foreign_speed_share
    speeds = {"rig": ("max_speed_m_s", "travel_speed_m_s"), "push": ("speed_m_s",), "grasp": ("speed_m_s",)}
    sections = {name: getattr(settings, name) for name in speeds}
    return settings.model_copy(
        update={
            name: section.model_copy(update={key: share * getattr(section, key) for key in speeds[name]})
            for name, section in sections.items()
        }
    )
