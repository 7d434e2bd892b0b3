"""A loopback TCP proxy that limits bandwidth and adds latency to all traffic, websockets too."""

import asyncio
import math
import threading
from contextlib import suppress


class ThrottlingProxy:
    """Forwards `port` to `target_port`. The limits are attributes, and can change at any time."""

    def __init__(self, target_port):
        self.bits_per_second, self.round_trip_seconds = math.inf, 0
        self.downloaded_bytes = 0
        self._target_port = target_port
        self._started = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()))

    def __enter__(self):
        self._thread.start()
        self._started.wait()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stopped.set)
        self._thread.join()

    async def _serve(self):
        self._loop, self._stopped = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._connect, "127.0.0.1", 0)
        self.port = server.sockets[0].getsockname()[1]
        self._started.set()
        await self._stopped.wait()
        server.close()

    async def _connect(self, client_reader, client_writer):
        server_reader, server_writer = await asyncio.open_connection("127.0.0.1", self._target_port)
        with suppress(ConnectionError, asyncio.CancelledError):
            await asyncio.gather(
                self._forward(client_reader, server_writer, is_download=False),
                self._forward(server_reader, client_writer, is_download=True),
            )

    async def _forward(self, reader, writer, is_download):
        sent_at = 0
        while data := await reader.read(2**14):
            self.downloaded_bytes += len(data) * is_download
            # The lower bound keeps the times distinct, since timers that tie run in any order.
            duration = max(8 * len(data) / self.bits_per_second, 1e-6)
            sent_at = max(sent_at, self._loop.time()) + duration
            self._loop.call_at(sent_at + self.round_trip_seconds / 2, writer.write, data)
        self._loop.call_later(self.round_trip_seconds + 1, writer.close)
