"""A replica as the application uses it, and its round: send the outbox, then read the feeds."""

import asyncio
import re
import sqlite3
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, aclosing, contextmanager
from functools import partial
from typing import Any, Self

import msgspec

from wakeline.client.errors import AskAgain, ConnectionLost, status_behind
from wakeline.client.feed import EntryReader
from wakeline.client.follower import RoundResult, SyncLoop
from wakeline.client.replica.draft import Draft, drafting, redrafted
from wakeline.client.replica.outbox import public_write
from wakeline.client.replica.overlays import Overlays, refresh
from wakeline.client.replica.receiver import Receiver
from wakeline.client.replica.sender import Sender, is_unknown_field
from wakeline.client.replica.store import ReplicaStore
from wakeline.client.replica.writes import HANDED_BACK, UNSENT, QueuedCall, Write
from wakeline.client.retry import is_expiry, is_missing_route, is_passing
from wakeline.client.source import WAIT_SECONDS, CopyBookmark, Source
from wakeline.client.transport import Transport
from wakeline.client.users import NOBODY, Credential
from wakeline.protocol import JSON, NDJSON, Rejection, SetupError

# Only a statement that can read rows is run in a transaction. Some others, such as `vacuum`, cannot be.
_READS = re.compile(r"\b(select|returning)\b", re.IGNORECASE)
_WRITES = re.compile(r"\b(insert|update|delete|replace|create)\b", re.IGNORECASE)


class Replica(SyncLoop):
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
        super().__init__()
        if not feeds:
            raise SetupError("A replica needs at least one feed.")
        self._transport = transport
        self._sources = {name: _source_of(name, feed) for name, feed in feeds.items()}
        self._paths = {self._named(name): path for name, path in writes.items()}
        for path in (*(source.address for source in self._sources.values()), *writes.values()):
            transport.url(path)
        shared = set(map(self._named, [shared] if isinstance(shared, str) else shared))
        self._store = ReplicaStore(file, self._sources, shared, transport.sign_in.user())
        self._sender = Sender(transport, self._store)
        self._turn = asyncio.Lock()
        self._urgent_rounds = 0
        self._holdup: Rejection | None = None
        self._refused: dict[str, Rejection] = {}
        """The feeds that the service refuses for good."""
        self._left_out: set[str] = set()
        """Those of them that requests go without, since one refusal keeps a reply from being consistent."""
        self._left_out_until = 0.0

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

    async def sync(self) -> None:
        """Reads until it has caught up, and every write has reached the tables or was handed back."""
        self._left_out.clear()
        await super().sync()

    async def _step(
        self, wait: bool, advanced: Callable[[], None], *, tops: Mapping[str, int] | None = None
    ) -> RoundResult:
        if urgent := not wait:
            self._urgent_rounds += 1
            self._interrupt()
        try:
            async with self._turn:
                self._holdup = await self._sender.send_all(advanced)
                wait = wait and not self._urgent_rounds
                try:
                    receiver = await self._receive(tops or {}, advanced, wait=wait)
                except Rejection as error:
                    # Whatever is wrong with a feed does not hold up the outbox.
                    if not is_expiry(error) and not self._holdup:
                        await self._sender.send_all(advanced)
                    raise
                writing = self._has_writes()
                if self._holdup and writing and receiver.is_caught_up:
                    raise self._holdup
                done = not writing and (receiver.is_shown or self._left_out == self._sources.keys())
                if done and (refusal := self._reason_to_fail()):
                    self._left_out.clear()
                    raise refusal
                return RoundResult(done, receiver.empty)
        except ConnectionLost:
            self._sender.answered.clear()
            raise
        finally:
            self._urgent_rounds -= urgent

    async def _receive(
        self, tops: Mapping[str, int], advanced: Callable[[], None], *, wait: bool, renew: bool = False
    ) -> Receiver:
        credential = await self._transport.sign_in.credential(renew=renew)
        if wait and time.monotonic() > self._left_out_until:
            self._left_out.clear()
        with self._showing(credential.user) as store:
            sources = {name: source for name, source in self._sources.items() if name not in self._left_out}
            receiver = Receiver(store, sources, tops, credential, held_up=bool(self._holdup))
        with receiver:
            await self._request(receiver, credential, advanced, wait=wait and not self._has_writes())
            await receiver.finish()
        self._sender.answered = {receiver.user}
        refusals = receiver.refusals
        # A feed's 401 comes inside a reply of 200, unseen by the transport.
        if credential.renewable and any(status_behind(error) == 401 for error in refusals.values()):
            return await self._receive(tops, advanced, wait=False, renew=True)
        lasting = {name: error for name, error in refusals.items() if _lasts(error, receiver.user)}
        self._refused = {name: e for name, e in self._refused.items() if name not in sources} | lasting
        if lasting:
            self._left_out |= lasting.keys()
            self._left_out_until = time.monotonic() + WAIT_SECONDS
        if passing := [error for name, error in refusals.items() if name not in lasting]:
            raise min(passing, key=is_expiry)
        return receiver

    async def _request(
        self, receiver: Receiver, credential: Credential, advanced: Callable[[], None], *, wait: bool
    ) -> None:
        url, headers = self._transport.url("/_wakeline/feeds"), {"accept": NDJSON, "content-type": JSON}
        asked = receiver.request(wait=wait)
        body = msgspec.json.encode(asked)
        try:
            async with (
                self._interruptible(wait),
                self._transport.send(
                    "POST", url, headers, body, patient=False, credential=credential
                ) as reply,
                aclosing(self._parts(reply, "Each path of a replica")) as parts,
            ):
                await receiver.take(parts, advanced)
        except ConnectionLost:
            await receiver.salvage()
            raise
        except Rejection as error:
            if "writes" not in asked or not is_unknown_field(error):
                raise
            await self._store.file.write(partial(self._store.records.set_session, checks=False))
            raise AskAgain from None

    def _reason_to_fail(self) -> Rejection | None:
        """Once the other feeds have caught up: a feed that needs a credential, or the refusal of all."""
        errors = list(self._refused.values())
        signed_out = [error for error in errors if status_behind(error) == 401]
        return next(iter(signed_out or (errors if len(errors) == len(self._sources) else ())), None)

    def _outlasts(self, error: Exception) -> bool:
        with self._store.file.transaction():
            has_worked = any(self._store.bookmarks().values())
        return (
            error is self._holdup or status_behind(error) == 401 or (has_worked and is_missing_route(error))
        )

    def _has_writes(self) -> bool:
        with self._store.file.transaction():
            return bool(self._store.records.outermost(self._store.user, *UNSENT, "applied"))

    def _bookmarks(self) -> list[CopyBookmark]:
        with self._reading() as store:
            stored = store.bookmarks()
        return [store.resumed(name, each) for name, each in stored.items() if name not in self._refused]

    def _reading(self) -> AbstractContextManager[ReplicaStore]:
        return self._showing(self._transport.sign_in.user())

    @contextmanager
    def _changing(self) -> Iterator[ReplicaStore]:
        with self._showing(self._transport.sign_in.user(), writing=True) as store:
            refresh(store.records)
            yield store
            refresh(store.records)
        self._interrupt()
        self._notify()

    @contextmanager
    def _showing(self, signed_in: str | None, *, writing: bool = False) -> Iterator[ReplicaStore]:
        """A transaction, in which the tables are those of the user who is signed in (G17)."""
        store = self._store
        with store.file.transaction(writing=writing):
            if store.shows(user := store.user_for(signed_in)):
                yield store
                return
        if user != store.user:
            with store.file.transaction(writing=True):
                store.show(user)
            self._user_changed()
        with store.file.transaction(writing=True):
            store.show(store.user_for(signed_in))
            yield store

    def _user_changed(self) -> None:
        self._refused.clear()
        self._left_out.clear()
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


def _lasts(error: Rejection, user: str | None) -> bool:
    """Whether a feed's refusal is one that the other feeds do not wait for.

    A user's credential will be renewed, and all their tables then move together. Nobody has none to renew.
    """
    if status_behind(error) == 401:
        return user == NOBODY
    return not is_expiry(error) and not is_passing(error)
