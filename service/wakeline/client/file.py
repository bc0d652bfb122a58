"""A SQLite file of ours, which other programs may read and write at the same time."""

import asyncio
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Literal, NamedTuple, TypeVar

from wakeline.protocol import SetupError

T = TypeVar("T")

_BUSY_SECONDS = 30
_APPLICATION_IDS = {"copy": int.from_bytes(b"WAKE"), "replica": int.from_bytes(b"WAKR")}


class FileFormat(NamedTuple):
    kind: Literal["copy", "replica"]
    number: int
    schema: tuple[str, ...]
    synchronous: Literal["normal", "full"]
    upgrade: "Callable[[SqliteFile], None] | None" = None
    """Brings a file of an older format to this one, inside a transaction."""


class SqliteFile:
    """Its `database` is used only inside `turn` or `transaction`. Transactions may be nested."""

    def __init__(self, path: str, format: FileFormat) -> None:
        self.path = path
        self.turn = threading.RLock()
        self._format = format
        with self._explained():
            self.database = sqlite3.connect(
                path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
        try:
            self._prepare()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        with self.turn:
            self.database.close()

    def value(self, query: str, *parameters: object) -> Any:
        """The first of the first row, or `None`."""
        row = self.database.execute(query, parameters).fetchone()
        return row[0] if row else None

    def has(self, name: str) -> bool:
        """A table or anything else. SQLite ignores the case of its name."""
        return bool(self.value("select true from sqlite_master where name = ? collate nocase", name))

    @contextmanager
    def transaction(self, *, writing: bool = False) -> Iterator[sqlite3.Connection]:
        with self._explained(), self.turn, ExitStack() as exits:
            if not self.database.in_transaction:
                exits.enter_context(self.database).execute("begin immediate" if writing else "begin")
            yield self.database

    @contextmanager
    def erasing(self) -> Iterator[None]:
        """A transaction whose deleted rows leave the write-ahead log too."""
        with self.transaction(writing=True):
            yield
        with self._explained(), self.turn:
            # It does not wait for another program's read. The log is then overwritten as it is reused.
            self.database.execute("pragma busy_timeout = 0")
            self.database.execute("pragma wal_checkpoint(truncate)")
            self.database.execute(f"pragma busy_timeout = {_BUSY_SECONDS * 1000}")

    async def write(self, work: Callable[[], T]) -> T:
        """Does `work` in a transaction, on another thread."""

        def in_transaction() -> T:
            with self.transaction(writing=True):
                return work()

        writing = asyncio.get_running_loop().run_in_executor(None, in_transaction)
        try:
            return await asyncio.shield(writing)
        finally:
            if not writing.done():  # A thread cannot be cancelled, and this one still uses what it was given.
                await asyncio.wait([writing])

    def _prepare(self) -> None:
        kind, number, schema, synchronous, upgrade = self._format
        with self.transaction(writing=True) as database:
            if not self.value("select count(*) from sqlite_master"):
                for statement in schema:
                    database.execute(statement)
                database.execute(f"pragma application_id = {_APPLICATION_IDS[kind]}")
                database.execute(f"pragma user_version = {number}")
            elif (found := self.value("pragma application_id")) != _APPLICATION_IDS[kind]:
                kinds = {id: f"a {name}" for name, id in _APPLICATION_IDS.items()}
                what = kinds.get(found, "another program's database")
                raise SetupError(f"{self.path} is {what}. Name a new file for the {kind}.")
            elif self.value("pragma user_version") > number:
                raise SetupError(f"{self.path} was written by a newer Wakeline. Upgrade, or name a new file.")
            elif upgrade and self.value("pragma user_version") < number:
                upgrade(self)
                database.execute(f"pragma user_version = {number}")
        with self._explained():
            self.database.execute(f"pragma synchronous = {synchronous}")
            self.database.execute("pragma secure_delete = on")  # Else a user's rows outlast their sign-out.
            try:
                # Readers and the writer do not wait for each other.
                self.database.execute("pragma journal_mode = wal")
            except sqlite3.OperationalError as error:
                # This one does not wait for another process that is opening the file, which switches it next.
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            kind = self._format.kind
            if getattr(error, "sqlite_errorcode", None) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE):
                raise SetupError(
                    f"There is no room for {self.path}: {error}. This change was not stored, and the file "
                    "is as it was before. Free some space, and try again."
                ) from error
            raise SetupError(
                f"Cannot keep a {kind} in {self.path}: {error}. "
                f"It must be a {kind} or a new file, in a folder that you can write to."
            ) from error
