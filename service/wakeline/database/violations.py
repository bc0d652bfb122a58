"""Why Postgres refused a write, in words that name the properties and nothing of other rows.

Postgres's own detail is never passed on: it prints the whole failing row, columns that the route
does not show included, and for an exclusion the values of someone else's row.
"""

import re
from collections.abc import Iterable, Mapping, Sequence

import asyncpg
from msgspec import Struct

from wakeline.database.connecting import Connection
from wakeline.protocol import DuplicateKey, InvalidInput, Refusal, Rejection, SchemaViolation

_BAD_VALUE, _BROKEN_CONSTRAINT = "22", "23"
_NOT_NULL, _UNIQUE, _EXCLUSION = "23502", "23505", "23P01"
_REFERENCES = ("23503", "23001")
_TOO_BIG = ("54000", "54001")
_RAISED = "P0001"
_UNFIT_VALUES = ("22000", "22001", "22003", "22007", "22008", "22021", "22P02", "22P05")
_QUOTE = re.compile('["«»“”]')

# Postgres records which columns a constraint or an index rests on, those inside expressions too.
_CONSTRAINED = """
    with faulty as (
        select c.oid, c.relnamespace from pg_class c join pg_namespace n on n.oid = c.relnamespace
        where n.nspname = $1 and c.relname = $2
    ), rules as (
        select 'pg_constraint'::regclass, k.oid from pg_constraint k, faulty
        where k.conrelid = faulty.oid and k.conname = $3
        union all
        select 'pg_class'::regclass, i.oid from pg_class i, faulty
        where i.relnamespace = faulty.relnamespace and i.relname = $3
    )
    select (
        select min(name) from unnest($4::text[]) name
        where to_regclass(name) = faulty.oid
            or to_regclass(name) in (select pg_partition_ancestors(faulty.oid))
    ), array(
        select a.attname::text from pg_attribute a
        where a.attrelid = faulty.oid and (a.attname = $5 or a.attnum in (
            select d.refobjsubid from pg_depend d
            where d.refobjid = faulty.oid and d.deptype = 'a' and (d.classid, d.objid) in (table rules)
        )) order by a.attnum
    ) from faulty
"""


class Violation(Struct, frozen=True):
    state: str
    properties: tuple[str, ...]
    message: str
    table: str | None = None
    """Where the row at fault is, if that is among the tables that were asked about."""
    reason: str | None = None
    """A trigger's own words."""

    def rejection(self) -> Rejection:
        details = {"property": self.properties[0]} if len(self.properties) == 1 else {}
        if self.reason:
            details["reason"] = self.reason
        if self.state == _UNIQUE:
            return DuplicateKey(self.message, details=details)
        if self.state.startswith((_BAD_VALUE, *_TOO_BIG)):
            return SchemaViolation(self.message, details=details)
        return Refusal("CONSTRAINT_VIOLATION", self.message, details=details)


def is_violation(error: asyncpg.PostgresError) -> bool:
    return (error.sqlstate or "").startswith((_BAD_VALUE, _BROKEN_CONSTRAINT, *_TOO_BIG, _RAISED))


def is_about_other_rows(error: asyncpg.PostgresError) -> bool:
    """Such a write may pass once another has been made."""
    return error.sqlstate in (_UNIQUE, _EXCLUSION, *_REFERENCES)


def value_violation(error: asyncpg.PostgresError, name: str) -> Violation:
    """The column's type does not take the value of this property. An extension's may raise any code."""
    state = str(error.sqlstate) if is_violation(error) else _BAD_VALUE
    return Violation(state, (name,), f"The value of {name} does not fit: {error.args[0]}.")


async def row_violation(
    error: asyncpg.PostgresError, connection: Connection, properties: Mapping[str, Mapping[str, str]]
) -> Violation:
    """`properties` has, for each table that was written, the property of each column that may be named."""
    table, columns = await _columns_at_fault(error, connection, properties)
    names = properties[table] if table else {}
    return _violation(error, tuple(names[column] for column in columns if column in names), table)


async def statement_rejection(
    error: asyncpg.PostgresError, connection: Connection, renamed: Mapping[str, Mapping[str, str]]
) -> Rejection | None:
    """For a statement of an operation's own. `renamed` has the columns that are served under other names.

    What Postgres says of the values is left out, since the operation may have read them from any row.
    """
    if error.sqlstate in _UNFIT_VALUES:
        return InvalidInput("A value is too long, out of range or malformed for its column.")
    if not (error.sqlstate or "").startswith(_BROKEN_CONSTRAINT):
        return None
    table, columns = await _columns_at_fault(error, connection, renamed)
    names = renamed[table] if table else {}
    return _violation(error, tuple(names.get(column, column) for column in columns), table).rejection()


async def _columns_at_fault(
    error: asyncpg.PostgresError, connection: Connection, tables: Iterable[str]
) -> tuple[str | None, list[str]]:
    schema, table, rule, column = (
        error.as_dict().get(f"{fact}_name") for fact in ("schema", "table", "constraint", "column")
    )
    found = await connection.fetchrow(_CONSTRAINED, schema, table, rule, list(tables), column)
    return (found[0], found[1]) if found else (None, [])


def _violation(error: asyncpg.PostgresError, properties: tuple[str, ...], table: str | None) -> Violation:
    state, rule, said = error.sqlstate or "", error.as_dict().get("constraint_name"), error.args[0]
    # Both ends of a foreign key raise the same fields. In any language, the text for the end that is
    # referred to quotes three names, and the other two.
    if state in _REFERENCES and len(_QUOTE.findall(said)) > 4:
        return Violation(state, (), f"Other rows refer to this one ({rule}). Change or delete those first.")
    return Violation(
        state, properties, _message(state, properties, rule, said), table, said if state == _RAISED else None
    )


def _message(state: str, properties: Sequence[str], rule: str | None, said: str) -> str:
    subject = " and ".join(properties)
    if state == _RAISED or (state.startswith(_BROKEN_CONSTRAINT) and not rule and not properties):
        return f"The table refuses the row: {said.rstrip('.')}."
    if not state.startswith(_BROKEN_CONSTRAINT):
        return f"A value does not fit: {said}."
    if not properties:
        return f"The row breaks the constraint {rule}."
    if state == _NOT_NULL:
        return f"The property {subject} needs a value."
    if state == _UNIQUE:
        return f"Another row has the same {subject}."
    if state in _REFERENCES:
        return f"The value of {subject} refers to a row that does not exist."
    return f"The value of {subject} breaks the constraint {rule}."
