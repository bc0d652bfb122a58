"""Formulas, lookups and rollups in feeds: what they show, when they are sent, and what ends their tokens."""

import re

import pytest
from msgspec.structs import replace
from sqlalchemy import select

from tests.relations.computed import with_computed
from tests.relations.trade import RelatedCopy, related_feed, sent
from tests.support.administration import owned_database, psql
from wakeline import Computed, Entity, Relation
from wakeline.admin import migrate, track
from wakeline.changelog import Changelog
from wakeline.database import Database, Statement
from wakeline.protocol import InvalidInput, Limits, TokenExpired
from wakeline.query import LIVE, Nesting, QueryDeclaration, QueryResolver


@pytest.fixture
def computing(follow):
    def make(*output, define=None, **declared):
        root = declared.get("root", "orders")
        return follow(*output, entities=with_computed(**{root: define or {}}), **declared)

    return make


async def test_each_kind_reads_as_a_column_of_its_type_would(computing):
    copy = computing("who", "line_count", "worth", "least_code", "last_item", "mean", "score", "lines.label")
    await copy.pull()

    shown = {name: (value, copy.entries["4"][name]) for name, value in copy.entries["1"].items()}
    assert shown == {
        "id": ("1", "4"),
        "who": ("Ann", None),
        "line_count": (2, 0),
        "worth": ("3", "0"),
        "least_code": (None, None),
        "last_item": ("mug", None),
        "mean": ("1.5000000000000000", None),
        "score": ("3", "0"),
        "lines": ([{"label": "kettle x1"}, {"label": "mug x2"}], []),
    }


async def test_a_formula_of_any_type_reads_alike_from_a_row_and_from_the_changelog(sql, computing):
    await sql.execute("""
        create type mood as enum ('low', 'high');
        create domain percent as integer check (value between 0 and 100);
        alter table lines add mood mood default 'low', add cut percent default 10,
            add tags text[] default '[0:1]={x,y}',
            add "Odd %(x)s" text default 'a', add meta json default '{"size": 2, "none": null}',
            add due date default '2026-01-31', add made timestamptz default '2026-01-01T23:30Z'
    """)
    formulas = {
        "glad": ("mood > 'low'", False),
        "same_mood": ("mood", "low"),
        "kept": ("100 - cut", 90),
        "odd": (
            """\"Odd %(x)s\" || ' it''s 100%(x)s $1 :a \\ "q"' -- a remark""",
            'a it\'s 100%(x)s $1 :a \\ "q"',
        ),
        "remarked": ("/* it's */ E'\\'' || n || $$'$$", "'1'"),
        "rest": ("cut % 3", 1),
        "first_tag": ("tags[1]", "x"),
        "pair": ("array[cut::bigint, 2]", ["10", "2"]),
        "size": ("(meta ->> 'size')::integer", 2),
        "none": ("meta -> 'none'", None),
        "later": ("due + 1", "2026-02-01"),
        "year": ("extract(year from due)::integer", 2026),
        "day": ("(made at time zone 'Europe/Paris')::date", "2026-01-02"),
        "wait": ("made - '2026-01-01'", "PT23H30M"),
        "word": ("'today'", "today"),
        "own_id": ("'#' || id", "#1_1"),
    }
    expected = {"id": "1_1"} | {name: value for name, (_, value) in formulas.items()}
    defined = {name: text for name, (text, _) in formulas.items()}
    entities = with_computed(lines=defined)
    of_images = computing(*formulas, root="lines", define=defined)
    of_rows = RelatedCopy(
        related_feed(
            of_images.feed._changelog, [f"lines.{name}" for name in expected] + ["id"], entities=entities
        )
    )

    await of_images.pull()
    await of_rows.pull()

    assert of_images.entries["1_1"] == of_rows.entries["1"]["lines"][0] == expected


async def test_an_entity_is_sent_when_a_value_that_it_shows_changes_and_not_otherwise(sql, computing):
    copy = computing("who", "worth")
    await copy.pull()

    for write, expected in [
        ("update lines set quantity = 5 where order_id = 2", ["2"]),
        ("update lines set quantity = 3 - quantity where order_id = 1", []),
        ("update lines set product = 1; update customers set rep = 7", []),
        ("update customers set name = 'Anne' where id = 'a'", ["1", "2"]),
        ("update lines set order_id = 4 where order_id = 3", ["3", "4"]),
        ("delete from customers where id = 'b'", ["3"]),
    ]:
        await sql.execute(write)
        assert sent(await copy.pull()) == expected, write


async def test_the_order_in_which_rows_are_stored_changes_no_rollup(sql, computing):
    await sql.execute("""
        alter table lines add weight float8;
        insert into lines values (4, 1, 1, 1.0, 1, 1e16), (4, 2, 1, 1.00, 1, 1), (4, 3, 1, 1, 1, -1e16)
    """)
    copy = computing("least_code", "weight", define={"weight": Computed(sum="lines.weight")})
    await copy.pull()

    for n in 1, 2, 3:
        await sql.execute(f"update lines set code = 7 where order_id = 4 and n = {n}")
        await sql.execute(
            f"update lines set code = round(1, {[0, 1, 2, 0][n]}) where order_id = 4 and n = {n}"
        )
        assert await copy.pull() == []


async def test_a_rollup_is_not_held_to_the_limit_of_related_rows(computing):
    copy = computing("line_count", limits=Limits(max_related_rows=1))
    await copy.pull()
    assert copy.entries["1"]["line_count"] == 2


async def test_criteria_scope_and_sort_take_computed_properties(sql, computing):
    shown = "who", "worth", "buyer.order_count", "lines.amount"

    async def listed(**query):
        copy = computing(*shown, path=query.pop("path", None), query={"top": 9, **query})
        await copy.poll()
        return copy.listed["ids"]

    assert await listed(criteria="worth>2") == ["1", "3"]
    assert await listed(criteria="worth>0;worth<4;(buyer.order_count==2,buyer.order_count==7)") == ["1", "2"]
    assert await listed(criteria="lines.amount==2") == ["1"]
    assert await listed(criteria="buyer.order_count==null") == ["4"]
    assert await listed(path={"rep": "2"}) == ["3"]
    assert await listed(sort="worth:desc") == ["3", "1", "2", "4"]
    assert await listed(sort="who;worth") == ["4", "2", "1", "3"]
    assert await listed(sort="buyer.order_count:desc;id") == ["1", "2", "3", "4"]
    for query, message in [
        ({"sort": "lines.amount"}, "several values for one entity. Sort by a computed property"),
        ({"sort": "score"}, "sort cannot use score"),
        ({"criteria": "line_count>1"}, "criteria cannot use line_count"),
        ({"criteria": "worth==much"}, "Cannot select by worth: invalid input syntax for type numeric"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            await listed(**query)


async def test_a_rollup_is_read_once_however_often_it_is_named(changelog):
    names = "worth", "line_count", "score", "buyer.revenue"
    declared = QueryDeclaration(entity=with_computed()["orders"], entities=with_computed(), output=names)
    route = await QueryResolver(declared, Limits()).now(changelog)
    row = route.shape.rows

    def reads(value):
        return len(re.findall('"lines" AS', Statement(select(value).select_from(row)).sql))

    assert reads(Nesting(LIVE, 1).entity(route.root, names[:3], row)) == 1
    for name in "worth", "buyer.revenue":
        assert reads(route.select(criteria=",".join(f"{name}=={n}" for n in range(99))).matches(row)) == 1


async def test_a_relations_criteria_take_computed_properties(follow):
    entities = with_computed(orders={"dear_count": Computed(count="dear")})
    dear = Relation(many="lines", by={"id": "order_id"}, criteria="amount>1")
    entities["orders"] = replace(entities["orders"], relations={"dear": dear})
    copy = follow("dear_count", entities=entities)
    await copy.pull()
    assert copy.rows("id", "dear_count") == [("1", 1), ("2", 0), ("3", 1), ("4", 0)]


async def test_jsonb_sorts_alike_in_a_list_and_in_a_whole_read(sql, follow):
    await sql.execute("""
        alter table orders add meta jsonb, add loose json, add spot point;
        update orders set meta = (array['10', 'null', '9', null])[id]::jsonb
    """)
    copy = follow("meta", "loose", "spot", limit=None)

    for query in {}, {"top": 9}:
        parts = (await copy.ask(sort="meta", **query))[2]
        assert [part["entry"]["id"] for part in parts if "entry" in part] == ["2", "4", "3", "1"]
        for name in "loose", "spot":
            with pytest.raises(InvalidInput, match=f"sort cannot use {name}, whose type has no order"):
                await copy.ask(sort=name, **query)


async def test_a_token_is_bound_to_the_definitions_that_its_feed_uses(follow):
    """G8"""
    copy = follow("score", "who", entities=with_computed())
    await copy.pull()

    for changed in [
        {"orders": {"score": "worth - coalesce(rank, 0)"}},
        {"orders": {"worth": Computed(max="lines.amount")}},
        {"orders": {"who": Computed(from_="buyer.note")}},
        {"lines": {"amount": "quantity * coalesce(code, 2)"}},
    ]:
        copy.feed = follow("score", "who", entities=with_computed(**changed)).feed
        with pytest.raises(TokenExpired):
            await copy.ask()
    copy.feed = follow("score", "who", entities=with_computed(orders={"mean": "1", "new": "wrong("})).feed
    assert await copy.poll() == []


async def test_a_rename_costs_nothing_and_a_rewrite_is_a_new_read(sql, computing):
    """G8, G9"""
    copy = computing("worth", "who", "buyer.shout")
    await copy.pull()

    await sql.execute("alter table lines rename quantity to pieces; alter table lines add other text")
    await sql.execute("alter table customers alter name type varchar")
    await sql.execute("update lines set pieces = 9 where order_id = 2")
    assert sent(await copy.pull()) == ["2"]
    assert any("quantity has been renamed to pieces" in each for each in await copy.feed.check())

    await sql.execute("alter table lines alter pieces type numeric using pieces / 2.0::numeric(2, 1)")
    assert not await copy.recover()
    assert float(copy.entries["2"]["worth"]) == 4.5


async def test_a_column_that_is_added_under_a_computed_name_breaks_nothing(sql, computing):
    copy = computing("worth")
    await copy.pull()
    await sql.execute("alter table orders add worth integer default 7")

    assert await copy.pull() == []
    assert any("the column of that name is served as _worth" in each for each in await copy.feed.check())


async def test_a_role_that_may_make_no_temporary_table_has_formulas(postgres_url):
    with owned_database(postgres_url) as url:
        psql(url, "create table t (id integer primary key); insert into t values (4)")
        name = url.rpartition("/")[2]
        psql(url, f"revoke temporary on database {name} from public, {name}")
        await migrate(url)
        async with Database(url) as database, Changelog(database) as changelog:
            await track(database, "t")
            entities = {"t": Entity(table="t", computed={"twice": "id * 2"})}
            copy = RelatedCopy(related_feed(changelog, ["id", "twice"], "t", entities=entities))
            await copy.pull()
        assert copy.entries == {"4": {"id": "4", "twice": 8}}
        assert psql(url, "select count(*) from pg_class where relname like 'formula%'").strip() == "0"
