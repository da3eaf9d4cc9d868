"""Runs every check that can run, and goes on past those that fail."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from dyg2t_robot import calibrations
from dyg2t_robot.console import say
from dyg2t_robot.control import checks, real
from dyg2t_robot.control.capture import naming
from dyg2t_robot.control.rig import Rig
from dyg2t_robot.control.simulated import open_cell
from dyg2t_robot.errors import BadInput
from dyg2t_robot.settings import Settings
from hardware.errors import RigFault
from hardware.extras import LIBRARIES, library
from hardware.realsense.devices import Usb, info
from hardware.realsense.settings import is_recording
from hardware.xarm.link import Link


@dataclass
class Diagnosis:
    """By the name of each check: what it found, or what is wrong and how to mend it."""

    passed: dict[str, str] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)

    @property
    def exit_status(self) -> int:
        return 4 if self.failed else 0

    def check[T](self, name: str, run: Callable[[], T], describe: Callable[[T], str] = str) -> T | None:
        try:
            outcome = run()
        except (BadInput, RigFault) as error:
            self.failed[name] = str(error)
            say(f"FAIL  {name}: {error}")
            return None
        self.passed[name] = describe(outcome)
        say(f"ok    {name}: {self.passed[name]}")
        return outcome


def survey(diagnosis: Diagnosis) -> list[str]:
    """Check the libraries, and list the cameras. Returns their serial numbers."""
    for module, name in LIBRARIES.items():
        diagnosis.check(name, partial(library, module), lambda _: "loads")
    if diagnosis.failed:
        return []
    devices = diagnosis.check("USB", lambda: real.host().usb.devices(), lambda found: f"{len(found)} cameras")
    for device in devices or []:
        name, serial, usb = (info(device, key) for key in ("name", "serial_number", "usb_type_descriptor"))
        say(f"      {serial}  {name}, USB {usb}")
    return [info(device, "serial_number") for device in devices or []]


def examine_simulated(diagnosis: Diagnosis, settings: Settings, seed: int) -> None:
    say("Using the simulated cell.")
    _examine(diagnosis, open_cell(settings, np.random.default_rng(seed))[0], settings)


def examine_real(diagnosis: Diagnosis, settings: Settings) -> None:
    """The arm is only read."""
    rig, here, check = settings.rig, real.host(), diagnosis.check
    with ExitStack() as stack:
        linked = check("arm", lambda: stack.enter_context(real.open_link(rig)), _describe_arm)
        if linked:
            check("arm's errors", linked[1].require_no_error, lambda _: "none")
            check("safety settings", partial(checks.check_safety_settings, linked[1]))
        present = [check(f"USB of {n}", partial(_usb_speed, here.usb, n, s)) for n, s in rig.cameras.items()]
        cameras = None
        if all(present):
            opening = real.open_cameras(rig, here)
            cameras = check("streams", lambda: stack.enter_context(opening), lambda _: "all warmed up")
        if cameras:
            ages_s = checks.watch(cameras, here.clock)
            check("frame rate", partial(checks.frame_rate, ages_s, rig.realsense.fps))
            check("clock skew", partial(checks.clock_skew, ages_s))
        found = check("calibration", partial(calibrations.current, rig), lambda found: str(found[0]))
        if not (linked and cameras and found) or "arm's errors" in diagnosis.failed:
            return say("The other checks need these to pass first.")
        (name, link), calibration = linked, real.with_hand(found[1], rig)

        def same_devices() -> str:
            checks.require_same_arm(calibration, name)
            return checks.same_cameras(calibration, cameras)

        if check("devices", same_devices):
            arm = check(
                "tool",
                lambda: stack.enter_context(real.open_arm(link, here.clock, calibration.kinematics(), rig)),
                lambda _: f"a {rig.tool.kind} of {1000 * calibration.kinematics().tool.length_m:.1f} mm",
            )
            if arm:
                _examine(diagnosis, Rig(name, arm, cameras, here.clock, calibration), settings)


def _examine(diagnosis: Diagnosis, rig: Rig, settings: Settings) -> None:
    for name, run in (
        ("arm's state", checks.arm_ready),
        ("reach", checks.reach),
        ("agreement", checks.cameras_agree),
    ):
        diagnosis.check(name, partial(run, rig, settings))


def _describe_arm(linked: tuple[str, Link]) -> str:
    return f"{linked[0]}, firmware {'.'.join(map(str, linked[1].api.version_number))}"


def _usb_speed(usb: Usb, name: str, source: str) -> str:
    with naming(name):
        return (
            "a recording" if is_recording(source) else f"USB {info(usb.find(source), 'usb_type_descriptor')}"
        )
