"""The same random SQL on a tracked table and on an untracked twin. Nothing may tell them apart (G16)."""

import io
import os
import random

import asyncpg
import pytest

from tests.support.feeds import selected

TABLES = """
    create type mood as enum ('calm', 'cross');
    create table items (
        id serial primary key, n int default 0 check (n < 1000), note text, mood mood default 'calm',
        due timestamptz default '2026-03-01 01:02:03+00', span interval default '1 day 2 hours',
        share float default 0.1::float + 0.2, bytes bytea default 'ab', body json,
        twice int generated always as (n * 2) stored
    ) {partitions};
    create table lines (id int);
    create table audit (id int generated always as identity, what text);
    create sequence spare start 5000;

    create function before_write() returns trigger language plpgsql as $$ begin
        if new.n = 13 then raise 'unlucky at %', new.due using errcode = 'U0013'; end if;
        if new.n = 14 then return null; end if;
        new.note := coalesce(new.note, new.due::text);
        return new;
    end $$;
    create function after_write() returns trigger language plpgsql as $$ begin
        insert into audit (what) values (concat_ws(' ', new.due, current_user, pg_trigger_depth()));
        raise notice 'wrote % with %', new.id, lastval();
        update items set n = n + 1 where id = new.id + 1 and new.n = 21;
        return null;
    end $$;
    create trigger before_write before insert or update on items for each row execute function before_write();
    create trigger a_first after update on items for each row
        when (new.n % 7 = 0) execute function after_write();
    create trigger z_last after insert on items for each row
        when (new.n % 5 = 1) execute function after_write();

    create function state() returns text language plpgsql as $$
    declare last text; begin
        begin last := lastval(); exception when others then last := sqlerrm; end;
        return concat_ws(' ', last, current_user, random(), now()::date - current_date, (
            select string_agg(current_setting(name), ' ') from unnest('{{{settings}}}'::text[]) name
        ));
    end $$;
    select setseed(0.5);
    -- Rows are then met in the order of their ids, wherever they lie on the disk.
    set enable_seqscan = off; set enable_bitmapscan = off; set enable_hashjoin = off;
"""
PARTITIONS = """
    partition by range (id);
    create table low partition of items for values from (minvalue) to (8);
    create table high partition of items default
"""
SETTINGS = {
    "timezone": ["America/Los_Angeles", "Asia/Kolkata"],
    "datestyle": ["German", "SQL, DMY"],
    "intervalstyle": ["sql_standard", "postgres_verbose"],
    "extra_float_digits": ["-3", "0"],
    "bytea_output": ["escape", "hex"],
    "array_nulls": ["off", "on"],
    "transform_null_equals": ["on", "off"],
    "quote_all_identifiers": ["on", "off"],
    "session_replication_role": ["replica", "origin", "origin", "origin"],
    "default_transaction_isolation": ["serializable", "repeatable read", "read committed"],
    "jit": ["off"],
}
SELECT = """
    select id::text, n, note, mood::text, twice, share, to_jsonb(due at time zone 'UTC') #>> '{}' || '+00:00'
    from items
"""
SHOWN = ("id", "n", "note", "mood", "twice", "share", "due")
MERGE_BESIDE_A_CTE = """
    with added as (insert into items (n) values (1))
    merge into items using (values ({id})) given(id) on items.id = given.id
    when not matched then insert (id) values (given.id)
"""


def random_statement(rng, version, role):
    id, other, n = (
        rng.randint(1, 14),
        rng.randint(1, 14),
        rng.choice([0, 1, 2, 6, 7, 11, 13, 14, 21, 28, 1000]),
    )
    name = rng.choice(list(SETTINGS))
    writes = [
        f"insert into items (n) values ({n}) returning items::text",
        f"insert into items (n) values ({n}); insert into lines values (lastval())",
        f"insert into items (id, n) values ({id}, {n}), ({other}, 2) on conflict do nothing returning id",
        f"insert into items (id) values ({id}) on conflict (id) do update set n = {n} returning items::text",
        rf"""insert into items (body) values ('"\u0000"'), ('[{n}]') returning body::text""",
        f"update items set n = {n}, due = due + span where id > 0 and id % 3 = {id % 3} returning due::text",
        f"update items set id = {other}, mood = 'cross' where id = {id}",
        f"delete from items where id >= {id} and id not between {id + 1} and 40 returning items::text",
        f"with gone as (delete from items where id < {id} returning n) insert into items (n) table gone",
        f"with a as (update items set n = {n} where id = {id}) insert into lines values (lastval())",
        f"do $$ begin insert into items (id) values ({id}); raise notice '%', found;"
        " exception when unique_violation then delete from items where id = lastval(); end $$",
        ("items", f"{n}\tcopied\n7\t\\N\n"),
    ]
    if version >= 15:
        merge = (
            f"merge into items using (values ({id}), ({id + 20})) given(id) on items.id = given.id"
            f" when matched and n = 0 then delete when matched then update set n = {n}"
            " when not matched then insert (id) values (given.id)"
        )
        writes += [merge, MERGE_BESIDE_A_CTE.format(id=id + 20)]
    others = [
        *("begin", "commit", "commit", "rollback", "savepoint s", "rollback to s", "release s"),
        *(f"set role {role}", "reset role", "reset role", "discard sequences", "select nextval('spare')"),
        f"set {rng.choice(['', 'local'])} {name} = '{rng.choice(SETTINGS[name])}'",
        f"set {name} = '{rng.choice(SETTINGS[name])}'",
        "select currval('items_id_seq'), lastval()",
        "select items::text from items order by id",
    ]
    return "truncate items" if rng.random() < 0.005 else rng.choice(rng.choice([writes, others]))


class Session:
    def __init__(self, connection):
        self.connection, self._notices = connection, []
        connection.add_log_listener(lambda _, notice: self._notices.append(notice.message))

    async def outcome(self, statement):
        """All that the session can see of a statement."""
        result, state = await self._answer(statement), await self._answer("select state()")
        notices, self._notices = self._notices, []
        return result, state, notices

    async def _answer(self, statement):
        try:
            if isinstance(statement, tuple):
                table, rows = statement
                source = io.BytesIO(rows.encode())
                return await self.connection.copy_to_table(table, source=source, columns=["n", "note"])
            if statement.startswith("select") or " returning " in statement.rpartition(") insert")[2]:
                return [tuple(row) for row in await self.connection.fetch(statement)]
            return await self.connection.execute(statement)
        except asyncpg.PostgresError as error:
            return error.sqlstate, error.message, error.detail


@pytest.fixture
async def twins(sql, connect, track):
    """Makes a session on each of two equal schemas, and tracks the first. `role` may only write."""
    role, sessions = await sql.fetchval("select 'writer_' || current_database()"), []
    await sql.execute(f"create role {role}; set search_path = tracked")

    async def make(partitions=""):
        for schema in ("tracked", "untracked"):
            sessions.append(Session(await connect()))
            await sessions[-1].connection.execute(f"""
                create schema {schema}; set search_path = {schema}; grant usage on schema {schema} to {role};
                {TABLES.format(partitions=partitions, settings=",".join(SETTINGS))}
                grant select, insert, update, delete on all tables in schema {schema} to {role};
                grant usage on all sequences in schema {schema} to {role}
            """)
        await track("tracked.items")
        return sessions

    make.role = role
    yield make
    for session in sessions:
        await session.connection.close()
    await sql.execute(f"drop owned by {role}; drop role {role}")


async def run_on_both(sessions, statement):
    tracked, untracked = [await session.outcome(statement) for session in sessions]
    assert tracked == untracked, statement
    return tracked[0]


async def assert_the_copy_equals_the_table(copy, sql):
    await copy.pull()
    assert copy.rows(*SHOWN) == await selected(sql, SELECT)


@pytest.mark.parametrize("partitions", ["", PARTITIONS], ids=["plain", "partitioned"])
@pytest.mark.parametrize("seed", range(int(os.environ.get("WAKELINE_TEST_SEEDS", 2))))
@pytest.mark.usefixtures("upkeep")
async def test_random_sql_cannot_tell_a_tracked_table_from_its_twin(twins, sql, copy_of, partitions, seed):
    rng, sessions, copy = random.Random(seed), await twins(partitions), copy_of("tracked.items")
    for _ in range(400):
        await run_on_both(sessions, random_statement(rng, sql.get_server_version().major, twins.role))
        failed = isinstance(await run_on_both(sessions, "select 1"), tuple)
        if failed and await run_on_both(sessions, "rollback to s") != "ROLLBACK":
            await run_on_both(sessions, "rollback")
        if not sessions[0].connection.is_in_transaction() and rng.random() < 0.1:
            await assert_the_copy_equals_the_table(copy, sql)
    await run_on_both(sessions, "commit")
    for table in ("items", "lines", "audit"):
        await run_on_both(sessions, f"select t::text from {table} t order by id")
    await assert_the_copy_equals_the_table(copy, sql)
    assert await sql.fetchval("select count(*) from audit") > 0


@pytest.mark.parametrize("as_writer", [False, True])
async def test_a_line_lands_on_the_order_that_lastval_names(twins, as_writer):
    sessions = await twins()
    await run_on_both(sessions, "select setval('items_id_seq', 70)")
    await run_on_both(sessions, f"set role {twins.role if as_writer else 'none'}")
    await run_on_both(sessions, "insert into items default values; insert into lines values (lastval())")
    assert await run_on_both(sessions, "select id from lines") == [(71,)]


async def test_a_row_that_is_merged_beside_a_cte_arrives(twins, sql, copy_of):
    """Some minor releases, such as 17.6, leave it out of a trigger's transition table."""
    if sql.get_server_version().major < 15:
        pytest.skip("MERGE came with PostgreSQL 15")
    (session, _), copy = await twins(), copy_of("tracked.items")
    await copy.pull()
    await session.connection.execute(MERGE_BESIDE_A_CTE.format(id=9))
    await copy.pull()
    assert sorted(copy.entries) == ["1", "9"]


async def test_a_bulk_insert_needs_no_temporary_file(twins):
    sessions = await twins()
    await run_on_both(sessions, "set temp_file_limit = '100kB'; set work_mem = '64kB'")
    rows = "generate_series(1, 60) a, generate_series(1, 50) b"
    bulk = f"insert into items (note) select repeat('x', 200) from {rows}"
    assert await run_on_both(sessions, bulk) == "INSERT 0 3000"
