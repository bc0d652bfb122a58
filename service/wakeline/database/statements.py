"""SQLAlchemy Core statements, compiled once and run straight on asyncpg."""

from collections.abc import Callable, Hashable, Mapping
from typing import IO, Any

import msgspec
from sqlalchemy import (
    BindParameter,
    ClauseElement,
    ColumnElement,
    SelectBase,
    Text,
    cast,
    func,
    literal_column,
    null,
    select,
)
from sqlalchemy.dialects.postgresql import array
from sqlalchemy.dialects.postgresql.asyncpg import dialect
from sqlalchemy.sql.visitors import replacement_traverse

from wakeline.database.connecting import Connection

_DIALECT = dialect()  # type: ignore[no-untyped-call]
_MOST_FORMS = 256


class Statement:
    def __init__(self, statement: ClauseElement) -> None:
        compiled = _DIALECT.statement_compiler(_DIALECT, statement)
        self.sql = compiled.string
        self._names = compiled.positiontup or []
        self._bound = {name: bind.effective_value for bind, name in compiled.bind_names.items()}

    def arguments(self, **values: object) -> list[object]:
        return [values[name] if name in values else self._bound[name] for name in self._names]

    async def fetch(self, connection: Connection, /, **values: object) -> list[Any]:
        return await connection.fetch(self.sql, *self.arguments(**values))

    async def fetchrow(self, connection: Connection, /, **values: object) -> Any:
        return await connection.fetchrow(self.sql, *self.arguments(**values))


class Statements:
    """Statements by their form. Clients choose the forms, so only so many are kept."""

    def __init__(self) -> None:
        self._by_form: dict[Hashable, Statement] = {}

    def get(self, form: Hashable, build: Callable[..., ClauseElement], *arguments: object) -> Statement:
        if form not in self._by_form:
            if len(self._by_form) >= _MOST_FORMS:
                del self._by_form[next(iter(self._by_form))]
            self._by_form[form] = Statement(build(*arguments))
        return self._by_form[form]


def with_values(statement: ClauseElement, values: Mapping[str, Any]) -> str:
    """The SQL with its texts and lists of texts written in, for COPY, which takes no parameters.

    asyncpg would do it by replacing each `$1`, also one in the name of a column or in a formula.
    """

    def written(element: Any, **_: Any) -> Any:
        if not isinstance(element, BindParameter):
            return None
        value = values.get(element.key, element.effective_value)
        return (
            array(map(constant, value))
            if isinstance(value, list)
            else null()
            if value is None
            else constant(value)
        )

    whole: Any = replacement_traverse(statement, {}, written)
    return Statement(whole).sql


async def write_json_lines(
    connection: Connection, statement: ClauseElement, values: Mapping[str, Any], file: IO[bytes]
) -> None:
    """The statement has one column, of JSON. However many rows it has, they take no memory."""

    async def write(lines: bytes) -> None:
        file.write(lines)

    # JSON holds no raw control character, so with these CSV leaves each line as it is.
    await connection.copy_from_query(
        with_values(statement, values), output=write, format="csv", quote="\x01", delimiter="\x02"
    )


def by_column(statement: SelectBase) -> SelectBase:
    """One row, with each column `packed` under its name. Nothing in between could change the order."""
    return select(*(packed(column).label(column.name) for column in statement.subquery("rows").c))


def packed(column: ColumnElement[Any]) -> ColumnElement[Any]:
    """An aggregate: all the column's values, for `unpacked`.

    Postgres is slow to escape texts for JSON. So they are joined by a byte that no text holds, and another
    such byte stands for NULL. Other values make a JSON array.
    """
    if isinstance(column.type, Text):
        text = func.coalesce(func.textsend(column), constant(r"\xff"))
        return func.string_agg(text, constant(r"\x00"))
    return cast(func.json_agg(column), Text)


def unpacked(values: bytes | str | None) -> list[Any]:
    if not isinstance(values, bytes):
        return msgspec.json.decode(values or "[]", type=list)
    texts = values.decode(errors="surrogateescape").split("\0")
    return [None if text == "\udcff" else text for text in texts] if b"\xff" in values else texts


def constant(value: str | int) -> ColumnElement[Any]:
    """A declared name or number written into the statement, where the planner can see it."""
    if isinstance(value, int):
        return literal_column(str(value))
    # Escaping % and $ keeps the text from being read as a placeholder.
    text = value.replace("\\", "\\\\").replace("'", "''").replace("%", "\\x25").replace("$", "\\x24")
    return literal_column(f"E'{text}'" if "\\" in text else f"'{text}'")


def identifier(name: str) -> str:
    """Always quoted, since each release of Postgres reserves more words."""
    return _DIALECT.identifier_preparer.quote_identifier(name)
