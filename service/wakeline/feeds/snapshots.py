"""A snapshot that is known to be fit for a token and a cut: the standby's if that will do."""

import time
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

import asyncpg

from wakeline.changelog import Changelog, Head, Seal, SnapshotCheck
from wakeline.database import Connection, Database
from wakeline.feeds.tokens import expired
from wakeline.protocol import Rejection, SetupError, TokenExpired, Unavailable

T = TypeVar("T")

_Read: TypeAlias = Callable[[Connection, Sequence[SnapshotCheck]], Awaitable[T]]

_STANDBY_REST_SECONDS = 5


class Moved(Unavailable):
    """The snapshot is not the one that the cut describes. A newer cut will do."""

    def __init__(self) -> None:
        super().__init__("The table is being migrated. Try again shortly.")


class _AtPosition(Protocol):
    @property
    def position(self) -> int: ...


class Needs(NamedTuple):
    """What a read needs of the changelog, for each of its tables."""

    heads: Sequence[Head]
    oldest: Sequence[_AtPosition]
    """The changes after these are read."""
    witnesses: Sequence[Seal]
    of_token: bool = True
    """Else the read begins at the heads, and newer ones will do."""
    past_states: bool = True
    """It looks at images that later ones have replaced."""
    rows: bool = True
    """It reads the tables themselves."""
    sends_unsealed: bool = False
    """It sends rows that are newer than the heads. Those must be sealed afterwards, which no standby can."""

    def refusal(self) -> Rejection | None:
        """What the heads alone tell. A witness that is older than its head is looked up in the snapshot."""
        for witness, head in zip(self.witnesses, self.heads, strict=True):
            if witness != head.seal and witness.position >= head.seal.position:
                return _another_history()
        return self._lost(self.heads)

    def objection(self, checks: Sequence[SnapshotCheck]) -> Rejection | None:
        if not all(each.fits and (each.settled or not self.rows) for each in checks):
            return Moved()
        return self._lost(checks) or (None if all(each.witnessed for each in checks) else _another_history())

    def _lost(self, states: Sequence[Head | SnapshotCheck]) -> Rejection | None:
        for oldest, state in zip(self.oldest, states, strict=True):
            if oldest.position < state.horizon:
                return (
                    expired("pruned", "Changes after the token have been pruned.")
                    if self.of_token
                    else Moved()
                )
            if oldest.position < state.forgotten and self.past_states:
                return (
                    expired("forgotten", "Past states that the token needs have been erased.")
                    if self.of_token
                    else Moved()
                )
        return None


class Snapshots:
    def __init__(self, changelog: Changelog) -> None:
        self.changelog = changelog
        self._standby_rests_until = 0.0

    async def read(self, needs: Needs, read: Callable[[Connection], Awaitable[T]]) -> T:
        return await self.read_with_checks(needs, lambda connection, _: read(connection))

    async def read_with_checks(self, needs: Needs, read: _Read[T]) -> T:
        database = self.changelog.database
        if database.standby and time.monotonic() >= self._standby_rests_until:
            if self._standby_rests_until:  # One read finds out whether it is back, and no other waits.
                self._standby_rests_until = time.monotonic() + database.max_query_seconds
            try:
                result = await self._read(database.standby, needs, read)
            except (Rejection, SetupError, asyncpg.PostgresError):
                self._standby_rests_until = time.monotonic() + _STANDBY_REST_SECONDS
            else:
                self._standby_rests_until = 0.0
                if not isinstance(result, Rejection):  # A standby may merely lag. Only the primary refuses.
                    return result
        try:
            result = await self._read(database, needs, read)
        except (asyncpg.UndefinedTableError, asyncpg.InvalidCachedStatementError):
            raise Moved from None
        if isinstance(result, Rejection):
            raise result
        return result

    async def _read(self, database: Database, needs: Needs, read: _Read[T]) -> T | Rejection:
        async with database.snapshot(
            *(head.table.quoted for head in needs.heads if needs.rows)
        ) as connection:
            witnessed = list(zip(needs.heads, needs.witnesses, strict=True))
            checks = await self.changelog.check_snapshot(connection, witnessed)
            if (
                needs.sends_unsealed
                and database is not self.changelog.database
                and any(c.unsealed for c in checks)
            ):
                return Moved()
            return needs.objection(checks) or await read(connection, checks)


def _another_history() -> TokenExpired:
    reason = "The token is from another history of the database, as before a restore or a failover."
    return expired("restored", reason)
