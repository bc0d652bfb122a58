"""`wakeline rebuild`"""

from datetime import UTC, datetime

import rich_click as click

from wakeline.admin import rebuild
from wakeline.cli.options import database_option, run_on
from wakeline.cli.progress import counted, progress_of


def _time(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text.strip().upper().removesuffix(" UTC"))
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ValueError(f"{text!r} is not a time. Write it like 2026-03-01T09:30:00Z.") from None


@click.command()
@click.argument("table")
@click.option("--into", metavar="NAME", required=True, help="The new table, which must not exist yet.")
@click.option(
    "--at",
    type=_time,
    metavar="TIME",
    help="A time inside retention, such as 2026-03-01T09:30Z. With no zone it is UTC.",
)
@database_option
def command(table: str, into: str, at: datetime | None, database: str) -> None:
    """Build a new table from TABLE's changelog alone.

    It gets the columns and the primary key, and no default, other constraint or index. TABLE itself
    may be gone.
    """
    rows, unknown = run_on(database, lambda opened: rebuild(opened, table, into, at, progress_of(table)))
    click.echo(f"{into} has {counted(rows, 'row')}.")
    if unknown:
        click.echo(f"Left out, because a later migration added or rewrote them: {', '.join(unknown)}.")
