"""Random computed properties and searches, each held against Postgres's own SELECT.

The histories have overlapping transactions, pruning, migrations of every table, and a restore.
"""

import random
import re
from datetime import timedelta

import pytest

from tests.relations.computed import DEFINITIONS, WithComputedColumns, with_computed
from tests.relations.test_related_oracle import SEEDS, Writers
from tests.relations.trade import TABLES, RelatedCopy, related_feed, select_entities
from tests.support.administration import psql
from tests.support.postgres import run_tool
from wakeline import Computed
from wakeline.changelog import Changelog, prune, tracked_tables
from wakeline.database import Database
from wakeline.protocol import TokenExpired

ROUNDS = 12
SINGLE = {
    "orders": [*DEFINITIONS["orders"], "mix", "rank", "buyer.shout", "buyer.revenue", "buyer.head.name"],
    "customers": [*DEFINITIONS["customers"], "mixes", "head.order_count"],
    "lines": [*DEFINITIONS["lines"], "sale.mix", "sale.who"],
}
SEVERAL = {
    "orders": ["lines.label", "big.amount"],
    "customers": ["orders.mix", "orders.lines.what"],
    "lines": [],
}
TEXTS = {"who", "what", "label", "last_item", "boss", "shout", "name"}
PATHS = {
    "orders": [("rep", "1"), ("customer", "a"), ("line_count", "1")],
    "customers": [("boss", "x"), ("members.login", "eve")],
    "lines": [("sale.rep", "2"), ("what", "mug")],
}
KEYS = {"lines": ["order_id", "n"]}
HARMLESS = [
    "alter table lines add spare integer default 1; alter table lines drop spare",
    "alter table lines rename quantity to q; alter table lines rename q to quantity",
    "alter table products alter note type text using upper(note)",
]
REWRITES = [
    "alter table lines alter quantity type integer using quantity % 3 + 1",
    "alter table lines alter code type numeric using 3 - code",
    "alter table products alter name type text using reverse(name)",
    "alter table customers alter rep type integer using 3 - rep",
]


def random_formula(chance, depth=3):
    if depth == 0:
        return chance.choice(["worth", "score", "line_count", "big_count", "least_code", "rank", "rep", "2"])
    a, b, c = (random_formula(chance, chance.randrange(depth)) for _ in "abc")
    return chance.choice(
        [
            f"({a} + {b})",
            f"({a} * {b})",
            f"coalesce({a}, -{b})",
            f"greatest({a}, {b})",
            f"({a} % nullif({b}, 0))",
            f"case when {a} > {b} or who like 'x%' then {c} end",
        ]
    )


def column(name):
    """As `select_entities` names it in a condition."""
    *path, own = name.split(".")
    return f"{{{'/'.join(path)}}}.{own}" if path else f"r.{own}"


def sort_value(root, name):
    """The same as a subquery, since an ORDER BY has no joins."""
    joins = {
        ("orders", "buyer"): ("customers", "customer"),
        ("customers", "head"): ("customers", "parent"),
        ("lines", "sale"): ("orders", "order_id"),
    }

    def value(table, row, first, *rest):
        if not rest:
            return f"{row}.{first}"
        far, near = joins[table, first]
        return f"(select {value(far, row + 'x', *rest)} from {far} {row}x where {row}x.id = {row}.{near})"

    return value(root, "r", *name.split("."))


def alike(value):
    """A number is a string in an entry and a number in the SELECT, where floats are added in any order."""
    if isinstance(value, dict):
        return {name: alike(each) for name, each in value.items()}
    if isinstance(value, list):
        return [alike(each) for each in value]
    return round(float(value), 9) if re.fullmatch(r"-?[\d.]+", str(value)) else value


class Reader:
    def __init__(self, chance):
        self.chance = chance
        self.root = root = chance.choice(["orders", "orders", "customers", "lines"])
        names = SINGLE[root] + SEVERAL[root]
        self.output = ["id", *chance.sample(names, 3)]
        path = dict(chance.sample(PATHS[root], chance.random() < 0.3))
        self.conditions = [f"{column(name)}::text = '{value}'" for name, value in path.items()]
        # Rounding would decide how floats compare and sort.
        exact = [name for name in names if "share" not in name]
        query, searched = {}, chance.sample([name for name in exact if name != "least_code"], 3)
        if chance.random() < 0.5:
            name = chance.choice(exact)
            value = "mug" if name.split(".")[-1] in TEXTS else chance.choice("012")
            sign, sql = chance.choice([("!=", "is distinct from"), (">=", ">="), ("<=", "<=")])
            query["criteria"] = f"{name}{sign}{value}"
            self.conditions.append(f"{column(name)} {sql} '{value}'")
        if chance.random() < 0.4:
            words = chance.sample(["1", "2", "X", "u"], chance.choice([1, 2]))
            query["search"] = " ".join(words)
            for word in words:
                self.conditions.append(" or ".join(f"{column(n)}::text ilike '%{word}%'" for n in searched))
        self.order = None
        if chance.random() < 0.5:
            name, direction = (
                chance.choice([n for n in exact if n in SINGLE[root]]),
                chance.choice(["asc", "desc"]),
            )
            query |= {"top": chance.choice([1, 3, 50]), "sort": f"{name}:{direction}", "count": "true"}
            nulls = "first" if direction == "asc" else "last"
            keys = "".join(f", r.{key} {direction}" for key in KEYS.get(root, ["id"]))
            self.order = f"{sort_value(root, name)} {direction} nulls {nulls}{keys}"
        self.declared = {"selectors": tuple(names), "search": tuple(searched), "variables": tuple(path)}
        self.copy = RelatedCopy(None, path, **query)
        self.may_expire = False

    async def connect(self, changelog, entities):
        self.copy.feed = related_feed(changelog, self.output, self.root, entities=entities, **self.declared)
        # Indexing a table's changes gives it a new revision, which no older cut fits.
        await self.copy.ask(token=None)

    async def poll(self, oracle, changelog, writers):
        copy, chance = self.copy, self.chance
        expected = await select_entities(oracle, self.root, self.output, self.conditions, self.order)
        cut = await changelog.cut(TABLES)
        if copy.token and not self.may_expire and chance.random() < 0.5:
            await writers.write(3)  # The read then meets writes that its cut does not cover.
        held, was_caught_up = dict(copy.entries), copy.token and copy.caught_up
        try:
            parts = await copy.poll(cut, **{} if self.order else {"limit": chance.choice([1, 3, 50, 50])})
        except TokenExpired:
            assert self.may_expire, "G9"
            copy.token, copy.entries, copy.listed = None, {}, None
            return
        if self.order:
            ids = [*expected][: copy.parameters["top"]]
            assert copy.listed == {"ids": ids, "more": len(expected) > len(ids), "count": len(expected)}
            expected = {id: expected[id] for id in ids}
        if self.order or copy.caught_up:
            assert alike(copy.entries) == alike(expected), "G12"
            self.may_expire = False
        if self.order or (was_caught_up and copy.caught_up):
            changed = [id for id in {*held, *copy.entries} if held.get(id) != copy.entries.get(id)]
            assert len(changed) == sum("list" not in part for part in parts), "Only what differs is sent."


async def administer(chance, sql, database, writers, readers):
    for connection in writers.connections:
        await connection.execute("commit")
    if chance.random() < 0.4:
        await sql.execute(chance.choice(HARMLESS))
        return
    if chance.random() < 0.5:
        await sql.execute(chance.choice(REWRITES))
    else:
        await prune(database, chance.choice(await tracked_tables(database)), timedelta(0))
    for reader in readers:
        reader.may_expire = True


@pytest.mark.parametrize("seed", SEEDS)
async def test_every_caught_up_copy_equals_its_select(database_url, empty_url, connect, seed):
    """G8, G9, G12"""
    chance = random.Random(seed)
    formula, function = random_formula(chance), chance.choice(["sum", "min", "max", "count"])
    entities = with_computed(
        orders={"mix": formula}, customers={"mixes": Computed(**{function: "orders.mix"})}
    )
    mixes = f"(select {function}(mix) from orders o where o.customer = t.id)"
    more = {
        "orders": {"mix": formula},
        "customers": {"mixes": f"coalesce({mixes}, 0)" if function == "sum" else mixes},
    }
    readers = [Reader(chance) for _ in range(5)]

    for url in database_url, empty_url:  # The second is a backup of the first, from before its last rounds.
        sql, writers = await connect(url), Writers(chance, [await connect(url) for _ in range(2)])
        await sql.execute("set jit = off")  # It would take longer to compile each SELECT than to run it.
        oracle = WithComputedColumns(sql, **more)
        async with Database(url) as database, Changelog(database) as changelog:
            await writers.write(10)
            for reader in readers:
                await reader.connect(changelog, entities)
            for round in range(ROUNDS):
                await writers.write(chance.choice([0, 1, 2, 5]))
                if chance.random() < 0.2:
                    await administer(chance, sql, database, writers, readers)
                if url == database_url and round == ROUNDS - 2:
                    psql(empty_url, run_tool("pg_dump", url))
                for reader in chance.sample(readers, 3):
                    try:
                        await reader.poll(oracle, changelog, writers)
                    except Exception as error:
                        error.add_note(repr((formula, reader.root, reader.output, reader.copy.parameters)))
                        error.add_note(repr((reader.declared["search"], reader.copy.variables)))
                        raise
        for reader in readers:
            reader.may_expire = True
