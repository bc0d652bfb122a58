"""Reads that rest on how the database orders values, when that changes under them (G8, G9)."""

from contextlib import asynccontextmanager

import pytest

from tests.support.administration import connected, psql
from tests.support.database import drop_database, with_database
from tests.support.feeds import Copy, make_feed, selected
from tests.support.postgres import run_tool
from wakeline.admin import migrate, track
from wakeline.changelog import Changelog
from wakeline.database import Database
from wakeline.protocol import InvalidInput, TokenExpired

NAMES = "Apple Mango Zebra apple banana zoo"
FRUITS = f"insert into fruits select unnest(string_to_array('{NAMES}', ' '))"


@pytest.fixture
async def _icu(sql):
    if not await sql.fetchval("select exists (select from pg_collation where collprovider = 'i')"):
        pytest.skip("This Postgres was built without ICU.")


@asynccontextmanager
async def database_with(postgres_url, name, options):
    psql(postgres_url, f"create database {name} template template0 {options}")
    url = with_database(postgres_url, name)
    try:
        async with Database(url) as database, connected(url) as sql:
            yield url, database, sql
    finally:
        drop_database(postgres_url, url)


async def readers_of(feed):
    """One between two windows, and three that have caught up."""
    halfway = Copy(feed, limit=3)
    await halfway.poll()
    others = [Copy(feed, criteria=criteria) for criteria in ("name<Z", "name=in=(apple,zoo)", None)]
    for copy in others:
        await copy.pull()
    return halfway, *others


async def assert_right_or_expired(feed, readers, sql):
    for copy in readers:
        copy.feed = feed
    assert [await copy.recover() for copy in readers] == [False, False, True, True]
    for copy, where in zip(readers, ("true", "name < 'Z'", "name in ('apple', 'zoo')", "true"), strict=True):
        assert copy.rows("id") == await selected(sql, f"select name from fruits where {where}")
    again = await readers_of(feed)
    assert [await copy.recover() for copy in again] == [True] * 4


@pytest.mark.usefixtures("_icu")
async def test_a_dump_into_another_collation_expires_only_the_tokens_that_rest_on_it(postgres_url, sql):
    if sql.get_server_version().major < 15:
        pytest.skip("A database's collation can be ICU's from PostgreSQL 15 on.")
    icu = "encoding 'UTF8' locale 'C' locale_provider icu icu_locale 'en'"
    async with (
        database_with(postgres_url, "fruits_in_c", "encoding 'UTF8' locale 'C'") as (url, database, old),
        database_with(postgres_url, "fruits_in_icu", icu) as (new_url, new_database, new),
    ):
        await migrate(url)
        await old.execute(f"create table fruits (name text primary key); {FRUITS}")
        await track(database, "fruits")
        async with Changelog(database) as changelog:
            readers = await readers_of(make_feed(changelog, "fruits"))
        psql(new_url, run_tool("pg_dump", url))
        async with Changelog(new_database) as changelog:
            await assert_right_or_expired(make_feed(changelog, "fruits"), readers, new)


@pytest.mark.usefixtures("_icu")
async def test_a_new_version_of_a_collation_expires_only_the_tokens_that_rest_on_it(sql, track, changelog):
    await sql.execute(f"""
        create collation english (provider = icu, locale = 'en', version = 'an older one');
        create table fruits (name text collate english primary key); {FRUITS}
    """)
    await track("fruits")
    feed = make_feed(changelog, "fruits")
    readers = await readers_of(feed)
    await sql.execute("alter collation english refresh version")
    with pytest.raises(TokenExpired, match="collation"):
        await readers[0].ask()
    await assert_right_or_expired(feed, readers, sql)


async def test_rows_that_a_not_null_constraint_has_yet_to_check_are_read(orders, sql, copy_of):
    if sql.get_server_version().major < 18:
        pytest.skip("NOT NULL can be NOT VALID from PostgreSQL 18 on.")
    await sql.execute("""
        insert into orders (id, placed_at) values (1, null), (2, now()), (3, null);
        alter table orders add constraint placed not null placed_at not valid
    """)
    for sort, expected in (("CREATED:desc", ["2", "3", "1"]), ("CREATED", ["1", "3", "2"])):
        copy = copy_of(created="placed_at", query={"sort": sort, "limit": 1})
        await copy.pull()
        assert list(copy.entries) == expected


async def test_a_value_that_the_databases_encoding_lacks_is_refused(postgres_url):
    async with database_with(postgres_url, "fruits_in_latin1", "encoding 'LATIN1' locale 'C'") as made:
        url, database, sql = made
        await migrate(url)
        await sql.execute("create table fruits (name text primary key); insert into fruits values ('pêche')")
        await track(database, "fruits")
        async with Changelog(database) as changelog:
            feed, by_path = (
                make_feed(changelog, "fruits"),
                make_feed(changelog, "fruits", variables=("name",)),
            )
            assert len(await Copy(feed, criteria="name==pêche").pull()) == 1
            for copy in (
                *(Copy(feed, criteria=each) for each in ("name==日本", "id=in=(a,日本)", "name=contains=日")),
                Copy(by_path, {"name": "日本"}),
            ):
                with pytest.raises(InvalidInput, match="Cannot select by name.*LATIN1"):
                    await copy.ask()
