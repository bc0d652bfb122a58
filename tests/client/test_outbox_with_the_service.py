"""Queued writes through what real devices meet: other users, restores, deploys and other spellings."""

from contextlib import asynccontextmanager
from uuid import uuid4

import pytest
from msgspec.structs import replace

from tests.client.deployment import MANIFEST, PATHS, credential, cutting
from wakeline.client import Client, ConnectionLost, Rejection, SetupError


@pytest.fixture
def device(deployment, tmp_path, pauses):
    @asynccontextmanager
    async def signed_in(user, feeds=PATHS):
        async with deployment.client(user) as client:
            writes = {name: path for name, path in PATHS.items() if name in feeds}
            with client.replica(tmp_path / "device.db", feeds, writes=writes, shared=["products"]) as replica:
                yield replica

    return signed_in


def queue(replica, method, *arguments, **options):
    with replica.write() as write:
        return getattr(write, method)(*arguments, **options)


def rows(replica, query):
    return list(map(tuple, replica.query(query)))


def outcomes(replica):
    return [(write.state, write.error and write.error.code) for write in replica.writes()]


async def test_two_users_orders_outlast_sign_outs_and_a_restore(deployment, device):
    """G15, G17"""
    await deployment.back_up()
    await deployment.sql.execute(
        "update products set price = 25 where id = 1; insert into orders (author, tag) values ('ann', 'lost')"
    )
    for user in ("ann", "bob"):
        async with device(user) as replica:
            if user == "ann":
                await replica.sync()
            else:
                assert (rows(replica, "select * from orders"), replica.writes()) == ([], [])
            with replica.write() as write:
                order = write.create("orders", {"tag": user})
                write.create("lines", {"order_id": order, "product_id": 2, "tag": user})
            assert replica.sign_out() == 1
    await deployment.restore()
    for user in ("bob", "ann"):
        async with device(user) as replica:
            await replica.sync()
            assert (rows(replica, "select author, tag from orders"), replica.writes()) == ([(user, user)], [])

    assert await deployment.rows(
        "select o.author, o.tag, l.author, l.tag from orders o full join lines l on order_id = o.id "
        "order by 1"
    ) == [("ann",) * 4, ("bob",) * 4]


@pytest.mark.parametrize("shown_by_the_feeds", [True, False])
async def test_after_a_restore_a_line_lands_on_the_order_that_was_meant(
    deployment, device, shown_by_the_feeds
):
    await deployment.back_up()
    async with device("ann") as replica:
        await replica.sync()
        order = queue(replica, "create", "orders", {"tag": "meant"})
        if shown_by_the_feeds:
            await replica.sync()
        else:
            deployment.fault = cutting("/feeds", "request", 5)
            with pytest.raises(ConnectionLost):
                await replica.sync()
        queue(replica, "create", "lines", {"order_id": order})
        await deployment.restore()
        await deployment.sql.execute("insert into orders (author, tag) values ('ann', 'another')")
        times_shown = set()
        replica.subscribe(
            lambda: times_shown.add(len(rows(replica, "select 1 from orders where tag = 'meant'")))
        )
        await replica.sync()

        assert times_shown == {1}
        assert (replica.writes(), replica.feed("orders").get(order)["tag"]) == ([], "meant")
    assert await deployment.rows(
        "select o.tag, count(l) from orders o left join lines l on order_id = o.id group by 1 order by 1"
    ) == [("another", 0), ("meant", 1)]


async def test_a_shared_row_that_took_the_id_of_a_lost_creation_stays_in_the_table(
    deployment, tmp_path, pauses
):
    """G12"""
    await deployment.back_up()

    def opened(client):
        feeds = {"orders": "/orders/nested/"}
        return client.replica(tmp_path / "device.db", feeds, writes={"orders": "/orders/"}, shared=["orders"])

    async with deployment.client("ann") as ann, deployment.client("bob") as bob:
        with opened(ann) as replica:
            order = queue(replica, "create", "orders", {"tag": "meant"})
            await replica.sync()
            queue(replica, "update", "orders", order, {"tag": "still meant"})
        await deployment.restore()
        await deployment.sql.execute("insert into orders (author, tag) values ('bob', 'another')")
        for client in (bob, ann):
            with opened(client) as replica:
                await replica.sync()
                shown = rows(replica, "select tag from orders order by id")

    assert shown == [("another",), ("still meant",)]


async def test_a_write_that_names_a_lost_row_by_its_real_id_is_handed_back(deployment, device):
    await deployment.sql.execute("insert into orders (id, author, tag) values (40, 'ann', 'old')")
    await deployment.back_up()
    await deployment.sql.execute(
        "insert into orders (id, author, tag) values (41, 'ann', 'lost'), (42, 'ann', 'lost');"
        "update orders set tag = 'renamed' where id = 40"
    )
    async with device("ann") as replica:
        await replica.sync()
        for id in (40, 41, 42):
            queue(replica, "create", "lines", {"order_id": id, "product_id": 3})
        queue(replica, "update", "orders", 41, {"note": "mine"})
        queue(replica, "delete", "orders", 41)
        await deployment.restore()
        await deployment.sql.execute(
            "insert into orders (id, author, tag) values (41, 'ann', 'another');update products set price = 1"
        )
        await replica.sync()

        assert outcomes(replica) == [("refused", "ROW_REPLACED")] * 4
        assert replica.reread_cause == "restored"
    assert await deployment.rows("select order_id from lines") == [(40,)]
    assert await deployment.rows("select tag, note from orders where id = 41") == [("another", None)]


async def test_a_history_that_was_made_up_tells_nothing_of_a_table(deployment):
    call = {"method": "PATCH", "path": "/products/1/", "body": {"name": "x"}}
    async with deployment.client("ann") as client:
        for history, code in [("1.99.1.1.00", "ROW_REPLACED"), ("1.x", "GENERAL_INVALID_INPUT")]:
            for id in ("1", "999"):
                with pytest.raises(Rejection) as refused:
                    await client.call(
                        "POST", "/_wakeline/batch", body={"calls": [call], "seen": {history: [id]}}
                    )
                assert refused.value.code == code


@pytest.mark.parametrize(
    ("lost", "expected"), [("reply", []), ("request", [("refused", "SCHEMA_VALIDATION_ERROR")])]
)
async def test_a_deploy_between_two_attempts_leaves_a_true_outcome(deployment, device, lost, expected):
    async with device("ann") as replica:
        await replica.sync()
        queue(replica, "create", "orders", {"tag": "a", "note": "b"})
        deployment.fault = cutting("/batch", lost, 5)
        with pytest.raises(ConnectionLost):
            await replica.sync()
        await deployment.start(MANIFEST.replace("tag, note, at", "tag, at"))
        await replica.sync()

        assert outcomes(replica) == expected
        assert rows(replica, "select note from orders") == [("b",)] * (lost == "reply")


async def test_values_that_are_stored_in_another_spelling_make_no_false_conflict(deployment, device):
    await deployment.sql.execute(
        """insert into orders (id, author, tag, doc, at, due)
        values (9, 'ann', 'a', '{"n": 1234567890123456789.5}', '09:30', '2026-01-01 11:30:00.5Z')"""
    )
    async with device("ann") as replica:
        await replica.sync()
        order = queue(replica, "create", "orders", {"tag": "b", "at": "08:00"})
        for id in (9, order):
            for at in ("09:00", "10:00"):
                queue(replica, "update", "orders", id, {"at": at, "doc": {"at": at}})
        queue(replica, "update", "orders", order, {"due": "2026-01-01T13:00:00.250+02:00"})
        queue(replica, "update", "products", 2, {"price": 30})
        shown = [
            rows(replica, "select tag, at, due from orders order by due"),
            replica.feed("products").get("2"),
        ]
        assert rows(replica, "select price from products where price > 25 order by price") == [(30,), (100,)]
        await replica.sync()

        assert replica.writes() == []
        assert rows(replica, "select tag, at, due from orders order by due") == shown[0]
        assert replica.feed("products").get("2")["price"] == shown[1]["price"] == "30.00"


@pytest.mark.parametrize(
    ("feed", "key", "name"),
    [("badges", str(uuid4()).upper(), "code"), ("codes", "a", "note")],
    ids=["uuid", "trigger"],
)
async def test_a_key_that_is_stored_in_another_spelling_hides_no_true_conflict(
    deployment, device, feed, key, name
):
    async with device("ann") as replica:
        await replica.sync()
        assert queue(replica, "create", feed, {"id": key, name: "one"}) == key
        for value in ("two", "three"):
            queue(replica, "update", feed, key, {name: value})
        await replica.sync()
        assert (replica.writes(), replica.feed(feed).get(key)[name].lower()) == ([], "three")

        await deployment.sql.execute(f"update {feed} set {name} = 'THEIRS'")
        queue(replica, "update", feed, key, {name: "mine"})
        assert rows(replica, f"select {name} from {feed}") == [("mine",)]
        await replica.sync()

        assert outcomes(replica) == [("refused", "STALE_VALUE")]
        assert rows(replica, f"select {name} from {feed}") == [("THEIRS",)]


async def test_an_edit_of_a_json_value_keeps_the_digits_of_the_numbers_that_it_leaves(deployment, device):
    stored = '{"n": 1234567890123456789.5, "on": %d, "all": [%s0.10000000000000000001]}'
    await deployment.sql.execute(
        "insert into orders (id, author, tag, doc) values (9, 'ann', 'a', $1)", stored % (1, "")
    )
    async with device("ann") as replica:
        await replica.sync()
        doc = replica.feed("orders").get("9")["doc"]
        edited = doc | {"on": 2, "all": [7, *doc["all"]]}
        queue(replica, "update", "orders", 9, {"doc": edited}, expect={"doc": doc})
        await replica.sync()

        assert outcomes(replica) == []
    assert await deployment.rows("select doc::text from orders") == [(stored % (2, "7, "),)]


async def test_a_write_whose_user_leaves_during_its_block_is_not_the_next_users(deployment, tmp_path):
    """G17"""
    users = ["ann"]
    async with Client(deployment.url, credential=lambda renew: credential(users[-1])) as client:
        with client.replica(tmp_path / "device.db", PATHS, writes=PATHS) as replica:
            with pytest.raises(SetupError, match="was not queued"), replica.write() as write:
                write.create("orders", {"tag": "of ann"})
                users.append("bob")

            assert replica.writes() == []


async def test_two_updates_in_one_write_make_no_conflict_with_each_other(deployment, device):
    await deployment.sql.execute("insert into codes values ('A', 'old')")
    async with device("ann") as replica:
        await replica.sync()
        with replica.write() as write:
            for note in ("one", "two"):
                write.update("codes", "A", {"note": note})
        await replica.sync()

        assert (outcomes(replica), rows(replica, "select note from codes")) == ([], [("TWO",)])


@pytest.mark.parametrize("has_synced", [True, False])
async def test_changes_of_a_row_whose_key_was_taken_leave_the_other_row_alone(deployment, device, has_synced):
    async with device("ann") as replica:
        if has_synced:
            await replica.sync()
        queue(replica, "create", "codes", {"id": "A", "note": "mine"})
        queue(replica, "update", "codes", "A", {"note": "still mine"})
        queue(replica, "delete", "codes", "A")
        await deployment.sql.execute("insert into codes values ('A', 'THEIRS')")
        await replica.sync()

        assert outcomes(replica)[1:] == [("refused", "UNRESOLVED_ID")] * 2
        assert rows(replica, "select note from codes") == [("THEIRS",)]


async def test_an_update_that_is_sent_again_after_a_restore_expects_the_new_outcomes(deployment, device):
    await deployment.back_up()
    async with device("ann") as replica:
        await replica.sync()
        first = queue(replica, "create", "orders", {"tag": "first"})
        second = queue(replica, "create", "orders", {"tag": "second", "others": [first]})
        queue(replica, "update", "orders", second, {"others": []})
        deployment.fault = cutting("/feeds", "request", 5)
        with pytest.raises(ConnectionLost):
            await replica.sync()
        await deployment.restore()
        await deployment.sql.execute("insert into orders (author, tag) values ('bob', 'another')")
        await replica.sync()

        assert (outcomes(replica), replica.feed("orders").get(second)["others"]) == ([], [])


@pytest.mark.parametrize("in_the_same_write", [True, False])
async def test_a_temporary_id_becomes_the_key_wherever_it_stands(deployment, device, in_the_same_write):
    def naming(id):
        return {"tag": id, "note": f"after {id}.", "others": [id], "names": [id], "doc": {id: [{"id": id}]}}

    async with device("ann") as replica:
        await replica.sync()
        with replica.write() as write:
            first = write.create("orders", {"tag": "first"})
            if in_the_same_write:
                write.create("orders", naming(first))
        if not in_the_same_write:
            queue(replica, "create", "orders", naming(first))
        await replica.sync()
        assert replica.writes() == []

    assert await deployment.rows("select tag, note, others, names, doc from orders where id = 2") == [
        ("1", "after 1.", [1], ["1"], '{"1": [{"id": 1}]}')
    ]


async def test_queued_writes_show_in_nested_output_as_the_feed_will_bring_them(deployment, device):
    await deployment.sql.execute(
        "insert into orders (author, tag) values ('ann', 'a'), ('ann', 'b');"
        "insert into lines (author, order_id, product_id, tag) "
        "select 'ann', 1, n, n from generate_series(1, 3) n"
    )
    async with device("ann", PATHS | {"nested": "/orders/nested/"}) as replica:

        def nested():
            entries = replica.feed("nested").entries()
            return {o["tag"]: sorted((x["tag"], x["product"]["name"]) for x in o["lines"]) for o in entries}

        await replica.sync()
        with replica.write() as write:
            write.create("lines", {"order_id": 2, "product_id": 1, "tag": "new"})
            write.update("lines", 1, {"order_id": 2})
            write.update("lines", 2, {"product_id": 3, "tag": "swapped"})
            write.delete("lines", 3)
            write.update("products", 1, {"name": "Pot"})
        expected = {"a": [("swapped", "Urn")], "b": [("1", "Pot"), ("new", "Pot")]}
        assert nested() == expected
        await replica.sync()
        assert (nested(), replica.writes()) == (expected, [])


async def test_a_retry_keeps_its_temporary_ids_for_the_writes_that_were_refused_with_it(deployment, device):
    async with device("ann") as replica:
        await replica.sync()
        order = queue(replica, "create", "orders", {"tag": None})
        queue(replica, "create", "lines", {"order_id": order})
        await replica.sync()
        first, second = replica.writes()
        assert second.error.code == "UNRESOLVED_ID"
        replica.retry(first.key, lambda calls: [replace(calls[0], body={"tag": "mended"})])
        replica.retry(second.key)
        assert rows(replica, "select o.tag from orders o join lines on order_id = o.id") == [("mended",)]
        await replica.sync()
        assert replica.writes() == []

    assert await deployment.rows("select o.tag from orders o join lines on order_id = o.id") == [("mended",)]


async def test_a_feed_that_is_refused_strands_neither_the_outbox_nor_the_others(deployment, device):
    await deployment.sql.execute("insert into codes values ('a')")
    async with device("ann") as replica:
        await replica.sync()
        queue(replica, "create", "orders", {"tag": "a"})
    before, _, codes = MANIFEST.rpartition("auth:role: staff")
    await deployment.start(f"{before}auth:role: boss{codes}")
    await deployment.sql.execute("delete from products where id > 1")
    async with device("ann") as replica:
        await replica.sync()

        assert [replica.feed(name).count() for name in ("orders", "products", "codes")] == [1, 1, 0]
        assert (replica.writes(), replica.complete, replica.feed("codes").error.code) == (
            [],
            True,
            "FORBIDDEN",
        )
