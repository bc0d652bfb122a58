"""How a reply is cut into pages: by bytes, and with tokens along the way."""

import json

import pytest

from tests.support.feeds import selected, summary
from wakeline.feeds import FeedRequest
from wakeline.feeds.plain import algorithm, changes
from wakeline.feeds.plain.changes import LastChanges, find_last_changes
from wakeline.protocol import Unavailable

MEGABYTE = 1024 * 1024


@pytest.fixture
async def notes(sql, track, monkeypatch):
    monkeypatch.setattr("wakeline.feeds.feed._LATER_PAGE", 1000)
    await sql.execute("create table notes (id int primary key, at date, n int, body text, extra jsonb)")
    await track("notes")


async def pages_of(copy, **parameters):
    query = {"token": copy.token, **parameters}
    request = FeedRequest(("feed",), {}, {name: str(value) for name, value in query.items() if value})
    reply = await copy.feed.open(request)
    return reply, [page async for page in reply.pages()]


def ids(pages):
    return [json.loads(line)["entry"]["id"] for page in pages for line in page.lines.splitlines()]


@pytest.mark.parametrize("column", ["body", "extra"])
async def test_pages_are_bounded_in_bytes_and_a_full_reply_is_still_full(notes, sql, copy_of, column):
    """G10, G11. Narrow rows come first, so that nothing can be guessed from them."""
    follower, copy = copy_of("notes"), copy_of("notes", created="at", limit=(100, 1, 100))
    await follower.pull()
    text = "repeat('x', case when n <= 30 then 1 when n % 50 = 0 then 1100000 else 100000 end)"
    await sql.execute(
        f"insert into notes (id, at, {column}) select n, case when n > 40 then date '2026-01-01' + n end,"
        f" {text if column == 'body' else f'jsonb_build_array({text})'} from generate_series(1, 110) n"
    )
    unlimited = copy_of("notes", limit=None)
    for reader, parameters, counts in (
        (copy, {"sort": "id"}, [100, 10]),
        (copy_of("notes", created="at"), {"sort": "CREATED"}, [100, 10]),
        (follower, {}, [100, 10]),
        (unlimited, {"sort": "n"}, [110]),
    ):
        got = []
        for count in counts:
            _, pages = await pages_of(reader, **parameters)
            assert sum(page.count for page in pages) == count
            assert max(len(page.lines) for page in pages) < 2.2 * MEGABYTE
            assert [bool(page.token) for page in pages] == [False] * (len(pages) - 1) + [True]
            got, reader.token = got + ids(pages), pages[-1].token
        assert got == [str(id) for id in range(1, 111)]


@pytest.mark.parametrize("phase", ["window", "changes"])
async def test_limit_all_runs_through_a_phase_and_resumes_from_any_token(notes, sql, copy_of, phase):
    copy = copy_of("notes", limit=(10, 1, 10))
    if phase == "changes":
        await copy.pull()
    await sql.execute("insert into notes (id) select generate_series(1, 2500)")
    reply, pages = await pages_of(copy, limit="all")
    assert (reply.phase, reply.limit) == (phase, None)
    assert len(pages) > 2 and pages[0].count <= 1000
    assert sorted(map(int, ids(pages))) == list(range(1, 2501))
    for place, page in enumerate(pages):
        copy.token = page.token
        assert ids((await pages_of(copy, limit="all"))[1]) == ids(pages[place + 1 :])


async def test_writes_between_the_pages_of_one_reply_reach_the_copy(notes, sql, copy_of):
    """G1"""
    await sql.execute("insert into notes (id, n) select generate_series(1, 2500), 0")
    copy = copy_of("notes", query={"limit": "all"})
    reply = await copy.feed.open(FeedRequest(("feed",), {}, {"limit": "all"}))
    async for page in reply.pages():
        copy.apply(map(json.loads, page.lines.splitlines()))
        copy.token = page.token
        await sql.execute(
            "update notes set n = n + 1 where id % 500 = 0; delete from notes where id % 701 = 0"
        )
    await copy.pull()
    assert copy.rows("id", "n") == await selected(sql, "select id::text, n from notes")


async def test_a_value_that_cannot_be_sent_is_named_and_stops_only_the_feeds_that_show_it(
    notes, sql, changelog, copy_of
):
    showing, other = copy_of("notes"), copy_of("notes", output=("id", "n", "VERSION"))
    skipping = copy_of("notes", output=("id", "extra", "VERSION"), skip_unchanged=True)
    for copy in (showing, other, skipping):
        await copy.pull()
    await sql.execute("""
        insert into notes (id, n) values (1, 0), (3, 0);
        insert into notes (id, n, extra) select 2, 0, jsonb_agg(1e131071) from generate_series(1, 8300)
    """)
    with pytest.raises(Unavailable, match="entity 2 cannot be sent, because its extra") as refusal:
        await showing.pull()
    assert refusal.value.details == {"id": "2", "property": "extra"}
    assert [problem.message for problem in changelog.problems] == [str(refusal.value)]
    assert sorted(summary(await other.pull())) == ["1@1", "2@1", "3@1"]
    assert len(await copy_of("notes", output=("id", "n", "VERSION")).pull()) == 3

    await sql.execute("update notes set n = 1 where id = 2")
    await sql.execute("update notes set extra = '[]' where id = 2")
    assert sorted(summary(await skipping.pull())) == ["1@1", "2@3", "3@1"]
    await showing.pull()
    assert showing.rows("id", "extra") == [("1", None), ("2", []), ("3", None)]
    assert not changelog.problems


def test_a_run_of_replaced_changes_is_skipped_and_no_last_change_with_it():
    last = LastChanges(first=1, words=(0, 0, 1, 0, 1 << 63))  # The positions 192 and 383.
    assert [last.skip(after) for after in (64, 190, 191, 192, 256, 382)] == [191, 191, 191, 192, 319, 382]


async def test_a_long_backlog_is_sent_alike_whether_its_last_changes_are_found_at_once_or_one_by_one(
    notes, sql, copy_of, monkeypatch
):
    """G5, G6"""
    found = []

    async def find(*arguments):
        found.append(await find_last_changes(*arguments))
        return found[-1]

    monkeypatch.setattr(algorithm, "find_last_changes", find)
    monkeypatch.setattr(algorithm, "BACKLOGS", range(100, 10**6))
    monkeypatch.setattr(changes, "_STRETCH", 700)
    await sql.execute("insert into notes (id, n) select generate_series(1, 1300), 0")
    copy = copy_of("notes", limit=(5000, 1, 5000))
    await copy.pull()
    for statement in (
        "update notes set n = -1",
        "update notes set n = 1",
        "delete from notes where id % 7 = 0",
        "update notes set n = 2 where id % 2 = 0",
        "insert into notes (id) select generate_series(14, 1300, 14)",
        "update notes set n = 3 where id % 64 < 2",
    ):
        await sql.execute(statement)
    one_by_one = (await copy.ask())[2]
    assert await copy.poll(limit="all") == one_by_one and len(found) == 1 and found[0]
    assert copy.rows("id", "n") == await selected(sql, "select id::text, n from notes")
