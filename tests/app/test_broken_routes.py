"""One table's trouble keeps neither the server from starting nor the operator in the dark."""

import pytest

from tests.support.administration import HOLD_THE_SEAL_LOCK
from tests.support.server import write_project
from tests.support.wire import NDJSON, ndjson, until
from wakeline import Settings, SetupError
from wakeline.admin import read_status, track_sql
from wakeline.app import check_manifest
from wakeline.manifest import load_manifest

MANIFEST = """
    components:
      orders:
        entity:
          table: orders
          relations: { shop: { one: shops, by: { shop: code } } }
        exposition:
          /:
            anonymous: true
            /notes: { GET: { endpoint: stream, io:output: [id, note, VERSION] } }
            /shops: { GET: { endpoint: stream, io:output: [id, shop.id, VERSION] } }
            /:id: { GET: { endpoint: get, io:output: [id] } }
      shops:
        entity: { table: shops }
        exposition:
          /: { anonymous: true, GET: { endpoint: stream, io:output: true } }
"""
NOTES = "components.orders.exposition././notes.GET"


@pytest.fixture(autouse=True)
async def tables(sql, track, monkeypatch):
    monkeypatch.setattr("wakeline.changelog.upkeep._UPKEEP_SECONDS", 0.02)
    await sql.execute("""
        create table shops (id int primary key, code text constraint one_each unique);
        create table orders (id int primary key, note text, shop text);
        insert into orders values (1, 'fragile', null)
    """)
    await track("shops")
    await track("orders")


async def test_a_route_that_nobody_calls_is_reported_when_it_breaks_and_when_it_is_mended(
    serve, sql, database, caplog
):
    server = await serve(MANIFEST)

    async def problems():
        return [table.problem for table in (await read_status(database)).tables if table.problem]

    async def none():
        return not await problems()

    await sql.execute("alter table orders drop column note")
    await until(lambda: server.service.runtime.changelog.problems)

    (problem,) = await problems()
    metrics = await (await server.http.get("/metrics")).text()
    (stalled,) = (line for line in metrics.splitlines() if line.startswith("wakeline_stalled{"))
    for told in (problem, caplog.text):
        assert NOTES in told and "io:output names note" in told
    assert NOTES in stalled and stalled.endswith(" 1.0")

    await sql.execute("alter table orders add column note text")
    await until(none)
    assert (await server.http.get("/orders/notes")).status == 200


@pytest.mark.parametrize(
    ("path", "breaking", "mending"),
    [
        ("notes", "alter table orders drop note", "alter table orders add note text"),
        ("shops", "alter table shops drop constraint one_each", "alter table shops add unique (code)"),
    ],
)
async def test_a_setting_lets_a_server_start_with_only_the_broken_route_at_503(
    serve, sql, tmp_path, database_url, path, breaking, mending
):
    await sql.execute(breaking)
    manifest = load_manifest(write_project(tmp_path, MANIFEST))
    with pytest.raises(SetupError, match="set WAKELINE_ALLOW_BROKEN_ROUTES"):
        await check_manifest(manifest, Settings(database_url=database_url), to_start=True)
    with pytest.raises(SetupError, match=f"/{path}.GET"):
        await check_manifest(manifest, Settings(database_url=database_url, allow_broken_routes=True))

    server = await serve(MANIFEST, allow_broken_routes=True)

    assert (await server.http.get(f"/orders/{path}")).status == 503
    for other in ("/orders/1", "/shops/", "/openapi.json", "/ready"):
        assert (await server.http.get(other)).status == 200, other
    await sql.execute(mending)
    assert (await server.http.get(f"/orders/{path}")).status == 200


async def test_a_server_starts_and_serves_while_one_table_cannot_be_sealed_or_copied(serve, sql, connect):
    """The seal lock is held throughout, as a backlog or a first copy of any size would hold it."""
    await sql.execute("create table more (like orders including all); insert into more values (1)")
    await sql.execute(track_sql("more"))
    await sql.execute("insert into orders values (2)")
    more = """
      more:
        entity: { table: more }
        exposition:
          /: { anonymous: true, GET: { endpoint: stream, io:output: true } }
    """
    async with sql.transaction():
        await sql.execute(f"{HOLD_THE_SEAL_LOCK} where table_name <> 'shops'")

        server = await serve(MANIFEST + more)

        for path in ("/health", "/ready", "/shops/", "/orders/2"):
            assert (await server.http.get(path)).status == 200, path

    assert len(await ndjson(await server.http.get("/more/", headers=NDJSON))) == 3
