"""Servers on loopback: in the test's own event loop, or as `wakeline serve` in a process."""

import asyncio
import os
import re
import socket
import sys
import textwrap
import time
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext, suppress
from datetime import timedelta
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import aiohttp
import pytest
import uvicorn

from tests.support.wire import until

SECRET = "a secret that only the tests sign with"
WAKELINE = str(Path(sys.executable).with_name("wakeline"))


def write_project(folder, manifest, files=None):
    """Returns the manifest's path."""
    for name, text in {"wakeline.yaml": manifest, **(files or {})}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))
    return folder / "wakeline.yaml"


def bearer(sub, *roles, lifetime=3600, **claims):
    from wakeline.auth import issue_credential

    credential = issue_credential(SECRET, sub, roles, timedelta(seconds=lifetime), claims)
    return {"authorization": f"Bearer {credential}"}


def start_requests_at(monkeypatch, moment):
    """The clock by which open requests expire shows `moment` as each request begins."""
    from wakeline.http.requests import Request

    clock = SimpleNamespace(began=0, time=lambda: moment + time.perf_counter() - clock.began)
    clock.perf_counter = time.perf_counter
    begin = Request.__init__

    def beginning(*arguments):
        clock.began = time.perf_counter()
        begin(*arguments)

    monkeypatch.setattr("wakeline.http.requests.time", clock)
    monkeypatch.setattr(Request, "__init__", beginning)


def environment(**settings):
    """The process's environment, with `settings` as its only ones of Wakeline's."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("WAKELINE_") or name == "WAKELINE_POSTGRES_BIN"
    }
    return kept | {f"WAKELINE_{name.upper()}": str(value) for name, value in settings.items() if value}


class _PromptUvicorn(uvicorn.Server):
    """Stops as uvicorn does, without the pauses, which would take longer than most tests."""

    capture_signals = staticmethod(nullcontext)

    def __init__(self, config):
        super().__init__(config)
        self.stopping = asyncio.Event()

    async def main_loop(self):
        await self.stopping.wait()

    async def shutdown(self, sockets=None):
        for server in self.servers:
            server.close()
        for connection in list(self.server_state.connections):
            connection.shutdown()
        try:
            await until(lambda: not self.server_state.tasks)
        finally:
            await self.lifespan.shutdown()


class Reachable:
    bearer = staticmethod(bearer)

    def __init__(self, url):
        self.url = url
        self.http = aiohttp.ClientSession(url, connector=aiohttp.TCPConnector(limit=0))


class Server(Reachable):
    """`service` is there where the application is Wakeline's own."""

    def __init__(self, app):
        from wakeline.app import server_config

        self.listener = listener = socket.create_server(("127.0.0.1", 0))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        super().__init__(f"http://127.0.0.1:{listener.getsockname()[1]}")
        self.service = None
        self._app = app
        self._uvicorn = _PromptUvicorn(server_config(lambda: app, log_config=None))
        self._running = asyncio.create_task(self._run(listener))

    async def _run(self, listener):
        with listener, suppress(SystemExit):
            await self._uvicorn.serve([listener])

    async def started(self):
        await until(lambda: self._uvicorn.started or self._running.done())
        assert self._uvicorn.started, "The server did not start. The cause is in the captured log."
        self.service = self._app.state.get("service")

    @property
    def stalled(self):
        """How many connections take no more bytes."""
        return sum(connection.flow.write_paused for connection in self._uvicorn.server_state.connections)

    async def stop(self):
        """As SIGTERM does."""
        if self.service:
            self.service.runtime.open_streams.shut_down()
        self._uvicorn.stopping.set()
        await self._running


class ServerProcess(Reachable):
    def __init__(self, url, process, log_path):
        super().__init__(url)
        self.process = process
        self.log = log_path.read_text

    async def stop(self):
        """Returns the exit status."""
        return await _terminate(self.process)


async def _terminate(process):
    with suppress(ProcessLookupError):
        process.terminate()
    return await process.wait()


@asynccontextmanager
async def serving_app(app):
    server = Server(app)
    try:
        await server.started()
        yield server
    finally:
        await server.http.close()
        await server.stop()


@asynccontextmanager
async def serving(folder, manifest, database_url, files=None, *, check=True, **settings):
    """`settings` name fields of `Settings` or of `Limits`. A mistake in the manifest raises `SetupError`."""
    from wakeline.app import Settings, check_manifest, create_app
    from wakeline.manifest import load_manifest

    declared = load_manifest(write_project(folder, manifest, files))
    chosen = Settings.from_environment(**{"database_url": database_url, "jwt_secret": SECRET, **settings})
    warnings = await check_manifest(declared, chosen, to_start=chosen.allow_broken_routes) if check else None
    async with serving_app(create_app(declared, chosen)) as server:
        server.warnings = warnings
        yield server


@asynccontextmanager
async def serving_process(folder, manifest, database_url, files=None, *, arguments=(), **settings):
    path = write_project(folder, manifest, files)
    chosen = environment(**{"database_url": database_url, "jwt_secret": SECRET, **settings})
    async with running_server(folder, [WAKELINE, "serve", path, "--port", "0", *arguments], chosen) as server:
        yield server


@asynccontextmanager
async def running_server(folder, command, env):
    """Runs a command whose first line of output holds its URL."""
    log_path = folder / "server.log"
    with log_path.open("w") as log:
        process = await asyncio.create_subprocess_exec(
            *command, cwd=folder, env=env, stdout=asyncio.subprocess.PIPE, stderr=log
        )
    try:
        url = re.search(r"http://[\d.:]+", (await process.stdout.readline()).decode())
        assert url, log_path.read_text()
        server = ServerProcess(url[0], process, log_path)
        async with server.http:
            assert (await server.http.get("/health")).status == 200
            yield server
    finally:
        await _terminate(process)


@asynccontextmanager
async def _starting(start, tmp_path, default_url):
    numbers = count()
    async with AsyncExitStack() as servers:

        async def one(manifest, files=None, *, database_url=default_url, **options):
            folder = tmp_path / f"project{next(numbers)}"
            return await servers.enter_async_context(start(folder, manifest, database_url, files, **options))

        yield one


@pytest.fixture
async def serve(tmp_path, database_url):
    async with _starting(serving, tmp_path, database_url) as one:
        yield one


@pytest.fixture
async def serve_process(tmp_path, database_url):
    async with _starting(serving_process, tmp_path, database_url) as one:
        yield one


@pytest.fixture
def logging_left_alone(monkeypatch):
    """A Litestar application configures the whole process's logging."""
    monkeypatch.setattr("logging.config.dictConfig", lambda config: None)
