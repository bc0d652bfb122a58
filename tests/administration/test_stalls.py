"""`status`, the metrics and the log name whatever is stalled, with its cause and its remedy."""

import pytest

from tests.support.administration import HOLD_THE_SEAL_LOCK, THREE
from tests.support.wire import until
from wakeline.admin import read_status

MANIFEST = """
    components:
      orders:
        entity: { table: orders }
        exposition:
          /totals: { anonymous: true, GET: { endpoint: stream, io:output: [id, total, VERSION] } }
"""


@pytest.fixture
async def told(orders, serve, database, caplog, monkeypatch):
    """Waits until all three name the words, or with no words until none names a problem."""
    monkeypatch.setattr("wakeline.changelog.upkeep._UPKEEP_SECONDS", 0.05)
    monkeypatch.setattr("wakeline.changelog.sealer._STALL_SECONDS", 0.2)
    server = await serve(MANIFEST)

    async def wait(*words):
        async def holds():
            (table,) = (await read_status(database)).tables
            lines = (await (await server.http.get("/metrics")).text()).splitlines()
            metric = "".join(
                line for line in lines if line.startswith("wakeline_stalled") and line[-3:] == "1.0"
            )
            if not words:
                return table.capture == "ok" and not metric
            return metric and all(
                word in text for word in words for text in (table.problem or "", caplog.text)
            )

        await until(holds)
        return (await server.http.get("/orders/totals/")).status if not words else server

    return wait


async def test_a_seal_that_fails(told, sql, wakeline):
    await sql.execute(f"alter table wakeline.changes add constraint full_up check (false); {THREE}")
    try:
        server = await told("Sealing fails", "full_up", "goes on by itself")
        assert (await server.http.get("/orders/totals/")).status == 503
        assert "stalled" in await wakeline("status", code=1)
    finally:
        await sql.execute("alter table wakeline.changes drop constraint full_up")
    assert await told() == 200


async def test_a_seal_that_waits_for_a_lock(told, sql, connect):
    holder = await connect()
    await holder.execute(f"begin; {HOLD_THE_SEAL_LOCK}")
    await sql.execute(THREE)
    await told(f"process {holder.get_server_pid()}", "pg_terminate_backend")
    await holder.execute("commit")
    assert await told() == 200


async def test_a_trigger_that_is_disabled(told, sql):
    await sql.execute("alter table orders disable trigger user")
    await told("is disabled", "wakeline track")
    await sql.execute("alter table orders enable trigger user")
    assert await told() == 200


async def test_a_feed_whose_column_was_dropped_before_any_client_asks(told, sql):
    await sql.execute("alter table orders drop total")
    await told("/totals", "io:output names total")
    await sql.execute("alter table orders add total int")
    assert await told() == 200
