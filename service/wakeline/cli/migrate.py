"""`wakeline migrate`"""

import asyncio

import rich_click as click

from wakeline.admin import migrate, migration_sql, schema_version
from wakeline.cli.options import database_flag, database_url, run_on


@click.command()
@click.option("--sql", is_flag=True, help="Print the statements instead of running them. Needs no database.")
@click.option("--from", "installed", metavar="VERSION", help="With --sql: the schema version to start from.")
@database_flag
def command(sql: bool, installed: str | None, database: str | None) -> None:
    """Install or upgrade the wakeline schema.

    It touches none of your tables, and is safe to repeat, also from several servers at once.
    """
    if sql:
        click.echo(migration_sql(installed))
        return
    if installed:
        raise click.UsageError("--from goes with --sql. Without it, the database knows its version.")
    with database_url(database) as url:
        asyncio.run(migrate(url))
        click.echo(f"The wakeline schema is at version {run_on(url, schema_version)}.")
