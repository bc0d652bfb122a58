"""Random feeds over random histories, each held against Postgres's own SELECT with joins."""

import asyncio
import os
import random
from contextlib import suppress

import asyncpg
import pytest

from tests.relations.trade import TABLES, RelatedCopy, related_feed, select_entities
from wakeline.feeds.related import candidates, reads, tenants
from wakeline.feeds.related.spans import Span
from wakeline.query import changed_rows, rows

SEEDS = range(int(os.environ.get("WAKELINE_TEST_SEEDS", "3")))
ROUNDS = 18
SWAP = """
    update customers set rep = 3 - rep, parent = translate(parent, 'ab', 'ba');
    update members set login = reverse(login)
"""

OUTPUTS = {
    "orders": [
        *("VERSION", "rank", "buyer.name", "buyer.head.name", "buyer.members.id", "buyer.VERSION", "lines.n"),
        *("lines.VERSION", "lines.item.name", "lines.coded.name", "big.quantity", "buyer.orders.total"),
    ],
    "customers": [
        "VERSION",
        "name",
        "head.head.rep",
        "members.active",
        "orders.lines.item.name",
        "orders.id",
    ],
    "lines": ["VERSION", "quantity", "sale.total", "sale.buyer.name", "item.name", "coded.id", "sale.big.n"],
}
CRITERIA = {
    "orders": {
        "rank>0": "r.rank > 0",
        "buyer.rep==1": "{buyer}.rep = 1",
        "buyer.name!=x": "{buyer}.name is distinct from 'x'",
        "buyer.members.active==true": "{buyer/members}.active",
        "lines.id==null": "{lines}.n is null",
        "lines.quantity>1": "{lines}.quantity > 1",
        "lines.item.name=in=(x,mug)": "{lines/item}.name in ('x', 'mug')",
        "lines.coded.name=contains=Y": "{lines/coded}.name ilike '%y%'",
        "big.n==1": "{big}.n = 1",
    },
    "customers": {
        "rep==1": "r.rep = 1",
        "head.rep==null": "{head}.rep is null",
        "members.active!=true": "{members}.active is not true",
        "orders.lines.quantity<2": "{orders/lines}.quantity < 2",
    },
    "lines": {
        "quantity<3": "r.quantity < 3",
        "sale.rank!=1": "{sale}.rank is distinct from 1",
        "item.name==x": "{item}.name = 'x'",
    },
}
PATHS = {
    "orders": [
        ({"buyer.members.login": "eve"}, "{buyer/members}.login = 'eve'"),
        ({"buyer.rep": "1"}, "{buyer}.rep = 1"),
        ({"customer": "a"}, "r.customer = 'a'"),
        ({"lines.product": "2"}, "{lines}.product = 2"),
    ],
    "customers": [
        ({"members.login": "eve"}, "{members}.login = 'eve'"),
        ({"head.id": "a"}, "{head}.id = 'a'"),
    ],
    "lines": [({"sale.buyer.rep": "2"}, "{sale/buyer}.rep = 2")],
}
WINDOW_SORTS = {
    "orders": ["", "id:desc", "CREATED", "CREATED:desc"],
    "lines": ["", "id:desc"],
    "customers": [""],
}
LIST_SORTS = {
    "orders": {
        "CREATED:desc": "placed_at desc nulls last, id desc",
        "rank;total:desc": "rank nulls first, total desc, id desc",
    },
    "customers": {"name:desc;id": "name desc nulls last, r.id"},
    "lines": {"quantity": "quantity, order_id, n"},
}


def random_write(pick):
    """Each keeps an order's total equal to the sum of its lines."""
    customer, other, order, target = (
        *(pick(["'a'", "'b'", "'c'"]) for _ in "12"),
        pick(range(1, 8)),
        pick(range(1, 8)),
    )
    name, small, n = pick(["'x'", "'y'", "'mug'", "null"]), pick(["1", "2", "null"]), pick([1, 2])
    login, flag, product = pick(["'eve'", "'max'"]), pick(["true", "false"]), pick([1, 2, 3])
    code, day = pick(["1", "1.0", "2.00", "null"]), pick(["'2026-01-01'", "'2026-01-02'", "null"])
    lines = pick(
        [
            f"insert into lines values ({order}, {n}, {product}, {code}, {pick([1, 2, 3])})",
            f"insert into lines values ({order}, {n}, {product}, {code}, {pick([1, 2, 3])})",
            f"delete from lines where order_id = {order}",
            f"update lines set order_id = {target} where order_id = {order} and n = {n}",
            f"update lines set quantity = quantity % 3 + 1, product = {small} where order_id = {order}",
            f"insert into orders values ({order}, {customer}, 0, {small}, {day})",
        ]
    )
    totals = f"""
        select from orders where id in ({order}, {target}) for update;
        select pg_advisory_xact_lock({order}), pg_advisory_xact_lock({target}); {lines};
        update orders o set total = (select coalesce(sum(quantity), 0) from lines where order_id = o.id)
        where id in ({order}, {target})
    """
    return pick(
        [
            *[totals] * 6,
            f"delete from orders where id = {order}",
            f"update orders set customer = {pick([customer, other, 'null'])} where id = {order}",
            f"update orders set rank = {small}, note = {name} where id % 3 = {n}",
            f"insert into customers values ({customer}, {name}, {small}, {other})",
            f"update customers set rep = {small} where id = {customer}",
            f"update customers set rep = 3 - rep where id <> {customer}",
            f"update customers set name = {name}, parent = {other} where id = {customer}",
            f"delete from customers where id = {customer} and rep is null",
            f"insert into members values ({customer}, {login}, {flag})",
            f"update members set customer = {other}, active = {flag} where customer = {customer}",
            f"delete from members where customer = {customer} and login = {login}",
            f"insert into products values ({product}, {name}, {code})",
            f"update products set name = {name}, code = {code} where id = {product}",
            f"update products set note = {name}",
            f"delete from products where id = {product} and name is null",
        ]
    )


class Writers:
    """Transactions that overlap, span tables, and end in any order."""

    def __init__(self, chance, connections):
        self.chance, self.connections = chance, connections

    async def write(self, times, statement=None):
        for _ in range(times):
            connection = self.chance.choice(self.connections)
            if not connection.is_in_transaction():
                await connection.execute(
                    "begin; set local lock_timeout = 1; set local synchronous_commit = off"
                )
            await connection.execute("savepoint s")
            with suppress(asyncpg.UniqueViolationError, asyncpg.LockNotAvailableError):
                await connection.execute((statement or random_write(self.chance.choice)) + "; savepoint s")
            ending = self.chance.choice(
                ["", "", "commit", "commit", "commit", "commit", "commit", "rollback"]
            )
            await connection.execute(f"rollback to s; {'commit' if statement else ending}")


class Reader:
    def __init__(self, chance, changelog):
        self.chance = chance
        self.root = root = chance.choice(["orders", "orders", "orders", "customers", "lines"])
        self.output = ["id", *chance.sample(OUTPUTS[root], 2), chance.choice(OUTPUTS[root][2:])]
        self.output += ["total", "lines.quantity"] * (root == "orders")
        path, given = chance.choice([({}, "true"), *PATHS[root]])
        (route, declared), (asked, self.asked) = self._criteria(), self._criteria()
        self.scope = f"{given} and {declared}"
        self.top = chance.random() < 0.35
        sort = chance.choice([*(LIST_SORTS if self.top else WINDOW_SORTS)[root]])
        self.order = LIST_SORTS[root].get(sort)
        names = [name.split("=")[0].rstrip("!").split(">")[0].split("<")[0] for name in CRITERIA[root]]
        own = {"orders": ["total"], "customers": ["name"], "lines": []}[root]
        feed = related_feed(
            changelog,
            self.output,
            root,
            criteria=route and f"{route};",
            selectors=(*names, *own),
            variables=tuple(path),
        )
        self.copy = RelatedCopy(feed, path, criteria=asked, sort=sort)
        self.described = root, self.output, path, route, asked, sort

    def _criteria(self):
        chosen = self.chance.sample([*CRITERIA[self.root].items()], self.chance.choice([0, 0, 0, 1, 2]))
        sign, word = self.chance.choice([(";", " and "), (",", " or ")])
        texts, conditions = zip(*chosen, strict=True) if chosen else ((), ["true"])
        return sign.join(texts), f"({word.join(conditions)})"

    async def poll(self, sql, changelog, writers):
        copy, chance = self.copy, self.chance
        if copy.token and copy.caught_up and chance.random() < 0.3:
            copy.token, copy.entries, copy.listed = None, {}, None
        expected = await select_entities(sql, self.root, self.output, [self.scope, self.asked], self.order)
        in_scope = await select_entities(sql, self.root, ["id"], [self.scope])
        cut = None
        if copy.token and chance.random() < 0.5:  # The read then meets writes that its cut does not cover.
            cut = await changelog.cut(TABLES)
            await writers.write(3)
            if chance.random() < 0.5:
                await changelog.cut(TABLES)
                await writers.write(1)
        held, listed, was_caught_up = dict(copy.entries), copy.listed, copy.token and copy.caught_up
        size, counted = chance.choice([1, 1, 2, 3, 50]), chance.choice(["true", "true", None])
        query = {"top": size, "count": counted} if self.top else {"limit": size}
        # Two that ask together are first told whether any change concerns their tenant.
        crowd = (
            [copy.ask(**query | {"top" if self.top else "limit": size + 1})] if chance.random() < 0.3 else []
        )
        parts, *_ = await asyncio.gather(copy.poll(cut, **query), *crowd)

        entries = [part["entry"] for part in parts if "entry" in part]
        assert {entry["id"] for entry in entries} <= in_scope.keys(), "G13"
        for entry in entries:
            assert entry.get("total", 0) == sum(line.get("quantity", 0) for line in entry.get("lines", ())), (
                "G12"
            )
        if self.top:
            ids = [*expected][:size]
            count = {"count": len(expected)} if counted else {}
            assert copy.listed == {"ids": ids, "more": len(expected) > size, **count}
            assert any("list" in part for part in parts) == (copy.listed != listed)
            expected = {id: expected[id] for id in ids}
        if self.top or copy.caught_up:
            assert copy.entries == expected, "G12"
        if self.top or (was_caught_up and copy.caught_up):
            changed = [id for id in {*held, *expected} if held.get(id) != expected.get(id)]
            assert len(changed) == sum("list" not in part for part in parts), "Only what differs is sent."


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.usefixtures("upkeep")
async def test_every_caught_up_copy_equals_its_select(sql, connect, changelog, seed, monkeypatch):
    """G12, G13"""
    if seed % 3 == 1:  # As if far behind, so that tenants start from their own rows.
        monkeypatch.setattr(Span, "changes", 600)
        monkeypatch.setattr(tenants, "_CHANGES_A_TENANT", 600)
    if seed % 3 == 2:  # As if large, so that ids come in several lists.
        monkeypatch.setattr(reads, "_BUDGETS", [2])
        monkeypatch.setattr(candidates, "LONGEST_LIST", 2)
    if seed % 2:  # As if related rows were written all the time.
        monkeypatch.setattr(changed_rows, "_MANY_CHANGES", 0)
        monkeypatch.setattr(rows, "_NEWEST", 1)
    chance = random.Random(seed)
    writers = Writers(chance, [await connect() for _ in range(2)])
    await sql.execute("insert into orders (id, customer) values (5, 'a'), (8, 'a'), (9, 'b'), (10, 'b')")
    await writers.write(15)
    readers = [Reader(chance, changelog) for _ in range(5)]
    for reader in readers:  # Indexing a table's changes gives it a new revision, which no older cut fits.
        await reader.copy.ask(top=1)
    for _ in range(ROUNDS):
        await writers.write(chance.choice([0, 1, 2, 5]))
        for reader in chance.sample(readers, 3):
            try:
                await reader.poll(sql, changelog, writers)
                if not reader.copy.caught_up:  # Access is taken away for one page, and given back.
                    await writers.write(1, SWAP)
                    await reader.poll(sql, changelog, writers)
                    await writers.write(1, SWAP)
            except Exception as error:
                error.add_note(repr(reader.described))
                raise
