"""Runs the revisions in one transaction, with their version table inside the `wakeline` schema."""

import asyncio
import os
import time
from contextlib import suppress
from typing import Any

from alembic import context
from alembic.runtime.migration import MigrationInfo
from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from wakeline.changelog import functions
from wakeline.cli.options import database_url
from wakeline.database import Database, driver_error, setup_error, translate
from wakeline.protocol import SetupError, Unavailable

PATIENCE_SECONDS = 600
OUTDATED = "select id from wakeline.tables t where wakeline.trigger_state(t) = 'outdated'"
PRELUDE = (
    # Two servers that migrate at once take turns, and the second finds nothing to do.
    "select pg_advisory_xact_lock(hashtext('wakeline.migrate'))",
    # Writers would queue behind DDL that waits for a long transaction.
    "set local lock_timeout = '50ms'",
    # IF NOT EXISTS would ask for the right to create a schema even where an admin has made it.
    """do $$ begin
    if to_regnamespace('wakeline') is null then create schema wakeline; end if;
exception when insufficient_privilege then
    raise exception using errcode = 'WK001', message = 'This role may not create the wakeline schema. '
        || 'Have an administrator run: CREATE SCHEMA wakeline AUTHORIZATION ' || quote_ident(current_user);
end $$""",
)


def after_revision(ctx: object, step: MigrationInfo, heads: object, run_args: object) -> None:
    if step.is_stamp:
        return
    if step.is_upgrade and step.up_revision_id == context.get_head_revision():
        functions.install()
    elif not step.is_upgrade and context.get_revision_argument() is not None:
        raise SetupError(
            "The schema can only be removed, with: alembic downgrade base. "
            "To go back a release, run its servers on the schema as it is."
        )


def run(**target: Any) -> None:
    context.configure(version_table_schema="wakeline", on_version_apply=after_revision, **target)
    with context.begin_transaction():
        for statement in PRELUDE:
            context.execute(statement)
        context.run_migrations()


def refusal(error: BaseException) -> SetupError:
    return SetupError(f"The migration failed, and changed nothing. Postgres says: {error}")


def run_connected(connection: Connection) -> None:
    run(connection=connection.execution_options(isolation_level="READ COMMITTED"))


async def renew_triggers(database: Database) -> None:
    """Each table in a transaction of its own. One that is in use for too long is left to the servers."""
    async with database.connection() as connection:
        if not await connection.fetchval("select to_regproc('wakeline.drop_triggers') is not null"):
            return
        outdated = await connection.fetch(OUTDATED)
    for (table_id,) in outdated:
        with suppress(SetupError, Unavailable):
            async with database.transaction(seconds=0) as connection:
                await connection.execute("select wakeline.mend_triggers($1, true, '5s')", table_id)


async def run_online(url: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    async with Database(url) as database:
        while True:
            try:
                async with database.engine.connect() as connection:
                    await connection.run_sync(run_connected)
                return await renew_triggers(database)
            except DBAPIError as error:
                cause = driver_error(error)
                if getattr(cause, "sqlstate", None) not in ("55P03", "40P01"):
                    raise (setup_error(cause) or translate(cause) or refusal(cause)) from cause
            if time.monotonic() > deadline:
                raise SetupError("A long transaction holds a lock that the migration needs. Let it end.")
            await asyncio.sleep(0.3)


if context.is_offline_mode():
    run(dialect_name="postgresql", dialect_opts={"paramstyle": "named"}, literal_binds=True)
else:
    with database_url(context.config.attributes.get("url") or os.environ.get("WAKELINE_DATABASE_URL")) as url:
        asyncio.run(run_online(url))
