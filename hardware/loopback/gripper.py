"""An xArm Gripper's Modbus registers."""

import struct
from typing import Any

_FAULT, _POSITION, _TARGET, _G2_COMMAND = 0x00F, 0x702, 0x700, 0xC00
_CLEAR, _READ = 0x109, 3
_SHUT_PULSES = 20


class ModbusGripper:
    """The fingers of the controller's simulated arm. The public attributes log, and stage faults."""

    def __init__(self, controller: Any) -> None:
        self._controller = controller
        self.targets: list[int] = []
        self.position, self.blocked_at, self.fault = 850, 0, 0

    def answer(self, request: bytes) -> bytes:
        function, register = struct.unpack(">BH", request[2:5])
        if function == _READ:
            value = struct.pack(">i", self.position) if register == _POSITION else struct.pack(">H", 0)
            value = struct.pack(">H", self.fault) if register == _FAULT else value
            return request[:3] + bytes([len(value)]) + value
        if register == _CLEAR:
            self.fault = 0
        elif register in (_TARGET, _G2_COMMAND):
            self.targets.append(target := struct.unpack(">i", request[-4:])[0])
            if not self.fault:
                self.position = max(target, self.blocked_at)
                self._controller.body.start_grip(target < _SHUT_PULSES)
        return request[:7]
