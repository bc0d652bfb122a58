"""A catch-up costs in step with the changes, whatever a join's type and however hot a related row is."""

import pytest

from tests.relations.trade import RelatedCopy, related_feed
from tests.support.queries import buffers_read
from wakeline import Entity, Relation
from wakeline.feeds.related import differences

TYPES = {
    "integer": ("integer", "n", "integer", "n"),
    "numeric": ("numeric", "n * 1.0", "numeric", "n * 1.000"),
    "integer and numeric": ("integer", "n", "numeric", "n * 1.0"),
    "citext": ("citext", "'a' || n", "citext", "'A' || n"),
    "citext and text": ("citext", "'a' || n", "text", "'a' || n"),
    "char": ("char(9)", "n", "char(12)", "n"),
    "timestamptz": ("timestamptz", "to_timestamp(n)", "timestamptz", "to_timestamp(n)"),
    "float": ("float8", "n / 3.0", "float8", "n / 3.0"),
    "interval": ("interval", "n * interval '1 day'", "interval", "n * interval '24 hours'"),
    "nondeterministic": ("text collate loose", "'a' || n", "text collate loose", "'A' || n"),
}
HOT = {
    "by its key": ("shop", "update shops set visits = visits + 1"),
    "by a unique column": ("coded", "update shops set visits = visits + 1"),
    "among several": ("staff", "update staff set visits = visits + 1 where id = 1"),
    "that comes and goes": ("staff", "update staff set shop_id = 3 - shop_id where id = 1"),
}


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    """So that work which each page repeats shows at a small size."""
    monkeypatch.setattr(differences, "_PAGE", 10)


async def cost_of(copy, changelog, parts):
    await changelog.cut(copy.feed.tables)
    async with changelog.database.connection() as connection:
        # As in a large table, the planner expects an entity or a value to have only a few changes.
        await connection.execute("""
            alter table wakeline.changes alter entity set (n_distinct = -0.33);
            alter table wakeline.lookups alter lookup set (n_distinct = -0.2);
            analyze wakeline.changes, wakeline.lookups
        """)
    async with buffers_read(changelog.database) as counted:
        assert len(await copy.pull()) == parts
    return counted.total


@pytest.mark.parametrize("name", TYPES)
async def test_over_a_join_of_any_type(sql, track, changelog, name):
    near, near_value, far, far_value = TYPES[name]
    if name == "nondeterministic":
        if not await sql.fetchval("select exists (select from pg_collation where collprovider = 'i')"):
            pytest.skip("This Postgres has no ICU.")
        options = "provider = icu, locale = 'und-u-ks-level2', deterministic = false"
        await sql.execute(f"create collation loose ({options})")
    await sql.execute(f"""
        create extension citext;
        create table heads (id {near} primary key, n integer);
        create table parts (n integer primary key, head {far}, size integer);
        insert into heads select {near_value}, n from generate_series(1, 300) n;
        insert into parts select n, {far_value}, 0 from generate_series(1, 300) n;
        create index on parts (head)
    """)
    for table in "heads", "parts":
        await track(table)
    relation = Relation(many="parts", by={"id": "head"})
    entities = {"heads": Entity(table="heads", relations={"parts": relation}), "parts": Entity(table="parts")}
    copy = RelatedCopy(
        related_feed(changelog, ["id", "n", "parts.size"], "heads", entities=entities), limit="all"
    )
    await copy.pull()

    costs = []
    for size in 30, 300:
        await sql.execute(f"update parts set size = {size} where n <= {size}")
        costs.append(await cost_of(copy, changelog, size))
    assert costs[1] < 13 * costs[0]

    await sql.execute(f"update parts set head = (select {far_value} from (select 1 n) one) where n = 2")
    await sql.execute("delete from parts where n = 3")
    assert len(await copy.pull()) == 3
    sizes = {entry["n"]: len(entry["parts"]) for entry in copy.entries.values()}
    assert [sizes[n] for n in (1, 2, 3, 4)] == [2, 0, 0, 1]


@pytest.mark.parametrize("name", HOT)
async def test_beside_a_related_row_that_is_written_all_the_time(sql, track, changelog, name):
    relation, write = HOT[name]
    await sql.execute("""
        create table shops (id integer primary key, code text unique, name text, visits integer);
        create table staff (id integer primary key, shop_id integer, name text, visits integer);
        create table sales (id integer primary key, shop_id integer, code text, total integer);
        insert into shops values (1, 'a', 'Corner', 0);
        insert into staff values (1, 1, 'Ann', 0), (2, 1, 'Bob', 0);
        insert into sales select n, 1, 'a', 0 from generate_series(1, 400) n;
        create index on staff (shop_id); create index on sales (shop_id); create index on sales (code);
        set synchronous_commit = off
    """)
    relations = {
        "shop": Relation(one="shops", by={"shop_id": "id"}),
        "coded": Relation(one="shops", by={"code": "code"}),
        "staff": Relation(many="staff", by={"shop_id": "shop_id"}),
    }
    entities = {table: Entity(table=table) for table in ("shops", "staff")}
    entities["sales"] = Entity(table="sales", relations=relations)
    for table in entities:
        await track(table)
    feed = related_feed(changelog, ["id", "total", f"{relation}.name"], "sales", entities=entities)
    copy = RelatedCopy(feed, limit="all", criteria="total>0")
    await copy.pull()

    costs = []
    for size in 40, 400:
        await sql.execute(f"update sales set total = {size} where id <= {size}")
        await copy.pull()
        await sql.execute(f"update sales set total = total + 1 where id <= {size}")
        for _ in range(2):  # In several seals.
            await sql.execute(f"do $$ begin for n in 1..{size // 2} loop {write}; commit; end loop; end $$")
            await changelog.cut(feed.tables)
        costs.append(await cost_of(copy, changelog, size))
    assert costs[1] < 15 * costs[0]
    assert copy.entries["7"][relation] == (
        [{"name": "Ann"}, {"name": "Bob"}] if relation == "staff" else {"name": "Corner"}
    )
