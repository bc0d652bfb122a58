"""What a rep may do, and the rules of an order's lines, from a running `wakeline demo`."""

import json

import pytest

from tests.support.server import bearer

JSON = "application/json"
NORTH = bearer("north", "rep")


@pytest.fixture
def order(curl, psql):
    """Places one as the northern rep, for a customer of the given rep."""

    def place(rep="north", product="BRIG-002", quantity=3, price=None):
        (customer,) = psql(f"select min(id) from customers where rep_id = '{rep}'")
        (listed,) = psql("select price from products where id = 'BRIG-002'")
        line = {"product_id": product, "quantity": quantity, "price": price or listed}
        calls = [
            {"method": "POST", "path": "/store/orders/mine/new/", "body": {"customer_id": int(customer)}},
            {"method": "POST", "path": "/store/lines/mine/", "body": line, "use": {"order_id": [0, "id"]}},
        ]
        return curl("/_wakeline/batch", json.dumps({"calls": calls}), content_type=JSON, **NORTH)

    return place


def test_an_orders_total_follows_its_lines(order, curl, psql):
    id = order().value["results"][0]["body"]["id"]
    (cents,) = psql("select (price * 100)::int from products where id = 'BRIG-002'")
    totals = []
    for write in "select from lines", "update lines set quantity = 5", "delete from lines":
        psql(f"{write} where order_id = '{id}'")
        totals.append(curl(f"/store/orders/{id}/").value["total"] / int(cents))

    assert totals == [3, 5, 0]


@pytest.mark.parametrize(
    ("how", "said"),
    [
        ({"rep": "south"}, "OUT_OF_SCOPE"),
        ({"price": "0.01"}, "has changed from $0.01 to $"),
        ({"product": "GONE-1"}, "GONE-1 is no longer sold"),
    ],
)
def test_an_order_that_breaks_a_rule_is_refused_whole(order, psql, how, said):
    before = psql("select count(*) from orders")
    answer = order(**how)

    assert (answer.status, psql("select count(*) from orders")) == (422, before)
    assert said in answer.body.decode()


@pytest.mark.parametrize("name", ["   ", "\t", "\u00a0\u200b"])
def test_a_name_that_cannot_be_seen_is_refused(curl, name):
    order = curl("/store/orders/", json.dumps({"customer": name, "total": 1}), content_type=JSON)
    customer = curl("/store/customers/", json.dumps({"name": name}), content_type=JSON)

    assert (order.status, customer.status) == (422, 422)


@pytest.mark.parametrize(
    ("rep", "statuses"), [("north", [200, 200, 204, 200, 200]), ("south", [404, 404, 422, 404, 404])]
)
def test_a_rep_reaches_an_order_only_of_their_own_customer(curl, psql, rep, statuses):
    (id,) = psql(
        f"insert into orders (customer_id) select min(id) from customers where rep_id = '{rep}' returning id"
    )
    (price,) = psql("select price from products where id = 'BRIG-002'")
    psql(f"insert into lines select '{id}', id, 1, price from products where id = 'BRIG-001'")
    line = json.dumps({"order_id": id, "product_id": "BRIG-002", "quantity": 1, "price": price})
    answers = [
        curl(f"/store/orders/mine/{id}/history/", **NORTH),
        curl(f"/billing/invoices/{id}/+0000/", **NORTH),
        curl("/store/lines/mine/", line, content_type=JSON, **NORTH),
        curl(f"/store/orders/mine/{id}/", '{"status": "approved"}', "PATCH", content_type=JSON, **NORTH),
        curl(f"/store/lines/mine/of/{id}/history/", **NORTH),
    ]

    assert [answer.status for answer in answers] == statuses


@pytest.mark.parametrize(
    ("before", "after", "status"), [("pending", "shipped", 422), ("shipped", "pending", 404)]
)
def test_a_rep_neither_ships_an_order_nor_takes_a_shipped_one_back(curl, psql, before, after, status):
    (id,) = psql(f"""
        insert into orders (customer_id, status)
        select min(id), '{before}' from customers where rep_id = 'north' returning id
    """)
    answer = curl(
        f"/store/orders/mine/{id}/", json.dumps({"status": after}), "PATCH", content_type=JSON, **NORTH
    )

    assert (answer.status, psql(f"select status from orders where id = '{id}'")) == (status, [before])


def test_a_rep_has_none_of_the_staffs_routes(curl):
    paths = ["/store/orders/", "/store/customers/", "/store/catalog/suppliers/"]
    paths += [f"/store/orders/{each}/" for each in ("feed", "sheet", "by-status")]
    taking = curl("/store/customers/1/", '{"rep_id": "north"}', "PATCH", content_type=JSON, **NORTH)

    assert {taking.status, *(curl(path, **NORTH).status for path in paths)} == {403}
