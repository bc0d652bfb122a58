"""The temporary table that a sheet is copied into."""

import io
import re
from collections.abc import Sequence

import asyncpg
from sqlalchemy import Text, column, table
from sqlalchemy.types import NullType

from wakeline.database import Connection, constant, move_sequence_past
from wakeline.entities import Field
from wakeline.query import Sql

_NAME = "wakeline_sheet"
# The context of an error is in the server's language, but names the table and then the column.
_CELL = re.compile(rf"{_NAME}\D+\d+\W+\w+\W+cell_(\d+)")


class StagingTable:
    def __init__(self, connection: Connection, fields: Sequence[Field]) -> None:
        self._connection = connection
        self._fields = fields
        self.cells = {field: column(f"cell_{n}", NullType()) for n, field in enumerate(fields)}
        self.rows = table(_NAME, column("line"), column("written"), *self.cells.values(), schema="pg_temp")

    def written(self, field: Field) -> Sql:
        """The text of the field's cell as it was written, or NULL where reading it altered nothing."""
        return self.rows.c.written.op("->>", return_type=Text)(constant(str(self._fields.index(field))))

    async def create(self) -> None:
        cells = (
            f"cell_{n} {field.column.declared_type}"
            + f" collate {field.column.collation}" * bool(field.column.collation)
            for n, field in enumerate(self._fields)
        )
        columns = ", ".join(("line integer primary key", "written jsonb", "doubts jsonb", *cells))
        await self._connection.execute(f"create temporary table {_NAME} ({columns}) on commit drop")

    async def copy(self, rows: Sequence[bytes]) -> None:
        await self._connection.copy_to_table(_NAME, schema_name="pg_temp", source=io.BytesIO(b"".join(rows)))

    def field_of(self, error: asyncpg.PostgresError) -> Field | None:
        """The field whose cell `copy` failed on."""
        found = _CELL.search(error.as_dict().get("context", ""))
        return self._fields[int(found[1])] if found else None

    async def analyze(self) -> None:
        await self._connection.execute(f"analyze pg_temp.{_NAME} ({', '.join(('line', *self._key()))})")

    async def drop_doubtful(self, most: int) -> tuple[int, list[tuple[int, Field, str]]]:
        """Drops each row with an ambiguous cell that the table has not filled in.

        Returns how many it dropped, and the line, field and reason of the first few.
        """
        empty = ", ".join(f"cell_{n} is null" for n in range(len(self._fields)))
        unsettled = f"jsonb_each_text(doubts) where (array[{empty}])[key::integer + 1]"
        rows = await self._connection.fetch(
            f"""
            with dropped as (
                delete from pg_temp.{_NAME} where doubts is not null and exists (select from {unsettled})
                returning *
            ) select (select count(*) from dropped), line, key::integer, value from dropped, {unsettled}
            order by line limit $1
            """,
            most,
        )
        return rows[0][0] if rows else 0, [(line, self._fields[n], reason) for _, line, n, reason in rows]

    async def move_sequences(self, table: str) -> None:
        """Before any row is written, since one with no key must not take the key of one further down."""
        for field, cell in self.cells.items():
            if field.may_be_serial():
                numbers = f"select {cell.name} from pg_temp.{_NAME}"
                await move_sequence_past(self._connection, table, field.column.name, numbers)

    async def drop_repeats(self, most: int) -> list[tuple[int, int, int]]:
        """Keeps the last row of each key.

        For the first few that it drops, returns the line, the line that is kept, and the total dropped.
        """
        key = ", ".join(self._key())
        rows = await self._connection.fetch(
            f"""
            with dropped as (
                delete from pg_temp.{_NAME} s
                using (
                    select line, max(line) over (partition by {key}) as kept
                    from pg_temp.{_NAME} where num_nulls({key}) = 0
                ) r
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

    def _key(self) -> list[str]:
        return [cell.name for field, cell in self.cells.items() if field.key]
