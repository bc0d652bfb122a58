"""Random pages and totals over random histories, each held against Postgres's own SELECT.

Several clients share two workers, whose caches are cold, warm, or dropped at random.
"""

import asyncio
import random

import pytest

from tests.relations.computed import WithComputedColumns, with_computed
from tests.relations.test_related_oracle import SEEDS, Writers
from tests.relations.trade import TABLES, RelatedCopy, drop_cache, related_feed, totals_feed
from wakeline.feeds.related import reads, runs, tenants
from wakeline.feeds.related.spans import Span
from wakeline.query import changed_rows, rows

ROUNDS = 25
ROWS = """
    insert into orders (id, customer, rank, placed_at)
    select n, (array['a', 'b', 'c', null])[1 + n % 4], nullif(n % 3, 0), date '2026-01-01' + n % 2
    from generate_series(8, 24) n;
    insert into lines select id, 1, 1 + id % 3, nullif(id % 4, 0) * 0.5, 1 + id % 3
    from orders where id % 5 > 0 and id > 7
"""
SCOPES = [
    ({}, "", "true"),
    ({}, "", "true"),
    ({"customer": "a"}, "", "customer = 'a'"),
    ({"buyer.rep": "1"}, "", "rep = 1"),
    ({}, "worth>1;", "worth > 1"),
]
ASKED = [
    ({}, "true"),
    ({}, "true"),
    ({"criteria": "rank!=1"}, "rank is distinct from 1"),
    ({"criteria": "line_count>0"}, "line_count > 0"),
    ({"search": "N"}, "who ilike '%n%' or note ilike '%n%'"),
]
SORTS = {
    "": "id",
    "CREATED:desc": "placed_at desc nulls last, id desc",
    "worth:desc": "worth desc, id desc",
    "least_code;rank:desc": "least_code nulls first, rank desc nulls last, id desc",
    "rank;mean:desc;id": "rank nulls first, mean desc nulls last, id",
    "buyer.name:desc;shares": "who desc nulls last, shares, id",
    "last_item": "last_item nulls first, id",
}
GROUPS = {"rank": "rank", "who": "who", "line_count": "line_count", "buyer.rep": "rep", "note": "note"}
TOTALS = {
    "orders": ("count", "count(*)"),
    "ranked": ({"count": "rank"}, "count(rank)"),
    "revenue": ({"sum": "worth"}, "coalesce(sum(worth), 0)::text"),
    "codes": ({"sum": "least_code"}, "coalesce(sum(least_code), 0)::text"),
    "usual": ({"avg": "worth"}, "avg(worth)::text"),
    "fewest": ({"min": "line_count"}, "min(line_count)"),
    "last": ({"max": "last_item"}, "max(last_item)"),
    "newest": ({"max": "id"}, "max(id)"),
}
SELECTORS = ("rank", "line_count", "worth", "least_code", "mean", "buyer.name", "shares", "last_item")


class Clients:
    """Three that ask alike, each at its own pace."""

    def __init__(self, chance, changelog):
        self.chance = chance
        (path, criteria, scope), (query, asked) = chance.choice(SCOPES), chance.choice(ASKED)
        self.where = f"({scope}) and ({asked})"
        declared = {"criteria": criteria, "variables": tuple(path), "search": ("who", "note")}
        self.workers = [
            self.feed(changelog, entities=with_computed(), selectors=SELECTORS, **declared) for _ in range(2)
        ]
        self.copies = [RelatedCopy(self.workers[0], path, **query) for _ in range(3)]
        self.described = path, criteria, query, vars(self)

    async def poll(self, sql, changelog, writers):
        chance, copy = self.chance, self.chance.choice(self.copies)
        copy.feed = chance.choice([*self.workers, self.workers[0]])
        if chance.random() < 0.1:
            drop_cache(copy.feed)
        if chance.random() < 0.05:
            copy.token, copy.entries, copy.listed = None, {}, None
        expected, cut, held = await self.select(WithComputedColumns(sql)), None, dict(copy.entries)
        if copy.token and chance.random() < 0.4:  # The read then meets writes that its cut does not cover.
            cut = await changelog.cut(TABLES)
            await writers.write(3)
            if chance.random() < 0.5:  # And a cache that is ahead of it.
                await RelatedCopy(copy.feed, copy.variables, **copy.parameters).ask(**self.query(copy))
        query = self.query(copy)
        # Two that ask together are first told whether any change concerns their tenant.
        crowd = [copy.ask(**query | self.other(query))] if chance.random() < 0.2 else []
        parts, *_ = await asyncio.gather(copy.poll(cut, **query), *crowd)

        self.check(copy, expected, query)
        changed = [id for id in {*held, *copy.entries} if held.get(id) != copy.entries.get(id)]
        assert len(changed) == sum("list" not in part for part in parts), "Only what differs is sent."


class Pages(Clients):
    def __init__(self, chance, changelog):
        self.sort, self.places = chance.choice([*SORTS]), {}
        super().__init__(chance, changelog)

    def feed(self, changelog, **declared):
        return related_feed(changelog, ["id", "worth", "note"], **declared)

    def query(self, copy):
        chance = self.chance
        if copy not in self.places or chance.random() < 0.15:
            top = chance.choice([0, 1, 2, 3, 3, 30])
            counted = chance.choice(["true", None]) if top else "true"
            self.places[copy] = {
                "top": str(top),
                "offset": chance.choice([0, 1, 3, 3, 6, 15]),
                "count": counted,
            }
        return {"sort": self.sort, **self.places[copy]}

    def other(self, query):
        return {"offset": query["offset"] + 1}

    async def select(self, sql):
        query = f"select id::text as id_text, worth::text as sum, note from orders r where {self.where}"
        return await sql.fetch(f"{query} order by {SORTS[self.sort]}")

    def check(self, copy, expected, query):
        end = query["offset"] + int(query["top"])
        page = {
            id: {"id": id, "worth": worth, "note": note}
            for id, worth, note in expected[query["offset"] : end]
        }
        count = {"count": len(expected)} if query["count"] else {}
        assert copy.listed == {"ids": [*page], "more": len(expected) > end, **count}
        assert copy.entries == page


class Groups(Clients):
    def __init__(self, chance, changelog):
        self.group = chance.sample([*GROUPS], chance.choice([0, 1, 1, 2]))
        self.totals = chance.sample([*TOTALS], 4)
        super().__init__(chance, changelog)

    def feed(self, changelog, **declared):
        return totals_feed(changelog, self.group, {name: TOTALS[name][0] for name in self.totals}, **declared)

    def query(self, copy):
        return {}

    def other(self, query):
        return {"limit": 1}

    async def select(self, sql):
        group = [GROUPS[name] for name in self.group]
        columns = ", ".join([*group, *(TOTALS[name][1] for name in self.totals)])
        return await sql.fetch(
            f"select {columns} from orders r where {self.where} group by ({', '.join(group)})"
        )

    def check(self, copy, expected, query):
        def value(entry, name):
            return entry["buyer"]["rep"] if name == "buyer.rep" else entry[name]

        found = [
            tuple(value(entry, name) for name in self.group + self.totals) for entry in copy.entries.values()
        ]
        assert sorted(found, key=repr) == sorted(map(tuple, expected), key=repr)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.usefixtures("upkeep")
async def test_every_page_and_every_total_equals_its_select(sql, connect, changelog, seed, monkeypatch):
    """G12"""
    monkeypatch.setattr(runs, "_MARGIN", seed % 3)
    if seed % 3 == 1:  # As if far behind, so that tenants start from their own rows.
        monkeypatch.setattr(Span, "changes", 600)
        monkeypatch.setattr(tenants, "_CHANGES_A_TENANT", 600)
    if seed % 6 == 2:  # As if many had changed.
        monkeypatch.setattr(reads, "_BUDGETS", [8])
    if seed % 2:  # As if related rows were written all the time.
        monkeypatch.setattr(changed_rows, "_MANY_CHANGES", 0)
        monkeypatch.setattr(rows, "_NEWEST", 1)
    chance = random.Random(seed)
    writers = Writers(chance, [await connect() for _ in range(2)])
    await sql.execute(ROWS)
    await writers.write(10)
    everyone = [kind(chance, changelog) for kind in (Pages, Pages, Groups, Groups)]
    for clients in everyone:  # Indexing a table's changes gives it a new revision, which no older cut fits.
        await clients.copies[0].ask(**clients.query(clients.copies[0]))
    for _ in range(ROUNDS):
        await writers.write(chance.choice([0, 1, 2, 5]))
        for clients in everyone:
            try:
                await clients.poll(sql, changelog, writers)
            except Exception as error:
                error.add_note(repr(clients.described))
                raise
