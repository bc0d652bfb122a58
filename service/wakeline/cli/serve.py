"""`wakeline serve`"""

from pathlib import Path

import rich_click as click

from wakeline.app import Settings, serve
from wakeline.cli.options import database_option

port_option = click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    default=8000,
    show_default=True,
    help="The port to listen on; 0 picks a free one.",
)


@click.command(short_help="Serve a manifest.")
@click.argument("manifest", type=click.Path(path_type=Path))
@click.option(
    "--host",
    metavar="ADDRESS",
    default="127.0.0.1",
    show_default=True,
    help="The address to listen on; 0.0.0.0 for all.",
)
@port_option
@click.option(
    "--workers",
    type=click.IntRange(1),
    metavar="N",
    default=1,
    show_default=True,
    help="Processes; about one a core.",
)
@click.option("--access-log", is_flag=True, help="Log every request: its route, status and duration.")
@database_option
def command(manifest: Path, host: str, port: int, workers: int, access_log: bool, database: str) -> None:
    """Check MANIFEST against its operations and the database, then serve it until interrupted.

    The server also prunes each table's changelog by its retention, and answers /health, /ready,
    /metrics, /openapi.json and /docs.

    Credentials are verified with WAKELINE_JWT_SECRET, or with WAKELINE_JWKS_URL, WAKELINE_JWT_ISSUER and
    WAKELINE_JWT_AUDIENCE. Pages of other origins are let in by WAKELINE_CORS_ORIGINS.
    """
    serve(
        manifest,
        Settings.from_environment(database_url=database),
        host=host,
        port=port,
        workers=workers,
        access_log=access_log,
        on_ready=lambda url: click.echo(
            f"Serving {manifest} at {url} (its routes are described at {url}/docs)"
        ),
    )
