"""A manifest's routes as a server sets them up, and tokens from its feeds.

Feeds are asked below HTTP. So no credential is needed, and none of the user's middleware runs.
"""

from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import asyncpg

from wakeline.app import Settings, assembled_service, site_of
from wakeline.changelog import Column
from wakeline.database import Database
from wakeline.feeds import FeedReader, FeedRequest
from wakeline.http import FeedEndpoint, InheritedEndpoint, Runtime
from wakeline.manifest import Manifest, Route
from wakeline.protocol import InvalidInput, Rejection, SetupError, TokenExpired
from wakeline.query import QueryResolver, RouteQuery

Address: TypeAlias = tuple[str, tuple[str | None, ...]]
"""A method and a path, whatever its variables are called."""

_SAMPLES = (
    "1",
    "00000000-0000-0000-0000-000000000001",
    "2000-01-01",
    "00:00",
    "10.0.0.1",
    "empty",
    "08002b010203",
)
"""Each type that a path can select by reads one of these."""


@dataclass
class ServedRoute:
    route: Route
    problem: str | None = None
    """Why it answers 503."""
    query: RouteQuery | None = None
    """Unless it runs the user's own operation."""
    feed: FeedReader | None = None
    inputs: Mapping[str, Column] = field(default_factory=dict)
    required: tuple[str, ...] = ()
    unfilled: tuple[str, ...] = ()
    """The columns that a new row needs, and that no caller can give."""

    @property
    def output(self) -> tuple[str, ...]:
        return tuple(self.query.output) if self.query and self.route.endpoint != "totals" else ()

    @property
    def selectors(self) -> tuple[str, ...]:
        return tuple(self.query.selectors) if self.query else ()

    @property
    def tables(self) -> list[int]:
        """Their ids, its own first."""
        nodes = [self.query.root, *self.query.root.below()] if self.query else []
        return list(dict.fromkeys(node.shape.table.id for node in nodes))

    @property
    def definitions(self) -> dict[str, object]:
        """What the manifest says of the things that it uses, by what a person would call them."""
        if not self.query:
            return {}
        query = self.route.query
        found: dict[str, object] = {f"query.{key}": getattr(query, key) for key in query.__struct_fields__}
        del found["query.limit"], found["query.selectors"]
        found["its scope"] = set(self.route.scope)
        for node in self.query.root, *self.query.root.below():
            entity, prefix = node.shape.entity, "".join(f"{step}." for step in node.path)
            found[f"the table of {node.component or 'its entity'}"] = entity.table
            if node.parent:
                found[f"the relation {prefix[:-1]}"] = node.parent.shape.entity.relations[node.path[-1]]
            meanings = {
                "CREATED": entity.created,
                "UPDATED": entity.updated,
                **entity.properties,
                **entity.computed,
            }
            found |= {f"what {prefix}{name} stands for": meanings.get(name, name) for name in node.properties}
        return found


class TokenHolder(NamedTuple):
    """A client that has read a feed."""

    habit: str | None
    """What sets it apart from the plainest client, such as "filter by total"."""
    path: tuple[str, ...]
    claims: Mapping[str, str]
    parameters: Mapping[str, str]


@asynccontextmanager
async def served(manifest: Manifest, settings: Settings) -> AsyncIterator[dict[Address, ServedRoute]]:
    async with assembled_service(site_of(manifest, settings), manifest, settings) as service:
        runtime = service.runtime
        yield {(route.method, route.segments): await _examine(route, runtime) for route in runtime.endpoints}


async def _examine(route: Route, runtime: Runtime) -> ServedRoute:
    endpoint = runtime.endpoints[route]
    try:
        await endpoint.check()
        if isinstance(endpoint, FeedEndpoint):
            feed = endpoint.feed
            await runtime.changelog.cut(feed.tables, patient=True)
            query = await QueryResolver(feed.declaration, runtime.limits).now(runtime.changelog)
            return ServedRoute(route, query=query, feed=feed if endpoint.sends_entries else None)
        if isinstance(endpoint, InheritedEndpoint):
            plan = await endpoint.target.operation.plan()
            inputs = {each.property: each.column for each in plan.writable}
            return ServedRoute(route, None, plan.query, None, inputs, plan.required, plan.unfilled)
    except SetupError as error:
        return ServedRoute(route, str(error).removeprefix(f"{route.key}: "))
    return ServedRoute(route)


async def take_tokens(served: ServedRoute, database: Database) -> list[TokenHolder]:
    """One for each way of reading that can bind a token to further columns. None if the plainest fails."""
    route, query = served.route, served.query
    if not (served.feed and query):
        return []
    values = {
        variable: await _sample_of(query.root.property(name).parts[0].column, database)
        for name, variable in route.scope.items()
    }
    path = tuple(values.get(part[1:], "1") if part[:1] == ":" else part for part in route.path.split("/")[1:])
    claims = {variable: value for variable, value in values.items() if variable not in route.variables}
    habits: dict[str | None, dict[str, str]] = {
        None: {},
        "keep a live list": {"top": "1"},
        "sort by CREATED": {"sort": "CREATED"},
        "search": {"search": "a"},
        **{
            f"filter by {name}": {"criteria": f"{name}!=null"}
            for name in served.selectors
            if name not in served.output
        },
    }
    readers = []
    for habit, parameters in habits.items():
        try:
            token = await _read(served, TokenHolder(habit, path, claims, parameters))
        except InvalidInput:  # The route does not offer that.
            if not habit:
                return []
        else:
            readers.append(TokenHolder(habit, path, claims, {**parameters, "token": token}))
    return readers


async def refusal_of(served: ServedRoute, reader: TokenHolder) -> Rejection | SetupError | None:
    """What the reader is told when it comes back with its token."""
    try:
        await _read(served, reader)
    except (Rejection, SetupError) as refusal:
        return refusal
    return None


async def _read(served: ServedRoute, reader: TokenHolder) -> str:
    assert served.feed
    route = served.route
    given = zip(route.segments, reader.path, strict=True)
    values = dict(zip(route.variables, (value for word, value in given if word is None), strict=True))
    values |= reader.claims
    if lacking := set(route.scope.values()) - values.keys():
        raise TokenExpired(f"It selects by {min(lacking)} now.")
    scope = {name: values[variable] for name, variable in route.scope.items()}
    reply = await served.feed.open(FeedRequest(reader.path, scope, reader.parameters))
    async with aclosing(reply.pages()) as pages:
        return [page.token async for page in pages if page.token][-1]


async def _sample_of(column: Column, database: Database) -> str:
    async with database.connection() as connection:
        for sample in column.labels or _SAMPLES:
            with suppress(asyncpg.DataError):
                await connection.execute(f"select $1::text::{column.type}", sample)
                return sample
    return ""
