"""The base class of endpoints, and what all of them share."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Coroutine
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NoReturn

from wakeline.calls import Runner
from wakeline.changelog import Changelog
from wakeline.database import Database
from wakeline.feeds import Deployment
from wakeline.http.admission import Admission
from wakeline.http.counters import Counters
from wakeline.http.replies import Reply
from wakeline.http.requests import Request
from wakeline.http.streams import OpenStreams
from wakeline.manifest import Route
from wakeline.protocol import Limits


@dataclass(frozen=True, kw_only=True)
class Runtime:
    """What the endpoints of one process share."""

    database: Database
    changelog: Changelog
    limits: Limits
    runner: Runner
    admission: Admission
    open_streams: OpenStreams
    counters: Counters
    endpoints: "dict[Route, Endpoint]" = field(default_factory=dict)
    exits: AsyncExitStack
    """Closed at shutdown, before the database is."""

    @cached_property
    def deployment(self) -> Deployment:
        return Deployment(self.database)

    def keep_running(self, work: Coroutine[Any, Any, NoReturn]) -> None:
        """In the background, until shutdown."""
        task = asyncio.create_task(work)
        self.exits.push_async_callback(asyncio.wait, [task])
        self.exits.callback(task.cancel)


class Endpoint(ABC):
    """A constructor does no I/O, and raises `Route.mistake` where the route does not fit."""

    async def check(self) -> list[str]:
        """Warnings about the route, or `SetupError`. A worker may serve without having called this."""
        return []

    async def start(self) -> None:  # noqa: B027
        """Begins background work, to be ended through `Runtime.exits`. The database may be away."""

    @abstractmethod
    async def answer(self, request: Request) -> Reply:
        """The caller is already admitted. Every refusal is raised here, before the first byte is sent."""


async def begun(
    runtime: Runtime, request: Request, body: AsyncGenerator[bytes, None]
) -> AsyncGenerator[bytes, None]:
    """Runs a body up to its first `yield`, which sends nothing.

    What it raises until then is a refusal with a status of its own. From then on, closing it releases what
    it holds, even if it is never read.
    """

    async def begin() -> None:
        await anext(body)

    with runtime.open_streams.hold(request, endless=False) as ending:
        await request.while_connected(begin(), ending)
    return body
