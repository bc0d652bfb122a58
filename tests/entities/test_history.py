"""Whose versions a history shows."""

from importlib import import_module

from tests.support.wire import multipart
from tests.support.writes import send

LINES = """
      order_lines:
        entity: { table: lines, relations: { order: { one: orders, by: { order_id: id } } } }
        exposition:
          /of/:order_id:
            auth:anyone: true
            GET: { endpoint: history, map:claims: { order.buyer.rep: sub }, io:output: [quantity] }
"""


async def versions(server, path, sub="ann"):
    reply = await server.http.get(path, headers=server.bearer(sub))
    if reply.status == 404:
        return None
    _, *parts, _ = await multipart(reply)
    return [(part["VERSION"], part["actor"], part.get("entry") or part["removed"]) for part in parts]


async def test_a_key_that_is_used_again_shows_each_owner_only_their_own_versions(serve_orders, sql):
    """G13"""
    server = await serve_orders()
    await send(server, "PATCH", "/orders/mine/1/", {"total": 11})
    await send(server, "DELETE", "/orders/mine/1/")
    await sql.execute("insert into orders values (1, 'bolt', 5)")

    assert await versions(server, "/orders/mine/1/history/", "bob") == [(4, None, {"total": "5.00"})]
    assert await versions(server, "/orders/mine/1/history/") == [
        (1, None, {"total": "10.00"}),
        (2, "ann", {"total": "11.00"}),
        (3, "ann", "1"),
    ]
    assert await versions(server, "/orders/mine/1/history/", "eve") is None


async def test_an_entity_that_is_moved_takes_none_of_its_past_along(serve_orders, sql):
    """G13"""
    server = await serve_orders()
    await sql.execute("update orders set customer = 'bolt', total = 5 where id = 1")
    await sql.execute("delete from orders where id = 1")

    assert await versions(server, "/orders/mine/1/history/") == [(1, None, {"total": "10.00"})]
    assert await versions(server, "/orders/mine/1/history/", "bob") == [
        (2, None, {"total": "5.00"}),
        (3, None, "1"),
    ]


async def test_the_first_column_of_a_key_gives_the_history_of_all_that_share_it(
    serve_orders, sql, monkeypatch
):
    monkeypatch.setattr(import_module("wakeline.entities.history"), "_LISTED", 2)
    server, long = await serve_orders(LINES), "x" * 1200
    await sql.execute("insert into orders values (10, 'acme')")
    for statement in (
        "insert into lines values (1, 'tea', 1), (10, 'tea', 9), (2, 'tea', 9)",
        "insert into lines values (1, 'a_b', 2)",
        "update lines set quantity = 3 where order_id = 1 and item = 'tea'",
        f"insert into lines values (1, '{long}', 4), (10, '{long}', 9)",
        "delete from lines where item = 'a_b'",
    ):
        await sql.execute(statement)

    assert [part for _, _, part in await versions(server, "/order_lines/of/01/")] == [
        {"id": "1_tea", "quantity": 1},
        {"id": "1_a~1b", "quantity": 2},
        {"id": "1_tea", "quantity": 3},
        {"id": f"1_{long}", "quantity": 4},
        "1_a~1b",
    ]
    for order in ("2", "7", "x"):
        assert await versions(server, f"/order_lines/of/{order}/") is None
