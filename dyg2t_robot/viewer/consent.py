"""The Approve and Stop buttons. Nothing but a click approves: not a timeout, and not a page that closes."""

import threading
import time
from collections.abc import Callable

from dyg2t_robot.control.supervisor import Stopped
from dyg2t_robot.viewer.server import Server, paragraphs
from dyg2t_robot.viewer.worker import Worker

_DOUBLE_CLICK_S = 0.7
_POLL_S = 0.05
# Above all else in the panel, so that the buttons never shift under the pointer.
_STOP, _APPROVE, _STATUS = -3, -2, -1
# viser's hotkeys are deaf while a menu, a checkbox or a text field has the focus.
_ALWAYS_HEAR_ESCAPE = """
addEventListener("keydown", ({key, code, target}) => {
  const root = document.documentElement;
  if (key === "Escape" && target !== root) root.dispatchEvent(new KeyboardEvent("keydown", {key, code}));
}, true);
"""


class Consent:
    def __init__(self, server: Server, worker: Worker) -> None:
        gui = server.gui
        self._gui, self._worker = gui, worker
        self._stopped, self._approved_at_s = threading.Event(), -_DOUBLE_CLICK_S
        self._stop = gui.add_button("Stop (Esc)", color="red", order=_STOP)
        self._button = gui.add_button("Approve", disabled=True, order=_APPROVE)
        self._status = gui.add_html("", order=_STATUS)
        self._stop.on_click(self._stop_clicked)
        # The button can be scrolled out of sight.
        gui.add_command("Stop the arm", hotkey="escape").on_trigger(self._stop_clicked)
        server.run_script(_ALWAYS_HEAR_ESCAPE)

    async def _stop_clicked(self, _: object) -> None:
        """Being async, it runs on the server's own thread, and waits for no drawing."""
        self._stopped.set()
        self.tell("Stopping…")

    def go_on(self, after_s: float = 0.0) -> None:
        """Return after this time, unless Stop was or is pressed."""
        if self._stopped.wait(max(after_s, 0)):
            raise Stopped("it was stopped from the viewer")

    def wait(self, label: str, in_view: Callable[[], bool]) -> None:
        """Each question has a button and an event of its own, so that a late click answers no later one."""
        self.go_on(self._approved_at_s + _DOUBLE_CLICK_S - time.monotonic())
        approved = threading.Event()
        self._worker.post(self._offer, label, in_view, approved)  # Behind the drawing of the move.
        while not approved.wait(_POLL_S):
            self.go_on()
        self._approved_at_s = time.monotonic()
        self._button.disabled = True
        self.go_on()

    def tell(self, text: str) -> None:
        self._status.content = paragraphs(text)

    def end(self, text: str) -> None:
        self.tell(text)
        self._worker.post(self._withdraw)

    def _offer(self, label: str, in_view: Callable[[], bool], approved: threading.Event) -> None:
        async def clicked(_: object) -> None:
            if in_view():
                self.tell("")
                approved.set()
            else:
                self.tell("Not approved: the move is not in view. It is at the end of the Frame slider.")

        self._button.remove()
        self._button = self._gui.add_button(label, color="green", order=_APPROVE)
        self._button.on_click(clicked)

    def _withdraw(self) -> None:
        self._stop.disabled = self._button.disabled = True
