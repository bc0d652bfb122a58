"""The messages that carry stateful calls to and from one process.

They are polled for, since a pooler in transaction mode delivers no NOTIFY: quickly just after an
exchange, and less and less often while nothing happens. A message is deleted as it is read, so it arrives
at most once, and one that has outlived its sender's patience never does.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any, Self

import sqlalchemy as sa
from sqlalchemy import bindparam, func
from sqlalchemy.dialects.postgresql import BYTEA, INTERVAL, insert

from wakeline.database import Database, Statement
from wakeline.protocol import Rejection, SetupError

logger = logging.getLogger("wakeline")

_SHORTEST_PAUSE_SECONDS = 0.002
_LONGEST_PAUSE_SECONDS = 0.1
_RETRY_SECONDS = 0.5
_ANNOUNCE_SECONDS = 10
_STATEMENT_SECONDS = 10
_CLOSING_SECONDS = 3
_FORGOTTEN_AFTER = timedelta(seconds=60)

metadata = sa.MetaData(schema="wakeline")

instances = sa.Table(
    "instances",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
)
messages = sa.Table(
    "messages",
    metadata,
    sa.Column("recipient", sa.Text, primary_key=True),
    sa.Column("seq", sa.BigInteger, sa.Identity(always=True), primary_key=True),
    sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
    sa.Column("body", BYTEA, nullable=False),
    prefixes=["UNLOGGED"],
)

_name = bindparam("instance", None, sa.Text)
_expiry = func.now() + sa.cast(bindparam("lifetime", _FORGOTTEN_AFTER, INTERVAL), INTERVAL)
_alive = sa.exists().where(instances.c.name == _name, instances.c.expires_at > func.now())
_message = sa.select(_name, _expiry, bindparam("message", None, BYTEA)).where(_alive)

_ANNOUNCE = Statement(
    insert(instances)
    .values(name=_name, expires_at=_expiry)
    .on_conflict_do_update(index_elements=["name"], set_={"expires_at": _expiry})
    .returning(instances.c.name)
)
_WITHDRAW = Statement(instances.delete().where(instances.c.name == _name))
_SWEEPS = [
    Statement(table.delete().where(table.c.expires_at < func.now())) for table in (instances, messages)
]
_SEND = Statement(
    messages.insert().from_select(["recipient", "expires_at", "body"], _message).returning(messages.c.seq)
)
_RECEIVE = Statement(
    messages.delete()
    .where(messages.c.recipient == _name, messages.c.expires_at > func.now())
    .returning(messages.c.seq, messages.c.body)
)


class Mailbox:
    def __init__(self, database: Database, name: str, deliver: Callable[[bytes], None]) -> None:
        self._database = database
        self._name = name
        self._deliver = deliver
        self._announce_at = 0.0
        self._failing = False
        self._closing = False
        self._stirred = asyncio.Event()

    async def __aenter__(self) -> Self:
        await self._poll()  # The name must be known before an operation can give it out.
        self._polling = asyncio.create_task(self._keep_polling())
        return self

    async def __aexit__(self, *_: object) -> None:
        """Whatever was sent before the name was given up is still delivered, so that it can be answered."""
        self._closing = True
        self._stirred.set()
        with suppress(Rejection, SetupError, TimeoutError):
            async with asyncio.timeout(_CLOSING_SECONDS):
                await self._polling
                await self._run(_WITHDRAW, instance=self._name)
                await self._receive()

    async def send(self, recipient: str, message: bytes, lifetime: timedelta) -> bool:
        """Whether the recipient is alive."""
        rows = await self._run(_SEND, instance=recipient, message=message, lifetime=lifetime)
        self._stirred.set()
        return bool(rows)

    async def _keep_polling(self) -> None:
        pause = _LONGEST_PAUSE_SECONDS
        while not self._closing:
            with suppress(TimeoutError):
                async with asyncio.timeout(_RETRY_SECONDS if self._failing else pause):
                    await self._stirred.wait()
            busy = self._stirred.is_set()
            self._stirred.clear()
            busy |= await self._poll()
            pause = _SHORTEST_PAUSE_SECONDS if busy else min(pause * 1.25, _LONGEST_PAUSE_SECONDS)

    async def _poll(self) -> bool:
        try:
            if self._failing or time.monotonic() >= self._announce_at:
                await self._announce()
            received = await self._receive()
        except Exception as error:
            if not self._failing:
                logger.warning("Stateful calls cannot reach this process for now: %s", error)
            self._failing = True
            return False
        self._failing = False
        return received

    async def _receive(self) -> bool:
        rows = await self._run(_RECEIVE, instance=self._name)
        for _, message in sorted(map(tuple, rows)):
            self._deliver(message)
        return bool(rows)

    async def _announce(self) -> None:
        await self._run(_ANNOUNCE, instance=self._name)
        for sweep in _SWEEPS:
            await self._run(sweep)
        self._announce_at = time.monotonic() + _ANNOUNCE_SECONDS

    async def _run(self, statement: Statement, **values: object) -> list[Any]:
        async with self._database.autocommit() as connection, asyncio.timeout(_STATEMENT_SECONDS):
            return await statement.fetch(connection, **values)
