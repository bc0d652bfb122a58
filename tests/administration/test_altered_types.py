"""Types are altered with no lock on the tables that use them, and fire no trigger (G8, G9)."""

import pytest

from tests.support.feeds import summary

MOODS = """
    create type mood as enum ('calm', 'cross');
    create type place as (street text, town text);
    create table people (id int primary key, name text, mood mood, moods mood[], home place);
    insert into people values (1, 'ann', 'calm', '{calm}', ('High St', 'Ely'))
"""


async def test_an_enum_expires_its_tokens_when_a_label_is_renamed_and_not_when_one_is_added(
    sql, track, copy_of
):
    await sql.execute(MOODS)
    await track("people")
    names, moods = copy_of("people", output=("id", "name")), copy_of("people", output=("id", "mood"))
    await names.pull(), await moods.pull()

    await sql.execute("alter type mood add value 'glad' before 'cross'")
    assert await moods.pull() == []
    await sql.execute("update people set moods = null")
    await names.pull(), await moods.pull()
    await sql.execute("alter type mood rename value 'calm' to 'serene'")
    assert await names.pull() == []
    assert not await moods.recover()
    assert moods.rows("mood") == [("serene",)]


async def test_types_inside_other_types_are_followed(sql, track, copy_of):
    await sql.execute(MOODS)
    await track("people")
    copy = copy_of("people", output=("id", "moods", "home"))
    await copy.pull()
    await sql.execute(
        "alter type mood rename value 'calm' to 'serene'; alter type place rename attribute town to city"
    )
    await copy.recover()
    assert copy.entries["1"] == {"id": "1", "moods": ["serene"], "home": {"street": "High St", "city": "Ely"}}


async def test_a_write_that_was_open_while_its_enum_was_renamed_gets_the_new_label(
    sql, connect, track, copy_of
):
    await sql.execute(MOODS)
    await track("people")
    copy, slow = copy_of("people", output=("id", "mood")), await connect()
    await slow.execute("begin; savepoint s; insert into people (id, mood) values (2, 'cross')")
    await sql.execute("alter type mood rename value 'cross' to 'angry'")
    await copy.pull()
    await slow.execute("commit")
    await copy.recover()
    assert copy.rows("id", "mood") == [("1", "calm"), ("2", "angry")]


async def test_a_label_that_was_renamed_and_renamed_back_is_not_served(sql, track, copy_of):
    await sql.execute(MOODS)
    await track("people")
    copy = copy_of("people", output=("id", "mood"))
    await copy.pull()
    await sql.execute(
        "alter type mood rename value 'cross' to 'angry'; update people set mood = 'angry';"
        "alter type mood rename value 'angry' to 'cross'"
    )
    await copy.pull()
    assert copy.rows("mood") == [("cross",)]


@pytest.mark.parametrize(
    "rename",
    [
        "alter type kinds.mood rename to temper",
        "alter collation kinds.plain rename to bytewise",
        "alter schema kinds rename to sorts",
    ],
)
async def test_criteria_go_on_working_when_their_type_or_collation_is_renamed(sql, track, copy_of, rename):
    await sql.execute(
        f"""{MOODS}; create schema kinds; alter type mood set schema kinds;
        create collation kinds.plain from "C"; alter table people alter name type text collate kinds.plain"""
    )
    await track("people")
    copy = copy_of("people", output=("id",), criteria="mood==calm;name<z")
    await copy.pull()
    await sql.execute(f"{rename}; insert into people values (2, 'bob', 'calm')")
    await copy.recover()
    assert copy.rows("id") == [("1",), ("2",)]


async def test_a_path_follows_its_column_to_a_type_whose_equal_values_differ_as_text(sql, track, copy_of):
    await sql.execute("create table prices (id int primary key, amount int)")
    await track("prices")
    copy = copy_of("prices", path={"amount": "5"})
    await copy.pull()
    await sql.execute("alter table prices alter amount type numeric")
    assert not await copy.recover()
    await sql.execute("insert into prices values (1, 5.00)")
    assert summary(await copy.pull()) == ["1@1"]
