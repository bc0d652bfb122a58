"""`endpoint: totals`: groups of entities, kept exact."""

import asyncio
import random
from datetime import timedelta

import pytest

from tests.relations.computed import with_computed
from tests.relations.test_related_upkeep import tracked
from tests.relations.trade import ENTITIES, RelatedCopy, drop_cache, totals_feed
from tests.support.administration import psql
from tests.support.postgres import run_tool
from tests.support.queries import recorded_queries
from tests.support.wire import until
from wakeline import Entity
from wakeline import changelog as log
from wakeline.protocol import (
    InvalidInput,
    Limits,
    SetupError,
    TokenExpired,
    TokenMismatch,
    TooLarge,
    Unavailable,
)

REVENUE = {"orders": "count", "revenue": {"sum": "worth"}}


@pytest.fixture
def totals(changelog):
    def make(group=("who",), totals=REVENUE, *, path=None, query=None, **declared):
        declared = {"entities": with_computed(), "variables": tuple(path or ()), **declared}
        return RelatedCopy(totals_feed(changelog, group, totals, **declared), path, **query or {})

    return make


async def test_a_group_keeps_its_id_is_sent_when_it_changes_and_is_removed_when_it_empties(totals, sql):
    copy = totals()
    nobody, ann, bob = (part["entry"] for part in await copy.poll())
    assert ann == {"id": ann["id"], "VERSION": 1, "who": "Ann", "orders": 2, "revenue": "4"}
    assert (nobody["who"], nobody["revenue"], bob["who"]) == (None, "0", "Bob")

    await sql.execute("update lines set quantity = 5 where order_id = 2")
    assert await copy.poll() == [{"entry": ann | {"revenue": "8"}}]
    await sql.execute(
        "update orders set note = 'unused'; update lines set order_id = 1, n = 9 where order_id = 2"
    )
    assert await copy.poll() == []
    await sql.execute("update customers set name = 'Ann'")
    assert await copy.poll() == [{"entry": ann | {"orders": 3, "revenue": "12"}}, {"removed": bob["id"]}]


async def test_with_no_group_there_is_one_entry_even_over_no_rows(totals, sql):
    copy = totals([], {**REVENUE, "best": {"max": "worth"}, "mean": {"avg": "total"}})
    (first,) = await copy.poll()
    await sql.execute("delete from orders")

    empty = first["entry"] | {"orders": 0, "revenue": "0", "best": None, "mean": None}
    assert await copy.poll() == await copy.poll(token=None) == [{"entry": empty}]
    await sql.execute("insert into orders (id, total) values (1, 3)")
    assert (await copy.poll())[0]["entry"]["best"] == "3"


async def test_groups_need_no_total(totals):
    for group, expected in ([], [()]), (["buyer.rep"], [({"rep": 1},), ({"rep": 2},), ({"rep": None},)]):
        copy = totals(group, {})
        await copy.poll()
        assert copy.rows(*["buyer"] * len(group)) == expected


ODD_VALUES = {
    "numeric": ["1.5", "2.25", "1.50", "-3", "0.000", "NaN", "Infinity", "-Infinity"],
    "double precision": ["0.1", "0.2", "1e20", "-1e20", "-0", "0", "NaN", "Infinity"],
    "real": ["0.1", "32.38", "1e10"],
    "bigint": ["9223372036854775807", "-5", "7"],
    "interval": ["1 day", "24 hours", "-1 month", "90 minutes"],
    "money": ["1.25", "-7"],
    "citext": ["a", "A", "b"],
    "char(3)": ["a", "bb", "ccc"],
    "timestamp": ["2026-01-01 10:00", "2026-01-01 10:00:00.000001", "infinity"],
    'text collate "C"': ["a", "B", "", "null", 'x","y'],
}


@pytest.mark.parametrize("type", ODD_VALUES)
async def test_totals_that_were_moved_read_exactly_as_new_ones(sql, track, changelog, type):
    await sql.execute(f"create extension citext; create table odd (id int primary key, a {type}, b {type})")
    await track("odd")
    functions = {"char(3)": ["min", "max"], "timestamp": ["min", "max"], "money": ["sum", "min", "max"]}.get(
        type, ["min", "max"] if "text" in type else ["sum", "avg", "min", "max"]
    )
    declared = {"n": "count", **{name: {name: "b"} for name in functions}}
    feeds = [
        totals_feed(changelog, group, declared, "odd", entities={"odd": Entity(table="odd")})
        for group in ([], ["a"])
    ]
    chance, values = random.Random(0), [*(f"'{each}'" for each in ODD_VALUES[type]), "null"]
    copies = [RelatedCopy(feed) for feed in feeds]
    for _ in range(25):
        id = chance.randrange(6)
        a, b = chance.choice(values[:3] + values[-3:]), chance.choice(values)
        row = f"insert into odd values ({id}, {a}, {b})"
        await sql.execute(f"delete from odd where id = {id}; {row * (chance.random() < 0.85)}")
        for copy in copies:
            await copy.poll()
            drop_cache(copy.feed)
            assert copy.entries == {
                part["entry"]["id"]: part["entry"] for part in (await copy.ask(token=None))[2]
            }
        groups = await sql.fetch("select count(*) from odd group by a order by 1")
        assert copies[1].rows("n") == [tuple(each) for each in groups]
        if type in ("numeric", "bigint"):
            expected = await sql.fetchrow("select coalesce(sum(b), 0)::text, avg(b)::text from odd")
            assert copies[0].rows("sum", "avg") == [tuple(expected)]


@pytest.mark.parametrize(
    ("type", "one", "other"), [("citext", "a", "A"), ("interval", "P1D", "PT24H"), ("bpchar", "a ", "a  ")]
)
async def test_of_equal_values_totals_show_a_spelling_that_a_row_has(sql, track, changelog, type, one, other):
    await sql.execute(f"create extension citext; create table odd (id int primary key, a {type})")
    await track("odd")
    declared, entities = {"min": {"min": "a"}, "max": {"max": "a"}}, {"odd": Entity(table="odd")}
    warm, cold = (
        RelatedCopy(totals_feed(changelog, ["a"], declared, "odd", entities=entities)) for _ in "12"
    )
    ids = set()
    for stays, leaves in (one, other), (other, one):
        for write in (
            f"delete from odd; insert into odd values (1, '{leaves}')",
            f"insert into odd values (2, '{stays}')",
            "delete from odd where id = 1",
        ):
            await sql.execute(write)
            drop_cache(cold.feed)
            await warm.poll()
            await cold.poll()
            assert warm.entries == cold.entries
            ids |= warm.entries.keys()
        assert warm.rows("a", "min", "max") == [(stays, stays, stays)]
    assert len(ids) == 1


async def test_a_new_version_of_a_collation_ends_the_tokens_of_the_totals_that_it_decides(sql, totals):
    if not await sql.fetchval("select exists (select from pg_collation where collprovider = 'i')"):
        pytest.skip("This Postgres was built without ICU.")
    await sql.execute("""
        create collation loose (provider = icu, locale = 'en', deterministic = false, version = 'older');
        create collation strict (provider = icu, locale = 'en', version = 'older');
        alter table customers alter name type text collate loose, alter note type text collate "strict"
    """)
    decided = totals(["who"], {}), totals([], {"last": {"max": "buyer.note"}})
    undecided = totals(["buyer.note"], {"named": {"count": "who"}})
    for copy in *decided, undecided:
        await copy.poll()
    await sql.execute('alter collation loose refresh version; alter collation "strict" refresh version')

    assert await undecided.poll() == []
    for copy in decided:
        with pytest.raises(TokenExpired):
            await copy.poll()


async def test_scope_criteria_and_search_select_the_entities_and_bind_the_token(totals):
    copy = totals(["who"], path={"buyer.rep": "1"}, search=("lines.item.name",), query={"search": "KETT"})
    await copy.poll()
    assert copy.rows("who", "orders", "revenue") == [("Ann", 1, "3")]
    assert (await copy.ask(token=None, criteria="who==Bob"))[2] == []

    with pytest.raises(TokenMismatch):
        await copy.ask(search="mug")
    for query, message in [
        ({"criteria": "worth>1"}, "cannot use worth. It can use: who"),
        ({"criteria": "CREATED<1"}, "cannot use CREATED. It can use: who"),
        ({"top": 1}, "Totals come whole.* Remove top"),
        ({"sort": "who"}, "Remove sort"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            await copy.ask(token=None, **query)
    copy.feed = totals(
        ["who"], {**REVENUE, "revenue": {"max": "worth"}}, path=copy.variables, search=("lines.item.name",)
    ).feed
    with pytest.raises(TokenExpired):
        await copy.ask()


async def test_too_many_groups_are_refused_until_they_are_fewer(totals, sql):
    copy = totals(["total"], limits=Limits(max_groups=4))
    await copy.poll()
    await sql.execute("insert into orders (id, total) values (5, 50)")

    for token in copy.token, None:
        with pytest.raises(TooLarge, match="more than 4 groups, the limit WAKELINE_MAX_GROUPS"):
            await copy.ask(token=token)
    await sql.execute("delete from orders where id = 1")
    await copy.poll()
    assert copy.rows("total") == [(0,), (1,), (4,), (50,)]


async def test_a_row_on_which_a_formula_fails_is_named_to_status_alone_until_it_is_mended(totals, sql):
    copy = totals([], {"all": {"sum": "part"}}, entities=with_computed(orders={"part": "12 / (total + 1)"}))
    await copy.poll()
    await sql.execute("update orders set total = -1 where id = 3")

    with pytest.raises(Unavailable, match="^An entity cannot be sent, because its part") as refusal:
        await copy.poll()
    assert refusal.value.details == {"property": "part"}
    assert await sql.fetchval(
        "select problem ~ 'entity 3 cannot be sent, because its part' from wakeline.problems"
    )
    await sql.execute("update orders set total = 11 where id = 3")
    assert (await copy.poll())[0]["entry"]["all"] == "22"


@pytest.mark.parametrize(
    ("group", "declared", "message"),
    [
        (["lines.n"], {}, "query.group: lines.n has several values"),
        ([], {"x": {"sum": "lines.n"}}, "query.totals.x: lines.n has several values .* entity.computed"),
        ([], {"x": {"sum": "note"}}, "query.totals.x: sum does not take a value of the type text"),
        ([], {"x": {"sum": "nothing"}}, "query.totals.x names nothing"),
        (["nothing"], {}, "query.group names nothing"),
        ([], {"x": "sum"}, "query.totals.x: write count, or"),
        ([], {"x": {"median": "total"}}, "query.totals.x: write count, or"),
        (["note"], {"note": "count"}, "an entry has that property already"),
        (["id"], {}, "an id and a VERSION of its own"),
        (["spot"], {}, "type does not allow that"),
        (["facts"], {}, "facts holds JSON or an array"),
    ],
)
async def test_a_mistake_names_its_key_and_the_remedy(totals, sql, group, declared, message):
    await sql.execute("alter table orders add spot point, add facts jsonb")
    with pytest.raises(SetupError, match=message):
        await totals(group, declared, entities=ENTITIES).feed.check()


@pytest.mark.parametrize("kind", ["totals", "page"])
async def test_a_commit_costs_a_few_queries_however_many_wait(totals, follow, sql, changelog, kind):
    query = {"top": 2, "offset": 1, "sort": "worth:desc", "count": "true"} if kind == "page" else {}
    feed = (follow("worth", entities=with_computed()) if query else totals()).feed
    copies = [RelatedCopy(feed, **query) for _ in range(50)]
    await asyncio.gather(*(copy.poll() for copy in copies))
    polls = [asyncio.create_task(copy.poll(wait=60)) for copy in copies]
    await until(lambda: changelog.waiting == len(polls))

    with recorded_queries() as queries:
        await sql.execute("update lines set quantity = 2 where order_id = 2")
        assert all(await asyncio.gather(*polls))

    assert sum("repeatable read" in text for text, _ in queries) == 1


@pytest.mark.parametrize("kind", ["totals", "page"])
async def test_a_cache_outlives_neither_pruning_nor_a_migration_nor_a_restore(
    totals, follow, sql, database, database_url, kind
):
    """G8. Each time, another client has left a result in the cache that no longer fits the changelog."""
    query = {"top": 2, "offset": 1, "sort": "worth:desc"} if kind == "page" else {}
    feed = (follow("worth", entities=with_computed()) if query else totals()).feed
    follower = RelatedCopy(feed, **query)
    await follower.poll()

    async def prune():
        await sql.execute("update lines set quantity = quantity + order_id * n")
        await log.prune(database, await tracked(database, "lines"), timedelta(0))

    async def migrate():
        await sql.execute("alter table lines alter quantity type bigint using 20 - quantity")

    async def restore():
        dump = run_tool("pg_dump", "--clean", database_url)
        await sql.execute("update lines set quantity = 100 where order_id = 2")
        await follower.poll()
        await asyncio.to_thread(psql, database_url, dump)
        await sql.execute("update lines set quantity = 50 where order_id = 1")

    for event, cause in (prune, "pruned"), (migrate, "migrated"), (restore, "restored"):
        await event()
        with pytest.raises(TokenExpired) as refusal:
            await follower.poll()
        assert refusal.value.details == {"cause": cause}
        follower.token, follower.entries = None, {}
        warm = await follower.poll()
        drop_cache(feed)
        assert warm == (await follower.ask(token=None))[2]
