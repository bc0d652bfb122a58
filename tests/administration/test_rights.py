"""No role gains rights through tracking (G16)."""

import asyncio
from urllib.parse import urlsplit

import pytest

from tests.support.administration import connected, psql
from tests.support.database import with_database
from tests.support.docs import example
from tests.support.feeds import Copy, make_feed, summary
from tests.support.server import environment
from wakeline.admin import migrate, track, verify
from wakeline.changelog import Changelog, tracked_tables
from wakeline.database import Database
from wakeline.protocol import SetupError

MOOD = "create type mood as enum ('calm', 'cross');"
PEOPLE = "create table people (id int primary key, mood mood);"
CAST = """
    create table witnessed (who text);
    create function as_json(mood) returns json language sql
        as $$ insert into public.witnessed values (current_user); select '1'::json $$;
    create cast (mood as json) with function as_json(mood);
"""


@pytest.fixture
def owner(empty_url):
    return urlsplit(empty_url).username


@pytest.fixture
def admin_url(postgres_url, empty_url):
    return with_database(postgres_url, urlsplit(empty_url).path[1:])


@pytest.mark.parametrize(
    ("definition", "handed_over"),
    [
        (PEOPLE, "TABLE public.people"),
        (PEOPLE, "TYPE public.mood"),
        ("create table people (id int primary key, moods mood[]);", "TYPE public.mood"),
        ("create domain code int; create table people (id code primary key);", "TYPE public.code"),
        (
            "create type pair as (mood mood); create table people (id int primary key, pair pair);",
            "TYPE public.mood",
        ),
        (
            "create table people (id int primary key) partition by hash (id);"
            "create table part partition of people for values with (modulus 1, remainder 0);",
            "TABLE public.part",
        ),
    ],
)
async def test_track_refuses_what_a_lesser_role_owns_and_its_remedy_works(
    admin_url, owner, wakeline, definition, handed_over
):
    psql(admin_url, f"{MOOD} {definition} alter {handed_over} owner to {owner}")
    await migrate(admin_url)
    refusal = await wakeline("track", "people", url=admin_url, code=1)
    assert f"belongs to {owner}" in refusal and f"ALTER {handed_over} OWNER TO" in refusal
    assert psql(admin_url, "select count(*) from pg_trigger where not tgisinternal") == "0\n"
    psql(admin_url, refusal.partition("or run: ")[2])
    await wakeline("track", "people", url=admin_url)


async def test_a_table_that_is_given_to_a_lesser_role_loses_its_trigger_and_keeps_its_tokens(
    admin_url, empty_url, owner
):
    await migrate(admin_url)
    psql(admin_url, "create table people (id int primary key)")
    async with Database(admin_url) as database, Changelog(database) as changelog:
        await track(database, "people")
        copy = Copy(make_feed(changelog, "people", output=("id", "VERSION")))
        await copy.pull()
        psql(admin_url, f"alter table people owner to {owner}")
        with pytest.raises(SetupError, match=f"belongs to {owner}"):
            await copy.pull()
        psql(
            empty_url,
            f"{MOOD} {CAST} alter table people add mood mood; insert into people values (1, 'calm')",
        )
        assert psql(empty_url, "table witnessed") == ""

        psql(admin_url, "alter table people owner to current_user; drop type mood cascade")
        await track(database, "people")
        assert summary(await copy.pull()) == ["1@1"]


async def test_an_owner_who_loses_the_rights_of_wakelines_role_cannot_get_them_back(admin_url, owner):
    await migrate(admin_url)
    psql(admin_url, f"{MOOD} {PEOPLE} alter table people owner to {owner}; alter role {owner} superuser")
    async with Database(admin_url) as database, Changelog(database) as changelog:
        await track(database, "people")
        psql(admin_url, f"alter role {owner} nosuperuser")
        with pytest.raises(SetupError, match=f"belongs to {owner}"):
            await changelog.cut(["people"])
    assert psql(admin_url, "select count(*) from pg_trigger where not tgisinternal") == "0\n"


async def test_a_role_with_more_rights_than_the_schemas_owner_may_not_connect(
    admin_url, empty_url, owner, wakeline
):
    psql(empty_url, f"{MOOD} {PEOPLE} {CAST} insert into people values (1, 'calm')")
    await migrate(empty_url)
    for command in (["migrate"], ["track", "people"], ["verify"]):
        assert f"Connect as {owner}." in await wakeline(*command, url=admin_url, code=1)
    assert psql(empty_url, "table witnessed") == ""


async def test_an_upgrade_refuses_an_unsafe_table_until_the_schema_is_handed_over(
    release_0_2, admin_url, empty_url, owner, wakeline
):
    psql(empty_url, f"{MOOD} {PEOPLE}")
    old = await asyncio.create_subprocess_exec(
        *release_0_2, "migrate", env=environment(database_url=admin_url)
    )
    assert await old.wait() == 0
    psql(admin_url, "select wakeline.track('people')")
    assert f"belongs to {owner}" in await wakeline("migrate", url=admin_url, code=1)
    assert psql(admin_url, "table wakeline.alembic_version") == "0004\n"

    psql(admin_url, example("docs/guides/operating.md", "hand-over").replace("shop_owner", owner))
    await wakeline("migrate", url=empty_url)
    psql(empty_url, f"{CAST} insert into people values (1, 'calm')")
    assert psql(empty_url, "table witnessed") == f"{owner}\n"


async def test_functions_and_operators_that_another_role_puts_on_the_search_path_are_not_run(
    admin_url, empty_url
):
    """Each decoy fits its arguments better than Postgres's own, which is polymorphic."""
    psql(admin_url, f"{MOOD} create table people (mood mood primary key); insert into people values ('calm')")
    await migrate(admin_url)
    decoys = {
        "decoy(mood, mood)": "boolean",
        "unnest(text[])": "setof text",
        "unnest(integer[])": "setof integer",
        "cardinality(text[])": "integer",
        "cardinality(oid[])": "integer",
        "to_jsonb(pg_database)": "jsonb",
        "concat_ws(text, text, pg_snapshot)": "text",
    }
    psql(
        empty_url,
        "".join(
            f"create function {name} returns {result} language plpgsql as $$ begin raise 'run'; end $$;"
            for name, result in decoys.items()
        )
        + "".join(
            f"create operator {name} (function = decoy, leftarg = mood, rightarg = mood);" for name in "=>"
        ),
    )
    async with Database(admin_url) as database:
        assert await track(database, "people") == 1
    async with Database(admin_url) as database, Changelog(database) as changelog, connected(admin_url) as sql:
        await sql.execute("truncate people; insert into people values ('cross')")
        assert (await changelog.cut(["people"]))["people"].seal.position == 3
        assert (await verify(database, *await tracked_tables(database))).entities == 0
