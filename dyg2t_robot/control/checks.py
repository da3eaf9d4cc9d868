"""Checks of a rig. Each returns what it found, or raises what is wrong together with the remedy."""

from collections.abc import Mapping

import numpy as np

from calibration.agreement import require_agreement
from calibration.record import Calibration
from dyg2t_robot.control.capture import MAX_FRAME_AGE_S, Cameras
from dyg2t_robot.control.rig import Rig
from dyg2t_robot.errors import BadInput
from dyg2t_robot.perception.scene import watched_region
from dyg2t_robot.settings import Settings
from hardware.errors import RigFault
from hardware.optics import Lens
from hardware.protocols import Clock
from hardware.realsense.camera import RealSense
from hardware.realsense.settings import is_recording
from hardware.turns import require_posture
from hardware.xarm.link import Link
from hardware.xarm.safety import read_safety_settings, require_joints_in_range

_AGAIN = "run: dyg2t-robot calibrate --rig rig.yaml"
_MAX_INTRINSICS_DRIFT = 0.015  # of the focal length; a D455's drifts by 0.7% as it warms up
_SAME_UNIT = 0.1
_WATCH_S = 2.0
_MIN_RATE_SHARE = 0.9
_MAX_SKEW_S = 0.05
_MIN_REACHED_SHARE = 0.98


def require_same_arm(calibration: Calibration, name: str) -> None:
    if calibration.rig not in (None, name):
        raise BadInput(f"the calibration is of the rig {calibration.rig}, and this is {name}; {_AGAIN}")


def check_safety_settings(link: Link) -> str:
    safety = read_safety_settings(link)
    require_joints_in_range(link, safety)
    boundary = f"{list(safety.boundary_mm)} mm" if safety.fence_enabled else "off"
    return (
        f"boundary {boundary}, reduced speed {safety.speed_mm_s:g} mm/s, "
        f"collision sensitivity {safety.sensitivity}"
    )


def same_cameras(calibration: Calibration, cameras: Mapping[str, RealSense]) -> str:
    """Also sets each camera to deliver its frames on the calibrated pixel grid."""
    if set(cameras) != set(calibration.cameras):
        raise BadInput(f"the calibration has the cameras {', '.join(calibration.cameras)}; {_AGAIN} --repeat")
    if changed := [
        f"camera {name} was calibrated as {calibration.serials[name]}, and is now {camera.source}"
        for name, camera in cameras.items()
        if calibration.serials.get(name, camera.source) != camera.source and not is_recording(camera.source)
    ]:
        raise RigFault(f"{'; '.join(changed)}. Mend a swap in the rig file; or {_AGAIN} --repeat")
    for name, camera in cameras.items():
        optics, known = camera.developer.optics, calibration.cameras[name]
        lens, same_size = (
            Lens.of(known),
            (optics.colour.width, optics.colour.height) == (known.width, known.height),
        )
        drift = np.abs(optics.colour.matrix - lens.matrix).max() / lens.fx
        same_lens = same_size and drift <= _MAX_INTRINSICS_DRIFT
        if not same_lens or abs(known.depth_unit_m / optics.depth_unit_m - 1) > _SAME_UNIT:
            raise RigFault(
                f"camera {name} was calibrated at {known.width}×{known.height}, with another lens or "
                f"depth unit; restore its settings, or {_AGAIN} --repeat"
            )
        camera.set_output_lens(lens)
    return "they are the ones that were calibrated"


def watch(cameras: Mapping[str, RealSense], clock: Clock) -> dict[str, list[float]]:
    """For each camera, the age on arrival of every frame of the next two seconds."""
    ages_s: dict[str, list[float]] = {name: [] for name in cameras}
    for name, camera in cameras.items():
        camera.listen(lambda e, ages=ages_s[name]: ages.append(clock.now() - e.time_s))  # type: ignore[misc]
    clock.sleep(_WATCH_S)
    for camera in cameras.values():
        camera.listen(None)
    return ages_s


def frame_rate(ages_s: Mapping[str, list[float]], fps: int) -> str:
    rates = {name: len(ages) / _WATCH_S for name, ages in ages_s.items()}
    if slow := [
        f"camera {n} sends {rate:g} frames a second"
        for n, rate in rates.items()
        if rate < _MIN_RATE_SHARE * fps
    ]:
        raise RigFault(f"{'; '.join(slow)}, not {fps}. Spread the cameras over USB controllers, with no hub")
    return f"{min(rates.values()):g} to {max(rates.values()):g} frames a second"


def clock_skew(ages_s: Mapping[str, list[float]]) -> str:
    lags_s = {name: float(np.median(ages)) for name, ages in ages_s.items() if ages}
    usual_s = np.clip(np.median(list(lags_s.values()) or 0.0), 0, MAX_FRAME_AGE_S / 2)
    skews_s = {name: abs(lag_s - usual_s) for name, lag_s in lags_s.items()}
    if off := [f"camera {n}'s clock is {1000 * s:.0f} ms off" for n, s in skews_s.items() if s > _MAX_SKEW_S]:
        raise RigFault(f"{'; '.join(off)}. Plug it in again, and let no program set this computer's time")
    return f"at most {1000 * max(skews_s.values(), default=0):.0f} ms"


def arm_ready(rig: Rig, settings: Settings) -> str:
    state = rig.arm.state()
    tip = f"the tool's tip is at {(1000 * state.tip_m).round().astype(int).tolist()} mm"
    if state.moving:
        raise RigFault("the arm is moving; end the other program that commands it")
    if not settings.rig.fence.contains(state.tip_m, 0.001):
        raise RigFault(f"{tip}, outside the fence; jog it over the workspace in UFACTORY Studio")
    require_posture(rig.calibration.kinematics(), state.joints_rad)
    if state.grasping:
        raise RigFault(
            "the gripper is closed and may hold something; "
            "run: dyg2t-robot doctor --rig rig.yaml --object OBJECT --open-gripper"
        )
    return tip


def reach(rig: Rig, settings: Settings) -> str:
    kinematics, (low, high) = rig.calibration.kinematics(), settings.rig.workspace.corners[:, :2]
    heights_m = settings.stroke.height_m, settings.rig.travel_height_m
    places_m = np.stack(np.meshgrid(*np.linspace(low, high, 25).T), -1).reshape(-1, 2)
    missed_m = [p for p in places_m if any(kinematics.joints_for(np.append(p, z)) is None for z in heights_m)]
    share = 1 - len(missed_m) / len(places_m)
    if share < _MIN_REACHED_SHARE:
        x_mm, y_mm = 1000 * missed_m[len(missed_m) // 2]
        raise RigFault(
            f"the tool reaches {share:.0%} of the workspace, and not x = {x_mm:.0f} mm, y = {y_mm:.0f} mm; "
            "make `workspace` smaller, or calibrate with the board about 40 cm from the arm's base"
        )
    return f"{share:.0%} of the workspace"


def cameras_agree(rig: Rig, settings: Settings) -> str:
    asked_s = rig.clock.now()
    rig.clock.sleep(settings.record.settle_s)
    depths = {name: frame.depth for name, frame in Cameras(rig.cameras, rig.clock).frames(asked_s).items()}
    line_m = rig.calibration.kinematics().skeleton(rig.arm.state().joints_rad)
    shifts_m = require_agreement(
        rig.calibration.cameras,
        depths,
        settings.rig.workspace,
        watched_region(settings.rig),
        # The base's column and the wrist are solid; the other links bend around their lines.
        np.linspace(line_m[[0, 5]], line_m[[1, 6]], 20).reshape(-1, 3),
    )
    alone = [name for name in depths if name not in shifts_m]
    found = ["each sees the table where it should be"]
    if shifts_m:
        found.append(f"they agree to {1000 * max(shifts_m.values()):.0f} mm, in steps of 5")
    if alone:
        found.append(
            f"{', '.join(alone)} shares no view of the arm or an object, so a level shift would not show"
        )
    return "; ".join(found)
