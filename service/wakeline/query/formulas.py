"""Postgres judges each formula: whether it may be used, which properties it reads, and what type it has.

A formula must give the same value for the same row for ever, or a copy would go stale with no write. Postgres
asks just that of an index's expression. So the formula becomes an index on an empty table of its inputs, in
a transaction that is rolled back. What runs later is Postgres's own spelling of it, in which every cast is
explicit and no literal depends on a setting. That needs no table, so it runs on a standby too.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from uuid import uuid4

import asyncpg
import msgspec
from sqlalchemy import literal_column
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from wakeline.changelog import Column
from wakeline.database import Connection, Database, constant, identifier, translate
from wakeline.protocol import SetupError
from wakeline.query.comparisons import MOVING_TIMES
from wakeline.query.expressions import Sql

_TOKEN = re.compile(
    r"""
    (?P<literal> [eE]'(?:\\.|''|[^'\\])*' | '(?:[^']|'')*' | (?P<tag>\$\w*\$).*?(?P=tag) )
    | --[^\n]* | /\*.*?\*/ | "(?P<quoted>(?:[^"]|"")*)" | (?P<word>[\w$]+)
    """,
    re.VERBOSE | re.DOTALL,
)
_QUOTED = re.compile(r"""('(?:[^']|'')*'|"(?:[^"]|"")*")""")
_INPUT = re.compile(r'"wakeline input (\d+)"')
_CLOCKS = {
    "now", "current_date", "current_time", "current_timestamp", "localtime", "localtimestamp",
    "clock_timestamp", "statement_timestamp", "transaction_timestamp", "timeofday", "age",
}  # fmt: skip

_SCHEMA = """
    select case when has_database_privilege(current_database(), 'temp') then 'pg_temp'
        when has_schema_privilege('wakeline', 'create') then 'wakeline' end
"""
_DEPENDENCIES = "from pg_depend where classid = 'pg_class'::regclass and objid = $1::text::regclass"
_USED_INPUTS = f"select array(select distinct refobjsubid - 1 {_DEPENDENCIES} and refobjsubid > 0 order by 1)"
# Whatever initdb made has an oid below 16384. A domain is refused because its checks can call anything.
_NOT_BUILT_IN = f"""
    select pg_describe_object(refclassid, refobjid, 0) {_DEPENDENCIES} and refobjid >= 16384
        and refclassid not in ('pg_class'::regclass, 'pg_collation'::regclass)
        and (refclassid <> 'pg_type'::regclass or refobjid in (select oid from pg_type where typtype = 'd'))
"""
_SPELLING = "select pg_get_expr(indexprs, indrelid) from pg_index where indexrelid = $1::text::regclass"
_RESULT = """
    select (wakeline.columns_of($1::text::regclass, '{}') -> 0
        || '{"slot": "", "stamp": "", "since": 0, "since_at": null, "generated": true}')::text
"""

_USES_THE_CLOCK = (
    "it depends on the clock, so its value would change with no write, and no client would be told. "
    "To show what is overdue, compute the due date instead, as in due: order_date + 14. "
    "Then the client selects with its own date, as in criteria=due<2026-01-31."
)
_USES_THE_ZONE = (
    "it is not immutable: it may depend on the session's time zone or other settings. Name the zone, as in "
    "(placed_at at time zone 'UTC') + interval '14 days' or (placed_at at time zone 'Europe/Paris')::date. "
    "Cast a date first, as in date_trunc('month', due::timestamp)::date. "
    "To make a text of either, use extract in place of to_char, || or a cast."
)
_NOT_IMMUTABLE = (
    "it is not immutable: its value may depend on more than the row. Use only Postgres's immutable built-in "
    "functions and operators: || in place of concat or format, extract in place of to_char, and case in "
    "place of an enum's cast to text."
)


class TypedFormula(NamedTuple):
    """A formula, with the name and type of each property that it may read."""

    text: str
    inputs: tuple[tuple[str, Column], ...]


class AcceptedFormula(NamedTuple):
    column: Column
    """Describes the result."""
    uses: tuple[str, ...]
    """The inputs that it does read."""
    pieces: tuple[str | int, ...]
    """Its SQL, in which a number stands for that one of `uses`."""

    def over(self, values: Sequence[Sql]) -> Sql:
        return _Joined(*(values[each] if isinstance(each, int) else _verbatim(each) for each in self.pieces))


class RefusedFormula(NamedTuple):
    remedy: str
    unknown_name: bool = False


class UnjudgedFormula(Exception):
    """Names are resolved without I/O. Whoever catches this asks Postgres, and resolves them again."""

    def __init__(self, question: TypedFormula) -> None:
        self.question = question


def words_of(text: str) -> list[str]:
    """The names that a formula may mean. Keywords and functions are among them; Postgres tells them apart."""
    tokens = _TOKEN.finditer(text)
    words = ((each["word"] or "").lower() or (each["quoted"] or "").replace('""', '"') for each in tokens)
    return list(dict.fromkeys(filter(None, words)))


async def judge(database: Database, question: TypedFormula) -> AcceptedFormula | RefusedFormula:
    async with database.transaction() as connection:
        if not (schema := await connection.fetchval(_SCHEMA)):
            raise SetupError(
                "To check a formula, the role must be able to create an empty table for a moment. "
                "Grant it TEMPORARY on the database, or CREATE on the schema wakeline."
            )
        try:
            verdict = await _judged(connection, schema, question)
        except asyncpg.PostgresError as error:
            if translate(error):
                raise
            verdict = _objection(error, question)
        await connection.execute("rollback and chain")
        return verdict


async def _judged(
    connection: Connection, schema: str, question: TypedFormula
) -> AcceptedFormula | RefusedFormula:
    # Transactions that create one name would wait for each other.
    name = f"formula_{uuid4().hex}"
    table, index, result = (f"{schema}.{name}{suffix}" for suffix in ("", "_index", "_result"))
    names, formula = [identifier(name) for name, _ in question.inputs], f"(\n{question.text}\n)"
    columns = (
        f"{name} {column.type} {f'collate {column.collation}' if column.collation else ''}"
        for name, (_, column) in zip(names, question.inputs, strict=True)
    )
    await connection.execute(
        "set local standard_conforming_strings = on; set local transform_null_equals = off;"
        f"create table {table} ({', '.join(columns)})"
    )
    # Unlike `execute`, `fetch` takes one statement only. IS NULL lets an index hold a value of any type.
    await connection.fetch(f"create index {name}_index on {table} (({formula} is null))")
    if foreign := await connection.fetchval(_NOT_BUILT_IN, index):
        return RefusedFormula(
            f"it uses the {foreign}, which is not built into Postgres, and so could change with no write. "
            "Use built-in functions, after a cast such as email::text if the value is a citext, "
            "or store the result in a generated column."
        )
    await connection.fetch(f"create table {result} as select ({formula}) as value from {table} with no data")
    used: list[int] = await connection.fetchval(_USED_INPUTS, index)
    renames = (
        f'alter table {table} rename {names[n]} to "wakeline input {at}";' for at, n in enumerate(used)
    )
    await connection.execute("".join(renames) + "set local search_path = pg_catalog")
    spelling = (await connection.fetchval(_SPELLING, index)).removesuffix(" IS NULL)") + ")"
    if _moving_times(spelling) < _moving_times(question.text):  # Postgres has put today's date in its place.
        return RefusedFormula(_USES_THE_CLOCK)
    return AcceptedFormula(
        msgspec.json.decode(await connection.fetchval(_RESULT, result), type=Column),
        tuple(question.inputs[n][0] for n in used),
        tuple(_pieces(spelling, [question.inputs[n][1] for n in used])),
    )


def _pieces(spelling: str, inputs: Sequence[Column]) -> Iterator[str | int]:
    for piece in _QUOTED.split(spelling):
        if not (number := _INPUT.fullmatch(piece)):
            yield piece
        elif inputs[int(number[1])].type.endswith("[]"):
            # An image does not keep an array's lower bound. A slice begins at 1, as that array then does.
            yield from ("((", int(number[1]), ")[:])")
        else:
            yield from ("(", int(number[1]), ")")


def _moving_times(text: str) -> int:
    return sum(len(MOVING_TIMES.findall(each["literal"] or "")) for each in _TOKEN.finditer(text))


def _objection(error: asyncpg.PostgresError, question: TypedFormula) -> RefusedFormula:
    said = error.args[0].replace("index expressions", "a formula").replace("index expression", "a formula")
    match error:
        case asyncpg.UndefinedColumnError():
            return RefusedFormula(said.replace("column", "the property", 1) + ".", unknown_name=True)
        case asyncpg.InvalidObjectDefinitionError():
            if _CLOCKS & set(words_of(question.text)) - dict(question.inputs).keys():
                return RefusedFormula(_USES_THE_CLOCK)
            has_times = any(column.kind in ("timestamptz", "date") for _, column in question.inputs)
            return RefusedFormula(_USES_THE_ZONE if has_times else _NOT_IMMUTABLE)
        case asyncpg.UndefinedTableError() | asyncpg.GroupingError() | asyncpg.FeatureNotSupportedError():
            return RefusedFormula(
                f"{said}. A formula reads its own entity only. Give what it needs of related rows a name, as "
                "in buyer: { from: customer.name } or total: { sum: lines.amount }, and use that name."
            )
        case asyncpg.PostgresSyntaxError():
            return RefusedFormula(f"Postgres says: {said}. Write one SQL expression.")
    return RefusedFormula(f"Postgres says: {said}. {error.as_dict().get('hint', '')}".strip())


class _Joined(FunctionElement[Any]):
    """Its arguments, with nothing between them."""

    inherit_cache = True


@compiles(_Joined)
def _compile_joined(element: _Joined, compiler: SQLCompiler, **options: Any) -> str:
    return "".join(compiler.process(piece, **options) for piece in element.clauses)


def _verbatim(piece: str) -> Sql:
    return constant(piece[1:-1].replace("''", "'")) if piece.startswith("'") else literal_column(piece)
