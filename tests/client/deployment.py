"""The service as a device meets it over time: at one address, through outages, deploys and restores."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager

import asyncpg
from aiohttp import web

from tests.support.database import create_database, drop_database
from tests.support.server import bearer, serving
from wakeline.client import Client

TABLES = """
    create table products (id integer primary key, name text not null, price numeric(10, 2) not null);
    insert into products values (1, 'Kettle', 24.50), (2, 'Mug', 9), (3, 'Urn', 100);
    create table orders (
        id serial primary key, author text not null, tag text not null, note text, at time, due timestamptz,
        doc jsonb, others integer[], names text[]
    );
    create table lines (
        id serial primary key, author text not null, order_id integer not null references orders,
        product_id integer references products, tag text
    );
    create index on lines (order_id);
    create table badges (id uuid primary key, code text);
    create table codes (id text primary key, note text);
    create function shout() returns trigger language plpgsql as $$
        begin new.id := upper(new.id); new.note := upper(new.note); return new; end $$;
    create trigger shout before insert or update on codes for each row execute function shout();
"""
_OWN = "map:claims: { author: sub }, "
_ROUTES = """
        exposition:
          /:
            auth:role: staff
            GET: {{ endpoint: stream, {0}io:output: true, query: {{ selectors: [id] }} }}
            POST: {{ endpoint: create, {0}io:input: [{1}], io:output: true }}
            /:id:
              PATCH: {{ endpoint: update, {0}io:input: [{1}], io:output: true }}
              DELETE: {{ endpoint: delete, {0}io:output: true }}"""
MANIFEST = f"""
    components:
      products:
        entity: {{ table: products }}
        exposition:
          /:
            anonymous: true
            GET: {{ endpoint: stream, io:output: true, query: {{ selectors: [name, price] }} }}
          /:id:
            auth:role: staff
            PATCH: {{ endpoint: update, io:input: [name, price], io:output: true }}
      orders:
        entity:
          table: orders
          relations:
            lines: {{ many: lines, by: {{ id: order_id }} }}
{_ROUTES.format(_OWN, "tag, note, at, due, doc, others, names")}
          /nested:
            auth:role: staff
            GET:
              endpoint: stream
              io:output: [id, tag, lines.id, lines.tag, lines.product.id, lines.product.name]
      lines:
        entity:
          table: lines
          relations:
            product: {{ one: products, by: {{ product_id: id }} }}
{_ROUTES.format(_OWN, "order_id, product_id, tag")}
      badges:
        entity: {{ table: badges }}{_ROUTES.format("", "id, code")}
      codes:
        entity: {{ table: codes }}{_ROUTES.format("", "id, note")}
"""
PATHS = {name: f"/{name}/" for name in ("products", "orders", "lines", "badges", "codes")}


def credential(user, **options):
    return user and bearer(user, "staff", **options)["authorization"].removeprefix("Bearer ")


class Deployment:
    """`fault(request)` may say "request", "reply" or "part of the reply", to cut the connection there.

    With "busy", the request gets 429.
    """

    def __init__(self, folder, postgres_url, database_url):
        self._folder, self._postgres_url, self._database_url = folder, postgres_url, database_url
        self._copies = []
        self._running = AsyncExitStack()
        self.manifest = MANIFEST
        self.settings = {}
        self.fault = lambda request: None

    async def start(self, manifest=None):
        await self._running.aclose()
        self.manifest = manifest or self.manifest
        starting = serving(self._folder, self.manifest, self._database_url, check=False, **self.settings)
        self.server = await self._running.enter_async_context(starting)
        self.sql = await asyncpg.connect(self._database_url)
        self._running.push_async_callback(self.sql.close)

    async def back_up(self):
        await self._running.aclose()
        name = self._database_url.partition("?")[0].rpartition("/")[2]
        self._copies.append(await asyncio.to_thread(create_database, self._postgres_url, name))
        await self.start()

    async def restore(self):
        """From the last backup, which is then used up."""
        self._database_url = self._copies[-1]
        await self.start()

    async def rows(self, query):
        return list(map(tuple, await self.sql.fetch(query)))

    def client(self, user, **options):
        return Client(self.url, credential=lambda renew: credential(user), **options)

    async def close(self):
        await self._running.aclose()
        for url in self._copies:
            await asyncio.to_thread(drop_database, self._postgres_url, url)

    async def pass_on(self, request):
        cut, response = self.fault(request), web.StreamResponse()
        if cut == "busy":
            return web.Response(status=429)
        if cut != "request":
            asking = self.server.http.request(
                request.method, request.path_qs, headers=request.headers, data=await request.read()
            )
            async with asking as reply:
                body = await reply.read()
            kept = {
                k: v for k, v in reply.headers.items() if k.lower().startswith(("wakeline", "content-type"))
            }
            response = web.StreamResponse(status=reply.status, headers=kept)
        if cut in (None, "part of the reply"):
            await response.prepare(request)
            await response.write(body[: len(body) * 2 // 3] if cut else body)
        if cut:
            request.transport.close()
        return response


@asynccontextmanager
async def deployed(folder, postgres_url, database_url, manifest=MANIFEST):
    deployment = Deployment(folder, postgres_url, database_url)
    runner = web.ServerRunner(web.Server(deployment.pass_on, handler_cancellation=True))
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        deployment.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
        await deployment.start(manifest)
        yield deployment
    finally:
        await runner.cleanup()
        await deployment.close()


def cutting(path, where, times=1):
    """A fault for the next so many requests to a path."""
    left = [where] * times
    return lambda request: left.pop() if left and request.path.endswith(path) else None
