"""What a feed with relations sends, and what it does not."""

import asyncio
import json

import pytest

from tests.relations.trade import TABLES, RelatedCopy, select_entities, sent
from tests.support.feeds import selected
from tests.support.queries import recorded_queries
from tests.support.wire import until
from wakeline.feeds import FeedRequest
from wakeline.feeds.related import candidates, differences, reads
from wakeline.protocol import InvalidInput, Limits, TokenExpired, TokenMismatch, TooLarge, Unavailable

EVE = {"buyer.members.login": "eve"}
MANY_ORDERS = "insert into orders (id, customer) select n, 'b' from generate_series(100, 1599) n"


async def test_one_is_an_object_or_null_and_many_a_list_in_the_order_of_its_key(follow, sql):
    await sql.execute("insert into lines values (1, 10, null, 2.00), (1, 9, 7, null)")
    copy = follow("buyer.name", "lines.id", "lines.item.name", "lines.coded.name", "big.n")
    await copy.pull()

    assert copy.entries["4"] == {"id": "4", "buyer": None, "lines": [], "big": []}
    assert copy.entries["3"]["big"] == [{"n": 1}]
    assert copy.entries["1"]["buyer"] == {"name": "Ann"}
    assert copy.entries["1"]["lines"] == [
        {"id": "1_1", "item": {"name": "kettle"}, "coded": None},
        {"id": "1_2", "item": {"name": "mug"}, "coded": None},
        {"id": "1_9", "item": None, "coded": None},
        {"id": "1_10", "item": None, "coded": {"name": "mug"}},
    ]


async def test_a_related_change_sends_the_entities_that_it_moves_or_alters_and_no_others(follow, sql):
    copy = follow("VERSION", "lines.item.name", path=EVE, criteria="buyer.members.active==true")
    assert sent(await copy.pull()) == ["1", "2"]

    for write, expected in {
        "update products set name = 'pot' where id = 1": ["1"],
        "update products set note = 'unused'; update customers set name = 'Al'": [],
        "insert into members values ('a', 'max', true)": [],
        "update members set active = not active where login = 'eve'": ["-1", "-2", "3"],
        "update lines set order_id = 3, n = 5 where order_id = 2": ["3"],
        "update orders set note = 'unused' where id in (1, 3)": ["3"],
        "truncate lines": ["3"],
    }.items():
        await sql.execute(write)
        assert sent(await copy.pull()) == expected, write
    assert copy.entries == {"3": {"id": "3", "VERSION": 2, "lines": []}}


async def test_the_route_is_about_one_membership_and_the_client_about_any(follow):
    inactive_eve = follow(path=EVE, criteria="buyer.members.active==false")
    beside_max = follow(
        path=EVE, selectors=("buyer.members.login",), query={"criteria": "buyer.members.login==max"}
    )

    assert sent(await inactive_eve.pull()) == sent(await beside_max.pull()) == ["3"]


async def test_skip_unchanged_sends_no_entry_for_a_new_version_alone(follow, sql):
    copy = follow("VERSION", "buyer.name", skip_unchanged=True)
    await copy.pull()
    await sql.execute("update orders set note = 'filled'; update customers set name = 'Bo' where id = 'b'")

    assert await copy.pull() == [{"entry": {"id": "3", "VERSION": 2, "buyer": {"name": "Bo"}}}]
    with pytest.raises(TokenExpired):  # Its other entries' versions lag.
        await follow("VERSION", "buyer.name").ask(token=copy.token)


async def test_an_entry_that_was_withheld_comes_when_access_returns(follow, sql):
    """G13. Without the line that came and went, nothing tells the two cuts apart."""
    copy = follow("total", criteria="buyer.rep==1;lines.n==null", query={"limit": 1})
    await sql.execute("delete from lines")
    assert sent(await copy.poll()) == ["1"]
    await sql.execute("insert into lines values (2, 1)")
    assert await copy.poll() == []
    await sql.execute("delete from lines")

    assert sent(await copy.pull()) == ["2"]


async def test_windows_come_in_their_order_and_stop_ends_them(follow, sql):
    await sql.execute("update orders set placed_at = date '2026-01-01' + id % 2, rank = -id where id < 4")
    newest = follow("buyer.name", query={"sort": "CREATED:desc", "limit": 1})
    ranked = follow("rank", "buyer.name", limit=None)
    stopped = follow("buyer.name", query={"limit": 2})

    assert [part["entry"]["id"] for part in await newest.pull()] == ["3", "1", "2", "4"]
    assert [part["entry"]["id"] for part in await ranked.poll(sort="rank")] == ["4", "3", "2", "1"]
    assert sent(await stopped.poll(stop="true")) == ["1", "2"]
    await sql.execute("update customers set name = 'Bo' where id = 'b'")
    assert sent(await stopped.pull()) == sent(await ranked.pull()) == ["3"]
    with pytest.raises(TokenMismatch):
        await newest.poll(sort="id")


@pytest.mark.parametrize(
    ("path", "walks"), [({"buyer.rep": "1"}, 3), ({}, 2)], ids=["two budgets", "no tenant"]
)
async def test_a_long_list_of_candidates_is_not_computed_again_for_later_pages(
    follow, sql, monkeypatch, path, walks
):
    """Only so many ids are held in memory. To walk the changes for each such list would be quadratic."""
    monkeypatch.setattr(candidates, "LONGEST_LIST", 150)
    await sql.execute(MANY_ORDERS)
    copy = follow("buyer.name", path=path, query={"limit": 100})
    await copy.pull()
    await sql.execute("update customers set rep = 1, name = 'renamed'")

    with recorded_queries() as queries:
        assert len(await copy.pull()) > 1500

    assert copy.entries == await select_entities(
        sql, "orders", ["id", "buyer.name"], ["{buyer}.rep = 1"] * len(path)
    )
    assert sum("record_image_ne" in query for query, _ in queries) == walks


async def test_ids_and_values_stay_text_on_their_way_through_a_file(follow, sql, monkeypatch):
    monkeypatch.setattr(candidates, "LONGEST_LIST", 2)
    note, ids = "it's $1 \\ 100%s :x", ["", "\x01\x02", "\n", '"', "\\.", "null", "é😀"]
    await sql.execute(
        "insert into customers (id, name, note) select id, id, $2 from unnest($1::text[]) id", ids, note
    )
    query = {"sort": "name:desc", "limit": "all"}
    copy = follow(
        "name", "head.name", root="customers", path={"note": note}, selectors=("name",), query=query
    )
    in_order = await sql.fetchval(
        "select array_agg(id order by name desc) from customers where note = $1", note
    )
    assert [part["entry"]["id"] for part in await copy.poll()] == in_order

    await sql.execute("update customers set parent = 'a'")

    assert sent(await copy.poll()) == sorted(ids)


async def test_a_tenant_far_behind_reads_its_own_rows_and_not_the_changes(follow, sql):
    await sql.execute("delete from members where not active")
    copy = follow("total", "lines.n", path=EVE)
    await copy.pull()
    await sql.execute(MANY_ORDERS)
    await sql.execute("update orders set customer = 'b' where id = 1; delete from lines where order_id = 2")
    await sql.execute("update orders set customer = 'a' where id = 100")

    with recorded_queries() as queries:
        assert sent(await copy.pull()) == ["-1", "100", "2"]

    assert not any("record_image_ne" in query for query, _ in queries)


async def test_a_page_is_bounded_in_bytes_and_a_checkpoint_resumes_the_reply(follow, sql):
    """G11"""
    await sql.execute("update customers set note = repeat('x', 300000)")
    await sql.execute("insert into orders (id, customer) select n, 'a' from generate_series(5, 12) n")
    copy = follow("buyer.note")

    reply = await copy.feed.open(FeedRequest(("feed",), {}, {"limit": "all"}))
    pages = [page async for page in reply.pages()]

    assert [page.count for page in pages] == [5, 4, 3]
    copy.token = pages[1].token
    assert sent(await copy.pull()) == ["10", "11", "12"]


@pytest.mark.parametrize(("name", "most"), [("lines.item.name", 4), ("buyer.orders.lines.n", 7)])
async def test_too_many_related_rows_name_the_entity_and_mending_it_mends_the_feed(follow, sql, name, most):
    copy = follow(name, limits=Limits(max_related_rows=most), query={"limit": 1}, criteria="id<3")
    await copy.pull()
    await sql.execute("update products set name = 'x'; update lines set n = n + 10")
    await sql.execute("insert into lines select 2, n, 1 from generate_series(1, 2) n")
    if name.startswith("lines"):
        assert sent(await copy.poll()) == ["1"]  # The token is then bound to a cut that has the fault.

    with pytest.raises(TooLarge, match=rf"entity \d has more than {most} .* WAKELINE_MAX_RELATED_ROWS"):
        await copy.poll()
    await sql.execute("delete from lines where n < 10")
    await copy.pull()
    assert copy.entries == await select_entities(sql, "orders", ["id", name], ["r.id < 3"])


@pytest.mark.parametrize("query", [{}, {"top": 2}])
async def test_a_stalled_collection_is_reported_until_it_goes_on_whatever_the_others_do(
    follow, sql, changelog, query
):
    copy = follow("lines.n", limits=Limits(max_related_rows=1), query=query | {"criteria": "id==1"})
    other = RelatedCopy(copy.feed, criteria="id==4", **query)

    with pytest.raises(TooLarge) as refusal:
        await copy.pull()
    await other.pull()
    assert await selected(sql, "select problem from wakeline.problems") == [(str(refusal.value),)]

    await sql.execute("delete from lines where n > 1")
    await copy.pull()
    assert await selected(sql, "select from wakeline.problems") == changelog.problems == []


async def test_a_stall_that_no_client_meets_any_more_is_forgotten(follow, sql, changelog, monkeypatch):
    monkeypatch.setattr("wakeline.feeds.feed._STALL_SECONDS", 0)
    with pytest.raises(TooLarge):
        await follow("lines.n", limits=Limits(max_related_rows=1)).pull()
    assert changelog.problems

    await changelog._stalls.refresh()
    assert await selected(sql, "select from wakeline.problems") == changelog.problems == []


async def test_a_client_cannot_filter_or_sort_by_what_it_may_not_see(follow):
    copy = follow("total", "buyer.name", path=EVE)

    for query, message in [
        ({"criteria": "buyer.rep==1"}, "cannot use buyer.rep. It can use: CREATED, buyer.name, id, total"),
        ({"criteria": "buyer.members.login==max"}, "cannot use buyer.members.login"),
        ({"criteria": "buyer.orders.total>1"}, "cannot use buyer.orders.total"),
        ({"sort": "rank", "top": 1}, "sort cannot use rank"),
        ({"sort": "buyer.rep", "top": 1}, "sort cannot use buyer.rep. It can use: CREATED, buyer.name, id"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            await copy.ask(**query)
    with pytest.raises(InvalidInput, match="Cannot select by buyer.rep: invalid input syntax"):
        await follow(path={"buyer.rep": "one"}).ask()


@pytest.mark.parametrize("query", [{}, {"top": 5}])
async def test_a_commit_costs_no_query_for_a_waiting_tenant_that_it_does_not_concern(
    follow, sql, changelog, query
):
    feed = follow("lines.quantity", path={"buyer.rep": ""}).feed
    copies = [RelatedCopy(feed, {"buyer.rep": f"0{rep}"}, **query) for rep in range(20)]
    for copy in copies:
        await copy.pull()
    polls = [asyncio.create_task(copy.poll(wait=60)) for copy in copies]
    await until(lambda: changelog.waiting == len(polls))

    with recorded_queries() as queries:
        await sql.execute("update lines set quantity = 9 where order_id = 3")
        assert sent(await polls[2]) == ["3"]
        await until(lambda: changelog.waiting == len(polls) - 1)
    assert sum("repeatable read" in text and "lock table" in text for text, _ in queries) == 2
    await sql.execute("update customers set rep = 7 where rep = 1")

    assert [sent(await polls[rep]) for rep in (1, 7)] == [["-1", "-2"], ["1", "2"]]
    assert sum(poll.done() for poll in polls) == 3
    for poll in polls:
        poll.cancel()


async def test_a_token_does_not_tell_the_id_of_another_tenants_entity(follow, sql, monkeypatch):
    monkeypatch.setattr(differences, "_PAGE", 2)
    copy = follow("total", criteria="buyer.name!=Bob")
    await copy.pull()
    await sql.execute("update orders set total = 7 where id in (1, 3, 4)")

    reply = await copy.feed.open(FeedRequest(("feed",), {}, {"limit": "all", "token": copy.token}))

    first, last = [page async for page in reply.pages()]
    assert (json.loads(first.lines)["entry"]["id"], first.token) == ("1", None)
    assert json.loads(last.lines)["entry"]["id"] == "4"


async def test_a_difference_that_cannot_be_read_in_time_is_410_and_not_504(
    follow, sql, changelog, monkeypatch
):
    """G8"""

    async def endless(connection, *_):
        await connection.execute("set local statement_timeout = 1; select pg_sleep(5)")

    copy = follow("buyer.name")
    await copy.pull()
    await sql.execute("update customers set name = 'x'")
    await changelog.cut(TABLES)
    monkeypatch.setattr(differences, "all_candidates", endless)
    monkeypatch.setattr(reads, "_FAR_BEHIND", 2)

    with pytest.raises(TokenExpired, match="Too much has changed"):
        await copy.poll()


async def test_an_entity_that_postgres_cannot_write_out_is_named_and_mending_it_mends_the_feed(
    follow, sql, changelog
):
    await sql.execute("alter table products add facts jsonb")
    copy = follow("lines.item.facts")
    await copy.pull()
    await sql.execute(
        "update products set facts = (select jsonb_agg(1e131071) from generate_series(1, 8300)) where id = 2"
    )

    with pytest.raises(Unavailable, match="The entity 1 cannot be sent") as refusal:
        await copy.poll()
    assert [problem.message for problem in changelog.problems] == [str(refusal.value)]
    await sql.execute("update products set facts = '1' where id = 2")
    assert sent(await copy.pull()) == ["1", "2"]
