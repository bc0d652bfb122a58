"""Running the application on uvicorn, in one process or in several."""

import asyncio
import errno
import gc
import json
import logging
import logging.config
import os
import resource
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import uvicorn
from litestar import Litestar

from wakeline.app.metrics import SHARED_FOLDER
from wakeline.app.service import check_manifest
from wakeline.app.settings import Settings
from wakeline.app.standalone import create_app
from wakeline.app.uvicorn_internals import HttpProtocol, run_workers
from wakeline.http import GRACE_SECONDS
from wakeline.manifest import load_manifest
from wakeline.protocol import SetupError

logger = logging.getLogger("wakeline")

_BACKLOG = 4096
# Longer than a proxy keeps an idle connection, so that it never reuses a closed one.
_KEEP_ALIVE_SECONDS = 75
_WORKER_ANSWER_SECONDS = 30
_STANDARD = {*vars(logging.makeLogRecord({})), "message", "color_message"}


def serve(
    manifest_path: str | Path,
    settings: Settings,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    workers: int = 1,
    access_log: bool = False,
    on_ready: Callable[[str], None] = lambda url: None,
) -> None:
    """Checks the manifest, then serves it until SIGINT or SIGTERM.

    `on_ready` is given the URL once connections are accepted.
    """
    logs = log_config(access_log=access_log)
    logging.config.dictConfig(logs)
    with _listen(host, port) as listener:
        for warning in asyncio.run(check_manifest(load_manifest(manifest_path), settings, to_start=True)):
            logger.warning("%s", warning)
        config = server_config(
            partial(_application, Path(manifest_path).resolve(), settings), log_config=logs
        )
        _allow_many_connections()
        # uvicorn raises a signal again after it has shut down, which would skip the caller's clean-up.
        previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            with suppress(KeyboardInterrupt):
                on_ready(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
                if workers == 1:
                    uvicorn.Server(config).run([listener])
                else:
                    _run_workers(config, workers, listener)
        finally:
            signal.signal(signal.SIGTERM, previous)


def server_config(application: Callable[[], Litestar], **options: Any) -> uvicorn.Config:
    return uvicorn.Config(
        application,
        factory=True,
        lifespan="on",
        http=HttpProtocol,
        ws="none",
        access_log=False,  # Its lines hold the query, and so the token.
        proxy_headers=False,
        server_header=False,
        backlog=_BACKLOG,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=GRACE_SECONDS + 3,
        timeout_worker_healthcheck=_WORKER_ANSWER_SECONDS,
        **options,
    )


def _application(manifest_path: Path, settings: Settings) -> Litestar:
    logging.captureWarnings(True)
    application = create_app(load_manifest(manifest_path), settings)
    _spare_the_collector()
    return application


def _spare_the_collector() -> None:
    """By default it walks the requests that wait for one check, and soon every loaded module too.

    That takes a sixth of an empty poll. So young objects are collected less often, and modules never.
    """
    gc.collect()
    gc.freeze()
    gc.set_threshold(10_000, 2, 2)


def _run_workers(config: uvicorn.Config, workers: int, listener: socket.socket) -> None:
    config.workers = workers
    with TemporaryDirectory(prefix="wakeline-metrics-") as folder:
        os.environ[SHARED_FOLDER] = folder
        run_workers(config, listener)


def _allow_many_connections() -> None:
    """Each waiting client is an open file, of which a process is commonly allowed 1,024 until it asks."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def _listen(host: str, port: int) -> socket.socket:
    # Without the protocol named, asyncio leaves Nagle's algorithm on, which delays small replies.
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
        listener.listen(_BACKLOG)
    except OSError as error:
        listener.close()
        if error.errno == errno.EADDRINUSE:
            raise SetupError(
                f"Port {port} is in use. Stop what listens there, or pass another --port."
            ) from None
        raise SetupError(
            f"Cannot listen on {host} port {port}: {error.strerror}. Check --host and --port."
        ) from None
    return listener


class JsonLines(logging.Formatter):
    """What a caller passes as `extra` becomes fields."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage(),
            **{name: value for name, value in vars(record).items() if name not in _STANDARD},
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


def log_config(*, access_log: bool) -> dict[str, Any]:
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"json": {"()": f"{__name__}.JsonLines"}},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
        "root": {"handlers": ["stderr"], "level": "WARNING"},
        "loggers": {
            "wakeline": {"level": "INFO"},
            "wakeline.access": {"level": "DEBUG" if access_log else "INFO"},
        },
    }
