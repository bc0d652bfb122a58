import json

import pytest

from tests.client.scripted import DONE, Answer, lines, refusal, value
from wakeline.client import Client, ConnectionLost, Rejection


async def test_a_call_sends_its_body_version_and_key_and_gives_the_value(scripted):
    server = await scripted([value({"id": "1"}), Answer(status=204, headers={})])

    assert await server.client.call("PATCH", "/orders/1/", body={"status": "new"}, version=3) == {"id": "1"}
    assert await server.client.call("DELETE", "/orders/1/", idempotency_key="once") is None
    assert [request.headers.get("idempotency-key") for request in server.requests] == [None, "once"]
    sent = server.requests[0]
    assert (sent.method, json.loads(sent.body), sent.headers["if-match"]) == (
        "PATCH",
        {"status": "new"},
        '"3"',
    )


async def test_a_call_that_fails_is_not_sent_again(scripted):
    server = await scripted([value({"code": "UNAVAILABLE", "message": "Away.", "details": {"a": 1}}, 503)])
    with pytest.raises(Rejection, match="Away.") as raised:
        await server.client.call("POST", "/orders/", body={})

    assert (raised.value.code, raised.value.details, len(server.requests)) == ("UNAVAILABLE", {"a": 1}, 1)


async def test_parts_arrive_before_the_stream_ends_and_break_closes_the_connection(scripted):
    server = await scripted([Answer(lines([{"n": 1}]), hang=True)])
    async for part in server.client.stream("POST", "/exports/", body={}):
        assert part == {"n": 1}
        break

    await server.requests[0].left.wait()


async def test_a_stream_that_ends_well_or_has_no_content_just_ends(scripted):
    server = await scripted([Answer(lines([{"n": 1}, {"n": 2}]) + DONE), Answer(status=204, headers={})])

    assert [part async for part in server.client.stream("GET", "/parts/")] == [{"n": 1}, {"n": 2}]
    assert [part async for part in server.client.stream("GET", "/parts/")] == []


@pytest.mark.parametrize(
    ("ending", "error"), [('{"error":"No more.","code":"SOLD_OUT"}\n', Rejection), ("", ConnectionLost)]
)
async def test_a_stream_raises_on_an_error_line_or_a_missing_end(scripted, ending, error):
    stream = (await scripted([Answer(lines([{"n": 1}]) + ending)])).client.stream("GET", "/parts/")

    assert await anext(stream) == {"n": 1}
    with pytest.raises(error):
        await anext(stream)


async def test_a_file_is_uploaded_whole_also_after_the_credential_is_renewed(scripted, tmp_path):
    sheet = tmp_path / "sheet.csv"
    sheet.write_bytes(b"id\n" * 100_000)
    picture = Answer("bytes", headers={"content-type": "image/webp"})
    server = await scripted([refusal(401, "UNAUTHENTICATED"), picture], credential=str)

    assert await server.client.upload("/imports/", sheet, type="text/csv", accept="image/*") == b"bytes"
    sent = server.requests[1]
    assert (sent.body, sent.headers["content-type"], sent.headers["accept"]) == (
        sheet.read_bytes(),
        "text/csv",
        "image/*",
    )


async def test_an_upload_that_cannot_be_read_again_is_not_sent_again(scripted):
    async def chunks():
        yield b"id\n"
        yield b"1\n"

    server = await scripted([refusal(401, "UNAUTHENTICATED")], credential=str)
    with pytest.raises(Rejection, match="UNAUTHENTICATED"):
        await server.client.upload("/imports/", chunks(), type="text/csv")

    assert [request.body for request in server.requests] == [b"id\n1\n"]


@pytest.mark.parametrize(("status", "to_itself"), [(301, True), (302, True), (303, True), (308, False)])
async def test_a_redirect_that_would_change_a_writes_method_or_origin_is_an_error(
    scripted, status, to_itself
):
    server, other = await scripted([]), await scripted([value({})])
    location = f"{(server if to_itself else other).url}/moved/"
    server.script = [Answer(status=status, headers={"location": location}), value({})]
    with pytest.raises(Rejection, match=f"redirects to {location}"):
        await server.client.call("POST", "/orders/", body={})

    assert (len(server.requests), other.requests) == (1, [])


async def test_a_write_follows_a_redirect_that_keeps_both(scripted):
    server = await scripted([Answer(status=307, headers={"location": "/moved/"}), value(1)], credential=str)

    assert await server.client.call("POST", "/orders/", body={"a": 1}) == 1
    sent = server.requests[1]
    assert (sent.method, sent.body, sent.headers["authorization"]) == ("POST", b'{"a":1}', "Bearer False")


async def test_the_environments_proxies_are_used(scripted, monkeypatch):
    proxy, service = (
        await scripted([value("by proxy"), Answer(status=407)]),
        await scripted([value("direct")]),
    )
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    monkeypatch.setenv("HTTPS_PROXY", proxy.url)
    monkeypatch.setenv("NO_PROXY", "")
    async with Client(service.url) as client:
        assert await client.call("GET", "/") == "by proxy"
    async with Client(service.url.replace("http:", "https:")) as client:
        with pytest.raises(ConnectionLost, match="the proxy answered with status 407"):
            await client.call("GET", "/")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    async with Client(service.url) as client:
        assert await client.call("GET", "/") == "direct"

    assert [request.method for request in proxy.requests] == ["GET", "CONNECT"]
