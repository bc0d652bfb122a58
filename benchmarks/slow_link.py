"""A new project's first sync over a phone's network, beside that of release 0.2."""

import asyncio
import re
import shutil
import time
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from itertools import count
from pathlib import Path
from urllib.parse import urlsplit

import asyncpg

import wakeline
from benchmarks.figures import medians, milliseconds, report
from benchmarks.stage import ROWS, Stage
from tests.support.database import with_database
from tests.support.release import unpack_release
from tests.support.server import WAKELINE, environment, running_server

BITS_A_SECOND = 20_000_000
ROUND_TRIP_SECONDS = 0.05
FEED = "/orders/feed/"

_IN_NODE = """
    const [source, url, path, credential] = process.argv.slice(1);
    const { Client } = await import(source);
    const feed = new Client(url, { credential: () => credential }).feed(path);
    await feed.sync();
    console.log(feed.getSnapshot().entries.length.toLocaleString("en"));
    process.exit();
"""


class SlowLink:
    """A relay on loopback that paces and delays each direction. `began` is when it was first connected to."""

    def __init__(self, url):
        self._target = urlsplit(url)
        self.began = None

    async def __aenter__(self):
        self._listener = await asyncio.start_server(self._carry, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._listener.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._listener.close()

    async def _carry(self, near_reader, near_writer):
        self.began = self.began or time.perf_counter()
        await asyncio.sleep(ROUND_TRIP_SECONDS)  # The handshake.
        far_reader, far_writer = await asyncio.open_connection(self._target.hostname, self._target.port)
        await asyncio.gather(self._copy(near_reader, far_writer), self._copy(far_reader, near_writer))

    async def _copy(self, reader, writer):
        under_way = asyncio.Queue(16)

        async def send():
            free_at = 0
            with suppress(OSError):
                while data := await reader.read(32 * 1024):
                    free_at = max(free_at, time.perf_counter()) + len(data) * 8 / BITS_A_SECOND
                    await under_way.put((free_at + ROUND_TRIP_SECONDS / 2, data))
            await under_way.put(None)

        async def deliver():
            while piece := await under_way.get():
                await asyncio.sleep(piece[0] - time.perf_counter())
                if not writer.is_closing():
                    writer.write(piece[1])
            writer.close()

        await asyncio.gather(send(), deliver())


class Project:
    """The orders under one release: its schema, the manifest of its `init`, its server and its clients."""

    def __init__(self, folder, command, package):
        self._folder, self._command, self._package = folder, command, package
        self._copies = count()

    @asynccontextmanager
    async def serving(self, stage):
        self._folder.mkdir()
        await stage.sql.execute(f"create database {self._folder.name}")
        url = with_database(stage.url, self._folder.name)
        self._settings = environment(database_url=url)
        sql = await asyncpg.connect(url)
        own = Stage(self._folder, url, sql)
        await own.create("orders", ROWS, tracked=False)
        for words in (["migrate"], ["track", "orders"], ["init"]):
            await self._run(*self._command, *words)
        await own.rest()
        await sql.close()
        serve = [*self._command, "serve", "wakeline.yaml", "--port", "0"]
        async with (
            running_server(self._folder, serve, self._settings) as server,
            SlowLink(server.url) as self._link,
        ):
            yield self

    async def pull(self):
        return await self._synced(*self._command, "pull", self._link.url + FEED, f"{next(self._copies)}.db")

    async def sync_in_node(self):
        credential = re.search(r"WAKELINE_BEARER=(\S+)", (self._folder / "wakeline.env").read_text())[1]
        source = self._package / "browser" / "index.js"
        return await self._synced(
            "node", "--input-type=module", "-e", _IN_NODE, source, self._link.url, FEED, credential
        )

    async def _synced(self, *command):
        """From the first connection, which leaves out the program's start."""
        self._link.began = None
        assert f"{ROWS:,}" in await self._run(*command)
        return time.perf_counter() - self._link.began

    async def _run(self, *command):
        process = await asyncio.create_subprocess_exec(
            *command,
            cwd=self._folder,
            env=self._settings,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        output = (await process.communicate())[0].decode()
        assert process.returncode == 0, output
        return output


async def run(stage):
    source = stage.folder / "release-0.2"
    source.mkdir()
    projects = (
        Project(stage.folder / "present", [WAKELINE], Path(wakeline.__file__).parent),
        Project(stage.folder / "released", unpack_release(source), source / "service" / "wakeline"),
    )
    clients = {"`wakeline pull`": Project.pull}
    if shutil.which("node"):
        clients["the browser client in Node"] = Project.sync_in_node
    async with AsyncExitStack() as servers:
        for project in projects:
            await servers.enter_async_context(project.serving(stage))
        for name, sync in clients.items():
            ours, theirs = await medians(3, *(lambda each=each, sync=sync: sync(each) for each in projects))
            work = f"First sync by {name}, at 20 Mbit/s and 50 ms"
            report(work, ours, "release 0.2", theirs, milliseconds)
