"""What must hold of an entity for a call to go on."""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import asyncpg
import msgspec
from msgspec import Struct

from wakeline.changelog import Column
from wakeline.database import Connection, translate
from wakeline.entities.plan import EntityPlan
from wakeline.entities.statements import FoundEntity, read_id, shown_as
from wakeline.entities.values import NUMBER, checked_value
from wakeline.protocol import InvalidInput, SchemaViolation, StaleValue, StaleVersion

_exact = msgspec.json.Decoder(float_hook=Decimal)


class Preconditions(Struct, frozen=True, kw_only=True):
    versions: tuple[str, ...] | None = None
    """It must be at one of these."""
    other_than: tuple[str, ...] = ()
    """It must be at none of these, where `*` is any."""
    expected: Mapping[str, Any] = {}
    """Properties of the output, with the values that they must have."""

    async def check(self, connection: Connection, found: FoundEntity, plan: EntityPlan) -> None:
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
            if not await _is_stored_as(connection, plan, name, value, shown[name]):
                raise StaleValue(f"Someone else has changed {name}. Read the entity again.", details=details)


async def _is_stored_as(connection: Connection, plan: EntityPlan, name: str, value: Any, shown: Any) -> bool:
    """Whether writing the value would store what is shown, as `09:00` stores `09:00:00`."""
    is_nested = not (plan.shape.has(name) or name in plan.rules.entity.computed)
    column = None if is_nested else plan.node.property(name).column
    if _comparable(value, column) == _comparable(shown, column):
        return True
    try:
        if name == "id":
            key = dict(zip(plan.key, plan.shape.key_of(str(value)), strict=True))
            return bool(await read_id(connection, key) == shown)
        if column is None or value is None:
            return False
        stored = _exact.decode(await shown_as(connection, column, checked_value(name, value, column)))
        return bool(_comparable(stored, column) == _comparable(shown, column))
    except (InvalidInput, SchemaViolation):
        return False
    except asyncpg.PostgresError as error:
        if translate(error):
            raise
        return False  # The refusal that follows ends the failed transaction.


def _comparable(value: Any, column: Column | None) -> Any:
    """The spellings of one number, such as `"11"` and `11.00`, come out equal. `true` and `1` do not."""
    match value:
        case dict():
            return {key: _comparable(item, None) for key, item in value.items()}
        case list():
            return [_comparable(item, column) for item in value]
        case bool():
            return (value,)
    is_numeric = column and (column.element or column.kind) in ("integer", "bigint", "decimal", "float")
    return Decimal(value) if is_numeric and re.fullmatch(NUMBER, str(value)) else value
