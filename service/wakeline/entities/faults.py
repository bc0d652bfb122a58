"""Why Postgres refused a write, in words that name the properties and nothing of other rows.

Postgres's own detail is never passed on: it prints the whole failing row, columns that the route
does not show included, and for an exclusion the values of someone else's row.
"""

from collections.abc import Sequence

import asyncpg
from msgspec import Struct
from sqlalchemy import func, select

from wakeline.database import Connection, Database, Statement
from wakeline.entities.binding import Binding, Values
from wakeline.entities.statements import encoded, given
from wakeline.protocol import DuplicateKey, Refusal, Rejection, SchemaViolation

_BAD_VALUE, _BROKEN_CONSTRAINT = "22", "23"
_NOT_NULL, _UNIQUE, _EXCLUSION = "23502", "23505", "23P01"
_REFERENCES = ("23503", "23001")
_TOO_BIG = ("54000", "54001")
_RAISED = "P0001"

# Postgres records which columns a constraint or an index rests on, those inside expressions too.
_CONSTRAINED = """
    with faulty as (
        select c.oid, c.relnamespace from pg_class c join pg_namespace n on n.oid = c.relnamespace
        where n.nspname = $1 and c.relname = $2
            and $4::text::regclass in (select c.oid::regclass union select pg_partition_ancestors(c.oid))
    ), rules as (
        select 'pg_constraint'::regclass, k.oid from pg_constraint k, faulty
        where k.conrelid = faulty.oid and k.conname = $3
        union all
        select 'pg_class'::regclass, i.oid from pg_class i, faulty
        where i.relnamespace = faulty.relnamespace and i.relname = $3
    )
    select array(
        select a.attname::text from pg_depend d
            join pg_attribute a on a.attrelid = d.refobjid and a.attnum = d.refobjsubid
        where d.refobjid = faulty.oid and d.deptype = 'a' and (d.classid, d.objid) in (table rules)
    ) from faulty
"""


class Fault(Struct, frozen=True):
    state: str
    properties: tuple[str, ...]
    message: str

    def rejection(self) -> Rejection:
        details = {"property": self.properties[0]} if len(self.properties) == 1 else {}
        if self.state == _UNIQUE:
            return DuplicateKey(self.message, details=details)
        if self.state.startswith((_BAD_VALUE, *_TOO_BIG)):
            return SchemaViolation(self.message, details=details)
        return Refusal("CONSTRAINT_VIOLATION", self.message, details=details)


def is_fault_of_data(error: asyncpg.PostgresError) -> bool:
    return (error.sqlstate or "").startswith((_BAD_VALUE, _BROKEN_CONSTRAINT, *_TOO_BIG, _RAISED))


def is_about_other_rows(error: asyncpg.PostgresError) -> bool:
    """Such a write may pass once another has been made."""
    return error.sqlstate in (_UNIQUE, _EXCLUSION, *_REFERENCES)


def is_about_a_type(error: asyncpg.PostgresError) -> bool:
    """Postgres does not say whose value it was."""
    return (error.sqlstate or "").startswith(_BAD_VALUE) or bool(getattr(error, "data_type_name", None))


def value_fault(error: asyncpg.PostgresError, name: str) -> Fault:
    """The column's type does not take the value of this property."""
    return Fault(error.sqlstate or "", (name,), f"The value of {name} does not fit: {error.args[0]}.")


async def row_fault(
    error: asyncpg.PostgresError, binding: Binding, connection: Connection, *, deleting: bool = False
) -> Fault:
    state = error.sqlstate or ""
    facts = error.as_dict()
    rule = facts.get("constraint_name")
    names = await connection.fetchval(
        _CONSTRAINED, facts.get("schema_name"), facts.get("table_name"), rule, binding.shape.table.quoted
    )
    if state in _REFERENCES and (deleting or names is None):
        return Fault(state, (), f"Other rows refer to this one ({rule}). Change or delete those first.")
    blamed = () if names is None else (*names, facts.get("column_name"))
    properties = tuple(field.property for field in binding.fields.values() if field.column.name in blamed)
    return Fault(state, properties, _message(state, properties, rule, error.args[0]))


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


async def check_values(database: Database, values: Values) -> None:
    """Has Postgres read the values one by one, and raises for the first that it refuses."""
    async with database.snapshot() as connection:
        for field, value in values.items():
            try:
                await Statement(select(func.count()).select_from(given([field]))).fetch(
                    connection, given=encoded({field: value})
                )
            except asyncpg.PostgresError as error:
                if not is_fault_of_data(error):
                    raise
                raise value_fault(error, field.property).rejection() from None
