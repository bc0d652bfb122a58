import asyncio
import json
import re
import resource
import tracemalloc
from pathlib import Path

import pytest

from tests.support.wire import EVENTS, NDJSON, multipart, ndjson, next_event

MANIFEST = """
    components:
      lab:
        operations: lab.py
        exposition:
          /:
            anonymous: true
            /echo: { POST: { endpoint: echo, io:input: [value], io:output: true } }
            /resume: { POST: { endpoint: resume } }
            /slow: { POST: { endpoint: slow, io:output: true } }
"""
OPERATIONS = """
    import asyncio
    from collections.abc import AsyncIterator
    from typing import Any

    from wakeline import operation

    resumed = asyncio.Event()

    @operation
    async def resume() -> None:
        resumed.set()

    @operation
    async def echo(value: Any = None) -> dict[str, Any]:
        return {"value": value}

    @operation
    async def slow() -> AsyncIterator[dict[str, int]]:
        yield {"step": 1}
        await resumed.wait()
        yield {"step": 2}
"""
JSON = {"content-type": "application/json"}
YAML = {"content-type": "application/yaml"}


@pytest.fixture
def lab(serve):
    return lambda **settings: serve(MANIFEST, {"lab.py": OPERATIONS}, **settings)


async def pieces(*chunks, then=None):
    for chunk in chunks:
        yield chunk
    if then:
        await then.wait()


async def test_a_bad_body_is_refused_with_its_cause(lab):
    server = await lab(max_body_bytes=1000)
    cases = [
        (b'{"value": ', JSON, 400, "application/json"),
        (b'{"value": "\xff"}', JSON, 400, "application/json"),
        (b"[1]", JSON, 400, "must be an object"),
        (b'{"other": 1}', JSON, 400, "It takes value"),
        (b'{"value": %b}' % (b"[" * 64 + b"]" * 64), JSON, 400, "limit of 64"),
        (b"value: &a [*a]", YAML, 400, "aliases"),
        (b"value=1", {"content-type": "application/x-www-form-urlencoded"}, 415, "application/json or"),
        (b"{}", JSON | {"content-encoding": "gzip"}, 415, "uncompressed"),
        (b"{}", JSON | {"connection": "upgrade, close", "upgrade": "h2c"}, 400, "Set the client to HTTP/1.1"),
        (b" " * 1001, JSON, 413, "WAKELINE_MAX_BODY_BYTES"),
        (pieces(b" " * 600, b" " * 600), JSON, 413, "WAKELINE_MAX_BODY_BYTES"),
    ]

    for body, headers, status, told in cases:
        response = await server.http.post("/lab/echo", data=body, headers=headers)
        assert (response.status, told in (await response.json())["message"]) == (status, True), told


async def test_a_large_body_arrives_whole_as_json_or_yaml(lab):
    server = await lab()
    text = "é" * 400_000

    for body, headers in ((f'{{"value": "{text}"}}', JSON), (f"value: {text}", YAML)):
        response = await server.http.post("/lab/echo", data=pieces(body.encode()), headers=headers)
        assert (response.status, await response.json()) == (201, {"value": text})


async def test_a_body_that_stands_still_is_given_up(lab):
    server = await lab(max_body_idle_seconds=0.05)

    response = await server.http.post("/lab/echo", data=pieces(b"{", then=asyncio.Event()), headers=JSON)

    assert "WAKELINE_MAX_BODY_IDLE_SECONDS" in (await response.json())["message"]


@pytest.mark.parametrize("accept", ["application/json", "application/yaml", NDJSON["accept"]])
async def test_a_heartbeat_changes_no_part(lab, accept):
    server = await lab(heartbeat_seconds=0.01)
    response = await server.http.post("/lab/slow", headers={"accept": accept})
    begun = await response.content.readuntil(b"\n\n\n" if "yaml" in accept else b"  ")

    await server.http.post("/lab/resume")

    if accept == NDJSON["accept"]:
        assert await ndjson(response, begun) == [
            {"chunk": {"step": 1}},
            {"chunk": {"step": 2}},
            {"done": True},
        ]
    else:
        assert await multipart(response, begun) == ["ACK", {"step": 1}, {"step": 2}, "FIN"]


async def test_at_shutdown_a_stream_may_finish(lab):
    server = await lab()
    response = await server.http.post("/lab/slow", headers=NDJSON)

    server.service.runtime.open_streams.shut_down()
    await server.http.post("/lab/resume")

    assert (await ndjson(response))[-1] == {"done": True}


async def test_at_shutdown_a_stream_that_does_not_finish_is_told_to_ask_again(lab, monkeypatch):
    monkeypatch.setattr("wakeline.http.streams.GRACE_SECONDS", 0)
    server = await lab()
    response = await server.http.post("/lab/slow", headers=EVENTS)
    await next_event(response)

    await server.stop()

    assert (await next_event(response))["data"]["code"] == "UNAVAILABLE"


@pytest.mark.parametrize("path", ["/_wakeline/batch", "/_wakeline/feeds", "/lab/echo"])
async def test_a_body_of_countless_values_is_refused_before_they_are_built(lab, path):
    server = await lab()
    body = b'{"calls":[%b{}]}' % (b"{}," * 2_700_000)

    tracemalloc.start()
    try:
        response = await server.http.post(path, data=pieces(body), headers=JSON)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert (response.status, "WAKELINE_MAX_INPUT_VALUES" in await response.text()) == (413, True)
    assert peak < 5 * len(body)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="It needs Linux.")
async def test_six_such_bodies_at_once_fit_in_less_memory_than_one_would_take_to_build(serve_process):
    server = await serve_process(MANIFEST, {"lab.py": OPERATIONS})
    in_use = re.search(r"VmData:\s*(\d+) kB", Path(f"/proc/{server.process.pid}/status").read_text())
    resource.prlimit(server.process.pid, resource.RLIMIT_DATA, [int(in_use[1]) * 1024 + 150_000_000] * 2)

    for body in (
        b'{"calls":[%b{}]}' % (b"{}," * 2_700_000),
        b'{"calls":[{"body":[%b[]]}]}' % (b"[]," * 2_700_000),
    ):
        posts = (server.http.post("/_wakeline/batch", data=pieces(body), headers=JSON) for _ in range(6))
        assert [reply.status for reply in await asyncio.gather(*posts)] == [413] * 6
    assert (await server.http.post("/lab/echo", json={"value": 1})).status == 201


@pytest.mark.parametrize("headers", [JSON, YAML])
async def test_values_are_counted_and_what_texts_hold_is_not(lab, headers):
    server = await lab(max_input_values=7)
    items = ['\\",[{' * 30_000, {}, [], "\\", 1]

    for value, status in ((items, 201), ([*items, 2], 413)):
        response = await server.http.post("/lab/echo", data=json.dumps({"value": value}), headers=headers)
        assert response.status == status


async def test_yaml_is_slow_to_read_and_so_has_a_lower_limit_of_values(lab):
    server = await lab()
    body = b'{"value": [%b1]}' % (b"1, " * 60_000)

    as_json, as_yaml = [await server.http.post("/lab/echo", data=body, headers=each) for each in (JSON, YAML)]

    assert (as_json.status, as_yaml.status) == (201, 413)
    assert "WAKELINE_MAX_YAML_VALUES. Send it as JSON." in await as_yaml.text()
