"""A database with the real one's schema and none of its rows, in which the same tables are tracked.

The real database is only read: its catalog by pg_dump, and Wakeline's record of each table.
"""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

import asyncpg

from wakeline.admin import migrate, track
from wakeline.changelog import Changelog, TrackedTable, tracked_tables
from wakeline.database import Connection, Database, constant, driver_urls, identifier
from wakeline.embedded import embedded_postgres, find_binaries
from wakeline.planning.script import statements_of
from wakeline.protocol import SetupError

_ADMIN = "wakeline_plan"
_LIBPQ = ("host", "port", "user", "dbname", "passfile", "options", "target_session_attrs", "ssl")
_OWN_SCHEMA = "n.nspname !~ '^pg_' and n.nspname <> 'information_schema'"
_FACTS = f"""
    select current_setting('server_version_num')::integer / 10000 as major,
        (select pg_get_userbyid(nspowner)::text from pg_namespace where nspname = 'wakeline') as role,
        replace(current_setting('search_path'), '"$user"', quote_ident(current_user)) as search_path,
        array(
            select format('%I.%I', nspname, relname)
            from pg_class c join pg_namespace n on n.oid = relnamespace
            where relkind in ('r', 'p') and {_OWN_SCHEMA}
                and not (has_schema_privilege(n.oid, 'usage') and has_table_privilege(c.oid, 'select'))
        ) as unreadable,
        array(
            select format('create role %I %ssuperuser %sbypassrls %sinherit', rolname,
                case when not rolsuper then 'no' end, case when not rolbypassrls then 'no' end,
                case when not rolinherit then 'no' end)
            from pg_roles where rolname !~ '^pg_'
        ) || array(
            select format('grant %s to %s', roleid::regrole, member::regrole) from pg_auth_members
        ) || array(
            select format('alter database postgres owner to %s', datdba::regrole) from pg_database
            where datname = current_database()
        ) as roles
"""
_STATES = "select id, bypass_rls, wakeline.capture_problem(t) as problem from wakeline.tables t"
_OBJECTS = f"""
    select format('%s if exists %s', o.type, o.identity) as name,
        o.type in ('schema', 'extension') or exists (
            select from pg_depend where (classid, objid, deptype) = (found.classid, found.objid, 'e')
        ) as harmless
    from pg_namespace n, lateral (
        select 'pg_namespace'::regclass::oid, n.oid
        union select classid, objid from pg_depend
        where (refclassid, refobjid, deptype) = ('pg_namespace'::regclass, n.oid, 'n')
    ) found(classid, objid), pg_identify_object(found.classid, found.objid, 0) o
    where {_OWN_SCHEMA}
"""


class Scratch(NamedTuple):
    url: str
    """For Wakeline."""
    migrator_url: str
    has_roles: bool
    """Both act as the role that serves the real database, and the migrator can become a superuser."""
    notes: list[str]


@asynccontextmanager
async def scratch_like(real_url: str, real: Database, lent_url: str | None) -> AsyncIterator[Scratch]:
    """In a private Postgres, or in the empty database at `lent_url`, which is empty again afterwards."""
    tables = await tracked_tables(real)
    async with real.connection() as connection:
        # pg_dump empties its session's search_path, and a pooler would lend that session to the application.
        if await connection.fetchval("select pg_backend_pid()") != connection.get_server_pid():
            raise SetupError(
                "This URL leads to a pooler, which pg_dump would disturb. Pass --database a direct one."
            )
        facts: Any = await connection.fetchrow(_FACTS)
        states = {row["id"]: row for row in await connection.fetch(_STATES)}
    binaries = await asyncio.to_thread(find_binaries, facts["major"], or_newer=True)
    async with _lent(lent_url) if lent_url else _private(facts, binaries) as admin_url:
        url = migrator_url = _with_settings(admin_url, search_path=facts["search_path"])
        async with connected(admin_url) as connection:
            if not lent_url:
                await connection.execute(f"create schema wakeline authorization {identifier(facts['role'])}")
                migrator_url = _with_settings(url, role=facts["role"])
                url = url.replace(_ADMIN, quote(facts["role"], safe=""), 1)
            await migrate(url)
            dump = await _dump(binaries, real_url, facts["unreadable"], with_roles=not lent_url)
            lacking = await _restore(connection, dump)
        async with Database(url) as scratch:
            try:
                for table in tables:
                    if not states[table.id]["problem"]:
                        await _track_alike(scratch, table, bypass_rls=states[table.id]["bypass_rls"])
            except SetupError as error:
                raise SetupError(lacking or str(error)) from None
        notes = [
            f"Already before the migration: {row['problem']}" for row in states.values() if row["problem"]
        ]
        yield Scratch(url, migrator_url, not lent_url, [*notes, *filter(None, [lacking])])


@asynccontextmanager
async def connected(url: str) -> AsyncIterator[Connection]:
    """A session of its own, whose settings and transactions are the caller's."""
    try:
        connection = await asyncpg.connect(driver_urls(url)[0], statement_cache_size=0, timeout=10)
    except (OSError, ValueError, asyncpg.PostgresError) as error:
        raise SetupError(f"Cannot use the scratch database: {error or 'no answer in time'}.") from None
    try:
        yield connection
    finally:
        connection.terminate()


@asynccontextmanager
async def _private(facts: Any, binaries: Path) -> AsyncIterator[str]:
    """It has roles like the real ones, so that rights and ownership work as they do there."""
    with ExitStack() as exits:
        folder = Path(exits.enter_context(tempfile.TemporaryDirectory(prefix="wakeline-plan-")))
        cluster = embedded_postgres(folder, {"fsync": "off"}, binaries)
        first_url = await asyncio.to_thread(exits.enter_context, cluster)
        async with connected(first_url) as connection:
            password = constant(urlsplit(first_url).password or "")
            await connection.execute(f"create role {_ADMIN} superuser login password {password}")
        url = first_url.replace("//postgres:", f"//{_ADMIN}:")
        async with connected(url) as connection:
            # The real database may have a role of that name.
            await connection.execute(f"alter role postgres rename to {_ADMIN}_first")
            for statement in facts["roles"]:
                await connection.execute(statement)
            await connection.execute(f"alter role {identifier(facts['role'])} login password {password}")
        yield url


@asynccontextmanager
async def _lent(url: str) -> AsyncIterator[str]:
    async with connected(url) as connection:
        if not await connection.fetchval("select pg_try_advisory_lock(hashtext($1))", _ADMIN):
            raise SetupError("Another plan is using the scratch database. Let it end, or name another.")
        before = dict(map(tuple, await connection.fetch(_OBJECTS)))
        if held := sorted(name for name, harmless in before.items() if not harmless):
            raise SetupError(
                f"The scratch database is not empty: it has the {held[0].replace(' if exists', '', 1)}. "
                "Pass --scratch a new database."
            )
        try:
            yield url
        except asyncpg.PostgresError as error:
            raise SetupError(f"Cannot use the scratch database. Postgres says: {error}") from None
        finally:
            for name, _ in await connection.fetch(_OBJECTS):
                if name not in before:
                    with suppress(asyncpg.PostgresError):  # It goes with its table or its extension.
                        await connection.execute(f"drop {name} cascade")


async def _dump(binaries: Path, url: str, unreadable: list[str], *, with_roles: bool) -> str:
    parts = urlsplit(driver_urls(url)[0])
    parameters = dict(parse_qsl(parts.query))
    password = parameters.get("password") or unquote(parts.password or "")
    # Other users of the machine can read a command line, so the password stays out of it.
    host = f"{parts.username}@" * bool(parts.username) + parts.netloc.rpartition("@")[2]
    known = urlencode({k: v for k, v in parameters.items() if k.startswith(_LIBPQ)}, quote_via=quote)
    process = await asyncio.create_subprocess_exec(
        binaries / "pg_dump",
        *("--schema-only", "--exclude-schema=wakeline", "--encoding=UTF8", "--lock-wait-timeout=10s"),
        *("--no-password", "--no-publications", "--no-subscriptions", "--no-tablespaces"),
        *("--no-security-labels", "--no-comments", *([] if with_roles else ["--no-owner", "--no-acl"])),
        *(f"--exclude-table={name}" for name in unreadable),
        f"--dbname=postgresql://{host}{parts.path}?{known}".removesuffix("?"),
        env=os.environ | ({"PGPASSWORD": password} if password else {}),
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    dump, complaint = await process.communicate()
    if process.returncode:
        raise SetupError(f"The schema could not be read. {complaint.decode(errors='replace').strip()}")
    return dump.decode()


async def _restore(connection: Connection, dump: str) -> str | None:
    """Says what could not be created. That may not concern any route, so the rest goes on."""
    errors = []
    for statement in statements_of(dump):
        # Without its user mapping, no foreign table leads to a real server.
        if statement.matches(r"create user mapping|(create|alter table .*) trigger wakeline\w*"):
            continue
        try:
            await connection.execute(statement.text)
        except asyncpg.PostgresError as error:
            if not statement.matches("set|grant|revoke"):
                errors.append(error.args[0])
    if not errors:
        return None
    return (
        f"Part of the schema could not be copied. Postgres says: {errors[0]}. "
        "To rehearse on a server that has your extensions, pass --scratch URL."
    )


async def _track_alike(scratch: Database, table: TrackedTable, *, bypass_rls: bool) -> None:
    """A manifest may name a column as it was called before a rename, so those renames are replayed."""
    await track(scratch, table.quoted, exclude=table.excluded, bypass_rls=bypass_rls)
    for column in table.columns:
        for former in column.former_names:
            for old, new in (column.name, former), (former, column.name):
                async with scratch.transaction() as connection:
                    await connection.execute(
                        f"alter table {table.quoted} rename {identifier(old)} to {identifier(new)}"
                    )
                await Changelog(scratch).current_table(table.quoted)


def _with_settings(url: str, **settings: str) -> str:
    return url + ("&" if "?" in url else "?") + urlencode(settings, quote_via=quote)
