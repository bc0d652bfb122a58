"""The first read of a collection."""

import asyncio
from unittest.mock import ANY

import pytest

from tests.support.feeds import selected, summary
from tests.support.queries import recorded_queries
from wakeline.feeds import FeedRequest
from wakeline.feeds.plain import first_read
from wakeline.protocol import InvalidInput, TokenExpired

MOMENTS = """
    insert into orders (id, placed_at)
    values (1, '2026-01-02'), (2, null), (3, '2026-01-01 00:00:00.000002'),
        (4, '2026-01-01 00:00:00.000001'), (5, '2026-01-02'), (6, null),
        (10, 'infinity'), (7, '0044-03-15 BC')
"""


def ids(parts):
    return [int(part["entry"]["id"]) for part in parts]


@pytest.mark.parametrize(
    ("sort", "expected"),
    [
        (None, [1, 2, 3, 4, 5, 6, 7, 10]),
        ("id:desc", [10, 7, 6, 5, 4, 3, 2, 1]),
        ("CREATED", [2, 6, 7, 4, 3, 1, 5, 10]),
        ("CREATED:desc", [10, 5, 1, 3, 4, 7, 6, 2]),
    ],
)
async def test_windows_follow_the_order_at_any_limit(orders, sql, copy_of, sort, expected):
    await sql.execute(MOMENTS)
    for limit in (1, 2, 3, 8, 9):
        assert (
            ids(await copy_of(created="placed_at", query={"sort": sort, "limit": limit}).pull()) == expected
        )


async def test_a_short_window_ends_the_windows(orders, sql, copy_of):
    """G10"""
    await sql.execute("insert into orders (id) select generate_series(1, 4)")
    copy, replies = copy_of(limit=(2, 1, 5)), []
    for _ in range(4):
        phase, limit, parts, copy.token = await copy.ask()
        replies.append((phase, limit, len(parts)))
    assert replies == [("window", 2, 2), ("window", 2, 2), ("window", 2, 0), ("changes", 2, 0)]


async def test_a_limit_of_several_pages_is_one_reply(orders, sql, copy_of):
    await sql.execute("insert into orders (id) select generate_series(1, 5200)")
    copy = copy_of(query={"limit": 2500})
    assert [len(await copy.poll()) for _ in range(4)] == [2500, 2500, 200, 0]
    await sql.execute("update orders set total = 1")
    assert [len(await copy.poll()) for _ in range(4)] == [2500, 2500, 200, 0]
    assert set(copy.rows("total", "VERSION")) == {("1", 2)}


@pytest.mark.parametrize("sort", ["id", "CREATED", "CREATED:desc"])
@pytest.mark.parametrize(("rows", "limit"), [(3500, 500), (3250, 500), (4500, 1500)])
async def test_replies_that_were_read_ahead_are_cut_like_any_other(orders, sql, copy_of, sort, rows, limit):
    """G6, G10"""
    await sql.execute(
        "insert into orders (id, placed_at) select n, case when n % 3 > 0 then now() - n * interval '1s' end"
        f" from generate_series(1, {rows}) n"
    )
    copy = copy_of(created="placed_at", query={"sort": sort, "limit": limit})
    whole = await copy_of(created="placed_at", limit=None, query={"sort": sort}).pull()
    for expected in (ids(whole), None):
        replies = [ids(await copy.poll()) for _ in range(rows // limit + 1)]
        assert [len(reply) for reply in replies] == [limit] * (rows // limit) + [rows % limit]
        got = [id for reply in replies for id in reply]
        assert got == expected if expected else sorted(got) == list(range(1, rows + 1))
        await sql.execute("update orders set total = total + 1")


@pytest.mark.parametrize("criteria", ["", "status==open"])
async def test_windows_have_the_versions_that_changes_have(orders, sql, copy_of, criteria):
    """G7, among negative ids, ids of several lengths, deleted ones, and ids with a long history."""
    follower = copy_of(criteria=criteria)
    await follower.pull()
    await sql.execute("insert into orders (id, status) select generate_series(-200, 1500), 'open'")
    await sql.execute("delete from orders where id % 10 = 0")
    await sql.execute("update orders set status = 'closed' where id % 7 = 0 or id between 200 and 700")
    for turn in range(2, 12):
        await sql.execute(f"update orders set total = total + 1 where id % {turn * 5} = 1 or id > 1300")
    await follower.pull()
    copy = copy_of(criteria=criteria)
    await copy.pull()
    assert copy.entries == follower.entries
    assert {1, 2, 11} <= {version for (version,) in copy.rows("VERSION")}


async def test_json_of_any_depth_is_served(sql, track, copy_of):
    await sql.execute("create table notes (id int primary key, body jsonb)")
    await track("notes")
    await sql.execute("insert into notes values (1, (repeat('[', 3000) || repeat(']', 3000))::jsonb)")
    reply = await copy_of("notes").feed.open(FeedRequest(("feed",), {}, {}))
    assert b"[" * 3000 in reply.first.lines


async def test_a_window_that_was_read_ahead_is_not_served_after_a_commit(orders, sql, copy_of):
    await sql.execute("insert into orders (id) select generate_series(1, 2000)")
    copy = copy_of(query={"limit": 500})
    await copy.poll()
    await copy.poll()
    await copy.ask()
    await sql.execute("update orders set total = 1 where id in (1001, 1501)")
    assert [summary(await copy.poll())[0] for _ in range(2)] == ["1001@2", "1501@2"]


@pytest.fixture
async def paging(orders, sql, copy_of, monkeypatch):
    """A copy that has read 1,000 of 5,000, and for which the next windows have been read ahead."""
    monkeypatch.setattr(first_read, "_FRESH_SECONDS", 600)
    monkeypatch.setattr("wakeline.feeds.feed._PAUSE_SECONDS", 600)
    await sql.execute("insert into orders (id) select generate_series(1, 5000)")
    copy = copy_of(query={"limit": 500}, criteria="status==pending")
    for _ in range(2):
        await copy.poll()
    await asyncio.wait(next(iter(copy.feed._paused.values()))._ahead)
    return copy


async def test_a_paging_client_costs_no_seal_while_others_write(paging, sql):
    await sql.execute("update orders set total = 1 where id in (1200, 5000)")
    with recorded_queries() as queries:
        assert ids(await paging.poll()) == list(range(1001, 1501))
    assert not any("seal_step" in text for text, _ in queries)
    await paging.pull()
    assert paging.rows("id", "VERSION") == await selected(
        sql, "select id::text, 1 + (id in (1200, 5000))::integer from orders"
    )


async def test_a_window_that_was_read_ahead_a_while_ago_shows_updates(paging, sql, monkeypatch):
    monkeypatch.setattr(first_read, "_FRESH_SECONDS", 0)
    await sql.execute("update orders set total = 1 where id = 1200")
    assert "1200@2" in summary(await paging.poll())


@pytest.mark.parametrize("sealed", [False, True])
async def test_a_window_that_was_read_ahead_lacks_what_has_left_since(paging, sql, changelog, sealed):
    """G13"""
    await sql.execute("update orders set status = 'gone' where id = 1001; delete from orders where id = 1600")
    if sealed:
        await changelog.cut(["orders"])

    assert ids(await paging.poll()) == list(range(1002, 1502))
    assert 1600 not in ids(await paging.poll())
    await paging.pull()
    assert paging.rows("id") == await selected(sql, "select id::text from orders where status = 'pending'")


@pytest.mark.parametrize(
    "event",
    [
        "alter table orders alter total type integer using 7",
        "update wakeline.seals set stamp = 0",
        "delete from wakeline.keys; insert into wakeline.keys values (gen_random_uuid(), 'new', now())",
    ],
    ids=["migrated", "restored", "invalid"],
)
async def test_a_window_that_was_read_ahead_does_not_save_a_dead_token(paging, sql, event, request):
    """G8"""
    await sql.execute(event)
    with pytest.raises(TokenExpired) as refusal:
        await paging.poll()
    assert refusal.value.details == {"cause": request.node.callspec.id}


@pytest.mark.parametrize("stop", ["", "true", "0"])
async def test_stop_goes_on_with_changes_to_any_entity(orders, sql, copy_of, stop):
    await sql.execute(MOMENTS)
    copy = copy_of(created="placed_at", query={"sort": "CREATED:desc", "limit": 2})
    assert ids(await copy.poll(stop=stop)) == [10, 5]
    await sql.execute("update orders set total = 1 where id = 4")
    assert summary(await copy.poll(stop=stop)) == ["4@2"]


async def test_texts_arrive_as_they_are_stored(orders, sql, copy_of):
    texts = ["", None, "\xff", "\\xff", '"\\\n\x01', "\U0001f600", "null"]
    await sql.execute("alter table orders add words text")
    insert = "insert into orders (id, words) select n + $2, t from unnest($1::text[]) with ordinality u(t, n)"
    await sql.execute(insert, texts, 0)
    copy = copy_of(output=("id", "words"))
    assert [part["entry"]["words"] for part in await copy.poll()] == texts
    await sql.execute(insert, texts, 10)
    assert [part["entry"]["words"] for part in await copy.poll()] == texts


async def test_stop_beside_a_window_token_makes_that_window_the_last(orders, sql, copy_of):
    await sql.execute(MOMENTS)
    copy = copy_of(query={"limit": 2})
    assert [ids(await copy.poll(stop=stop)) for stop in ("false", "", None)] == [[1, 2], [3, 4], []]


async def test_a_route_with_no_limit_answers_everything_at_once(orders, sql, copy_of):
    await sql.execute("insert into orders (id) select generate_series(1, 2000)")
    copy = copy_of(limit=None)
    assert (await copy.ask(limit=5))[:2] == ("window", None)
    assert ids(await copy.poll(stop="", limit=5)) == list(range(1, 2001))
    await sql.execute("delete from orders where id > 500")
    assert (await copy.ask(limit=5))[:2] == ("changes", 5)
    assert [len(await copy.poll(limit=limit)) for limit in (5, None)] == [5, 1495]
    for parameters, cause in (
        ({"limit": 0}, "from 1"),
        ({"limit": 5, "sort": "total"}, "only id or CREATED"),
    ):
        with pytest.raises(InvalidInput, match=cause):
            await copy.ask(token=None, **parameters)


async def test_with_neither_limit_nor_token_any_selector_sorts(orders, sql, copy_of):
    await sql.execute(
        "insert into orders (id, total) select n, nullif(n % 3, 0) from generate_series(1, 9000) n"
    )
    copy = copy_of(limit=None)
    expected = await sql.fetch("select id from orders order by total desc nulls last, customer, id")
    assert ids(await copy.poll(sort="total:desc;customer")) == [id for (id,) in expected]
    await sql.execute("delete from orders where id = 5")
    assert summary(await copy.poll()) == ["-5"]


async def test_a_client_that_always_sends_its_sort_reads_everything_in_it_and_then_the_changes(
    orders, sql, copy_of
):
    await sql.execute("insert into orders (id, total) values (1, 5), (2, 9), (3, 7)")
    copy = copy_of(query={"sort": "total:desc", "limit": "all"})
    assert ids(await copy.poll()) == [2, 3, 1]
    await sql.execute("delete from orders where id = 3")
    assert summary(await copy.poll()) == ["-3"]

    with pytest.raises(InvalidInput, match="in pages of 100, .* Add top=N .* or send limit=all"):
        await copy.ask(token=None, limit=None)
    midway = (await copy.ask(token=None, sort=None, limit=1))[3]
    with pytest.raises(InvalidInput, match="only id or CREATED"):
        await copy.ask(token=midway)


@pytest.mark.parametrize("sort", ["id", "customer"])
async def test_a_window_counts_writes_that_are_not_yet_sealed(orders, sql, changelog, copy_of, sort):
    """G7. The writes commit between the check of the head and the window's snapshot."""
    await sql.execute("insert into orders (id) values (1), (2)")
    copy = copy_of(limit=None)
    await copy.ask()
    check = changelog.cut

    async def check_then_write(*arguments):
        changelog.cut = check
        cut = await check(*arguments)
        for statement in (
            "update orders set total = 1",
            "update orders set total = 2",
            "insert into orders values (3)",
        ):
            await sql.execute(statement)
        return cut

    changelog.cut = check_then_write
    window = await copy.poll(sort=sort)
    assert summary(window) == ["1@3", "2@3", "3@1"]
    assert await copy.ask() == ("changes", None, window, ANY)
    # G8: the token rests on a seal that has those writes, so a history that lost them refuses it.
    await sql.execute("update wakeline.seals set stamp = 0 where position > 2")
    with pytest.raises(TokenExpired, match="another history"):
        await copy.poll()


BAD_PARAMETERS = [
    ({"limit": 0}, "from 1 to 500"),
    ({"limit": 501}, "from 1 to 500"),
    ({"limit": "1e2"}, "whole number"),
    ({"limit": "9" * 5000}, "whole number"),
    ({"top": 0}, "WAKELINE_MAX_TOP"),
    ({"top": 1001}, "WAKELINE_MAX_TOP"),
    ({"top": 5, "limit": 5}, "Remove limit"),
    ({"top": 5, "stop": ""}, "Remove stop"),
    ({"count": "true"}, "Add top"),
    ({"omit": 10}, "paged by token"),
    ({"lmit": 10}, "'lmit' is refused"),
    ({"sort": "total"}, "only id or CREATED"),
    ({"sort": "CREATED:desc;id:asc"}, "only id or CREATED"),
    ({"sort": "id:sideways"}, "name:asc"),
    ({"sort": "customer"}, "cannot use customer"),
    ({"wait": 61}, "WAKELINE_MAX_WAIT_SECONDS"),
    ({"wait": "nan"}, "from 0 to 60"),
    ({"criteria": "customer==ann"}, "It can use: CREATED, id, total"),
    ({"criteria": "VERSION>1"}, "cannot use VERSION"),
    ({"criteria": "total==lots"}, "total: invalid input syntax for type numeric"),
    ({"criteria": "id==99999999999"}, "out of range"),
    ({"criteria": "CREATED>yesterday"}, "milliseconds"),
    ({"criteria": "total=="}, "end too soon"),
]


async def test_a_bad_parameter_is_refused_with_its_cause(orders, copy_of):
    copy = copy_of(created="placed_at", output=("id", "total", "VERSION"), limit=(100, 1, 500))
    for parameters, message in BAD_PARAMETERS:
        with pytest.raises(InvalidInput, match=message):
            await copy.ask(**parameters)
