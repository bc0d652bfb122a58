"""A VERSION that was sent is never counted differently afterwards (G7)."""

import asyncio

import pytest

from tests.support.administration import HOLD_THE_SEAL_LOCK, until_blocked
from tests.support.feeds import selected, summary
from wakeline.admin import verify
from wakeline.changelog import tracked_tables

TABLE = "create table t (id int primary key, n int, z int); insert into t values (1, 0, 0)"
VERSION = "select wakeline.version_of(id, '1') from wakeline.tables"
TRADE = "alter table t rename id to x; alter table t rename z to id; alter table t rename x to z"
MIGRATIONS = {
    "drop": "alter table t drop z",
    "exclude": "select wakeline.track('t', exclude => '{z}')",
    "rename": "alter table t rename z to y",
    "rename the key": "alter table t rename id to k",
    "retype": "alter table t alter z type text using ''",
    "reload": "create temp table saved as select * from t; truncate t; insert into t select * from saved",
    "swap": "create table next (like t including all); insert into next select * from t;"
    "drop table t; alter table next rename to t",
}


@pytest.fixture
async def tracked(sql, track):
    await sql.execute(TABLE)
    await track("t")


@pytest.mark.parametrize("migration", MIGRATIONS.values(), ids=MIGRATIONS)
async def test_a_window_of_unsealed_writes_is_not_overtaken_by_a_migration(
    tracked, sql, connect, copy_of, migration
):
    """Each step queues behind the one before, so the window is read between the writes and their seal."""
    copy = copy_of("t", output=("id", "n", "VERSION"))
    await copy_of("t").pull()
    first, second, migrator = await connect(), await connect(), await connect()
    await migrator.execute(f"begin; {HOLD_THE_SEAL_LOCK}")
    await first.execute("begin; lock table t; update t set z = 1")
    queued = []
    for step in (
        second.execute("begin; lock table t; update t set z = 2; commit"),
        copy.poll(),
        migrator.execute(f"lock table t; {migration}; commit"),
    ):
        queued.append(asyncio.create_task(step))
        await until_blocked(sql, len(queued))
    await first.execute("commit")
    _, window, _ = await asyncio.gather(*queued)
    assert summary(window) == ["1@3"]

    await sql.execute("update t set n = 1")
    (part,) = await copy.pull()
    assert part["entry"]["n"] == 1 and part["entry"]["VERSION"] > 3


@pytest.mark.parametrize("migration", MIGRATIONS.values(), ids=MIGRATIONS)
async def test_the_version_in_a_reply_to_a_write_outlives_a_migration(
    tracked, sql, connect, changelog, database, migration
):
    sealer, seen = await connect(), []
    await sealer.execute(f"begin; {HOLD_THE_SEAL_LOCK}")
    for step in ("update t set z = 1", "update t set z = 2", migration, "update t set n = 1"):
        await sql.execute(step)
        await changelog.current_table("t")
        seen.append(await sql.fetchval(VERSION))
    await sealer.execute("commit")
    await changelog.cut(["t"])

    assert seen == [2, 3, 3, 4]
    assert await sql.fetchval(VERSION) >= 4
    assert (await verify(database, *await tracked_tables(database))).entities == 0


async def test_a_key_that_is_renamed_twice_before_a_seal_keeps_its_count(tracked, sql, connect, changelog):
    sealer = await connect()
    await sealer.execute(f"begin; {HOLD_THE_SEAL_LOCK}")
    for number, rename in enumerate(("id to k", "k to j", "j to id"), start=1):
        await sql.execute(f"update t set z = {number}")
        await sql.execute(f"alter table t rename {rename}")
        await changelog.current_table("t")
        assert await sql.fetchval(VERSION) == number + 1
    await sealer.execute("commit")
    await changelog.cut(["t"])
    assert await selected(sql, "select version, image ->> 'z' from wakeline.changes") == [
        (version, str(version - 1)) for version in (1, 2, 3, 4)
    ]


async def test_a_key_that_trades_names_with_another_column_expires_the_tokens(tracked, sql, copy_of):
    copy = copy_of("t", output=("id", "n", "VERSION"))
    await copy.pull()
    await sql.execute(f"update t set z = 7; {TRADE}")
    assert not await copy.recover()
    await sql.execute("update t set n = 1")
    assert [part["entry"]["id"] for part in await copy.pull()] == ["1"]


async def test_a_write_under_a_key_that_traded_names_and_traded_back_arrives(tracked, sql, copy_of):
    copy = copy_of("t", output=("id", "n", "VERSION"))
    await copy.pull()
    await sql.execute(f"{TRADE}; update t set n = 1; {TRADE}")
    await copy.recover()
    assert copy.rows("id", "n") == [("1", 1)]


async def test_reloading_a_table_sends_only_the_differences(sql, track, copy_of):
    await sql.execute(
        "create table t (id int primary key, n int); insert into t select generate_series(1, 5), 0"
    )
    await track("t")
    copy = copy_of("t")
    await copy.pull()
    await sql.execute("truncate t; insert into t values (1, 0), (2, 0), (3, 1), (4, 0), (6, 0)")
    assert sorted(summary(await copy.pull())) == ["-5", "3@2", "6@1"]


async def test_a_version_is_found_in_a_bulk_write_without_reading_all_of_it(tracked, sql):
    read = "select pg_stat_get_xact_tuples_returned('wakeline.inbox_transaction'::regclass)"
    await sql.execute("insert into t select generate_series(2, 20000), 0, 0")
    await sql.execute("update t set n = 1 where id = 9999")
    async with sql.transaction():
        before = await sql.fetchval(read)
        assert await sql.fetchval(VERSION.replace("'1'", "'9999'")) == 2
        assert await sql.fetchval(read) - before < 1100
