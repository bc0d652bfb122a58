"""The application that `wakeline serve` runs: a manifest, and what an operator watches it by."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from litestar import Litestar, Request, Response, route
from litestar.exceptions import HTTPException
from prometheus_client import CONTENT_TYPE_LATEST

from wakeline.admin import check_ready
from wakeline.app.metrics import Metrics
from wakeline.app.service import Service, pages_folder, running_service, site_of
from wakeline.app.settings import Settings
from wakeline.http import error_reply, find_file, rejection_for
from wakeline.manifest import Manifest

_HEADERS = {"cache-control": "no-store", "vary": "accept"}
_READ: Any = {"http_method": ["GET", "HEAD"], "response_headers": _HEADERS}


def create_app(manifest: Manifest, settings: Settings) -> Litestar:
    """It starts without the database, so that a worker can be replaced while Postgres is away."""
    site, pages = site_of(manifest, settings), pages_folder(manifest)
    service: Service
    metrics: Metrics

    @asynccontextmanager
    async def running(app: Litestar) -> AsyncIterator[None]:
        nonlocal service, metrics
        async with running_service(app, site, manifest, settings) as service:
            app.state.service = service
            metrics = Metrics(service.runtime)
            service.runtime.keep_running(metrics.keep_sampling())
            yield

    @route("/health", **_READ)
    async def health() -> dict[str, str]:
        return {"status": "alive"}

    @route("/ready", **_READ, exception_handlers={Exception: _refuse})
    async def ready() -> dict[str, str]:
        await check_ready(service.runtime.database)
        return {"status": "ready"}

    @route("/metrics", **_READ)
    async def scrape() -> Response[bytes]:
        return Response(metrics.text(), headers={"content-type": CONTENT_TYPE_LATEST})

    at_root = {"/docs", "/openapi.json"} - {each.path for each in site.routes}
    if pages and find_file(pages, ["openapi.json"]):
        at_root.discard("/openapi.json")
    return Litestar(
        [health, ready, scrape, *site.handlers({}, at_root=at_root)],
        lifespan=[running],
        exception_handlers={HTTPException: partial(site.unrouted, pages)},
        openapi_config=None,
        logging_config=None,
    )


def _refuse(request: Request[Any, Any, Any], error: Exception) -> Response[bytes]:
    reply = error_reply(rejection_for(error, "/ready"), request.headers.get("accept"), _HEADERS)
    return Response(
        reply.body, status_code=reply.status, media_type=reply.content_type, headers=reply.headers
    )
