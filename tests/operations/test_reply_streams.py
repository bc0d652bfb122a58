import asyncio
import itertools
import json
from collections import defaultdict
from collections.abc import AsyncIterator
from types import SimpleNamespace

import pytest
import yaml

from tests.support.timers import LONG, long_timers
from tests.support.wire import EVENTS, NDJSON, multipart, ndjson, next_event, until
from wakeline import Refusal, operation

pytestmark = pytest.mark.asyncio(loop_scope="module")

MANIFEST = """
components:
  store.orders:
    operations: THIS_FILE
    exposition:
      /:
        anonymous: true
        /exports:
          POST: { endpoint: export, io:output: [month, orders, revenue] }
          /silent: { POST: { endpoint: export } }
          /summary:
            POST:
              endpoint: export
              io:output: true
              flow:compose:
                first: $[0].revenue
                second: $[1].revenue
                total: $[0].revenue + $[1].revenue
                months: $
          /forms:
            POST:
              endpoint: export
              io:output: [month]
              flow:compose:
                - hidden: $[0].revenue
                - count: 1
                  label: \\total
                  pair: [$[0].month, $[1].month]
                - $[0]
        /echo:
          POST: { endpoint: echo, io:output: true }
          /count: { POST: { endpoint: echo, io:output: true, flow:compose: $.length } }
        /pages: { GET: { endpoint: pages, io:output: [slug] } }
        /gated/:key: { GET: { endpoint: gated, io:output: true } }
        /endless/:key:
          GET: { endpoint: endless, io:output: true }
          /count: { GET: { endpoint: endless, io:output: true, flow:compose: $.length } }
        /timed: { GET: { endpoint: timed, io:output: true } }
"""
SETTINGS = {"max_compose_parts": 50, "max_compose_bytes": 200_000}
MONTHS = {"2026-01": (312, 1840200), "2026-02": (287, 1699000)}
YAML = {"content-type": "application/yaml", "accept": "application/yaml"}

exported = []
gates = defaultdict(asyncio.Event)
produced = defaultdict(int)
cleaned = set()


@operation(errors=["NO_MONTH"])
async def export(months: list[str]):
    for month in months:
        exported.append(month)
        if month not in MONTHS:
            raise Refusal("NO_MONTH", f"There is no {month}.")
        yield {"month": month, "orders": MONTHS[month][0], "revenue": MONTHS[month][1], "margin": 1}


@operation
async def echo(chunks: list, fail: bool = False):
    for chunk in chunks:
        yield chunk
    if fail:
        raise OSError("/secret/path")


@operation
async def pages() -> AsyncIterator[list[dict]]:
    yield [{"slug": "item-a", "cost": 1}, {"slug": "item-b"}]
    yield [{"slug": "item-c"}]


@operation
async def gated(key: str):
    try:
        for number in range(2):
            await gates[key, number].wait()
            yield {"number": number}
    finally:
        await asyncio.sleep(0.01)
        cleaned.add(key)


@operation
async def endless(key: str):
    try:
        for produced[key] in itertools.count():
            yield {"text": "x" * 1000}
    finally:
        await asyncio.sleep(0.01)
        cleaned.add(key)


@operation
async def timed():
    task = asyncio.current_task()
    for _ in range(3):
        yield {"same": asyncio.current_task() is task}


@pytest.fixture
def prompt_status(monkeypatch):
    """A reply's status does not wait for its first part."""
    monkeypatch.setattr("wakeline.http.endpoints.operations._STATUS_SECONDS", 0.01)


async def test_a_generator_answers_one_part_for_each_value(server):
    response = await server.http.post(
        "/store/orders/exports/", data="months: [2026-01, 2026-02]", headers=YAML
    )

    assert (response.status, response.headers["content-type"]) == (201, "multipart/yaml; boundary=cut")
    assert await response.read() == (
        b"--cut\r\n\r\nACK\r\n"
        b"--cut\r\n\r\nmonth: 2026-01\norders: 312\nrevenue: 1840200\r\n"
        b"--cut\r\n\r\nmonth: 2026-02\norders: 287\nrevenue: 1699000\r\n"
        b"--cut\r\n\r\nFIN\r\n--cut--"
    )


async def test_lists_come_as_lines_with_io_output_applied_to_each_object(server):
    response = await server.http.get("/store/orders/pages", headers=NDJSON)

    assert (response.status, response.headers["content-type"]) == (200, "application/x-ndjson")
    assert await response.text() == (
        '{"chunk":[{"slug":"item-a"},{"slug":"item-b"}]}\n{"chunk":[{"slug":"item-c"}]}\n{"done":true}\n'
    )


@pytest.mark.parametrize("accept", ["*/*", "application/json", "application/yaml"])
async def test_no_value_forges_a_part_or_an_ending(server, accept):
    chunks = [{"--cut": '\r\n--cut\r\n\r\n"FIN"\r\n--cut--'}, {}, {"done": True}]

    response = await server.http.post(
        "/store/orders/echo", json={"chunks": chunks}, headers={"accept": accept}
    )

    assert await multipart(response) == ["ACK", *chunks, "FIN"]


async def test_without_io_output_the_stream_is_closed_unread(server):
    exported.clear()

    response = await server.http.post("/store/orders/exports/silent", json={"months": ["2026-01"]})
    refused = await server.http.post("/store/orders/exports/silent", json={"months": 1})

    assert (response.status, refused.status, exported) == (204, 400, [])
    assert any("/silent.POST: without io:output" in warning for warning in server.warnings)


async def test_a_refusal_before_the_first_part_has_a_status_of_its_own(server):
    response = await server.http.post("/store/orders/exports", json={"months": ["never"]})

    assert response.status == 422
    assert await response.json() == {"code": "NO_MONTH", "message": "There is no never."}


async def test_a_stream_that_fails_midway_says_so_in_each_framing(server, caplog):
    body = {"chunks": [{"n": 1}], "fail": True}

    parts = await multipart(await server.http.post("/store/orders/echo", json=body))
    lines = await ndjson(await server.http.post("/store/orders/echo", json=body, headers=NDJSON))
    as_yaml = await server.http.post("/store/orders/echo", json=body, headers={"accept": "application/yaml"})

    assert parts == await multipart(as_yaml) == ["ACK", {"n": 1}, lines[1], "FIN"]
    assert [lines[0], lines[1]["code"], len(lines)] == [{"chunk": {"n": 1}}, "INTERNAL", 2]
    assert "/secret/path" in caplog.text
    assert "/secret/path" not in lines[1]["error"]


async def test_a_chunk_that_is_no_object_ends_the_stream_undelivered(server):
    response = await server.http.post("/store/orders/echo", json={"chunks": [{}, "FIN", {}]}, headers=NDJSON)

    first, last = await ndjson(response)
    assert (first, last["details"]["code"]) == ({"chunk": {}}, "STREAM_CHUNK_NOT_OBJECT")


async def test_a_slow_stream_is_acknowledged_and_each_part_is_sent_as_it_is_produced(server, prompt_status):
    response = await server.http.get("/store/orders/gated/slow", headers=EVENTS)

    for number in range(2):
        gates["slow", number].set()
        assert await next_event(response) == {"data": {"number": number}}
    assert (await next_event(response))["event"] == "done"


async def test_a_part_comes_with_the_delimiter_that_follows_it(server):
    gates["framed", 0].set()

    async with server.http.get("/store/orders/gated/framed") as response:
        sent = b'--cut\r\n\r\n"ACK"\r\n--cut\r\n\r\n{"number":0}\r\n--cut'
        assert await response.content.readexactly(len(sent)) == sent


async def test_a_stream_ends_when_its_callers_credential_does(server, monkeypatch):
    expires_at = 2**33
    gates["expiring", 0].set()
    headers = NDJSON | server.bearer("ann", exp=expires_at)

    with long_timers() as timers:
        response = await server.http.get("/store/orders/gated/expiring", headers=headers)
        begun = await response.content.readline()
        monkeypatch.setattr("wakeline.http.requests.time", SimpleNamespace(time=lambda: expires_at))
        timers.let_pass(LONG)
    lines = await ndjson(response, begun)

    assert (lines[-1]["code"], "expiring" in cleaned) == ("UNAUTHENTICATED", True)


async def test_a_generator_stays_in_one_task(server):
    assert await multipart(await server.http.get("/store/orders/timed")) == [
        "ACK",
        *[{"same": True}] * 3,
        "FIN",
    ]


async def test_a_client_that_stops_reading_stops_the_generator_and_nobody_else(server):
    """G11"""
    response = await server.http.get("/store/orders/endless/stalled", headers=NDJSON)
    await until(lambda: server.stalled)

    before = None
    while before != (before := produced["stalled"]):
        assert before < 100_000  # Far more than the sockets' own buffers take.
        for _ in range(10):
            assert (await server.http.get("/health")).status == 200

    assert json.loads(await response.content.readline()) == {"chunk": {"text": "x" * 1000}}
    response.close()
    await until(lambda: "stalled" in cleaned)


@pytest.mark.parametrize("path", ["gated/waiting", "endless/busy"])
async def test_a_client_that_leaves_stops_the_generator_and_its_clean_up_finishes(
    server, prompt_status, path
):
    response = await server.http.get(f"/store/orders/{path}")
    await response.content.readany()

    response.close()

    await until(lambda: path.partition("/")[2] in cleaned and not server.service.runtime.open_streams)


async def test_a_generator_that_began_for_a_head_request_is_closed(server):
    assert (await server.http.head("/store/orders/endless/head")).status == 200
    await until(lambda: "head" in cleaned)


async def test_past_the_cap_on_open_streams_the_operation_does_not_run(another_server, prompt_status):
    async with another_server(max_open_streams=1) as server, server.http.get("/store/orders/gated/open"):
        refused = await server.http.get("/store/orders/endless/capped")

        assert (refused.status, "capped" in produced) == (503, False)


async def test_compose_answers_one_value(server):
    response = await server.http.post(
        "/store/orders/exports/summary/", data="months: [2026-01, 2026-02]", headers=YAML
    )

    assert (response.status, response.headers["content-type"]) == (201, "application/yaml")
    answer = yaml.safe_load(await response.read())
    assert [month["orders"] for month in answer.pop("months")] == [312, 287]
    assert answer == {"first": 1840200, "second": 1699000, "total": 3539200}


async def test_compose_sees_the_parts_through_io_output_and_tries_each_shape(server):
    async def composed(*months):
        response = await server.http.post("/store/orders/exports/forms", json={"months": months})
        return response.status, await response.json()

    assert await composed(*MONTHS) == (201, {"count": 1, "label": "total", "pair": list(MONTHS)})
    assert await composed("2026-01") == (201, {"month": "2026-01"})
    status, error = await composed()
    assert (status, error["code"]) == (422, "NOT_COMPOSABLE")


async def test_a_stream_that_failed_is_never_composed(server):
    response = await server.http.post("/store/orders/exports/forms", json={"months": [*MONTHS, "never"]})

    assert (response.status, (await response.json())["code"]) == (422, "NO_MONTH")


async def test_compose_is_refused_past_its_limits(server):
    async def count(chunks):
        return await (await server.http.post("/store/orders/echo/count", json={"chunks": chunks})).json()

    assert await count([{}] * 50) == 50
    assert "WAKELINE_MAX_COMPOSE_PARTS" in (await count([{}] * 51))["message"]
    assert "WAKELINE_MAX_COMPOSE_BYTES" in (await count([{"a": "x" * 100_000}] * 2))["message"]
    assert (await server.http.get("/store/orders/endless/composed/count")).status == 413
    assert "composed" in cleaned
