"""A viser server on loopback, which talks only to pages that hold its token."""

import html
import io
import secrets
import socket
import time
from contextlib import redirect_stdout, suppress
from typing import Any

import viser
from viser._messages import RunJavascriptMessage
from viser.infra import WebsockClientConnection, WebsockServer
from websockets import ConnectionClosed
from websockets.http11 import Request

from dyg2t_robot.errors import BadInput
from dyg2t_robot.viewer.heartbeat import Heartbeat

_HOST = "127.0.0.1"
_LAST_WORDS_S = 0.3
_REFUSED = 1002  # The one code whose reason viser's page shows.


class Server(viser.ViserServer):
    """The token is the path of the page's websocket. Any other connection is closed unread and unanswered."""

    def __init__(self, port: int) -> None:
        _require_free(port)
        self._path = f"/{secrets.token_hex(16)}"
        self.heartbeat = Heartbeat()
        with redirect_stdout(io.StringIO()):  # viser announces an address that lacks the token.
            super().__init__(_HOST, port, label="dyg2t-robot", verbose=False)
        if "_sockets" not in vars(self):
            self.stop()
            raise RuntimeError(f"the token cannot be enforced with viser {viser.__version__}")
        self.gui.configure_theme(show_logo=False, show_share_button=False)
        self.gui.main_panel.dock_right()

    @property
    def address(self) -> str:
        place = f"{_HOST}:{self.get_port()}"
        return f"http://{place}/?websocket=ws://{place}{self._path}"

    def run_script(self, source: str) -> None:
        """In every page, whenever it connects."""
        self._sockets.queue_message(RunJavascriptMessage(source))

    def request_share_url(self, verbose: bool = True) -> None:
        """A page can ask for a public tunnel even with the button hidden."""

    def stop(self) -> None:
        """viser drops what it has not sent, such as how a run ended."""
        self.flush()
        time.sleep(_LAST_WORDS_S if self.get_clients() else 0)
        with redirect_stdout(io.StringIO()):
            super().stop()

    # viser listens before its constructor returns, so the gate goes in as it stores its socket server.
    @property
    def _websock_server(self) -> WebsockServer:
        return self._sockets

    @_websock_server.setter
    def _websock_server(self, sockets: WebsockServer) -> None:
        self._sockets = sockets
        sockets.on_client_connect(self._gate)

    async def _gate(self, client: WebsockClientConnection) -> None:
        """viser awaits this before it reads from a connection or writes to it."""
        connection = self._sockets._live_connections[client.client_id]
        if connection.request is None or not self._admits(connection.request):
            await connection.close(_REFUSED, "Open the whole address that the command printed")
            with suppress(ConnectionClosed):
                async for _ in connection:  # What it sent meanwhile would still be delivered.
                    pass
        else:
            self.heartbeat.monitor(connection)

    def _admits(self, request: Request) -> bool:
        own = [f"http://{host}" for host in request.headers.get_all("Host")]
        same_origin = all(origin in own for origin in request.headers.get_all("Origin"))
        return same_origin and secrets.compare_digest(printable(request.path).encode(), self._path.encode())


def _require_free(port: int) -> None:
    """viser would silently take another."""
    try:
        socket.create_server((_HOST, port)).close()
    except (OSError, OverflowError) as error:
        raise BadInput(f"cannot listen on --port {port}: {error}; 0 takes any free one") from None


def set_value(control: Any, value: object) -> None:
    """mypy takes the value of viser's controls for read-only."""
    control.value = value


def printable(text: str) -> str:
    """A file's name need not be Unicode, and one that is not would end the page's connection."""
    return text.encode(errors="replace").decode()


def paragraphs(*texts: str) -> str:
    """HTML that shows the texts as they are. viser's markdown would interpret them."""
    style = "margin: 0 .75em .5em; font-size: .8em; overflow-wrap: anywhere"
    return "".join(f'<p style="{style}">{html.escape(printable(text))}</p>' for text in texts if text)
