"""A feed whose entries are groups of entities, each with its totals. The token holds only a cut."""

from collections.abc import Iterator, Sequence
from functools import partial

from msgspec.json import encode
from msgspec.structs import replace

from wakeline.database import Connection
from wakeline.feeds.related.reads import RelatedReads, ResultMover
from wakeline.feeds.related.spans import Seals, Span
from wakeline.feeds.related.tallies import Tally, move_tally, read_tally
from wakeline.feeds.replies import PAGE_BYTES, Parts
from wakeline.feeds.requests import Grouping
from wakeline.feeds.snapshots import Needs
from wakeline.feeds.steps import Goal, Reading, Step
from wakeline.feeds.tokens import Bookmark, expired
from wakeline.protocol import TooLarge
from wakeline.query import Binding, Selection, digest, related_binding


class TotalsBookmark(Bookmark, frozen=True):
    FORMATS = (5,)

    cut: Seals


class Totals:
    bookmark_type = TotalsBookmark

    def __init__(self, reads: RelatedReads, grouping: Grouping, max_groups: int) -> None:
        self._reads = reads
        self._grouping = grouping
        self._max_groups = max_groups

    def binding(self, selection: Selection) -> Binding:
        binding, grouping = related_binding(selection, top=False), self._grouping
        totals = sorted((each.name, each.function, each.of or "") for each in grouping.totals)
        # A collation decides which text is the least, and a nondeterministic one which are equal.
        ordered = [each.of for each in grouping.totals if each.of and each.function in ("min", "max")]
        equated = [name for name in grouping.group if not selection.root.property(name).column.deterministic]
        collations = sorted(
            part.column.order_stamp
            for name in (*ordered, *equated)
            for part in selection.root.property(name).parts
            if part.column.order_stamp
        )
        return replace(binding, route=digest(binding.route, grouping.group, totals, *collations))

    def begin(self, goal: Goal, start: TotalsBookmark | None) -> Reading:
        return _TotalsRead(goal, start, self._reads, self._grouping, self._max_groups)


class _TotalsRead(Reading):
    def __init__(
        self,
        goal: Goal,
        held: TotalsBookmark | None,
        reads: RelatedReads,
        grouping: Grouping,
        max_groups: int,
    ) -> None:
        super().__init__(goal)
        self._span = span = Span.towards(goal, held.cut if held else None)
        self.phase = "changes" if held else "window"
        self.needs = Needs(goal.heads, span.old or span.now, span.old or span.now, of_token=held is not None)
        self._reads = reads
        self._grouping = grouping
        self._max_groups = max_groups
        self._pages: Sequence[Parts] | None = [Parts()] if span.old == span.now else None

    async def step(self, most: int) -> Step:
        span = self._span
        pages = self._pages or await self._reads.shared.read((span.selection, span.old, span.now), self._read)
        parts, *self._pages = pages
        return Step(parts, None if self._pages else TotalsBookmark(span.now), not self._pages)

    async def _read(self) -> list[Parts]:
        span = self._span
        if span.old and await self._reads.tenants.is_unaffected(span, self.needs):
            self._reads.keep_unchanged(span.selection, span)
            return [Parts()]
        return list(_paged(await self._reads.read(span, self.needs, lambda on, _: self._difference(on))))

    async def _difference(self, connection: Connection) -> list[bytes]:
        span, grouping, most = self._span, self._grouping, self._max_groups
        mover = ResultMover(self._reads, connection, self.goal, span)
        found = await mover.candidates(span.old) if span.old else None
        if found and not found.ids:
            self._reads.keep_unchanged(span.selection, span)
            return []
        known: list[Tally] = list(filter(None, [self._reads.cache.get(span.selection)]))

        async def tally_at(cut: Seals, *, by_tenant: bool) -> Tally | None:
            moved = await mover.moved(known, cut, partial(move_tally, grouping, most))
            return moved or await read_tally(
                grouping, most, connection, span.between(None, cut), by_tenant=by_tenant
            )

        if not (new := await tally_at(span.now, by_tenant=False)):
            raise TooLarge(
                f"These totals have more than {most} groups, the limit WAKELINE_MAX_GROUPS. "
                "Select fewer entities with criteria, or group by a coarser value, such as the month."
            )
        self._reads.keep(span.selection, new)
        if span.old is None:
            return list(new.entries.values())
        known.append(new)
        if not (old := await tally_at(span.old, by_tenant=bool(found and found.by_tenant))):
            raise expired("manifest", "WAKELINE_MAX_GROUPS has been lowered since the token was issued.")
        changed = [entry for id, entry in new.entries.items() if old.entries.get(id) != entry]
        return [*changed, *(encode({"removed": id}) for id in old.entries if id not in new.entries)]


def _paged(lines: list[bytes]) -> Iterator[Parts]:
    """One page at least."""
    start = size = 0
    for end, line in enumerate(lines):
        if size >= PAGE_BYTES:
            yield Parts.of(lines[start:end])
            start, size = end, 0
        size += len(line)
    yield Parts.of(lines[start:])
