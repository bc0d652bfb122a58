"""Telling a row of totals from a row of data."""

import re
from collections import defaultdict
from copy import deepcopy
from decimal import Decimal
from typing import Self

from wakeline.imports.sheets.header import Header
from wakeline.imports.sheets.numbers import NUMBER_KINDS, spelling_of

_LABEL = re.compile(
    r"\b(?:(?:sub|grand)?total[se]?|totaal|totaux|totalt|sum|summa|suma|soma|somme|razem|celkem|yhteensä"
    r"|(?:zwischen|gesamt|end)?summe|(?:ins)?gesamt(?:ergebnis)?|ergebnis|итого?|всего)\b|[合小総总][計计]",
    re.IGNORECASE,
)


class RunningSums:
    """A row is one of totals if it is labelled so, or not at all, and sums a column above it.

    Either sign alone would also catch a product named Total, or the price 3 below 1 and 2.
    """

    def __init__(self, header: Header) -> None:
        self._names = header.names
        self._others = [
            place
            for place in range(len(header.names))
            if place == header.id_place
            or ((field := header.columns.get(place)) and (field.key or field.column.kind not in NUMBER_KINDS))
        ]
        self._summed = [place for place in range(len(header.names)) if place not in self._others]
        self._sums = _Sums()
        self._starts = [_Sums()]
        """The sums at the top of the sheet, and at the last row of totals."""

    def column_summed_by(self, cells: list[str]) -> str | None:
        """Each row is to be passed once, in order. One that sums no column is added to the sums."""
        cells = cells + [""] * (len(self._names) - len(cells))
        if self._is_labelled(cells):
            for place in self._summed:
                for mark, number in spelling_of(cells[place]).readings.items():
                    if any(self._sums.have_grown_by(number, (place, mark), since) for since in self._starts):
                        self._starts[1:] = [deepcopy(self._sums)]
                        return self._names[place]
        self._sums.add(cells, self._summed)
        return None

    def _is_labelled(self, cells: list[str]) -> bool:
        if self._others and not any(map(cells.__getitem__, self._others)):
            return self._sums.rows > 1
        return bool(_LABEL.search(next(filter(None, cells))))


class _Sums:
    """By column and decimal mark, since the sheet may not have shown its own yet."""

    def __init__(self) -> None:
        self.sums: defaultdict[tuple[int, str], Decimal] = defaultdict(Decimal)
        self.rows = 0

    def add(self, cells: list[str], places: list[int]) -> None:
        self.rows += 1
        for place in places:
            for mark, number in spelling_of(cells[place]).readings.items():
                self.sums[place, mark] += number

    def have_grown_by(self, total: Decimal, where: tuple[int, str], since: Self) -> bool:
        """A spreadsheet sums exact values, and saves each of them and the total as it shows them, rounded."""
        places = min(int(total.as_tuple().exponent), 0)
        rounding = (self.rows - since.rows + 1) * Decimal("0.5").scaleb(places) if places else 0
        error = abs(self.sums[where] - since.sums[where] - total)
        return bool(total) and error <= max(rounding, abs(total) * Decimal("1e-12"))
