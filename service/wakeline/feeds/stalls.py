"""Tells `status`, the metrics and the log of an entity that a route cannot send."""

from wakeline.changelog import Changelog
from wakeline.feeds.messages import FeedDeclaration
from wakeline.protocol import Rejection
from wakeline.query import Binding

_REMEMBERED_SECONDS = 600
"""Only a read shows that the entity was mended, and its client may never come back."""


class Stall:
    def __init__(self, changelog: Changelog, declaration: FeedDeclaration) -> None:
        self._changelog = changelog
        self._route = declaration.entity.table, declaration.name
        self._collection: Binding | None = None

    async def report(self, collection: Binding, refusal: Rejection) -> None:
        self._collection = collection
        await self._changelog.report_route(*self._route, str(refusal), _REMEMBERED_SECONDS)

    async def passed(self, collection: Binding) -> None:
        """A read of it has reached its end. That says nothing of the route's other collections."""
        if self._collection == collection:
            self._collection = None
            await self._changelog.report_route(*self._route, None)
