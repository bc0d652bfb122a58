"""A replica as the application uses it."""

import re
import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

from wakeline.client.feed import EntryReader
from wakeline.client.replica.draft import Draft, drafting, redrafted
from wakeline.client.replica.outbox import public_write
from wakeline.client.replica.overlays import Overlays, refresh
from wakeline.client.replica.rounds import ReplicaLoop
from wakeline.client.replica.store import ReplicaStore
from wakeline.client.replica.writes import HANDED_BACK, QueuedCall, Write
from wakeline.client.source import CopyBookmark, Source
from wakeline.client.transport import Transport
from wakeline.protocol import Rejection, SetupError

# Only a statement that can read rows is run in a transaction. Some others, such as `vacuum`, cannot be.
_READS = re.compile(r"\b(select|returning)\b", re.IGNORECASE)
_WRITES = re.compile(r"\b(insert|update|delete|replace|create)\b", re.IGNORECASE)


class Replica(ReplicaLoop):
    """Several feeds in one SQLite file, and the writes that wait to be sent. `Client.replica` makes one.

    `sync` and `follow` send the writes too. They take turns at one round: send, then read.
    """

    def __init__(
        self,
        transport: Transport,
        file: str,
        feeds: Mapping[str, str | Mapping[str, Any]],
        writes: Mapping[str, str],
        shared: Collection[str],
    ) -> None:
        if not feeds:
            raise SetupError("A replica needs at least one feed.")
        self._sources = {name: _source_of(name, feed) for name, feed in feeds.items()}
        self._paths = {self._named(name): path for name, path in writes.items()}
        for path in (*(source.address for source in self._sources.values()), *writes.values()):
            transport.url(path)
        shared = set(map(self._named, [shared] if isinstance(shared, str) else shared))
        store = ReplicaStore(file, self._sources, shared, transport.sign_in.user())
        super().__init__(transport, store, self._sources)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._store.file.close()

    @property
    def complete(self) -> bool:
        """False until every feed that is not refused has been read to its end."""
        return self.synced_at is not None

    def feed(self, name: str) -> "ReplicaFeed":
        return ReplicaFeed(self, self._named(name))

    def query(self, sql: str, parameters: Sequence[Any] | Mapping[str, Any] = ()) -> list[sqlite3.Row]:
        """Runs one statement, such as a join or `create index`. Its mistakes raise `sqlite3.Error`."""
        file, user, writing = self._store.file, self._transport.sign_in.user(), bool(_WRITES.search(sql))
        with self._showing(user, writing=writing) if _READS.search(sql) else file.turn:
            cursor = file.database.cursor()
            cursor.row_factory = sqlite3.Row
            try:
                with file.database:
                    return cursor.execute(sql, parameters).fetchall()
            except sqlite3.Error as error:
                mistake = error  # Inside the transaction, it would be taken for a fault of the file.
        raise mistake

    @contextmanager
    def write(self) -> Iterator[Draft]:
        """When the block ends without an exception, its calls are stored as one write, and show at once."""
        with self._reading() as store:
            author = store.user
        with drafting(self._paths, self._key_of) as (draft, calls):
            yield draft
        if calls:
            with self._changing() as store:
                if author and store.user != author:
                    raise SetupError(
                        f"This write was not queued, since {author} left before its block ended."
                    )
                Overlays(store.records).queue(draft.key, calls)

    def writes(self) -> list[Write]:
        """The user's that the feeds do not show yet, and those that were handed back. Oldest first."""
        with self._reading() as store:
            return store.outbox().shown()

    def dismiss(self, key: str) -> None:
        """Removes a write from the outbox and the tables. If it was sent, the service may still apply it."""
        with self._changing() as store:
            outbox = store.outbox()
            if write := store.records.write_of(outbox.user, key):
                outbox.apply(write, "dismiss")
                outbox.sweep()

    def retry(self, key: str, edit: Callable[[list[QueuedCall]], Iterable[QueuedCall]] = list) -> str:
        """Queues a write that was handed back again, as `edit` returns its calls. It keeps its key."""
        with self._reading() as store:
            write = store.records.write_of(store.user, key)
        if not write or write.state not in HANDED_BACK:
            raise SetupError(f"Only a refused or uncertain write can be tried again, and {key} is neither.")
        if not (calls := redrafted(edit(public_write(write).calls) or (), write.calls)):
            raise SetupError("edit returned no calls. Return those to send, or dismiss the write.")
        with self._changing() as store:
            outbox = store.outbox()
            if store.records.write_of(outbox.user, key) == write:
                outbox.make_room_for_retry(write)
                Overlays(store.records).queue(key, calls, write.place)
        return key

    def sign_out(self, *, discard: bool = False) -> int:
        """Erases the user's rows, and returns the number of their unsent writes.

        Those wait until the user signs in again, unless `discard` erases them too.
        """
        user = self._transport.sign_in.user()
        with self._store.file.erasing():
            unsent = self._store.sign_out(user, discard=discard)
        self._transport.sign_in.forget()
        self._user_changed()
        return unsent

    @contextmanager
    def _changing(self) -> Iterator[ReplicaStore]:
        with self._showing(self._transport.sign_in.user(), writing=True) as store:
            refresh(store.records)
            yield store
            refresh(store.records)
        self._interrupt()
        self._notify()

    def _key_of(self, name: str) -> str:
        with self._store.file.transaction():
            table = self._store.records.tables().get(self._named(name))
        return table.layout.key_property if table else "id"

    def _named(self, name: str) -> str:
        if name not in self._sources:
            raise SetupError(f"The replica has no feed named {name}. It has: {', '.join(self._sources)}.")
        return name


class ReplicaFeed(EntryReader):
    """`Replica.feed` makes one. Queued writes show in it, and `get` takes a temporary id."""

    def __init__(self, replica: Replica, name: str) -> None:
        self._replica = replica
        self._name = name
        self._source = replica._sources[name]

    @property
    def error(self) -> Rejection | None:
        """Why the service refuses this feed, while the replica goes on without it."""
        return self._replica._refused.get(self._name)

    def count(self) -> int:
        with self._replica._reading() as store:
            return table.count() if (table := store.records.tables().get(self._name)) else 0

    def _bookmark(self) -> CopyBookmark:
        with self._replica._reading() as store:
            return store.resumed(self._name, store.bookmarks()[self._name])

    def _entries(self) -> dict[str, str]:
        with self._replica._reading() as store:
            return dict(table.entries()) if (table := store.records.tables().get(self._name)) else {}

    def _entry(self, id: str) -> str | None:
        with self._replica._reading() as store:
            return Overlays(store.records).entry(self._name, str(id))

    async def _read_list(self, least: int) -> None:
        self._replica._left_out.clear()
        await self._replica._read(partial(self._replica._step, tops={self._name: least}))
        if self.error:
            self._replica._left_out.clear()
            raise self.error


def _source_of(name: str, feed: str | Mapping[str, Any]) -> Source:
    options = {"path": feed} if isinstance(feed, str) else dict(feed)
    if not isinstance(path := options.pop("path", None), str):
        raise SetupError(f'The feed {name} needs a path, as in {{"path": "/{name}/", "top": 50}}.')
    return Source(path, options)
