"""What a sheet's own values show about how it writes numbers, dates and NULL."""

from collections import defaultdict
from collections.abc import Mapping

from wakeline.imports.sheets.currencies import Money


class Undecided(Exception):
    """The value has two readings, and a row further down may yet rule one out."""


class Doubt(ValueError):
    """The cell is rejected, unless it is the very text of what its row holds already."""


class Notation:
    """`18.50` shows that `1.234` is a fraction, and `25/02/2024` that `01/02/2024` is in February."""

    def __init__(self, currencies: Mapping[str, str], money: Money) -> None:
        self.currencies = currencies
        """By property, where the currency is known."""
        self.money = money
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
