"""`search`: every word in at least one of the route's properties."""

import pytest

from tests.relations.computed import with_computed
from tests.relations.trade import sent
from wakeline.protocol import InvalidInput, SetupError, TokenExpired, TokenMismatch


@pytest.fixture
def searching(follow):
    return lambda *names, **query: follow(search=names, entities=with_computed(), query=query)


async def found(copy, text):
    return sent((await copy.ask(search=text))[2])


async def test_each_word_may_be_in_another_property_or_another_related_row(searching):
    copy = searching("id", "who", "lines.item.name")

    assert await found(copy, "ANN") == ["1", "2"]
    assert await found(copy, " ann\tkett ") == ["1"]
    assert await found(copy, "kettle mug") == ["1"]
    assert await found(copy, "4") == ["4"]
    assert await found(copy, "ann bob") == []
    assert await found(copy, " ") == ["1", "2", "3", "4"]


async def test_the_text_is_never_read_as_criteria_or_a_pattern(sql, searching):
    notes = ["100%", "a_b\\", "id>0;(x,'y')", "Crème"]
    await sql.execute("update orders set note = ($1::text[])[id]", notes)
    copy = searching("note")

    for text, expected in [("%", ["1"]), ("_", ["2"]), ("\\", ["2"]), ("id>0", ["3"]), ("CRÈME", ["4"])]:
        assert await found(copy, text) == expected, text
    assert await found(copy, "null") == []


async def test_a_word_that_no_text_can_hold_is_refused_without_naming_what_is_searched(searching):
    with pytest.raises(InvalidInput, match="search holds a NUL") as error:
        await found(searching("note"), "a\0")
    assert error.value.details == {"parameter": "search"}


async def test_any_value_is_searched_as_its_text_in_windows_and_changes_alike(sql, follow):
    await sql.execute("alter table lines add tags text[], add due date, add paid boolean")
    copy = follow(root="lines", search=("id", "code", "tags", "due", "paid"), query={"search": "2_1"})
    assert sent(await copy.pull()) == ["2_1"]

    for column, value, text in [
        ("code", "12.50", "2.50"),
        ("tags", "{a,Red}", "red"),
        ("due", "2026-03-01", "03-01"),
    ]:
        copy.token, copy.parameters = None, {"search": text}
        assert await copy.pull() == []
        await sql.execute(f"update lines set {column} = '{value}' where order_id = 3")
        assert sent(await copy.pull()) == ["3_1"] == sent((await copy.ask(token=None))[2])
        await sql.execute(f"update lines set {column} = null")
        assert sent(await copy.pull()) == ["-3_1"]


@pytest.mark.parametrize("names", [("note",), ("note", "who")], ids=["plain", "related"])
async def test_a_token_is_bound_to_the_words_and_to_what_they_are_searched_in(searching, names):
    copy, unsearched = searching(*names, search="a b"), searching(*names)
    await copy.pull()
    await unsearched.pull()

    assert await copy.poll(search="b  a a") == []
    for other in "a", None:
        with pytest.raises(TokenMismatch):
            await copy.ask(search=other)
    copy.feed = unsearched.feed = searching(*names, "customer").feed
    assert await unsearched.poll() == []
    with pytest.raises(TokenExpired):
        await copy.ask()


async def test_a_search_that_cannot_be_made_is_refused_with_its_cause(sql, searching):
    for names, text, message in [
        ((), "a", "takes no search"),
        (("note",), " ".join(map(str, range(17))), "17 words, and the limit is 16"),
        (("note",), "a" * 100_000, "WAKELINE_MAX_CRITERIA_BYTES"),
        (("note",), "a\0", "NUL"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            await searching(*names).ask(search=text)
    await sql.execute("alter table orders add meta jsonb")
    with pytest.raises(SetupError, match="query.search names meta, which is JSON"):
        await searching("meta").feed.check()
