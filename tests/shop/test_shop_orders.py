"""The shop's orders, from a running `wakeline demo`, with curl and psql."""

import json

import pytest

from tests.support.server import bearer
from tests.support.shop import customer, new_orders

JSON, YAML = "application/json", "application/yaml"
FEED = "/store/orders/feed/"
NEWEST = f"{FEED}?sort=CREATED:desc&limit=100"
MONTHS = "months: [2001-01, 2001-02]"


def read(curl, path):
    """The changes of a feed's reply, and its token."""
    answer = curl(path, accept=YAML)
    assert (answer.status, answer.headers["content-type"]) == (200, "multipart/yaml; boundary=cut")
    *changes, last = answer.parts
    return changes, last["token"]


def ids(changes):
    return [change["entry"]["id"] for change in changes]


def place_order(psql):
    return psql(new_orders("Quay Café", charges=4200))[0]


@pytest.fixture
def winter(psql):
    for status, charges, time in [
        ("shipped", 1000, "01-01 00:00"),
        ("pending", 200, "01-31 23:59"),
        ("cancelled", 5, "01-15 00:00"),
        ("shipped", 0, "02-01 00:00"),
    ]:
        (id,) = psql(new_orders("Winter", status=f"'{status}'", charges=charges, placed_at=f"'2001-{time}Z'"))
    psql(f"""
        insert into products values ('WINTER-1', 'own', 'Peg', null, 0.15);
        insert into lines values ('{id}', 'WINTER-1', 2, 0.15);
        delete from products where id = 'WINTER-1'
    """)
    yield [
        {"month": "2001-01", "orders": 2, "revenue": 1200},
        {"month": "2001-02", "orders": 1, "revenue": 30},
    ]
    psql(f"delete from orders where customer_id = {customer('Winter')}")


def test_the_export_streams_each_months_sums(curl, winter):
    answer = curl("/store/orders/exports/", MONTHS, content_type=YAML, accept=YAML)

    assert (answer.status, answer.headers["content-type"]) == (201, "multipart/yaml; boundary=cut")
    assert answer.body.startswith(b"--cut\r\n\r\nACK")
    assert answer.parts == winter


def test_the_summary_composes_the_export_into_one_value(curl, winter):
    answer = curl("/store/orders/exports/summary/", MONTHS, content_type=YAML, accept=YAML)

    assert (answer.status, answer.headers["content-type"]) == (201, YAML)
    assert answer.value == {"first": 1200, "second": 30, "total": 1230, "months": winter}


@pytest.mark.parametrize("path", ["/store/orders/exports/", "/store/orders/exports/summary/"])
def test_the_revenue_is_for_staff_alone(curl, path):
    callers = [{"authorization": ""}, bearer("north", "rep")]

    assert [curl(path, MONTHS, content_type=YAML, **caller).status for caller in callers] == [401, 403]


@pytest.mark.parametrize("month", ["2026-13", "0000-01", "January", "2026-01\n", 2026])
def test_a_month_that_is_none_is_refused(curl, month):
    answer = curl("/store/orders/exports/", json.dumps({"months": [month]}), content_type=JSON)

    assert (answer.status, "months" in answer.value["message"]) == (400, True)


def test_the_feed_is_read_in_windows_and_then_gives_only_changes(curl, psql):
    cancelled = place_order(psql)
    window, token = read(curl, FEED)
    seen = ids(window)
    while len(window) == 100:
        window, token = read(curl, f"{FEED}?token={token}&limit=100")
        seen += ids(window)
    assert seen == psql("select id from orders where status <> 'cancelled' order by id")

    changes, token = read(curl, f"{FEED}?token={token}&limit=100")
    assert changes == []
    placed = place_order(psql)
    psql(f"update orders set status = 'cancelled' where id = '{cancelled}'")
    added, removed = sorted(read(curl, f"{FEED}?token={token}&limit=100")[0], key=list)
    order = {"id": placed, "customer": "Quay Café", "status": "pending", "total": 4200, "VERSION": 1}
    assert added == {"entry": order}
    assert removed == {"removed": cancelled}


def test_stop_gives_the_newest_hundred_and_then_changes_to_any_order(curl, psql):
    by_age = psql("select id from orders where status <> 'cancelled' order by placed_at desc, id desc")
    window, token = read(curl, f"{NEWEST}&stop")
    assert ids(window) == by_age[:100]

    psql(f"update orders set charges = charges + 1 where id = '{by_age[-1]}'")
    changes, token = read(curl, f"{NEWEST}&token={token}")
    assert ids(changes) == by_age[-1:]
    assert read(curl, f"{NEWEST}&token={token}")[0] == []


def test_the_feed_refuses_what_it_cannot_continue_or_may_not_show(curl):
    _, token = read(curl, NEWEST)
    queries = ["omit=100", "sort=total:desc&limit=100", f"token={token}", "limit=501", "token=garbage"]

    assert [curl(f"{FEED}?{query}").status for query in queries] == [400, 400, 400, 400, 410]
    assert curl(FEED, authorization="").status == 401


def test_an_order_is_created_changed_and_deleted_and_its_history_tells_by_whom(curl, psql):
    created = curl("/store/orders/", '{"customer": "Quay Café", "total": 1800}', content_type=JSON)
    path = f"/store/orders/{created.value['id']}/"
    fetched = curl(path)
    assert (created.status, fetched.value, fetched.headers["etag"]) == (201, created.value, '"1"')

    approving = {"body": '{"status": "approved"}', "method": "PATCH", "content_type": JSON, "if_match": '"1"'}
    assert [curl(path, **approving).status for _ in range(2)] == [200, 412]
    assert curl(path, '{"status": "lost"}', "PATCH", content_type=JSON).status == 422
    psql(f"update orders set status = 'shipped' where id = '{created.value['id']}'")
    assert [curl(path, method="DELETE").status, curl(path).status] == [204, 404]

    states = [
        (state["actor"], state.get("entry", {}).get("status")) for state in curl(f"{path}history/").parts
    ]
    assert states == [("demo", "pending"), ("demo", "approved"), (None, "shipped"), ("demo", None)]
