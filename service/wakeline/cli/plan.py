"""`wakeline plan`"""

import asyncio
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec
import rich_click as click

from wakeline.app import Settings
from wakeline.cli.options import database_option
from wakeline.cli.progress import aligned, counted, rounded_up
from wakeline.manifest import load_manifest
from wakeline.planning import Plan, RoutePlan, TablePlan, make_plan
from wakeline.protocol import SetupError


@click.command(short_help="Say what a migration or a new manifest will do to clients.")
@click.argument("manifest", type=click.Path(path_type=Path))
@click.option("--sql", type=click.File("rb"), metavar="FILE", help="The migration, or - for standard input.")
@click.option(
    "--to", type=click.Path(path_type=Path), metavar="MANIFEST", help="The manifest to be deployed."
)
@click.option("--scratch", metavar="URL", help="An empty database to rehearse in, instead of a private one.")
@click.option("--strict", is_flag=True, help="Also exit with 1 if any client must read again.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@database_option
def command(
    manifest: Path,
    sql: BinaryIO | None,
    to: Path | None,
    scratch: str | None,
    strict: bool,
    as_json: bool,
    database: str,
) -> None:
    """Rehearse a migration, a new manifest or both on a copy of the schema. MANIFEST is the one served now.

    Each route is live, where clients go on; reread, where they get 410 and read again; or broken, where
    they get 503 or the route is gone. The exit code is 1 if a route breaks or the migration fails.

    It changes nothing in the database, copies no row, and holds up no writer.
    """
    if not (sql or to):
        raise click.UsageError("There is nothing to plan. Pass --sql FILE, --to MANIFEST or both.")
    script = _text_of(sql) if sql else None
    settings = Settings.from_environment(database_url=database)
    new = load_manifest(to) if to else None
    plan = asyncio.run(make_plan(settings, load_manifest(manifest), script, new, scratch))
    click.echo(msgspec.json.format(msgspec.json.encode(plan)) if as_json else "\n".join(_report(plan)))
    if any(route.verdict == "broken" or (strict and route.verdict == "reread") for route in plan.routes):
        raise SystemExit(1)


def _text_of(file: BinaryIO) -> str:
    try:
        text = file.read().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise SetupError("The SQL is not UTF-8. Save it as that.") from None
    # A tool that failed in a pipe prints nothing, which must not pass for a harmless migration.
    if not text.strip():
        raise SetupError("The SQL is empty. Did the command that prints it fail?")
    return text


def _report(plan: Plan) -> Iterator[str]:
    rows = [(route.route, route.verdict + "?" * (not route.certain)) for route in plan.routes]
    heading, *lines = aligned([("ROUTE", "VERDICT"), *rows])
    yield heading
    for line, route in zip(lines, plan.routes, strict=True):
        yield line
        yield from (f"    {detail}" for detail in _details(route))
    if paused := [_table_row(table) for table in plan.tables if table.compared or table.written]:
        yield from ("", *aligned([("TABLE", "ROWS", "IS", "ITS FEEDS WAIT"), *paused]))
    if plan.notes:
        yield from ("", *plan.notes)
    verdicts = [route.verdict for route in plan.routes]
    tally = ", ".join(f"{verdicts.count(each)} {each}" for each in ("live", "reread", "broken"))
    yield from ("", f"{counted(len(verdicts), 'route')}: {tally}.")


def _details(route: RoutePlan) -> list[str]:
    return [*filter(None, [route.cause, route.remedy]), *route.refused]


def _table_row(table: TablePlan) -> tuple[str, ...]:
    work = " and ".join(["compared"] * table.compared + ["written"] * table.written)
    pause = f"about {rounded_up(table.pause_seconds)}" if table.pause_seconds >= 1 else "under 1s"
    if table.written:
        pause += ", if every row is written"
    elif not table.pauses_all_feeds:
        pause += ", if they use a changed column"
    return table.table, f"{table.rows:,}", work, pause
