"""The replica's own tables in its file, which only store. The JavaScript client reads and writes the same.

Each method runs inside a transaction of its caller's.
"""

from collections.abc import Iterable
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from wakeline.client.file import SqliteFile
from wakeline.client.parts import Change
from wakeline.client.replica.batches import NewKey
from wakeline.client.replica.columns import TableLayout
from wakeline.client.replica.table import FeedTable
from wakeline.client.replica.writes import (
    Basis,
    CallPlace,
    StoredCall,
    StoredWrite,
    WriteState,
    json_of,
    read_json,
)
from wakeline.client.source import CopyBookmark


class DeviceSession(Struct):
    user: str | None = None
    """Whose rows and writes the tables show."""
    implicit: bool = False
    """The service named that user though no credential was sent, as behind a proxy that signs in."""
    callers: dict[str, str | None] = {}
    """What the service calls each user. It is `None` once they have left with no write on its way."""
    caller_claim: str | None = None
    """The claim that the service takes a caller from, unless that is `sub` or is not known."""
    unique: dict[str, list[list[str]]] = {}
    """For each feed that the service has described, the properties of each unique key of its table."""
    idempotency_days: float | None = None
    checks: bool = False
    """Whether the service can check what a write builds on. A server of 0.2 cannot."""
    overlays_outdated: bool = False
    """Whether a write has been answered since they were laid."""


class StoredFeed(NamedTuple):
    bookmark: CopyBookmark | None = None
    layout: TableLayout = TableLayout()
    shared: bool = False


class Covered(NamedTuple):
    """What lies under a queued write's overlay."""

    synced: str | None
    """The entry, or `None` where the write creates it."""
    set_by: dict[str, CallPlace]
    """For each property that shows the value of a call with no answer yet, that call."""


_session = msgspec.json.Decoder(DeviceSession).decode
_bookmark = msgspec.json.Decoder(CopyBookmark).decode
_layout = msgspec.json.Decoder(TableLayout).decode
read_calls = msgspec.json.Decoder(list[StoredCall], float_hook=Decimal).decode
_basis = msgspec.json.Decoder(Basis).decode
_set_by = msgspec.json.Decoder(dict[str, CallPlace]).decode


class Records:
    def __init__(self, file: SqliteFile) -> None:
        self.file = file
        self._execute = file.database.execute

    def session(self) -> DeviceSession:
        return _session(self.file.value("select state from _wakeline_session"))

    def set_session(self, **changes: Any) -> None:
        before = self.session()
        if (after := msgspec.structs.replace(before, **changes)) != before:
            self._execute("update _wakeline_session set state = ?", [json_of(after)])

    # Feeds

    def feeds(self) -> dict[str, StoredFeed]:
        return {
            name: StoredFeed(_bookmark(bookmark) if bookmark else None, _layout(layout), bool(shared))
            for name, bookmark, layout, shared in self._execute("select * from _wakeline_feeds")
        }

    def tables(self) -> dict[str, FeedTable]:
        """A feed has one from its first reply on."""
        stored = self._execute("select name, layout from _wakeline_feeds")
        layouts = {name: _layout(layout) for name, layout in stored}
        return {
            name: FeedTable(self.file.database, name, each) for name, each in layouts.items() if each.columns
        }

    def put_feed(self, name: str, feed: StoredFeed) -> None:
        values = [name, feed.bookmark and json_of(feed.bookmark), json_of(feed.layout), feed.shared]
        self._execute("insert or replace into _wakeline_feeds values (?, ?, ?, ?)", values)

    def drop_feed(self, name: str) -> None:
        self._execute("delete from _wakeline_feeds where name = ?", [name])
        for table in ("incoming", "covered", "aside", "aside_rows"):
            self._execute(f"delete from _wakeline_{table} where feed = ?", [name])

    def incoming(self, feed: str) -> Iterable[Change]:
        return self._execute(
            "select id, null, data from _wakeline_incoming where feed = ? order by rowid", [feed]
        )

    def add_incoming(self, feed: str, changes: Iterable[Change]) -> None:
        rows = ((feed, id, data) for id, _, data in changes)
        self.file.database.executemany("insert into _wakeline_incoming values (?, ?, ?)", rows)

    def drop_incoming(self, feed: str) -> None:
        self._execute("delete from _wakeline_incoming where feed = ?", [feed])

    # The feeds of users who are not signed in

    def aside(self, user: str | None, feed: str) -> StoredFeed | None:
        query = "select bookmark, layout from _wakeline_aside where user = ? and feed = ?"
        row = self._execute(query, [user, feed]).fetchone()
        return StoredFeed(_bookmark(row[0]), _layout(row[1])) if row else None

    def aside_rows(self, user: str | None, feed: str, *, incoming: bool) -> Iterable[Change]:
        return self._execute(
            "select id, null, data from _wakeline_aside_rows "
            "where user = ? and feed = ? and incoming = ? order by rowid",
            [user, feed, incoming],
        )

    def put_aside(self, user: str, name: str, feed: StoredFeed, entries: Iterable[tuple[str, str]]) -> None:
        self.drop_aside(user, name)
        values = [user, name, json_of(feed.bookmark), json_of(feed.layout)]
        self._execute("insert into _wakeline_aside values (?, ?, ?, ?)", values)
        insert = "insert into _wakeline_aside_rows values (?, ?, ?, ?, ?)"
        self.file.database.executemany(insert, ((user, name, False, id, data) for id, data in entries))
        self.file.database.executemany(insert, ((user, name, True, i, d) for i, _, d in self.incoming(name)))

    def drop_aside(self, user: str | None, feed: str) -> None:
        for table in ("aside", "aside_rows"):
            self._execute(f"delete from _wakeline_{table} where user = ? and feed = ?", [user, feed])

    # Overlays

    def covered(self, feed: str, id: str) -> Covered | None:
        query = "select synced, set_by from _wakeline_covered where feed = ? and id = ?"
        row = self._execute(query, [feed, id]).fetchone()
        return Covered(row[0], _set_by(row[1])) if row else None

    def is_coming(self, id: str) -> bool:
        """Whether an overlay creates the entity with this temporary id."""
        return bool(self.file.value("select true from _wakeline_covered where id = ?", id))

    def cover(self, feed: str, id: str, covered: Covered) -> None:
        values = [feed, id, covered.synced, json_of(covered.set_by)]
        self._execute("insert or replace into _wakeline_covered values (?, ?, ?, ?, null)", values)

    def uncover_all(self) -> list[tuple[str, str, str | None]]:
        """Gives the feed, the id and the synced entry of each."""
        rows = self._execute("select feed, id, synced from _wakeline_covered").fetchall()
        self._execute("delete from _wakeline_covered")
        return rows

    # Writes

    def writes(self, user: str | None, *states: WriteState) -> list[StoredWrite]:
        """Oldest first."""
        return self._writes(f"user is ? and state in ({', '.join('?' * len(states))})", user, *states)

    def outermost(self, user: str | None, *states: WriteState, last: bool = False) -> StoredWrite | None:
        """The first or the last of `writes`, without reading the others."""
        end = max if last else min
        query = f"select {end.__name__}(place) from _wakeline_outbox where user is ? and state = ?"
        places = [place for state in states if (place := self.file.value(query, user, state)) is not None]
        return self.write_at(end(places)) if places else None

    def write_at(self, place: int | None) -> StoredWrite | None:
        return next(iter(self._writes("place = ?", place)), None)

    def write_of(self, user: str | None, key: str) -> StoredWrite | None:
        return next((write for write in self._writes("key = ?", key) if write.user == user), None)

    def writers(self) -> list[str]:
        """The named users who have writes."""
        return [user for (user,) in self._execute("select distinct user from _wakeline_outbox") if user]

    def next_place(self) -> int:
        return int(self.file.value("select coalesce(max(place), 0) + 1 from _wakeline_outbox"))

    def put_write(self, write: StoredWrite) -> None:
        values = [json_of(each) if isinstance(each, list | dict | Basis) else each for each in astuple(write)]
        self._execute(
            f"insert or replace into _wakeline_outbox values ({', '.join('?' * len(values))})", values
        )

    def drop_writes(self, user: str | None, *, kept_until: int | None = None) -> None:
        """All of the user's, or those that were to be kept no longer than that. Their keys go with them."""
        expired = "" if kept_until is None else f"and keep_until <= {kept_until}"
        chosen = f"from _wakeline_outbox where user is ? {expired}"
        self._execute(f"delete from _wakeline_ids where place in (select place {chosen})", [user])
        self._execute(f"delete {chosen}", [user])

    def move_writes(self, user: str | None, to: str) -> None:
        for table in ("outbox", "ids"):
            self._execute(f"update _wakeline_{table} set user = ? where user is ?", [to, user])

    def _writes(self, condition: str, *parameters: object) -> list[StoredWrite]:
        rows = self._execute(f"select * from _wakeline_outbox where {condition} order by place", parameters)
        return list(map(_write_of, rows))

    # The keys of new entities, by temporary id, or by their feed and the key that was given for them

    def new_key(self, user: str | None, given: str, feed: str = "") -> NewKey | None:
        query = "select id, key, place from _wakeline_ids where given = ? and feed = ? and user is ?"
        row = self._execute(f"{query} order by rowid desc", [given, feed, user]).fetchone()
        return NewKey(*row) if row else None

    def add_new_key(self, user: str | None, given: str, feed: str, key: NewKey) -> None:
        self._execute("insert into _wakeline_ids values (?, ?, ?, ?, ?, ?)", [given, feed, user, *key])

    def drop_new_keys(self, place: int) -> None:
        self._execute("delete from _wakeline_ids where place = ?", [place])


def _write_of(row: tuple[Any, ...]) -> StoredWrite:
    place, key, user, state, calls, basis, queued_at, sent_at, batch, results, error, keep_until = row
    write = StoredWrite(place, key, user, state, read_calls(calls), _basis(basis), queued_at, sent_at, batch)
    write.results, write.error = results and read_json(results), error and msgspec.json.decode(error)
    write.keep_until = keep_until
    return write
