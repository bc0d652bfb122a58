"""Criteria as data, pages and search."""

from datetime import date
from decimal import Decimal

import pytest

from tests.client.deployment import MANIFEST
from tests.client.scripted import DONE, Answer, entry, feed_headers, lines, removed
from wakeline.client import Client, SetupError


async def test_criteria_as_data_select_what_they_say_whatever_the_texts_hold(deployment):
    name = 'a "b", c\\;name==null)'
    await deployment.sql.execute("insert into products values (4, $1, 0), (5, 'null', 0)", name)
    cases = [
        ({"name": name}, "4"),
        ({"name": ["null", name, "Mug"], "price": {"lt": Decimal("9.00")}}, "45"),
        ({"price": {"ge": 9, "le": 24.5}, "name": {"ne": None, "out": []}}, "12"),
        ({"name": {"contains": "U", "out": {"null"}}}, "234"),
        ({"name": None}, ""),
        ({"name": []}, ""),
        ({}, "12345"),
    ]
    async with deployment.client(None) as client:
        for criteria, ids in cases:
            feed = client.feed("/products/", criteria=criteria)
            await feed.sync()
            assert "".join(sorted(each["id"] for each in feed.entries())) == ids, criteria


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"criteria": {"a;b": 1}}, "not the name of a property"),
        ({"criteria": {"a": {"gte": 1}}}, "is none of eq, ne"),
        ({"criteria": {"a": {"in": "x"}}}, "takes a list"),
        ({"criteria": {"a": {"lt": [date.min]}}}, "a single value"),
        ({"criteria": {"a": float("nan")}}, "Give a number"),
        ({"offset": 5}, "Give top"),
        ({"top": 5, "offset": -1}, "offset is a number"),
        ({"top": 0}, "0 beside count"),
    ],
)
def test_a_mistake_in_the_options_is_named(options, remedy):
    with pytest.raises(SetupError, match=remedy):
        Client("http://127.0.0.1").feed("/feed/", **options)


async def test_a_page_of_a_search_follows_its_rows(deployment):
    await deployment.start(
        MANIFEST.replace("selectors: [name, price]", "selectors: [name, price], search: [name]")
    )
    await deployment.sql.execute(
        "insert into products select n, 'Tea pot ' || n, n from generate_series(11, 15) n"
    )
    async with deployment.client(None) as client:
        feed = client.feed("/products/", sort="price", top=2, offset=2, count=True, search="pot tea")

        def shown():
            return [each["id"] for each in feed.entries()], feed.total

        await feed.sync()
        assert shown() == (["13", "14"], 5)
        await deployment.sql.execute("update products set name = 'Teapot' where id = 2")
        await feed.sync()
        assert shown() == (["12", "13"], 6)
        await feed.turn_to(4)
        assert shown() == (["14", "15"], 6)


async def test_turning_a_page_keeps_the_token(scripted, copy):
    def page(id, token, *parts):
        listing = {"list": {"ids": [id], "more": True, "count": 9}}
        body = lines([*parts, entry(id), listing, {"token": token}]) + DONE
        return Answer(body, headers=feed_headers("changes", ""))

    server = await scripted([page("b", "1"), page("a", "2", removed("b"))])
    feed = server.client.feed("/feed/", copy=copy, top=1, offset=1, count=True, search="two words")
    await feed.sync()
    await feed.turn_to(0)

    assert ([each["id"] for each in feed.entries()], feed.total) == (["a"], 9)
    assert [server.sent(name) for name in ("offset", "token", "search")] == [
        ["1", None],
        [None, "1"],
        ["two words"] * 2,
    ]
