"""The temporary table that a sheet is copied into, and the SQL that takes its rows from there.

Each row must find its key through the index, whatever the table's statistics say. Those of a table
that was emptied say that it has no rows for as long as the import fills it, and by them a scan of it
all, for every row, looks cheapest. So the statements are written to leave the planner no other way.
"""

import io
import re
from collections.abc import Sequence

import asyncpg
from sqlalchemy import FromClause, Text, and_, any_, bindparam, cast, column, false, func, select, table, true
from sqlalchemy.dialects.postgresql import array
from sqlalchemy.types import NullType

from wakeline.changelog import Predicate, Shape, Sql, cast_to
from wakeline.database import Connection, Statement, constant
from wakeline.entities.binding import Values
from wakeline.entities.fields import Field
from wakeline.entities.statements import encoded, given

_NAME = "wakeline_sheet"
# The context of an error is in the server's language, but names the table and then the column.
_CELL = re.compile(rf"{_NAME}\D+\d+\W+\w+\W+cell_(\d+)")


class Staging:
    def __init__(
        self, connection: Connection, shape: Shape, scope: Predicate, fields: Sequence[Field], path: Values
    ) -> None:
        self._connection = connection
        self._shape = shape
        self._scope = scope
        self._fields = fields
        self._arguments = {**scope.values, "given": encoded(path)}
        cells = {field: column(f"cell_{n}", NullType()) for n, field in enumerate(fields)}
        self._staged = table(_NAME, column("line"), *cells.values(), schema="pg_temp")
        self._values: dict[Field, Sql] = dict(cells)
        for field, value in zip(path, given(tuple(path)).c if path else (), strict=True):
            self._values[field] = select(value).scalar_subquery()
        self._chosen = _among_lines(self._staged.c.line)
        self.inserts = not any(part.generated for part in shape.key)
        """Not where the table makes its own keys."""
        self._upsert = self._upserting()
        self._strays = Statement(select(self._staged.c.line).where(self._chosen, self._lacks(scoped=True)))

    async def create(self) -> None:
        cells = (
            f"cell_{n} {field.column.declared_type}"
            + f" collate {field.column.collation}" * bool(field.column.collation)
            for n, field in enumerate(self._fields)
        )
        await self._connection.execute(
            f"create temporary table {_NAME} (line integer primary key, {', '.join(cells)}) on commit drop"
        )

    async def copy(self, rows: Sequence[bytes]) -> frozenset[bytes]:
        await self._connection.copy_to_table(_NAME, schema_name="pg_temp", source=io.BytesIO(b"".join(rows)))
        return frozenset()

    def field_of(self, error: asyncpg.PostgresError) -> Field | None:
        """The one whose cell `copy` failed on."""
        found = _CELL.search(error.as_dict().get("context", ""))
        return self._fields[int(found[1])] if found else None

    async def drop_repeats(self, most: int) -> list[tuple[int, int, int]]:
        """Keeps the last row of each key. For the first that go: their line, the kept one, and the total."""
        key = ", ".join(f"cell_{n}" for n, field in enumerate(self._fields) if field.key)
        await self._connection.execute(f"analyze pg_temp.{_NAME} (line, {key})")
        rows = await self._connection.fetch(
            f"""
            with dropped as (
                delete from pg_temp.{_NAME} s
                using (select line, max(line) over (partition by {key}) as kept from pg_temp.{_NAME}) r
                where s.line = r.line and r.line < r.kept returning r.line, r.kept
            ) select line, kept, (select count(*) from dropped) from dropped order by line limit $1
            """,
            most,
        )
        return [(line, kept, count) for line, kept, count in rows]

    async def lines(self, after: int, most: int) -> list[int]:
        query = f"select array(select line from pg_temp.{_NAME} where line > $1 order by line limit $2)"
        lines: list[int] = await self._connection.fetchval(query, after, most)
        return lines

    async def upsert(self, lines: Sequence[int]) -> set[int]:
        """Returns the lines whose rows are outside the scope afterwards. None that was before is written."""
        if self._upsert:
            await self._run(self._upsert, lines)
        return {row[0] for row in await self._run(self._strays, lines)}

    async def _run(self, statement: Statement, lines: Sequence[int]) -> list[asyncpg.Record]:
        # A plan that was kept from when the table was small would scan all of it for every batch.
        fresh = await self._connection.prepare(statement.sql, name="")
        return await fresh.fetch(*statement.arguments(lines=lines, **self._arguments))

    def _upserting(self) -> Statement | None:
        """Not ON CONFLICT, which wants a value for every required column even of a row that exists."""
        rows, update = self._shape.rows, None
        if changes := {field.column.name: value for field, value in self._values.items() if not field.key}:
            # As text, since not every type has an equality, and 1.0 equals 1.00.
            old, new = (cast(func.row(*side), Text) for side in (map(rows.c.get, changes), changes.values()))
            conditions = self._chosen, self._same_key(rows), self._inside(rows), old != new
            update = rows.update().where(*conditions).values(changes)
        if not self.inserts:
            return None if update is None else Statement(update)
        missing = self._chosen, self._lacks(scoped=False)
        new_rows = select(*self._values.values()).where(*missing).order_by(self._staged.c.line)
        insert = rows.insert().from_select([field.column.name for field in self._values], new_rows)
        return Statement(insert if update is None else insert.add_cte(update.cte()))

    def _lacks(self, *, scoped: bool) -> Sql:
        """OFFSET keeps the subquery from becoming a join."""
        rows = self._shape.rows.alias()
        found = select(constant(1)).where(self._same_key(rows), self._inside(rows) if scoped else true())
        return ~found.correlate(self._staged).offset(constant(0)).exists()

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
