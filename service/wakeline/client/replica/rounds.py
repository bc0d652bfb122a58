"""A replica's round: send the outbox, then read the feeds."""

import asyncio
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, aclosing, contextmanager
from functools import partial

import msgspec

from wakeline.client.errors import AskAgain, ConnectionLost, status_behind
from wakeline.client.follower import RoundResult, SyncLoop
from wakeline.client.replica.receiver import Receiver
from wakeline.client.replica.sender import Sender, is_unknown_field
from wakeline.client.replica.store import ReplicaStore
from wakeline.client.replica.writes import UNSENT
from wakeline.client.retry import is_expiry, is_missing_route, is_passing
from wakeline.client.source import WAIT_SECONDS, CopyBookmark, Source
from wakeline.client.transport import Transport
from wakeline.client.users import NOBODY, Credential
from wakeline.protocol import JSON, NDJSON, Rejection


class ReplicaLoop(SyncLoop):
    def __init__(self, transport: Transport, store: ReplicaStore, sources: Mapping[str, Source]) -> None:
        super().__init__()
        self._transport = transport
        self._store = store
        self._sources = sources
        self._sender = Sender(transport, self._store)
        self._turn = asyncio.Lock()
        self._urgent_rounds = 0
        self._holdup: Rejection | None = None
        self._refused: dict[str, Rejection] = {}
        """The feeds that the service refuses for good."""
        self._left_out: set[str] = set()
        """Those of them that requests go without, since one refusal keeps a reply from being consistent."""
        self._left_out_until = 0.0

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


def _lasts(error: Rejection, user: str | None) -> bool:
    """Whether a feed's refusal is one that the other feeds do not wait for.

    A user's credential will be renewed, and all their tables then move together. Nobody has none to renew.
    """
    if status_behind(error) == 401:
        return user == NOBODY
    return not is_expiry(error) and not is_passing(error)
