"""`wakeline status`"""

import msgspec
import rich_click as click
from rich.filesize import decimal

from wakeline.admin import TableStatus, read_status
from wakeline.cli.options import database_option, run_on
from wakeline.cli.progress import counted

_HEADINGS = ("TABLE", "CAPTURE", "CHANGES", "UNSEALED", "SIZE", "RETENTION", "TOKENS SINCE")


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, for monitoring.")
@database_option
def command(as_json: bool, database: str) -> None:
    """Show the schema's version and each tracked table's health.

    Capture is ok; pending, until a server has dealt with a migration; stalled, where a server cannot seal
    the table or serve one of its routes; or broken. For the last two the cause and the remedy follow, and
    the exit code is 1.
    """
    status = run_on(database, read_status)
    problems = [table.problem for table in status.tables if table.problem]
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(status)))
    else:
        click.echo(f"Schema version {status.schema_version}, {counted(status.keys, 'signing key')}.")
        listing = _aligned([_HEADINGS, *map(_row, status.tables)])
        click.echo(
            "\n".join([*listing, *problems])
            if status.tables
            else "No table is tracked. Run: wakeline track TABLE"
        )
    if problems:
        raise SystemExit(1)


def _row(table: TableStatus) -> tuple[str, ...]:
    sizes = f"{table.changes:,}", f"{table.unsealed:,}", decimal(table.bytes)
    return table.table, table.capture, *sizes, table.retention, f"{table.tokens_since:%Y-%m-%d %H:%M:%S} UTC"


def _aligned(rows: list[tuple[str, ...]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
