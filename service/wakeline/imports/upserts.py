"""The SQL that takes a sheet's rows from the staging table into the user's.

Each row must find its key through the index, whatever the table's statistics say. Those of a table
that was emptied say that it has no rows for as long as the import fills it, and by them a scan of it
all, for every row, looks cheapest. So the statements are written to leave the planner no other way.
"""

from collections.abc import Sequence

import asyncpg
from sqlalchemy import (
    FromClause,
    Insert,
    Text,
    and_,
    any_,
    bindparam,
    case,
    cast,
    false,
    func,
    or_,
    select,
    true,
)
from sqlalchemy.dialects.postgresql import array

from wakeline.database import Connection, Statement, constant
from wakeline.entities import Field, Values, encoded, given
from wakeline.imports.rejected_rows import BadRow
from wakeline.imports.staging import StagingTable
from wakeline.query import Predicate, Shape, Sql, cast_to


class Upserts:
    def __init__(
        self, connection: Connection, shape: Shape, scope: Predicate, staging: StagingTable, path: Values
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
        self._upsert = self._outside = self._insert_keyless = None
        if not self.has_keys:
            self._insert_keyless = self._inserting_keyless(chosen, omitted=())
            return
        if 0 < len(defaulted) < len(self._values):
            keyless = and_(*(self._values[field].is_(None) for field in defaulted))
            self._insert_keyless = self._inserting_keyless(and_(chosen, keyless), omitted=defaulted)
            chosen = and_(chosen, ~keyless)
        self._upsert = self._upserting(chosen)
        self._outside = Statement(select(self._line).where(chosen, self._lacks(scoped=True)))

    async def keep_stored_texts(self) -> None:
        """Takes a cell as it was written where the table holds exactly that, spaces and all.

        Postgres's own CSV does not quote a text for its spaces, so only the table tells them from padding.
        """
        staging, rows = self._staging, self._shape.rows
        written = {field: staging.untrimmed(field) for field in staging.cells}
        trimmed = staging.rows.update().where(staging.rows.c.untrimmed.is_not(None))
        if keys := [field for field in written if field.key and field.column.kind == "text"]:
            as_written = {
                field: func.coalesce(written[field], cast(self._values[field], Text)) for field in keys
            }
            key = {field: as_written.get(field, value) for field, value in self._values.items() if field.key}
            restore = trimmed.where(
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
                Statement(trimmed.where(self._same_key(rows), or_(*alike.values())).values(cells))
            )

    async def write(self, lines: Sequence[int]) -> set[int]:
        """Returns the lines whose rows are outside the scope afterwards. None that was before is written."""
        if any(unvouched for (unvouched,) in await self._run(self._upsert, lines)):
            raise BadRow
        outside = {row[0] for row in await self._run(self._outside, lines)}
        if not outside and any(missing for (missing,) in await self._run(self._insert_keyless, lines)):
            raise BadRow
        return outside

    async def _run(self, statement: Statement | None, lines: Sequence[int] = ()) -> list[asyncpg.Record]:
        if statement is None:
            return []
        # A plan that was kept from when the table was small would scan all of it for every batch.
        fresh = await self._connection.prepare(statement.sql, name="")
        return await fresh.fetch(*statement.arguments(lines=lines, **self._arguments))

    def _upserting(self, chosen: Sql) -> Statement | None:
        """Not ON CONFLICT, which wants a value for every required column even of a row that exists."""
        rows, update = self._shape.rows, None
        if changes := {field.column.name: value for field, value in self._values.items() if not field.key}:
            # As text, since not every type has an equality, and 1.0 equals 1.00.
            old, new = (cast(func.row(*side), Text) for side in (map(rows.c.get, changes), changes.values()))
            conditions = chosen, self._same_key(rows), self._inside(rows), old != new
            update = rows.update().where(*conditions).values(changes)
        insert = self._inserting(and_(chosen, self._lacks(scoped=False))) if self.takes_new_keys else None
        if not (writes := [each for each in (update, insert) if each is not None]):
            return None
        if not self._scope.is_circular:
            return Statement(writes[-1].add_cte(*(each.cte() for each in writes[:-1])))
        # A row cannot vouch for itself, so it is judged here, where the table is seen without it.
        written = [each.returning(*rows.c).cte() for each in writes]
        outside = (select(constant(1)).select_from(each).where(~self._inside(each)) for each in written)
        return Statement(select(or_(*(each.exists() for each in outside))))

    def _inserting_keyless(self, chosen: Sql, omitted: Sequence[Field]) -> Statement:
        """It answers how many of the rows are not in the scope afterwards, as no key leads to their lines."""
        new = self._inserting(chosen, omitted).returning(*self._shape.rows.c).cte("inserted")
        asked = select(func.count()).select_from(self._staging.rows).where(chosen).scalar_subquery()
        return Statement(select(asked - func.count()).select_from(new).where(self._inside(new)))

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
