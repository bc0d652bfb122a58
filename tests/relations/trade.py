"""Five related tables, feeds over them, and Postgres's own answer for each feed."""

import json

from tests.support.administration import psql
from tests.support.feeds import Copy
from wakeline.admin import track
from wakeline.database import Database
from wakeline.feeds import FeedDeclaration, FeedReader, FeedRequest, Grouping, LimitRange
from wakeline.protocol import Limits
from wakeline.query import Entity, Relation

TABLES = ("customers", "members", "orders", "lines", "products")
SCHEMA = """
    create table customers (id text primary key, name text, rep integer, parent text, note text);
    create table members (customer text, login text, active boolean, primary key (customer, login));
    create table orders (
        id integer primary key, customer text, total integer not null default 0, rank integer,
        placed_at timestamptz, note text
    );
    create table lines (
        order_id bigint, n integer, product integer, code numeric, quantity integer not null default 1,
        primary key (order_id, n)
    );
    create table products (id integer primary key, name text, code numeric unique, note text);
    create index on customers (rep); create index on customers (parent); create index on members (login);
    create index on orders (customer); create index on orders (placed_at, id);
    create index on lines (product); create index on lines (code);
"""
ROWS = """
    insert into customers values ('a', 'Ann', 1), ('b', 'Bob', 2);
    insert into members values ('a', 'eve', true), ('b', 'eve', false), ('b', 'max', true);
    insert into products values (1, 'kettle', 1.0), (2, 'mug', 2.0);
    insert into orders values (1, 'a', 3), (2, 'a', 1), (3, 'b', 4), (4, null, 0);
    insert into lines values (1, 1, 1, null, 1), (1, 2, 2, null, 2), (2, 1, 2, null, 1), (3, 1, 1, null, 4);
"""
ENTITIES = {
    "customers": Entity(
        table="customers",
        relations={
            "members": Relation(many="members", by={"id": "customer"}),
            "orders": Relation(many="orders", by={"id": "customer"}),
            "head": Relation(one="customers", by={"parent": "id"}),
        },
    ),
    "members": Entity(table="members"),
    "orders": Entity(
        table="orders",
        created="placed_at",
        relations={
            "buyer": Relation(one="customers", by={"customer": "id"}),
            "lines": Relation(many="lines", by={"id": "order_id"}),
            "big": Relation(many="lines", by={"id": "order_id"}, criteria="quantity>1;item.name!=mug"),
        },
    ),
    "lines": Entity(
        table="lines",
        relations={
            "sale": Relation(one="orders", by={"order_id": "id"}),
            "item": Relation(one="products", by={"product": "id"}),
            "coded": Relation(one="products", by={"code": "code"}),
        },
    ),
    "products": Entity(table="products"),
}
_KEYS = {"members": "{0}.customer, {0}.login", "lines": "{0}.order_id, {0}.n"}
_CRITERIA = {
    "big": "{0}.quantity > 1 and (select name from products where id = {0}.product) is distinct from 'mug'"
}


async def install_trade(url):
    psql(url, SCHEMA + ROWS)
    async with Database(url) as database:
        for table in TABLES:
            await track(database, table)


def related_feed(changelog, output, root="orders", *, entities=ENTITIES, limits=None, **declared):
    declared = {"limit": LimitRange(100, 1, 5000), **declared}
    declaration = FeedDeclaration(entity=entities[root], entities=entities, output=tuple(output), **declared)
    return FeedReader(declaration, changelog, limits or Limits())


def totals_feed(changelog, group, totals, root="orders", *, entities=ENTITIES, limits=None, **declared):
    declaration = FeedDeclaration(entity=entities[root], entities=entities, **declared)
    return FeedReader(declaration.grouped(Grouping.of(group, totals)), changelog, limits or Limits())


def drop_cache(feed):
    cache = feed._lists._reads.cache
    for key in list(cache._items):
        cache.drop(key)


class RelatedCopy(Copy):
    """It keeps the `list` part too, and can be answered at a cut that later writes have passed."""

    listed = None

    async def poll(self, cut=None, **parameters):
        asked = {name: str(value) for name, value in {**self.parameters, **parameters}.items() if value}
        if cut:
            query = self.feed.query(FeedRequest(("feed", *self.variables.values()), self.variables, asked))
            reply, _ = await self.feed.read(query, self.token, cut)
            pages = [reply.first, *([page async for page in reply.rest] if reply.rest else [])]
            parts = [json.loads(line) for page in pages if page.count for line in page.lines.split(b"\n")]
            phase, limit, self.token = reply.phase, reply.limit, pages[-1].token
        else:
            phase, limit, parts, self.token = await self.ask(**parameters)
        self.caught_up = phase == "changes" and len(parts) != limit
        for part in parts:
            if "entry" in part:
                self.entries[part["entry"]["id"]] = part["entry"]
            elif "removed" in part:
                self.entries.pop(part["removed"], None)
            else:
                assert part is parts[-1]
                self.listed = part["list"]
        return parts


def sent(parts):
    """The ids of the entries, and `-1` for a removal, in order of their text."""
    return sorted(
        part["entry"]["id"] if "entry" in part else f"-{part['removed']}"
        for part in parts
        if "list" not in part
    )


async def select_entities(sql, root, output, conditions=(), order=None):
    """By id, in order. Each condition is over a left join of its own, where `{a/b}` is the table at `a.b`."""
    where = " and ".join(["true", *(_exists(root, each) for each in conditions)])
    query = f"select {_id(root, 'r')}, {_object(root, 'r', output)}::text from {root} r where {where}"
    rows = await sql.fetch(f"{query} order by {order or _key(root, 'r')}")
    return {id: json.loads(entity) for id, entity in rows}


def _key(table, row):
    return _KEYS.get(table, "{0}.id").format(row)


def _id(table, row):
    return f"concat_ws('_', {_key(table, row)})"


def _related(table, row, name):
    relation, far = ENTITIES[table].relations[name], f"{row}_{name}"
    pairs = [f"{row}.{near} = {far}.{column}" for near, column in relation.by.items()]
    return relation.one or relation.many, far, " and ".join([*pairs, _CRITERIA.get(name, "true").format(far)])


def _object(table, row, output):
    pairs = []
    for key in dict.fromkeys(name.partition(".")[0] for name in output):
        if below := [name.partition(".")[2] for name in output if name.startswith(key + ".")]:
            far_table, far, condition = _related(table, row, key)
            value = _object(far_table, far, below)
            if ENTITIES[table].relations[key].many:
                value = f"coalesce(json_agg({value} order by {_key(far_table, far)}), '[]')"
            value = f"(select {value} from {far_table} {far} where {condition})"
        elif key == "VERSION":
            value = f"wakeline.version_of(wakeline.tracked_id('{table}'), {_id(table, row)})"
        else:
            value = _id(table, row) if key == "id" else f"{row}.{key}"
        pairs.append(f"'{key}', {value}")
    return f"json_build_object({', '.join(pairs)})"


def _exists(root, condition):
    joins = {}

    class Rows(dict):
        def __missing__(self, path):
            table, row = root, "r"
            for name in path.split("/"):
                table, row, on = _related(table, row, name)
                joins[row] = f"left join {table} {row} on {on}"
            return row

    where = condition.format_map(Rows())
    return f"exists (select from (select) one {' '.join(joins.values())} where {where})"
