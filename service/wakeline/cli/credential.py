"""`wakeline credential`"""

import os
import warnings
from collections.abc import Mapping, Sequence
from datetime import timedelta

import rich_click as click

from wakeline.admin import parse_duration
from wakeline.app import Settings
from wakeline.auth import SET_A_SECRET, issue_credential
from wakeline.protocol import SetupError


@click.command(short_help="Print a bearer credential, for development.")
@click.option("--sub", required=True, metavar="ID", help="Who the bearer is.")
@click.option(
    "--role", "roles", multiple=True, metavar="ROLE", help="A role that the bearer has. May be repeated."
)
@click.option(
    "--claim", "claims", multiple=True, metavar="NAME=VALUE", help="A further claim. May be repeated."
)
@click.option("--lifetime", default="1d", show_default=True, metavar="DURATION", help="Such as 90m or 30d.")
def command(sub: str, roles: tuple[str, ...], claims: tuple[str, ...], lifetime: str) -> None:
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
    with warnings.catch_warnings(action="ignore"):  # The server is the one to warn of a short secret.
        return issue_credential(secret, sub, roles, lifetime, {**asked, **claims})
