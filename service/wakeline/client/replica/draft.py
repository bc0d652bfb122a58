"""Putting a write together. Nothing here does I/O."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote
from uuid import UUID, uuid4

import msgspec

from wakeline.client.replica.batches import TEMPORARY, created_by, temporary_id
from wakeline.client.replica.writes import QueuedCall, StoredCall
from wakeline.protocol import SetupError


class Draft:
    """The calls of one write. `Replica.write` makes one, and queues it when its block ends.

    `path`, where a method takes one, stands in for the feed's entry in the replica's `writes`.
    """

    def __init__(
        self, calls: list[StoredCall], paths: Mapping[str, str], key_of: Callable[[str], str]
    ) -> None:
        self.key = str(uuid4())
        self._calls = calls
        self._paths = paths
        self._key_of = key_of
        self._ended = False

    def create(
        self,
        feed: str,
        values: Mapping[str, Any],
        *,
        show: Mapping[str, Any] | None = None,
        path: str | None = None,
    ) -> Any:
        """Returns the entity's key if `values` hold it, or else a temporary id that stands for the key.

        `show` is shown beside `values` and not sent, as for a column's default.
        """
        body = _plain(values)
        given = body.get(self._key_of(feed), body.get("id"))
        id = temporary_id() if given is None else given
        collection = self._collection(feed, path)
        self._add(
            StoredCall("POST", collection, body, feed, str(id), None, _plain(show or {}), given is None)
        )
        return id

    def update(
        self,
        feed: str,
        id: str | int,
        values: Mapping[str, Any],
        *,
        expect: Mapping[str, Any] | None = None,
        path: str | None = None,
    ) -> None:
        """It is refused unless the entity still has the values in `expect`.

        Those are by default what the replica shows for the properties that it sets.
        """
        entity = self._entity(feed, id, path)
        self._add(StoredCall("PATCH", entity, _plain(values), feed, str(id), expect=_plain(expect)))

    def delete(
        self, feed: str, id: str | int, *, expect: Mapping[str, Any] | None = None, path: str | None = None
    ) -> None:
        self._add(
            StoredCall("DELETE", self._entity(feed, id, path), None, feed, str(id), expect=_plain(expect))
        )

    def call(self, method: str, path: str, *, body: object = None) -> None:
        """Any call that a batch takes. Nothing shows of it until the server has applied it."""
        self._add(StoredCall(method, path.replace("new%3A", "new:"), _plain(body)))

    def _add(self, call: StoredCall) -> None:
        if self._ended:
            raise SetupError('This write has ended. Make its calls inside "with replica.write() as write".')
        if not call.path.startswith("/"):
            raise SetupError(f"A path begins with a slash, and {call.path} does not.")
        if (named := TEMPORARY.findall(call.path)) and created_by(self._calls).keys() & named:
            raise SetupError(
                f"{call.path} names an entity that this same write creates, so its id is not known yet. "
                "Give the values to create, or queue a second write."
            )
        self._calls.append(call)

    def _collection(self, feed: str, path: str | None) -> str:
        self._key_of(feed)  # Refuses a name that is not a feed's.
        if not (path := path or self._paths.get(feed)):
            raise SetupError(f"Where is {feed} written? Add its path to the replica's writes, or give path.")
        return path

    def _entity(self, feed: str, id: str | int, path: str | None) -> str:
        if not isinstance(id, str | int | UUID):
            raise SetupError(f"An id is a text or a whole number, and not {id!r}.")
        return f"{self._collection(feed, path).rstrip('/')}/{quote(str(id), safe=':')}/"


@contextmanager
def drafting(
    paths: Mapping[str, str], key_of: Callable[[str], str]
) -> Iterator[tuple[Draft, list[StoredCall]]]:
    """A draft, and the list that it fills. Once the block has ended it takes no call, which would be lost."""
    calls: list[StoredCall] = []
    draft = Draft(calls, paths, key_of)
    try:
        yield draft, calls
    finally:
        draft._ended = True


def redrafted(calls: Iterable[QueuedCall], before: Sequence[StoredCall]) -> list[StoredCall]:
    """What a retry's `edit` returned. A creation keeps its temporary id, which other writes may name."""
    temporary = created_by(before)
    with drafting({}, str) as (draft, stored):
        for call in calls:
            if not isinstance(call, QueuedCall):
                raise SetupError(f"edit returns a list of QueuedCall, and {call!r} is not one.")
            body, expect, show = map(_plain, (call.body, call.expect, call.show))
            creates = call.method == "POST" and call.id in temporary and call.id not in created_by(stored)
            draft._add(StoredCall(call.method, call.path, body, call.feed, call.id, expect, show, creates))
    return stored


def _plain(value: object) -> Any:
    """As JSON holds it, and safe from later changes to the caller's object."""
    builtins = msgspec.to_builtins(dict(value) if isinstance(value, Mapping) else value)
    try:
        return json.loads(json.dumps(builtins, allow_nan=False))  # msgspec would write NaN as null.
    except ValueError:
        raise SetupError(
            'A value is NaN or infinite. Give a number, None, or a text such as "NaN".'
        ) from None
