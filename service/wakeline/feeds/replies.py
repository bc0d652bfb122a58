"""What a feed answers: parts as lines of JSON, a page at a time."""

from collections.abc import AsyncGenerator, Callable, Iterable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self, TypeAlias

import msgspec
from msgspec import Struct

Phase: TypeAlias = Literal["window", "changes"]

PAGE_BYTES = 1024 * 1024
"""A page ends with the entity that takes it past this size (G11)."""

_encode_lines = msgspec.json.Encoder().encode_lines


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


@dataclass(eq=False)
class Parts:
    """They are encoded on demand, so that Postgres can be at work on the next ones meanwhile."""

    count: int = 0
    encode: Callable[[], bytes] = bytes

    @classmethod
    def of(cls, lines: Sequence[bytes]) -> Self:
        return cls(len(lines), lambda: b"\n".join(lines))

    @cached_property
    def lines(self) -> bytes:
        return self.encode()


class _Entry(Struct, gc=False):
    entry: object


class _Removed(Struct, gc=False):
    removed: str


def encode_parts(entities: Iterable[object], removed: Sequence[str | None] = ()) -> bytes:
    """Where `removed` has an id, that removal takes the entity's place.

    Given an iterator, an entity is an object only while it is encoded, which spares the processor's cache.
    """
    parts: Iterable[object] = map(_Entry, entities)
    if removed:
        parts = (part if id is None else _Removed(id) for part, id in zip(parts, removed, strict=True))
    return _encode_lines(parts)[:-1]
