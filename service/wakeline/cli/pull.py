"""`wakeline pull`"""

from pathlib import Path

import rich_click as click

from wakeline.cli.progress import counted
from wakeline.cli.syncing import follow_option, keep, run_client, split
from wakeline.client import Client, SqliteCopy
from wakeline.protocol import MethodNotAllowed, NotFound, SetupError


@click.command(short_help="Keep a SQLite copy of a feed.")
@click.argument("url")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@follow_option
def command(url: str, file: Path, follow: bool) -> None:
    """Bring FILE up to date with the feed at URL. After the first time, only changes are downloaded.

    The copy is the table entries(id, version, data), with each entry's JSON in data. Other programs may
    read it meanwhile, and the command may be interrupted at any moment. A copy of another URL is replaced.
    For several feeds in one file, or a column for each property, use "wakeline mirror".

    URL may hold criteria, search, sort, limit, stop, top and offset. A credential is read from
    WAKELINE_BEARER.
    """
    parts = split(url)

    async def pull(client: Client) -> None:
        with SqliteCopy(file) as copy:
            feed = client.feed(f"{parts.path or '/'}?{parts.query}", copy=copy)
            await keep(
                feed, lambda: f"{file} holds {counted(feed.count(), 'entry', 'entries')}", follow=follow
            )

    try:
        run_client(f"{parts.scheme}://{parts.netloc}", pull)
    except (NotFound, MethodNotAllowed):
        raise SetupError(f'There is no feed at {parts.path}. "wakeline check" lists the routes.') from None
