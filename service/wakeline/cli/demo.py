"""`wakeline demo`"""

import asyncio
import os
import secrets
import shlex
import shutil
import sys
from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path

import rich_click as click
from alembic.command import upgrade
from alembic.config import Config
from msgspec.structs import fields
from sqlalchemy.exc import DBAPIError

from wakeline.admin import migrate
from wakeline.app import Settings, serve
from wakeline.auth import issue_credential
from wakeline.cli.options import database_url
from wakeline.cli.serving import port_option
from wakeline.database import driver_error, driver_urls
from wakeline.protocol import SetupError

_SHOP = Path(__file__).parents[1] / "shop"
_CREDENTIAL_LIFETIME = timedelta(days=30)


@click.command(short_help="Run the example shop.")
@port_option
@click.option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    default=".wakeline-demo",
    show_default=True,
    help="Where the shop is kept between runs. Delete it to start afresh.",
)
@click.option(
    "--database", metavar="URL", help="Put the shop's tables in this database instead of a private one."
)
def command(port: int, data: Path, database: str | None) -> None:
    """Run an example shop, with sample data, on a private Postgres that stops with this command.

    It prints the shop's pages, its database's URL and a staff credential. To make other credentials with
    "wakeline credential", give both commands the same WAKELINE_JWT_SECRET. WAKELINE_DATABASE_URL is not used.
    """
    if not find_spec("PIL"):
        raise SetupError(
            "The demo needs the extra \"demo\". In Wakeline's source folder, run: pip install '.[demo]'"
        )
    from wakeline.shop.billing import billing_provider

    with database_url(database or f"embedded:{data}") as url, billing_provider():
        secret = os.environ.get("WAKELINE_JWT_SECRET") or _kept_secret(data)
        asyncio.run(migrate(url))
        _migrate_shop(url)
        # The environment may be set up for a real service, whose standby and identity provider are not ours.
        apart = {
            each.name: each.default for each in fields(Settings) if each.name.startswith(("standby", "jw"))
        }
        apart |= {"database_url": url, "jwt_secret": secret}
        serve(
            _SHOP / "wakeline.yaml",
            Settings.from_environment(**apart),
            port=port,
            on_ready=lambda address: click.echo(_welcome(address, url, secret)),
        )


def _kept_secret(data: Path) -> str:
    """So that an open page stays signed in across a restart."""
    file = data.expanduser() / "jwt.secret"
    try:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        file.touch(mode=0o600)
        if not file.read_text():
            file.write_text(secrets.token_hex())
        return file.read_text()
    except OSError as error:
        raise SetupError(
            f"Cannot write {file}: {error.strerror}. Pass --data a folder that you own."
        ) from None


def _migrate_shop(url: str) -> None:
    try:
        upgrade(Config(_SHOP / "alembic.ini", attributes={"url": driver_urls(url)[0]}), "head")
    except DBAPIError as error:
        raise SetupError(
            f"The shop's tables cannot be created: {driver_error(error)}. "
            "Pass --database an empty database of your own, or leave it out."
        ) from None


def _welcome(address: str, database: str, secret: str) -> str:
    credential = issue_credential(secret, "demo", ["staff"], _CREDENTIAL_LIFETIME)
    rep = issue_credential(secret, "north", ["rep"], _CREDENTIAL_LIFETIME)
    program = "wakeline" if shutil.which("wakeline") else shlex.quote(sys.argv[0])  # As under `make demo`.
    return f"""\
The shop is open at {address}. Ctrl+C stops it.

Back office:       {address}/#credential={credential}
As a rep:          {address}/#credential={rep}
Catalogue:         {address}/catalogue.html
Routes:            {address}/docs
Database:          {database}
Staff credential:  {credential}

Open the back office, change an order in psql, and watch the page. Open the rep's link in a private window,
and give them a customer. Or try:

  curl '{address}/store/catalog/feed/?limit=3'
  {program} pull {address}/store/catalog/feed/ catalogue.db --follow
"""
