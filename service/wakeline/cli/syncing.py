"""What `pull` and `mirror` share: a client, its ending on a signal, and the report of its work."""

import asyncio
import os
import signal
import sys
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from urllib.parse import SplitResult, urlsplit

import rich_click as click

from wakeline.cli.progress import counted
from wakeline.client import Client, ConnectionLost, Feed, Replica, ReplicaFeed
from wakeline.protocol import Forbidden, SetupError, Unauthenticated

_CLEAR_LINE = "\r\x1b[K"
_REDRAW_SECONDS = 0.2

follow_option = click.option("--follow", is_flag=True, help="Stay, and apply each change as it is committed.")


def split(url: str) -> SplitResult:
    try:
        return urlsplit(url)
    except ValueError as error:
        raise click.BadParameter(f"{error}.", param_hint="URL") from None


def run_client(url: str, work: Callable[[Client], Coroutine[None, None, None]]) -> None:
    bearer = os.environ.get("WAKELINE_BEARER", "").strip().removeprefix("Bearer ")

    async def run() -> None:
        async with Client(url, credential=(lambda _: bearer) if bearer else None) as client:
            await work(client)

    try:
        asyncio.run(run())
    except (Unauthenticated, Forbidden) as error:
        raise SetupError(f"{error} Set WAKELINE_BEARER to a credential that this feed admits.") from None
    except ConnectionLost as error:
        raise SetupError(f"{error} Check the URL, and that the server is running.") from None
    except asyncio.CancelledError:
        raise click.Abort from None


async def keep(
    reader: Feed | Replica, holdings: Callable[[], str], *, follow: bool, feeds: Sequence[ReplicaFeed] = ()
) -> None:
    """`holdings` says what the file holds, as the start of a line. `feeds` are those of a replica."""

    def refusal() -> Exception | None:
        """A replica would go on, but a command gets no new credential, and must not pass over a feed."""
        errors = (
            reader.error if isinstance(reader.error, Unauthenticated) else None,
            *(f.error for f in feeds),
        )
        return next(filter(None, errors), None)

    report = _SyncReporter(reader, holdings)
    reading = asyncio.create_task(reader.follow() if follow else reader.sync())
    reader.subscribe(lambda: reading.cancel() if refusal() else report.notice())
    progress = asyncio.create_task(report.show_progress())
    for number in (signal.SIGINT, signal.SIGTERM):
        with suppress(NotImplementedError):  # Windows has no such handlers.
            asyncio.get_running_loop().add_signal_handler(number, reading.cancel)
    try:
        # An interruption is how following ends, but it leaves a single sync undone.
        with suppress(*[asyncio.CancelledError] if follow else []):
            await reading
    finally:
        progress.cancel()
        _draw("")
        if error := refusal():
            raise error
    if not follow:
        report.summarize()


class _SyncReporter:
    """A line each time the file has caught up or a request fails; between them, progress on a terminal."""

    def __init__(self, reader: Feed | Replica, holdings: Callable[[], str]) -> None:
        self._reader = reader
        self._holdings = holdings
        self._parts = self._bytes = 0
        self._up_to_date = False

    def summarize(self) -> None:
        _draw("")
        click.echo(f"{self._holdings()}. {self._downloaded()}.")
        self._parts, self._bytes = self._reader.downloaded_parts, self._reader.downloaded_bytes
        self._up_to_date = True

    def notice(self) -> None:
        reader = self._reader
        if reader.status == "retrying":
            _draw("")
            click.echo(f"{reader.error} Trying again.", err=True)
            self._up_to_date = False
        elif reader.status == "live" and not (self._up_to_date and reader.downloaded_parts == self._parts):
            self.summarize()

    async def show_progress(self) -> None:
        while True:
            _draw(f"{self._downloaded()} so far" if self._reader.status == "syncing" else "")
            await asyncio.sleep(_REDRAW_SECONDS)

    def _downloaded(self) -> str:
        parts, size = self._reader.downloaded_parts - self._parts, self._reader.downloaded_bytes - self._bytes
        amount = f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{size / 1e3:.1f} kB"
        return f"Downloaded {counted(parts, 'change')} ({amount})"


def _draw(progress: str) -> None:
    if sys.stderr.isatty():
        click.echo(_CLEAR_LINE + progress, err=True, nl=False)
