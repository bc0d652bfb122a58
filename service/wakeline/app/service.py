"""One process's service: a manifest, joined to its code and its database."""

import asyncio
import signal
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import FrameType
from typing import Any

from litestar import Litestar

from wakeline.admin import check_ready
from wakeline.app.settings import Settings, verifier_for
from wakeline.auth import SET_A_SECRET
from wakeline.calls import Relay, keep_pruning_replies, load_runner
from wakeline.changelog import Changelog
from wakeline.database import Database
from wakeline.http import Admission, BrokenRoutes, Runtime, Site, describe, endpoint_for, rejection_for
from wakeline.manifest import Code, Manifest, mistake, routes_of
from wakeline.protocol import SetupError, Unavailable
from wakeline.query import check_computed

_OR_START = "To serve the other routes meanwhile, set WAKELINE_ALLOW_BROKEN_ROUTES=true."


@dataclass(frozen=True)
class Service:
    runtime: Runtime
    settings: Settings

    async def check(self, *, to_start: bool = False) -> list[str]:
        """Warnings. Raises `SetupError` on a mistake, and `Unavailable` while the database is away.

        `to_start` passes over a table that is busy, and over a broken route if the settings allow that.
        """
        await check_ready(self.runtime.database)
        warnings = self._credential_warnings()
        for route, endpoint in self.runtime.endpoints.items():
            if route.access.closed:
                remedy = "Add a rule, such as auth:role or anonymous: true."
                warnings.append(f"{route.key}: nobody may call it. {remedy}")
            try:
                warnings += (f"{route.key}: {warning}" for warning in await endpoint.check())
            except Unavailable as error:
                if not to_start:
                    raise
                warnings.append(f"{route.key}: it is checked later. {error}")
            except SetupError as error:
                if not to_start:
                    raise
                if not self.settings.allow_broken_routes:
                    raise SetupError(f"{error}\n{_OR_START}") from error
                warnings.append(f"{error} Until then, it answers 503.")
        return _with_each_remedy_once(warnings)

    def _credential_warnings(self) -> list[str]:
        if self.runtime.admission.is_custom or self.settings.jwt_secret or self.settings.jwks_url:
            return []
        guarded = any(not (route.access.anonymous or route.access.closed) for route in self.runtime.endpoints)
        if guarded:
            return [
                f"Routes need credentials, and none can be verified. {SET_A_SECRET}, or WAKELINE_JWKS_URL."
            ]
        return []


def _with_each_remedy_once(warnings: list[str]) -> list[str]:
    """Many routes may lack one index, and running its statement twice would make two."""
    by_remedy: dict[str, str] = {}
    for warning in warnings:
        by_remedy.setdefault(warning.rpartition(" Run: ")[2], warning)
    return list(by_remedy.values())


def site_of(manifest: Manifest, settings: Settings, *, prefix: str = "", combined: bool = True) -> Site:
    return Site(routes_of(manifest), settings.limits, settings.cors_origins, prefix=prefix, combined=combined)


@asynccontextmanager
async def running_service(
    app: Litestar, site: Site, manifest: Manifest, settings: Settings
) -> AsyncIterator[Service]:
    """It starts also while the database is away."""
    async with assembled_service(site, manifest, settings) as service:
        runtime = service.runtime
        for endpoint in runtime.endpoints.values():
            await endpoint.start()
        if any(operation.options.stateful for operation in runtime.runner.registry.values()):
            explain = partial(rejection_for, route="a stateful call")
            await runtime.exits.enter_async_context(Relay(runtime.runner, runtime.database, explain))
        runtime.keep_running(keep_pruning_replies(runtime.database))
        names = {route.key: route.name for route in site.routes}
        runtime.keep_running(runtime.changelog.route_use.keep_storing(names))
        broken = BrokenRoutes(runtime)
        if settings.allow_broken_routes:  # Some mistakes fail no request, and would give wrong replies.
            await broken.find(site.routes)
        runtime.keep_running(broken.keep_finding())
        async with site.running(app, runtime, broken):
            with at_exit_signal(site.open_streams.shut_down):
                yield service


async def check_manifest(manifest: Manifest, settings: Settings, *, to_start: bool = False) -> list[str]:
    pages_folder(manifest)
    async with assembled_service(site_of(manifest, settings), manifest, settings) as service:
        warnings = await service.check(to_start=to_start)
        if not to_start:  # A definition that no route names keeps no server from starting.
            entities = {name: each.entity for name, each in manifest.components.items() if each.entity}
            await check_computed(entities, service.runtime.changelog, settings.limits)
        return warnings


async def describe_manifest(manifest: Manifest, settings: Settings) -> dict[str, Any]:
    """The OpenAPI document."""
    async with assembled_service(site_of(manifest, settings), manifest, settings) as service:
        await service.check()
        return await describe(service.runtime)


@asynccontextmanager
async def assembled_service(site: Site, manifest: Manifest, settings: Settings) -> AsyncIterator[Service]:
    limits = settings.limits
    database = Database(
        settings.database_url,
        standby_url=settings.standby_url,
        pool_size=settings.pool_size,
        max_query_seconds=limits.max_query_seconds,
    )
    code = Code(manifest.directory)
    async with database, Changelog(database) as changelog, AsyncExitStack() as exits:
        runtime = Runtime(
            database=database,
            changelog=changelog,
            limits=limits,
            runner=load_runner(manifest, code, changelog, limits),
            admission=Admission(
                verifier_for(settings), code.value(manifest.authenticate, "authenticate"), site.cors
            ),
            open_streams=site.open_streams,
            counters=site.counters,
            exits=exits,
        )
        runtime.endpoints.update({route: endpoint_for(route, runtime) for route in site.routes})
        yield Service(runtime, settings)


def pages_folder(manifest: Manifest) -> Path | None:
    if manifest.pages is None:
        return None
    folder = (manifest.directory / manifest.pages).resolve()
    if not folder.is_dir():
        raise mistake("pages", f"there is no folder {folder}. Name one beside the manifest.")
    if manifest.directory.resolve().is_relative_to(folder):
        raise mistake(
            "pages", "it would publish the manifest and its code. Give the pages a folder of their own."
        )
    return folder


@contextmanager
def at_exit_signal(action: Callable[[], None]) -> Iterator[None]:
    """A server tells an application of a shutdown only after the last reply, which a live feed never sends.

    So `action` is put ahead of the server's own handlers of the signals.
    """
    loop = asyncio.get_running_loop()
    in_main_thread = threading.current_thread() is threading.main_thread()
    servers: dict[int, Any] = {
        number: handler
        for number in (signal.SIGINT, signal.SIGTERM)
        if in_main_thread and callable(handler := signal.getsignal(number))
    }

    def ours(number: int, frame: FrameType | None) -> None:
        loop.call_soon_threadsafe(action)
        servers[number](number, frame)

    for number in servers:
        signal.signal(number, ours)
    try:
        yield
    finally:
        for number, handler in servers.items():
            if signal.getsignal(number) is ours:
                signal.signal(number, handler)
