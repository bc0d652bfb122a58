"""What must hold of an entity for a call to go on."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

import msgspec
from msgspec import Struct

from wakeline.changelog import Column
from wakeline.entities.statements import Found
from wakeline.entities.values import NUMBER
from wakeline.protocol import InvalidInput, StaleValue, StaleVersion
from wakeline.query import Shape

_exact = msgspec.json.Decoder(float_hook=Decimal)


class Preconditions(Struct, frozen=True, kw_only=True):
    versions: tuple[str, ...] | None = None
    """It must be at one of these."""
    other_than: tuple[str, ...] = ()
    """It must be at none of these, where `*` is any."""
    expected: Mapping[str, Any] = {}
    """Properties of the output, with the values that they must have."""

    def check(self, found: Found, shape: Shape) -> None:
        version = str(found.version)
        if self.versions is not None and version not in self.versions:
            raise StaleVersion(f"The entity is at VERSION {version}. Read it again, and send that etag.")
        if {version, "*"} & set(self.other_than):
            raise StaleVersion(f"The entity exists, at VERSION {version}, which if-none-match rules out.")
        shown = _exact.decode(found.entity) if self.expected else {}
        for name, value in self.expected.items():
            details = {"property": name}
            if name not in shown:
                raise InvalidInput(
                    f"expect names {name}, which this route's io:output lacks.", details=details
                )
            column = shape.columns.get(name)
            if _comparable(name, shown[name], column) != _comparable(name, value, column):
                raise StaleValue(f"Someone else has changed {name}. Read the entity again.", details=details)


def _comparable(name: str, value: Any, column: Column | None) -> Any:
    """The spellings of one value, such as `"11"` and `11.00`, come out equal; `true` and `1` do not."""
    match value:
        case dict():
            return {key: _comparable(name, item, None) for key, item in value.items()}
        case list():
            return [_comparable(name, item, column) for item in value]
        case bool():
            return (value,)
        case None:
            return None
    if name == "id":
        return str(value)
    match column and (column.element or column.kind):
        case "integer" | "bigint" | "decimal" | "float" if re.fullmatch(NUMBER, str(value)):
            return Decimal(value)
        case "timestamp" | "timestamptz" if isinstance(value, str):
            with suppress(ValueError):
                moment = datetime.fromisoformat(value)
                return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return value
