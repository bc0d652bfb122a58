"""Temporary ids, and a write as the batch in which they have given way to keys. Nothing here does I/O.

An entity whose key the server chooses has a temporary id until then. The id stays in the stored calls,
and is resolved each time they are shown, and when they are first sent.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import quote
from uuid import uuid4

from wakeline.client.errors import ConnectionLost
from wakeline.client.replica.columns import TableLayout
from wakeline.client.replica.writes import StoredCall, json_of, read_json

TEMPORARY = re.compile(r"new:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class NewKey(NamedTuple):
    """How the service stored an entity that a write created."""

    id: str
    key: str | int
    """The value that other rows refer to it by."""
    place: int | None
    """That of the write."""


FindKey: TypeAlias = Callable[[str], NewKey | None]


def temporary_id() -> str:
    return f"new:{uuid4()}"


def created_by(calls: Sequence[StoredCall]) -> dict[str, int]:
    """The index of the call behind each temporary id."""
    return {call.id: index for index, call in enumerate(calls) if call.temporary and call.id}


def borrowed_ids(calls: Sequence[StoredCall]) -> set[str]:
    """The temporary ids of other writes that these calls cannot do without."""
    sent = json_of([(call.path, call.body, call.expected) for call in calls])
    return set(TEMPORARY.findall(sent)) - created_by(calls).keys()


def scalars_in(value: Any) -> Iterator[Any]:
    """At any depth, with the keys of objects."""
    if isinstance(value, dict | list):
        for item in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from scalars_in(item)
    else:
        yield value


def with_keys(values: Any, layout: TableLayout, find: FindKey) -> Any:
    """A body with each temporary id that `find` knows replaced, wherever it stands."""
    if not isinstance(values, dict):
        return _resolved(values, find, as_text=False)
    return {name: _resolved(value, find, as_text=layout.holds_text(name)) for name, value in values.items()}


def _resolved(value: Any, find: FindKey, *, as_text: bool) -> Any:
    match value:
        case str() if not as_text and TEMPORARY.fullmatch(value):
            return found.key if (found := find(value)) else value
        case str():
            return TEMPORARY.sub(lambda id: found.id if (found := find(id[0])) else id[0], value)
        case list():
            return [_resolved(item, find, as_text=as_text) for item in value]
        case dict():
            return {
                _resolved(name, find, as_text=True): _resolved(item, find, as_text=as_text)
                for name, item in value.items()
            }
    return value


def batch_of(calls: Sequence[StoredCall], layouts: Mapping[str, TableLayout], find: FindKey) -> str:
    """The JSON of the calls. For an entity that the batch itself creates, the service fills in the key."""
    outputs: dict[str, tuple[int, str]] = {}
    marks: dict[str, NewKey] = {}
    for id, index in created_by(calls).items():
        marks[id] = NewKey(id.replace("new:", "id:"), id, None)
        outputs[id] = index, _layout_of(calls[index], layouts).key_property
        outputs[marks[id].id] = index, "id"
    return json_of(
        [_sent(c, _layout_of(c, layouts), outputs, lambda id: marks.get(id) or find(id)) for c in calls]
    )


def _sent(
    call: StoredCall, layout: TableLayout, outputs: Mapping[str, tuple[int, str]], find: FindKey
) -> dict[str, Any]:
    path = TEMPORARY.sub(lambda id: quote(found.id, safe="") if (found := find(id[0])) else id[0], call.path)
    body, expect, use = with_keys(call.body, layout, find), with_keys(call.expected, layout, find), {}
    if isinstance(body, dict):
        use = {
            name: outputs[value] for name, value in body.items() if type(value) is str and value in outputs
        }
        body = {name: value for name, value in body.items() if name not in use}
    marks = re.findall(TEMPORARY.pattern.replace("new:", "(?:new|id):"), json_of([body, expect]))
    substitute = {mark: outputs[mark] for mark in marks if mark in outputs}
    optional = {"body": body, "use": use or None, "substitute": substitute or None, "expect": expect or None}
    return {"method": call.method, "path": path} | {k: v for k, v in optional.items() if v is not None}


def results_in(answer: bytes) -> list[Any]:
    with suppress(ValueError, TypeError, KeyError, AttributeError):
        return [result.get("body") for result in read_json(answer)["results"]]
    raise ConnectionLost("The answer to a write is not the service's, or was cut.")


def key_in(result: Any, layout: TableLayout, place: int) -> NewKey | None:
    """`None` for a route that outputs neither `id` nor the key."""
    entity = result if isinstance(result, dict) else {}
    key = entity.get(layout.key_property, entity.get("id"))
    if key is None:
        return None
    # A bigint reads as text, which a narrower column that refers to it would refuse.
    return NewKey(str(entity.get("id", key)), int(key) if layout.has_numeric_ids else str(key), place)


def _layout_of(call: StoredCall, layouts: Mapping[str, TableLayout]) -> TableLayout:
    return layouts.get(call.feed or "", TableLayout())
