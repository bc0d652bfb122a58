"""What `FeedReader` asks of an algorithm: to lead from one bookmark to the next, a step at a time."""

import asyncio
from abc import ABC, abstractmethod
from typing import NamedTuple, Protocol, TypeVar

from wakeline.changelog import Head
from wakeline.feeds.replies import Parts, Phase
from wakeline.feeds.requests import FeedQuery
from wakeline.feeds.snapshots import Needs
from wakeline.feeds.tokens import Bookmark, Terms
from wakeline.query import Binding, Selection

B = TypeVar("B", bound=Bookmark)


class Goal(NamedTuple):
    """What a reply brings a copy to: a client's selection, at the heads of one cut."""

    query: FeedQuery
    selection: Selection
    terms: Terms
    heads: tuple[Head, ...]
    """One for each of the selection's tables."""


class Step(NamedTuple):
    parts: Parts
    bookmark: "Bookmark | asyncio.Future[Bookmark] | None"
    """Where the copy is after these parts, if a token can say that. A future waits for a seal."""
    ends_phase: bool
    """The windows are read, or the goal is reached. Such a step has a bookmark."""


class Reading(ABC):
    """The steps of one phase, from a bookmark on."""

    phase: Phase
    needs: Needs
    """What the bookmark needs of the changelog."""

    def __init__(self, goal: Goal) -> None:
        self.goal = goal

    @abstractmethod
    async def step(self, most: int) -> Step:
        """The next parts, within about a page. Where a `limit` applies, they are no more than `most`.

        A step of `most` parts has a bookmark, and does not end the windows (G10).
        """

    def keep_reading(self) -> bool:
        """Called once a reply has reached its limit. True if this can answer the reply's token, too."""
        return False


class Algorithm(Protocol[B]):
    """One way to read the collections of a route."""

    @property
    def bookmark_type(self) -> type[B]: ...

    def binding(self, selection: Selection) -> Binding: ...

    def begin(self, goal: Goal, start: B | None) -> Reading:
        """Without a bookmark, the copy is empty."""
