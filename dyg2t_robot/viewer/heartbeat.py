"""Tracks whether any page still answers. A connection through a broken tunnel stays open for a long time."""

import asyncio
from contextlib import suppress

from websockets import ConnectionClosed, State
from websockets.asyncio.connection import Connection

_PING_INTERVAL_S = 0.25
_PING_TIMEOUT_S = 2.0


class Heartbeat:
    def __init__(self) -> None:
        # Replaced and never mutated, because the control loop's thread reads it.
        self._responsive: frozenset[Connection] = frozenset()
        self._tasks: set[asyncio.Task[None]] = set()

    def has_live_page(self) -> bool:
        return any(connection.state is State.OPEN for connection in self._responsive)

    def monitor(self, connection: Connection) -> None:
        """Ping `connection` until it closes. Call this on the server's event loop."""
        self._responsive |= {connection}
        self._tasks.add(task := asyncio.create_task(self._ping_until_closed(connection)))
        task.add_done_callback(self._tasks.discard)

    async def _ping_until_closed(self, connection: Connection) -> None:
        closed = asyncio.create_task(connection.wait_closed())
        while connection.state is State.OPEN:
            reply = asyncio.create_task(_ping(connection))
            await asyncio.wait([reply], timeout=_PING_TIMEOUT_S)
            if not reply.done():
                self._responsive -= {connection}
                await reply
                self._responsive |= {connection}
            await asyncio.wait([closed], timeout=_PING_INTERVAL_S)
        self._responsive -= {connection}


async def _ping(connection: Connection) -> None:
    with suppress(ConnectionClosed):
        await (await connection.ping())
