"""The examples of docs/guides/writes.md."""

import json

import pytest

from tests.support.docs import example
from tests.support.wire import multipart


def shown(name):
    return example("docs/guides/writes.md", name)


@pytest.fixture
async def http(serve, sql, track):
    await sql.execute(shown("table"))
    await track("products")
    server = await serve(shown("manifest"))
    server.http.headers.update(server.bearer("ann", "buyer", org_id="acme"))
    created = await server.http.post("/products/of/acme/", json=json.loads(shown("body")))
    assert (created.status, await created.json()) == (201, json.loads(shown("reply")))
    return server.http


async def test_the_history_reads_as_printed(http, sql):
    await sql.execute("update products set price = 19.5")
    await http.delete("/products/of/acme/K-1/")

    _, *history, _ = await multipart(await http.get("/products/of/acme/K-1/history/"))

    printed = map(json.loads, shown("history").splitlines())
    assert [part | {"time": 0} for part in history] == [part | {"time": 0} for part in printed]


async def test_the_batch_answers_as_printed(http):
    await http.post("/products/of/acme/", json={"id": "M-1", "name": "Mug"})

    reply = await http.post("/_wakeline/batch", json=json.loads(shown("batch")))

    assert await reply.json() == json.loads(shown("results"))
