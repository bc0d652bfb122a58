"""What a feed is made from, asked and answers."""

from collections.abc import AsyncGenerator, Mapping
from typing import Literal

from msgspec import Struct

from wakeline.changelog import Entity


class LimitRange(Struct, frozen=True):
    value: int
    least: int
    most: int


class FeedDeclaration(Struct, frozen=True, kw_only=True):
    entity: Entity
    output: tuple[str, ...] | None = None
    """`None` is every property."""
    criteria: str = ""
    selectors: tuple[str, ...] | None = None
    sort: str | None = None
    limit: LimitRange | None = None
    variables: tuple[str, ...] = ()
    """The properties that the path gives."""


class FeedRequest(Struct, frozen=True):
    path: tuple[str, ...]
    """Its segments, as the client sent them."""
    variables: Mapping[str, str]
    parameters: Mapping[str, str]
    live: bool = False
    """The reply never ends: it goes on from each of its own tokens."""


class Page(Struct, frozen=True):
    lines: bytes
    """Parts as JSON, joined by LF."""
    count: int
    token: str | None
    """It follows the parts, and covers every page up to here."""


class FeedReply(Struct, frozen=True):
    phase: Literal["window", "changes"]
    limit: int | None
    first: Page
    rest: AsyncGenerator[Page, None] | None
    """It holds no connection between two pages."""
