"""The commands around a server: `check`, `serve` and `credential`."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path

import rich_click as click

from wakeline.admin import parse_duration
from wakeline.app import Settings, check_manifest, serve
from wakeline.auth import SET_A_SECRET, issue_credential
from wakeline.cli.options import database_flag, database_option, database_url
from wakeline.manifest import load_manifest, routes_of
from wakeline.protocol import SetupError


@click.command(short_help="Find the mistakes in a manifest.")
@click.argument("manifest", type=click.Path(path_type=Path))
@database_flag
def check_command(manifest: Path, database: str | None) -> None:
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
def serve_command(
    manifest: Path, host: str, port: int, workers: int, access_log: bool, database: str
) -> None:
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


@click.command(short_help="Print a bearer credential, for development.")
@click.option("--sub", required=True, metavar="ID", help="Who the bearer is.")
@click.option(
    "--role", "roles", multiple=True, metavar="ROLE", help="A role that the bearer has. May be repeated."
)
@click.option(
    "--claim", "claims", multiple=True, metavar="NAME=VALUE", help="A further claim. May be repeated."
)
@click.option("--lifetime", default="1d", show_default=True, metavar="DURATION", help="Such as 90m or 30d.")
def credential_command(sub: str, roles: tuple[str, ...], claims: tuple[str, ...], lifetime: str) -> None:
    """Print a credential, signed with WAKELINE_JWT_SECRET, that a server with the same secret accepts.

    Send it as "authorization: Bearer CREDENTIAL", or give it to "wakeline pull" in WAKELINE_BEARER.
    In production, let an identity provider issue credentials, and set WAKELINE_JWKS_URL.
    """
    if not (secret := os.environ.get("WAKELINE_JWT_SECRET")):
        raise SetupError(f"There is no secret to sign with. {SET_A_SECRET}, the same as the server's.")
    further = {}
    for claim in claims:
        name, is_pair, value = claim.partition("=")
        if not is_pair:
            raise click.BadParameter(f"write {claim!r} as NAME=VALUE.", param_hint="--claim")
        further[name] = value
    click.echo(development_credential(secret, sub, roles, parse_duration(lifetime), further))


def development_credential(
    secret: str, sub: str, roles: Sequence[str], lifetime: timedelta, claims: Mapping[str, str]
) -> str:
    """It has the claims that a server in this environment asks for, under the names that it reads."""
    settings = Settings.from_environment(database_url="")
    asked: dict[str, object] = {settings.jwt_subject_claim: sub, settings.jwt_roles_claim: list(roles)}
    asked |= dict(pair.split("=", 1) for pair in settings.jwt_require)
    if settings.jwt_issuer:
        asked["iss"] = settings.jwt_issuer
    if settings.jwt_audience:
        asked[settings.jwt_audience_claim] = settings.jwt_audience
    return issue_credential(secret, sub, roles, lifetime, {**asked, **claims})
