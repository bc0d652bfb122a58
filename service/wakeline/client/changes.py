"""The changes of one reply, held back until its token has arrived."""

import pickle
from collections.abc import Iterator
from tempfile import SpooledTemporaryFile
from typing import Self, TypeAlias

import msgspec

Change: TypeAlias = tuple[str, int | None, str | None]
"""An id, its VERSION, and the entry as the JSON that was sent. A removal has only the id."""

_MAX_MEMORY_BYTES = 8 * 1024 * 1024


class _Part(msgspec.Struct, gc=False):
    entry: msgspec.Raw = msgspec.Raw()
    removed: str | None = None
    token: str | None = None


class _Identity(msgspec.Struct, gc=False):
    id: str
    VERSION: int | None = None


_part = msgspec.json.Decoder(_Part).decode
_identity = msgspec.json.Decoder(_Identity).decode


class Changes:
    """A route with no limit answers a whole table at once, so a long reply overflows into a file."""

    def __init__(self) -> None:
        self.token: str | None = None
        self.count = 0
        self._batches = 0
        self._spool = SpooledTemporaryFile(_MAX_MEMORY_BYTES)  # noqa: SIM115

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._spool.close()

    def add(self, parts: list[msgspec.Raw]) -> int:
        """How many of `parts` are changes. Raises `ValueError` for one that is no part of a feed."""
        batch: list[Change] = []
        for part in map(_part, parts):
            if part.removed is not None:
                batch.append((part.removed, None, None))
            elif part.token is not None:
                self.token = part.token
            else:
                identity = _identity(part.entry)
                batch.append((identity.id, identity.VERSION, str(part.entry, "utf-8")))
        pickle.dump(batch, self._spool)
        self._batches += 1
        self.count += len(batch)
        return len(batch)

    def __iter__(self) -> Iterator[Change]:
        self._spool.seek(0)
        for _ in range(self._batches):
            yield from pickle.load(self._spool)
