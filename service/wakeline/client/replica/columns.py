"""How a feed's properties are kept in columns, and spelled as the feed spells them. Nothing here does I/O."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, time
from decimal import Decimal
from math import inf
from typing import Any
from uuid import UUID

import msgspec
from msgspec import Raw, Struct

from wakeline.client.parts import Mark, NestedOutput
from wakeline.client.replica.writes import json_of

_COLUMN_TYPES = {"integer": "int", "bigint": "int", "boolean": "int", "float": "real", "decimal": "real"}
_NESTED = ("json", "array")
_INFINITIES = {inf: "Infinity", -inf: "-Infinity"}
_NULL = Raw(b"null")
_EXACT_DIGITS = 15  # As many as SQLite's numbers keep.

_properties = msgspec.json.Decoder(dict[str, Raw]).decode
_floats = msgspec.json.Decoder(list[float | str | None]).decode


class TableLayout(Struct, frozen=True):
    properties: dict[str, str] = {}
    """The kind of each property, as the service last described the feed."""
    key: tuple[str, ...] = ()
    columns: dict[str, str] = {}
    """The column of each property that the feed has ever had."""
    texts: dict[str, str] = {}
    """The column with the exact text of each `money`, and of each `numeric` that its number may round."""
    types: dict[str, str] = {}
    """Postgres's name for the type of each property, where the service has said."""
    entity: str | None = None
    nested: dict[str, NestedOutput] = {}

    @property
    def key_property(self) -> str:
        """The one that other tables refer to."""
        return self.key[0] if len(self.key) == 1 else "id"

    @property
    def has_numeric_ids(self) -> bool:
        return self.properties.get("id") in ("integer", "bigint")

    def holds_text(self, name: str) -> bool:
        kind, type = self.properties.get(name), self.types.get(name, "")
        return kind == "text" or (kind == "array" and type.startswith(("text", "character", "citext")))

    def heading(self) -> Mark:
        return Mark(
            properties=self.properties, key=self.key, types=self.types, entity=self.entity, nested=self.nested
        )

    def described(self, heading: Mark, taken: Iterable[str]) -> "TableLayout":
        """`taken` are the table's columns. SQLite ignores case: beside `version`, VERSION is `VERSION_`."""
        properties, names = heading.properties or {}, {name.lower() for name in taken}
        more = self.heading() if heading.types is None else heading  # A server of 0.2 says less.
        types, columns, texts = more.types or {}, dict(self.columns), dict(self.texts)

        def unused(name: str) -> str:
            while name.lower() in names:
                name += "_"
            names.add(name.lower())
            return name

        for name in dict.fromkeys(("id", *properties)):
            columns[name] = columns.get(name) or unused(name)
        for name, kind in properties.items():
            is_long = kind == "decimal" and scale_of(types, name) is None
            if (is_long or _is_money(types, name)) and name != "id" and name not in texts:
                texts[name] = unused(f"{columns[name]}_text")
        return TableLayout(properties, heading.key, columns, texts, types, more.entity, more.nested)

    def column_types(self) -> dict[str, str]:
        """The columns that hold the present properties, in the order of `rows`."""
        types = {self.columns[name]: self._column_type(name) for name in self.properties}
        return types | {self.texts[name]: "text" for name in self.with_text()}

    def rows(self, entries: Iterable[str]) -> Iterable[tuple[Any, ...]]:
        """The entries' values for the columns. They are decoded by column, which takes few calls."""
        parsed = list(map(_properties, entries))
        values = {
            name: _column([entry.get(name, _NULL) for entry in parsed], kind)
            for name, kind in self.properties.items()
        }
        columns = [self._stored(name, values[name]) for name in self.properties]
        return zip(*columns, *(values[name] for name in self.with_text()), strict=True)

    def entry(self, row: tuple[Any, ...]) -> str:
        """The JSON of a row, as the feed sent it."""
        entry = dict(zip(self.properties, row, strict=False))
        entry.update(zip(self.with_text(), row[len(self.properties) :], strict=True))
        for name, value in entry.items():
            kind = self.properties[name]
            if value is None:
                continue
            if name == "id" or kind == "bigint":
                entry[name] = str(value)
            elif kind in _NESTED:
                entry[name] = Raw(value)
            elif kind == "boolean" and isinstance(value, int):
                entry[name] = bool(value)
            elif kind == "float":
                entry[name] = _INFINITIES.get(value, value)
            elif kind == "decimal" and isinstance(value, float):
                entry[name] = f"{value:.{scale_of(self.types, name)}f}"
        return json_of(entry)

    def spelled(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Those of a write's values that are properties, as the feed will have them.

        So they sort and compare among the synced ones. The service is yet to check them, so any will do.
        """
        spelled = {}
        for name in values.keys() & self.properties.keys():
            value, kind = values[name], self.properties[name]
            if value is not None and kind not in _NESTED:
                with suppress(ValueError, TypeError, ArithmeticError):
                    value = _spelled(value, kind, self.types.get(name, ""))
                if isinstance(value, dict | list) or (type(value) is int and abs(value) >= 2**63):
                    value = json_of(value)
                if isinstance(value, bool) and kind in ("float", "decimal"):
                    value = json_of(value)
            spelled[name] = value
        return spelled

    def spelled_id(self, id: str) -> str:
        return str(self.spelled({"id": id}).get("id", id))

    @property
    def floats(self) -> list[str]:
        return [name for name, kind in self.properties.items() if kind == "float" and name != "id"]

    def with_text(self) -> list[str]:
        """The present properties that have a column for their exact text."""
        return [name for name in self.texts if self._is_amount(name)]

    def _is_amount(self, name: str) -> bool:
        """Whether the feed sends a text, of which the column holds the number."""
        kind = self.properties.get(name)
        return name != "id" and (kind == "decimal" or (kind == "other" and _is_money(self.types, name)))

    def _column_type(self, name: str) -> str:
        if name == "id" and not self.has_numeric_ids:
            return "text"
        return "real" if self._is_amount(name) else _COLUMN_TYPES.get(self.properties[name], "text")

    def _stored(self, name: str, values: list[Any]) -> list[Any]:
        if name in self.floats:
            return [_number(value) if type(value) is str else value for value in values]
        if not self._is_amount(name):
            return values
        if self.properties[name] == "decimal":
            return list(map(_number, values))
        decimals = _modifiers(self.types[name])[0]
        return [_amount_of_money(value, decimals) for value in values]


def scale_of(types: Mapping[str, str], name: str) -> int | None:
    """The digits after the point, for a `numeric` whose every value a float can give back."""
    precision, scale = _modifiers(types.get(name, ""))
    return scale if 0 <= scale <= precision <= _EXACT_DIGITS else None


def _is_money(types: Mapping[str, str], name: str) -> bool:
    return re.fullmatch(r"money\(\d+\)", types.get(name, "")) is not None


def _modifiers(type: str) -> tuple[int, int]:
    """The two numbers of `numeric(10,2)`, or the one of `character(3)` and 0. Without any, both are -1."""
    found = re.search(r"\((\d+)(?:,(-?\d+))?\)", type)
    return (int(found[1]), int(found[2] or 0)) if found else (-1, -1)


def _column(values: list[Raw], kind: str) -> list[Any]:
    if kind in _NESTED:
        return [None if value == _NULL else str(value, "utf-8") for value in values]
    array = msgspec.json.encode(values)
    return _floats(array) if kind == "float" else msgspec.json.decode(array)


def _number(text: Any) -> Any:
    """SQLite has no NaN, so that stays text, which sorts after all numbers as NaN does in Postgres."""
    try:
        number = float(text)
    except (ValueError, TypeError):
        return text
    return number if number == number else text


def _amount_of_money(text: Any, decimals: int) -> Any:
    """In any locale's spelling, as `-$1,024.50` or `1.024,50 €`."""
    if not isinstance(text, str) or not (groups := re.findall("[0-9]+", text)):
        return text
    is_whole = len(groups) == 1 or len(groups[-1]) == 3 > decimals
    places = 0 if is_whole else len(groups[-1])
    sign = "-" if re.search("[-(]", text) else ""
    return float(f"{sign}{''.join(groups)}e-{places}")


def _spelled(value: Any, kind: str, type: str) -> Any:
    match kind:
        case "integer":
            return int(str(value))
        case "bigint":
            return str(int(str(value)))
        case "decimal" if abs((number := Decimal(str(value))).adjusted()) < 1000:
            scale = _modifiers(type)[1]
            return f"{number:.{scale}f}" if scale >= 0 else f"{number:f}"
        case "uuid":
            return str(UUID(str(value)))
        case "timestamp" | "timestamptz":
            moment = datetime.fromisoformat(str(value).upper())
            moment = moment.astimezone(UTC) if moment.tzinfo else moment
            return f"{moment.date()}T{_time_of_day(moment.time())}+00:00"
    if re.fullmatch(r"time(\(\d\))? without time zone", type):
        return _time_of_day(time.fromisoformat(re.sub(r"^(\d:)", r"0\1", value)))
    if type.startswith("character(") and isinstance(value, str):
        return value.ljust(_modifiers(type)[0])
    return value


def _time_of_day(moment: time) -> str:
    return f"{moment:%H:%M:%S.%f}".rstrip("0").removesuffix(".")
