"""The format of a replica's file, which the JavaScript client shares, and how an older file is upgraded."""

from math import inf

from msgspec.json import decode
from msgspec.structs import replace

from wakeline.client.file import FileFormat, SqliteFile
from wakeline.client.replica.columns import TableLayout
from wakeline.client.replica.records import Covered, Records, StoredFeed, read_calls
from wakeline.client.replica.table import FeedTable, quoted
from wakeline.client.replica.writes import Basis, CallPlace, StoredWrite, json_of, read_json
from wakeline.client.source import CopyBookmark

_SCHEMA = (
    "create table _wakeline_session (state text not null)",
    "insert into _wakeline_session values ('{}')",
    "create table _wakeline_feeds (name text primary key, bookmark text, layout text not null, shared int)",
    "create table _wakeline_incoming (feed text not null, id text not null, data text)",
    "create index _wakeline_incoming_by_feed on _wakeline_incoming (feed)",
    # `shown` is the JavaScript client's: the entry as it was laid, with what has no column.
    """create table _wakeline_covered (
        feed text, id text, synced text, set_by text, shown text, primary key (id, feed)
    )""",
    "create table _wakeline_aside (user text, feed text, bookmark text, layout text, unique (user, feed))",
    "create table _wakeline_aside_rows (user text, feed text, incoming int, id text, data text)",
    "create index _wakeline_aside_rows_by_feed on _wakeline_aside_rows (user, feed, incoming)",
    """create table _wakeline_outbox (
        place integer primary key, key text not null unique, user text, state text not null,
        calls text not null, basis text not null, queued_at int not null, sent_at int, batch text,
        results text, error text, keep_until int
    )""",
    "create index _wakeline_outbox_by_state on _wakeline_outbox (user, state, place)",
    "create index _wakeline_outbox_by_expiry on _wakeline_outbox (user, keep_until)",
    """create table _wakeline_ids (
        given text not null, feed text not null, user text, id text not null, key not null, place int
    )""",
    "create index _wakeline_ids_by_given on _wakeline_ids (given)",
    "create index _wakeline_ids_by_place on _wakeline_ids (place)",
)


def _upgrade(file: SqliteFile) -> None:
    """From format 1, which kept some numbers as text, and knew a user only as the service's caller."""
    execute, records = file.database.execute, Records(file)
    names = ("session", "feeds", "incoming", "covered", "outbox", "ids")
    for name in names:
        execute(f"create temp table old_{name} as select * from _wakeline_{name} order by rowid")
        execute(f"drop table _wakeline_{name}")
    execute("drop table _wakeline_seen")
    for statement in _SCHEMA:
        execute(statement)
    execute("insert into _wakeline_incoming select * from temp.old_incoming")

    user, days, _ = execute("select * from temp.old_session").fetchone()
    callers = {name: name for (name,) in execute("select caller from temp.old_outbox") if name}
    callers |= {user: user} if user else {}
    records.set_session(user=user, callers=callers, idempotency_days=days, overlays_outdated=True)

    for name, bookmark, layout in execute("select * from temp.old_feeds").fetchall():
        table = FeedTable(file.database, name, decode(layout, type=TableLayout))
        if file.has(name):
            for id, row in execute(
                "select id, synced from temp.old_covered where feed = ?", [name]
            ).fetchall():
                values = decode(row)
                synced = values and table.layout.entry(tuple(map(values.get, table.layout.properties)))
                records.cover(name, id, Covered(synced, {}))
            table.reshape(table.layout.heading())
            for column in (quoted(table.layout.columns[each]) for each in table.layout.floats):
                for text, number in (("Infinity", inf), ("-Infinity", -inf)):
                    execute(f"update {quoted(name)} set {column} = ? where {column} = ?", [number, text])
        owned = replace(decode(bookmark, type=CopyBookmark), user=user or "")
        records.put_feed(name, StoredFeed(owned, table.layout))

    last_set: dict[tuple[object, ...], CallPlace] = {}
    written: set[str] = set()
    for row in execute("select * from temp.old_outbox order by place").fetchall():
        place, key, caller, state, calls, queued_at, sent_at, batch, error = row
        write = StoredWrite(place, key, caller, state, read_calls(calls), Basis(), queued_at, sent_at)
        write.batch = batch and json_of(read_json(batch)["calls"])
        write.error = error and decode(error)
        if state == "queued":
            write.state = "unanswered" if sent_at else "queued"
            write.basis = Basis(unread=sorted(written))
            for index, call in enumerate(write.calls):
                cells = {name: (caller, call.feed, call.id, name) for name in call.seen}
                call.seen_from.update(
                    {name: last_set[cell] for name, cell in cells.items() if cell in last_set}
                )
                last_set |= dict.fromkeys(cells.values(), (place, index))
        records.put_write(write)
        written.update(call.feed for call in write.calls if call.feed)
    # Format 1 did not note whose a temporary id was. Each is random, so only its own writes name it.
    for owner in callers or [None]:
        execute(
            "insert into _wakeline_ids select temporary, '', ?, key, key, null from temp.old_ids", [owner]
        )
    for name in names:
        execute(f"drop table temp.old_{name}")


# A reply can be downloaded again, but a queued write must outlast a power cut (G15).
FORMAT = FileFormat("replica", 2, _SCHEMA, synchronous="full", upgrade=_upgrade)
