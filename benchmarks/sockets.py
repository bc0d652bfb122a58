"""Many clients that cost almost nothing, so that a measurement is of the server."""

import asyncio
import re
import resource
from contextlib import asynccontextmanager
from urllib.parse import urlsplit


class Socket(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport = transport

    def get(self, target):
        """Sends the request now, and returns the future of a reply that has a content-length."""
        self._received, self._reply = b"", asyncio.get_running_loop().create_future()
        self.transport.write(f"GET {target} HTTP/1.1\r\nhost: bench\r\n\r\n".encode())
        return self._reply

    def data_received(self, data):
        self._received += data
        head, gap, body = self._received.partition(b"\r\n\r\n")
        if gap and len(body) == int(re.search(rb"content-length: (\d+)", head)[1]):
            self._reply.set_result(body)


def allow_many_files():
    """Servers that start afterwards inherit it."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 20_000) if most > 0 else 20_000, most))


@asynccontextmanager
async def sockets_to(server, number):
    address, loop = urlsplit(server.url), asyncio.get_running_loop()
    sockets = [
        (await loop.create_connection(Socket, address.hostname, address.port))[1] for _ in range(number)
    ]
    try:
        yield sockets
    finally:
        for each in sockets:
            each.transport.close()


async def until_waiting(server, number):
    async with asyncio.timeout(60):
        while True:
            metrics = await (await server.http.get("/metrics")).text()
            if float(re.search(r"^wakeline_waiting_clients (\S+)", metrics, re.MULTILINE)[1]) == number:
                return
            await asyncio.sleep(0.05)
