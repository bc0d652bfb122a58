"""What a replica's tables hold: the rows of one user, which move only from one instant to the next.

Until a reply says that all feeds have reached one instant, their changes wait in `_wakeline_incoming`,
stored with their tokens as ever. A feed's first read has no earlier state to keep, and goes straight in.
When another user signs in, the last one's rows are put aside with their tokens, until that user returns.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from wakeline.client.errors import AskAgain, HttpStatus
from wakeline.client.file import SqliteFile
from wakeline.client.parts import Change, Mark
from wakeline.client.replica.formats import FORMAT
from wakeline.client.replica.outbox import Outbox
from wakeline.client.replica.overlays import lifted, refresh
from wakeline.client.replica.records import Records, StoredFeed
from wakeline.client.replica.table import FeedTable
from wakeline.client.replica.writes import UNSENT
from wakeline.client.source import CopyBookmark, Source
from wakeline.client.users import NOBODY, is_stand_in, named_by
from wakeline.protocol import Rejection, SetupError, Unauthenticated


class Move(NamedTuple):
    """What a reply does to one feed. A 410 has no `heading`, and a 403 no bookmark `after` it either."""

    name: str
    stored: CopyBookmark | None
    before: CopyBookmark
    after: CopyBookmark | None
    heading: Mark | None = None
    changes: Iterable[Change] = ()


class ReplicaStore:
    """Its methods run inside a transaction of `file`."""

    def __init__(
        self, path: str, sources: Mapping[str, Source], shared: Collection[str], user: str | None
    ) -> None:
        self.file = SqliteFile(path, FORMAT)
        self.records = Records(self.file)
        self._sources = sources
        self._shared = shared
        self.user: str | None = None
        """This replica's. Another program may turn the tables to its own user at any moment."""
        self._last_user: str | None = None
        """The last that this replica has had, other than nobody, and who has not signed out."""
        try:
            with self.file.transaction(writing=True):
                self._check_names()
                for name, feed in self.records.feeds().items():
                    if name in sources and feed.shared != (name in shared):
                        self.records.put_feed(name, feed._replace(shared=name in shared))
                self.user = self._last_user = self.records.session().user
                self._turn_to(self.user_for(user))
        except BaseException:
            self.file.close()
            raise

    def outbox(self) -> Outbox:
        return Outbox(self.records, self.user)

    def bookmarks(self) -> dict[str, CopyBookmark | None]:
        feeds = self.records.feeds()
        return {name: feeds.get(name, StoredFeed()).bookmark for name in self._sources}

    def resumed(self, name: str, stored: CopyBookmark | None) -> CopyBookmark:
        """Under another query, the old rows stay on show until the new are whole, as after a 410."""
        source = self._sources[name].name
        if stored and stored.source != source:
            return CopyBookmark(source, replacing=True, listing=stored.listing, history=stored.history)
        return stored or CopyBookmark(source)

    def user_for(self, signed_in: str | None) -> str | None:
        """Whom the tables are to show, given what can be told on the device."""
        session = self.records.session()
        if signed_in is None:  # There is a credential, so it is not nobody.
            return self.user or None
        if signed_in == NOBODY and session.implicit:
            return session.user
        if signed_in == NOBODY and self.user is None and self.records.outermost(None, *UNSENT, "refused"):
            return None  # Those writes wait for the first user who is known.
        return named_by(session.caller_claim, signed_in)

    def shows(self, user: str | None) -> bool:
        return user == self.user == self.records.session().user

    def show(self, user: str | None) -> str | None:
        """Makes the tables those of that user, and gives the user."""
        if not self.shows(user):
            self._turn_to(user)
        return user

    def name_users_by(self, claim: str | None) -> None:
        """Takes in which claim the service reads. It tells apart those who were known by all their claims."""
        session = self.records.session()
        if claim == session.caller_claim:
            return
        callers = {named_by(claim, name): known for name, known in session.callers.items()}
        self.records.set_session(caller_claim=claim, callers=callers)
        for name in {*session.callers, *self.records.writers()}:
            if named_by(claim, name) != name:
                self._hand_over(name, named_by(claim, name))

    def meet(self, signed_in: str | None, caller: str, *, with_credential: bool) -> str | None:
        """Takes in whom the service has recognized. Gives the user whose reply it is."""
        user, session = self.show(self.user_for(signed_in)), self.records.session()
        if user and session.callers.get(user) == caller:
            return user
        if signed_in and session.callers.get(user or NOBODY):
            error = Unauthenticated(f"The credential is not the one of {user}, who is signed in.")
            raise error from HttpStatus(401)
        if signed_in:
            # Format 1 knew a user only as a caller, and a credential's claims may have changed.
            named = [name for name, known in session.callers.items() if known == caller]
            earlier = [name for name in named if is_stand_in(name, caller)]
        else:
            # The user was only assumed. On a device that never had one, the first made the writes.
            earlier = [NOBODY] if user == NOBODY and not session.callers else []
            user = next((name for name, known in session.callers.items() if known == caller), caller)
        callers = {name: known for name, known in session.callers.items() if name not in earlier}
        self.records.set_session(callers=callers | {user: caller})
        for name in earlier:
            self._hand_over(name, user or caller)
        self._turn_to(user)
        self.records.set_session(implicit=not signed_in and not with_credential)
        return user

    def sign_out(self, signed_in: str | None, *, discard: bool) -> int:
        """An application may well drop the credential first. It then means the user who has just left."""
        user = self.show(self.user_for(signed_in or self.user or self._last_user or signed_in))
        self.user = self._last_user = None
        unsent = len(self.records.writes(user, *UNSENT))
        with lifted(self.records):
            for name, feed in self.records.feeds().items():
                if user != NOBODY:
                    self.records.drop_aside(user, name)
                    if feed.bookmark and feed.bookmark.user == user and not feed.shared:
                        self._empty(name, feed)
            if discard:
                self.records.drop_writes(user)
            elif not unsent:
                self.records.drop_writes(user, kept_until=2**62)
            callers = self.records.session().callers
            if user and not self.records.outermost(user, *UNSENT, "applied"):
                callers[user] = None
            self.records.set_session(user=None, implicit=False, callers=callers)
        return unsent

    def lose(self, user: str | None, keys: Sequence[str]) -> None:
        """Queues writes again that a restore has undone. A row that one created must not show twice.

        Its id may be another row's by now, so its feed is read anew.
        """
        created = [
            (call.feed, found.id)
            for write in filter(None, (self.records.write_of(user, key) for key in keys))
            for call in write.calls
            # One that was let go has had its rows replaced by a new read.
            if write.state == "settled" and write.keep_until and call.temporary and call.id and call.feed
            if (found := self.records.new_key(user, call.id))
        ]
        Outbox(self.records, user).lose(keys)
        if not created or user != self.records.session().user:
            return
        with lifted(self.records):
            tables = self.records.tables()
            for name, id in created:
                if name in tables and tables[name].entry(id):
                    tables[name].put(id, None)
                    feed = self.records.feeds()[name]
                    self.records.put_feed(
                        name, feed._replace(bookmark=feed.bookmark and feed.bookmark.expired())
                    )

    def commit(self, moves: Sequence[Move], *, consistent: bool) -> None:
        feeds = self.records.feeds()
        for move in moves:
            if (found := feeds.get(move.name, StoredFeed()).bookmark) != move.stored:
                if found and found.source != move.before.source:
                    raise SetupError(
                        f"{move.name} is in use for {found.source}. Give each feed its own name."
                    )
                raise AskAgain
        with lifted(self.records):
            for move in moves:
                feed = feeds.get(move.name, StoredFeed(shared=move.name in self._shared))
                if move.after:
                    self._move(move, feed, move.after, consistent=consistent)
                else:
                    self._empty(move.name, feed)

    def _move(self, move: Move, feed: StoredFeed, after: CopyBookmark, *, consistent: bool) -> None:
        name, table = move.name, FeedTable(self.file.database, move.name, feed.layout)
        if move.before.token is None:
            self.records.drop_incoming(name)
        if move.heading and (consistent or move.before.in_first_read):
            if move.before.replacing and feed.layout.columns:
                table.clear()
            table.reshape(move.heading)
            table.apply(chain(self.records.incoming(name), move.changes))
            self.records.drop_incoming(name)
        else:
            self.records.add_incoming(name, move.changes)
        self.records.put_feed(name, StoredFeed(after, table.layout, feed.shared))

    def _turn_to(self, user: str | None) -> None:
        """G17. Each feed that is not shared gets the user's rows, or else those read with no credential."""
        session = self.records.session()
        self.user, self._last_user = user, user or self._last_user
        if user == session.user and all(
            self._fits(name, feed, user) for name, feed in self.records.feeds().items()
        ):
            refresh(self.records)  # The last program may have ended before it could.
            return
        with lifted(self.records):
            if session.user is None and user:
                self._hand_over(None, user)
            for name, feed in self.records.feeds().items():
                if not self._fits(name, feed, user):
                    self._swap(name, feed, user)
            self.records.set_session(user=user, implicit=session.implicit and user == session.user)

    def _fits(self, name: str, feed: StoredFeed, user: str | None) -> bool:
        """Whether the rows in a feed's table are the ones to show."""
        if feed.bookmark and not self._has_path(name, feed.bookmark):
            return False
        if feed.bookmark and (feed.shared or feed.bookmark.user == user):
            return True
        if feed.bookmark:
            return feed.bookmark.user == NOBODY and not self.records.aside(user, name)
        return not (self.records.aside(user, name) or self.records.aside(NOBODY, name))

    def _swap(self, name: str, feed: StoredFeed, user: str | None) -> None:
        records, table = self.records, FeedTable(self.file.database, name, feed.layout)
        if feed.bookmark and feed.bookmark.user is not None and self._has_path(name, feed.bookmark):
            records.put_aside(feed.bookmark.user, name, feed, table.entries() if feed.layout.columns else ())
        self._empty(name, feed)
        owner = user if records.aside(user, name) else NOBODY
        if (kept := records.aside(owner, name)) and kept.bookmark and self._has_path(name, kept.bookmark):
            if kept.layout.columns:
                table.reshape(kept.layout.heading())
                table.apply(records.aside_rows(owner, name, incoming=False))
            records.add_incoming(name, records.aside_rows(owner, name, incoming=True))
            records.put_feed(name, StoredFeed(kept.bookmark, table.layout, feed.shared))
        records.drop_aside(owner, name)

    def _has_path(self, name: str, bookmark: CopyBookmark) -> bool:
        """Rows from another path are of something else, and are not shown for a moment."""
        return name not in self._sources or self._sources[name].has_path_of(bookmark)

    def _hand_over(self, earlier: str | None, user: str) -> None:
        """Gives a user the writes, and the rows, that were kept under another name."""
        if not earlier:
            for write in self.records.writes(earlier, "sending", "unanswered"):
                # Each caller has keys of their own, so sending it again could apply it twice.
                Outbox(self.records, earlier).apply(
                    write, "unverifiable", Rejection("That was before signing in.")
                )
        self.records.move_writes(earlier, user)
        self.records.set_session(overlays_outdated=True)
        for name, feed in self.records.feeds().items() if earlier != NOBODY else ():
            self.records.drop_aside(earlier, name)
            if feed.bookmark and feed.bookmark.user == earlier:
                self.records.put_feed(name, feed._replace(bookmark=replace(feed.bookmark, user=user)))

    def _empty(self, name: str, feed: StoredFeed) -> None:
        if feed.layout.columns:
            FeedTable(self.file.database, name, feed.layout).clear()
        self.records.drop_incoming(name)
        self.records.put_feed(name, feed._replace(bookmark=None))

    def _check_names(self) -> None:
        """A feed whose table was dropped is forgotten, and read again if it is still named."""
        present = {name.lower() for (name,) in self.file.database.execute("select name from sqlite_master")}
        for dropped in [name for name in self.records.tables() if name.lower() not in present]:
            self.records.drop_feed(dropped)
        for name in self._sources.keys() - self.records.tables().keys():
            if not name or not name.isprintable() or name.lower().startswith(("_wakeline", "sqlite_")):
                raise SetupError(f"A feed cannot be named {name!r}. Choose another name for its table.")
            if name.lower() in present:
                raise SetupError(
                    f"The name {name} is taken in {self.file.path}, ignoring case. Choose another."
                )
            present.add(name.lower())
