"""Migrations, restores and bulk writes. Only those of the coupons' key may expire a token."""

import asyncio
from contextlib import AsyncExitStack, suppress
from itertools import cycle

from tests.soak.writers import DATABASE_TROUBLE
from tests.support.administration import HOLD_THE_SEAL_LOCK, connected, until_true

_BULK_ROWS = 3000
_QUEUED = """
    select count(*) >= $1 from pg_locks
    where relation = 'accounts'::regclass and not granted and mode ~ '^Access'
"""
_SPARE = "alter table accounts add if not exists spare integer default 0"
_WORK = {
    "columns added and filled": f"{_SPARE}; update accounts set spare = id",
    "columns renamed": f"{_SPARE}, drop if exists other; alter table accounts rename spare to other",
    "columns rewritten": f"{_SPARE}; alter table accounts alter spare type bigint using spare + 1",
    "tables vacuumed in full": "vacuum full accounts",
    "bulk inserts": f"insert into accounts select generate_series(1001, {1000 + _BULK_ROWS}), 'vault'"
    " on conflict (id) do update set balance = accounts.balance + 1",
    "bulk deletes": "delete from accounts where branch = 'vault'",
    "tables reloaded": "lock table accounts; create temp table saved on commit drop as table accounts;"
    "truncate accounts; insert into accounts table saved",
    "tables restored": "lock table accounts; create table restored (like accounts including all);"
    "insert into restored table accounts; drop table accounts; alter table restored rename to accounts;"
    "select wakeline.track('accounts')",
}
_OTHER_KEY = "alter table coupons drop constraint coupons_pkey, add primary key"
_KEYS = (
    f"{_OTHER_KEY} (uid)",
    f"{_OTHER_KEY} (code); alter table coupons alter code type text using 'no_' || number",
    "alter table coupons alter code type numeric(6, 2) using number",
    f"{_OTHER_KEY} (branch, code); alter table coupons alter code type integer using 100 - number",
)


class Admin:
    def __init__(self, url, chance, tally, new_reader):
        self._url = url
        self._chance = chance
        self._tally = tally
        self._new_reader = new_reader
        self.tried_everything = False

    async def keep_working(self, pause_seconds):
        while True:
            for name in self._chance.sample([*_WORK, None], len(_WORK) + 1):
                await asyncio.sleep(self._chance.uniform(0.2, 0.8) * pause_seconds)
                with suppress(*DATABASE_TROUBLE):
                    async with connected(self._url) as sql:
                        await (sql.execute(_WORK[name]) if name else self._drop_behind_a_window(sql))
                    self._tally.count(f"administration: {name or 'columns dropped behind a window'}")
            self.tried_everything = True

    async def keep_changing_keys(self, readers, pause_seconds):
        """Its column, its type and its spelling."""
        for migration in cycle(_KEYS):
            await asyncio.sleep(pause_seconds * 2)
            for reader in readers:
                reader.may_read_again += 1
            with suppress(*DATABASE_TROUBLE):
                async with connected(self._url) as sql:
                    await sql.execute(migration)
                self._tally.count("administration: keys changed")

    async def _drop_behind_a_window(self, sql):
        """Two commits, a first window and the drop queue behind one another, and only then comes a seal."""
        reader = await self._new_reader()
        async with AsyncExitStack() as exits:
            first, second, migrator = [
                await exits.enter_async_context(connected(self._url)) for _ in range(3)
            ]
            await first.execute(_SPARE)
            await (await self._new_reader()).catch_up()
            await first.execute("begin; lock table accounts")
            await asyncio.sleep(1.5)  # A server seals what has been written so far.
            await first.execute("update accounts set spare = -1 where branch <> 'vault'")
            await migrator.execute(f"begin; {HOLD_THE_SEAL_LOCK} where table_name = 'accounts'")
            queued = []
            try:
                for step in (
                    lambda: second.execute(
                        "begin; lock table accounts; update accounts set spare = -2; commit"
                    ),
                    reader.catch_up,
                    lambda: migrator.execute("alter table accounts drop spare; commit"),
                ):
                    queued.append(asyncio.create_task(step()))
                    with suppress(TimeoutError):  # The reader may be at a standby.
                        await asyncio.wait_for(until_true(sql, _QUEUED, len(queued)), 1)
                await first.execute("commit")
                await asyncio.gather(*queued)
            finally:
                for task in queued:
                    task.cancel()
                await asyncio.gather(*queued, return_exceptions=True)
        await asyncio.sleep(0.5)
        await reader.catch_up()
