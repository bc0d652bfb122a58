"""The results of calls that came with an idempotency key (G14).

A key is claimed by inserting its row, first thing in the calls' own transaction. A repeat that races the
first waits on that row, and then finds either the committed results or, after a rollback, a free key.
"""

import asyncio
import hashlib
import hmac
import logging
from collections.abc import Collection
from datetime import timedelta
from typing import NoReturn

import msgspec
import sqlalchemy as sa
from sqlalchemy import bindparam, func
from sqlalchemy.dialects.postgresql import ARRAY, BYTEA, INTERVAL, insert

from wakeline.database import Connection, Database, Statement, constant
from wakeline.protocol import IdempotencyMismatch, Rejection, SetupError, Unavailable

logger = logging.getLogger("wakeline")

_PRUNING_SECONDS = 3600
_PRUNED_AT_ONCE = 1000

metadata = sa.MetaData(schema="wakeline")

replies = sa.Table(
    "replies",
    metadata,
    sa.Column("key", BYTEA, primary_key=True),
    sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
    sa.Column("request", BYTEA),
    sa.Column("results", BYTEA),
    sa.Column("entities", ARRAY(sa.Text), nullable=False, server_default=sa.text("'{}'")),
    sa.Index("replies_expiry", "expires_at"),
)

_key = bindparam("digest", None, BYTEA)
_CLAIM = Statement(
    insert(replies)
    .values(
        key=_key,
        request=bindparam("asked", None, BYTEA),
        expires_at=func.now() + sa.cast(bindparam("lifetime", None, INTERVAL), INTERVAL),
    )
    .on_conflict_do_nothing()
    .returning(replies.c.key)
)
_READ = Statement(sa.select(replies.c.request, replies.c.results).where(replies.c.key == _key))
_RELEASE = Statement(replies.delete().where(replies.c.key == _key))
_FIND = Statement(
    sa.select(replies.c.key).where(replies.c.key == sa.any_(bindparam("digests", None, ARRAY(BYTEA))))
)
_STORE = Statement(
    replies.update()
    .where(replies.c.key == _key)
    .values(results=bindparam("answered", None, BYTEA), entities=bindparam("held", None, ARRAY(sa.Text)))
)
_expired = sa.select(replies.c.key).where(replies.c.expires_at < func.now()).order_by(replies.c.expires_at)
_PRUNE = Statement(
    replies.delete()
    .where(replies.c.key.in_(_expired.limit(constant(_PRUNED_AT_ONCE)).with_for_update(skip_locked=True)))
    .returning(constant(1))
)


class StoredReply(msgspec.Struct, frozen=True):
    results: bytes | None
    """`None` once `forget` has erased them."""


class IdempotencyKey:
    """Only digests are stored. The request's is keyed, so its values cannot be guessed from the table."""

    def __init__(self, caller: str | None, key: str) -> None:
        self._key = key
        self._digest = _digest_of(caller, key)

    async def claim(self, connection: Connection, request: bytes, lifetime: timedelta) -> StoredReply | None:
        """`None` where the calls have yet to take effect."""
        asked = hmac.digest(self._key.encode(), request, "sha256")
        if await _CLAIM.fetchrow(connection, digest=self._digest, asked=asked, lifetime=lifetime):
            return None
        if (stored := await _READ.fetchrow(connection, digest=self._digest)) is None:
            raise Unavailable("This idempotency-key has just expired. Send the request again.")
        if stored["request"] != asked:
            raise IdempotencyMismatch("This idempotency-key came with another request. Give each its own.")
        return StoredReply(stored["results"])

    async def is_stored(self, database: Database) -> bool:
        """It tries a claim, since a plain read would not wait for a first request that is still running."""
        async with database.transaction() as connection:
            if not await _CLAIM.fetchrow(connection, digest=self._digest, asked=None, lifetime=timedelta()):
                return True
            await _RELEASE.fetch(connection, digest=self._digest)
            return False

    async def store(self, connection: Connection, results: bytes, entities: set[str]) -> None:
        await _STORE.fetch(connection, digest=self._digest, answered=results, held=list(entities))


async def stored_keys(connection: Connection, caller: str | None, keys: Collection[str]) -> list[str]:
    """Those of the caller's keys whose writes this database holds. A restore can take some away."""
    by_digest = {_digest_of(caller, key): key for key in keys}
    found = {row["key"] for row in await _FIND.fetch(connection, digests=list(by_digest))}
    return [key for digest, key in by_digest.items() if digest in found]


def _digest_of(caller: str | None, key: str) -> bytes:
    return hashlib.sha256(msgspec.json.encode([caller, key])).digest()


async def _prune(database: Database) -> None:
    while True:
        async with database.transaction() as connection:
            if len(await _PRUNE.fetch(connection)) < _PRUNED_AT_ONCE:
                return


async def keep_pruning_replies(database: Database) -> NoReturn:
    """Now, and then every hour."""
    while True:
        try:
            await _prune(database)
        except (Rejection, SetupError):
            pass  # Requests and /ready tell of a database that is away or not migrated.
        except Exception:
            logger.exception("Pruning the stored replies failed, and is tried again.")
        await asyncio.sleep(_PRUNING_SECONDS)
