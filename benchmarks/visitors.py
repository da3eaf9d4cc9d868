"""Two visitors of the viewer, for its tests and its benchmark: Chromium, and a page that draws nothing."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
import numpy as np
import viser
import zstandard
from playwright.sync_api import Browser, sync_playwright
from websockets.sync.client import connect
from websockets.sync.connection import Connection
from websockets.typing import Origin, Subprotocol

Message = dict[str, Any]

_EYE_M = (0.0, 0.0, 100.0)  # So far above that a pointer's x and y hold at any height.
_OFFLINE = "background-networking", "component-update", "sync", "quic"


@contextmanager
def chromium() -> Iterator[Browser]:
    flags = [*(f"--disable-{name}" for name in _OFFLINE), "--no-first-run"]
    with (
        sync_playwright() as driver,
        driver.chromium.launch(executable_path=shutil.which("chromium"), args=flags) as browser,
    ):
        yield browser


class Visitor:
    """Stands in for the page. `props` holds what it would show, by node name or control id."""

    def __init__(self, connection: Connection) -> None:
        self.connection, self.props = connection, dict[str, Message]()
        lens = {"fov": 1.0, "near": 0.1, "far": 200.0, "image_height": 1, "image_width": 1}
        pose = {"wxyz": (0, 1, 0, 0), "position": _EYE_M, "look_at": (0, 0, 0), "up_direction": (0, 1, 0)}
        self.send("ViewerCameraMessage", **lens, **pose)

    def send(self, kind: str, **fields: Any) -> None:
        self.connection.send(msgspec.msgpack.encode({"type": kind} | fields))

    def until(self, done: Callable[[], object], timeout_s: float = 120) -> None:
        deadline_s = time.monotonic() + timeout_s
        while not done():
            for message in _unpacked(self.connection.recv(max(deadline_s - time.monotonic(), 0), False)):
                self._apply(message)

    def _apply(self, message: Message) -> None:
        key = str(message.get("uuid", message.get("name")))
        if "Remove" in message["type"]:
            self.props.pop(key, None)
        else:
            own = {name: message[name] for name in ("value", "visible") if name in message}
            self.props.setdefault(key, {}).update(message.get("props", {}) | message.get("updates", {}) | own)

    def says(self, text: str) -> bool:
        return any(text in props.get("content", "") for props in self.props.values())

    def control(self, label: str) -> str:
        """Waits for it to appear, and gives its id."""

        def found() -> list[str]:
            return [key for key, props in self.props.items() if props.get("label") == label]

        self.until(found)
        return found()[0]

    def set(self, label: str, value: object = True) -> None:
        """True clicks a button."""
        self.send("GuiUpdateMessage", uuid=self.control(label), updates={"value": value})

    def drag(self, phase: str, start_m: Any, end_m: Any) -> None:
        """From one x and y to another."""
        start, end = ([float(x), float(y), 0.0] for x, y in (start_m[:2], end_m[:2]))
        ends = {
            "start_position": start,
            "end_position": end,
            "start_screen_pos": (0, 0),
            "end_screen_pos": (0, 0),
        }
        self.send(
            "SceneNodeDragMessage",
            phase=phase,
            name="/pad",
            instance_index=None,
            button="left",
            modifier=None,
            **ends,
        )

    def points_m(self, node: str) -> np.ndarray:
        return np.frombuffer(self.props.get(node, {}).get("points", b""), np.float32).reshape(-1, 3)

    def answer_s(self, node: str, act: Callable[[], None]) -> float:
        """Does something, and waits until this node's points change."""
        before_m, began_s = self.points_m(node), time.perf_counter()
        act()
        self.until(lambda: not np.array_equal(self.points_m(node), before_m))
        return time.perf_counter() - began_s


def _unpacked(packet: Any) -> list[Message]:
    """Two sizes, compressed msgpack, then each array's bytes at the next multiple of 8."""
    end = 16 + int.from_bytes(packet[8:16], "little")
    content, arrays = msgspec.msgpack.decode(zstandard.decompress(packet[16:end])), []
    for size in content["binaryBufferLengths"]:
        end += -end % 8 + size
        arrays.append(packet[end - size : end])
    for message in content["messages"]:
        for props in (message.get("props", {}), message.get("updates", {})):
            props |= {
                k: arrays[v["__binary_index"]]
                for k, v in props.items()
                if isinstance(v, dict) and "__binary_index" in v
            }
    return list(content["messages"])


@contextmanager
def visit(address: str, origin: str | None = None) -> Iterator[Visitor]:
    protocols = [Subprotocol(f"viser-v{viser.__version__}")]
    place = address.partition("websocket=")[2]
    with connect(
        place,
        origin=Origin(origin) if origin else None,
        subprotocols=protocols,
        max_size=None,
        max_queue=None,
        proxy=None,
    ) as connection:
        yield Visitor(connection)
