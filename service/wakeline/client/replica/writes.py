"""A queued write, and the states that it goes through (G15). Nothing here does I/O.

The browser client has the same table, and the tests of both replay `tests/client/write-states.json`.
"""

import json
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal, TypeAlias

import aiohttp
import msgspec
from msgspec import Struct

from wakeline.client.errors import is_from_proxy, status_behind
from wakeline.client.retry import is_missing_route, is_passing
from wakeline.protocol import Rejection

WriteState: TypeAlias = Literal[
    "queued", "sending", "unanswered", "applied", "settled", "refused", "uncertain", "dismissed"
]
WriteEvent: TypeAlias = Literal[
    "send",
    "acknowledged",
    "not_run",
    "no_answer",
    "refused",
    "turned_away",
    "key_taken",
    "postponed",
    "unverifiable",
    "orphaned",
    "shown",
    "lost",
    "dismiss",
]

_ONCE_SENT: dict[WriteEvent, WriteState] = {
    "acknowledged": "applied",
    "refused": "refused",
    "key_taken": "uncertain",
    "postponed": "queued",
    "unverifiable": "uncertain",
    "dismiss": "dismissed",
}
NEXT_STATE: dict[WriteState, dict[WriteEvent, WriteState]] = {
    # It cannot have taken effect.
    "queued": {"send": "sending", "acknowledged": "applied", "orphaned": "refused", "dismiss": "dismissed"},
    # Its first attempt is under way.
    "sending": _ONCE_SENT
    | {"send": "unanswered", "not_run": "queued", "no_answer": "unanswered", "turned_away": "refused"},
    # An attempt may have taken effect.
    "unanswered": _ONCE_SENT | {"turned_away": "uncertain"},
    "applied": {"shown": "settled", "lost": "queued", "dismiss": "settled"},
    # The feeds show it. It is kept for the writes that build on it.
    "settled": {"lost": "queued"},
    "refused": {"dismiss": "dismissed"},
    "uncertain": {"acknowledged": "applied", "dismiss": "dismissed"},
    "dismissed": {},
}
"""An event that a state does not list leaves it as it is."""

UNSENT: tuple[WriteState, ...] = ("queued", "sending", "unanswered")
"""The application sees all three as `queued`."""
HANDED_BACK: tuple[WriteState, ...] = ("refused", "uncertain")
UNDONE: tuple[WriteState, ...] = ("refused", "dismissed")
"""Later writes have to do without its effect."""


def event_of(error: Exception) -> WriteEvent:
    """What a failed attempt says of its write."""
    status = status_behind(error)
    if not isinstance(error, Rejection):
        unconnected = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError)
        return "not_run" if isinstance(error.__cause__, unconnected) else "no_answer"
    if status in (401, 429):
        return "not_run"
    if is_passing(error):
        return "no_answer"
    if status != 413 and "call" not in error.details and (is_missing_route(error) or is_from_proxy(error)):
        return "not_run"
    if error.code == "WRITE_LOST":
        return "postponed"
    if error.code == "IDEMPOTENCY_MISMATCH" or error.details.get("applied"):
        return "key_taken"
    # These three come only from running the calls, which a stored key would have prevented.
    return "refused" if status in (409, 412, 422) or "applied" in error.details else "turned_away"


class QueuedCall(Struct, frozen=True, omit_defaults=True):
    method: str
    path: str
    body: Any = None
    feed: str | None = None
    """With `id`, the entity that the call creates, updates or deletes."""
    id: str | None = None
    expect: dict[str, Any] | None = None
    show: dict[str, Any] = {}


class Write(Struct, frozen=True):
    """Calls that take effect together and once, or not at all."""

    key: str
    state: Literal["queued", "applied", "refused", "uncertain"]
    calls: list[QueuedCall]
    error: Rejection | None
    """Why it is refused or uncertain."""
    queued_at: datetime


CallPlace: TypeAlias = tuple[int, int]
"""A write's place in the outbox, and the index of one of its calls."""


class StoredCall(QueuedCall, frozen=True):
    temporary: bool = False
    """Whether `id` stands for the key that this call is to bring."""
    seen: dict[str, Any] = {}
    """What was on show for the properties that an update sets. It is expected, unless `expect` is given."""
    seen_from: dict[str, CallPlace] = {}
    """Where that was the value of an earlier call, whose outcome was not known yet."""

    @property
    def expected(self) -> dict[str, Any]:
        return self.seen if self.expect is None else self.expect


class Basis(Struct, frozen=True, omit_defaults=True):
    """The rows that a write mentions by their real ids or unique values, which others could come to have."""

    seen: dict[str, list[str]] = {}
    """The ids of synced rows, by the history that their feed was read from."""
    assumed: dict[str, str] = {}
    """For a row that an earlier write created, and that no feed had brought: its id, by its temporary id."""
    creators: list[int] = []
    """The places of the writes that give rows the keys or unique values that it may refer to."""
    unread: list[str] = []
    """The feeds for which `creators` is yet to be worked out, since their unique keys were not known."""


class StoredWrite(Struct):
    place: int
    key: str
    user: str | None
    state: WriteState
    calls: list[StoredCall]
    basis: Basis
    queued_at: int
    sent_at: int | None = None
    batch: str | None = None
    """The JSON of its calls as they were first sent. The service takes other calls under its key amiss."""
    results: list[Any] | None = None
    """The body of each call's answer."""
    error: dict[str, Any] | None = None
    keep_until: int | None = None
    """Once it is settled or dismissed."""


# A number with a fraction is read as a Decimal, so that it is sent back with every digit.
read_json = msgspec.json.Decoder(float_hook=Decimal).decode
_encode = msgspec.json.Encoder(decimal_format="number").encode


def json_of(value: object) -> str:
    return _encode(value).decode()


def unrounded(value: Any, exact: Any) -> Any:
    """What the application hands back, with all digits again in each float that it has left as it got it."""
    if isinstance(value, dict) and isinstance(exact, dict):
        return {name: unrounded(item, exact.get(name)) for name, item in value.items()}
    if isinstance(value, list) and isinstance(exact, list):
        # An item may have moved.
        shown, in_place = [_rounded(item) for item in exact], dict(enumerate(exact))
        by_text = dict(zip(shown, exact, strict=True))
        return [
            unrounded(
                item, in_place[at] if shown[at : at + 1] == [text] else by_text.get(text, in_place.get(at))
            )
            for at, (item, text) in enumerate(zip(value, map(_rounded, value), strict=True))
        ]
    return exact if type(value) is float and isinstance(exact, Decimal) and float(exact) == value else value


def _rounded(value: Any) -> str:
    return repr(json.loads(json_of(value)))
