"""`wakeline status`"""

import msgspec
import rich_click as click
from rich.filesize import decimal

from wakeline.admin import RouteStatus, TableStatus, read_status
from wakeline.cli.options import database_option, run_on
from wakeline.cli.progress import aligned, counted, rounded_up

_HEADINGS = ("TABLE", "CAPTURE", "CHANGES", "UNSEALED", "SIZE", "RETENTION", "TOKENS SINCE")
_ROUTE_HEADINGS = ("ROUTE", "LAST USED", "MOST BEHIND SINCE YESTERDAY", "IN 90 DAYS")
_TIME = "%Y-%m-%d %H:%M:%S UTC"


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, for monitoring.")
@database_option
def command(as_json: bool, database: str) -> None:
    """Show the schema's version, each tracked table's health and each route's use.

    Capture is ok; pending, until a server has dealt with a migration; stalled, where a server cannot seal
    the table or serve one of its routes; or broken. For the last two the cause and the remedy follow, and
    the exit code is 1.

    A client is as far behind as the first change that it lacks is old. Keep retention longer than that.
    """
    status = run_on(database, read_status)
    problems = [table.problem for table in status.tables if table.problem]
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(status)))
    else:
        click.echo(f"Schema version {status.schema_version}, {counted(status.keys, 'signing key')}.")
        listing = aligned([_HEADINGS, *map(_row, status.tables)])
        click.echo(
            "\n".join([*listing, *problems])
            if status.tables
            else "No table is tracked. Run: wakeline track TABLE"
        )
        if status.routes:
            click.echo("\n".join(["", *aligned([_ROUTE_HEADINGS, *map(_route_row, status.routes)])]))
    if problems:
        raise SystemExit(1)


def _row(table: TableStatus) -> tuple[str, ...]:
    sizes = f"{table.changes:,}", f"{table.unsealed:,}", decimal(table.bytes)
    return table.table, table.capture, *sizes, table.retention, f"{table.tokens_since:{_TIME}}"


def _route_row(route: RouteStatus) -> tuple[str, ...]:
    used = f"{route.last_used:{_TIME}}" if route.last_used else f"not since {route.watched_since}"
    behind = route.seconds_behind_since_yesterday, route.seconds_behind_in_90_days
    return route.route, used, *("-" if seconds is None else rounded_up(seconds) for seconds in behind)
