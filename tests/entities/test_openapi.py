"""The description of the routes, and the page that shows it."""

import asyncio
import sys
from pathlib import Path

import jsonschema
import pytest
import schemathesis
from playwright.async_api import expect

from tests.support.chromium import page_at
from tests.support.wire import NDJSON, ndjson

SEVERAL = "post /_wakeline/feeds"
MANIFEST = """
    components:
      items:
        entity:
          table: items
          created: made
          relations:
            whole: { one: items, by: { parent: id } }
            pieces: { many: items, by: { id: parent } }
          computed:
            worth: price * stock
            piece_count: { count: pieces }
            whole_name: { from: whole.name }
        operations: items.py
        exposition:
          /:
            auth:role: staff
            GET: { endpoint: stream, io:output: true, query: { limit: { value: 10, range: [1, 50] } } }
            POST:
              endpoint: create
              io:input: [name, price, stock, big, ratio, tags, size, doc, day, made, token, span, parent]
              io:output: true
          /:id:
            auth:role: staff
            GET: { endpoint: get, io:output: [id, name, VERSION] }
            PUT: { endpoint: replace, io:input: [id, name, price, doc], io:output: true }
            PATCH: { endpoint: update, io:input: [name, stock, tags, day, made], io:output: true }
            /history:
              GET: { endpoint: history, io:output: [name] }
          /:item:
            auth:role: staff
            DELETE: { endpoint: delete, map:segments: { id: item } }
          /imports/:stock:
            auth:role: staff
            POST: { endpoint: import, io:input: [id, name, price], io:output: true }
          /nested:
            anonymous: true
            GET: { endpoint: stream, io:output: [id, VERSION, whole.name, pieces.size, pieces.whole.name] }
          /listed:
            anonymous: true
            GET:
              endpoint: stream
              io:output: [id, VERSION, worth, piece_count, whole_name]
              query: { limit: { value: 10, range: [1, 50] }, search: [name] }
          /by-size:
            anonymous: true
            GET:
              endpoint: totals
              query: { group: [size, whole.name], totals: { items: count, worth: { sum: worth } } }
          /counts:
            anonymous: true
            GET: { endpoint: count, io:output: [number] }
            POST: { endpoint: count, io:output: [number] }
            /total:
              POST: { endpoint: count, io:output: true, flow:compose: { parts: $.length } }
          /sizes/:factor:
            anonymous: true
            POST: { endpoint: size, io:output: true, map:stream: { property: file, accept: [text/plain] } }
"""
OPERATIONS = '''
    from collections.abc import AsyncIterator
    from typing import Annotated

    from msgspec import Meta, Struct

    from wakeline import Upload, operation

    class Hidden(Struct):
        confidential: str

    class Count(Struct):
        number: int
        hidden: Hidden

    class Size(Struct):
        size: int

    @operation(errors=["TOO_TIRED"])
    async def count(to: Annotated[int, Meta(ge=0, le=5)]) -> AsyncIterator[Count]:
        """Counts </script><b>aloud</b>."""
        for number in range(to):
            yield Count(number, Hidden("x"))

    @operation(stream="file")
    async def size(factor: int, file: Upload) -> list[Size]:
        return [Size(len(chunk) * factor) async for chunk in file.stream]
'''


@pytest.fixture
async def server(serve, sql, track):
    await sql.execute("""
        create type size as enum ('small', 'large');
        create table items (
            id serial primary key, name varchar(20) not null, price numeric(8, 2) check (price >= 0),
            stock smallint not null default 0, big bigint, ratio real, tags text[], size size, doc jsonb,
            day date, made timestamptz default now(), token uuid unique, span interval,
            parent int references items
        );
        insert into items (name, price, big, tags, size) values ('tea', 1.5, 7, '{a,NULL}', 'small');
        insert into items (name, parent) values ('leaf', 1);
    """)
    await track("items")
    return await serve(MANIFEST, {"items.py": OPERATIONS}, max_wait_seconds=0.1)


def routes_of(server):
    """With the two combined ones."""
    return len(server.service.runtime.endpoints) + 2


async def test_related_entities_have_named_schemas_and_each_parameter_is_listed(server):
    document = await (await server.http.get("/openapi.json")).json()
    paths, schemas = document["paths"], document["components"]["schemas"]
    entry = paths["/items/nested/"]["get"]["x-chunk-schema"]["oneOf"][0]["properties"]["entry"]["properties"]

    def parameters(method, path):
        return {each["name"] for each in paths[path][method]["parameters"]}

    assert entry["whole"] == {"anyOf": [{"$ref": "#/components/schemas/items"}, {"type": "null"}]}
    assert entry["pieces"] == {"type": "array", "items": {"$ref": "#/components/schemas/items.2"}}
    assert list(schemas["items"]["properties"]) == ["name"]
    assert schemas["items.2"]["properties"]["whole"] == entry["whole"]
    assert parameters("get", "/items/") >= {"top", "offset", "count"}
    assert parameters("get", "/items/listed/") - parameters("get", "/items/") == {"search"}
    assert parameters("get", "/items/by-size/") == {"token", "criteria", "wait", "last-event-id"}
    assert len(paths["/items/imports/{stock}/"]["post"]["requestBody"]["content"]) == 2
    assert parameters("get", "/items/counts/") == {"to"}
    assert parameters("patch", "/items/{id}/") == {"id", "idempotency-key", "if-match"}
    assert parameters("post", "/_wakeline/batch") == {"idempotency-key"}


async def test_every_route_is_described_and_streams_are_marked_with_their_chunks(server):
    document = await (await server.http.get("/openapi.json")).json()
    operations = {
        f"{method} {path}": operation
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    }
    streams = {name for name, operation in operations.items() if operation["x-streaming"]}

    schemathesis.openapi.from_dict(document).validate()
    assert len({each["operationId"] for each in operations.values()}) == routes_of(server)
    assert streams == {
        *(
            f"get /items/{path}"
            for path in ("", "{id}/history/", "nested/", "listed/", "by-size/", "counts/")
        ),
        "post /items/counts/",
        SEVERAL,
    }
    assert operations["post /items/"]["security"] == [{"bearer": []}]
    assert operations["post /items/counts/"]["security"] == []
    assert "TOO_TIRED" in operations["post /items/counts/"]["responses"]["422"]["description"]
    assert "confidential" not in str(document)
    for name in streams:
        method, path = name.split()
        headers = {**NDJSON, **server.bearer("ann", "staff")}
        body = (
            {"feeds": {"top": "/items/?top=1&count", "none": "/"}, "describe": True}
            if name == SEVERAL
            else {"to": 2}
        )
        reply = await server.http.request(
            method,
            path.format(id=1),
            params={"to": 2} if name == "get /items/counts/" else {},
            json=body,
            headers=headers,
        )
        *lines, _ = await ndjson(reply)
        validator = jsonschema.Draft202012Validator(document | operations[name]["x-chunk-schema"])

        assert lines
        for line in lines:
            validator.validate(line["chunk"])
        assert not validator.is_valid({"entry": {}, "number": "one"})


async def test_generated_requests_get_the_replies_that_are_described(server, tmp_path):
    """None fails the server, and none hangs."""
    checks = "not_a_server_error,content_type_conformance,response_schema_conformance"
    run = await asyncio.create_subprocess_exec(
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"),
        *("--header", f"authorization: {server.bearer('ann', 'staff')['authorization']}"),
        *("--checks", checks, "--phases", "coverage,fuzzing", "--max-examples", "15", "--seed", "1"),
        *("--generation-database", "none", "--request-timeout", "30", "--suppress-health-check", "all"),
        cwd=tmp_path,
        stdout=asyncio.subprocess.PIPE,
    )
    output = (await run.communicate())[0].decode()

    assert run.returncode == 0, output
    assert f"Tested: {routes_of(server)}" in output


async def tried(page, path, accept=None, **parameters):
    """The reply that the page shows, after `parameters` are filled in and the rest is left as offered."""
    route = page.locator(".opblock-get", has=page.locator(f'[data-path="{path}"]'))
    if not await route.locator(".opblock-body").count():
        await route.locator(".opblock-summary-control").click()
        await route.get_by_role("button", name="Try it out").click()
    for name, value in parameters.items():
        await route.locator(f'[data-param-name="{name}"] input').fill(value)
    if accept:
        await route.locator("select.content-type").first.select_option(accept)
    await route.get_by_role("button", name="Execute").click()
    return route.locator(".live-responses-table")


async def test_the_docs_page_needs_no_other_host_and_tries_streams_as_it_offers_them(server):
    async with page_at("about:blank") as page:
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        await page.goto(f"{server.url}/docs/")

        for path, parameters, accept, shown in [
            ("/items/counts/", {"to": "2"}, None, '{"chunk":{"number":1}}'),
            ("/items/listed/", {"top": "1"}, None, '{"list":{"ids":["1"]'),
            ("/items/listed/", {"top": "", "limit": "all"}, "multipart/json", '"whole_name":"tea"'),
            ("/items/by-size/", {}, "text/csv", "Download file"),
            ("/items/nested/", {"top": "1"}, "text/event-stream", 'data: {"list":{"ids":["1"]'),
        ]:
            reply = await tried(page, path, accept, **parameters)
            await expect(reply).to_contain_text(shown, timeout=30_000)
            await expect(reply).not_to_contain_text("can't parse")

        await expect(page.locator("body")).to_contain_text("Counts </script><b>aloud</b>.")
        assert await page.locator(".opblock").count() == routes_of(server)
        assert all(url.startswith((server.url, "data:", "blob:")) for url in requested)
