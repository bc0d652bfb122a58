"""A stretch of network on loopback that can be cut, or can fall silent."""

import asyncio
from contextlib import suppress
from itertools import cycle
from urllib.parse import urlsplit


class Relay:
    """Passes each connection on to the next of `urls`. `url` is the first of them, by way of the relay."""

    def __init__(self, *urls):
        self._first = urlsplit(urls[0])
        self.lead_to(*urls)
        self.flowing = asyncio.Event()
        self.flowing.set()
        self.passes_closes = True
        self.closes_held = 0
        self.connections = []
        """A task each. Cancelling it cuts the connection."""

    def lead_to(self, *urls):
        self._targets = cycle(map(urlsplit, urls))

    async def __aenter__(self):
        self._listener = await asyncio.start_server(self._accept, "127.0.0.1", 0, backlog=1024)
        user, at, _ = self._first.netloc.rpartition("@")
        port = self._listener.sockets[0].getsockname()[1]
        self.url = self._first._replace(netloc=f"{user}{at}127.0.0.1:{port}").geturl()
        return self

    async def __aexit__(self, *_):
        self._listener.close()
        for connection in self.connections:
            connection.cancel()
        await asyncio.gather(*self.connections, return_exceptions=True)

    def _accept(self, reader, writer):
        connection = asyncio.create_task(self._carry(reader, writer))
        self.connections.append(connection)
        connection.add_done_callback(self.connections.remove)
        connection.add_done_callback(lambda _: writer.transport.abort())

    async def _carry(self, near_reader, near_writer):
        target = next(self._targets)
        with suppress(OSError):
            far_reader, far_writer = await asyncio.open_connection(target.hostname, target.port)
            try:
                await asyncio.gather(self._copy(near_reader, far_writer), self._copy(far_reader, near_writer))
            finally:
                far_writer.transport.abort()

    async def _copy(self, reader, writer):
        # Small pieces, so that a cut can fall inside a reply.
        while data := await reader.read(4096):
            await self.flowing.wait()
            writer.write(data)
            await writer.drain()
            await asyncio.sleep(0)
        if self.passes_closes:
            writer.close()
        else:
            self.closes_held += 1
