"""No change of the key, of its type or of its values' spelling stalls a table (G8)."""

import pytest

from tests.support.feeds import selected
from wakeline.admin import verify
from wakeline.changelog import tracked_tables

OTHER_KEY = "alter table t drop constraint t_pkey, add primary key "
MOOD = "create type mood as enum ('a', 'b', 'c', 'd', 'e', 'f', 'g', 'h', 'i', 'j', 'k', 'l');"
LETTER = "chr(96 + n)"

# The type of the key `k`, its value in row `n`, and the migration.
MIGRATIONS = [
    ("int", "n", OTHER_KEY + "(uid)"),
    ("int", "n", OTHER_KEY + "(day, k)"),
    ("int", "n", OTHER_KEY + "(uid); alter table t drop k"),
    ("int", "n", "alter table t drop k, add k uuid primary key default gen_random_uuid()"),
    ("int", "n", "alter table t alter k type uuid using uid"),
    ("int", "n", "alter table t alter k type text using 'no_' || k"),
    ("int", "n", "alter table t alter k type numeric(6, 2)"),
    ("int", "n", "alter table t alter k type int using 13 - k"),
    ("int", "n * 100000", "alter table t alter k type smallint using k / 100000"),
    ("bigint", "n * 10000000000", "alter table t alter k type int using k / 10000000000"),
    ("uuid", "md5(n::text)::uuid", OTHER_KEY + "(n)"),
    ("text", "'no_' || n", "alter table t alter k type int using n"),
    ("text", "'00' || n", "alter table t alter k type int using k::int"),
    ("text", LETTER, "alter table t alter k type date using day"),
    ("text", LETTER, "alter table t alter k type text using upper(k)"),
    ("text", LETTER, "alter table t alter k type char(3)"),
    ("text", "'no_' || n", "alter table t alter k type inet using '10.0.0.0'::inet + n"),
    ("text", "'no_' || n", f"alter table t alter k type mood using {LETTER}::mood"),
    ("text", "'no_' || n", "alter table t alter k type int4range using int4range(n, n + 1)"),
    ("numeric(6, 1)", "n", "alter table t alter k type numeric(6, 3)"),
    ("timestamp", "'2026-01-01'::date + n", "alter table t alter k type timestamptz"),
    ("mood", f"{LETTER}::mood", "alter type mood rename value 'b' to 'bee'"),
]


@pytest.mark.parametrize(("type", "value", "migration"), MIGRATIONS)
async def test_every_reader_comes_to_the_right_copy(
    small_steps, sql, track, copy_of, database, type, value, migration
):
    await sql.execute(f"""
        {MOOD}
        create table t (k {type} primary key, n int, v int, uid uuid default gen_random_uuid(), day date);
        insert into t (k, n, v, day) select {value}, n, 0, date '2026-01-01' + n from generate_series(1, 12) n
    """)
    await track("t")
    shown = {"output": ("id", "n", "v", "VERSION")}
    caught_up, filtered = copy_of("t", **shown), copy_of("t", criteria="v<5", **shown)
    in_windows = copy_of("t", query={"limit": 3}, **shown)
    await caught_up.pull(), await filtered.pull(), await in_windows.poll()

    await sql.execute("update t set v = 1 where n < 9; delete from t where n = 12")
    await sql.execute(f"update t set v = 2 where n = 1; {migration}; update t set v = 3 where n % 2 = 1")
    for copy in (caught_up, filtered, in_windows):
        await copy.recover()
        assert copy.rows("n", "v") == await selected(sql, "select n, v from t")

    await sql.execute("update t set v = 9 where n = 2; delete from t where n = 3")
    assert await filtered.recover()
    assert filtered.rows("n", "v") == await selected(sql, "select n, v from t where v < 5")
    assert (await verify(database, *await tracked_tables(database))).entities == 0


async def test_a_composite_key_whose_operators_lie_in_several_schemas_is_compared(
    small_steps, sql, track, database
):
    await sql.execute("""
        create schema kinds; create extension citext schema kinds;
        create table t (shop int, code kinds.citext, primary key (shop, code));
        insert into t select n % 2, (array['A', 'a', 'a'])[n % 3 + 1] || n from generate_series(1, 30) n
    """)
    assert await track("t") == 30
    assert (await verify(database, *await tracked_tables(database))).entities == 0
