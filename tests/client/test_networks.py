import email.utils
import time

import pytest

from tests.client.scripted import (
    GONE,
    STREAM,
    Answer,
    changes,
    entry,
    feed_headers,
    follow_for,
    held,
    lines,
    refusal,
    removed,
    window,
)
from wakeline.client import ConnectionLost, Rejection, SetupError

A, B, C = map(entry, "abc")
CHANGES = feed_headers("changes", limit=9)


def assert_backs_off(pauses):
    assert len(pauses) > 1
    assert all(min(0.125 * 2**count, 15) <= pause <= 30 for count, pause in enumerate(pauses)), pauses


@pytest.mark.parametrize("sent", range(4))
@pytest.mark.parametrize("cut", [True, False], ids=["dropped", "ended early"])
async def test_a_reply_cut_between_any_two_parts_leaves_no_trace(scripted, copy, pauses, sent, cut):
    """G10"""
    partial = Answer(" " + lines([removed("a"), B, {"token": "cut"}][:sent]), headers=CHANGES, cut=cut)
    server = await scripted([window([A], "1"), partial, changes([C], "2")])
    feed = server.client.feed("/feed/", copy=copy)
    await feed.sync()

    assert (held(feed), server.sent("token")) == (["a@1", "c@1"], [None, "1", "1"])


async def test_a_connection_that_goes_silent_is_given_up(scripted, pauses, monkeypatch):
    monkeypatch.setattr("wakeline.client.transport._SILENCE_SECONDS", 0.02)
    server = await scripted(lambda _: Answer(lines([A]), headers=CHANGES, hang=True))

    with pytest.raises(ConnectionLost, match="gone silent"):
        await server.client.feed("/feed/").sync()


async def test_follow_outlasts_an_outage_backing_off_with_jitter_up_to_a_ceiling(scripted, pauses):
    server = await scripted([Answer(" ", cut=True)] * 12)
    status, error = await follow_for(server.client.feed("/feed/"), server, 13)

    assert (status, type(error)) == ("retrying", ConnectionLost)
    assert_backs_off(pauses)
    assert len(set(pauses)) == 12


async def test_retry_after_is_honoured_as_seconds_or_as_a_date(scripted, pauses):
    in_an_hour = email.utils.formatdate(time.time() + 3600, usegmt=True)
    refusals = [refusal(503, "UNAVAILABLE", {"retry-after": text}) for text in ("7", in_an_hour, "soon")]
    await (await scripted([*refusals, changes([], "1")])).client.feed("/feed/").sync()

    assert 7 < pauses[0] < 8
    assert 3500 < pauses[1] < 3601
    assert pauses[2] <= 1


async def test_a_refused_credential_is_renewed_once(scripted):
    def answer(request):
        good = request.headers["authorization"] == "Bearer new"
        return changes([], "1") if good else refusal(401, "UNAUTHENTICATED")

    async def renewing(renew):
        return "new" if renew else "old"

    await (await scripted(answer, credential=renewing)).client.feed("/feed/").sync()
    server = await scripted(answer, credential=lambda renew: "old")
    with pytest.raises(Rejection, match="UNAUTHENTICATED"):
        await server.client.feed("/feed/").sync()

    assert len(server.requests) == 2


async def test_following_outlasts_a_refused_credential(scripted, pauses):
    refused = refusal(401, "UNAUTHENTICATED")
    server = await scripted(
        [refused, refused, changes([entry("1")], "1"), refusal(403, "FORBIDDEN")], credential=str
    )
    feed = server.client.feed("/feed/")
    with pytest.raises(Rejection, match="FORBIDDEN"):
        await feed.follow()

    assert feed.count() == 1


async def test_a_credential_with_a_line_break_is_not_sent(scripted):
    server = await scripted([], credential=lambda renew: "one\ntwo")
    with pytest.raises(SetupError, match="line break"):
        await server.client.feed("/feed/").sync()


async def test_behind_a_caching_proxy_an_expired_token_costs_one_410(scripted, pauses):
    def proxy(request):
        if token := request.query.get("token"):
            return GONE if token == "expired" else changes([], "3")
        return (
            window([B], "2") if request.headers.get("cache-control") == "no-cache" else window([A], "expired")
        )

    server = await scripted(proxy)
    feed = server.client.feed("/feed/")
    await feed.sync()

    assert (server.sent("token"), held(feed)) == ([None, "expired", None, "2"], ["b@1"])


async def test_tokens_that_keep_expiring_never_make_a_tight_loop(scripted, pauses):
    """As with a stubborn cache, or a first read that is slower than retention."""
    round_trip = [window([A, B], "expired"), GONE]
    server = await scripted(round_trip * 7)
    await follow_for(server.client.feed("/feed/"), server, 15)
    assert len(pauses) == 6
    assert_backs_off(pauses)

    server.script = round_trip * 5
    with pytest.raises(Rejection, match="TOKEN_EXPIRED"):
        await server.client.feed("/feed/").sync()


async def test_a_cache_that_ignores_the_query_never_makes_a_tight_loop(scripted, pauses):
    server = await scripted(lambda _: window([A, B], "1"))
    with pytest.raises(ConnectionLost, match="ignore the query"):
        await server.client.feed("/feed/").sync()

    assert_backs_off(pauses)


async def test_a_wait_that_is_answered_at_once_with_nothing_is_paced(scripted, pauses, monkeypatch):
    monkeypatch.setattr("wakeline.client.follower._LEAST_EMPTY_WAIT_SECONDS", 100)
    server = await scripted([changes([], "1"), changes([], "1"), changes([A], "2"), changes([], "2")])
    await follow_for(server.client.feed("/feed/"), server, 5)

    assert [pause > 50 for pause in pauses] == [True, True]


@pytest.mark.parametrize(
    "answer",
    [Answer("Down", 521), Answer("Not Found", 404), Answer("Bad", 400), refusal(404, "NOT_FOUND")],
    ids=lambda answer: answer.body[:20],
)
async def test_a_feed_that_has_worked_outlasts_a_deploy_and_says_why(scripted, pauses, answer):
    server = await scripted([changes([A], "1"), answer, answer])
    status, error = await follow_for(server.client.feed("/feed/"), server, 4)

    assert (status, error.__cause__.number) == ("retrying", answer.status)


async def test_a_feed_that_has_never_worked_ends_at_404(scripted):
    with pytest.raises(Rejection, match="status 404"):
        await (await scripted([Answer("Not Found", 404)])).client.feed("/feed/").follow()


async def test_a_long_reply_that_keeps_being_cut_is_not_given_up_while_it_gets_on(scripted, pauses):
    unlimited = {**STREAM, "wakeline-phase": "window"}
    cuts = [Answer(lines([entry(id), {"token": id}, A]), headers=unlimited) for id in "1234567"]
    feed = (await scripted([*cuts, changes([], "8")])).client.feed("/feed/")
    await feed.sync()

    assert held(feed) == [f"{id}@1" for id in "1234567"]
