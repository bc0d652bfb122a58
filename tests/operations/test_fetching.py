"""Every URL here belongs to a server that these tests start on loopback."""

import asyncio
import gzip
import socket
from contextlib import asynccontextmanager

import aiohttp
import pytest
import pytest_asyncio
from aiohttp import web

from tests.support.timers import LONG, long_timers
from tests.support.wire import until
from wakeline import Refusal, operation

pytestmark = pytest.mark.asyncio(loop_scope="module")

MANIFEST = """
components:
  billing.invoices:
    operations: THIS_FILE
    exposition:
      /:id/pdf:
        auth:role: staff
        GET:
          io:output: true
          flow:fetch: billing.invoices.locate
          flow:redirects: [ALLOWED]
"""
PDF = b"%PDF" + bytes(range(256)) * 2000

targets, located, received, abandoned = {}, [], [], []


@operation(errors=["NO_INVOICE"])
async def locate(authority: str, path: str, parameters: dict[str, str]):
    located.append({"authority": authority, "path": path, "parameters": parameters})
    if parameters["id"] not in targets:
        raise Refusal("NO_INVOICE")
    return targets[parameters["id"]]


async def keeper(request):
    received.append({"request": request, "body": await request.text()})
    match request.path, request.query:
        case "/redirect", query:
            return web.Response(
                status=int(query.get("status", 302)), headers={"location": query.get("to", "redirect")}
            )
        case "/status", query:
            return web.Response(status=int(query["is"]), text="the keeper's own words")
        case "/packed", _:
            return web.Response(body=gzip.compress(PDF), headers={"content-encoding": "gzip"})
        case "/silent" | "/slow" | "/cut", _:
            try:
                if request.path != "/silent":
                    response = web.StreamResponse()
                    await response.prepare(request)
                    await response.write(b"start")
                if request.path == "/cut":
                    request.transport.close()
                await asyncio.Future()
            finally:
                abandoned.append(request.path)
    headers = {"etag": '"v1"', "set-cookie": "session=1", "x-internal": "1"}
    return web.Response(body=PDF, content_type="application/pdf", headers=headers)


@asynccontextmanager
async def keeping():
    runner = web.ServerRunner(web.Server(keeper, handler_cancellation=True), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    await runner.cleanup()


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def origins():
    async with keeping() as home, keeping() as allowed, keeping() as other:
        yield {"home": home, "allowed": allowed, "other": other}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def server(another_server, origins):
    async with another_server(MANIFEST.replace("ALLOWED", f"'{origins['allowed']}'")) as running:
        yield running


@pytest.fixture
def fetch(server, origins):
    def get(path, options=None, *, through=server, **headers):
        url = path.format(**origins)
        targets["7"] = {"url": url, "options": options} if options else url
        return through.http.get("/billing/invoices/7/pdf/", headers=server.bearer("ann", "staff") | headers)

    for record in (located, received, abandoned):
        record.clear()
    return get


async def test_the_content_comes_with_its_type_length_and_etag_and_nothing_else(server, fetch):
    response = await fetch("{home}/a%2Fb%7E.pdf?sig=a%2Bb%3D", cookie="mine=1", range="bytes=0-1")

    assert (response.status, await response.read()) == (200, PDF)
    assert (response.content_type, response.content_length) == ("application/pdf", len(PDF))
    assert response.headers["etag"] == '"v1"'
    assert not {"set-cookie", "x-internal"} & {name.lower() for name in response.headers}
    authority = server.url.removeprefix("http://")
    assert located == [
        {"authority": authority, "path": "/billing/invoices/7/pdf/", "parameters": {"id": "7"}}
    ]
    request = received[0]["request"]
    assert (request.method, request.raw_path) == ("GET", "/a%2Fb%7E.pdf?sig=a%2Bb%3D")
    assert set(map(str.lower, request.headers)) == {"host", "accept", "accept-encoding", "user-agent"}


async def test_the_operation_may_choose_the_method_headers_and_body(fetch):
    await (await fetch("{home}/pdf", {"method": "POST", "headers": {"x-key": "k"}, "body": "id=7"})).read()

    (seen,) = received
    assert (seen["request"].method, seen["request"].headers["x-key"], seen["body"]) == ("POST", "k", "id=7")


async def test_content_that_comes_compressed_stays_readable(fetch):
    assert await (await fetch("{home}/packed")).read() == PDF


async def test_access_is_decided_before_anything_else(server, fetch):
    statuses = [
        (await fetch("{home}/pdf", **{"if-none-match": "*"}, **credential)).status
        for credential in ({"authorization": ""}, server.bearer("bob"))
    ]

    assert (statuses, located, received) == ([401, 403], [], [])


async def test_if_none_match_is_answered_without_a_fetch(fetch):
    response = await fetch("{home}/pdf", **{"if-none-match": '"any"'})

    assert (response.status, received) == (304, [])


async def test_the_operations_error_is_not_found(server):
    response = await server.http.get("/billing/invoices/8/pdf", headers=server.bearer("ann", "staff"))

    assert (response.status, (await response.json())["details"]) == (404, {"code": "NO_INVOICE"})


@pytest.mark.parametrize(
    "url", ["{home}/status?is=403", "{home}/status?is=500", "{home}/redirect", "no url", ""]
)
async def test_a_fetch_that_fails_is_not_found_and_tells_nothing(fetch, url):
    response = await fetch(url)

    assert response.status == 404
    assert await response.json() == {
        "code": "NOT_FOUND",
        "message": "There is no such content, or it could not be fetched.",
    }
    assert len(received) <= 6


async def test_a_keeper_that_is_down_is_not_found_and_its_url_stays_out_of_the_log(fetch, caplog):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        response = await fetch(f"http://127.0.0.1:{deaf.getsockname()[1]}/pdf?key=secret")

    assert response.status == 404
    assert "A fetch failed" in caplog.text
    assert "secret" not in caplog.text


@pytest.mark.parametrize(
    ("to", "status", "keys"),
    [
        ("/pdf", 200, ["k", "k"]),
        ("{allowed}/pdf", 200, ["k", None]),
        ("{allowed}/redirect?to={home}/pdf", 200, ["k", None, None]),
        ("{other}/pdf", 404, ["k"]),
    ],
)
async def test_a_redirect_leaves_home_only_where_allowed_and_without_the_headers(fetch, to, status, keys):
    async with fetch("{home}/redirect?to=" + to, {"headers": {"x-key": "k"}}) as response:
        assert (response.status, [seen["request"].headers.get("x-key") for seen in received]) == (
            status,
            keys,
        )


@pytest.mark.parametrize(("status", "second"), [(303, ("GET", "")), (307, ("POST", "id=7"))])
async def test_a_redirect_keeps_the_method_where_http_says_so(fetch, status, second):
    async with fetch(f"{{home}}/redirect?to=/pdf&status={status}", {"method": "POST", "body": "id=7"}):
        assert (received[1]["request"].method, received[1]["body"]) == second


async def test_the_content_is_streamed_and_abandoned_when_the_client_leaves(fetch):
    response = await fetch("{home}/slow")
    assert await response.content.readexactly(5) == b"start"

    response.close()

    await until(lambda: abandoned == ["/slow"])


async def test_a_fetch_that_has_not_been_answered_is_abandoned_too(fetch):
    client = asyncio.ensure_future(fetch("{home}/silent"))
    await until(lambda: received)

    client.cancel()

    await until(lambda: abandoned == ["/silent"])


async def test_content_that_breaks_off_is_not_passed_as_whole(fetch):
    with pytest.raises(aiohttp.ClientError):
        async with fetch("{home}/cut") as response:
            response.raise_for_status()
            await response.read()


async def test_a_fetch_has_time_limits(another_server, fetch):
    async with another_server(MANIFEST.replace("ALLOWED", ""), max_fetch_idle_seconds=LONG) as server:
        with long_timers() as timers:
            slow = await fetch("{home}/slow", through=server)
            await slow.content.readexactly(5)
            silent = asyncio.ensure_future(fetch("{home}/silent", through=server))
            await timers.until_set(2)
            timers.let_pass(LONG)

        assert (await silent).status == 404
        with pytest.raises(aiohttp.ClientPayloadError):
            await slow.read()
