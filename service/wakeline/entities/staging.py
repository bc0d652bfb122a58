"""The temporary table that a sheet is copied into, and the SQL that takes its rows from there."""

import re
from collections.abc import Sequence

import asyncpg
from sqlalchemy import FromClause, Text, and_, any_, bindparam, cast, column, exists, func, select, table

from wakeline.changelog import Predicate, Shape, Sql, cast_to
from wakeline.database import Connection, Statement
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
        cells = {field: column(f"cell_{n}") for n, field in enumerate(fields)}
        self._staged = table(_NAME, column("line"), *cells.values(), schema="pg_temp")
        self._values: dict[Field, Sql] = dict(cells)
        for field, value in zip(path, given(tuple(path)).c if path else (), strict=True):
            self._values[field] = select(value).scalar_subquery()
        self._chosen = self._staged.c.line == any_(cast_to(bindparam("lines", None), "integer[]"))
        self.inserts = not any(part.generated for part in shape.key)
        """Not where the table makes its own keys."""
        self._upsert = self._upserting()
        rows = shape.rows.alias()
        inside = exists().where(self._same_key(rows), scope.on_row(rows))
        self._strays = Statement(select(self._staged.c.line).where(self._chosen, ~inside))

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
        await self._connection.copy_to_table(_NAME, schema_name="pg_temp", source=memoryview(b"".join(rows)))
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
            conditions = self._chosen, self._same_key(rows), self._scope.on_row(rows), old != new
            update = rows.update().where(*conditions).values(changes)
        if not self.inserts:
            return None if update is None else Statement(update)
        missing = self._chosen, ~exists().where(self._same_key(rows.alias()))
        new_rows = select(*self._values.values()).where(*missing).order_by(self._staged.c.line)
        insert = rows.insert().from_select([field.column.name for field in self._values], new_rows)
        return Statement(insert if update is None else insert.add_cte(update.cte()))

    def _same_key(self, rows: FromClause) -> Sql:
        return and_(
            *(rows.c[field.column.name] == value for field, value in self._values.items() if field.key)
        )
