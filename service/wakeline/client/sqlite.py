"""A copy in a SQLite file, which other programs may read while it is kept current.

The format is public, and `user_version` numbers it. `entries` is only ever changed row by row, so
indexes and views that a user puts on it last.
"""

import asyncio
import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby
from typing import Self

from msgspec.structs import astuple

from wakeline.client.bookmark import Bookmark, resume
from wakeline.client.changes import Change
from wakeline.protocol import SetupError

_APPLICATION_ID = int.from_bytes(b"WAKE")
_FORMAT = 1
_BUSY_SECONDS = 30
_SCHEMA = (
    "create table entries (id text primary key not null, version integer, data text not null)",
    "create table incoming (id text primary key not null, version integer, data text not null)",
    """create table bookmark (
        source text not null, token text, windows_read integer not null, replacing integer not null,
        synced_at integer
    )""",
    f"pragma application_id = {_APPLICATION_ID}",
    f"pragma user_version = {_FORMAT}",
)
_UPSERT = """
    insert into {} (id, version, data) values (?, ?, ?)
    on conflict (id) do update set version = excluded.version, data = excluded.data
    where coalesce(excluded.version >= version, true)
"""


class SqliteCopy:
    """Opens the file, or creates it. Several processes may keep one file at once."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = os.fspath(path)
        self._turn = threading.Lock()
        with self._using():
            self._database = sqlite3.connect(
                path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
        try:
            self._prepare()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._turn:
            self._database.close()

    def bookmark(self) -> Bookmark | None:
        with self._using():
            return self._read_bookmark()

    async def commit(self, base: Bookmark | None, moved: Bookmark, changes: Iterable[Change]) -> bool:
        writing = asyncio.get_running_loop().run_in_executor(None, self._commit, base, moved, changes)
        try:
            return await asyncio.shield(writing)
        finally:
            if not writing.done():  # A thread cannot be cancelled, and this one still reads `changes`.
                await asyncio.wait([writing])

    def entries(self) -> list[str]:
        with self._using():
            return [data for (data,) in self._database.execute("select data from entries")]

    def get(self, id: str) -> str | None:
        with self._using():
            row = self._database.execute("select data from entries where id = ?", [id]).fetchone()
        return row[0] if row else None

    def count(self) -> int:
        with self._using():
            return self._number("select count(*) from entries")

    def _prepare(self) -> None:
        with self._transaction():
            if not self._number("select count(*) from sqlite_master"):
                for statement in _SCHEMA:
                    self._database.execute(statement)
            elif self._number("pragma application_id") != _APPLICATION_ID:
                raise SetupError(f"{self._path} is another program's database. Name a new file for the copy.")
            elif self._number("pragma user_version") > _FORMAT:
                raise SetupError(
                    f"{self._path} was written by a newer Wakeline. Upgrade, or name a new file."
                )
        with self._using():
            # Readers and the writer do not wait for each other. A power cut may undo the last
            # replies, but each with its token, so they are simply downloaded again.
            self._database.execute("pragma synchronous = normal")
            try:
                self._database.execute("pragma journal_mode = wal")
            except sqlite3.OperationalError as error:
                # This one does not wait for another process that is opening the file, which switches it next.
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise

    def _commit(self, base: Bookmark | None, moved: Bookmark, changes: Iterable[Change]) -> bool:
        execute = self._database.execute
        before = resume(base, moved.source)
        filling = "incoming" if before.replacing else "entries"
        with self._transaction():
            if base != self._read_bookmark():
                return False
            if before.token is None:
                for table in {filling, "incoming"}:
                    execute(f"delete from {table}")
            for removed, run in groupby(changes, lambda change: change[2] is None):
                if removed:
                    self._database.executemany(f"delete from {filling} where id = ?", (c[:1] for c in run))
                else:
                    self._database.executemany(_UPSERT.format(filling), run)
            if before.replacing and not moved.replacing:
                execute("delete from entries")
                execute("insert into entries (id, version, data) select * from incoming")
                execute("delete from incoming")
            execute("delete from bookmark")
            execute("insert into bookmark values (?, ?, ?, ?, ?)", astuple(moved))
        return True

    def _read_bookmark(self) -> Bookmark | None:
        for source, token, windows_read, replacing, synced_at in self._database.execute(
            "select * from bookmark"
        ).fetchall():
            return Bookmark(source, token, bool(windows_read), bool(replacing), synced_at)
        return None

    def _number(self, query: str) -> int:
        return int(self._database.execute(query).fetchone()[0])

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._using(), self._database:
            self._database.execute("begin immediate")
            yield

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            with self._turn:
                yield
        except sqlite3.Error as error:
            raise SetupError(
                f"Cannot keep a copy in {self._path}: {error}. "
                "It must be a copy or a new file, in a folder that you can write to."
            ) from error
