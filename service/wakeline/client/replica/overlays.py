"""Showing writes before the feeds do.

They are laid into the tables themselves, so that any SQL sees them and the user's indexes apply. Each
synced row that they cover is put aside. A new write is laid on top. To store a reply or undo a write, all
are lifted and laid again, inside one transaction, so no reader sees a table without them.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from msgspec.structs import replace

from wakeline.client.download import now
from wakeline.client.replica.basis import References
from wakeline.client.replica.batches import TEMPORARY, borrowed_ids, created_by, with_keys
from wakeline.client.replica.nesting import Edit, fill_relations, parents_of
from wakeline.client.replica.outbox import Outbox, retargeted
from wakeline.client.replica.records import Covered, Records
from wakeline.client.replica.table import FeedTable
from wakeline.client.replica.writes import (
    HANDED_BACK,
    UNSENT,
    CallPlace,
    StoredCall,
    StoredWrite,
    json_of,
    read_json,
    unrounded,
)


class Overlays:
    """For one transaction, and the user whom the tables show."""

    def __init__(self, records: Records) -> None:
        self._records = records
        self._outbox = Outbox(records, records.session().user)
        self._tables = records.tables()
        self._references = References(records, self._tables)

    def lift(self) -> None:
        for feed, id, synced in self._records.uncover_all():
            if feed in self._tables:
                self._tables[feed].put(id, synced)

    def lay(self) -> None:
        """A write that refers to an entity that will never be is refused here, so no orphan shows."""
        coming: set[str] = set()
        for write in self._records.writes(self._outbox.user, *UNSENT, "applied", *HANDED_BACK, "dismissed"):
            self._references.complete(write)
            self._references.note(write)
            if write.state not in (*UNSENT, "applied") or self._outbox.refuse_orphan(write, coming):
                continue
            if write.state != "applied":
                coming.update(created_by(write.calls))
            for index in range(len(write.calls)):
                self._lay(write, index)
        self._records.set_session(overlays_outdated=False)

    def queue(self, key: str, calls: Sequence[StoredCall], first_place: int | None = None) -> None:
        """`first_place` is where a write that is tried again has stood."""
        place, user = self._records.next_place(), self._outbox.user
        basis = self._references.basis_of(list(map(self._noted, calls)), first_place or place)
        write = StoredWrite(place, key, user, "queued", list(calls), basis, now())
        coming = {id for id in borrowed_ids(calls) if self._records.is_coming(id)}
        if self._outbox.refuse_orphan(write, coming):
            self._records.set_session(overlays_outdated=False)  # It was never laid.
        else:
            for index, call in enumerate(calls):
                write.calls[index] = self._noted(call)
                self._lay(write, index)
            self._records.put_write(write)
        self._references.note(write)

    def entry(self, feed: str, id: str) -> str | None:
        """`id` may be temporary, or spelled as it was given to `create`."""
        if not (table := self._tables.get(feed)):
            return None
        return table.entry(id) or table.entry(self._id_in(table, self._stored_id(table, id)))

    def _noted(self, call: StoredCall) -> StoredCall:
        """The call with the id that its entity is stored under, and the values that an update sees."""
        if not (table := self._tables.get(call.feed or "")) or call.id is None:
            return call
        if call.method == "POST":
            return replace(call, id=table.layout.spelled_id(call.id))
        if (stored := self._stored_id(table, call.id)) != call.id:
            call = retargeted(call, stored)
        id = self._id_in(table, stored)
        shown, under = read_json(table.entry(id) or "{}"), self._records.covered(table.name, id)
        call = replace(call, body=unrounded(call.body, shown), expect=unrounded(call.expect, shown))
        if call.method != "PATCH" or not shown:
            return call
        names = [name for name in call.body if name in shown]
        seen_from = {name: under.set_by[name] for name in names if under and name in under.set_by}
        if under and under.synced is None:
            # The service is yet to fill in a new row. What it answers for the row is what is expected.
            names = [name for name in names if name not in seen_from]
        return replace(call, seen={name: shown[name] for name in names}, seen_from=seen_from)

    def _lay(self, write: StoredWrite, index: int) -> None:
        call = write.calls[index]
        if call.feed is None or call.id is None:
            return
        if not (table := self._tables.get(call.feed)):
            if call.method == "POST":  # So that later writes can name it.
                self._records.cover(call.feed, call.id, Covered(None, {"id": (write.place, index)}))
            return
        layout, id = table.layout, self._id_in(table, call.id)
        values = with_keys(call.show | (call.body or {}), layout, self._outbox.find_key)
        result = next(iter((write.results or [])[index:]), None)
        stored = {k: v for k, v in result.items() if k not in layout.nested} if type(result) is dict else {}
        if creates := call.method == "POST":
            id = str(stored.get("id", id))
            values = {layout.key_property: id} | values | stored
        else:
            values |= {name: stored[name] for name in values.keys() & stored.keys()}
        values = values | layout.spelled(values) | {"id": id}

        entry = table.entry(id)
        before = read_json(entry) if entry else None
        edit = Edit(layout.entity, id, before, None if call.method == "DELETE" else values)
        if before or creates:
            after = edit.after
            if after:
                fill_relations(after, layout.nested, values, self._tables, is_new=creates)
            changed = layout.properties if creates else values.keys() - {"id"}
            self._show(table, id, after, dict.fromkeys(changed, (write.place, index)))
        for parent_table, parent_id, parent in parents_of(edit, self._tables):
            self._show(parent_table, parent_id, parent, {})

    def _show(
        self, table: FeedTable, id: str, entry: dict[str, Any] | None, set_by: dict[str, CallPlace]
    ) -> None:
        under = self._records.covered(table.name, id) or Covered(table.entry(id), {})
        self._records.cover(table.name, id, Covered(under.synced, under.set_by | set_by))
        table.put(id, json_of(entry) if entry else None)

    def _stored_id(self, table: FeedTable, id: str) -> str:
        """For a key that the application gave. A temporary id stays as it is."""
        spelled = table.layout.spelled_id(id)
        known = (
            None if table.entry(spelled) else self._records.new_key(self._outbox.user, spelled, table.name)
        )
        return known.id if known else spelled

    def _id_in(self, table: FeedTable, id: str) -> str:
        known = self._outbox.find_key(id) if TEMPORARY.fullmatch(id) else None
        return known.id if known else table.layout.spelled_id(id)


@contextmanager
def lifted(records: Records) -> Iterator[None]:
    """Inside it, the tables hold only synced rows, and their columns and their user may change."""
    Overlays(records).lift()
    yield
    Overlays(records).lay()


def refresh(records: Records) -> None:
    """Doing this after each answer would make a long queue cost the square of its length."""
    if records.session().overlays_outdated:
        with lifted(records):
            pass
