"""Taking in one reply of several feeds."""

from collections.abc import AsyncIterable, Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Self

from msgspec.structs import replace

from wakeline.client.download import Download
from wakeline.client.errors import AskAgain, ConnectionLost, HttpStatus, status_behind
from wakeline.client.parts import Change, Mark
from wakeline.client.replica.outbox import Outbox
from wakeline.client.replica.store import Move, ReplicaStore
from wakeline.client.retry import is_expiry
from wakeline.client.source import WAIT_SECONDS, CopyBookmark, Source
from wakeline.client.users import NOBODY, Credential
from wakeline.protocol import Rejection, SetupError, rejection_from


class Receiver:
    def __init__(
        self,
        store: ReplicaStore,
        sources: Mapping[str, Source],
        tops: Mapping[str, int],
        credential: Credential,
        *,
        held_up: bool,
    ) -> None:
        """It is made inside a transaction, in which the tables are those of the credential's user.

        `tops` grow live lists. `held_up` says that the outbox cannot be sent just now.
        """
        self._store = store
        self._credential = credential
        self._exits = ExitStack()
        stored, self._session, outbox = store.bookmarks(), store.records.session(), store.outbox()
        self.user = outbox.user
        first = outbox.first_unsent()
        self._write_is_due = bool(first) and not held_up
        self._unanswered = first.key if first and first.state != "queued" else None
        # A consistent reply holds the writes that were acknowledged before it was asked for (G2),
        # unless a restore has taken them away. So the service is asked whether it still has them.
        after_410 = any(each and each.replacing for each in stored.values())
        done = store.records.writes(self.user, "applied", "settled" if after_410 else "applied")
        self._applied = [write.key for write in done if write.state == "applied"]
        self._asked = [write.key for write in done if not outbox.is_forgotten(write)]
        self._downloads = {
            name: self._exits.enter_context(
                Download(source, stored[name], store.resumed(name, stored[name]), tops.get(name, 0))
            )
            for name, source in sources.items()
        }
        self._headings: dict[str, Mark] = {}
        self._current: str | None = None
        self._caller: str | None = None
        self._ending: Mark | None = None
        self.refusals: dict[str, Rejection] = {}
        self.is_caught_up = False
        """Whether the reply brought all feeds to one instant."""
        self.is_shown = False
        """Whether the tables have moved to that instant."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    @property
    def empty(self) -> bool:
        return not any(download.count for download in self._downloads.values())

    def request(self, *, wait: bool) -> dict[str, Any]:
        feeds = {name: download.url(wait=False, paged=False) for name, download in self._downloads.items()}
        keys = [*self._asked, *filter(None, [self._unanswered])] if self._session.checks else []
        optional = {"wait": wait and WAIT_SECONDS, "writes": keys}
        return {"feeds": feeds, "describe": True} | {name: value for name, value in optional.items() if value}

    async def take(self, parts: AsyncIterable[list[Change] | Mark], advanced: Callable[[], None]) -> None:
        """Stores what the tokens along the way cover, and holds each feed's last parts for `finish`."""
        async for said in parts:
            if isinstance(said, Mark) and said.caller is not None and said.caller != self._caller:
                await self._meet(said.caller, said.caller_claim)
            if isinstance(said, Mark) and said.consistent is not None:
                self._ending = said
            elif isinstance(said, Mark) and said.feed in self._downloads:
                self._begin(said.feed, said)
            elif self._current:
                download = self._downloads[self._current]
                if download.token:
                    await self._commit([self._move(self._current, ended=False)])
                    advanced()
                download.add(said)

    async def salvage(self) -> None:
        """After a cut, stores the feeds that had come whole."""
        if whole := [name for name in self._headings if name != self._current]:
            await self._commit([self._move(name) for name in whole])

    async def finish(self) -> None:
        """Stores the rest, with what the reply's last part says of the outbox."""
        if not (ending := self._ending):
            raise ConnectionLost("The reply was cut before its end.")
        # Each caller has keys of their own, and a credential that has run out is nobody's.
        told = self._session.checks and ending.caller == self._session.callers.get(self.user or NOBODY)
        kept = set(ending.writes) if told and ending.writes is not None else None
        lost = [] if kept is None else [key for key in self._asked if key not in kept]
        # The rows of a write that got no answer would show twice: in the reply, and as its overlay.
        in_doubt = self._unanswered and self._session.checks and (kept is None or self._unanswered in kept)
        # A write that is about to be sent may not fit the new state, as a line whose order has been
        # deleted. So that state is shown a moment later, together with the write's outcome.
        waiting = self._write_is_due or in_doubt or set(lost) & set(self._applied)
        consistent = bool(ending.consistent) and not waiting
        moves = [self._move(name, whole=consistent) for name in self._headings]
        for name, error in self.refusals.items():
            download = self._downloads[name]
            if is_expiry(error):
                moves.append(
                    Move(name, download.stored, download.bookmark, self._owned(download.bookmark.expired()))
                )
            elif status_behind(error) == 403:
                moves.append(Move(name, download.stored, download.bookmark, None))

        def conclude() -> None:
            records = self._store.records
            records.set_session(idempotency_days=ending.idempotency_days, checks=ending.writes is not None)
            # A server of 0.2 names only the primary key.
            primary = {name: [[*each.key]] for name, each in self._headings.items()}
            unique = {name: each.unique for name, each in self._headings.items() if each.unique is not None}
            records.set_session(unique=primary | records.session().unique | unique)
            outbox, was_applied = Outbox(records, self.user), set(self._applied)
            outbox.lose([key for key in lost if key in was_applied])
            for write in filter(None, (records.write_of(self.user, key) for key in lost)):
                if write.state == "settled":  # Like any other commit that the restore undid, it stays undone.
                    outbox.let_go(write)
            for key in self._applied if consistent else ():
                if found := records.write_of(self.user, key):
                    outbox.apply(found, "shown")
            outbox.sweep()

        await self._commit(moves, consistent=consistent, first=conclude)
        self.is_caught_up, self.is_shown = bool(ending.consistent), consistent

    async def _meet(self, caller: str, claim: str | None) -> None:
        """Nothing of a reply is stored as one user's if the service has answered another (G17)."""
        self._caller, credential = caller, self._credential
        if self._session.callers.get(self.user or NOBODY) == caller:
            return

        def meet() -> str | None:
            self._check_user()
            self._store.name_users_by(claim)
            return self._store.meet(credential.user, caller, with_credential=bool(credential.header))

        before, self.user = self.user, await self._store.file.write(meet)
        with self._store.file.transaction():
            self._session = self._store.records.session()
            self._write_is_due |= bool(self._store.outbox().first_unsent())
        if self.user != before or self._asked:  # It asked about the keys of a caller who was not known.
            self._applied, self._asked, self._unanswered = [], [], None

    def _begin(self, name: str, heading: Mark) -> None:
        self._current, download = name, self._downloads[name]
        if said := heading.error:
            error = rejection_from(said["code"], f"{name}: {said['message']}", said.get("details"))
            error.__cause__ = HttpStatus(heading.status)
            self.refusals[name] = error
            self._headings.pop(name, None)
        elif "id" not in (heading.properties or {}):
            raise SetupError(f"{download.source.address} must be a feed with id in its io:output.")
        else:
            self._headings[name] = heading
            download.phase, download.limit = heading.phase, heading.limit

    def _move(self, name: str, *, ended: bool = True, whole: bool = False) -> Move:
        download, heading = self._downloads[name], self._headings[name]
        after = self._owned(download.moved(ended=ended, whole=whole))
        if whole or download.bookmark.in_first_read:
            after = replace(after, history=heading.history)
        return Move(name, download.stored, download.bookmark, after, heading, download.changes())

    def _owned(self, bookmark: CopyBookmark) -> CopyBookmark:
        anonymous = self.user is None and not self._credential.header
        return replace(bookmark, user=NOBODY if anonymous else self.user)

    async def _commit(
        self, moves: Sequence[Move], *, consistent: bool = False, first: Callable[[], None] = lambda: None
    ) -> None:
        def commit() -> None:
            self._check_user()
            first()
            self._store.commit(moves, consistent=consistent)

        await self._store.file.write(commit)
        for move in moves:
            if move.after:
                self._downloads[move.name].go_on_from(move.after)

    def _check_user(self) -> None:
        if self._store.user != self.user:
            raise AskAgain
        # If each dropped its reply, two programs with two users could take the file in turns for ever.
        self._store.show(self.user)
