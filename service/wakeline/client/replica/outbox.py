"""One user's queued writes: what each event does to them. Its methods run inside a transaction.

A write is sent under its own key, so it takes effect once (G14). It also tells the service what it builds
on: the earlier writes whose outcome it uses, and the synced rows that it mentions. After a restore the
service says which of those are gone, and the write then waits for them to be sent again, or is handed back.
"""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import Any
from urllib.parse import quote
from uuid import uuid4

import msgspec
from msgspec.structs import replace

from wakeline.client.download import now
from wakeline.client.replica.basis import References
from wakeline.client.replica.batches import NewKey, batch_of, borrowed_ids, key_in
from wakeline.client.replica.columns import TableLayout
from wakeline.client.replica.records import Records
from wakeline.client.replica.writes import (
    HANDED_BACK,
    NEXT_STATE,
    UNDONE,
    UNSENT,
    QueuedCall,
    StoredCall,
    StoredWrite,
    Write,
    WriteEvent,
    WriteState,
    json_of,
)
from wakeline.client.users import NOBODY
from wakeline.protocol import Refusal, Rejection, RowReplaced, error_body, rejection_from

_DAY_MILLISECONDS = 86_400_000
_UNRESOLVED = Refusal(
    "UNRESOLVED_ID",
    "This write holds the id or a unique value of an entity that may not exist. The write that gave it was "
    "handed back or dismissed, or its route has no id in io:output.",
)
_RENUMBERED = RowReplaced(
    "This write mentions the id of a new entity. The database has since been restored, and the entity "
    "has another id now.",
)


class Outbox:
    def __init__(self, records: Records, user: str | None) -> None:
        self._records = records
        self.user = user

    def shown(self) -> list[Write]:
        """As the application sees them."""
        stored = self._records.writes(self.user, *UNSENT, "applied", *HANDED_BACK)
        return list(map(public_write, stored))

    def first_unsent(self) -> StoredWrite | None:
        return self._records.outermost(self.user, *UNSENT)

    def find_key(self, temporary: str) -> NewKey | None:
        return self._records.new_key(self.user, temporary)

    def apply(self, write: StoredWrite, event: WriteEvent, error: Rejection | None = None) -> None:
        """Moves a write by the table, and stores it. `error` is the reason, should it be handed back."""
        before = write.state
        write.state = NEXT_STATE[before].get(event, before)
        if write.state == before:
            return
        match write.state:
            case "queued":
                write.sent_at = write.batch = write.results = write.keep_until = None
                self._records.drop_new_keys(write.place)
            case "applied":
                write.error = None
            case "refused" | "uncertain" if error:
                write.error = error_body(error if write.state == "refused" else _uncertain(error))
            case "settled":
                # For as long as the service can say whether it still has the write, its ids stay good.
                named = any(call.method == "POST" and call.id for call in write.calls)
                write.keep_until = (write.sent_at or 0) + self._remembered_milliseconds if named else 0
            case "dismissed":
                write.keep_until = 0
        self._records.put_write(write)
        if _shows(write.state) != _shows(before):
            self._records.set_session(overlays_outdated=True)

    def refuse_orphan(self, write: StoredWrite, coming: Collection[str] = ()) -> bool:
        """Hands back a write that names an entity which neither has a key, nor is among those `coming`."""
        if write.state != "queued":
            return False
        if not all(id in coming or self.find_key(id) for id in borrowed_ids(write.calls)):
            self.apply(write, "orphaned", _UNRESOLVED)
        # A row that has the unique value which a refused write gave is somebody else's.
        creators = map(self._records.write_at, write.basis.creators)
        if any(each and each.state in (*UNDONE, "uncertain") for each in creators):
            self.apply(write, "orphaned", _UNRESOLVED)
        for temporary, id in write.basis.assumed.items():
            if temporary not in coming and getattr(self.find_key(temporary), "id", None) != id:
                self.apply(write, "orphaned", _RENUMBERED)
        return write.state != "queued"

    def begin_attempt(self, write: StoredWrite, *, with_credentials: bool) -> dict[str, Any] | None:
        """Notes that the write is being sent, and gives its batch. `None` if it is handed back instead."""
        if self.is_forgotten(write):
            self.apply(write, "unverifiable", Rejection("That was longer ago than the server remembers."))
            return None
        if write.state == "queued":
            if write.basis.unread:
                References(self._records, self._records.tables()).complete(write, is_last_chance=True)
            write.calls = [self._with_outcomes(write, call) for call in write.calls]
            if self.refuse_orphan(write):
                return None
            write.sent_at, write.batch = now(), batch_of(write.calls, self._layouts, self.find_key)
        self.apply(write, "send")
        session = self._records.session()
        # The service answers 401 unless the credential is `caller`'s, so no write is sent as another (G17).
        caller = session.callers.get(self.user or NOBODY) or (self.user if with_credentials else None)
        batch = {"caller": caller or None, "calls": msgspec.Raw(write.batch or "")}
        checks = {"after": self._builds_on(write), "seen": write.basis.seen}
        return batch | {name: value for name, value in checks.items() if value and session.checks}

    def acknowledge(self, write: StoredWrite, results: list[Any]) -> None:
        if "acknowledged" not in NEXT_STATE[write.state]:
            return
        write.results = results
        self.apply(write, "acknowledged")
        for call, result in zip(write.calls, results, strict=False):
            if call.method != "POST" or not call.feed or not call.id:
                continue
            if not (stored := key_in(result, self._layouts.get(call.feed, TableLayout()), write.place)):
                continue
            if call.temporary:
                self._records.add_new_key(self.user, call.id, "", stored)
            elif stored.id != call.id and not self.find_key(call.id):
                self._records.add_new_key(self.user, call.id, call.feed, stored)
                self._respell(call, stored.id)

    def lose(self, keys: Sequence[str]) -> None:
        """Queues again those writes that the service acknowledged, and no longer has."""
        for key in keys:
            if write := self._records.write_of(self.user, key):
                self.apply(write, "lost")

    def let_go(self, write: StoredWrite) -> None:
        """Ends the time for which a settled write is kept, and its temporary ids are good."""
        self._records.put_write(replace(write, keep_until=0))

    def make_room_for_retry(self, write: StoredWrite) -> None:
        """The new write takes the key, so one that was applied after all is not applied again."""
        write.key = str(uuid4())
        self.apply(write, "dismiss")

    def sweep(self) -> None:
        """Deletes the settled and dismissed writes that no other can need any more."""
        if not self.first_unsent():
            self._records.drop_writes(self.user, kept_until=now())

    def is_forgotten(self, write: StoredWrite) -> bool:
        """Whether the service may have pruned the write's key, and so would apply it again."""
        return write.sent_at is not None and write.sent_at + self._remembered_milliseconds < now()

    def _with_outcomes(self, write: StoredWrite, call: StoredCall) -> StoredCall:
        """An update as it is sent, now that the calls whose values it saw have their outcomes.

        One that was undone never stores its value, so the update expects what that call saw in its turn, and
        is not refused along with it. One that was applied has stored its value in a spelling of the
        service's. It stays in `seen_from`, since after a restore it may have another outcome.
        """
        seen, seen_from = dict(call.seen), {}
        for name in call.seen_from:
            seer = call
            while (at := seer.seen_from.get(name)) and (setter := self._records.write_at(at[0])):
                if setter.state in UNDONE:
                    seer = setter.calls[at[1]]
                    seen |= {name: seer.seen[name]} if name in seer.seen else {}
                    continue
                seen_from[name], result = at, next(iter((setter.results or [])[at[1] :]), None)
                if setter.place == write.place:  # That call checks the row.
                    seen.pop(name, None)
                elif isinstance(result, dict) and name in result:
                    seen[name] = result[name]
                break
        return replace(call, seen=seen, seen_from=seen_from)

    def _builds_on(self, write: StoredWrite) -> list[str]:
        """With the last applied write among them, none overtakes one that has to be sent again."""
        places = [*write.basis.creators, *(at[0] for call in write.calls for at in call.seen_from.values())]
        keys = filter(None, map(self.find_key, {*borrowed_ids(write.calls), *write.basis.assumed}))
        earlier = [self._records.write_at(place) for place in {*places, *(key.place for key in keys)}]
        earlier.append(self._records.outermost(self.user, "applied", last=True))
        done = [each for each in earlier if each and each.state in ("applied", "settled")]
        return sorted({each.key for each in done if not self.is_forgotten(each)})

    def _respell(self, create: StoredCall, id: str) -> None:
        """The service has stored an entity under another id than it was given. Later calls follow."""
        for write in self._records.writes(self.user, "queued"):
            calls = [
                retargeted(call, id) if (call.feed, call.id) == (create.feed, create.id) else call
                for call in write.calls
            ]
            if calls != write.calls:
                self._records.put_write(replace(write, calls=calls))

    @cached_property
    def _layouts(self) -> dict[str, TableLayout]:
        return {name: table.layout for name, table in self._records.tables().items()}

    @cached_property
    def _remembered_milliseconds(self) -> int:
        """Until the service has said, for ever."""
        return int((self._records.session().idempotency_days or 1e6) * _DAY_MILLISECONDS)


def retargeted(call: StoredCall, id: str) -> StoredCall:
    if call.method == "POST":
        return call
    collection = call.path.rstrip("/").rpartition("/")[0]
    return replace(call, id=id, path=f"{collection}/{quote(id, safe=':')}/")


def public_write(write: StoredWrite) -> Write:
    calls = [replace(call, expect=call.seen or None) if call.expect is None else call for call in write.calls]
    return Write(
        write.key,
        write.state if write.state in ("applied", "refused", "uncertain") else "queued",
        msgspec.json.decode(json_of(calls), type=list[QueuedCall]),
        rejection_from(said["code"], said["message"], said.get("details")) if (said := write.error) else None,
        datetime.fromtimestamp(write.queued_at / 1000, UTC),
    )


def _shows(state: WriteState) -> str | None:
    """What a write in that state lays over the tables."""
    return "its values" if state in UNSENT else "its results" if state == "applied" else None


def _uncertain(cause: Rejection) -> Rejection:
    return Refusal("UNCERTAIN", f"This write was sent, and may or may not have been applied. {cause}")
