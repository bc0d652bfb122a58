"""What differences, lists and totals share: their snapshots, and a cache that moves from cut to cut.

A list by a rollup, or a total, takes a whole table to work out. So the result is kept, with its cut. To
bring it to another cut, older or newer, only the candidates between the two are read. A worker that has
kept nothing reads the newest cut once, and goes back from there to the token's.
"""

import logging
from collections.abc import Awaitable, Callable, Hashable, Iterable, Sequence
from typing import Any, Protocol, Self, TypeVar

import asyncpg

from wakeline.changelog import SnapshotCheck
from wakeline.database import Connection
from wakeline.feeds.related.candidates import Candidates, fewest_candidates
from wakeline.feeds.related.spans import Seals, Span
from wakeline.feeds.related.tenants import UnaffectedTenants
from wakeline.feeds.sharing import Cache, SharedReads
from wakeline.feeds.snapshots import Needs, Snapshots
from wakeline.feeds.steps import Goal
from wakeline.feeds.tokens import expired
from wakeline.protocol import Rejection, Unavailable
from wakeline.query import FORMULA_ERRORS, failing_row

logger = logging.getLogger("wakeline")

_CACHE_BYTES = 32 * 1024 * 1024
_BUDGETS = (500, 4000, 32_000)
"""How many changes, or rows that they lead to, are gone through in search of candidates."""
_MOST_MOVED = 4000
"""With more candidates, a result is read anew."""
_FAR_BEHIND = 100_000
"""With fewer changes, a read that runs out of time is put down to the database's load."""


class CachedResult(Protocol):
    """Something that was worked out for one cut."""

    @property
    def cut(self) -> Seals: ...

    @property
    def size(self) -> int:
        """In bytes, roughly."""

    def _replace(self, *, cut: Seals) -> Self: ...


T = TypeVar("T")
R = TypeVar("R", bound=CachedResult)


class RelatedReads:
    """One route's snapshots, shared reads and cache."""

    def __init__(self, snapshots: Snapshots) -> None:
        self.snapshots = snapshots
        self.tenants = UnaffectedTenants(snapshots)
        self.shared: SharedReads[Any] = SharedReads()
        self.cache: Cache[Any] = Cache(_CACHE_BYTES)

    async def read(
        self, span: Span, needs: Needs, read: Callable[[Connection, Sequence[SnapshotCheck]], Awaitable[T]]
    ) -> T:
        """A token's cuts are fixed, so what fails on them would fail for ever. That is a 410 (G8)."""

        async def in_time(connection: Connection, checks: Sequence[SnapshotCheck]) -> T:
            try:
                return await read(connection, checks)
            except asyncpg.QueryCanceledError:
                if span.changes < _FAR_BEHIND:
                    raise
                reason = "Too much has changed since the token for WAKELINE_MAX_QUERY_SECONDS."
                raise expired("pruned", reason) from None

        try:
            return await self.snapshots.read_with_checks(needs, in_time)
        except FORMULA_ERRORS as error:
            raise await self._cause_of(error, span) from error

    async def _cause_of(self, error: Exception, span: Span) -> Rejection:
        if named := await failing_row(self.snapshots.changelog.database, span.selection):
            return named
        logger.warning("A feed's statement failed, on no row that is there now.", exc_info=error)
        if span.old or span.new != span.now:
            return expired("invalid", "A value cannot be computed for a past state that the token needs.")
        return Unavailable("A value of this collection cannot be computed. The server's log has the cause.")

    def keep(self, key: Hashable, result: CachedResult) -> None:
        self.cache.put(key, result, result.size)

    def keep_unchanged(self, key: Hashable, span: Span) -> None:
        """Nothing of the selection differs between the span's cuts."""
        if (result := self.cache.get(key)) and result.cut == span.old:
            self.keep(key, result._replace(cut=span.new))


class ResultMover:
    """Within one snapshot, brings cached results to the token's cut or to the newest."""

    def __init__(self, reads: RelatedReads, connection: Connection, goal: Goal, span: Span) -> None:
        self._changelog = reads.snapshots.changelog
        self._connection = connection
        self._heads = goal.heads
        self._span = span
        self._found: dict[Seals, Candidates | None] = {}

    async def candidates(self, since: Seals) -> Candidates | None:
        """The entities that may differ between that cut and the newest, or `None` if they are many."""
        if since not in self._found:
            span, self._found[since] = self._span.between(since, self._span.now), None
            if since == self._span.old or await self._is_readable(since):
                self._found[since] = await fewest_candidates(self._connection, span, None, _BUDGETS)
        return self._found[since]

    async def moved(
        self,
        known: Iterable[R],
        cut: Seals,
        move: Callable[[Connection, Span, R, list[str]], Awaitable[R | None]],
    ) -> R | None:
        """One of the known results, brought to the cut. `None` where it must be read anew."""
        now = self._span.now
        known = sorted(known, key=lambda each: (each.cut != cut, each.cut != self._span.old))
        for each in known:
            if each.cut == cut:
                return each
            if now in (cut, each.cut) and (found := await self.candidates(each.cut if cut == now else cut)):
                if not found.ids:
                    return each._replace(cut=cut)
                span = self._span.between(each.cut, cut)
                if len(found.ids) <= _MOST_MOVED and (
                    moved := await move(self._connection, span, each, found.ids)
                ):
                    return moved
        return None

    async def _is_readable(self, cut: Seals) -> bool:
        """A result may have been kept through a restore or a pruning, or be newer than this request."""
        needs = Needs(self._heads, cut, cut)
        if needs.refusal():
            return False
        checks = await self._changelog.check_snapshot(
            self._connection, list(zip(self._heads, cut, strict=True))
        )
        return needs.objection(checks) is None
