"""What is used of uvicorn's private parts."""

import asyncio
import json
from contextlib import closing

START = b"GET /health HTTP/1.1\r\nhost: localhost\r\n"


async def test_headers_without_end_are_refused_and_a_long_lived_connection_is_not(serve):
    server = await serve("components: {}")
    reader, writer = await asyncio.open_connection(*server.listener.getsockname())
    with closing(writer):
        for _ in range(12):
            writer.write(START + b"cookie: %b\r\n\r\n" % (b"x" * 60_000))
            assert (await reader.readuntil(b"}")).startswith(b"HTTP/1.1 200")

        writer.write((START + b"cookie: ").ljust(512 * 1024 + 1, b"x"))
        head, _, body = (await reader.read()).partition(b"\r\n\r\n")

    assert (head[:12], "headers are longer" in json.loads(body)["message"]) == (b"HTTP/1.1 400", True)
