"""Where the copy of a single feed is kept: in memory, or in a SQLite file.

Both have the same members, which are for `Feed`. An application reads the copy through the feed.
"""

import logging
import os
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from itertools import groupby
from typing import Self

import msgspec
from msgspec.structs import astuple

from wakeline.client.download import Download
from wakeline.client.file import FileFormat, SqliteFile
from wakeline.client.parts import Change, Listing
from wakeline.client.source import CopyBookmark

_SCHEMA = (
    "create table entries (id text primary key not null, version integer, data text not null)",
    "create table incoming (id text primary key not null, version integer, data text not null)",
    """create table bookmark (
        source text not null, token text, windows_read integer not null, replacing integer not null,
        synced_at integer
    )""",
)
# The columns of `bookmark` are public and fixed. The rest of a bookmark is in these, made when needed.
_SIDE_TABLES = ("_wakeline_list", "_wakeline_user")
# A power cut may undo the last replies, but each with its token, so they are simply downloaded again.
_FORMAT = FileFormat("copy", 1, _SCHEMA, synchronous="normal")
_UPSERT = """
    insert into {} (id, version, data) values (?, ?, ?)
    on conflict (id) do update set version = excluded.version, data = excluded.data
    where coalesce(excluded.version >= version, true)
"""
_list_state = msgspec.json.Decoder(tuple[Listing, Listing, tuple[int, int]]).decode

_log = logging.getLogger("wakeline.client")


class MemoryCopy:
    """A copy that lasts as long as this object."""

    def __init__(self) -> None:
        self.erase()

    def erase(self) -> None:
        self._bookmark: CopyBookmark | None = None
        self._shown: dict[str, tuple[int | None, str]] = {}
        self._filling = self._shown

    def bookmark(self) -> CopyBookmark | None:
        return self._bookmark

    def at_one_instant(self) -> AbstractContextManager[object]:
        return nullcontext()

    async def commit(self, download: Download, moved: CopyBookmark, changes: Iterable[Change]) -> bool:
        """Stores a reply's changes and its bookmark together, unless the copy has moved since the request.

        The higher VERSION wins. An equal one replaces, since a column may have been added.
        """
        if download.stored != self._bookmark:
            return False
        before = download.bookmark
        if before.token is None:
            self._filling = {}
        filling = self._filling
        for id, version, data in changes:
            if data is None:
                filling.pop(id, None)
            elif version is None or id not in filling or version >= (filling[id][0] or 0):
                filling[id] = version, data
        if not (before.replacing and moved.replacing):
            self._shown = filling
        self._bookmark = moved
        return True

    def entries(self) -> dict[str, str]:
        """The JSON of each, by id."""
        return {id: data for id, (_, data) in self._shown.items()}

    def get(self, id: str) -> str | None:
        return self._shown[id][1] if id in self._shown else None

    def count(self) -> int:
        return len(self._shown)


class SqliteCopy:
    """A copy in a SQLite file, which it opens or creates. Several processes may read and keep it at once.

    The format is public, and `user_version` numbers it. `entries` is only ever changed row by row, so
    indexes and views that a user puts on it last.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._file = SqliteFile(os.fspath(path), _FORMAT)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._file.close()

    def bookmark(self) -> CopyBookmark | None:
        with self._file.transaction():
            return self._read_bookmark()

    def at_one_instant(self) -> AbstractContextManager[object]:
        """What is read inside it belongs together, whatever another program stores meanwhile."""
        return self._file.transaction()

    async def commit(self, download: Download, moved: CopyBookmark, changes: Iterable[Change]) -> bool:
        base = download.stored
        committed = await self._file.write(lambda: self._commit(download, moved, changes))
        if committed and base and base.source != moved.source:
            _log.warning(
                "%s was a copy of another URL, which this feed replaces. "
                'To keep several feeds in one file, use a replica or "wakeline mirror".',
                self._file.path,
            )
        return committed

    def entries(self) -> dict[str, str]:
        with self._file.transaction() as database:
            return dict(database.execute("select id, data from entries"))

    def get(self, id: str) -> str | None:
        with self._file.transaction():
            data: str | None = self._file.value("select data from entries where id = ?", id)
        return data

    def count(self) -> int:
        with self._file.transaction():
            return int(self._file.value("select count(*) from entries"))

    def erase(self) -> None:
        with self._file.erasing():
            for table in ("entries", "incoming", "bookmark", *filter(self._file.has, _SIDE_TABLES)):
                self._file.database.execute(f"delete from {table}")

    def _commit(self, download: Download, moved: CopyBookmark, changes: Iterable[Change]) -> bool:
        if download.stored != self._read_bookmark():
            return False
        database = self._file.database
        before = download.bookmark
        filling = "incoming" if before.replacing else "entries"
        if before.token is None:
            for table in {filling, "incoming"}:
                database.execute(f"delete from {table}")
        for removed, run in groupby(changes, lambda change: change[2] is None):
            if removed:
                database.executemany(f"delete from {filling} where id = ?", (change[:1] for change in run))
            else:
                database.executemany(_UPSERT.format(filling), run)
        if before.replacing and not moved.replacing:
            database.execute("delete from entries")
            database.execute("insert into entries (id, version, data) select * from incoming")
            database.execute("delete from incoming")
        self._write_bookmark(moved)
        return True

    def _read_bookmark(self) -> CopyBookmark | None:
        if not (row := self._file.database.execute("select * from bookmark").fetchone()):
            return None
        source, token, windows_read, replacing, synced_at = row
        listed, user = (
            self._file.value(f"select state from {table} where source = ?", source)
            if self._file.has(table)
            else None
            for table in _SIDE_TABLES
        )
        shown, newest, grown = _list_state(listed) if listed else (Listing(), Listing(), None)
        progress = token, bool(windows_read), bool(replacing), synced_at
        return CopyBookmark(source, *progress, shown, newest, grown, user)

    def _write_bookmark(self, bookmark: CopyBookmark) -> None:
        execute, fields = self._file.database.execute, astuple(bookmark)
        execute("delete from bookmark")
        execute("insert into bookmark values (?, ?, ?, ?, ?)", fields[:5])
        listed = msgspec.json.encode(fields[5:8]).decode() if bookmark.grown else None
        for table, state in zip(_SIDE_TABLES, (listed, bookmark.user), strict=True):
            if self._file.has(table):
                execute(f"delete from {table}")
            if state is not None:
                execute(f"create table if not exists {table} (source text not null, state text not null)")
                execute(f"insert into {table} values (?, ?)", (bookmark.source, state))
