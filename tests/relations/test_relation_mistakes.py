"""Each mistake in a relation is named with its remedy, and so is each missing index."""

import pytest
from msgspec.structs import replace

from tests.relations.trade import ENTITIES, related_feed
from wakeline.protocol import SetupError
from wakeline.query import Entity, Relation

BUYER = {"one": "customers", "by": {"customer": "id"}}
MISTAKES = [
    ("client.name", {}, "orders has no relation client. It has: r. Declare it under entity.relations"),
    ("r", {}, "names the relation r. Name its properties, such as r.id"),
    (
        "r.nmae",
        {},
        r"io:output, in r.nmae, names nmae, which \S*customers lacks .* Its properties are: id, name",
    ),
    ("r.head.head.head.head.id", {}, "follows 5 relations, and the limit is 4. Shorten"),
    ("r.id", {"criteria": "orders.r.id==a"}, "r.orders.r.orders.r follows 5 .* the criteria of a relation"),
    ("r.id", {"by": {"id": "customer"}}, "by names customer, which .* this table's column: that table's"),
    (
        "r.id",
        {"by": {"rank": "rep"}},
        r'no unique key on rep. Write many, or run: CREATE UNIQUE .* \("rep"\)',
    ),
    ("r.id", {"by": {"id": "id"}}, "pairs id, a integer, with id, a text. Relate columns of one type"),
    ("r.id", {"criteria": "rep=="}, "relations.r.criteria: The criteria end too soon"),
    ("r.id", {"criteria": "rep==one"}, "relations.r.criteria: Cannot select by rep"),
    ("r.id", {"criteria": "tier==1"}, "relations.r.criteria names tier"),
    ("r.id", {"one": "loose"}, "loose is not tracked. Run: wakeline track loose"),
]


def with_relations(**relations):
    return ENTITIES | {
        "orders": replace(ENTITIES["orders"], relations=relations),
        "loose": Entity(table="loose"),
    }


async def test_a_wrong_relation_is_named_with_its_remedy(sql, changelog):
    await sql.execute("create table loose (id text primary key)")

    for name, declared, message in MISTAKES:
        with pytest.raises(SetupError, match=message):
            await related_feed(
                changelog, [name], entities=with_relations(r=Relation(**BUYER | declared))
            ).check()
    with pytest.raises(SetupError, match="has customer as a property and as a relation"):
        entities = with_relations(customer=Relation(**BUYER))
        await related_feed(changelog, ["customer", "customer.name"], entities=entities).check()


async def test_check_names_each_missing_index_and_its_remedy_works(sql, changelog):
    output = ["id", "VERSION", "lines.item.name"]
    feed = related_feed(changelog, output, variables=("buyer.members.login",))
    assert await feed.check() == []
    await sql.execute(
        "drop index lines_product_idx, orders_customer_idx, members_login_idx, orders_placed_at_id_idx"
    )

    remedies = [warning.partition("Run: ")[2] for warning in await feed.check()]

    assert sorted(remedy.partition(" ON ")[2].removeprefix("public.") for remedy in remedies) == [
        'lines ("product")',
        'members ("login")',
        'orders ("customer")',
        'orders ("placed_at", "id")',
    ]
    for remedy in remedies:
        await sql.execute(remedy)
    assert await feed.check() == []


async def test_an_index_that_several_routes_need_is_advised_once(serve, sql, track):
    await sql.execute("""
        create table carts (id int primary key);
        create table items (id int primary key, cart_id int)
    """)
    for table in ("carts", "items"):
        await track(table)

    server = await serve("""
        components:
          items: { entity: { table: items } }
          carts:
            entity:
              table: carts
              relations:
                items: { many: items, by: { id: cart_id } }
                goods: { many: items, by: { id: cart_id } }
            exposition:
              /:
                anonymous: true
                GET: { endpoint: stream, io:output: [id, VERSION, items.id, goods.id] }
                /:id: { GET: { endpoint: get, io:output: [id, items.id] } }
    """)

    (warning,) = server.warnings
    assert warning.endswith('Run: CREATE INDEX CONCURRENTLY ON items ("cart_id")')
