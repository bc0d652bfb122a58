"""How much the server's memory grows through a 1 GiB upload, and through a million-part reply.

Each runs on a fresh `wakeline serve`. Growth is the kernel's high-water mark of resident memory, less the
resident memory after one small request, so this needs Linux. In both, the receiving side is the slower.
"""

import asyncio
import hashlib
import random
import re
import sys
import tempfile
import time
from pathlib import Path

from tests.support.database import create_database, drop_database
from tests.support.postgres import any_postgres
from tests.support.server import serving_process
from wakeline.admin import migrate

MOST_GROWTH_MB = 50
BLOCK = random.Random(0).randbytes(1024 * 1024)

MANIFEST = """
components:
  bench:
    operations: bench.py
    exposition:
      /:
        anonymous: true
        /sums: { POST: { endpoint: checksum, io:output: true, map:stream: { property: file, limit: 1GiB } } }
        /parts/:count: { GET: { endpoint: parts, io:output: true } }
"""
OPERATIONS = """
    import asyncio
    import hashlib

    from wakeline import operation

    @operation(stream="file")
    async def checksum(file):
        digest = hashlib.sha256()
        async for chunk in file.stream:
            digest.update(chunk)
            await asyncio.sleep(0.002)
        return digest.hexdigest()

    @operation
    async def parts(count: int):
        for number in range(count):
            yield {"number": number, "text": f"{number:0200}"}
"""


async def upload(server, mebibytes):
    digest = hashlib.sha256()

    async def body():
        for _ in range(mebibytes):
            digest.update(BLOCK)
            yield BLOCK

    async with server.http.post("/bench/sums", data=body()) as response:
        assert await response.json() == digest.hexdigest()


async def read_slowly(server, parts):
    """It stalls for 5 s in every million parts, and then takes at most 64 KiB every 5 ms."""
    lines, tail = 0, b""
    async with server.http.get(
        f"/bench/parts/{parts}", headers={"accept": "application/x-ndjson"}
    ) as response:
        await asyncio.sleep(parts * 5e-6)
        while data := await response.content.read(64 * 1024):
            lines, tail = lines + data.count(b"\n"), (tail + data)[-20:]
            await asyncio.sleep(0.005)
    assert lines == parts + 1 and tail.endswith(b'{"done":true}\n')


def megabytes(pid, field):
    return int(re.search(rf"{field}:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6


async def measure(url, label, work, size):
    with tempfile.TemporaryDirectory() as folder:
        async with serving_process(Path(folder), MANIFEST, url, {"bench.py": OPERATIONS}) as server:
            await work(server, 1)
            idle, started = megabytes(server.process.pid, "VmRSS"), time.monotonic()
            await work(server, size)
            growth = megabytes(server.process.pid, "VmHWM") - idle
    print(
        f"{label:<36} {idle:5.1f} MB idle, {growth:5.1f} MB more at most, {time.monotonic() - started:3.0f} s"
    )
    return growth


async def measure_both(url):
    await migrate(url)
    return [
        await measure(url, "A 1 GiB upload", upload, 1024),
        await measure(url, "1,000,000 parts to a slow reader", read_slowly, 1_000_000),
    ]


def main():
    with any_postgres() as postgres_url:
        url = create_database(postgres_url)
        try:
            growths = asyncio.run(measure_both(url))
        finally:
            drop_database(postgres_url, url)
    if max(growths) >= MOST_GROWTH_MB:
        sys.exit(f"Memory grew by {MOST_GROWTH_MB} MB or more.")


if __name__ == "__main__":
    main()
