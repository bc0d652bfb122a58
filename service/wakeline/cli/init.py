"""`wakeline init`"""

import os
import secrets
import shlex
from datetime import timedelta
from pathlib import Path

import rich_click as click

from wakeline.admin import current_tables
from wakeline.cli.group import SETTINGS_FILE
from wakeline.cli.options import database_option, run_on
from wakeline.cli.serving import development_credential
from wakeline.database import Database
from wakeline.manifest import STARTER_ROLE, starter_for
from wakeline.protocol import SetupError

_CREDENTIAL_LIFETIME = timedelta(days=30)


@click.command(short_help="Write a manifest for the tracked tables.")
@click.argument("directory", metavar="[DIR]", default=".", type=click.Path(file_okay=False, path_type=Path))
@database_option
def command(directory: Path, database: str) -> None:
    """Write a project into DIR, by default the current folder. No file is ever overwritten.

    wakeline.yaml serves a feed of each tracked table, to callers with the role "reader" alone. It
    declares a relation each way for every foreign key between them. It leaves out the columns whose names
    suggest a secret, such as password or api_key.

    operations.py holds a streaming operation to start from.

    wakeline.env holds a random secret and a reader's credential, good for 30 days. Commands that run in
    DIR read it, so "wakeline serve" and "wakeline pull" work at once.
    """
    files, first = run_on(database, _starter)
    for name in files:
        if (directory / name).exists():
            raise SetupError(
                f"{directory / name} exists. Move it away, or name another folder: wakeline init DIR"
            )
    if not (directory / SETTINGS_FILE).exists():
        files[SETTINGS_FILE] = _settings()
    try:
        directory.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (directory / name).touch(0o600 if name == SETTINGS_FILE else 0o666, exist_ok=False)
            (directory / name).write_text(text, "utf-8")
        ignored = _ignore_in_git(directory)
    except OSError as error:
        raise SetupError(f"Cannot write {error.filename}: {error.strerror}. Name another folder.") from None

    click.echo(f"Wrote {', '.join(files)}.")
    if SETTINGS_FILE not in files:
        click.echo(f"{SETTINGS_FILE} exists, and is left as it is. Add what it lacks of:\n\n{_settings()}")
    advice = (
        f".gitignore lists {SETTINGS_FILE}" if ignored else f"Keep {SETTINGS_FILE} out of version control"
    )
    click.echo(f"{advice}. Next:\n")
    if directory.resolve() != Path.cwd():
        click.echo(f"  cd {shlex.quote(str(directory.resolve()))}")
    click.echo("  wakeline serve wakeline.yaml")
    if first:
        click.echo("\nand, from the same folder in another terminal:\n")
        click.echo(f"  wakeline pull http://127.0.0.1:8000/{first}/feed/ {first}.db")


async def _starter(database: Database) -> tuple[dict[str, str], str | None]:
    if not (tables := await current_tables(database)):
        raise SetupError("No table is tracked, so there is nothing to serve. Run: wakeline track TABLE")
    return await starter_for(database, tables)


def _ignore_in_git(directory: Path) -> bool:
    """Inside a repository, the next `git add` would otherwise publish the secret."""
    if not any((folder / ".git").exists() for folder in (directory, *directory.resolve().parents)):
        return False
    with (directory / ".gitignore").open("a+b") as file:
        file.seek(0)
        if SETTINGS_FILE.encode() not in (listed := file.read()).splitlines():
            file.write(b"\n" * (listed[-1:] not in b"\n") + f"{SETTINGS_FILE}\n".encode())
    return True


def _settings() -> str:
    """A secret that the environment already gives is signed with, and is not copied to the disk."""
    given = os.environ.get("WAKELINE_JWT_SECRET")
    secret = given or secrets.token_hex(32)
    credential = development_credential(secret, "developer", [STARTER_ROLE], _CREDENTIAL_LIFETIME, {})
    return (
        "# For development. Commands read this file in the current folder; the environment overrides it.\n"
        + ("" if given else f"WAKELINE_JWT_SECRET={secret}\n")
        + f"# To renew it: wakeline credential --sub developer --role {STARTER_ROLE} --lifetime 30d\n"
        + f"WAKELINE_BEARER={credential}\n"
    )
