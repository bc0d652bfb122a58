"""Writers, in SQL and over HTTP. Every write leaves a receipt, by which its fate is known afterwards."""

import asyncio
from itertools import count

import asyncpg

from tests.soak.bank import BRANCHES, COUPONS, MOST_ACCOUNTS
from wakeline.client import ConnectionLost, Rejection

DATABASE_TROUBLE = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)

_ISOLATIONS = ("read_committed", "read_committed", "repeatable_read", "serializable")


class Writers:
    def __init__(self, tally):
        self._tally = tally
        self.acknowledged = []
        self.rolled_back = []

    async def in_sql(self, name, chance, database_url):
        receipts = (f"{name}-{number}" for number in count())
        while True:
            try:
                connection = await asyncpg.connect(database_url)
                try:
                    while True:
                        await self._transact(connection, chance, name, next(receipts))
                        await asyncio.sleep(chance.uniform(0, 0.1))
                finally:
                    connection.terminate()
            except DATABASE_TROUBLE:
                await asyncio.sleep(0.1)

    async def over_http(self, name, chance, client):
        for number in count():
            receipt = f"{name}-{number}"
            try:
                await client.call("POST", "/receipts", body={"id": receipt, "writer": name})
            except (ConnectionLost, Rejection) as error:
                self._tally.count("writes over HTTP, failed")
                expected = isinstance(error, ConnectionLost) or error.code == "UNAVAILABLE"
                self._tally.require(expected, f"A write was answered with {error!r}.")
            else:
                self._tally.count("writes over HTTP, acknowledged")
                self.acknowledged.append(receipt)
            await asyncio.sleep(chance.uniform(0, 0.2))

    async def _transact(self, connection, chance, name, receipt):
        transaction = connection.transaction(isolation=chance.choice(_ISOLATIONS))
        await transaction.start()
        try:
            await connection.execute("insert into receipts values ($1, $2)", receipt, name)
            for _ in range(chance.randint(1, 3)):
                await _move_money(connection, chance)
                # Commits then come in another order than their writes, some of them much later.
                await asyncio.sleep(chance.choices([0, 0.02, 1], [80, 19, 1])[0])
            if chance.random() < 0.2:
                await _reorganize(connection, chance)
            if chance.random() < 0.3:
                await _trade_coupons(connection, chance)
            keep = chance.random() > 0.1
        except (
            asyncpg.TransactionRollbackError,
            asyncpg.UniqueViolationError,
            asyncpg.LockNotAvailableError,
        ):
            keep = False
        if keep:
            await transaction.commit()
            self.acknowledged.append(receipt)
        else:
            self.rolled_back.append(receipt)
            await transaction.rollback()
        self._tally.count(f"transactions in SQL, {'acknowledged' if keep else 'rolled back'}")


async def _move_money(connection, chance):
    """Ids are few, so that they are deleted and inserted again."""
    branch, some_id = chance.choice(BRANCHES), chance.randint(1, MOST_ACCOUNTS)
    pair = await connection.fetch(
        "select id, balance from accounts where branch = $1"
        " order by (id + $2) % $3 limit 2 for update skip locked",
        *(branch, chance.randrange(MOST_ACCOUNTS), MOST_ACCOUNTS),
    )
    action = chance.choices(["transfer", "open", "close", "relocate", "renumber"], [6, 3, 1, 1, 1])[0]
    if action == "open" or len(pair) < 2:
        await connection.execute(
            "insert into accounts values ($1, $2) on conflict do nothing", some_id, branch
        )
        return
    (payer, balance), (payee, _) = pair
    amount = chance.randint(1, 100) if action == "transfer" else balance
    for id, change in ((payer, -amount), (payee, amount)):
        await connection.execute("update accounts set balance = balance + $2 where id = $1", id, change)
    if action == "close":
        await connection.execute("delete from accounts where id = $1", payer)
    elif action == "relocate":
        await connection.execute(
            "update accounts set branch = $2 where id = $1", payer, chance.choice(BRANCHES)
        )
    elif action == "renumber":
        await connection.execute(
            "update accounts set id = $2 where id = $1 and not exists (select from accounts where id = $2)",
            *(payee, some_id),
        )


async def _trade_coupons(connection, chance):
    """By their numbers, since their key keeps changing."""
    await connection.execute(
        "update coupons set balance = balance + case number when $1 then 1 else -1 end"
        " where number in ($1, $2)",
        *chance.sample(range(1, COUPONS + 1), 2),
    )


async def _reorganize(connection, chance):
    change = chance.choice(
        [
            "update branches set region = (region + 1) % 3 where name = $1",
            "insert into tellers values ($1, 'ann') on conflict do nothing",
            "delete from tellers where branch = $1",
        ]
    )
    await connection.execute(change, chance.choice(BRANCHES))
