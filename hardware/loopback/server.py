"""The xArm's two TCP services on loopback ports: commands, and reports."""

import socket
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from socketserver import ThreadingTCPServer
from typing import Any
from unittest.mock import patch

from hardware.extras import library

ADDRESS = "127.0.0.1"
_REPORT_S = 0.02

# From an opcode and its payload to the reply, or to None for silence.
Answer = Callable[[int, bytes], bytes | None]


@contextmanager
def serving(answer: Answer, report: Callable[[], bytes | None]) -> Iterator[Callable[[], None]]:
    """Meanwhile the SDK reaches these services at `ADDRESS`. Yields a function that cuts all links."""
    links: list[socket.socket] = []
    closing = threading.Event()

    def commands(link: socket.socket) -> None:
        stream = link.makefile("rb")
        while len(header := stream.read(6)) == 6:
            request = stream.read(struct.unpack(">H", header[4:])[0])
            if (reply := answer(request[0], request[1:])) is not None:
                link.sendall(header[:4] + struct.pack(">HB", len(reply) + 1, request[0]) + reply)

    def reports(link: socket.socket) -> None:
        while not closing.is_set():
            link.sendall(report() or b"")
            closing.wait(_REPORT_S)

    def cut() -> None:
        for link in links:
            with suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)

    with ExitStack() as stack:
        ports = [stack.enter_context(_listening(serve, links)) for serve in (commands, reports)]
        stack.enter_context(redirecting(*ports))
        stack.callback(cut)
        stack.callback(closing.set)
        yield cut


@contextmanager
def redirecting(command_port: int, report_port: int) -> Iterator[None]:
    """The SDK's ports are fixed, and 502 is privileged."""
    library("xarm.wrapper")
    base = import_module("xarm.x3.base")
    ports, connect = base.XCONF.SocketConf, base.SocketPort

    def remapped(address: str, port: int, **options: Any) -> Any:
        return connect(address, report_port if port == ports.TCP_REPORT_RICH_PORT else port, **options)

    with patch.object(ports, "TCP_CONTROL_PORT", command_port), patch.object(base, "SocketPort", remapped):
        yield


@contextmanager
def _listening(serve: Callable[[socket.socket], None], links: list[socket.socket]) -> Iterator[int]:
    def handle(link: socket.socket, *_: object) -> None:
        links.append(link)
        link.settimeout(None)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError):
            serve(link)

    # The SDK takes the port after its command port for commands too. Linux hands out only odd ones here.
    with ThreadingTCPServer((ADDRESS, 0), handle) as server:  # type: ignore[arg-type]
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
