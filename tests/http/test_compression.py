import json
import zlib

import pytest

from tests.support.wire import EVENTS, NDJSON, next_event
from wakeline.http.compression import Compressor, zstd
from wakeline.protocol import negotiate_coding

MANIFEST = """
    components:
      orders:
        entity: { table: orders }
        exposition:
          /:
            anonymous: true
            /all: { GET: { endpoint: stream, io:output: true } }
            /feed: { GET: { endpoint: stream, io:output: true, query: { limit: { value: 500 } } } }
"""
ROWS = 2500
READERS = {"gzip": lambda: zlib.decompressobj(wbits=31), "zstd": zstd.ZstdDecompressor}


@pytest.fixture
async def server(serve, sql, track):
    await sql.execute("create table orders (id int primary key, note text)")
    await sql.execute("insert into orders select generate_series(1, $1), 'a note'", ROWS)
    await track("orders")
    return await serve(MANIFEST)


async def raw(server, path, coding, method="GET", **more):
    headers = NDJSON | {"accept-encoding": coding}
    reply = await server.http.request(method, path, headers=headers, auto_decompress=False, **more)
    return reply.headers, await reply.read()


async def test_a_feeds_reply_is_compressed_as_asked_and_tells_caches_so(server):
    several = {"method": "POST", "json": {"feeds": {"orders": "/orders/feed"}}}

    for path, more in (("/orders/feed", {}), ("/orders/all", {}), ("/_wakeline/feeds", several)):
        headers, plain = await raw(server, path, "identity", **more)
        assert (headers.get("content-encoding"), headers["vary"]) == (None, "accept, accept-encoding")
        for coding, make in READERS.items():
            headers, body = await raw(server, path, coding, **more)
            reader = make()

            assert (headers["content-encoding"], headers["vary"]) == (coding, "accept, accept-encoding")
            assert (reader.decompress(body), reader.eof) == (plain, True)
            assert len(body) < len(plain) / 4


async def test_a_small_reply_and_a_live_feed_are_left_alone(server, sql):
    _, body = await raw(server, "/orders/all", "identity")
    token = json.loads(body.splitlines()[-2])["chunk"]
    headers, _ = await raw(server, "/orders/all", "gzip, zstd", params=token)
    live = await server.http.get(
        "/orders/all", params=token, headers=EVENTS | {"accept-encoding": "gzip, zstd"}
    )
    await next_event(live)
    await sql.execute("update orders set note = repeat('long', 500) where id = 1")

    assert (headers.get("content-encoding"), headers["vary"]) == (None, "accept")
    assert "content-encoding" not in live.headers
    assert (await next_event(live))["data"]["entry"]["id"] == "1"


@pytest.mark.parametrize("coding", READERS)
async def test_each_piece_can_be_read_at_once_and_only_the_last_ends_the_body(coding):
    """G10"""
    compressor, reader = Compressor(coding), READERS[coding]()

    for piece, last in ((b"first", False), (b"", False), (b"large" * 50_000, False), (b"", True)):
        assert reader.decompress(await compressor.compress(piece, last=last)) == piece
        assert reader.eof == last


@pytest.mark.parametrize(
    ("asked", "chosen"),
    [
        ("gzip, deflate, br, zstd", "zstd"),
        ("GZIP", "gzip"),
        ("zstd;q=0.5, gzip", "gzip"),
        ("*, zstd;q=0", "gzip"),
        ("gzip;q=0", None),
        ("gzip;q=0.1, identity", None),
        ("br", None),
        ("", None),
    ],
)
def test_the_coding_follows_the_clients_weights(asked, chosen):
    assert negotiate_coding(asked, ("zstd", "gzip")) == chosen
