"""Which tables a piece of SQL might reach, as far as its text and the catalog tell.

This is for what does not run without rows: a branch, a trigger or a cascade. It errs towards too many.
Tables are given by oid, a partition by that of its table.
"""

import re
from collections.abc import Iterable
from typing import Any

from wakeline.database import Connection

_ALTERS_ANY_TABLE = re.compile(
    r"\b(execute\b(?!\s+(function|procedure|on)\b)|(alter|drop)\s+(type|domain|schema|collation)\b)"
)
_ALTERS_A_NAMED_TABLE = re.compile(r"\b((alter|drop)\s+(table|trigger|index)|(un)?track)\b")
_ONLY_ADDS_A_CONSTRAINT = re.compile(
    r"\balter\s+table\s+(only\s+)?[\w.\"]+\s+add\s+(constraint\s+\S+\s+)?(foreign\s+key|unique|check)\b"
    r"(?:'[^']*'|(?!,\s*[a-z]+\s)[^;'])*+;"
)
"""No feed notices that. A further action would begin with a comma and a word."""
_IN_ANY_SCHEMA = r"\s+(?:only\s+)?(?:\S+\s?\.\s?)?"
_DELETES_FROM = rf"\b(?:delete\s+from|merge\s+into|truncate(?:\s+table)?){_IN_ANY_SCHEMA}"
_WRITES_TO = rf"(?:{_DELETES_FROM}|\b(?:update|insert\s+into){_IN_ANY_SCHEMA})"

_TABLES = """
    select coalesce(pg_partition_root(relid), relid)::oid, relname::text from pg_stat_xact_user_tables
    where schemaname <> 'wakeline'
"""
_FUNCTIONS = """
    select lower(pg_get_functiondef(p.oid)) from pg_proc p join pg_namespace n on n.oid = pronamespace
    where nspname not in ('pg_catalog', 'information_schema', 'wakeline') and prokind in ('f', 'p')
        and lower(proname) = any($1) and prolang not in (12, 13) -- Those are written in C.
"""
_CASCADES = """
    select conrelid as child, confdeltype in ('c', 'n', 'd') as on_delete, array(
        select attname::text from pg_attribute
        where attrelid = confrelid and attnum = any(confkey) and confupdtype in ('c', 'n', 'd')
    ) as on_update_of
    from pg_constraint where confrelid = $1
"""
_TRIGGERS = """
    select coalesce(string_agg(pg_get_triggerdef(oid), ' '), '') from pg_trigger
    where tgrelid = $1 and not tgisinternal and tgenabled <> 'D'
"""


async def with_called_functions(connection: Connection, code: str) -> str:
    """In lower case: the code, and the source of each of the user's functions that it may lead to."""
    code, known = code.lower(), set[str]()
    while names := set(re.findall(r"(\w+)\"?\s*\(", code)) - known:
        known |= names
        code += "".join(f" {source}" for (source,) in await connection.fetch(_FUNCTIONS, names))
    return code


async def code_of_triggers(connection: Connection, table: int) -> str:
    return await with_called_functions(connection, await connection.fetchval(_TRIGGERS, table))


def mentions(code: str, name: str, after: str = "") -> bool:
    return bool(re.search(rf"{after}\"?(?<!\w){re.escape(name.lower())}(?!\w)", code))


async def tables_named(connection: Connection, code: str) -> set[int]:
    return _named(await connection.fetch(_TABLES), code)


async def tables_altered(connection: Connection, code: str) -> set[int]:
    if _ALTERS_ANY_TABLE.search(code):
        return {oid for oid, _ in await connection.fetch(_TABLES)}
    alters = _ALTERS_A_NAMED_TABLE.search(_ONLY_ADDS_A_CONSTRAINT.sub("", code))
    return await tables_named(connection, code) if alters else set()


async def tables_written(connection: Connection, code: str, among: set[int] | None = None) -> set[int]:
    """Those that the code writes to, of `among` if that is given, and those that their writes lead to."""
    tables, seen = await connection.fetch(_TABLES), set[int]()
    written, deleted = _named(tables, code, _WRITES_TO), _named(tables, code, _DELETES_FROM)
    written = written if among is None else written & among
    while table := next(iter(written - seen), None):
        seen.add(table)
        triggered = await code_of_triggers(connection, table)
        written |= _named(tables, triggered, _WRITES_TO)
        deleted |= _named(tables, triggered, _DELETES_FROM)
        for child, on_delete, on_update_of in await connection.fetch(_CASCADES, table):
            if on_delete and table in deleted:
                deleted.add(child)
                written.add(child)
            if any(mentions(code, name, r"(?:\bset|,)\s*") for name in on_update_of):
                written.add(child)
    return written


def _named(tables: Iterable[Any], code: str, after: str = "") -> set[int]:
    return {oid for oid, name in tables if mentions(code, name, after)}
