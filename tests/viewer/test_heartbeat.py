import asyncio

from websockets.asyncio.client import connect
from websockets.asyncio.server import serve

from dyg2t_robot.viewer import heartbeat


async def wait_until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


def test_heartbeat_open_connection_without_pongs_is_not_live(monkeypatch):
    monkeypatch.setattr(heartbeat, "_PING_TIMEOUT_S", 0.05)
    monitor = heartbeat.Heartbeat()

    async def handle_connection(connection):
        monitor.monitor(connection)
        await connection.wait_closed()

    async def run_client():
        async with serve(handle_connection, "127.0.0.1", 0, ping_interval=None) as server:
            port = server.sockets[0].getsockname()[1]
            async with connect(f"ws://127.0.0.1:{port}", proxy=None, ping_interval=None) as client:
                await wait_until(monitor.has_live_page)
                client.transport.pause_reading()
                await wait_until(lambda: not monitor.has_live_page())
                client.transport.resume_reading()
                await wait_until(monitor.has_live_page)

    asyncio.run(run_client())
    assert not monitor.has_live_page()
