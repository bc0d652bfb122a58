"""`wakeline mirror`"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import rich_click as click

from wakeline.cli.progress import counted
from wakeline.cli.syncing import follow_option, keep, run_client, split
from wakeline.client import Client, ReplicaFeed
from wakeline.protocol import Rejection, SetupError

_NO_ROUTE = ("NOT_FOUND", "METHOD_NOT_ALLOWED", "HTTP_404", "HTTP_405")


@click.command(short_help="Keep several feeds as tables of one SQLite file.")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.argument("feeds", metavar="NAME=URL...", nargs=-1, required=True)
@click.option("--prefix", default="", metavar="PATH", help="Where the service is mounted, such as /sync.")
@follow_option
def command(file: Path, feeds: Sequence[str], prefix: str, follow: bool) -> None:
    """Bring FILE up to date, with a table NAME for the feed at each URL, and a column for each property.

    After the first time, only changes are downloaded, and all the tables move together from one instant to
    the next. Other programs may read them meanwhile, and add indexes and views. The command may be
    interrupted at any moment.

    A URL may hold criteria, search, sort, limit, top and offset. A credential is read from WAKELINE_BEARER.
    """
    service, paths = _paths_of(feeds, f"/{prefix.strip('/')}".rstrip("/"))

    async def mirror(client: Client) -> None:
        with client.replica(file, paths) as replica:
            tables = {name: replica.feed(name) for name in paths}
            await keep(
                replica, lambda: f"{file} holds {_holdings(tables)}", follow=follow, feeds=[*tables.values()]
            )

    try:
        run_client(service, mirror)
    except Rejection as error:
        if error.code not in _NO_ROUTE:
            raise
        raise SetupError(
            f'{error} "wakeline check" lists the routes. For a service under a path, give --prefix.'
        ) from None


def _paths_of(feeds: Sequence[str], prefix: str) -> tuple[str, dict[str, str]]:
    """The service's URL, and each feed's path under it."""
    services, paths = set(), {}
    for feed in feeds:
        name, _, url = feed.partition("=")
        parts = split(url)
        if not parts.netloc or "://" in name:
            raise click.BadParameter(f"{feed} must look like orders=https://example.com/orders/feed/.")
        if name in paths:
            raise click.BadParameter(f"Two feeds are named {name}. Give each a name of its own.")
        if not f"{parts.path}/".startswith(f"{prefix}/"):
            raise click.BadParameter(f"The path of {name} must begin with the prefix, {prefix}.")
        services.add(f"{parts.scheme}://{parts.netloc}{prefix}")
        paths[name] = f"{parts.path.removeprefix(prefix) or '/'}?{parts.query}"
    if len(services) > 1:
        raise click.BadParameter(
            "The feeds of one file must be of one service. Give the others another file."
        )
    return services.pop(), paths


def _holdings(tables: Mapping[str, ReplicaFeed]) -> str:
    return ", ".join(f"{counted(feed.count(), 'row')} in {name}" for name, feed in tables.items())
