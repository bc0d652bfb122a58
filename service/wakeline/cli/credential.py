"""`wakeline credential`"""

import os
import warnings
from collections.abc import Mapping, Sequence
from datetime import timedelta

import rich_click as click

from wakeline.auth import SET_A_SECRET, issue_credential
from wakeline.changelog import parse_duration
from wakeline.protocol import SetupError


@click.command(short_help="Print a bearer credential, for development.")
@click.option("--sub", required=True, metavar="ID", help="Who the bearer is.")
@click.option(
    "--role", "roles", multiple=True, metavar="ROLE", help="A role that the bearer has. May be repeated."
)
@click.option(
    "--claim", "claims", multiple=True, metavar="NAME=VALUE", help="A claim for auth:claim. May be repeated."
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
    """It has the issuer, the audience and the roles claim that a server in this environment asks for."""
    asked: dict[str, object] = {
        name: value
        for name, variable in (("iss", "WAKELINE_JWT_ISSUER"), ("aud", "WAKELINE_JWT_AUDIENCE"))
        if (value := os.environ.get(variable))
    }
    asked[os.environ.get("WAKELINE_JWT_ROLES_CLAIM") or "roles"] = list(roles)
    with warnings.catch_warnings(action="ignore"):  # The server is the one to warn of a short secret.
        return issue_credential(secret, sub, roles, lifetime, {**asked, **claims})
