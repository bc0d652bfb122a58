"""Finding the row that names the columns, and what each name means."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct

from wakeline.entities import Field
from wakeline.imports.sheets.currencies import Money, currency_in_name, is_same_currency, split_heading
from wakeline.imports.sheets.rows import SheetRow
from wakeline.protocol import InvalidInput

HEAD_LINES = 50
HEAD_CHARACTERS = 64 * 1024
"""The header is looked for among so many lines, and so many characters."""

_KEPT_BY_WAKELINE = ("VERSION", "CREATED", "UPDATED")
_RULE = re.compile(r":?[-=]{2,}:?")


class Layout(Struct, frozen=True, kw_only=True):
    """What a route makes of a sheet's columns."""

    taken: tuple[Field, ...]
    """The sheet may have these, and must have those of the key that have no default."""
    refused: tuple[Field, ...] = ()
    overridden: tuple[Field, ...] = ()
    """The path gives their values."""
    computed: tuple[str, ...] = ()
    relations: tuple[str, ...] = ()
    key: tuple[Field, ...] = ()
    key_of: Callable[[str], Sequence[str]] = lambda id: (id,)
    """The text of each field of `key` in an id."""
    currency: str | None = None
    money: Money = Money()


class Header:
    """Raises `InvalidInput` where the names do not fit the route."""

    def __init__(self, row: SheetRow, layout: Layout) -> None:
        self.line = row.line
        self.names = names = list(row.cells)
        while not names[-1]:
            names.pop()
        self.id_place: int | None = None
        """Of a column `id` that stands beside the key's own column, or for a key of several."""
        self.unknown: list[str] = []
        self.computed: list[str] = []
        self.currencies: dict[str, str] = {}
        """By property, where the route, the table or the header tells."""
        self._layout = layout
        self._exact = dict(_names(layout))
        self._alike: dict[str, list[Field]] = {}
        for name, field in self._exact.items():
            if field not in self._alike.setdefault(_simplified(name), []):
                self._alike[_simplified(name)].append(field)

        places = self._places()
        self._find_key(places)
        self.columns = {place: field for field, place in places.items() if field in layout.taken}
        """By place in the row. The parts of a key that only `id` gives have places past the row's end."""
        if not self.columns:
            raise InvalidInput(f"Line {row.line} names no column that this route takes. {_expected(layout)}")
        for place, field in self.columns.items():
            self._find_currency(field, names[place] if place < len(names) else "")
        self._literal = row.literal
        self._first_place = next(place for place, name in enumerate(names) if name)
        self._known = {name.lower() for name in (*names, *self._exact) if name}

    def is_layout(self, row: SheetRow) -> bool:
        """Whether it is the line under the header, or the header again, as where sheets were joined.

        Raises `InvalidInput` for another header, since the rows below it would land in the wrong columns.
        """
        if row.line == self.line:  # Only now does a CSV sheet tell which of its names are in quotes.
            self._literal = row.literal
            return True
        if not row.literal <= self._literal or row.faults:
            return False
        if row.line == self.line + 1 and all(map(_RULE.fullmatch, filter(None, row.cells))):
            return True
        # A sheet that was joined on begins with its byte-order mark, which also hides its first quotes.
        first = row.cells[self._first_place].strip('\ufeff"') if len(row.cells) > self._first_place else ""
        if first.lower() not in self._known:
            return False
        own = list(filter(None, self.names))
        if len(own) == 1:
            return [first] == own
        meant = [self._meaning(name) for name in (first, *row.cells[self._first_place + 1 :]) if name]
        if meant == list(map(self._meaning, own)):
            return True
        if 1 < len(meant) == len(set(meant)) and set(meant) <= set(map(self._meaning, self._known)):
            raise InvalidInput(
                f"Line {row.line}: a second header differs from line {self.line} in its columns or order. "
                "Send each part as a sheet of its own.",
                details={"line": row.line},
            )
        return False

    def _meaning(self, name: str) -> Field | str:
        return next(iter(self._alike.get(_simplified(name), ())), _simplified(name))

    def _places(self) -> dict[Field, int]:
        places: dict[Field, int] = {}
        in_capitals = all(name == name.upper() for name in self.names)
        for place, name in enumerate(self.names):
            # An export has VERSION, which is not the table's own column `version`.
            if not name or (name in _KEPT_BY_WAKELINE and not in_capitals):
                continue
            match self._fields_named(name):
                case [] if self._is_computed(name):
                    self.computed.append(name)
                case [] if name == "id" and len(self._layout.key) > 1:
                    self.id_place = place
                case []:
                    self.unknown.append(name)
                case [field] if field in self._layout.refused and field.column.generated:
                    self.computed.append(name)
                case [field] if field in self._layout.refused:
                    raise self._mistake(name, f"this route does not take the column {name!r}. Remove it")
                case [field] if field not in places:
                    places[field] = place
                case [field] if self.id_place is None and (name == "id") != (
                    self.names[places[field]] == "id"
                ):
                    both = place, places[field]
                    self.id_place, places[field] = both if name == "id" else both[::-1]
                case [field]:
                    raise self._mistake(name, f"two columns are {field.property}. Remove one of them")
                case several:
                    choices = " or ".join(field.property for field in several)
                    raise self._mistake(name, f"{name!r} could be {choices}. Write the name exactly")
        return places

    def _fields_named(self, name: str) -> list[Field]:
        if name in self._exact:
            return [self._exact[name]]
        if self._is_computed(name):  # customer.id is not customer_id.
            return []
        return self._alike.get(_simplified(name)) or self._alike.get(_simplified(split_heading(name)[0]), [])

    def _is_computed(self, name: str) -> bool:
        relation, dot, _ = name.partition(".")
        return name in self._layout.computed or (bool(dot) and relation in self._layout.relations)

    def _find_key(self, places: dict[Field, int]) -> None:
        lacking = [field for field in self._layout.taken if field.key and field not in places]
        if self.id_place is not None and lacking:
            places |= {field: len(self.names) + number for number, field in enumerate(lacking)}
            return
        if len(self._layout.key) > 1:
            self.id_place = None
        for field in lacking:
            # A key under a name that is not known must not make a new row of every old one.
            if self.unknown or not field.column.has_default:
                reason = f"the header lacks {field.property}, which tells rows apart. Add that column"
                if field.column.has_default:
                    reason += f". If every row is new, remove the column {self.unknown[0]!r} instead"
                raise self._mistake(field.property, reason)

    def _find_currency(self, field: Field, name: str) -> None:
        own = self._layout.money.sign if field.column.type == "money" else currency_in_name(field.column.name)
        stored, headed = own or self._layout.currency, split_heading(name)[1]
        if stored and headed and not is_same_currency(stored, headed):
            raise self._mistake(name, f"the column {name!r} is in {headed}. Convert it to {stored}")
        if currency := stored or headed:
            self.currencies[field.property] = currency

    def _mistake(self, column: str, reason: str) -> InvalidInput:
        return InvalidInput(f"Line {self.line}: {reason}.", details={"line": self.line, "column": column})


def find_header(rows: Sequence[SheetRow], layout: Layout, *, has_more: bool) -> tuple[Header, int]:
    """The first of a sheet's opening rows that names the most columns, and its place among them."""
    if not (has_more or any(any(row.cells) for row in rows)):
        raise InvalidInput(f"The sheet is empty. {_expected(layout)}")
    known = {_simplified(name) for name, field in _names(layout) if field not in layout.refused}
    scores = [len(known & set(map(_simplified, row.cells))) for row in rows]
    if not any(scores):
        where = f"the first {HEAD_LINES} lines, or {HEAD_CHARACTERS:,} characters"
        raise InvalidInput(f"There is no header within {where}. {_expected(layout)}")
    place = scores.index(max(scores))
    return Header(rows[place], layout), place


def _simplified(name: str) -> str:
    """`productID`, `Product ID` and `product_id` are the same name."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


def _names(layout: Layout) -> Iterator[tuple[str, Field]]:
    """A key of one column is known both by its own name and as `id`."""
    every = (*layout.taken, *layout.overridden, *layout.refused)
    if len(key := [field for field in every if field.key]) == 1:
        yield from (("id", key[0]), (key[0].column.name, key[0]))
    yield from ((field.property, field) for field in every)


def _expected(layout: Layout) -> str:
    names = ", ".join(field.property for field in layout.taken)
    return f"Begin it with a row that names its columns, out of: {names}."
