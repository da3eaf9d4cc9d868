"""An xArm controller as its SDK sees it, moving a simulated arm. It knows the protocol, not the firmware."""

import struct
import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from hardware.kinematics import Kinematics, base_from_flange
from hardware.loopback.gripper import ModbusGripper
from hardware.transforms import Transform, Vector, apply, rigid

ENABLE, SET_STATE, CLEAN_ERROR, SET_MODE, LINE, TURN, JERK = 11, 12, 16, 19, 21, 23, 31
OFFSET, LOAD, SENSITIVITY, SPEED, JOINT_SPEED, REDUCED, BOUNDARY, FENCE = 35, 36, 37, 47, 48, 50, 52, 59
CLEAN_WARNING, GRAVITY, JOINT_RANGE, REBOUND, BASE_OFFSET = 17, 51, 58, 60, 73
SELF_COLLISION, TOOL_MODEL, SIMULATION, TOOL_WRITE = 77, 78, 79, 127
# UFACTORY's manual: a change of these empties the queue and gives state 5, until state 0 is set.
_RESETTING = {SET_MODE, OFFSET, LOAD, SENSITIVITY}
_QUEUED = {JERK, LOAD}  # Like motions, these are dropped unless the arm is ready.
_SETTINGS = {
    ENABLE: bytes(2),
    SET_MODE: bytes(2),
    JERK: struct.pack("<f", 1000),
    OFFSET: bytes(24),
    LOAD: bytes(16),
    SENSITIVITY: bytes(1),
    SPEED: struct.pack("<f", 1000),
    JOINT_SPEED: struct.pack("<f", np.pi),
    REDUCED: bytes(1),
    BOUNDARY: bytes(24),
    FENCE: bytes(1),
    GRAVITY: struct.pack("<3f", 0, 0, -1),
    JOINT_RANGE: struct.pack("<14f", *[-2 * np.pi, 2 * np.pi] * 7),
    REBOUND: bytes([1]),
    BASE_OFFSET: bytes(24),
    SELF_COLLISION: bytes(1),
    TOOL_MODEL: bytes(1),  # its float parameters, then its type
    SIMULATION: bytes(1),
}
_MOVING, _IDLE, _STOPPED, _CONFIGURATION_CHANGED, _DECELERATING = 1, 2, 4, 5, 6
_REPORT_BYTES = 417
_GUIDED_MODE = 2
_KINEMATICS_ERROR, _BOUNDARY_ERROR = 21, 35


class Controller:
    """`body` is a simulated arm with these `kinematics`. The public attributes log, and stage faults."""

    def __init__(self, body: Any, kinematics: Kinematics) -> None:
        self.body, self.kinematics, self._lock = body, kinematics, threading.RLock()
        self.settings, self.gripper = dict(_SETTINGS), ModbusGripper(self)
        self.halted: int | None = _STOPPED  # or paused, 3
        self.opcodes: list[int] = []
        self.motions: list[tuple[Vector, float]] = []  # every line received: the true tip's goal, and m/s
        self.turns: list[np.ndarray] = []
        self.overlaps = 0  # motions received while one ran

        self.error, self.warning, self.foreseen_error = 0, 0, 0
        self.baud_index = 11  # of the tool bus, in the SDK's list: 2,000,000
        self.braking_s, self._standstill_s = 0.02, 0.0  # wall-clock time from a stop command to state 4
        self.version = f"{kinematics.joints},{kinematics.joints},XI1303,AC1303,v2.5.0"
        self.unanswered, self.ignored = set[int](), set[int]()  # opcodes
        self.silent = self.reports_blocked = self.stalled = False
        self.on_motion: Callable[[], None] = lambda: None
        self.on_command: Callable[[int], None] = lambda opcode: None  # after each has taken effect

    @property
    def state(self) -> int:
        with self._lock:
            if time.monotonic() < self._standstill_s:
                return _DECELERATING
            return self.halted or (_MOVING if self.body.state().moving else _IDLE)

    @property
    def guided(self) -> bool:
        """Whether the arm gives way to a person's hands."""
        return self.settings[SET_MODE][0] == _GUIDED_MODE and not self.halted

    def halt(self, error: int = 0, state: int = _STOPPED) -> None:
        with self._lock:
            self.error, self.halted = error or self.error, state
            self.body.stop()

    def answer(self, opcode: int, payload: bytes) -> bytes | None:
        with self._lock:
            if self.silent or opcode in self.unanswered:
                return None
            self.opcodes.append(opcode)
            reply = b"" if opcode in self.ignored else self._act(opcode, payload)
            self.on_command(opcode)
            status = 0x40 * bool(self.error) | 0x20 * bool(self.warning) | 0x10 * self._is_stopped()
            return bytes([status]) + reply

    def report(self) -> bytes | None:
        with self._lock:
            if self.silent or self.reports_blocked:
                return None
            held, data, motors = self.settings, bytearray(_REPORT_BYTES), 0xFF * self.settings[ENABLE][1]
            struct.pack_into(">IB", data, 0, len(data), held[SET_MODE][0] << 4 | self.state)
            data[7:59] = self._joints() + self._pose()
            data[87:91] = motors, motors, self.error, self.warning
            data[91:132] = held[OFFSET] + held[LOAD] + held[SENSITIVITY]
            data[133:145] = held[GRAVITY]
            data[145:147] = map(int, self.version.split(",")[1::-1])
            data[181:221] = held[JERK] + struct.pack("<9f", 1, 5e4, 0.1, 1e3, 20, 0.01, 20, 1e-4, 4)
            data[288:312] = held[BASE_OFFSET]
            data[314:317] = held[SIMULATION] + held[SELF_COLLISION] + held[TOOL_MODEL][-1:]
            data[317:341] = held[TOOL_MODEL][:-1].ljust(24, b"\0")
            return bytes(data)

    def _is_stopped(self) -> bool:
        return (self.halted or 0) >= _STOPPED

    def _act(self, opcode: int, payload: bytes) -> bytes:
        held = self.settings
        if opcode in _QUEUED and self._is_stopped():
            return b""
        if opcode in held:
            if opcode in _RESETTING:
                held[SET_MODE] = _SETTINGS[SET_MODE]
                self.halt(state=_CONFIGURATION_CHANGED)
            held[opcode] = payload
        elif opcode == SET_STATE and payload[0]:
            if self.state == _MOVING:
                self._standstill_s = time.monotonic() + self.braking_s
            self.halt(state=payload[0])
        elif opcode == SET_STATE and not self.error and held[ENABLE][1]:
            self.halted = None
        elif opcode == CLEAN_ERROR:
            self.error = 0
        elif opcode == CLEAN_WARNING:
            self.warning = 0
        elif opcode in (LINE, TURN):
            return bytes([0, 0, self._move(opcode, payload)])
        queries: dict[int, Callable[[], bytes]] = {
            1: lambda: self.version.encode().ljust(40, b"\0"),
            13: lambda: bytes([self.state]),
            14: lambda: bytes(2),
            15: lambda: bytes([self.error, self.warning]),
            41: self._pose,
            42: self._joints,
            53: self._reduced_states,
            124: lambda: self.gripper.answer(payload),
            128: lambda: struct.pack(">i", self.baud_index),
        }
        return queries.get(opcode, bytes)()

    def _move(self, opcode: int, payload: bytes) -> int:
        """Run a motion, or only check it. Returns the error that it would meet."""
        values = np.frombuffer(payload[:40], "<f4").astype(float)
        if opcode == LINE:
            point_mm, (high, low) = values[:3], np.frombuffer(self.settings[BOUNDARY], "<i4").reshape(3, 2).T
            flange = _decode_pose(payload) @ np.linalg.inv(_decode_pose(self.settings[OFFSET]))
            tip_m = apply(flange, np.array([0, 0, self.kinematics.tool.length_m]))
            goal, speed = apply(self.kinematics.world_from_base, tip_m), values[6] / 1000
            fenced = self.settings[FENCE][0] and not np.all((low <= point_mm) & (point_mm <= high))
            error = (
                _BOUNDARY_ERROR if fenced else _KINEMATICS_ERROR * (self.kinematics.joints_for(goal) is None)
            )
        else:
            goal, speed, error = values[: self.kinematics.joints], values[7], 0
        if payload[40:] and payload[-1]:
            return self.foreseen_error or error
        self.overlaps += self.state == _MOVING
        self.motions.append((goal, speed)) if opcode == LINE else self.turns.append(goal)
        if error:
            self.halt(error)
        elif not (self.halted or self.stalled or self.settings[SET_MODE][0]):
            (self.body.start_move if opcode == LINE else self.body.start_turn)(goal, speed)
        self.on_motion()
        return 0

    def _joints(self) -> bytes:
        return self.body.state().joints_rad.astype("<f4").tobytes().ljust(28, b"\0")

    def _pose(self) -> bytes:
        tcp = base_from_flange(self.body.state().joints_rad) @ _decode_pose(self.settings[OFFSET])
        return struct.pack("<6f", *1000 * tcp[:3, 3], *Rotation.from_matrix(tcp[:3, :3]).as_euler("xyz"))

    def _reduced_states(self) -> bytes:
        held = self.settings
        boundary = struct.pack(">6h", *struct.unpack("<6i", held[BOUNDARY]))
        tail = b"".join(held[opcode] for opcode in (SPEED, JOINT_SPEED, JOINT_RANGE, FENCE, REBOUND))
        return held[REDUCED] + boundary + tail


def _decode_pose(payload: bytes) -> Transform:
    """From six floats: millimetres, then roll, pitch and yaw."""
    values = np.array(struct.unpack_from("<6f", payload))
    return rigid(Rotation.from_euler("xyz", values[3:]).as_rotvec(), values[:3] / 1000)
