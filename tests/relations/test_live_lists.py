"""`top`: the first entities of a collection, kept exact."""

import asyncio
from base64 import urlsafe_b64decode

import pytest
from msgspec import msgpack

from tests.relations.computed import with_computed
from tests.relations.trade import RelatedCopy, drop_cache, related_feed, sent, totals_feed
from tests.support.queries import buffers_read, recorded_queries
from tests.support.wire import until
from wakeline import Entity, Relation
from wakeline.feeds import FeedRequest
from wakeline.feeds.related import candidates, reads
from wakeline.protocol import InvalidInput, TokenMismatch

RANKED = "insert into orders (id, rank) select n, n from generate_series(11, 20) n"


@pytest.fixture
async def best(follow, sql):
    """Of a feed that has no relation, and at 20, 19 and 18."""
    await sql.execute(RANKED)
    copy = follow("rank", "note", query={"top": 3, "sort": "rank:desc"})
    assert sent(await copy.poll()) == ["18", "19", "20"]
    assert copy.listed == {"ids": ["20", "19", "18"], "more": True}
    return copy


async def test_a_list_refills_and_pushes_out(best, sql):
    await sql.execute("delete from orders where id in (18, 20)")
    assert sent(await best.poll()) == ["-18", "-20", "16", "17"]
    await sql.execute("update orders set rank = 18 where id = 1")

    assert sent(await best.poll()) == ["-16", "1"]
    assert best.listed == {"ids": ["19", "1", "17"], "more": True}


async def test_the_list_part_comes_only_when_it_has_changed(best, sql):
    await sql.execute("update orders set note = 'x' where id in (11, 19)")
    assert await best.poll() == [{"entry": {"id": "19", "rank": 19, "note": "x"}}]
    await sql.execute("delete from orders where id = 11")
    assert await best.poll() == []
    await sql.execute("delete from orders where id < 18")

    assert await best.poll() == [{"list": {"ids": ["20", "19", "18"], "more": False}}]


async def test_a_larger_top_downloads_only_the_further_entities(best):
    assert sent(await best.poll(top=5)) == ["16", "17"]
    assert sent(await best.poll(top=1)) == ["-16", "-17", "-18", "-19"]
    assert len(sent(await best.poll(top=100))) == 13
    assert best.listed["ids"][-5:] == ["11", "4", "3", "2", "1"]
    assert not best.listed["more"]


async def test_turning_a_page_sends_only_the_difference(best):
    assert sent(await best.poll(offset=2)) == ["-19", "-20", "16", "17"]
    assert best.listed == {"ids": ["18", "17", "16"], "more": True}
    assert sent(await best.poll(offset=10**11, count="true")) == ["-16", "-17", "-18"]
    assert best.listed == {"ids": [], "more": False, "count": 14}
    assert await best.poll(top="0", count="true") == [{"list": {"ids": [], "more": True, "count": 14}}]


async def test_the_token_of_a_later_page_has_a_format_that_the_last_release_refuses(best):
    """Its servers know no offset, and would take the copy for the first page."""
    tokens = best.token, (await best.ask(offset=1))[3]
    assert [msgpack.decode(urlsafe_b64decode(each.partition(".")[0] + "=="))[0] for each in tokens] == [3, 4]


@pytest.mark.parametrize("kind", ["page", "totals"])
async def test_a_refresh_by_a_rollup_reads_only_what_changed(follow, sql, changelog, kind):
    await sql.execute("""
        insert into orders (id, rank) select n, n % 3 from generate_series(100, 3099) n;
        insert into lines (order_id, n, quantity) select id, 1, id from orders where id >= 100
    """)
    copy = follow("worth", entities=with_computed(), query={"top": 5, "offset": 1500, "sort": "worth:desc"})
    if kind == "totals":
        copy = RelatedCopy(
            totals_feed(changelog, ["rank"], {"all": {"sum": "worth"}}, entities=with_computed())
        )
    async with buffers_read(changelog.database) as first:
        await copy.poll()
    await sql.execute("update lines set quantity = 9000 where order_id = 100")

    async with buffers_read(changelog.database) as refresh:
        assert await copy.poll()
    assert refresh.total < first.total / 20


@pytest.mark.parametrize(
    "query", [{"sort": "who"}, {"search": "ann kettle", "count": "true", "top": "0"}], ids=str
)
async def test_a_first_list_runs_no_subquery_for_each_entity(follow, sql, changelog, query):
    await sql.execute("""
        insert into orders (id, customer) select n, 'a' from generate_series(100, 3099) n;
        insert into lines (order_id, n, product) select id, 1, 2 from orders where id >= 100;
        insert into products select n, n from generate_series(10, 99) n;
        analyze
    """)
    await changelog.cut(["orders", "lines", "products"], patient=True)
    copy = follow(
        "who", entities=with_computed(), search=("who", "lines.item.name"), query={"top": 5, **query}
    )

    async with buffers_read(changelog.database) as first:
        assert await copy.poll()
    assert first.total < 1500


async def test_lookups_are_sorted_and_totalled_over_partitioned_tables(sql, track, changelog):
    await sql.execute("""
        create table visits (id int primary key, customer text) partition by hash (id);
        create table even partition of visits for values with (modulus 2, remainder 0);
        create table odd partition of visits for values with (modulus 2, remainder 1);
        insert into visits select n, (array['b', 'a', 'x'])[1 + n % 3] from generate_series(1, 9) n
    """)
    await track("visits")
    buyer = Relation(one="customers", by={"customer": "id"})
    entities = with_computed() | {"visits": Entity(table="visits", relations={"buyer": buyer})}
    listed = RelatedCopy(
        related_feed(changelog, ["id", "buyer.name"], "visits", entities=entities), top=4, sort="buyer.name"
    )
    totals = RelatedCopy(totals_feed(changelog, ["buyer.name"], {"n": "count"}, "visits", entities=entities))

    await listed.poll()
    await totals.poll()

    assert listed.listed["ids"] == ["2", "5", "8", "1"]
    assert totals.rows("n") == [(3,), (3,), (3,)]


async def test_an_entity_counts_once_even_where_a_unique_index_has_been_dropped(sql, changelog):
    await sql.execute("update lines set code = 1")
    copy = RelatedCopy(totals_feed(changelog, ["coded.note"], {"n": "count"}, "lines"))
    await copy.poll()
    await sql.execute("alter table products drop constraint products_code_key; update products set code = 1")
    drop_cache(copy.feed)

    await copy.poll(token=None)
    assert copy.rows("n") == [(4,)]


async def test_a_formula_that_fails_beyond_the_page_fails_no_more_with_a_cache_than_without(follow, sql):
    await sql.execute("insert into orders (id, rank) select n, n from generate_series(11, 400) n")
    await sql.execute("create index on orders (rank)")
    entities = with_computed(orders={"part": "12 / (total + 1)"})
    copy = follow("rank", "part", entities=entities, criteria="rank>0", query={"top": 2, "sort": "rank;part"})
    await sql.execute("analyze orders")
    await copy.poll()
    await sql.execute("update orders set total = -1 where id = 400")

    warm = (await copy.ask(token=None))[2]
    drop_cache(copy.feed)
    assert warm == (await copy.ask(token=None))[2]


async def test_a_whole_read_by_a_rollup_goes_on_with_changes_with_or_without_its_sort(follow, sql):
    copy = follow(
        "total", entities=with_computed(), selectors=("worth",), query={"sort": "worth:desc", "limit": "all"}
    )
    assert [part["entry"]["id"] for part in await copy.poll()] == ["3", "1", "2", "4"]
    await sql.execute("update orders set total = 9 where id = 2; update lines set quantity = 7")

    assert sent((await copy.ask(sort=None))[2]) == sent(await copy.poll()) == ["2"]


@pytest.mark.parametrize("cached", [True, False])
async def test_a_whole_read_by_a_rollup_does_not_sort_again_for_later_pages(follow, sql, monkeypatch, cached):
    monkeypatch.setattr(candidates, "LONGEST_LIST", 5)
    if not cached:
        monkeypatch.setattr(reads, "_CACHE_BYTES", 0)
    await sql.execute("insert into orders (id) select generate_series(100, 150)")
    query = {"sort": "worth:desc", "limit": "all"}
    copy = follow("total", entities=with_computed(), selectors=("worth",), query=query)
    in_order = (await copy.ask(limit=None, top=100))[2][-1]["list"]["ids"]

    with recorded_queries() as queries:
        assert [part["entry"]["id"] for part in await copy.poll()] == in_order

    assert len(in_order) == 55
    assert not cached or sum("k0 DESC" in query for query, _ in queries) == 2


async def test_the_count_follows_changes_beyond_the_list_without_counting_again(best, sql):
    assert (await best.poll(count="true"))[0]["list"]["count"] == 14
    await sql.execute("delete from orders where id in (1, 2); insert into orders (id) values (5)")

    with recorded_queries() as queries:
        assert await best.poll(count="true") == [{"list": {**best.listed, "count": 13}}]

    (counting,) = (query for query, _ in queries if query.count("count(*)") == 2)
    assert "public" not in counting


async def test_an_empty_list_is_told_and_a_wait_ends_with_its_first_entity(follow, sql, changelog):
    copy = follow("total", criteria="total>100", query={"top": 2})
    assert await copy.poll() == [{"list": {"ids": [], "more": False}}]
    poll = asyncio.create_task(copy.poll(wait=60))
    await until(lambda: changelog.waiting)
    await sql.execute("update orders set total = 50 * id where id = 1")
    await sql.execute("update orders set total = 50 * id where id = 3")

    assert sent(await poll) == ["3"]


async def test_a_list_of_large_entries_comes_in_several_pages(follow, sql):
    """G11"""
    await sql.execute(RANKED + "; update orders set note = repeat('x', 400000) where id > 10")
    copy = follow("note", query={"top": 7, "sort": "id:desc"})
    await copy.poll()
    await sql.execute("update orders set note = note || 'y' where id > 10; delete from orders where id > 17")

    reply = await copy.feed.open(
        FeedRequest(("feed",), {}, {"top": "7", "sort": "id:desc", "token": copy.token})
    )

    assert [page.count async for page in reply.pages()] == [3, 3, 5]


async def test_a_token_is_bound_to_the_sort_and_to_being_a_list(best):
    for other in {"sort": "rank"}, {"sort": None}, {"top": None, "sort": None}:
        with pytest.raises(TokenMismatch):
            await best.ask(**other)


async def test_what_top_cannot_do_is_refused(best):
    for query, message in [
        ({"top": 1001}, "WAKELINE_MAX_TOP"),
        ({"top": 0}, "WAKELINE_MAX_TOP"),
        ({"limit": 2}, "limit"),
        ({"offset": -1}, "offset must be a whole number"),
        ({"offset": 1, "top": None}, "offset belongs to a live list. Add top"),
        ({"stop": "true"}, "stop"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            await best.ask(**query)
