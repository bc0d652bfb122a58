"""A manifest that is rolled forward and back, on servers of its own, while everything else goes on."""

import asyncio
from contextlib import AsyncExitStack, suppress
from itertools import count, cycle

import aiohttp

from tests.soak.readers import Subscription
from tests.soak.writers import DATABASE_TROUBLE
from tests.support.administration import connected, until_true
from tests.support.relay import Relay
from tests.support.server import serving_process
from wakeline.feeds.deployment import _GONE_SECONDS

_MANIFEST = """
    components:
      rolled:
        entity: {{ table: accounts }}
        exposition:
          /:
            auth:anyone: true
            GET:
              endpoint: stream
              io:output: [id, branch, balance, VERSION]
              query: {{ criteria: "{}", limit: {{ value: 100, range: [1, 500] }} }}
"""
_OLD, _NEW = map(_MANIFEST.format, ("branch!=vault", "branch=out=(vault,east)"))
# Only these servers have a single feed.
_ONE_IS_LEFT = f"""
    select count(*) = 1 from wakeline.servers
    where (select count(*) from jsonb_object_keys(serves)) = 1
        and seen_at > now() - make_interval(secs => {_GONE_SECONDS})
"""
ROLLED = Subscription(
    "/rolled", "select id::text, branch, balance from accounts where branch <> 'vault'", balanced=True
)


class Rollout:
    """`url` leads to each of the servers that are up in turn, as a load balancer does."""

    def __init__(self, folder, database_url, tally):
        self._folders = (folder / f"rolled{number}" for number in count())
        self._database_url = database_url
        self._tally = tally
        self.servers = []
        """All that were started."""

    async def __aenter__(self):
        self._running = [await self._start(_OLD)]
        self._network = await Relay(self.servers[0].url).__aenter__()
        self.url = self._network.url
        return self

    async def __aexit__(self, *_):
        await self._network.__aexit__()
        for exits in self._running:
            await exits.aclose()

    async def roll(self, readers, pause_seconds, is_over):
        """Ends with the old manifest. Each roll may cost a reader one more read, and no more."""
        for name, manifest in cycle((("forward", _NEW), ("back", _OLD))):
            for reader in readers:
                reader.may_read_again = 1
            self._running.append(await self._start(manifest))
            self._network.lead_to(*(server.url for server in self.servers[-2:]))
            for _ in range(20):  # A client keeps its connection, and with it its server.
                await asyncio.sleep(pause_seconds / 10)
                for connection in self._network.connections:
                    connection.cancel()
            self._network.lead_to(self.servers[-1].url)
            await self._running.pop(0).aclose()
            await self._until_one_is_left()
            await asyncio.gather(*(reader.catch_up() for reader in readers))
            self._tally.count(f"manifests rolled {name}")
            if manifest is _OLD and is_over():
                return

    async def _until_one_is_left(self):
        """A server that stops while Postgres is down cannot say so, and counts as running for a while."""
        while True:
            with suppress(*DATABASE_TROUBLE):
                async with connected(self._database_url) as sql:
                    return await until_true(sql, _ONE_IS_LEFT)
            await asyncio.sleep(0.1)

    async def _start(self, manifest):
        while True:
            with suppress(
                AssertionError, aiohttp.ClientError
            ):  # It checks its routes, and Postgres may be down.
                exits = AsyncExitStack()
                serving = serving_process(next(self._folders), manifest, self._database_url)
                self.servers.append(await exits.enter_async_context(serving))
                return exits
