"""What a token is bound to, and who is told what when that changes."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.feeds import make_feed, summary
from wakeline.changelog import Changelog, Seal, SigningKey
from wakeline.feeds.plain.bookmark import PlainBookmark
from wakeline.feeds.tokens import Terms, sign, verify
from wakeline.protocol import InvalidInput, TokenExpired, TokenMismatch
from wakeline.query import Binding

KEYS = (SigningKey(b"key1", b"s" * 32),)
TERMS = Terms(Binding(b"client", b"route", 0, b""), b"definition", b"vars")
BIGINTS = st.integers(-(2**63), 2**63 - 1)
BOOKMARKS = st.builds(
    PlainBookmark,
    BIGINTS,
    st.builds(Seal, BIGINTS, BIGINTS),
    st.none() | st.tuples(st.none() | st.text(), st.text()),
)


@given(BOOKMARKS)
def test_a_token_is_url_safe_and_gives_its_bookmark_back(bookmark):
    token = sign(bookmark, TERMS, KEYS)
    assert re.fullmatch(r"[\w.-]+", token, re.ASCII)
    assert verify(token, PlainBookmark, TERMS, KEYS) == bookmark


@given(st.text() | st.from_regex(r"[\w-]{0,80}\.[\w-]{22}", fullmatch=True))
def test_garbage_is_an_expired_token(text):
    with pytest.raises(TokenExpired):
        verify(text, PlainBookmark, TERMS, KEYS)


def test_any_altered_or_shortened_token_is_expired():
    token = sign(PlainBookmark(7, Seal(9, 1), ("42",)), TERMS, KEYS)
    for at, character in enumerate(token):
        for altered in (
            token[:at],
            token[:at] + chr(ord(character) ^ 1) + token[at + 1 :],
            token + character,
        ):
            with pytest.raises(TokenExpired):
                verify(altered, PlainBookmark, TERMS, KEYS)


async def test_under_another_query_of_the_clients_a_token_is_a_mismatch(orders, copy_of):
    copy = copy_of(created="placed_at", path={"customer": "ann"}, query={"criteria": "total>1"})
    await copy.pull()
    for other in ({"criteria": "total>2"}, {"criteria": None}, {"sort": "id:desc"}, {"sort": "CREATED"}):
        with pytest.raises(TokenMismatch):
            await copy.ask(**other)
    copy.variables = {"customer": "bob"}
    with pytest.raises(TokenMismatch):
        await copy.ask()


async def test_a_token_is_bound_neither_to_limit_nor_to_spelling(orders, sql, copy_of):
    copy = copy_of(query={"criteria": "total=gt=1"})
    await copy.pull()
    await sql.execute("insert into orders (id, total) values (1, 2)")
    assert summary(await copy.poll(criteria=' total > "1" ', limit=7, sort="id:asc")) == ["1@1"]


async def test_after_the_operator_changed_the_route_a_token_is_expired(orders, sql, track, copy_of):
    """G8"""
    await sql.execute("create table archive (like orders including all)")
    await track("archive")
    route = {"criteria": "total>1", "output": ("id", "VERSION")}
    copy = copy_of(**route)
    await copy.pull()
    for change in (
        {"criteria": "total>2"},
        {"output": ("id", "total", "VERSION")},
        {"sort": "id:desc"},
        {"table": "archive"},
    ):
        copy.feed = copy_of(**route | change).feed
        with pytest.raises(TokenExpired):
            await copy.ask()
    copy.feed = copy_of(**route | {"output": ("VERSION", "id"), "limit": (5, 1, 5)}).feed
    assert await copy.poll() == []


async def test_another_process_continues_a_token(orders, sql, database, copy_of):
    """G9"""
    await sql.execute("insert into orders (id) values (1), (2)")
    copy = copy_of(query={"limit": 1})
    await copy.poll()
    async with Changelog(database) as other:
        copy.feed = make_feed(other)
        assert summary(await copy.pull()) == ["2@1"]


async def test_route_criteria_are_open_only_where_they_end_in_a_semicolon(orders, sql, copy_of):
    await sql.execute("insert into orders (id, status) values (1, 'paid'), (2, 'paid'), (3, 'cancelled')")
    query = {"criteria": "id==2,id==3"}
    assert summary(await copy_of(criteria="status==paid;", query=query).pull()) == ["2@1"]
    with pytest.raises(InvalidInput, match="takes no criteria"):
        await copy_of(criteria="status==paid", query=query).ask()


async def test_a_path_variable_is_a_value_and_never_criteria(orders, sql, copy_of):
    await sql.execute("insert into orders (id, customer) values (1, 'ann'), (2, 'x,id>0'), (3, 'null')")
    for customer, expected in (("x,id>0", ["2@1"]), ("null", ["3@1"]), ("'; drop table orders; --", [])):
        assert summary(await copy_of(path={"customer": customer}).pull()) == expected
