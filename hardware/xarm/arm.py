"""An xArm as an `Arm`. It only reports until it is enabled, and does nothing more after a fault."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress

import numpy as np
from scipy.spatial.transform import Rotation

from hardware.errors import MotionRefused, RigFault
from hardware.kinematics import Joints, Kinematics, base_from_flange
from hardware.protocols import ArmState, Clock
from hardware.settings import Points
from hardware.sweep import Limits
from hardware.transforms import Transform, Vector, apply, rigid
from hardware.xarm import controller
from hardware.xarm.configuration import Configuration
from hardware.xarm.gripper import Gripper
from hardware.xarm.link import MOVING, PAUSED, Link, describe
from hardware.xarm.settings import ArmSettings

_ARRIVED_M = 0.001
_NO_MOTION_M = 0.0001
_MODEL_ERROR_M = 0.015  # Each arm has its own factory calibration, a few millimetres from the published one.
_ACCELERATION_MM_S2 = 1000
_ACCELERATION_RAD_S2 = 1.0
_RUN, _CHECK_FROM_HERE, _CHECK_ONWARD = 0, 1, 3


class XArm:
    def __init__(self, link: Link, clock: Clock, kinematics: Kinematics, settings: ArmSettings) -> None:
        self._link, self._clock, self._kinematics, self._settings = link, clock, kinematics, settings
        self._gripper = Gripper(link, clock, settings.gripper) if kinematics.tool.kind == "gripper" else None
        self._limits: Limits | None = None
        self._configuration: Configuration | None = None
        self._enabled, self._latched = False, ""
        self._stop_confirmed = self._faulted = False
        # The end of the piece that is running, then those that are not sent yet.
        self._pieces_m: list[Vector] = []
        self._speed_m_s = 0.0
        self._base_from_flange = np.eye(4)

    @property
    def max_speed_m_s(self) -> float:
        """The speed limit in force once the arm is enabled: the rig's, or the controller's if it is lower."""
        return self._get_configuration().safety.speed_mm_s / 1000

    def enable(self, limits: Limits | None, with_board: bool = False) -> None:
        """Make the arm ready to move within `limits`; with none, it only holds its pose."""
        with self._latching():
            if self._configuration:
                raise RigFault("the arm is already enabled")
            self._link.require_no_error()
            self._configuration = Configuration(self._link, self._settings, self._kinematics, limits)
            self._enabled = True
            self._configuration.apply(self._link, with_board)
            self._limits = limits

    @contextmanager
    def guide_by_hand(self, with_board: bool) -> Iterator[None]:
        """Keep an enabled arm in manual mode. Outside it, the arm holds its pose and its load may change."""
        self._settings.require_measured_payload(self._kinematics.tool.kind)
        with self._latching():
            self.state()  # Raises if something else stopped the arm.
            self._get_configuration().write_payload(self._link, with_board)
            controller.start_guided_mode(self._link)
        yield
        with self._latching():
            self.state()
            controller.select_position_mode(self._link)
            controller.make_ready(self._link)

    def restore_settings(self) -> None:
        """Follows `stop`. Raises RigFault naming what the controller keeps."""
        configuration, self._configuration = self._configuration, None
        if configuration is None:
            return
        is_complete = False

        def restore(link: Link) -> None:
            nonlocal is_complete
            is_complete = configuration.restore(link, may_make_ready=not self._faulted)

        if not (self._stop_confirmed and self._run_with_fallback(restore, reports=True)):
            raise RigFault("the controller may keep this command's stricter safety settings and its payload")
        if not is_complete:
            raise RigFault("the safety settings are restored, but after a fault the payload and jerk are not")

    def state(self) -> ArmState:
        """This also sends the next piece of a long motion, so a motion that nobody watches ends soon."""
        with self._latching():
            state = self._link.call("get_state")
            self._link.require_no_error()
            if self._enabled and state >= PAUSED:
                raise RigFault(f"something else {'paused' if state == PAUSED else 'stopped'} the arm")
            time_s, joints_rad, tip_m = self._clock.now(), *self._read_pose()
            gripping, grasping = self._gripper.poll() if self._gripper else (False, False)
            is_idle = state != MOVING and not gripping
            if self._pieces_m and is_idle and np.linalg.norm(tip_m - self._pieces_m[0]) < _ARRIVED_M:
                self._pieces_m.pop(0)
                self._send_piece()
            moving = state == MOVING or bool(self._pieces_m) or gripping
            return ArmState(time_s, joints_rad, tip_m, moving, grasping)

    def flange(self) -> Transform:
        """`base_from_flange` as the controller has it, which includes the arm's factory calibration."""
        self.state()
        return self._base_from_flange

    def vet(self, path_m: Points, speeds_m_s: Sequence[float]) -> None:
        """Have the controller check a path for self-collision, joint limits and overspeed."""
        legs = np.flatnonzero(np.linalg.norm(np.diff(path_m, axis=0), axis=1) > _NO_MOTION_M).tolist()
        for leg in legs:
            self._require_within_controller_limits(path_m[leg + 1], speeds_m_s[leg])
        for leg in legs:
            with self._latching():
                try:
                    self._line(
                        path_m[leg + 1], speeds_m_s[leg], _CHECK_ONWARD if leg > legs[0] else _CHECK_FROM_HERE
                    )
                    continue
                except RigFault:
                    if not (error := self._link.api.only_check_result):
                        raise
            raise MotionRefused(
                f"the controller foresees {describe(error)} on the way to {path_m[leg + 1].round(3)}; "
                "make the fence smaller there"
            )

    def start_move(self, tip_m: Vector, speed_m_s: float) -> None:
        start_m = self.state().tip_m
        with self._latching():
            self._require_allowed(tip_m, speed_m_s)
            if (length_m := np.linalg.norm(tip_m - start_m)) > _NO_MOTION_M:
                self._require_within_controller_limits(tip_m, speed_m_s)
                count = int(np.ceil((length_m - _NO_MOTION_M) / self._settings.step_m))
                self._pieces_m, self._speed_m_s = list(np.linspace(start_m, tip_m, count + 1)[1:]), speed_m_s
                if self._gripper and self._gripper.limit_opening():
                    self._pieces_m.insert(
                        0, start_m
                    )  # `state` sends the first piece once the fingers arrive.
                else:
                    self._send_piece()

    def start_turn(self, joints_rad: Joints, speed_rad_s: float) -> None:
        with self._latching():
            self._require_allowed(self._kinematics.skeleton(joints_rad)[-1], None)
            motion = {"angle": joints_rad.tolist(), "speed": speed_rad_s, "mvacc": _ACCELERATION_RAD_S2}
            for check in (_CHECK_FROM_HERE, _RUN):
                self._link.call("set_servo_angle", **motion, only_check_type=check)

    def start_grip(self, closed: bool) -> None:
        with self._latching():
            if not self._gripper:
                raise RigFault("the arm has no gripper")
            self._gripper.start(closed)

    def stop(self) -> None:
        self._latched, self._pieces_m = self._latched or "it was stopped", []
        if not self._enabled:
            return
        # A second Ctrl-C leaves it enabled, so that the next caller on the way out tries again.
        self._stop_confirmed, self._enabled = self._run_with_fallback(Link.halt, reports=False), False
        if not self._stop_confirmed:
            raise RigFault(
                f"{self._latched}; the arm did not confirm its stop, and may finish a motion of up to "
                f"{100 * self._settings.step_m:.0f} cm: press the emergency stop"
            )

    def _run_with_fallback(self, action: Callable[[Link], None], reports: bool) -> bool:
        """Return whether `action` succeeded, on a second link if a call that hangs holds the first."""
        with suppress(RigFault):
            action(self._link)
            return True
        with suppress(RigFault), closing(Link(self._link.address, self._link.reply_s, reports)) as spare:
            action(spare)
            return True
        return False

    def _get_configuration(self) -> Configuration:
        if self._configuration is None:
            raise RigFault("the arm is not enabled")
        return self._configuration

    @contextmanager
    def _latching(self) -> Iterator[None]:
        if self._latched:
            raise RigFault(f"nothing more is sent to the arm: {self._latched}")
        try:
            yield
        except BaseException as error:
            self._latched, self._faulted = str(error) or "interrupted", isinstance(error, RigFault)
            self.stop()
            raise

    def _read_joints(self) -> Joints:
        return np.array(self._link.call("get_joint_states", num=1)[0][: self._kinematics.joints])

    def _read_pose(self) -> tuple[Joints, Vector]:
        joints_rad = self._read_joints()
        pose = _transform(self._link.call("get_position"))
        self._base_from_flange = pose @ np.linalg.inv(_transform(self._link.api.tcp_offset))

        def measure_error_m(candidate_rad: Joints) -> float:
            return float(np.linalg.norm((base_from_flange(candidate_rad) - self._base_from_flange)[:3, 3]))

        if not measure_error_m(joints_rad) < _MODEL_ERROR_M:
            # The arm moves on between two calls, so the pose belongs between the joints before and after it.
            joints_rad = min(np.linspace(joints_rad, self._read_joints(), 21), key=measure_error_m)
            # The SDK hands out the last good pose in place of a bad one; the joints show it.
            if not (error_m := measure_error_m(joints_rad)) < _MODEL_ERROR_M:
                raise RigFault(f"the arm's pose and its joints disagree by {1000 * error_m:.0f} mm")
        tip_m = apply(self._base_from_flange, np.array([0, 0, self._kinematics.tool.length_m]))
        return joints_rad, apply(self._kinematics.world_from_base, tip_m)

    def _require_within_controller_limits(self, tip_m: Vector, speed_m_s: float) -> None:
        if speed_m_s > self.max_speed_m_s + 1e-6:
            raise MotionRefused(
                f"{speed_m_s:g} m/s exceeds the controller's reduced speed of {self.max_speed_m_s:g} m/s; "
                "lower travel_speed_m_s and the stroke's speed_m_s, or change it in UFACTORY Studio"
            )
        safety = self._get_configuration().safety
        if not safety.contains(self._compute_tcp_pose(tip_m)[:3]):
            raise MotionRefused(
                f"the tip position {tip_m.round(3)} m is outside the controller's safety boundary "
                f"{list(safety.boundary_mm)} mm; make `fence` smaller, or change it in UFACTORY Studio"
            )

    def _compute_tcp_pose(self, tip_m: Vector) -> np.ndarray:
        """The SDK's pose for a tool that points down. It keeps its yaw, so it never spins."""
        yaw_rad = np.arctan2(self._base_from_flange[1, 0], self._base_from_flange[0, 0])
        base_from_tip = _transform(
            [*1000 * apply(self._kinematics.base_from_world, tip_m), np.pi, 0, yaw_rad]
        )
        tip_from_tcp = _transform(self._link.api.tcp_offset)
        tip_from_tcp[2, 3] -= self._kinematics.tool.length_m
        base_from_tcp = base_from_tip @ tip_from_tcp
        return np.append(
            1000 * base_from_tcp[:3, 3], Rotation.from_matrix(base_from_tcp[:3, :3]).as_euler("xyz")
        )

    def _require_allowed(self, tip_m: Vector, speed_m_s: float | None) -> None:
        """The SDK would send anything, NaN included."""
        if self._limits is None:
            raise RigFault("the arm is not enabled for motion")
        too_fast = speed_m_s is not None and not 0 < speed_m_s <= self._limits.max_speed_m_s
        if too_fast or not self._limits.fence.contains(tip_m):
            raise MotionRefused(f"a motion to {tip_m} is outside the fence or the speed limit")

    def _send_piece(self) -> None:
        if self._pieces_m:
            self._line(self._pieces_m[0], self._speed_m_s, _RUN)

    def _line(self, tip_m: Vector, speed_m_s: float, check: int) -> None:
        self._link.call(
            "set_position",
            *self._compute_tcp_pose(tip_m),
            speed=1000 * speed_m_s,
            mvacc=_ACCELERATION_MM_S2,
            only_check_type=check,
            replies=3 if check else 1,
        )


def _transform(pose: Sequence[float]) -> Transform:
    """From the SDK's millimetres, roll, pitch and yaw."""
    return rigid(Rotation.from_euler("xyz", pose[3:]).as_rotvec(), np.array(pose[:3]) / 1000)
