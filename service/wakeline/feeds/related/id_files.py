"""More ids than a list in memory may hold. To work them out again for each list would take quadratic time."""

import weakref
from collections.abc import Mapping
from itertools import islice
from tempfile import TemporaryFile
from typing import Any, Self

from msgspec.json import decode, encode
from sqlalchemy import Select, func, select

from wakeline.database import Connection, write_json_lines


class IdFile:
    def __init__(self) -> None:
        self._file = TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    @classmethod
    async def of(
        cls, connection: Connection, ids: Select[Any], values: Mapping[str, object], after: str | None
    ) -> Self:
        """`ids` selects, in order, all that come after the id `after`."""
        made = cls()
        made._file.write(encode(after) + b"\n")
        await write_json_lines(connection, select(func.to_json(ids.subquery().c.id)), values, made._file)
        return made

    def after(self, id: str | None, count: int) -> list[str] | None:
        """`None` if the file does not reach back to that id."""
        self._file.seek(0)
        ids = map(decode, self._file)
        return list(islice(ids, count)) if id in ids else None
