"""Pruning, forgetting, migrations and restores of any table that a feed uses (G8, G9)."""

from datetime import timedelta

import pytest

from tests.relations.trade import ENTITIES, RelatedCopy, related_feed, select_entities, sent
from tests.support.administration import psql
from tests.support.postgres import run_tool
from wakeline import changelog as log
from wakeline.database import Database
from wakeline.protocol import TokenExpired
from wakeline.query import Entity, Relation

OUTPUT = ["id", "buyer.name", "lines.quantity", "lines.item.name"]
DECLARED = {"path": {"buyer.members.login": "eve"}, "criteria": "buyer.members.active!=null"}
RENAME = "update products set name = name || '!' where id = 1"


@pytest.fixture(params=[{}, {"top": 10}], ids=["feed", "list"])
async def copy(follow, request):
    copy = follow(*OUTPUT[1:], query=request.param, **DECLARED)
    await copy.pull()
    return copy


async def tracked(database, name):
    return next(table for table in await log.tracked_tables(database) if table.table_name == name)


async def test_pruning_or_forgetting_in_a_related_table_ends_only_the_tokens_behind_it(
    copy, sql, database, changelog
):
    products = await tracked(database, "products")
    for cause, erase in (
        ("pruned", lambda: log.prune(database, products, timedelta(0))),
        ("forgotten", lambda: log.forget(database, "products", "1")),
    ):
        behind = copy.token
        await sql.execute(RENAME)
        await copy.pull()
        await erase()

        with pytest.raises(TokenExpired, match="pruned|erased") as refusal:
            await copy.ask(token=behind)
        assert refusal.value.details == {"cause": cause}
        await sql.execute("update lines set quantity = quantity + 1 where order_id = 2")
        assert sent(await copy.pull()) == ["2"]


async def test_a_migration_of_what_the_feed_does_not_use_and_a_rename_cost_it_nothing(copy, sql):
    for migration in [
        "alter table products add price numeric default 1",
        "alter table lines drop code; alter table customers alter rep type text",
        "alter table products rename name to title",
        "alter table lines rename order_id to sale; alter table members rename login to who",
    ]:
        await sql.execute(migration)
        assert await copy.pull() == [], migration
    await sql.execute("update products set title = 'pot' where id = 2; update lines set sale = 2 where n = 2")
    await sql.execute("update members set who = 'max2' where customer = 'b' and who = 'eve'")

    assert sent(await copy.pull()) == ["-3", "1", "2"]
    assert copy.entries["2"]["lines"][1] == {"quantity": 2, "item": {"name": "pot"}}
    warnings = " ".join(await copy.feed.check())
    assert "by names order_id, which has been renamed" in warnings
    assert "In lines.item: name has been renamed to title" in warnings


async def test_a_rewrite_of_a_column_that_it_shows_joins_or_selects_by_is_410(copy, sql):
    for migration in [
        "alter table products alter name type text using upper(name)",
        "alter table lines alter product type bigint using 3 - product",
        "alter table members alter active type boolean using not active",
    ]:
        await sql.execute(migration)
        assert not await copy.recover(), migration
        eve = ["{buyer/members}.login = 'eve'"]
        assert copy.entries == await select_entities(sql, "orders", OUTPUT, eve)


async def test_a_restore_that_lost_a_related_change_is_410_and_a_whole_dump_keeps_tokens(
    copy, sql, database_url, empty_url
):
    before = copy.token
    dump = run_tool("pg_dump", database_url)
    await sql.execute(RENAME)
    await copy.pull()
    psql(empty_url, dump)
    psql(empty_url, "update products set name = 'other' where id = 2")

    async with Database(empty_url) as database, log.Changelog(database) as changelog:
        copy.feed = related_feed(
            changelog, OUTPUT, variables=tuple(copy.variables), criteria=DECLARED["criteria"]
        )
        for _ in range(2):  # At the token's position, and past it.
            with pytest.raises(TokenExpired, match="another history"):
                await copy.ask()
            psql(empty_url, "update products set name = name || 's' where id = 2")
        assert sent((await copy.ask(token=before))[2]) == ["1", "2"]


async def test_a_column_that_was_added_with_a_default_relates_as_its_older_images_are_read(sql, changelog):
    await sql.execute("alter table products add seller text default 'a'")
    sold = {"sold": Relation(many="products", by={"id": "seller"})}
    entities = ENTITIES | {"customers": Entity(table="customers", relations=sold)}
    copy = RelatedCopy(related_feed(changelog, ["id", "sold.id"], "customers", entities=entities))
    await copy.pull()

    await sql.execute("delete from products where id = 1")
    assert await copy.pull() == [{"entry": {"id": "a", "sold": [{"id": "2"}]}}]
    await sql.execute("update products set seller = 'b'")
    assert sent(await copy.pull()) == ["a", "b"]
