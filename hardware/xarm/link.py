"""The SDK's connection, with what the SDK lacks: a deadline on every call, and errors that raise."""

import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import redirect_stdout, suppress
from importlib import import_module
from io import StringIO
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hardware.errors import RigFault
from hardware.extras import library

CLEAR = "dyg2t-robot doctor --rig rig.yaml --clear-fault"
MOVING, PAUSED, STOPPED, CONFIGURATION_CHANGED = 1, 3, 4, 5
_CONNECT_REPLIES, _CONFIRM_REPLIES = 6, 3
_POLL_S = 0.01
_HAS_ERROR, _HAS_WARNING, _NOT_READY = 1, 2, 9
_CODES = {
    -1: "the link is down",
    -2: "it is not ready",
    3: "no reply",
    9: "it is not ready",
    102: f"the gripper has a fault; free it, then run: {CLEAR}",
}


def within[T](seconds: float, what: str, work: Callable[[], T]) -> T:
    """Some SDK calls wait for ever, so each runs on a thread that can be left behind."""
    future: Future[T] = Future()

    def attempt() -> None:
        try:
            future.set_result(work())
        except Exception as error:  # The SDK raises bare Exception.
            future.set_exception(RigFault(f"{what} failed: {error}"))

    threading.Thread(target=attempt, daemon=True).start()
    try:
        return future.result(seconds)
    except TimeoutError:
        raise RigFault(f"{what} got no reply within {seconds:g} s") from None


class Link:
    """`api` is for the SDK's cached properties, which its 5 Hz reports fill. Commands go through `call`."""

    def __init__(self, address: str, reply_s: float, reports: bool = True) -> None:
        self.address, self.reply_s = address, reply_s
        sdk, log = library("xarm.wrapper"), import_module("xarm.core.utils.log")
        log.logger.disabled = log.origin_logger.disabled = True
        self.api = sdk.XArmAPI(
            address,
            is_radian=True,
            do_not_open=True,
            enable_report=reports,
            forbid_uds=True,  # or a local socket would stand in for the address
            check_is_pause=False,  # or a motion would wait out a pause, and run afterwards
            baud_checkset=False,  # or reading the gripper could reboot it, clear errors and set state 0
        )
        self._report_count = 0
        self.api.register_report_location_callback(self._count_report)
        timeout_s = socket.getdefaulttimeout()
        try:
            with redirect_stdout(StringIO()):
                within(_CONNECT_REPLIES * reply_s, "connecting", self.api.connect)
        except RigFault as error:
            self.close()
            raise RigFault(
                f"no xArm answers at {address} ({error}); check its power, the cable, arm.address, "
                "and that this computer is on its subnet"
            ) from None
        finally:
            socket.setdefaulttimeout(timeout_s)  # The SDK sets it for the whole process.

    def call(
        self, name: str, *args: Any, replies: int = 1, ignored_codes: tuple[int, ...] = (), **keywords: Any
    ) -> Any:
        """The value of an SDK method that may take the time of so many `replies`."""
        method = attrgetter(name)(self.api)
        answer = within(replies * self.reply_s, f"the arm's {name}", lambda: method(*args, **keywords))
        code, *values = answer if isinstance(answer, tuple | list) else (answer,)
        if code and code not in ignored_codes:
            if code == _HAS_ERROR and name != "get_err_warn_code":
                self.require_no_error()  # which names it
            raise RigFault(f"the arm's {name} failed: {_CODES.get(code, f'code {code}')}")
        return values[0] if values else None

    def write(self, name: str, *args: Any, **keywords: Any) -> None:
        """Send a setting. The ignored codes describe the arm and not the write, so read the setting back."""
        self.call(name, *args, replies=3, ignored_codes=(_HAS_ERROR, _HAS_WARNING, _NOT_READY), **keywords)

    def wait_for_confirmation(self, find_pending: Callable[[], list[str]]) -> None:
        """Poll until `find_pending`, which describes what is unconfirmed, returns nothing."""
        deadline_s = time.monotonic() + _CONFIRM_REPLIES * self.reply_s
        while pending := find_pending():
            if time.monotonic() > deadline_s:
                self.require_no_error()
                raise RigFault(f"the controller did not confirm {', '.join(pending)}")
            time.sleep(_POLL_S)

    def wait_for_report(self) -> None:
        """Wait until the cached properties are no older than this call."""
        # The SDK calls back before it has parsed a report's tail, so only the next callback proves that.
        count = self._report_count + 2
        self.wait_for_confirmation(
            lambda: ["its reports (is port 30002 blocked?)"] * (self._report_count < count)
        )

    def require_no_error(self) -> None:
        """Most calls return 0 during an error, so it has to be asked for."""
        if error := self.call("get_err_warn_code")[0]:
            raise RigFault(f"the arm reports {describe(error)}; remove the cause, then run: {CLEAR}")

    def halt(self) -> None:
        """Stop and empty the queue. Braking takes time, so the command repeats until it is confirmed."""

        def find_pending() -> list[str]:
            self.call("set_state", STOPPED)
            state = self.call("get_state")
            return [f"the stop (state {state})"] * (state not in (STOPPED, CONFIGURATION_CHANGED))

        self.wait_for_confirmation(find_pending)

    def close(self) -> None:
        # The sockets close at once. The SDK then waits for its threads, which nobody else needs to.
        with suppress(RigFault):
            within(0.1, "disconnecting", self.api.disconnect)

    def _count_report(self, _: object) -> None:
        self._report_count += 1


def is_close(actual: ArrayLike, expected: ArrayLike) -> bool:
    """Equality up to the float32 protocol and the three decimals to which the SDK rounds."""
    return np.allclose(np.asarray(actual, float), np.asarray(expected, float), rtol=0, atol=0.002)


def describe(error: int) -> str:
    return f"error {error} ({import_module('xarm.core.config.x_code').ControllerError(error).title['en']})"
