"""Where a client of a plain feed has got to."""

from typing import Self, TypeAlias

from wakeline.changelog import Head, Seal
from wakeline.feeds.snapshots import Needs
from wakeline.feeds.tokens import Bookmark
from wakeline.query import Predicate

Cursor: TypeAlias = tuple[str | None, ...]
"""CREATED, if it is in the order, and the id of the last entity read. Empty before the first."""


class PlainBookmark(Bookmark, frozen=True):
    FORMATS = (1,)

    position: int
    """Changes are read from after here."""
    witness: Seal
    """The newest seal that the copy may depend on. A history that lacks it is another one (G8)."""
    cursor: Cursor | None
    """`None` after the last window."""
    collation: str = ""
    """Stands for the order of texts in which the cursor was reached."""

    def stopped(self) -> Self:
        return type(self)(self.position, self.witness, None)

    def needs(self, head: Head, predicate: Predicate) -> Needs:
        windows = self.cursor is not None
        return Needs(
            [head],
            [self],
            [self.witness],
            of_token=self.cursor != (),
            past_states=bool(predicate.columns),
            rows=windows,
            sends_unsealed=windows,
        )
