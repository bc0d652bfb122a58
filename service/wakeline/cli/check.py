"""`wakeline check`"""

import asyncio
from pathlib import Path

import rich_click as click

from wakeline.app import Settings, check_manifest
from wakeline.cli.options import database_flag, database_url
from wakeline.manifest import load_manifest, routes_of


@click.command(short_help="Find the mistakes in a manifest.")
@click.argument("manifest", type=click.Path(path_type=Path))
@database_flag
def command(manifest: Path, database: str | None) -> None:
    """Validate MANIFEST against its operations and the database, and list its routes.

    A mistake is named by its key, with the remedy, and the exit code is 1. A route that nobody may
    call, a feed without id or VERSION, and a missing index are warnings, which leave it 0.
    """
    declared = load_manifest(manifest)
    routes = routes_of(declared)
    with database_url(database) as url:
        warnings = asyncio.run(check_manifest(declared, Settings.from_environment(database_url=url)))
    width = max((len(route.path) for route in routes), default=0)
    for route in routes:
        click.echo(f"{route.method:6} {route.path:{width}}  {route.endpoint}")
    for warning in warnings:
        click.echo(f"Warning: {warning}", err=True)
    click.echo(f"{manifest} is valid.")
