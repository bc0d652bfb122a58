"""Finding the subcommand, and turning its mistakes into one message."""

import os
from difflib import get_close_matches
from importlib import import_module
from typing import Any

import rich_click as click
from dotenv import dotenv_values

from wakeline.protocol import Rejection, SetupError, Unavailable

SETTINGS_FILE = "wakeline.env"

_COMMANDS = {
    "demo": "demo",
    **dict.fromkeys(("migrate", "track", "untrack"), "tracking"),
    "init": "init",
    **dict.fromkeys(("check", "serve", "credential"), "serving"),
    "types": "types",
    "pull": "pull",
    "mirror": "mirror",
    "plan": "plan",
    "status": "status",
    **dict.fromkeys(("prune", "verify", "rebuild", "forget", "keys"), "operating"),
}
"""The module of each. There it is `command`, or `NAME_command` where several share one."""


class _Commands(click.RichGroup):
    """Imports a subcommand only when it is asked for, so that `pull` loads no server code."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = _COMMANDS[cmd_name]
        name = "command" if module == cmd_name else f"{cmd_name}_command"
        command: click.Command = getattr(import_module(f"wakeline.cli.{module}"), name)
        command.name = cmd_name
        return command

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] not in _COMMANDS and (alike := get_close_matches(args[0], _COMMANDS, n=1)):
            ctx.fail(f"No such command {args[0]!r}. Did you mean {alike[0]}?")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except (SetupError, Rejection) as error:
            # Not in a box: a remedy must survive being copied from the terminal.
            click.echo(f"Error: {_explained(error)}", err=True)
            ctx.exit(1)


def _explained(error: Exception) -> str:
    if isinstance(error, Unavailable) and (cause := error.__cause__):
        # Its own advice, to try again, is for a client. It would not mend a wrong password.
        reason = str(cause).rstrip(".") or "no answer in time"
        return f"Cannot use the database: {reason}. Check the URL, and that the server is running."
    return str(error)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="wakeline")
def main() -> None:
    """Keep clients' copies of Postgres tables current over plain HTTP.

    To look around, run "wakeline demo". For a table of your own: migrate, track, init, serve, pull.

    Settings come from the environment, or else from wakeline.env in the current folder.
    """
    try:
        settings = dotenv_values(SETTINGS_FILE, interpolate=False)
    except (OSError, UnicodeError) as error:
        raise SetupError(
            f"Cannot read {SETTINGS_FILE}: {error}. Make it UTF-8 text that this user may read, or remove it."
        ) from None
    # The file may have been deployed along with the manifest. Whoever has it could then sign in as anybody.
    if os.environ.get("WAKELINE_JWKS_URL"):
        settings.pop("WAKELINE_JWT_SECRET", None)
    for name, value in settings.items():
        if name.startswith("WAKELINE_") and value:
            os.environ.setdefault(name, value)
