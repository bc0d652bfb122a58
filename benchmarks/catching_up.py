"""How a catch-up with relations grows with the changes: over each type of join, and beside a hot row."""

from benchmarks.figures import medians, milliseconds, report, timed
from benchmarks.reads import whole_phase
from benchmarks.stage import UNCOMPRESSED, read_on
from tests.support.server import serving_process
from wakeline.admin import track
from wakeline.changelog import Changelog
from wakeline.database import Database

SIZES = 50_000, 5_000
TABLES = ("shops", "orders", "lines")
_SCHEMA = f"""
    create extension citext;
    create table shops (id integer primary key, code text unique, name text, visits integer);
    create table orders (
        id integer primary key, shop_id integer, shop_code text, total integer,
        reference citext unique, number numeric unique
    );
    create table lines (id integer primary key, reference citext, number numeric, quantity integer);
    insert into shops values (1, 'corner', 'Corner', 0);
    insert into orders select n, 1, 'corner', 0, 'order-' || n, n from generate_series(1, {SIZES[0]}) n;
    insert into lines select n, 'ORDER-' || n, n * 1.0, 0 from generate_series(1, {SIZES[0]}) n;
    create index on orders (shop_id); create index on orders (shop_code);
    create index on lines (reference); create index on lines (number)
"""
_ORDERS = "update orders set total = total + 1 where id <= {size}"
_VISITS = "do $$ begin for n in 1..{size} loop update shops set visits = visits + 1; commit; end loop; end $$"
_LINES = "update lines set quantity = quantity + 1 where id <= {size}"
CASES = {
    "beside a shop that was written as often": ("one: shops, by: { shop_id: id }", "name"),
    "the same, by a unique column": ("one: shops, by: { shop_code: code }", "name"),
    "over a `citext` join": ("many: lines, by: { reference: reference }", "quantity"),
    "over a `numeric` join": ("many: lines, by: { number: number }", "quantity"),
}
_FEED = """
  case-{n}:
    entity: {{ table: orders, relations: {{ other: {{ {relation} }} }} }}
    exposition:
      /feed:
        anonymous: true
        GET:
          endpoint: stream
          io:output: [id, VERSION, other.{name}]
          query: {{ limit: {{ value: 1000 }} }}
"""
MANIFEST = (
    "components:\n  shops: { entity: { table: shops } }\n  lines: { entity: { table: lines } }"
    + "".join(
        _FEED.format(n=n, relation=relation, name=name) for n, (relation, name) in enumerate(CASES.values())
    )
)


async def run(stage):
    await stage.sql.execute(f"set synchronous_commit = off; {_SCHEMA}")
    async with Database(stage.url) as database:
        for table in TABLES:
            await track(database, table)
    async with serving_process(stage.folder, MANIFEST, stage.url) as server:
        server.http.headers.update(UNCOMPRESSED)
        paths = [f"/case-{n}/feed" for n in range(len(CASES))]
        seconds = []
        for size in SIZES:
            tokens = [(await read_on(server, path))[1] for path in paths]
            await write(stage, size)
            measures = (
                catch_up(server, path, token, size) for path, token in zip(paths, tokens, strict=True)
            )
            seconds.append(await medians(3, *measures))
    for name, many, few in zip(CASES, *seconds, strict=True):
        report(f"Catching up on {SIZES[0]:,} orders, {name}", many, f"on {SIZES[1]:,}", few, milliseconds)


async def write(stage, size):
    for statement in _ORDERS, _VISITS, _LINES:
        await stage.sql.execute(statement.format(size=size))
    async with Database(stage.url) as database, Changelog(database) as changelog:
        await changelog.cut(TABLES, patient=True)
    await stage.rest()


def catch_up(server, path, token, size):
    async def read():
        assert await whole_phase(server, path, token) == size

    return lambda: timed(read())
