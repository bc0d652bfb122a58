"""What the recorded exchanges leave out: following, several callers at once, and mistakes."""

import json
import sqlite3
from decimal import Decimal
from urllib.parse import quote

import pytest

from tests.client.scripted import entry, following, refusal, several, value
from wakeline.client import Client, ConnectionLost, Rejection, SetupError

NOTE = {"id": "integer", "VERSION": "integer", "price": "decimal", "doc": "json", "open": "boolean"}
APPLIED = value({"results": [{"status": 201, "body": {"id": "7"}}]})


@pytest.fixture
async def server(scripted, pauses):
    return await scripted([], credential=lambda renew: "new" if renew else "old")


@pytest.fixture
async def replica(server, tmp_path):
    answer = several(notes=(NOTE, entry("1", price="1.10", doc=[0.5], open=True)))
    answer.body = answer.body.replace("[0.5]", "[0.50000000000000000001]")
    server.script = [answer]
    with server.client.replica(tmp_path / "r.db", {"notes": "/feed/"}, writes={"notes": "/notes"}) as opened:
        await opened.sync()
        server.requests.clear()
        yield opened


def asked(server):
    bodies = [json.loads(request.body) for request in server.requests]
    return ["batch" if "calls" in body else "wait" if "wait" in body else "read" for body in bodies]


async def test_a_write_ends_a_wait_and_the_read_after_it_does_not_wait(replica, server):
    server.script = [several(notes=(NOTE,)), None, APPLIED, several(notes=(NOTE, entry("7")))]
    counts = set()
    async with following(replica):
        await server.asked(2)
        replica.subscribe(lambda: counts.add(replica.feed("notes").count()))
        with replica.write() as write:
            id = write.create("notes", {})
        assert counts == {2}
        await server.asked(5)

    assert asked(server) == ["read", "wait", "batch", "read", "wait"]
    assert (counts, replica.feed("notes").get(id)["id"], replica.writes()) == ({2}, "7", [])


async def test_a_write_queued_while_others_are_being_sent_builds_on_their_outcomes(replica, server):
    with replica.write() as write:
        id = write.create("notes", {})
    for values in ({"price": "-1"}, {"open": False}):
        with replica.write() as write:
            write.update("notes", 1, values)
    server.script = [APPLIED, refusal(422, "CONSTRAINT_VIOLATION"), None]
    async with following(replica):
        await server.asked(3)
        with replica.write() as write:
            write.update("notes", id, {"price": "3"})
            write.update("notes", 1, {"price": "2"})
        assert list(map(tuple, replica.query("select id, price from notes order by id"))) == [
            (1, 2),
            (7, 3),
        ]
    server.script = [APPLIED, APPLIED, several(notes=(NOTE,))]
    await replica.sync()

    assert json.loads(server.requests[4].body)["calls"][1]["expect"] == {"price": "1.10"}


async def test_sync_takes_the_connection_over_from_follow(replica, server):
    server.script = [several(notes=(NOTE,)), None, several(notes=(NOTE, entry("2")))]
    async with following(replica):
        await server.asked(2)
        await replica.sync()
        await server.requests[1].left.wait()

    assert replica.feed("notes").count() == 2


async def test_follow_goes_on_reading_while_a_401_pauses_the_outbox(replica, server):
    """G15"""
    denied = [refusal(401, "UNAUTHENTICATED")] * 2
    server.script = [*denied, several(notes=(NOTE, entry("2"))), APPLIED, several(notes=(NOTE,))]
    states = []
    replica.subscribe(lambda: states.append((replica.status, getattr(replica.error, "code", None))))
    with replica.write() as write:
        write.delete("notes", 1)
    async with following(replica):
        await server.asked(6)

    assert asked(server) == ["batch", "batch", "read", "batch", "read", "wait"]
    assert ("retrying", "UNAUTHENTICATED") in states
    assert replica.feed("notes").get("2")


async def test_a_feeds_401_renews_the_credential_once(replica, server):
    server.script = [several(False, notes=401)] * 2
    with pytest.raises(Rejection, match="notes: No."):
        await replica.sync()

    assert [request.headers["authorization"] for request in server.requests] == ["Bearer old", "Bearer new"]


async def test_a_write_that_found_no_connection_does_not_count_as_sent(replica, server):
    await server.stop()
    with pytest.raises(ConnectionLost):
        await server.client.call("GET", "/")
    with replica.write() as write:
        write.delete("notes", 1)
    with pytest.raises(ConnectionLost):
        await replica.sync()

    assert [tuple(row) for row in replica.query("select state, sent_at from _wakeline_outbox")] == [
        ("queued", None)
    ]


async def test_an_update_expects_what_was_shown_digit_for_digit(replica, server):
    with replica.write() as write:
        write.update("notes", 1, {"price": Decimal("2.20"), "doc": {}, "open": False, "unshown": 1})
        write.update("notes", 1, {"price": "3"})
        write.update("notes", 1, {"price": "4"}, expect={})
        write.delete("notes", "a/b?", expect={"VERSION": 1}, path="/mine/")
    server.script = [value({"results": [{}] * 4}), several(notes=(NOTE,))]
    await replica.sync()
    calls = json.loads(server.requests[0].body, parse_float=str)["calls"]

    assert [(call["path"], call.get("expect")) for call in calls] == [
        ("/notes/1/", {"price": "1.10", "doc": ["0.50000000000000000001"], "open": True}),
        ("/notes/1/", None),  # The first call has checked the row.
        ("/notes/1/", None),
        ("/mine/a%2Fb%3F/", {"VERSION": 1}),
    ]


async def test_sql_shows_a_queued_write_to_other_programs_whatever_its_values(replica, server, tmp_path):
    with replica.write() as write:
        assert write.create("notes", {"id": 5, "price": 10**30, "open": ["no"]}, show={"doc": "new"}) == 5
        write.delete("notes", 1)
    with Client(server.url, user="ann").replica(tmp_path / "r.db", {"notes": "/feed/"}) as other:
        assert list(map(tuple, other.query("select * from notes"))) == [
            (5, None, 1e30, '"new"', '["no"]', str(10**30))
        ]
        (queued,) = other.writes()
        other.dismiss(queued.key)

    assert [(call.method, call.feed, call.id) for call in queued.calls] == [
        ("POST", "notes", "5"),
        ("DELETE", "notes", "1"),
    ]
    assert replica.query("select price from notes where id = ?", [1])[0]["price"] == 1.1


async def test_a_write_that_names_a_dismissed_entity_is_handed_back_at_once(replica):
    with replica.write() as first:
        id = first.create("notes", {})
    replica.dismiss(first.key)
    with replica.write() as write:
        write.create("notes", {"parent": id})

    assert ([each.error.code for each in replica.writes()], replica.feed("notes").count()) == (
        ["UNRESOLVED_ID"],
        1,
    )


async def test_draining_a_queue_takes_work_in_proportion_to_its_length(replica, server):
    server.script = lambda request: (
        refusal(422, "NO") if b'"calls"' in request.body else several(notes=(NOTE,))
    )

    async def sqlite_steps(length):
        steps = []
        replica._store.file.database.set_progress_handler(lambda: steps.append(1), 10)
        for _ in range(length):
            with replica.write() as write:
                write.create("notes", {})
                write.update("notes", 1, {"price": "2"})
        await replica.sync()
        return len(steps)

    assert await sqlite_steps(80) < 11 * await sqlite_steps(8)


async def test_a_list_in_a_replica_is_ordered_with_queued_entities_first_and_grows(server, tmp_path):
    def listed(*ids, more):
        return several(
            notes=(NOTE, *map(entry, sorted(ids)), {"list": {"ids": ids, "more": more, "count": 3}})
        )

    server.script = [listed("2", "1", more=True), listed("2", "1", "3", more=False)]
    with server.client.replica(tmp_path / "r.db", {"notes": "/feed/?top=2&count=true"}) as replica:
        notes = replica.feed("notes")
        await replica.sync()
        assert (notes.more, await notes.load_more(1), notes.total) == (True, False, 3)
        with replica.write() as write:
            id = write.create("notes", {}, path="/notes/")

        assert [note["id"] for note in notes.entries()] == [id, "2", "1", "3"]
    assert "top=3" in server.requests[1].body.decode()


@pytest.mark.parametrize(
    ("mistake", "remedy"),
    [
        (lambda write: write.create("drafts", {}), "no feed named drafts. It has: notes"),
        (lambda write: write.call("POST", "notes/"), "begins with a slash"),
        (lambda write: write.update("notes", write.create("notes", {}), {}), "queue a second write"),
        (lambda write: write.call("POST", f"/notes/{quote(write.create('notes', {}))}/"), "a second write"),
        (lambda write: write.update("notes", 1, {"doc": [float("nan")]}), "NaN or infinite"),
        (lambda write: write.delete("notes", None), "and not None"),
    ],
)
async def test_a_block_with_a_mistake_queues_nothing_and_takes_no_later_call(replica, mistake, remedy):
    with pytest.raises(SetupError, match=remedy), replica.write() as write:
        write.delete("notes", 1)
        mistake(write)
    with pytest.raises(SetupError, match="has ended"):
        write.delete("notes", 1)

    assert (replica.writes(), replica.feed("notes").count()) == ([], 1)


async def test_other_mistakes_are_named(replica, server, tmp_path):
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        replica.query("select nothing_ from notes")
    with pytest.raises(SetupError, match="not a live list"):
        await replica.feed("notes").load_more()
    unwritable = server.client.replica(tmp_path / "r.db", {"notes": "/feed/"})
    with unwritable, pytest.raises(SetupError, match="Where is notes written"), unwritable.write() as write:
        write.delete("notes", 1)


async def test_a_full_disk_is_named_and_loses_nothing_that_was_queued(replica, server):
    with replica.write() as kept:
        kept.create("notes", {})
    replica.query("pragma max_page_count = 1")
    with pytest.raises(SetupError, match="There is no room for"), replica.write() as write:
        write.create("notes", {"doc": "x" * 100_000})
    assert ([each.key for each in replica.writes()], replica.feed("notes").count()) == ([kept.key], 2)

    server.script = [APPLIED, several(notes=(NOTE, entry("7")))]
    await replica.sync()
    assert replica.writes() == []
