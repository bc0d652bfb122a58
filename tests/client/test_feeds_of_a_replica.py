"""What one feed's trouble, or its being shared, means for the rest of a replica."""

import json

import pytest

from tests.client.deployment import credential
from tests.client.scripted import entry, refusal, several, value
from wakeline.client import Rejection

NOTE = {"id": "integer", "VERSION": "integer", "text": "text"}
FEEDS = {"notes": "/notes/", "news": "/news/"}


@pytest.fixture
async def server(scripted, pauses):
    first = several(notes=(NOTE, entry("1", text="old")), news=(NOTE, entry("9")))
    server = await scripted([first], credential=lambda renew: credential(server.user))
    server.user = "ann"
    return server


@pytest.fixture
async def replica(server, tmp_path):
    with server.client.replica(tmp_path / "r.db", FEEDS, writes=FEEDS, shared=["news"]) as replica:
        await replica.sync()
        yield replica


def counts(replica):
    return [replica.feed(name).count() for name in FEEDS]


async def test_a_feed_that_fails_holds_all_the_tables_and_not_the_outbox(replica, server):
    """G12, G15"""
    applied = value({"results": [{"status": 200, "body": {"id": "1"}}]})
    server.script = lambda request: (
        applied if b'"calls"' in request.body else several(False, notes=(NOTE, entry("2")), news=503)
    )
    with pytest.raises(Rejection):
        await replica.sync()
    with replica.write() as write:
        write.update("notes", 1, {"text": "new"})

    with pytest.raises(Rejection):
        await replica.sync()

    assert (counts(replica), [write.state for write in replica.writes()]) == ([1, 1], ["applied"])


@pytest.mark.parametrize(("status", "kept"), [(400, 1), (403, 0)])
async def test_a_feed_that_is_refused_has_its_own_error_and_only_a_403_empties_it(
    replica, server, status, kept
):
    def answer(request):
        refused = {"news": status} if "news" in json.loads(request.body)["feeds"] else {}
        return several(not refused, notes=(NOTE, entry("2")), **refused)

    server.script = answer
    await replica.sync()

    assert counts(replica) == [2, kept]
    assert (replica.feed("notes").error, replica.feed("news").error.code) == (None, "REFUSED")


async def test_the_next_user_goes_on_from_a_shared_feeds_token(replica, server):
    server.user, server.script = "bob", [several(caller="bob", notes=(NOTE,), news=(NOTE,))]

    await replica.sync()

    asked = json.loads(server.requests[-1].body)["feeds"]
    assert (["token=" in asked[name] for name in FEEDS], counts(replica)) == ([False, True], [0, 1])


async def test_a_write_that_is_handed_back_has_all_that_was_sent(replica, server):
    server.script = [refusal(412, "STALE_VALUE"), several(notes=(NOTE,), news=(NOTE,))]
    with replica.write() as write:
        write.update("notes", 1, {"text": "new"})

    await replica.sync()

    ((call,),) = (write.calls for write in replica.writes())
    (sent,) = json.loads(server.requests[1].body)["calls"]
    assert (call.body, call.expect) == (sent["body"], sent["expect"]) == ({"text": "new"}, {"text": "old"})


async def test_a_feed_with_any_sort_and_no_top_is_read_and_goes_on(deployment):
    async with deployment.client(None) as client:
        feed = client.feed("/products/", sort="price:desc")
        await feed.sync()
        await deployment.sql.execute("delete from products where id = 2")
        await feed.sync()

    assert sorted(each["id"] for each in feed.entries()) == ["1", "3"]
