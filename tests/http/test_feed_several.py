"""POST /_wakeline/feeds."""

import asyncio
import json
import re
from itertools import count

import pytest

from tests.support.docs import example
from tests.support.wire import NDJSON, multipart, ndjson, until

MANIFEST = """
    components:
      albums:
        entity: { table: albums }
        exposition:
          /:
            anonymous: true
            GET: { endpoint: stream, io:output: true, query: { limit: { value: 100, range: [1, 100] } } }
            /:id: { GET: { endpoint: get, io:output: true } }
      tracks:
        entity: { table: tracks, relations: { album: { one: albums, by: { album: id } } } }
        exposition:
          /: { anonymous: true, GET: { endpoint: stream, io:output: [id, album, VERSION] } }
          /titled: { anonymous: true, GET: { endpoint: stream, io:output: [id, album.title, VERSION] } }
          /mine:
            auth:role: artist
            GET: { endpoint: stream, io:output: [id, VERSION], map:claims: { artist: sub } }
"""
BOTH = {"albums": "/albums/", "tracks": "/tracks/"}


@pytest.fixture
async def server(serve, sql, track):
    await sql.execute("""
        create table albums (id int primary key, title text);
        create table tracks (id int primary key, album int, artist text);
        insert into albums values (1, 'Dawn'), (2, 'Dusk');
        insert into tracks values (1, 1, 'ann'), (2, 2, 'bob')
    """)
    await track("albums")
    await track("tracks")
    return await serve(MANIFEST)


class Reader:
    """It keeps each feed's token, and its entries by id."""

    def __init__(self, server, paths, headers=None):
        self.server, self.paths, self.headers = server, dict(paths), headers or {}
        self.tokens = {}
        self.copies = {name: {} for name in paths}

    async def ask(self, **body):
        """Each feed's parts but its tokens, the heading first; and the reply's last part."""
        feeds = {
            name: path
            + (f"{'&' if '?' in path else '?'}token={self.tokens[name]}" if name in self.tokens else "")
            for name, path in self.paths.items()
        }
        response = await self.server.http.post(
            "/_wakeline/feeds", json={"feeds": feeds, **body}, headers=NDJSON | self.headers
        )
        assert response.status == 200, await response.text()
        *parts, last = [line["chunk"] for line in (await ndjson(response))[:-1]]
        sections = {}
        for part in parts:
            name = part.pop("feed", None) or list(sections)[-1]
            if "token" in part:
                self.tokens[name] = part["token"]
                continue
            sections.setdefault(name, []).append(part)
            if "entry" in part:
                self.copies[name][part["entry"]["id"]] = part["entry"]
        return sections, last

    async def catch_up(self):
        while not (await self.ask())[1]["consistent"]:
            pass


async def test_each_feed_has_a_heading_its_parts_and_the_token_of_the_plain_feed(server, sql):
    reader = Reader(server, {"albums": "/albums/?limit=1", "tracks": "/tracks/"})
    assert await reader.ask() == (
        {
            "albums": [
                {"phase": "window", "limit": 1},
                {"entry": {"id": "1", "title": "Dawn", "VERSION": 1}},
            ],
            "tracks": [
                {"phase": "window", "limit": None},
                {"entry": {"id": "1", "album": 1, "VERSION": 1}},
                {"entry": {"id": "2", "album": 2, "VERSION": 1}},
            ],
        },
        {"consistent": False},
    )
    alone = await multipart(await server.http.get("/albums/", params={"token": reader.tokens["albums"]}))
    assert [part["entry"]["id"] for part in alone[1:-2]] == ["2"]
    reader.tokens["albums"] = alone[-2]["token"]

    await sql.execute("update albums set title = 'Noon' where id = 1")
    assert [(await reader.ask())[1]["consistent"] for _ in range(2)] == [False, True]
    response = await server.http.post("/_wakeline/feeds", json={"feeds": BOTH})
    assert (await multipart(response))[-2:] == [{"consistent": False}, "FIN"]


async def test_a_consistent_reply_never_shows_half_a_transaction_across_tables(server, connect):
    """G12"""

    ids, sizes = count(100), set()

    async def write():
        connection = await connect()
        while len(sizes) < 15:
            id = next(ids)
            await connection.execute(
                f"insert into albums values ({id}, 'New'); insert into tracks values ({id}, {id}, 'ann')"
            )
            await asyncio.sleep(id % 10 * 0.005)

    reader = Reader(server, BOTH | {"titled": "/tracks/titled"})
    async with asyncio.TaskGroup() as writers:
        for _ in range(2):
            writers.create_task(write())
        while len(sizes) < 15:
            await reader.catch_up()
            albums, tracks, titled = reader.copies.values()
            assert albums.keys() == tracks.keys() == titled.keys()
            sizes.add(len(albums))


async def test_each_feed_is_refused_alone(server):
    paths = {
        "expired": "/albums/?token=garbage",
        "staff": "/tracks/mine",
        "missing": "/nowhere",
        "single": "/albums/1",
        "wrong": "/albums/?limit=0",
        "waiting": "/albums/?wait=1",
        "good": "/tracks/",
    }
    sections, last = await Reader(server, paths).ask(wait=60)
    assert [parts[0].get("status") for parts in sections.values()] == [410, 401, 404, 400, 400, 400, None]
    assert sections["expired"][0]["error"]["code"] == "TOKEN_EXPIRED"
    assert len(sections["good"]) == 3 and last == {"consistent": False}


async def test_a_table_that_cannot_be_read_fails_only_its_own_feeds(server, sql):
    """G4"""
    reader = Reader(server, BOTH)
    await reader.catch_up()
    await sql.execute("select wakeline.untrack('albums'); insert into tracks values (3, 1, 'ann')")
    sections, last = await reader.ask(wait=60)
    assert sections["albums"][0]["status"] == 503
    assert "3" in reader.copies["tracks"] and last == {"consistent": False}


async def test_a_wait_ends_when_any_feed_has_something_to_send(server, sql):
    reader = Reader(server, {"albums": "/albums/", "mine": "/tracks/mine"}, server.bearer("ann", "artist"))
    await reader.catch_up()
    assert await reader.ask(wait=0.01) == (
        {"albums": [{"phase": "changes", "limit": 100}], "mine": [{"phase": "changes", "limit": None}]},
        {"consistent": True},
    )
    changelog = server.service.runtime.changelog
    waiting = asyncio.create_task(reader.ask(wait=60))
    await until(lambda: changelog.waiting)
    await sql.execute("insert into tracks values (3, 1, 'bob')")
    await Reader(server, BOTH).ask()
    await sql.execute("insert into tracks values (4, 1, 'ann')")
    sections, last = await waiting
    assert sections["mine"][1:] == [{"entry": {"id": "4", "VERSION": 1}}] and last == {"consistent": True}


async def test_middleware_sees_a_feed_alone_and_among_several(server, serve):
    code = """
        from wakeline import Forbidden

        class NoTracks:
            async def before(self, name, inputs, context):
                if name == "tracks.stream":
                    raise Forbidden("No tracks")

        no_tracks = NoTracks()
    """
    guarded = await serve("    middleware: [code.py:no_tracks]" + MANIFEST, {"code.py": code})
    assert [(await guarded.http.get(path)).status for path in BOTH.values()] == [200, 403]
    sections, _ = await Reader(guarded, BOTH).ask()
    assert [parts[0].get("status") for parts in sections.values()] == [None, 403]


async def test_a_token_of_another_callers_is_expired(server):
    """G13"""
    ann, bob = (
        Reader(server, {"mine": "/tracks/mine"}, server.bearer(sub, "artist")) for sub in ("ann", "bob")
    )
    await ann.catch_up()
    assert list(ann.copies["mine"]) == ["1"]
    response = await server.http.get(
        "/tracks/mine", params={"token": ann.tokens["mine"]}, headers=bob.headers
    )
    assert response.status == 410
    bob.tokens = ann.tokens
    assert (await bob.ask())[0]["mine"][0]["status"] == 410


async def test_describe_tells_the_kinds_of_properties_and_who_is_calling(server):
    reader = Reader(server, {"albums": "/albums/", "titled": "/tracks/titled"}, server.bearer("ann"))
    sections, last = await reader.ask(describe=True)
    assert [(parts[0]["properties"], parts[0]["key"]) for parts in sections.values()] == [
        ({"id": "integer", "title": "text", "VERSION": "integer"}, ["id"]),
        ({"id": "integer", "album": "json", "VERSION": "integer"}, ["id"]),
    ]
    assert last == {"consistent": False, "caller": "ann", "idempotency_days": 30, "writes": []}


async def test_describe_names_no_unique_column_that_a_client_can_neither_read_nor_write(serve, sql, track):
    await sql.execute("create table people (id int primary key, mail text unique, reset_token text unique)")
    await track("people")
    server = await serve("""
        components:
          people:
            entity: { table: people }
            exposition:
              /: { anonymous: true, GET: { endpoint: stream, "io:output": [id, VERSION] } }
          joining:
            entity: { table: public.people }
            exposition:
              /: { anonymous: true, POST: { endpoint: create, "io:input": [id, mail] } }
              /:id: { anonymous: true, DELETE: { endpoint: delete } }
    """)

    sections, _ = await Reader(server, {"people": "/people/"}).ask(describe=True)

    assert sections["people"][0]["unique"] == [["id"], ["mail"]]


async def test_the_protocol_pages_example_is_answered_as_it_says(server):
    body = json.loads(example("docs/reference/protocol.md", "several"))
    lines = await ndjson(await server.http.post("/_wakeline/feeds", json=body, headers=NDJSON))
    shown = example("docs/reference/protocol.md", "several-parts").splitlines()
    for line, expected in zip(lines[:-1], shown, strict=True):
        assert re.fullmatch(re.escape(expected).replace("…", ".+"), json.dumps(line["chunk"]))


async def test_a_bad_body_is_refused_with_its_cause(server):
    for body, status, cause in (
        ({"feeds": ["/albums/"]}, 400, "$.feeds"),
        ({"feeds": BOTH, "wiat": 1}, 400, "wiat"),
        ({"feeds": BOTH, "wait": 61}, 400, "WAKELINE_MAX_WAIT_SECONDS"),
        ({"feeds": BOTH, "wait": -1}, 400, "from 0"),
        ({"feeds": {str(n): "/albums/" for n in range(51)}}, 413, "up to 50"),
    ):
        response = await server.http.post("/_wakeline/feeds", json=body)
        assert response.status == status and cause in (await response.json())["message"]
