"""Installing today's database functions, whose one source is the folder `sql`.

Revisions change only tables. The functions follow in the transaction that reaches the newest revision. A
database that is further on never gets there, so no release puts its functions over a newer one's.
"""

import hashlib
import re
from pathlib import Path

import sqlalchemy as sa
from alembic import op

_SOURCES = Path(__file__).with_name("sql")

# A function is replaced in place where Postgres allows it, since triggers and running servers depend on it.
_INSTALL = """do $install$
declare
    earlier text[] := array(select (oid, xmin)::text from pg_proc where pronamespace = 'wakeline'::regnamespace);
    statement text;
begin
    foreach statement in array array[{statements}] loop
        begin
            execute statement;
        exception when invalid_function_definition then
            execute 'drop ' || substring(statement from 'function wakeline[.][a-z0-9_]+');
            execute statement;
        end;
    end loop;
    for statement in
        select format('drop function %s', oid::regprocedure) from pg_proc where (oid, xmin)::text = any(earlier)
    loop
        execute statement;
    end loop;
end $install$"""  # noqa: E501

# A new schema has no functions yet, and no writers either.
_LOCK = """do $$ begin
    if to_regproc('wakeline.run_ddl') is not null then
        perform wakeline.run_ddl(
            '{"lock table wakeline.tables, wakeline.inbox in access exclusive mode"}',
            'wakeline.inbox'::regclass, '10min'
        );
    end if;
end $$"""

# Refusing leaves the running servers at work, whereas new ones would have to give such a table up.
_REFUSE_UNSAFE = """do $$ declare problem text := (select min(wakeline.why_unsafe(t)) from wakeline.tables t);
begin
    if problem is not null then raise exception '%', problem using errcode = 'WK001'; end if;
end $$"""


def statements() -> list[str]:
    """One for each function, without the comment above it."""
    text = "\n".join(path.read_text("utf-8") for path in _SOURCES.glob("*.sql"))
    return sorted(re.findall(r"^create function .*?\$\$.*?\$\$", text, re.M | re.S))


def digest() -> str:
    """The newest revision declares it, so that the functions cannot change under a released revision."""
    return hashlib.sha256("".join(statements()).encode()).hexdigest()[:16]


def lock_changelog() -> None:
    """Keeps servers and writers out until the commit, and queues no writer behind a long transaction."""
    op.execute(_LOCK)


def install() -> None:
    lock_changelog()
    quoted = (
        f"\n$function${each.replace('create', 'create or replace', 1)}$function$" for each in statements()
    )
    op.execute("set local check_function_bodies = off")  # They call one another.
    op.execute(sa.DDL(_INSTALL.format(statements=",\n".join(quoted)).replace("%", "%%")))  # type: ignore[no-untyped-call]
    op.execute("revoke all on all functions in schema wakeline from public")
    op.execute(_REFUSE_UNSAFE)


def remove() -> None:
    """The triggers go with them."""
    op.execute("""do $$ declare statement text; begin
        for statement in
            select format('drop function %s cascade', oid::regprocedure) from pg_proc
            where pronamespace = 'wakeline'::regnamespace
        loop
            execute statement;
        end loop;
    end $$""")
