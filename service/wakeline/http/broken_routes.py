"""Routes that do not fit their tables, as after a migration dropped a column that one names."""

import asyncio
import logging
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NoReturn

from wakeline.http.endpoints.base import Runtime
from wakeline.http.replies import is_foreseen
from wakeline.manifest import Route
from wakeline.protocol import SetupError

logger = logging.getLogger("wakeline")

_RETRY_SECONDS = 10
_REST_TO_WORK = 9  # A burst of migrations keeps a connection busy for a tenth of the time at most.


class BrokenRoutes:
    """Tells the operator of them, whether or not anybody calls them."""

    def __init__(self, runtime: Runtime) -> None:
        self._endpoints = runtime.endpoints
        self._changelog = runtime.changelog
        self.routes: set[Route] = set()

    async def find(self, routes: Iterable[Route]) -> list[Route]:
        """Returns those of the routes that are broken, or that could not be checked."""
        doubtful = []
        for route in routes:
            try:
                await self.check(route)
            except Exception as error:
                doubtful.append(route)
                if not is_foreseen(error):
                    logger.exception("%s could not be checked.", route.key)
        return doubtful

    async def keep_finding(self) -> NoReturn:
        """Not every remedy is a migration that the changelog sees, so a doubtful route is also retried."""
        routes: list[Route] = []
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_RETRY_SECONDS if routes else None):
                    await self._changelog.next_migration()
                    routes = list(self._endpoints)
            began = time.monotonic()
            routes = await self.find(routes)
            await asyncio.sleep(min((time.monotonic() - began) * _REST_TO_WORK, _RETRY_SECONDS))

    async def check(self, route: Route) -> None:
        """Raises `SetupError` if the route is broken."""
        try:
            await self._endpoints[route].check()
        except SetupError as error:
            await self._note(route, str(error).removeprefix(f"{route.key}: "))
            raise
        if route in self.routes:  # Any other report on it is of a value that stalls its feed.
            await self._note(route, None)

    async def _note(self, route: Route, problem: str | None) -> None:
        (self.routes.add if problem else self.routes.discard)(route)
        if route.entity:
            await self._changelog.report_route(route.entity.table, route.key, problem)
