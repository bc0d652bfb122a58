"""The plainest possible client of a feed, with no HTTP between them."""

import json

import pytest

from wakeline.feeds import FeedDeclaration, FeedReader, FeedRequest, LimitRange
from wakeline.protocol import Limits, TokenExpired
from wakeline.query import Entity

ORDERS = """
    create table orders (
        id integer primary key, customer text not null default 'ann', status text default 'pending',
        total numeric default 0, placed_at timestamptz default now()
    )
"""


def make_feed(changelog, table="orders", *, created=None, properties=(), limit=(100, 1, 5000), **declared):
    declaration = FeedDeclaration(
        entity=Entity(table=table, created=created, properties=dict(properties)),
        limit=limit and LimitRange(*limit),
        **declared,
    )
    return FeedReader(declaration, changelog, Limits())


class Copy:
    def __init__(self, feed, variables=None, **parameters):
        self.feed = feed
        self.variables = variables or {}
        self.parameters = parameters
        self.entries = {}
        self.token = None

    async def ask(self, **parameters):
        """One reply, as (phase, limit, parts, token). It changes nothing here."""
        query = {"token": self.token, **self.parameters, **parameters}
        query = {name: str(value) for name, value in query.items() if value is not None}
        reply = await self.feed.open(FeedRequest(("feed", *self.variables.values()), self.variables, query))
        pages = [page async for page in reply.pages()]
        parts = [json.loads(line) for page in pages if page.count for line in page.lines.split(b"\n")]
        assert len(parts) == sum(page.count for page in pages)
        return reply.phase, reply.limit, parts, pages[-1].token

    async def poll(self, **parameters):
        """Applies one reply, and returns its parts."""
        phase, limit, parts, self.token = await self.ask(**parameters)
        self.caught_up = phase == "changes" and len(parts) != limit
        self.apply(parts)
        return parts

    def apply(self, parts):
        for part in parts:
            if "entry" in part:
                self.entries[part["entry"]["id"]] = part["entry"]
            elif "removed" in part:
                self.entries.pop(part["removed"], None)

    async def pull(self):
        """Polls until it has caught up, and returns all parts."""
        parts = await self.poll()
        while not self.caught_up:
            parts += await self.poll()
        return parts

    async def recover(self):
        """Pulls, from the start if it must. Returns whether the token lived."""
        try:
            await self.pull()
        except TokenExpired:
            self.entries, self.token = {}, None
            await self.pull()
            return False
        return True

    def rows(self, *properties):
        return sorted(
            (tuple(entry[name] for name in properties) for entry in self.entries.values()), key=repr
        )


async def selected(connection, query, *arguments):
    """Postgres's own answer, to compare with `Copy.rows`."""
    return sorted(map(tuple, await connection.fetch(query, *arguments)), key=repr)


def summary(parts):
    """`1@2` for an entry with its VERSION, and `-1` for a removal."""
    return [
        f"-{p['removed']}" if "removed" in p else f"{p['entry']['id']}@{p['entry']['VERSION']}" for p in parts
    ]


@pytest.fixture
async def orders(sql, track):
    """An empty, tracked table."""
    await sql.execute(ORDERS)
    await track("orders")


@pytest.fixture
def copy_of(changelog):
    """A copy that has read nothing yet. `query` holds the client's parameters; the rest declares the feed."""

    def make(table="orders", *, query=None, path=None, **declared):
        return Copy(make_feed(changelog, table, variables=tuple(path or ()), **declared), path, **query or {})

    return make
