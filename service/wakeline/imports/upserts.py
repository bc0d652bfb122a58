"""The SQL that takes a sheet's rows from the staging table into the user's.

Each row must find its key through the index, whatever the table's statistics say. Those of a table
that was emptied say that it has no rows for as long as the import fills it, and by them a scan of it
all, for every row, looks cheapest. So the statements are written to leave the planner no other way.
"""

from collections.abc import Sequence
from typing import NamedTuple

import asyncpg
from sqlalchemy import (
    FromClause,
    Insert,
    Update,
    and_,
    any_,
    bindparam,
    case,
    false,
    func,
    literal_column,
    or_,
    select,
    true,
)
from sqlalchemy.dialects.postgresql import array

from wakeline.database import Connection, Statement, constant, under_databases_settings
from wakeline.entities import Field, Values, encoded, given, given_rows, judged, key_as_json
from wakeline.imports.bisection import BadRow
from wakeline.imports.staging import StagingTable
from wakeline.query import Predicate, Shape, Sql, cast_to, is_text

# In tgtype, 1 is for each row, 2 is before and 16 is update.
_HOOKS = """
    select relhasrules, relhasrules or exists (
        select from pg_trigger where tgtype & 19 = 19
            and (tgrelid = c.oid or tgrelid in (select relid from pg_partition_tree(c.oid)))
    ) from pg_class c where oid = $1::text::regclass
"""


class Hooks(NamedTuple):
    """Whether the table has rules or triggers that can change what a write does."""

    has_rules: bool
    may_skip_updates: bool


async def hooks_of(connection: Connection, shape: Shape) -> Hooks:
    (found,) = await connection.fetch(_HOOKS, shape.table.quoted)
    return Hooks(*found)


class Upserts:
    def __init__(
        self,
        connection: Connection,
        shape: Shape,
        scope: Predicate,
        staging: StagingTable,
        path: Values,
        hooks: Hooks,
    ) -> None:
        self._connection = connection
        self._shape = shape
        self._scope = scope
        self._staging = staging
        self._line = staging.rows.c.line
        self._arguments = {**scope.values, "given": encoded(path)}
        self._values: dict[Field, Sql] = dict(staging.cells)
        for field, value in zip(path, given(tuple(path)).c if path else (), strict=True):
            self._values[field] = select(value).scalar_subquery()
        self.has_keys = sum(field.key for field in self._values) == len(shape.key)
        """Whether the sheet and the path together have the whole key."""
        self.takes_new_keys = not any(part.generated for part in shape.key)

        defaulted = [field for field in staging.cells if field.key and field.column.has_default]
        chosen = _among_lines(self._line)
        self._upsert: Statement | None = None
        self._outside: Statement | None = None
        self._differing: Statement | None = None
        self._new: Statement | None = None
        self._insert_new: Statement | None = None
        self._insert_keyless: Statement | None = None
        self._count_keyless: Statement | None = None
        if not self.has_keys:
            self._prepare_keyless(chosen, omitted=())
            return
        if 0 < len(defaulted) < len(self._values):
            keyless = and_(*(self._values[field].is_(None) for field in defaulted))
            self._prepare_keyless(and_(chosen, keyless), omitted=defaulted)
            chosen = and_(chosen, ~keyless)
        self._prepare_keyed(chosen, hooks)

    async def keep_stored_texts(self) -> None:
        """Takes a cell as it was written where the table holds exactly that, spaces and all.

        Postgres's own CSV does not quote a text for its spaces, so only the table tells them from padding.
        It also settles a doubtful cell such as 1.234.
        """
        staging, rows = self._staging, self._shape.rows
        written = {field: staging.written(field) for field in staging.cells}
        altered = staging.rows.update().where(staging.rows.c.written.is_not(None))
        if keys := [field for field in written if field.key and is_text(field.column)]:
            as_written = {
                field: func.coalesce(cast_to(written[field], field.column.type), self._values[field])
                for field in keys
            }
            key = {field: as_written.get(field, value) for field, value in self._values.items() if field.key}
            restore = altered.where(
                or_(*(written[field].is_not(None) for field in keys)),
                *(rows.c[field.column.name] == value for field, value in key.items()),
            )
            await self._run(
                Statement(restore.values({staging.cells[f]: rows.c[f.column.name] for f in keys}))
            )
        stored = {field: rows.c[field.column.name] for field in written if not field.key}
        if alike := {field: func.concat(stored[field]).collate("C") == written[field] for field in stored}:
            cells = {
                staging.cells[field]: case((same, stored[field]), else_=staging.cells[field])
                for field, same in alike.items()
            }
            await self._run(
                Statement(altered.where(self._same_key(rows), or_(*alike.values())).values(cells))
            )

    async def write(self, lines: Sequence[int]) -> dict[int, bool]:
        """Returns the lines that were not written, each with whether it is outside the scope.

        A row that was outside the scope before is never written. Raises `BadRow` if the line is unknown.
        """
        before = set(map(tuple, await self._run(self._differing, lines)))
        async with under_databases_settings(self._connection):
            if any(is_outside for (is_outside,) in await self._run(self._upsert, lines)):
                raise BadRow
            await self._run(self._insert_new, [line for (line,) in await self._run(self._new, lines)])
            inserted = await self._run(self._insert_keyless, lines)
        unwritten = {row[0]: row[1] for row in await self._run(self._outside, lines)}
        if before:  # A row version that is still there was skipped.
            unwritten |= {
                row[0]: False for row in await self._run(self._differing, lines) if tuple(row) in before
            }
        if self._count_keyless and not unwritten:
            keys = ",".join(key for key, is_allowed in inserted if is_allowed)
            ((asked, inside),) = await self._run(self._count_keyless, lines, keys=f"[{keys}]")
            if asked != inside:
                raise BadRow
        return unwritten

    async def _run(
        self, statement: Statement | None, lines: Sequence[int] = (), keys: str = ""
    ) -> list[asyncpg.Record]:
        if statement is None:
            return []
        # A plan that was kept from when the table was small would scan all of it for every batch.
        fresh = await self._connection.prepare(statement.sql, name="")
        return await fresh.fetch(*statement.arguments(lines=lines, keys=keys, **self._arguments))

    def _prepare_keyed(self, chosen: Sql, hooks: Hooks) -> None:
        """Not ON CONFLICT, which wants a value for every required column even of a row that exists."""
        rows = self._shape.rows
        writes: list[Update | Insert] = []
        if changes := {field.column.name: value for field, value in self._values.items() if not field.key}:
            # Byte for byte, since not every type has an equality, 1.0 equals 1.00, and a text may be rounded.
            differs = func.record_image_ne(func.row(*map(rows.c.get, changes)), func.row(*changes.values()))
            conditions = chosen, self._same_key(rows), self._inside(rows), differs
            writes.append(rows.update().where(*conditions).values(changes))
            if hooks.may_skip_updates:
                place: Sql = literal_column(f"{self._shape.table.quoted}.ctid::text")
                self._differing = Statement(select(self._line, place).where(*conditions))
        is_new = and_(chosen, self._lacks(scoped=False))
        if self.takes_new_keys and hooks.has_rules and not self._scope.is_circular:
            # Postgres applies no rule inside WITH. And a rule repeats the query once the rows are not new.
            self._new = Statement(select(self._line).where(is_new))
            self._insert_new = Statement(self._inserting(chosen))
        elif self.takes_new_keys:
            writes.append(self._inserting(is_new))
        self._outside = Statement(
            select(self._line, ~self._lacks(scoped=False)).where(chosen, self._lacks(scoped=True))
        )
        if self._scope.is_circular and writes:
            # The scope is checked in this statement, which sees the table as it was before the write.
            written = [each.returning(*rows.c).cte() for each in writes]
            outside = (select(constant(1)).select_from(each).where(~self._inside(each)) for each in written)
            self._upsert = Statement(select(or_(*(each.exists() for each in outside))))
        elif writes:  # In one statement, an updated row may refer to an inserted one.
            self._upsert = Statement(writes[-1].add_cte(*(each.cte() for each in writes[:-1])))

    def _prepare_keyless(self, chosen: Sql, omitted: Sequence[Field]) -> None:
        """No key leads from these rows to their lines, so it only counts those that are in the scope."""
        shape, insert = self._shape, self._inserting(chosen, omitted)
        self._insert_keyless = Statement(judged(insert, shape, self._scope, key_as_json))
        keys, rows = given_rows(shape.key, "keys"), shape.rows.alias()
        same = (rows.c[part.name] == value for part, value in zip(shape.key, keys.c, strict=True))
        found = select(constant(1)).where(*same, self._inside(rows)).correlate(keys).offset(constant(0))
        asked = select(func.count()).select_from(self._staging.rows).where(chosen).scalar_subquery()
        self._count_keyless = Statement(select(asked, func.count()).select_from(keys).where(found.exists()))

    def _inserting(self, chosen: Sql, omitted: Sequence[Field] = ()) -> Insert:
        values = {field.column.name: value for field, value in self._values.items() if field not in omitted}
        new_rows = select(*values.values()).where(chosen).order_by(self._line)
        return self._shape.rows.insert().from_select(list(values), new_rows)

    def _lacks(self, *, scoped: bool) -> Sql:
        """OFFSET keeps the subquery from becoming a join."""
        rows = self._shape.rows.alias()
        found = select(constant(1)).where(self._same_key(rows), self._inside(rows) if scoped else true())
        return ~found.correlate(self._staging.rows).offset(constant(0)).exists()

    def _inside(self, rows: FromClause) -> Sql:
        """In a form that no index serves."""
        return func.coalesce(self._scope.on_row(rows), false())

    def _same_key(self, rows: FromClause) -> Sql:
        """An index serves `= ANY` as it does `=`, and a hash or a merge join cannot."""
        key = ((field.column, value) for field, value in self._values.items() if field.key)
        return and_(
            *(
                rows.c[part.name] == (value if part.kind == "array" else any_(array([value])))
                for part, value in key
            )
        )


def _among_lines(line: Sql) -> Sql:
    """The subquery and the second condition make the planner expect a single row."""
    lines = cast_to(select(cast_to(bindparam("lines", None), "integer[]")).scalar_subquery(), "integer[]")
    return and_(line == any_(lines), line == func.abs(line))
