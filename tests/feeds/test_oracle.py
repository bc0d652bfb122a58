"""Random histories of writes, migrations and restores, with Postgres's own SELECT as the oracle."""

import asyncio
import os
import random
from contextlib import suppress
from itertools import count

import asyncpg
import pytest

from tests.support.administration import HOLD_THE_SEAL_LOCK, until_true
from tests.support.feeds import selected
from wakeline.protocol import TokenExpired, Unavailable

IDS = range(1, 8)
SHOWN = ("id", "customer", "status", "total")
DATABASE = ("orders", *(f"wakeline.{name}" for name in ("seals", "inbox", "changes", "lookups", "tables")))
PRUNE = "select wakeline.prune(id, $1, 5000) from wakeline.tables"
QUEUED = "select true from pg_locks where relation = 'orders'::regclass and not granted and pid = $1"
ANOTHER_QUEUED = QUEUED.replace("pid =", "pid <>")
KEY_TYPES = ("smallint", "integer", "bigint", "numeric(6, 1)", "numeric(6, 2)")
ON_THE_KEY = """do $$ begin execute format('{}', (
    select conname from pg_constraint where conrelid = 'orders'::regclass and contype = 'p'
)); end $$"""
ISOLATIONS = ("read committed", "repeatable read", "serializable")
VALUES = {
    "customer": ["'ann'", "'bob'"],
    "status": ["'pending'", "'paid'", "'cancelled'", "null"],
    "total": ["0", "1", "2.0", "2.00", "null"],
    "placed_at": ["'2026-01-01'", "'2026-01-01 00:00:00.000001'", "'2026-02-01'", "null"],
}
COMPARISONS = [
    ("status==paid", "status = 'paid'"),
    ("status!=cancelled", "status is distinct from 'cancelled'"),
    ("status=in=(paid,null)", "(status = 'paid' or status is null)"),
    ("status=out=(paid,pending)", "(status not in ('paid', 'pending') or status is null)"),
    ("total>=1", "total >= 1"),
    ("total==2", "total = 2"),
    ("total!=null", "total is not null"),
    ("customer==ann", "customer = 'ann'"),
    ("id<5", "id < 5"),
]


def random_criteria(rng, depth=2):
    if not depth or rng.random() < 0.5:
        return rng.choice(COMPARISONS)
    (a, a_sql), (b, b_sql) = random_criteria(rng, depth - 1), random_criteria(rng, depth - 1)
    return rng.choice([(f"({a};{b})", f"({a_sql} and {b_sql})"), (f"({a},{b})", f"({a_sql} or {b_sql})")])


def random_write(rng, id, other):
    column = rng.choice(list(VALUES))
    value = rng.choice(VALUES[column])
    upsert = (
        f"insert into orders (id, {column}) values ({id}, {value})"
        f" on conflict (id) do update set {column} = {value}"
    )
    move = f"update orders set id = {other} where id = {id} and {other} not in (select id from orders)"
    return rng.choice([upsert, upsert, upsert, f"delete from orders where id = {id}", move])


class Writer:
    def __init__(self, connection):
        self.connection = connection
        self.ids = set()

    async def act(self, rng, free):
        """One statement. It stays off the rows of other open transactions, so it never waits."""
        try:
            if not self.connection.is_in_transaction():
                await self.connection.execute(f"begin isolation level {rng.choice(ISOLATIONS)}")
            if free and rng.random() < 0.6:
                ids = rng.choice(free), rng.choice(free)
                self.ids.update(ids)
                await self.connection.execute(random_write(rng, *ids))
            else:
                await self.end("commit" if rng.random() < 0.85 else "rollback")
        except (asyncpg.SerializationError, asyncpg.UniqueViolationError):
            await self.end("rollback")

    async def end(self, how):
        self.ids.clear()
        await self.connection.execute(how)


class Reader:
    def __init__(self, rng, copy_of):
        criteria, self.where = random_criteria(rng) if rng.random() < 0.8 else ("", "true")
        path = {"customer": "bob"} if rng.random() < 0.3 else None
        self.where += " and customer = 'bob'" if path else ""
        query = {"criteria": criteria, "sort": rng.choice(["id", "id:desc", "CREATED", "CREATED:desc"])}
        self.copy = copy_of(created="placed_at", output=(*SHOWN, "VERSION"), path=path, query=query)
        self.versions = {}
        self.current_at = None
        self.may_expire = False
        """After a migration of a column that it uses, or a restore."""

    async def act(self, rng, sql):
        limit = rng.choice([1, 1, 2, 3, 10])
        now, first = await sql.fetchval("select clock_timestamp()"), self.copy.token is None
        if not await self.poll(limit, cut=rng.random() < 0.15):
            return
        if first or self.copy.caught_up:
            self.current_at = now
        if self.copy.caught_up:
            self.may_expire = False
            await self.compare(sql)

    async def poll(self, limit, *, cut=False):
        """Whether it stored a reply. One that is cut is asked for again."""
        try:
            parts = await (self.copy.ask if cut else self.copy.poll)(limit=limit)
        except TokenExpired:
            assert self.may_expire, "G9"
            self.copy.entries, self.copy.token, self.current_at = {}, None, None
            self.versions = {id: {"VERSION": known["VERSION"] - 1} for id, known in self.versions.items()}
            return False
        except Unavailable:  # A migration has cut the reply.
            return False
        if cut:
            return False
        ids = [part.get("removed") or part["entry"]["id"] for part in parts]
        assert len(ids) == len(set(ids)), "G6"
        for entry in (part["entry"] for part in parts if "entry" in part):
            known = self.versions.get(entry["id"], entry)
            assert entry["VERSION"] > known["VERSION"] or entry == known, "G7"
            self.versions[entry["id"]] = entry
        return True

    async def compare(self, sql):
        query = f"select id::text, customer, status, total::text from orders where {self.where}"
        assert self.copy.rows(*SHOWN) == await selected(sql, query), "diverged"


class Admin:
    """Migrates, while no writer has a transaction open. No feed uses the spare columns."""

    def __init__(self, rng, sql, copy_of):
        self.rng, self.sql, self.copy_of = rng, sql, copy_of
        self.spares = []
        self.backup = None

    def write_spare(self):
        name = self.rng.choice(self.spares or ["id"])
        return f"update orders set {name} = {name if name == 'id' else self.rng.randrange(10**6)}"

    def alter_spare(self):
        rng, free = self.rng, sorted({"x", "y", "z"} - {*self.spares})
        action = rng.choice(["add"] * bool(free) + ["drop", "drop", "retype", "rename"] * bool(self.spares))
        if action == "add":
            self.spares.append(rng.choice(free))
            default = rng.choice(["null", "7", "random()"])
            return f"alter table orders add {self.spares[-1]} int default {default}"
        name = self.spares.pop(rng.randrange(len(self.spares)))
        if action == "drop":
            return f"alter table orders drop {name}"
        if action == "rename" and free:
            self.spares.append(rng.choice(free))
            return f"alter table orders rename {name} to {self.spares[-1]}"
        self.spares.append(name)
        return f"alter table orders alter {name} type bigint using {name} + 1"

    async def migrate(self, readers):
        rng, id = self.rng, self.rng.choice(IDS)
        behind_the_back = [
            f"create temp table saved on commit drop as select * from orders where id <> {id};"
            "truncate orders; insert into orders select * from saved",
            f"alter table orders disable trigger user; {random_write(rng, id, rng.choice(IDS))};"
            "alter table orders enable trigger user",
            "create table next (like orders including all); insert into next select * from orders;"
            f"delete from next where id = {id}; drop table orders; alter table next rename to orders",
        ]
        in_bulk = [
            "insert into orders (id) select generate_series(100, 111) on conflict do nothing",
            "update orders set total = 0; update orders set total = 1 where id % 2 = 0",
            "update orders set id = id + 1000; update orders set id = id - 1000",
            "delete from orders where id >= 100",
        ]
        steps = [
            rng.choice([self.alter_spare, self.alter_spare, self.write_spare, lambda: rng.choice(in_bulk)])()
            for _ in range(rng.randint(1, 3))
        ]
        if rng.random() < 0.3:
            steps.insert(rng.randint(0, len(steps)), ON_THE_KEY.format("cluster orders using %I"))
        if rng.random() < 0.3:
            steps += rng.choice(behind_the_back), "select wakeline.track('orders')"
        elif rng.random() < 0.15:
            steps.append("alter table orders alter total type numeric using 2 - total")
            for reader in readers:
                reader.may_expire = True
        await self.sql.execute(";".join(steps))

    async def change_the_key(self, readers):
        """Its type and so its spelling, its values, or for a while its column."""
        rng = self.rng
        for reader in readers:
            reader.may_expire = True
        if rng.random() < 0.3:
            drop_key = ON_THE_KEY.format("alter table orders drop constraint %I")
            await self.sql.execute(
                f"{drop_key}; alter table orders add uid uuid primary key default gen_random_uuid()"
            )
            await self.sql.execute("update orders set total = 1 where id = 1")
            await self.copy_of(output=("VERSION",)).ask(limit=1)
            await self.sql.execute("alter table orders drop uid, add primary key (id)")
        else:
            value = rng.choice(["id", "case when id < 8 then 8 - id else id end"])
            await self.sql.execute(f"alter table orders alter id type {rng.choice(KEY_TYPES)} using {value}")

    async def race(self, reader, connections):
        """Two commits, a window and a migration, each queued behind the one before, and only then a seal."""
        first, second, migrator = connections
        await first.execute(f"begin; lock table orders; {self.write_spare()}")
        await migrator.execute(f"begin; {HOLD_THE_SEAL_LOCK}")
        writing = asyncio.create_task(
            second.execute(f"begin; lock table orders; {self.write_spare()}; commit")
        )
        await until_true(self.sql, QUEUED, second.get_server_pid())
        reading = asyncio.create_task(reader.poll(10))
        with suppress(TimeoutError):  # A reader that needs a seal first waits for that lock instead.
            async with asyncio.timeout(3):
                await until_true(self.sql, ANOTHER_QUEUED, second.get_server_pid())
        migrating = asyncio.create_task(migrator.execute(f"lock table orders; {self.alter_spare()}; commit"))
        await until_true(self.sql, QUEUED, migrator.get_server_pid())
        await first.execute("commit")
        await asyncio.gather(writing, reading, migrating)

    async def back_up_or_restore(self, readers):
        """As a whole backup of the database does, while the table's columns stay the same."""
        layout = await self.sql.fetchval("select layout from wakeline.tables")
        if self.backup != (layout, self.spares):
            self.backup = layout, list(self.spares)
            copies = (f"create table backup.t{n} as table {name}" for n, name in enumerate(DATABASE))
            await self.sql.execute(
                f"begin isolation level repeatable read; drop schema if exists backup cascade;"
                f"create schema backup; {';'.join(copies)}; commit"
            )
            return
        await self.sql.execute(
            f"{HOLD_THE_SEAL_LOCK}; update backup.t1 set snapshot = null;"
            + ";".join(
                f"delete from {name}; insert into {name} overriding system value table backup.t{n}"
                for n, name in enumerate(DATABASE)
            )
        )
        for reader in readers:
            reader.may_expire, reader.versions = True, {}


async def run_history(seed, sql, connect, copy_of, *, administered=True):
    rng = random.Random(seed)
    writers = [Writer(await connect()) for _ in range(3)]
    readers = [Reader(rng, copy_of) for _ in range(5)]
    admin = Admin(rng, sql, copy_of)
    for _ in range(500):
        chance = rng.random()
        if chance < 0.52:
            writer = rng.choice(writers)
            taken = {id for other in writers if other is not writer for id in other.ids}
            await writer.act(rng, [id for id in IDS if id not in taken])
        elif chance < 0.89:
            await rng.choice(readers).act(rng, sql)
        elif chance < 0.9:
            readers[rng.randrange(len(readers))] = Reader(rng, copy_of)
        elif chance < 0.93:
            if times := [reader.current_at for reader in readers if reader.current_at]:
                await sql.execute(PRUNE, min(times))  # The shortest retention that covers them all.
        elif administered:
            for writer in writers:
                await writer.end("rollback")
            if chance < 0.965:
                await (admin.migrate if rng.random() < 0.8 else admin.change_the_key)(readers)
                continue
            fresh = readers[rng.randrange(len(readers))] = Reader(rng, copy_of)
            await copy_of().ask(limit=1)  # It uses every column, so it leaves none settling.
            await fresh.copy.ask(limit=1)  # Leaves nothing unsealed.
            if chance < 0.985:
                fresh.current_at = await sql.fetchval("select clock_timestamp()")
                await admin.race(fresh, [writer.connection for writer in writers])
            else:
                await admin.back_up_or_restore(readers)
    for writer in writers:
        await writer.end("rollback")
    for reader in readers:
        while not (await reader.poll(10) and reader.copy.caught_up):
            pass
        await reader.compare(sql)


@pytest.mark.parametrize("seed", range(int(os.environ.get("WAKELINE_TEST_SEEDS", 3))))
@pytest.mark.usefixtures("upkeep")
async def test_every_caught_up_copy_equals_its_select(small_steps, orders, sql, connect, copy_of, seed):
    """G1, G2, G5 to G10"""
    await run_history(seed, sql, connect, copy_of)
    assert await sql.fetchval("select horizon from wakeline.tables") > 0


async def test_the_oracle_catches_a_plain_sequence_cursor(orders, sql, connect, copy_of):
    """Plants the usual design, which resumes after the highest sequence number that it has seen."""
    pending = await sql.fetchval("select pg_get_functiondef('wakeline.writes'::regproc)")
    planted = pending.replace(
        "i.ctid = any(taken)", "i.ctid = any(taken) and i.seq > (select seq from public.seen)"
    )
    assert planted != pending
    await sql.execute(
        """
        create table seen as select 0::bigint as seq;
        create function advance() returns trigger language plpgsql as $$
            begin update public.seen set seq = greatest(seq, old.seq); return null; end $$;
        create trigger advance after delete on wakeline.inbox for each row execute function advance();
        """
        + planted
    )
    with pytest.raises(AssertionError, match="diverged|G7"):
        await run_history(0, sql, connect, copy_of, administered=False)


@pytest.mark.usefixtures("upkeep")
async def test_no_copy_shows_half_a_transaction_while_writers_race(orders, sql, connect, copy_of):
    """G3. Each transaction moves an amount between two rows, so the sum stays 0."""
    await sql.execute("insert into orders (id) select generate_series(1, 12)")

    async def write(seed):
        rng, connection = random.Random(seed), await connect()
        for turn in count():
            if turn >= 60 and len(seen) > 2:
                return
            low, high = sorted(rng.sample(range(1, 13), 2))
            try:
                async with connection.transaction(isolation=rng.choice(ISOLATIONS).replace(" ", "_")):
                    await connection.execute("update orders set total = total - 1 where id = $1", low)
                    await connection.execute("select pg_sleep($1)", rng.random() / 200)
                    await connection.execute("update orders set total = total + 1 where id = $1", high)
            except asyncpg.SerializationError:
                continue

    async def read(limit):
        copy = copy_of(query={"limit": limit})
        while True:
            finished = writing.done()
            await copy.pull()
            assert sum(int(total) for (total,) in copy.rows("total")) == 0
            if not finished:
                seen.add(tuple(copy.rows("id", "total")))
            if finished:
                assert copy.rows("id", "total") == await selected(
                    await connect(), "select id::text, total::text from orders"
                )
                return

    seen = set()  # The writers go on until the readers have seen them at work.
    writing = asyncio.gather(*map(write, range(6)))
    await asyncio.gather(*map(read, (1, 5, 100)))
    await writing
