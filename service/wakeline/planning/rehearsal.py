"""Running a migration in the scratch database, and seeing what it would do to rows that are not there.

Whatever it does to the catalog, the changelog notices there as it will in production. Three things show
only with rows, and are watched for statement by statement:

- Writes. A statement locks the table that it writes to, even if it finds no row.
- Rewritten values. A table gets a new file, even if it is empty.
- Code that branches on rows. It scans a table, even an empty one. What else it might have done is read
  from its text, which only ever adds doubt.
"""

import re
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import asyncpg

from wakeline.database import Connection
from wakeline.planning.reach import (
    mentions,
    tables_altered,
    tables_named,
    tables_written,
    with_called_functions,
)
from wakeline.planning.scratch import Scratch, connected
from wakeline.planning.script import ScriptStatement, statements_of
from wakeline.protocol import SetupError

_CONTROL = "begin|start|commit|end|rollback|abort|savepoint|release|set transaction"
_WRITE = "insert|update|delete|merge|with"
_CODE = "do|call|select"
_OUTSIDE_A_TRANSACTION = "(create|drop) (unique )?index|reindex|vacuum|cluster|alter table"
_BEYOND_THE_DATABASE = (
    "(create|alter|drop) (role|user|group|database|tablespace|subscription|publication|system)"
    "|(reassign|drop) owned|(grant .*|revoke .*|comment) on (database|role)"
    "|prepare transaction|discard|copy .* to"
)
_REACHES_OUT = re.compile(r"\b(dblink\w*|(to|from)\s+program|pg_(terminate|cancel)_backend)\b")
_BRANCHES = re.compile(r"\b(if|loop|case|execute|exception)\b")
_DIFFERS_HERE = re.compile(
    r"\b(current_(database|catalog|setting)|reltuples|pg_stat\w*|pg_\w+_size|last_value|nextval|inet_server\w*)\b"
)
_CHANGES_RIGHTS = re.compile(r"\b(owner to|force row level security|revoke)\b")
_PYTHON_STEP = "THIS OPERATION CANNOT BE WRITTEN AS SQL"
"""What Django prints for `RunPython`."""
_LACKS_ROWS = (asyncpg.DataError, asyncpg.IntegrityConstraintViolationError, asyncpg.PLPGSQLError)

_TABLES = """
    select c.oid, relfilenode as file,
        coalesce(pg_partition_root(c.oid), c.oid)::oid as root, s.seq_scan + coalesce(s.idx_scan, 0) as scans
    from pg_class c join pg_stat_xact_user_tables s on s.relid = c.oid where schemaname <> 'wakeline'
"""
_COLUMNS = """
    select attrelid as table, attnum as number, attname::text as name, ctid::text as version,
        (atttypid, atttypmod)::text as type, atttypid in (20, 21, 23) as is_integer,
        attnotnull and not atthasdef and attidentity = '' as needs_a_value
    from pg_attribute where attrelid = any($1::oid[]) and attnum > 0 and not attisdropped
"""
_LOCKED = "select array(select relation from pg_locks where pid = pg_backend_pid() and mode = any($1))"
_SHARED_WRITES = """
    select sum(n_tup_ins + n_tup_upd + n_tup_del)
    from pg_stat_xact_sys_tables s join pg_class c on c.oid = s.relid
    where relisshared and c.relname <> 'pg_shdepend'
"""


class Uncertainty(NamedTuple):
    """Something that only the real rows can tell."""

    table: int
    """Its oid in the scratch database, as everywhere in `Effects`."""
    column: int | None
    """Its number, or `None` for all."""
    reason: str


@dataclass
class Effects:
    written: set[int] = field(default_factory=set)
    truncated: set[int] = field(default_factory=set)
    doubts: list[Uncertainty] = field(default_factory=list)
    checked: dict[int, list[int]] = field(default_factory=dict)
    """By table, the lines that its rows have to pass, such as a new constraint."""
    needing_values: list[tuple[int, str, int]] = field(default_factory=list)
    """The table, name and line of each new column that is `not null` and has no default."""
    notes: list[str] = field(default_factory=list)


class _Catalog(NamedTuple):
    tables: dict[int, Any]
    columns: dict[tuple[int, int], Any]
    shared_writes: int


async def rehearse(scratch: Scratch, script: str) -> Effects:
    """Raises `SetupError`, with Postgres's message and the line, where the migration fails."""
    statements = list(statements_of(script))
    python = [n for n, line in enumerate(script.splitlines(), 1) if _PYTHON_STEP in line]
    async with connected(scratch.migrator_url) as connection:
        await connection.execute("set statement_timeout = '1min'")
        rehearsal = _Rehearsal(connection, scratch.has_roles)
        for statement in statements:
            try:
                await rehearsal.run(statement)
            except asyncpg.PostgresError as error:
                raise _failure(statement, error, [*scratch.notes, *rehearsal.effects.notes]) from None
        if connection.is_in_transaction():
            raise SetupError("The SQL ends inside a transaction, so it would be undone. End it with COMMIT.")
    rehearsal.effects.notes += (
        f"Line {line} stands for a step that cannot be written as SQL. Cannot tell what that does."
        for line in python
    )
    return rehearsal.effects


class _Rehearsal:
    def __init__(self, connection: Connection, has_roles: bool) -> None:
        self.effects = self._committed = Effects()
        self._connection = connection
        self._has_roles = has_roles
        self._left_out = ""
        """The statements that were not run. A role that one of them creates does not exist."""

    async def run(self, statement: ScriptStatement) -> None:
        connection = self._connection
        if statement.matches(_CONTROL):
            if not connection.is_in_transaction():
                self._committed = deepcopy(self.effects)
            await connection.execute(statement.text)
            if statement.matches("rollback|abort") and not connection.is_in_transaction():
                self.effects = self._committed
        elif statement.matches(_BEYOND_THE_DATABASE):
            self._leave_out(statement, "it reaches beyond the database")
        elif statement.matches("refresh materialized view"):
            self._leave_out(statement, "it needs the real rows")
        elif connection.is_in_transaction():
            await self._observe(statement)
        else:
            await connection.execute("begin")
            try:
                await self._observe(statement)
                await connection.execute("commit")
            except asyncpg.ActiveSQLTransactionError:
                if not statement.matches(_OUTSIDE_A_TRANSACTION):
                    raise
                await connection.execute("rollback")
                await connection.execute(_in_any_tablespace(statement))
            except asyncpg.InvalidTransactionTerminationError:
                await connection.execute("rollback")
                self._leave_out(statement, "it commits by itself")
                await self._suspect(statement)

    async def _observe(self, statement: ScriptStatement) -> None:
        connection = self._connection
        code = await with_called_functions(connection, statement.code)
        if _REACHES_OUT.search(code) and statement.matches(f"{_CODE}|{_WRITE}"):
            self._leave_out(statement, "it reaches beyond the database")
            await self._suspect(statement)
            return
        # A seed may hold thousands of these, and they need no look at the catalog.
        only_writes = statement.matches(_WRITE) and code == statement.code and " select " not in code
        before = None if only_writes else await self._catalog()
        # A deferred foreign key that lacks its rows would otherwise fail the commit, and undo everything.
        await connection.execute("set constraints all immediate; savepoint wakeline_plan")
        try:
            await self._execute(statement)
        except asyncpg.PostgresError as error:
            await connection.execute("rollback to wakeline_plan")
            read_rows = before is not None and _scanned(before, await self._catalog())
            is_unfilled_view = "has not been populated" in error.args[0]
            if (
                is_unfilled_view
                or isinstance(error, asyncpg.ForeignKeyViolationError)
                or (read_rows and isinstance(error, _LACKS_ROWS) and statement.matches(f"{_CODE}|{_WRITE}"))
            ):
                self._leave_out(statement, f"it needs the real rows ({error.args[0]})")
            elif self._lacks_a_role(error):
                self._leave_out(statement, error.args[0])
            else:
                raise
            await self._suspect(statement)
            return
        if before:
            after = await self._catalog()
            if after.shared_writes != before.shared_writes:  # The real database may be on this very server.
                await connection.execute("rollback to wakeline_plan")
                self._leave_out(statement, "it reaches beyond the database")
                await self._suspect(statement)
                return
            await self._compare(statement, code, before, after)
        # Locks last to the end of the transaction, so some are of earlier statements.
        locked = set(await connection.fetchval(_LOCKED, ["RowExclusiveLock"]))
        if locked - self.effects.written or not statement.matches("insert"):
            self.effects.written |= await tables_written(connection, code, among=locked)
        self.effects.written |= locked
        await connection.execute("release wakeline_plan")

    async def _execute(self, statement: ScriptStatement) -> None:
        connection, text = self._connection, _in_any_tablespace(statement)
        if copied := re.match(r"(?is)copy\s+((?:\"[^\"]*\"|[\w.$])+)", text):
            text = f"lock table {copied[1]} in row exclusive mode"  # Its rows are not needed.
        try:
            await connection.execute(text)
        except asyncpg.InsufficientPrivilegeError as error:
            if not self._has_roles:
                raise
            # Many teams migrate as a mightier role than the one that serves.
            await connection.execute("rollback to wakeline_plan; set role none")
            await connection.execute(text)
            await connection.execute("reset role")
            self.effects.notes.append(
                f"Line {statement.line} was rehearsed as a superuser. "
                f"As Wakeline's role it fails: {error.args[0]}."
            )

    async def _catalog(self) -> _Catalog:
        tables = {row["oid"]: row for row in await self._connection.fetch(_TABLES)}
        columns = await self._connection.fetch(_COLUMNS, list(tables))
        by_number = {(row["table"], row["number"]): row for row in columns}
        return _Catalog(tables, by_number, await self._connection.fetchval(_SHARED_WRITES))

    async def _compare(
        self, statement: ScriptStatement, code: str, before: _Catalog, after: _Catalog
    ) -> None:
        effects, line = self.effects, statement.line
        kept = [(before.tables[oid], now) for oid, now in after.tables.items() if oid in before.tables]
        refiled = {now["root"] for was, now in kept if was["file"] != now["file"]}
        if mentions(code, "truncate"):
            effects.written |= refiled
            effects.truncated |= refiled
        for (table, number), now in after.columns.items():
            was = before.columns.get((table, number))
            if (
                was
                and table in refiled
                and was["version"] != now["version"]
                and not _same_values(was, now, code)
            ):
                reason = f"whether line {line} changes a value of the column {now['name']}"
                effects.doubts.append(Uncertainty(table, number, reason))
            is_new = not was and table in before.tables and table not in effects.written
            if is_new and now["needs_a_value"] and statement.matches("alter"):
                effects.needing_values.append((table, now["name"], line))
        scanned = _scanned(before, after)
        if statement.matches("alter table|create unique index"):
            for table in {after.tables[oid]["root"] for oid in scanned}:
                effects.checked.setdefault(table, []).append(line)
        if statement.matches(f"{_CODE}|{_WRITE}") and (code != statement.code or statement.matches("do")):
            # Altering a table scans it too, but under another lock.
            read = await self._connection.fetchval(
                _LOCKED, ["AccessShareLock", "RowShareLock", "RowExclusiveLock"]
            )
            depends = scanned & set(read) or _DIFFERS_HERE.search(code)
            if depends and (_BRANCHES.search(code) or not statement.matches("do|call")):
                await self._suspect(statement)
        if not self._has_roles and _CHANGES_RIGHTS.search(code):
            reason = f"whether Wakeline keeps its rights after line {line}, since --scratch lacks your roles"
            effects.doubts += [
                Uncertainty(oid, None, reason) for oid in await tables_named(self._connection, code)
            ]

    async def _suspect(self, statement: ScriptStatement) -> None:
        """Assumes that the statement does, with real rows, whatever its text allows."""
        code = await with_called_functions(self._connection, statement.code)
        if code != statement.code or not statement.matches(_WRITE):
            reason = f"what line {statement.line} does with the real rows"
            altered = await tables_altered(self._connection, code)
            self.effects.doubts += (Uncertainty(oid, None, reason) for oid in altered)
        self.effects.written |= await tables_written(self._connection, code)

    def _lacks_a_role(self, error: asyncpg.PostgresError) -> bool:
        role = re.match(r'role "(.*)" does not exist', error.args[0])
        return bool(role and (not self._has_roles or mentions(self._left_out, role[1])))

    def _leave_out(self, statement: ScriptStatement, reason: str) -> None:
        self._left_out += f" {statement.code}"
        self.effects.notes.append(f"Line {statement.line} was not rehearsed, because {reason}.")


def _in_any_tablespace(statement: ScriptStatement) -> str:
    """The scratch database has none of the real ones."""
    if not statement.matches("(create|alter) .* tablespace"):
        return statement.text
    return re.sub(r'(?i)(\btablespace\s+)("[^"]*"|\w+)', r"\1pg_default", statement.text)


def _scanned(before: _Catalog, after: _Catalog) -> set[int]:
    tables = before.tables
    return {oid for oid, now in after.tables.items() if oid in tables and now["scans"] > tables[oid]["scans"]}


def _same_values(was: Any, now: Any, code: str) -> bool:
    """Whether a statement that touched the column, and rewrote its table, certainly kept its values."""
    name = rf"(?<!\w)\"?{re.escape(now['name'].lower())}\"?"
    retyping = rf"{name}\s+(?:(?:set\s+data\s+)?type|set\s+expression)\s"
    clauses = len(re.findall(retyping, code))
    if was["type"] == now["type"] and not clauses:
        return not mentions(code, "execute")
    plain = re.findall(rf"{retyping}\s*\w+(?:\s+using\s+{name}(?:\s*:\s*:\s*\w+)?)?\s*(?:[,;]|$)", code)
    return bool(was["is_integer"] and now["is_integer"] and clauses and len(plain) == clauses)


def _failure(statement: ScriptStatement, error: Any, notes: list[str]) -> SetupError:
    """`notes` tell what the scratch database lacks, which may be the cause."""
    line = statement.line + statement.text.count("\n", 0, int(error.position or 1) - 1)
    said = " ".join(filter(None, [f"{error.args[0]}.", error.detail, error.hint]))
    if isinstance(error, asyncpg.DuplicateTableError) and "alembic_version" in statement.code:
        said += " Name the revision to start from, as in: alembic upgrade CURRENT:head --sql"
    if statement.matches("create extension"):
        said += " To rehearse on a server that has it, pass --scratch URL."
    return SetupError("\n".join([f"The migration fails at line {line}. Postgres says: {said}", *notes]))
