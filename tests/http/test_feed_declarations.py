"""What each key of a feed's declaration does to its replies."""

import pytest

from tests.support.wire import NDJSON, ndjson

MANIFEST = """
    components:
      orders:
        entity: { table: orders, created: placed_at, updated: changed_at }
        exposition:
          /:
            anonymous: true
            /plain:
              GET: { endpoint: stream, io:output: [id, customer, UPDATED, VERSION] }
            /chosen:
              GET:
                endpoint: stream
                io:output: [id, customer, VERSION]
                query: { selectors: [margin], sort: CREATED:desc }
            /any/:customer:
              GET: { endpoint: stream, io:output: [id, VERSION], map:segments: { customer: ~customer } }
"""


@pytest.fixture
async def server(serve, sql, track):
    await sql.execute("""
        create table orders (
            id int primary key, customer text, margin int, placed_at date, changed_at timestamp
        );
        insert into orders values
            (1, 'ann', 5, '2026-01-01', '1970-01-01 00:00:01.5'), (2, 'bob', 9, '2026-01-02', null)
    """)
    await track("orders")
    return await serve(MANIFEST)


async def outcome(server, path, shown="id", **query):
    """One property of each entry, or the message of a 400."""
    response = await server.http.get(f"/orders/{path}", headers=NDJSON, params=query)
    if response.status == 400:
        return (await response.json())["message"]
    return [line["chunk"]["entry"][shown] for line in (await ndjson(response))[:-2]]


async def test_a_client_selects_only_by_selectors_and_created(server):
    assert await outcome(server, "plain", criteria="customer==bob") == ["2"]
    assert await outcome(server, "chosen", criteria="margin<9") == ["1"]
    assert await outcome(server, "chosen", criteria="CREATED>1767225600000") == ["2"]
    assert "cannot use margin" in await outcome(server, "plain", criteria="id==1,margin>0")
    assert "cannot use margin" in await outcome(server, "plain", sort="margin")
    assert "cannot use customer" in await outcome(server, "chosen", criteria="customer==bob")


async def test_the_manifest_gives_updated_the_default_order_and_the_variables_that_select_nothing(server):
    assert await outcome(server, "plain", "UPDATED") == [1500, None]
    assert await outcome(server, "chosen") == ["2", "1"]
    assert await outcome(server, "chosen", sort="id") == ["1", "2"]
    assert await outcome(server, "any/ann") == ["1", "2"]


async def test_criteria_may_reach_their_limits_and_no_further(server):
    longest = "customer==" + "é" * 8187  # 16 KiB, and three times that in the URL.
    deepest = "(" * 32 + "id==1" + ")" * 32

    assert await outcome(server, "plain", criteria=longest) == []
    assert await outcome(server, "plain", criteria=deepest) == ["1"]
    assert "WAKELINE_MAX_CRITERIA_BYTES" in await outcome(server, "plain", criteria=longest + "x")
    assert "WAKELINE_MAX_CRITERIA_DEPTH" in await outcome(server, "plain", criteria=f"({deepest})")
