"""What a feed is made from, asked and answers."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from typing import Literal, Protocol, Self, TypeAlias

from msgspec import Struct

from wakeline.changelog import Cut
from wakeline.query import QueryDeclaration

Phase: TypeAlias = Literal["window", "changes"]


class LimitRange(Struct, frozen=True):
    value: int
    least: int
    most: int


class FeedDeclaration(QueryDeclaration, frozen=True, kw_only=True):
    name: str = "A feed"
    """As the operator knows it."""
    limit: LimitRange | None = None


class FeedRequest(Struct, frozen=True):
    path: tuple[str, ...]
    """Its segments, as the client sent them."""
    variables: Mapping[str, str]
    parameters: Mapping[str, str]
    live: bool = False
    """The reply never ends: it goes on from each of its own tokens."""


class Query(Struct, frozen=True, kw_only=True, weakref=True):
    """A request whose parameters are checked, less its token and its wait."""

    path: tuple[str, ...]
    variables: tuple[tuple[str, str], ...]
    criteria: str
    sort: str
    limit: int | None
    checkpoints: bool
    """Whether pages before the last should have tokens too."""
    stop: bool
    top: int | None
    count: bool
    live: bool


class Page(Struct, frozen=True):
    lines: bytes
    """Parts as JSON, joined by LF."""
    count: int
    token: str | None
    """It follows the parts, and covers every page up to here. A reply's last page has one."""
    checkpoint: bool = False
    """It has a token although more pages follow."""


class FeedReply(Struct, frozen=True):
    phase: Phase
    limit: int | None
    first: Page
    """It is empty only where the whole reply is."""
    rest: AsyncGenerator[Page, None] | None
    """It holds no connection while it waits to be asked for a page."""

    @classmethod
    async def of(cls, phase: Phase, limit: int | None, pages: AsyncGenerator[Page, None]) -> Self:
        """It reads the first page, so that a refusal comes before the reply begins."""
        first = await anext(pages)
        if first.token is None or first.checkpoint:
            return cls(phase, limit, first, pages)
        await pages.aclose()
        return cls(phase, limit, first, None)

    @property
    def is_idle(self) -> bool:
        """Whether it has nothing to tell but a token."""
        return self.phase == "changes" and not self.first.count and self.rest is None

    async def pages(self) -> AsyncGenerator[Page, None]:
        if self.rest is None:
            yield self.first
            return
        async with aclosing(self.rest) as rest:
            yield self.first
            async for page in rest:
                yield page

    def is_caught_up(self, parts: int) -> bool:
        """Whether it has reached its cut, given how many parts it had in all (G10)."""
        return self.phase == "changes" and parts != self.limit


class Reader(Protocol):
    """One way to answer the queries of a route."""

    def tables(self, query: Query) -> Sequence[str]:
        """Those that the cut must have."""

    async def read(self, query: Query, token: str | None, cut: Cut) -> FeedReply:
        """It never waits for a change. It raises every refusal, and `Moved` to ask for a newer cut."""
