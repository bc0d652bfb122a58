"""What a sheet's own values show about how it writes numbers and dates."""

from collections import defaultdict


class Undecided(Exception):
    """The value has two readings, and a row further down may yet rule one out."""


class Notation:
    """`18.50` shows that `1.234` is a fraction, and `25/02/2024` that `01/02/2024` is in February."""

    def __init__(self) -> None:
        self._seen: defaultdict[str, set[str]] = defaultdict(set)
        self.complete = False

    def note(self, subject: str, way: str) -> None:
        if not self.complete and len(self._seen[subject]) < 2:  # Two ways already settle nothing.
            self._seen[subject].add(way)

    def settled(self, *subjects: str) -> str | None:
        """The one way in which the whole sheet writes the first of the subjects that it shows at all."""
        if not self.complete:
            raise Undecided
        ways = next(filter(None, map(self._seen.get, subjects)), set())
        return next(iter(ways)) if len(ways) == 1 else None
