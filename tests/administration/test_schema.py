"""Installing, upgrading and removing the wakeline schema."""

import asyncio
import gzip
import re
import sys
from pathlib import Path

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from tests.support.administration import THREE, connected, psql, until_blocked
from tests.support.docs import ROOT, example
from tests.support.feeds import ORDERS, selected
from tests.support.postgres import run_tool
from tests.support.server import WAKELINE, environment
from wakeline.admin import migrate
from wakeline.calls.mailbox import metadata as stateful_metadata
from wakeline.calls.stored_replies import metadata as replies_metadata
from wakeline.changelog import functions, metadata
from wakeline.feeds.deployment import metadata as servers_metadata
from wakeline.protocol import SetupError

NEWEST = max(path.name[:4] for path in (ROOT / "migrations/versions").glob("*.py"))


def dumped(url):
    dump = run_tool("pg_dump", "--schema-only", "--no-owner", "--schema=wakeline", url)
    return re.sub(r"\\(un)?restrict .*", "", dump)


def stored_dump(release):
    return gzip.decompress(
        (ROOT / f"tests/compatibility/release-{release}/database.sql.gz").read_bytes()
    ).decode()


async def alembic(verb, url, revision):
    await asyncio.to_thread(verb, Config(ROOT / "alembic.ini", attributes={"url": url}), revision)


async def test_the_migrated_tables_are_the_declared_ones(database):
    def differences(connection):
        def ours(name, type_, parents):
            return type_ != "schema" or name == "wakeline"

        options = {"include_schemas": True, "include_name": ours, "version_table_schema": "wakeline"}
        return compare_metadata(
            MigrationContext.configure(connection, opts=options),
            [metadata, servers_metadata, stateful_metadata, replies_metadata],
        )

    async with database.engine.connect() as connection:
        assert await connection.run_sync(differences) == []


def test_functions_change_only_with_a_revision():
    newest = ScriptDirectory(ROOT / "migrations").get_revision("head").module
    assert newest.functions_digest == functions.digest(), (
        f'Put functions_digest = "{functions.digest()}" into {NEWEST}, or a new revision if that is released.'
    )


@pytest.mark.parametrize("way", ["migrate", "alembic", "printed"])
@pytest.mark.parametrize(("release", "version"), [("0.1", "0002"), ("0.2", "0004")])
async def test_a_released_schema_upgrades_to_what_a_new_database_gets(
    release, version, way, empty_url, database_url, wakeline
):
    psql(empty_url, stored_dump(release))
    if way == "migrate":
        await migrate(empty_url)
    elif way == "alembic":
        await alembic(command.upgrade, empty_url, "head")
    else:
        psql(empty_url, await wakeline("migrate", "--sql", "--from", version, url=None))
    assert dumped(empty_url) == dumped(database_url)


async def test_a_tracked_table_has_the_declared_trigger(orders, sql):
    id = await sql.fetchval("select id from wakeline.tables")
    triggers = "select pg_get_triggerdef(oid), tgenabled::text from pg_trigger where not tgisinternal"
    assert await selected(sql, triggers) == [
        (
            "CREATE TRIGGER wakeline AFTER INSERT OR DELETE OR UPDATE ON public.orders"
            f" FOR EACH ROW EXECUTE FUNCTION wakeline.capture_row('{id}', '{{id}}')",
            "A",
        )
    ]


async def test_printed_statements_install_the_same_schema(empty_url, database_url, wakeline):
    psql(empty_url, await wakeline("migrate", "--sql", url=None))
    assert dumped(empty_url) == dumped(database_url)


async def test_a_downgrade_that_would_stop_halfway_changes_nothing(database_url):
    before = dumped(database_url)
    with pytest.raises(SetupError, match="run its servers on the schema as it is"):
        await alembic(command.downgrade, database_url, "0004")
    assert dumped(database_url) == before


async def test_revisions_go_up_over_existing_rows_and_down_without_queueing_writers(empty_url, wakeline):
    psql(empty_url, stored_dump("0.1"))
    async with connected(empty_url) as sql, connected(empty_url) as slow:
        await sql.execute("set lock_timeout = '30s'")
        rows = await sql.fetchval("select count(*) from orders")
        assert "Run: wakeline migrate" in await wakeline("status", url=empty_url, code=1)

        async def beside_an_open_transaction(work, id):
            await slow.execute(f"begin; insert into orders (id) values ({id})")
            running = asyncio.create_task(work)
            await until_blocked(sql)
            await sql.execute(f"insert into orders (id) values ({id + 1})")
            await slow.execute("commit")
            return await running

        said = await beside_an_open_transaction(wakeline("migrate", url=empty_url), 100)
        assert said == f"The wakeline schema is at version {NEWEST}.\n"
        assert "equals the table" in await wakeline("verify", url=empty_url)
        await beside_an_open_transaction(alembic(command.downgrade, empty_url, "base"), 200)
        await sql.execute("insert into orders (id) values (300)")
        assert re.findall(r"CREATE \w+ (\S+)", dumped(empty_url)) == ["wakeline;", "wakeline.alembic_version"]
        assert await sql.fetchval("select count(*) from orders") == rows + 5


async def test_two_processes_that_migrate_at_once_take_turns(empty_url, database_url):
    async with connected(empty_url) as gate:
        await gate.execute("select pg_advisory_lock(hashtext('wakeline.migrate'))")
        processes = [
            await asyncio.create_subprocess_exec(*each, cwd=ROOT, env=environment(database_url=empty_url))
            for each in (
                [WAKELINE, "migrate"],
                [Path(sys.executable).with_name("alembic"), "upgrade", "head"],
            )
        ]
        await until_blocked(gate, sessions=2)
    assert [await process.wait() for process in processes] == [0, 0]
    assert dumped(empty_url) == dumped(database_url)
    assert psql(empty_url, "select count(*) from wakeline.keys") == "1\n"


async def test_one_process_may_migrate_twice_at_once_and_leaves_a_newer_schema_alone(empty_url, wakeline):
    await asyncio.gather(migrate(empty_url), migrate(empty_url))
    psql(empty_url, "update wakeline.alembic_version set version_num = '9999'")
    psql(empty_url, "create function wakeline.newer() returns integer language sql as 'select 1'")
    newer = dumped(empty_url)
    assert await wakeline("migrate", url=empty_url) == "The wakeline schema is at version 9999.\n"
    assert dumped(empty_url) == newer


async def test_a_role_that_may_create_no_schema_is_given_one_and_can_remove_it(
    empty_url, postgres_url, wakeline
):
    role = empty_url.rpartition("/")[2]
    psql(postgres_url, f"alter database {role} owner to current_user")
    remedy = (await wakeline("migrate", url=empty_url, code=1)).partition("run: ")[2]
    psql(postgres_url, f"\\connect {role}\n{remedy}")
    psql(empty_url, f"{ORDERS}; {THREE}")
    await wakeline("migrate", url=empty_url)
    await wakeline("track", "orders", url=empty_url)

    psql(empty_url, example("docs/guides/operating.md", "removal"))
    assert "wakeline" not in run_tool("pg_dump", empty_url)
    assert psql(empty_url, "delete from orders where id = 1; select count(*) from orders") == "2\n"
