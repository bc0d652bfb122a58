import asyncio
import hashlib
import json
import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp
import pytest

from tests.support.server import start_requests_at
from tests.support.wire import until
from wakeline import Upload, operation

pytestmark = pytest.mark.asyncio(loop_scope="module")

MANIFEST = """
components:
  store.catalog:
    entity: { table: products }
    operations: THIS_FILE
    exposition:
      /imports/:supplier:
        anonymous: true
        POST:
          endpoint: import
          io:output: [imported, rejected]
          map:segments:
            supplier: ~supplier
          map:stream: sheet
  files:
    operations: THIS_FILE
    exposition:
      /:
        anonymous: true
        /sums/:supplier:
          POST:
            endpoint: checksum
            io:output: true
            map:segments: { supplier: ~supplier }
            map:stream: sheet
        /decimal/:supplier:
          POST:
            endpoint: checksum
            io:output: true
            map:stream: { property: sheet, accept: [text/csv, application/vnd.ms-excel], limit: 1KB }
        /binary/:supplier:
          POST: { endpoint: checksum, io:output: true, map:stream: { property: sheet, limit: 1KiB } }
        /thumbnails:
          POST:
            endpoint: thumbnail
            io:output: true
            map:stream:
              property: source
              accept: [image/jpeg, image/png]
              produces: [image/webp, image/jpeg]
              limit: 100
        /shouts:
          POST: { endpoint: shout, io:output: true, map:stream: { property: text, produces: [text/plain] } }
        /values/:supplier:
          POST:
            endpoint: checksum
            io:output: true
            map:stream: { property: sheet, produces: [text/plain] }
        /sizes:
          POST: { endpoint: sizes, io:output: true, map:stream: file }
          PUT: { endpoint: sizes, io:output: true, map:stream: { property: file, produces: [text/plain] } }
          /total:
            POST: { endpoint: sizes, io:output: true, map:stream: file, flow:compose: '$[$.length - 1]' }
"""
SETTINGS = {"max_upload_bytes": 5_000_000}

outcomes = {}
thumbnails = []


@operation(stream="sheet")
async def checksum(supplier: str, sheet: Upload):
    digest = hashlib.sha256()
    outcomes[supplier] = "reading"
    try:
        async for chunk in sheet.stream:
            digest.update(chunk)
    except BaseException:
        outcomes[supplier] = "broken off"
        raise
    outcomes[supplier] = "whole"
    return {"supplier": supplier, "sum": digest.hexdigest(), "type": sheet.type, "accept": sheet.accept}


@operation(name="import", stream="sheet")
async def import_sheet(supplier: str, sheet: Upload):
    return {"imported": [f"{supplier}: {chunk.decode()}" async for chunk in sheet.stream], "problems": []}


@operation(stream="source")
async def thumbnail(source: Upload) -> bytes:
    thumbnails.append(source.type)
    return f"{source.type} as {source.accept}".encode()


@operation(stream="text")
async def shout(text: Upload) -> AsyncIterator[bytes]:
    async for chunk in text.stream:
        if b"fail" in chunk:
            raise OSError
        yield chunk.upper()


@operation(stream="file")
async def sizes(file: Upload):
    size = 0
    async for chunk in file.stream:
        size += len(chunk)
        yield {"size": size}


@asynccontextmanager
async def uploading(server, path, first, **headers):
    """A request whose body goes on with what is put in the queue, until `None`."""
    pieces = asyncio.Queue()
    pieces.put_nowait(first)

    async def body():
        while piece := await pieces.get():
            yield piece

    async with server.http.post(path, data=body(), headers=headers) as response:
        yield pieces, response


async def unsized(data):
    yield data


async def test_the_body_reaches_the_operation_unparsed_and_the_path_gives_the_rest(server):
    data = random.Random(1).randbytes(3_000_000)

    response = await server.http.post(
        "/files/sums/acme/", data=unsized(data), headers={"content-type": "Application/JSON; charset=x"}
    )

    digest = hashlib.sha256(data).hexdigest()
    assert response.status == 201
    assert await response.json() == {
        "supplier": "acme",
        "sum": digest,
        "type": "application/json",
        "accept": None,
    }


async def test_a_components_own_operation_overrides_the_inherited_one(server):
    response = await server.http.post("/store/catalog/imports/acme/", data="id")

    assert (response.status, await response.json()) == (201, {"imported": ["acme: id"]})


@pytest.mark.parametrize(("path", "most"), [("decimal", 1000), ("binary", 1024), ("sums", 5_000_000)])
@pytest.mark.parametrize(
    "sent", [lambda data: aiohttp.BytesPayload(data), unsized], ids=["declared", "flowing"]
)
@pytest.mark.filterwarnings("ignore:Sending a large body")
async def test_a_body_may_reach_its_limit_and_no_further(server, path, most, sent):
    def post(supplier, size):
        return server.http.post(
            f"/files/{path}/{supplier}", data=sent(b"x" * size), headers={"content-type": "text/csv"}
        )

    async with post("fits", most) as fits, post("over", most + 1) as over:
        assert (fits.status, over.status) == (201, 413)
        assert f"{most} bytes" in (await over.json())["message"]
    assert outcomes.get("over") != "whole"


@pytest.mark.parametrize(
    ("content_type", "size", "status"),
    [("text/csv", 101, 415), ("image/png", 101, 413), ("image/png", 100, 406)],
)
async def test_the_type_is_checked_first_then_the_size_then_accept(server, content_type, size, status):
    thumbnails.clear()

    response = await server.http.post(
        "/files/thumbnails", data=b"x" * size, headers={"content-type": content_type, "accept": "image/gif"}
    )

    assert (response.status, response.content_type, thumbnails) == (status, "application/json", [])


@pytest.mark.parametrize(
    ("accept", "chosen"),
    [
        ("image/jpeg, image/webp", "image/jpeg"),
        ("image/gif, image/webp, image/jpeg", "image/webp"),
        ("*/*", "image/webp"),
        (None, "image/webp"),
    ],
)
async def test_bytes_are_answered_in_the_type_that_was_chosen_before_the_call(server, accept, chosen):
    headers = {"content-type": "image/png"} | ({"accept": accept} if accept else {})

    response = await server.http.post(
        "/files/thumbnails", data=b"x", headers=headers, skip_auto_headers=["accept"]
    )

    assert (response.status, response.content_type) == (201, chosen)
    assert await response.read() == f"image/png as {chosen}".encode()


@pytest.mark.parametrize(("method", "path"), [("POST", "values/acme"), ("PUT", "sizes")])
async def test_a_value_where_the_route_produces_bytes_is_refused(server, method, path):
    response = await server.http.request(method, f"/files/{path}", data=b"x")

    assert (response.status, (await response.json())["code"]) == (422, "NOT_BYTES")


async def test_an_operation_answers_bytes_while_it_is_still_reading(server):
    async with uploading(server, "/files/shouts", b"one") as (pieces, response):
        assert await response.content.readexactly(3) == b"ONE"
        pieces.put_nowait(b"two")
        assert await response.content.readexactly(3) == b"TWO"
        pieces.put_nowait(None)
        assert await response.content.read() == b""


async def test_an_operation_answers_parts_while_it_is_still_reading(server):
    async with uploading(server, "/files/sizes", b"one", accept="application/x-ndjson") as (pieces, response):
        assert json.loads(await response.content.readline()) == {"chunk": {"size": 3}}
        pieces.put_nowait(b"three")
        assert json.loads(await response.content.readline()) == {"chunk": {"size": 8}}
        pieces.put_nowait(None)
        assert json.loads(await response.content.readline()) == {"done": True}


async def test_no_byte_is_lost_while_both_directions_flow(server):
    data = random.Random(2).randbytes(2_000_000).hex().encode()

    response = await server.http.post("/files/shouts", data=unsized(data))

    assert await response.read() == data.upper()


async def test_a_stream_of_bytes_that_fails_midway_aborts_the_connection(server):
    async with uploading(server, "/files/shouts", b"one") as (pieces, response):
        await response.content.readexactly(3)
        pieces.put_nowait(b"fail")
        with pytest.raises(aiohttp.ClientPayloadError):
            await response.content.read()


async def test_the_parts_of_an_upload_can_be_composed(server):
    response = await server.http.post("/files/sizes/total", data=b"x" * 500_000)

    assert await response.json() == {"size": 500_000}


async def test_an_upload_ends_when_its_callers_credential_does(server, monkeypatch):
    expires_at = 2**33
    start_requests_at(monkeypatch, expires_at)

    response = await server.http.post(
        "/files/sums/late", data=b"x", headers=server.bearer("ann", exp=expires_at)
    )

    assert (response.status, outcomes["late"]) == (401, "broken off")


async def test_an_upload_that_is_cut_is_never_taken_for_the_whole(server):
    async def upload():
        async with uploading(server, "/files/sums/cut", b"half"):
            pass

    client = asyncio.create_task(upload())
    await until(lambda: "cut" in outcomes)
    client.cancel()

    await until(lambda: outcomes["cut"] != "reading")
    assert outcomes["cut"] == "broken off"
